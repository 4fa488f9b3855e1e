"""What a site hears from above: a river's forecasts as they are, and a lake's as its spill.

A lake's release reaches the sites below as any planned release does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.features.lakes import Lakes
from riverlens.features.upstream import Hydrographs, UpstreamForecasts
from riverlens.issuing.prediction import Prediction, Storms
from riverlens.records.level_pool import Curve


@dataclass(frozen=True)
class Spill:
    """Forecasts of a lake's `levels`, as the flow over its `spillway`."""

    levels: UpstreamForecasts
    spillway: Curve

    @property
    def leads(self) -> Sequence[pd.Timedelta]:
        return self.levels.leads

    def at(self, seconds: np.ndarray) -> np.ndarray:
        return self.spillway.at(self.levels.at(seconds))

    def traces(self, seconds: np.ndarray) -> Hydrographs:
        return _spilt(self.levels.traces(seconds), self.spillway)


class LiveSpill(Prediction):
    """The same on duty, where the sites below also look at the lake's gauges and storms."""

    def __init__(self, lake: Prediction, spillway: Curve) -> None:
        super().__init__(lake.situation, lake.forecaster, lake.scenario)
        self._spillway = spillway

    def at(self, seconds: np.ndarray) -> np.ndarray:
        return self._spillway.at(super().at(seconds))

    def traces(self, seconds: np.ndarray) -> Hydrographs:
        return _spilt(super().traces(seconds), self._spillway)

    def after_storms(self, storms: Storms) -> Hydrographs:
        return _spilt(super().after_storms(storms), self._spillway)


def heard_below(
    lakes: Lakes, above: Mapping[str, UpstreamForecasts | None]
) -> dict[str, UpstreamForecasts | None]:
    """From the forecasts of the sites above by their series, those of the flows that come down."""
    heard = {n: one for n, one in above.items() if all(dam.level != n for dam in lakes.above)}
    for dam in lakes.above:
        if dam.spillway is None:
            continue
        if isinstance(levels := above.get(dam.level), Prediction):
            heard[dam.spill] = LiveSpill(levels, dam.spillway)
        else:
            heard[dam.spill] = levels and Spill(levels, dam.spillway)
    return heard


def _spilt(levels: Hydrographs, spillway: Curve) -> Hydrographs:
    return Hydrographs(levels.leads, spillway.at(levels.values))
