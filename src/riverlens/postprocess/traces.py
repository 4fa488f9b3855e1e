"""A forecast as a set of equally likely hydrographs, and what is read from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riverlens.features import Scale
from riverlens.features.upstream import Hydrographs
from riverlens.models.base import Leads
from riverlens.numerics.sampling import spread_over

# With this many, each of the `QUANTILES` is the value of one trace.
TRACES = 61
QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
# The quantile that each of the sorted traces stands for.
LEVELS = np.linspace(0, 1, TRACES).clip(0.4 / TRACES, 1 - 0.4 / TRACES)
_PASSED_NODES = 9
# What is passed down has the centre, that with rain, that with plans too, and then the traces.
PASSED_CASES = 3 + TRACES
# The key of a plan among a forecast's contributions ends like this, and so do those that follow.
PLANNED = " as planned"
UPSTREAM_PLANS, WITHHELD = f"flows upstream{PLANNED}", f"releases not made{PLANNED}"


def lattice(step: float) -> np.ndarray:
    """An order of the traces in which neighbours lie far apart, for an irrational step.

    Trace k has the k-th driest rain at every site. Each other source of spread takes an order of
    its own, so that the sources are independent, and yet no draw is random.
    """
    return np.argsort(np.argsort(np.arange(1, TRACES + 1) * step % 1))


def share(marks: np.ndarray) -> np.ndarray:
    """The share of the traces that are marked. It is whole per cents, as people are shown it."""
    return np.asarray(marks.mean(axis=-1).round(2))


def passed_nodes(count: int) -> np.ndarray:
    """Those of so many nodes at which traces are passed down a basin."""
    return spread_over(np.arange(count), _PASSED_NODES)


class LakeFlows(NamedTuple):
    """A reservoir's level at the `start`, and its flows as rows by nodes, in its release's unit.

    The means are up to each node, and `withheld` is summed over the steps up to it. That and the
    `release` have a last axis: the expected one, and then each trace's.
    """

    start: np.ndarray
    inflow: np.ndarray
    mean_inflow: np.ndarray
    mean_outflow: np.ndarray
    release: np.ndarray
    withheld: np.ndarray

    def passed_withheld(self, steps: np.ndarray) -> np.ndarray:
        """The mean withheld flow between the nodes that are passed down, from all nodes' steps."""
        nodes = passed_nodes(len(steps))
        spans = np.diff(steps[nodes], prepend=0)[:, None]
        return (np.diff(self.withheld[:, nodes], axis=1, prepend=0) / spans).astype(np.float32)


@dataclass(frozen=True)
class Traces:
    """The forecasts of some issue times, in the target's unit.

    Arrays are rows by `nodes`, which are times ahead and include the leads. `members` has a last
    axis of traces. `centre` is the model's own forecast, and `added` has by name what rain
    forecasts, a what-if and the rain upstream add to it.
    """

    nodes: tuple[pd.Timedelta, ...]
    members: np.ndarray
    centre: np.ndarray
    added: dict[str, np.ndarray]
    flows: LakeFlows | None = None

    def places(self, leads: Leads) -> list[int]:
        return [self.nodes.index(lead) for lead in leads]

    @cached_property
    def ordered(self) -> np.ndarray:
        return np.sort(self.members, axis=2)

    @cached_property
    def expected(self) -> np.ndarray:
        """The centre with all that is added."""
        return np.asarray(sum(self.added.values(), self.centre))

    @cached_property
    def value(self) -> np.ndarray:
        """The one forecast, which lies between the traces' 25 and 95 % quantiles."""
        low, high = np.moveaxis(self.quantiles((0.25, 0.95)), 2, 0)
        return np.asarray(self.expected.clip(low, high))

    @cached_property
    def peaks(self) -> np.ndarray:
        """Each trace's highest value, as rows by traces."""
        return np.asarray(self.members.max(axis=1))

    def quantiles(self, levels: ArrayLike) -> np.ndarray:
        """Rows by nodes by levels. Each level is rounded to that of the nearest trace."""
        return self.ordered[:, :, np.rint(np.multiply(levels, TRACES - 1)).astype(int)]

    def exceedance(self, level: float) -> np.ndarray:
        """The share of the traces above a level, as rows by nodes."""
        return share(self.members > level)

    def chance(self, level: float) -> np.ndarray:
        """Each row's share of traces that pass a level at any time."""
        return share(self.peaks > level)

    def packed(self, scale: Scale) -> Hydrographs:
        """What a site passes down, made small enough to keep for every row of a long record."""
        nodes = passed_nodes(len(self.nodes))
        with_rain = sum((v for k, v in self.added.items() if not k.endswith(PLANNED)), self.centre)
        cases = self.centre, with_rain, self.expected, self.members
        values = np.dstack([case[:, nodes] for case in cases])
        return Hydrographs([self.nodes[n] for n in nodes], scale.forward(values).astype(np.float16))
