"""Checks that a model behaves as a river does."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.explain.what_if import Episodes, Record, spread_over
from riverlens.models import Model
from riverlens.study.series import RIVER_KINDS

_CASES = 100
_UPSTREAM_RISE = np.array([0.1, 0.2, 0.3])  # of the height above the floor, over the last steps


class Check(NamedTuple):
    """Whether each case behaved, and the share of them that must."""

    check: str
    holds: np.ndarray
    required: float = 0.9


def tolerance(model: Model, values: np.ndarray) -> np.ndarray:
    """A change too small to gauge: 1 % of the river's height, or of its mean if that is more."""
    scale = model.blend.scale
    return 0.01 * np.maximum(values - scale.floor, scale.span)


def river_checks(
    record: Record, usable: np.ndarray, models: Mapping[pd.Timedelta, Model]
) -> dict[pd.Timedelta, list[Check]]:
    """The checks that need no made-up rain, for each lead."""
    checks: dict[pd.Timedelta, list[Check]] = {lead: [] for lead in models}
    feature_set, level = record.feature_set, record.inputs.last_known
    if feature_set.simulates or not usable.any():
        return checks
    high = usable & (level >= np.median(level[usable]))
    rivers = [name for name, gauge in feature_set.gauges.items() if gauge.kind in RIVER_KINDS]
    others = [name for name in rivers if name != feature_set.target and record.columns_of([name])]
    if others:
        episodes = Episodes(record, spread_over(np.flatnonzero(high), _CASES))
        raised = episodes.adding({name: _rise(episodes, name) for name in others})
        for lead, model in models.items():
            usual = model.predict(episodes.usual)
            holds = model.predict(raised) >= usual - tolerance(model, usual)
            checks[lead].append(Check("A rise at the other river gauges does not lower it", holds))
    if record.rain_gauges and len(rows := np.flatnonzero(high & _receding(record))):
        inputs = record.inputs[spread_over(rows, _CASES)]
        for lead, model in models.items():
            # The further ahead, the more a forecast rightly allows for rain still to come.
            allowed = tolerance(model, inputs.last_known) * max(1, lead / (3 * HOUR))
            holds = model.predict(inputs) <= inputs.last_known + allowed
            checks[lead].append(Check("A falling river does not rise in dry weather", holds))
    return checks


def _rise(episodes: Episodes, name: str) -> np.ndarray:
    record = episodes.record
    height = (
        record.values[name].to_numpy()[episodes.times] - record.feature_set.gauges[name].scale.floor
    )
    return np.outer(np.nan_to_num(height).clip(0), _UPSTREAM_RISE)


def _receding(record: Record) -> np.ndarray:
    """Two days without rain, in which the river fell."""
    steps = max(record.clock.steps_to_cover(2 * DAY), 2)
    level = pd.Series(record.inputs.last_known)
    is_dry = record.rain.rolling(steps).max().to_numpy() <= 0
    return is_dry & (level.diff(steps) < 0).to_numpy() & (level.diff() <= 0).to_numpy()


def check_table(checks: Mapping[pd.Timedelta, list[Check]]) -> pd.DataFrame:
    rows = [
        (lead / HOUR, one.check, one.holds.size, one.holds.mean(), one.required)
        for lead, each in checks.items()
        for one in each
    ]
    table = pd.DataFrame(rows, columns=["lead_hours", "check", "cases", "share", "required"])
    return table.assign(passed=table.share >= table.required)
