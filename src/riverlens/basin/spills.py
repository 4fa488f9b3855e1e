"""What a site hears from above: a river's forecasts as they are, and a lake's as its spill.

A lake's release reaches the sites below as any planned release does, less what the lake withholds.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from riverlens.features.lakes import Lakes
from riverlens.features.upstream import Hydrographs, PastForecasts, UpstreamForecasts
from riverlens.issuing.prediction import Prediction, Storms
from riverlens.records.level_pool import Curve


class LiveSpill(Prediction):
    """A lake's live forecasts as its spill, which shares the lake's gauges and storms."""

    def __init__(self, lake: Prediction, spillway: Curve) -> None:
        super().__init__(lake.situation, lake.forecaster, lake.scenario)
        self._lake, self._spillway = lake, spillway

    def at(self, seconds: np.ndarray) -> np.ndarray:
        return self._spillway.at(self._lake.at(seconds))

    def traces(self, seconds: np.ndarray) -> Hydrographs:
        return _spilt(self._lake.traces(seconds), self._spillway)

    def after_storms(self, storms: Storms) -> Hydrographs:
        return _spilt(self._lake.after_storms(storms), self._spillway)


@dataclass(frozen=True)
class PastSpill(PastForecasts):
    """A lake's out-of-fold forecasts as its spill."""

    spillway: Curve = field(kw_only=True)

    def at(self, seconds: np.ndarray) -> np.ndarray:
        return self.spillway.at(super().at(seconds))

    def traces(self, seconds: np.ndarray) -> Hydrographs:
        return _spilt(super().traces(seconds), self.spillway)


def heard_below(
    lakes: Lakes, above: Mapping[str, Prediction | PastForecasts | None]
) -> dict[str, UpstreamForecasts | None]:
    """The forecasts of the flows that come down, from those of the sites above by their series."""
    heard: dict[str, UpstreamForecasts | None] = dict(above)
    for dam in lakes.above:
        lake = heard.pop(dam.level, None)
        if lake:
            heard[dam.release] = lake
        if dam.spillway and isinstance(lake, Prediction):
            heard[dam.spill] = LiveSpill(lake, dam.spillway)
        elif dam.spillway:
            heard[dam.spill] = lake and PastSpill(**vars(lake), spillway=dam.spillway)
    return heard


def _spilt(levels: Hydrographs, spillway: Curve) -> Hydrographs:
    return Hydrographs(levels.leads, spillway.at(levels.values))
