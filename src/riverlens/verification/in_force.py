"""The warnings that would have been in force through a hindcast."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, Clock
from riverlens.dataset import Dataset
from riverlens.numerics.windows import run_lengths, shifted
from riverlens.study.duty import DutySettings
from riverlens.study.series import RIVER_KINDS
from riverlens.warning_state import KEEP_SHARE, Assessed, Level, Rules, Sign, WarningState, advance

_USUAL_HOLD = 6 * HOUR
# A rise of less than this share of the river's height, over the time below, counts as none.
STEADY = 0.02
RISING_OVER = 3 * HOUR
# A gauge that has been lost for longer no longer holds up every all-clear.
GIVEN_UP = 240 * HOUR


def warning_rules(
    levels: Mapping[str, float], duty: DutySettings, clock: Clock, horizon: pd.Timedelta
) -> Rules:
    """The rules of a study's warning state machine."""
    hold = max(_USUAL_HOLD, clock.step) if duty.hold is None else duty.hold
    # A message must outlast the wait for the next forecast, however short the leads are.
    lapse = max(horizon, 3 * HOUR, 2 * clock.step)
    ladder = tuple(sorted(Level(height, name) for name, height in levels.items()))
    return Rules(ladder, int(hold.total_seconds()), int(lapse.total_seconds()))


def heights_in_force(
    dataset: Dataset, chances: Mapping[str, np.ndarray], calls: Mapping[str, np.ndarray]
) -> np.ndarray:
    """The height of the level in force at each row, or NaN.

    By level, `chances` are NaN where no forecast was issued, and `calls` mark where one warned.
    """
    study = dataset.study
    rules = warning_rules(study.target.levels, study.duty, dataset.clock, dataset.horizon)
    seconds = dataset.target.index.as_unit("s").asi8
    is_issued = ~np.isnan(next(iter(chances.values())))
    now = np.nan if dataset.feature_set.simulates else dataset.inputs.last_known
    called = [is_issued & (calls[name] | (now > height)) for height, name in rules.levels]
    near = [chances[name] >= KEEP_SHARE * study.duty.warn_at for _, name in rules.levels]
    is_unsettled = _unsettled(dataset)
    heights = np.full(len(seconds), np.nan)
    row = 0
    for first in np.flatnonzero(np.any(called, axis=0)):
        if first < row:
            continue
        state = WarningState()
        row = int(first)
        while row < len(seconds) and (row == first or state.level):
            if is_issued[row]:
                time = int(seconds[row])
                signs = tuple(
                    Sign(level, called[n][row], near[n][row], None)
                    for n, level in enumerate(rules.levels)
                )
                state = advance(state, Assessed(time, signs, is_unsettled[row], True), rules, time)
            heights[row] = state.level.height if state.level else np.nan
            row += 1
    return heights


def _unsettled(dataset: Dataset) -> np.ndarray:
    """The rows at which a river gauge is lost, rising or above its record, or no rain is seen."""
    clock = dataset.clock
    feature_set = dataset.feature_set
    found = np.zeros(len(dataset.target), bool)
    rain_seen = []
    steps = max(clock.steps_to_cover(RISING_OVER), 1)
    for name, gauge in feature_set.gauges.items():
        is_target = name == feature_set.target
        if not gauge.is_read or (is_target and feature_set.simulates):
            continue
        now = shifted(dataset.records.values[name].to_numpy(), clock.steps_to_cover(gauge.latency))
        lost = run_lengths(np.isnan(now))
        is_missed = (lost > 0) & (is_target | (lost <= clock.steps_to_cover(GIVEN_UP)))
        if gauge.kind == "rain":
            rain_seen.append((lost == 0, is_missed))
        elif gauge.kind in RIVER_KINDS:
            lowest = np.fmin.reduce([shifted(now, back) for back in range(1, steps + 1)])
            height = np.maximum(now - gauge.scale.floor, gauge.scale.span)
            is_rising = (now - lowest > STEADY * height) & ~(now < shifted(now, 1))
            found |= is_missed | is_rising | (now > gauge.highest)
        elif is_target:
            found |= is_missed
    if rain_seen:
        any_seen, any_missed = np.any(rain_seen, axis=0)
        found |= any_missed & ~any_seen
    return found
