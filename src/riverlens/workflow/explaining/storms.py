"""Made-up storms on real days: rain against wetness, and whether the answers are physical."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.explain.thresholds import effect_thresholds
from riverlens.explain.what_if import Episodes, Record, spread_over
from riverlens.features import Inputs
from riverlens.models import Model
from riverlens.tables import Tables
from riverlens.workflow.explaining.physics import Check, check_table, river_checks, tolerance
from riverlens.workflow.explaining.scope import record_of
from riverlens.workflow.fitting import Fitted

# Of the heaviest storm in training. The last lies beyond all that the model has seen.
_SIZES = np.array([1 / 8, 1 / 4, 1 / 2, 1, 2])
_TYPICAL = 1  # the size whose curve against wetness is put into words
_CLASSES, _DAYS_A_CLASS = 8, 20


@dataclass(frozen=True)
class _Storms:
    """`inputs` has the episodes' for each depth. `days` has each episode's wetness and class."""

    usual: Inputs
    inputs: list[Inputs]
    depths: np.ndarray
    days: pd.DataFrame
    spans: dict[str, float]

    @classmethod
    def make(cls, record: Record, usable: np.ndarray, training: np.ndarray) -> Self | None:
        """None if the record has no rain to go by."""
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
        episodes, depths = Episodes(record, np.concatenate(chosen)), heaviest * _SIZES
        inputs = [
            episodes.adding(dict.fromkeys(record.rain_gauges, np.full(steps, depth / steps)))
            for depth in depths
        ]
        days = pd.DataFrame({"wetness": wetness[episodes.times]})
        days["group"] = np.searchsorted(edges, days.wetness)
        hours = clock.step / HOUR
        spans = {"storm_hours": steps * hours, "antecedent_hours": before * hours}
        return cls(episodes.usual, inputs, depths, days, spans)


def storm_tables(fitted: Fitted) -> Tables:
    problem, record = fitted.problem, record_of(fitted.problem)
    usable = problem.can_issue & problem.eligible
    rain_columns = record.columns_of(record.rain_gauges)
    uses_rain = any(
        np.isin(m.blend.columns, rain_columns).any() for m in fitted.verified.forests.values()
    )
    storms = _Storms.make(record, usable, problem.holdout.train) if uses_rain else None
    checks = river_checks(record, usable, fitted.verified.forests)
    responses, thresholds = [], []
    for lead, model in fitted.verified.forests.items():
        if storms is None:
            break
        usual = model.predict(storms.usual)
        added = np.array([model.predict(inputs) - usual for inputs in storms.inputs])
        checks[lead] = [*_storm_checks(storms, model, usual, added), *checks[lead]]
        response = _by_wetness(storms, added).assign(lead_hours=lead / HOUR, **storms.spans)
        typical = response[response.rain == storms.depths[_TYPICAL]]
        found = effect_thresholds(typical.antecedent_rain, typical.added)._asdict()
        thresholds.append({"lead_hours": lead / HOUR, "rain": storms.depths[_TYPICAL]} | found)
        responses.append(response[["lead_hours", *response.columns.drop("lead_hours")]])
    tables = {"physical_checks": check_table(checks)} if any(checks.values()) else {}
    if responses:
        tables["storm_response"] = pd.concat(responses, ignore_index=True)
        tables["wetness_thresholds"] = pd.DataFrame(thresholds)
    return tables


def _by_wetness(storms: _Storms, added: np.ndarray) -> pd.DataFrame:
    """Medians, since a day that is already in flood would swamp a mean."""
    rows = [
        (depth, days.wetness.median(), len(days), np.median(own[days.index]))
        for depth, own in zip(storms.depths, added, strict=True)
        for _, days in storms.days.groupby("group")
    ]
    return pd.DataFrame(rows, columns=["rain", "antecedent_rain", "cases", "added"])


def _storm_checks(
    storms: _Storms, model: Model, usual: np.ndarray, added: np.ndarray
) -> Iterator[Check]:
    margin = tolerance(model, usual)
    yield Check("More rain does not lower the river", added[:-1] >= -margin)
    yield Check("A heavier storm adds no less than a lighter one", -margin <= np.diff(added.T).T)
    yield Check("Twice the record storm adds more than the record", added[-1] > 1.1 * added[-2])
    ranked = added[_TYPICAL][np.argsort(storms.days.wetness.to_numpy(), kind="stable")]
    third = len(ranked) // 3
    if third and storms.days.group.nunique() > 1:
        beats_dry = ranked[-third:] >= np.median(ranked[:third]) - margin.min()
        yield Check("A storm adds no less after wet weather than after dry", beats_dry, 0.5)
