"""Whether a model behaves as a river does: synthetic storms and rises, added to real days."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.common.tables import Tables, with_leads
from riverlens.diagnostics.what_if import Episodes, WhatIfRecord
from riverlens.explain.thresholds import effect_thresholds
from riverlens.features import Inputs
from riverlens.models.base import Model
from riverlens.numerics.sampling import spread_over
from riverlens.study.series import RIVER_KINDS

_CASES = 100
_UPSTREAM_RISE = np.array([0.1, 0.2, 0.3])  # of the height above the floor, over the last steps
# Of the heaviest storm in training. The last lies beyond all that the model has seen.
_SIZES = np.array([1 / 8, 1 / 4, 1 / 2, 1, 2])
_TYPICAL = 1  # the size whose curve against wetness is put into words
_CLASSES = 8  # of wetness
_DAYS_A_CLASS = 20


class Check(NamedTuple):
    """Whether each case behaved, and the share of them that must."""

    check: str
    holds: np.ndarray
    required: float = 0.9


def tolerance(record: WhatIfRecord, values: np.ndarray) -> np.ndarray:
    """A change too small to gauge: 1 % of the river's height, or of its mean if that is more."""
    scale = record.feature_set.target_gauge.scale
    return 0.01 * np.maximum(values - scale.floor, scale.span)


def river_checks(
    record: WhatIfRecord, usable: np.ndarray, model: Model
) -> dict[pd.Timedelta, list[Check]]:
    """The checks that need no made-up rain, for each lead."""
    leads = record.dataset.leads
    checks: dict[pd.Timedelta, list[Check]] = {lead: [] for lead in leads}
    feature_set = record.feature_set
    level = record.inputs.last_known
    if feature_set.simulates or not usable.any():
        return checks
    high = usable & (level >= np.median(level[usable]))
    rivers = [name for name, gauge in record.gauges.items() if gauge.kind in RIVER_KINDS]
    others = [name for name in rivers if name != feature_set.target and record.columns_of([name])]
    if others:
        episodes = Episodes(record, spread_over(np.flatnonzero(high), _CASES))
        raised = episodes.adding({name: _rise(episodes, name) for name in others})
        usual = model.predict(episodes.usual, leads)
        for lead, values in model.predict(raised, leads).items():
            holds = values >= usual[lead] - tolerance(record, usual[lead])
            checks[lead].append(Check("A rise at the other river gauges does not lower it", holds))
    if record.rain_gauges and len(rows := np.flatnonzero(high & _receding(record))):
        inputs = record.inputs[spread_over(rows, _CASES)]
        for lead, values in model.predict(inputs, leads).items():
            # The further ahead, the more a forecast rightly allows for rain still to come.
            allowed = tolerance(record, inputs.last_known) * max(1, lead / (3 * HOUR))
            holds = values <= inputs.last_known + allowed
            checks[lead].append(Check("A falling river does not rise in dry weather", holds))
    return checks


def _rise(episodes: Episodes, name: str) -> np.ndarray:
    record = episodes.record
    height = record.values[name].to_numpy()[episodes.times] - record.gauges[name].scale.floor
    return np.outer(np.nan_to_num(height).clip(0), _UPSTREAM_RISE)


def _receding(record: WhatIfRecord) -> np.ndarray:
    """The rows after two days without rain, in which the river fell."""
    steps = max(record.clock.steps_to_cover(2 * DAY), 2)
    level = pd.Series(record.inputs.last_known)
    is_dry = record.rain.rolling(steps).max().to_numpy() <= 0
    return is_dry & (level.diff(steps) < 0).to_numpy() & (level.diff() <= 0).to_numpy()


def check_table(checks: Mapping[pd.Timedelta, list[Check]]) -> pd.DataFrame:
    rows = [
        (lead / HOUR, name, holds.size, holds.mean(), required)
        for lead, each in checks.items()
        for name, holds, required in each
    ]
    table = pd.DataFrame(rows, columns=["lead_hours", "check", "cases", "share", "required"])
    return table.assign(passed=table.share >= table.required)


