"""What a run learns for its traces. `trace_builder` applies it to a model's forecasts."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.models.response import RainResponse
from riverlens.postprocess.error_paths import ErrorPaths
from riverlens.postprocess.rain.analogues import RainAnalogues
from riverlens.postprocess.rain.forecasts import RainForecasts

# A gauge that has been silent for this long counts as wholly lost.
LOST_AFTER = 6 * HOUR


@dataclass(frozen=True)
class TraceGenerator:
    """What a run has learned of the ways in which the river departs from its model's forecast.

    `nodes` are the steps ahead at which traces are computed. `recession` has the least share of its
    height that a high river keeps until each node: from the issue time, and from the node before.
    Without `analogues`, the error paths stand for the rain to come too. The defaults are those
    of a simulation whose errors are yet to be learned.
    """

    step: pd.Timedelta
    nodes: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))
    recession: np.ndarray = field(default_factory=lambda: np.zeros((2, 1)))
    errors: ErrorPaths = field(default_factory=lambda: ErrorPaths(*np.empty((3, 0))))
    response: RainResponse | None = None
    analogues: RainAnalogues | None = None
    forecasts: RainForecasts | None = None

    @cached_property
    def times(self) -> tuple[pd.Timedelta, ...]:
        """The nodes as times ahead."""
        return tuple(int(node) * self.step for node in self.nodes)

    @property
    def lost_steps(self) -> int:
        return -(-LOST_AFTER // self.step)

    def by_span(self, by_step: np.ndarray) -> np.ndarray:
        """Rows of values in each step ahead, as sums from node to node."""
        return np.asarray(np.add.reduceat(by_step, np.append(0, self.nodes[:-1]), axis=1))

    def validate(self) -> None:
        if self.response:
            self.response.validate()
