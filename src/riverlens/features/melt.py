"""Snow by degree-days: what falls below freezing lies, and melts in proportion to the warmth."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from riverlens.clock import DAY, Clock
from riverlens.features.feature import SNOW_SEASON, Feature, alone
from riverlens.features.gauge import Gauge
from riverlens.numerics.windows import shifted, window_sum

MELT_PER_DEGREE_DAY = 3.0  # mm. The model scales it, so only the pack's life depends on it.
# Freezing, and degrees to a kelvin.
THERMOMETERS = {"K": (273.15, 1.0), "°F": (32.0, 1.8)}
# Below this share of the precipitation, snow is not worth its long history.
_LEAST_SNOW = 0.03


def celsius(values: np.ndarray, gauge: Gauge) -> np.ndarray:
    freezing, size = THERMOMETERS.get(gauge.unit, (0.0, 1.0))
    return (values - freezing) / size


def snow_terms(warmth: np.ndarray, rain: np.ndarray, clock: Clock) -> dict[str, np.ndarray]:
    """Snowfall and melt in each step, and the pack after it, in mm. A gap leaves the pack be."""
    snowfall = np.where(warmth <= 0, np.nan_to_num(rain), 0)
    possible = MELT_PER_DEGREE_DAY * (clock.step / DAY) * np.nan_to_num(warmth).clip(min=0)
    pack = _store(snowfall - possible, clock.steps_to_cover(SNOW_SEASON))
    melt = np.minimum(possible, shifted(pack, 1, 0))
    unknown = np.where(np.isnan(warmth), np.nan, 0)
    return {"snowfall": snowfall + unknown, "melt": melt + unknown, "snowpack": pack}


def _store(gains: np.ndarray, steps: int) -> np.ndarray:
    """A store that cannot go below zero, and was empty `steps` ago.

    That is the largest sum of the last n gains, for any n up to `steps`. Blocks that double in
    length find it from each value's own window, with no state carried along the record.
    """
    store, best, length, covered = np.zeros(len(gains)), gains.clip(min=0), 1, 0
    while length <= steps:
        if steps & length:
            store = np.maximum(store, window_sum(gains, covered) + shifted(best, covered, 0))
            covered += length
        best = np.maximum(best, window_sum(gains, length) + shifted(best, length, 0))
        length *= 2
    return store


def melt_features(
    gauges: Mapping[str, Gauge],
    rain: tuple[tuple[str, float], ...],
    training: pd.DataFrame,
    clock: Clock,
) -> Iterator[Feature]:
    """Snow features from the thermometer that sees most snow, if any sees enough of it."""
    fallen = training[[name for name, _ in rain]].mean(axis="columns")
    snow = {
        name: fallen[celsius(training[name].to_numpy(), gauge) <= 0].sum()
        for name, gauge in gauges.items()
        if gauge.kind == "temperature"
    }
    if not snow or max(snow.values()) <= _LEAST_SNOW * fallen.sum():
        return
    thermometer = alone(max(snow, key=snow.__getitem__))
    yield Feature(thermometer, "snowpack", snow_from=rain)
    counts = {1, 3, *(clock.steps_to_cover(days * DAY) for days in (1, 2, 7, 30))}
    for count in sorted(counts):
        yield Feature(thermometer, "melt", count * clock.step, snow_from=rain)
        yield Feature(thermometer, "snowfall", count * clock.step, snow_from=rain)
