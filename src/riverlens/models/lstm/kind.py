"""What an LSTM reads: each series' value at every step of a window."""

from collections.abc import Mapping

import pandas as pd

from riverlens.clock import DAY, duration_words
from riverlens.errors import InputError
from riverlens.features.feature import Feature, alone
from riverlens.features.gauge import Gauge
from riverlens.study import Study
from riverlens.study.series import RIVER_KINDS

MOST_WINDOW_STEPS = 10_000
_YEAR = 365 * DAY
# A year of hours would cost 24 times a year of days. The flow tells a forecast how wet the
# catchment is, so it needs less of the past than a simulation.
_FORECAST_STEPS, _SIMULATION_STEPS = 120, 720


def sequence_features(
    study: Study, gauges: Mapping[str, Gauge], step: pd.Timedelta
) -> tuple[list[Feature], pd.Timedelta]:
    """The features of one step, and the length of the window."""
    features = []
    for name, gauge in gauges.items():
        is_target = name == study.target.series
        if study.target.leads and (is_target or gauge.kind in RIVER_KINDS):
            # A step's change is tiny beside the river's range, and would take long to learn.
            height = Feature(alone(name), scaled=True)
            features += [height, Feature(height.sources, "change", step, scaled=True)]
        elif not is_target:
            features.append(Feature(alone(name)))
    return features, _window_steps(study, step) * step


def _window_steps(study: Study, step: pd.Timedelta) -> int:
    if (window := study.model.window) is None:
        if step >= DAY:
            return max(_YEAR // step, 2)
        horizon = max(study.target.leads, default=0 * step) // step
        usual = _FORECAST_STEPS if horizon else _SIMULATION_STEPS
        return min(max(usual, 3 * horizon), MOST_WINDOW_STEPS)
    if window % step or not 2 <= window // step <= MOST_WINDOW_STEPS:
        raise InputError(
            f"[model] window is {duration_words(window)}. Give a whole number of steps of "
            f"{duration_words(step)}, from 2 to {MOST_WINDOW_STEPS:,}."
        )
    return window // step
