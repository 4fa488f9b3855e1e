"""What a water balance reads of the record: the river, the catchment's rain and any snow."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from riverlens.clock import DAY, Clock
from riverlens.features.feature import Feature, alone

# The river's low flow tells of earlier rain, so a forecast needs no longer a history than this.
_WINDOW, _LEAST_STEPS = 10 * DAY, 24
# Columns of a water balance's record, which starts with the target. Several rains follow in turn.
CHANGE_COLUMN, RAIN_COLUMN = 1, 2


def water_window(clock: Clock) -> pd.Timedelta:
    return max(clock.steps_to_cover(_WINDOW), _LEAST_STEPS) * clock.step


def water_features(
    target: str, rain: tuple[tuple[str, float], ...], step: pd.Timedelta, others: Iterable[Feature]
) -> tuple[Feature, ...]:
    """The target, its change and the rain; then the temperature, melt and pack of any snow.

    There is snow if a snowpack is among the `others`.
    """
    river = Feature(alone(target))
    features = [river, replace(river, take="change", window=step)]
    if rain:
        features.append(Feature(rain))
    if pack := next((feature for feature in others if feature.take == "snowpack"), None):
        features += [Feature(pack.sources), replace(pack, take="melt", window=step), pack]
    return tuple(features)
