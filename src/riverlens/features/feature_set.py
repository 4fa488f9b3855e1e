"""All of a run's features, and the table that they make from any stretch of records."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, Clock
from riverlens.features.feature import Feature
from riverlens.features.gauge import Gauge
from riverlens.features.known import Known


@dataclass(frozen=True)
class Inputs:
    """What is known at each of some issue times.

    `X` has a column for each feature. `last_known` is the target's latest reading, which is also
    the forecast of persistence. `unrest` holds the signs of large errors that the bands use.
    """

    X: np.ndarray
    last_known: np.ndarray
    unrest: np.ndarray

    def __len__(self) -> int:
        return len(self.last_known)

    def __getitem__(self, rows: np.ndarray | slice) -> "Inputs":
        return Inputs(self.X[rows], self.last_known[rows], self.unrest[rows])

    def without_features(self) -> "Inputs":
        """All that the bands need, which is far cheaper to take rows from."""
        return Inputs(self.X[:, :0], self.last_known, self.unrest)


@dataclass(frozen=True)
class FeatureSet:
    """Saved with a model, so that a live forecast computes what the hindcast did."""

    gauges: dict[str, Gauge]
    target: str
    rain: tuple[tuple[str, float], ...]  # the gauges' weights in the catchment's rain
    features: tuple[Feature, ...]
    unrest: tuple[Feature, ...]
    simulates: bool

    @property
    def target_gauge(self) -> Gauge:
        return self.gauges[self.target]

    @property
    def reach(self) -> pd.Timedelta:
        """How far before the issue time the features look."""
        return max(feature.reach for feature in (*self.features, *self.unrest))

    def history(self, clock: Clock) -> pd.Timedelta:
        """The length of record on which a forecast can depend, since old readings are held."""
        delay = max(gauge.latency + gauge.max_age for gauge in self.gauges.values())
        return (clock.steps_to_cover(self.reach + delay) + 2) * clock.step

    def inputs(self, values: pd.DataFrame, clock: Clock) -> Inputs:
        """A row for each instant of `values`."""
        known = Known(values, self.gauges, clock)
        last_known = known.series(self.target)
        return Inputs(
            X=_table(known, self.features, len(values)),
            # A simulation's own value is not known yet, so persistence offers the one before.
            last_known=np.append(np.nan, last_known[:-1]) if self.simulates else last_known,
            unrest=np.abs(np.nan_to_num(_table(known, self.unrest, len(values)))),
        )

    def can_issue(self, inputs: Inputs) -> np.ndarray:
        """Whether enough is known: the target for a forecast, most inputs for a simulation."""
        if self.simulates:
            return np.isnan(inputs.X).mean(axis=1) <= 0.5
        return ~np.isnan(inputs.last_known)

    def series_shares(self) -> pd.DataFrame:
        """Features by series. Contributions times this are the contributions of each series."""
        shares = pd.DataFrame([feature.shares for feature in self.features])
        return shares[[name for name in self.gauges if name in shares]].fillna(0.0)

    def describe(self) -> pd.DataFrame:
        """A row for each feature."""
        return pd.DataFrame(
            {
                "feature": feature.name,
                "label": feature.label(self.gauges),
                "series": feature.series,
                "kind": self.gauges[feature.series].kind,
                "take": feature.take,
                "window_hours": feature.window / HOUR,
                "lag_hours": feature.lag / HOUR,
                "unit": feature.unit(self.gauges),
            }
            for feature in self.features
        )


def _table(known: Known, features: tuple[Feature, ...], n_rows: int) -> np.ndarray:
    table = np.empty((n_rows, len(features)))
    # Columns go in by the dozen: one at a time would touch every row's memory for each.
    for first in range(0, len(features), 16):
        columns = [known.feature(feature) for feature in features[first : first + 16]]
        table[:, first : first + 16] = np.transpose(columns)
    return table