@dataclass(frozen=True)
class _Storms:
    """Made-up storms: the `inputs` at each depth, and the wetness and class of their `days`."""

    usual: Inputs
    inputs: list[Inputs]
    depths: np.ndarray
    days: pd.DataFrame
    spans: dict[str, float]

    @classmethod
    def make(cls, record: WhatIfRecord, usable: np.ndarray, training: np.ndarray) -> Self | None:
        """The storms, or None if the record has no rain to go by."""
        clock = record.clock
        # The river's readings stay as they were, so a forecast's storm must be too new to show.
        steps = clock.steps_to_cover((12 if record.feature_set.simulates else 3) * HOUR)
        before = max(clock.steps_to_cover(7 * DAY), 14)
        heaviest = record.rain.rolling(steps).sum()[training].max()
        wetness = record.rain.rolling(before, before // 2).mean().shift(steps).to_numpy() * before
        rows = np.flatnonzero(usable & ~np.isnan(wetness) & record.rain.notna())
        if not heaviest > 0 or not len(rows):
            return None
        edges = np.linspace(0, np.quantile(wetness[rows], 0.99), _CLASSES + 1)[1:-1]
        classes = np.searchsorted(edges, wetness[rows])
        chosen = [spread_over(rows[classes == each], _DAYS_A_CLASS) for each in range(_CLASSES)]
        episodes = Episodes(record, np.concatenate(chosen))
        depths = heaviest * _SIZES
        inputs = [
            episodes.adding(dict.fromkeys(record.rain_gauges, np.full(steps, depth / steps)))
            for depth in depths
        ]
        days = pd.DataFrame({"wetness": wetness[episodes.times]})
        days["group"] = np.searchsorted(edges, days.wetness)
        hours = clock.step / HOUR
        spans = {"storm_hours": steps * hours, "antecedent_hours": before * hours}
        return cls(episodes.usual, inputs, depths, days, spans)


def storm_tables(record: WhatIfRecord, model: Model) -> Tables:
    """The physical checks, and the response to storms by the wetness before them."""
    dataset = record.dataset
    leads = dataset.leads
    usable = dataset.can_issue & dataset.eligible
    terms = model.terms(dataset.feature_set).features
    used = {n for lead in leads for n in np.arange(len(terms))[model.columns(lead)]}
    uses_rain = any(name in record.rain_gauges for n in used for name in terms[n].shares)
    storms = _Storms.make(record, usable, dataset.holdout.train) if uses_rain else None
    checks = river_checks(record, usable, model)
    if storms is None:
        return {"physical_checks": check_table(checks)} if any(checks.values()) else {}
    usual, *wet = (model.predict(inputs, leads) for inputs in (storms.usual, *storms.inputs))
    responses = {}
    thresholds = []
    for lead in leads:
        added = np.array([each[lead] - usual[lead] for each in wet])
        checks[lead][:0] = _storm_checks(storms, tolerance(record, usual[lead]), added)
        response = responses[lead] = _by_wetness(storms, added).assign(**storms.spans)
        typical = response[response.rain == storms.depths[_TYPICAL]]
        found = effect_thresholds(typical.antecedent_rain, typical.added)._asdict()
        thresholds.append({"lead_hours": lead / HOUR, "rain": storms.depths[_TYPICAL]} | found)
    return {
        "physical_checks": check_table(checks),
        "storm_response": with_leads(responses),
        "wetness_thresholds": pd.DataFrame(thresholds),
    }


def _by_wetness(storms: _Storms, added: np.ndarray) -> pd.DataFrame:
    """The median that each storm adds in each class. A day in flood would swamp a mean."""
    rows = [
        (depth, days.wetness.median(), len(days), np.median(by_day[days.index]))
        for depth, by_day in zip(storms.depths, added, strict=True)
        for _, days in storms.days.groupby("group")
    ]
    return pd.DataFrame(rows, columns=["rain", "antecedent_rain", "cases", "added"])


def _storm_checks(storms: _Storms, margin: np.ndarray, added: np.ndarray) -> Iterator[Check]:
    yield Check("More rain does not lower the river", added[:-1] >= -margin)
    yield Check("A heavier storm adds no less than a lighter one", -margin <= np.diff(added.T).T)
    yield Check("Twice the record storm adds more than the record", added[-1] > 1.1 * added[-2])
    ranked = added[_TYPICAL][np.argsort(storms.days.wetness.to_numpy(), kind="stable")]
    third = len(ranked) // 3
    if third and storms.days.group.nunique() > 1:
        beats_dry = ranked[-third:] >= np.median(ranked[:third]) - margin.min()
        yield Check("A storm adds no less after wet weather than after dry", beats_dry, 0.5)
