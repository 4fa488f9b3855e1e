"""What an LSTM reads: each series' value at every step of a window."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.features.feature import Feature, alone
from riverlens.features.gauge import Gauge
from riverlens.study import Study


@dataclass(frozen=True)
class Past:
    """The features of every instant, and the place in them of each row. Rows share the record."""

    record: np.ndarray
    ends: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Past":
        return Past(self.record, self.ends[rows])


def sequence_features(
    study: Study, gauges: Mapping[str, Gauge], step: pd.Timedelta
) -> tuple[list[Feature], pd.Timedelta]:
    """The features of one step, and the length of the window."""
    return [Feature(alone(name)) for name in gauges], 365 * step
