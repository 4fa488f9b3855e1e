"""Warning levels, from however they were written to the target's unit."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.errors import InputError, blaming, suggest
from riverlens.records import Note, Records
from riverlens.records.series.masking import LOW_CODES
from riverlens.records.stage import GaugeRating
from riverlens.records.units import convert, measure_of
from riverlens.study import SeriesSettings, Study
from riverlens.study.series import RIVER_KINDS
from riverlens.study.target import Rated, TargetSettings, split_amount

# A stage that ends so long before its flow has fallen silent.
_STAGE_MAX_AGE = 6 * HOUR
# A flow so many times the highest that had a stage has left its learned rating behind.
_UNCONFIRMED = 1.25
# Names whose order is known, from the lowest up.
_LADDERS = (
    ("action", "minor", "moderate", "major", "extreme"),
    ("minor", "moderate", "severe", "extreme"),
    ("yellow", "orange", "red"),
    ("yellow", "amber", "red"),
    ("low", "medium", "high"),
)


def order_fault(levels: Mapping[str, float]) -> str:
    """Words for two levels whose heights contradict their names, or none."""
    names = {name.casefold(): name for name in levels}
    for ladder in _LADDERS:
        for lower, higher in pairwise(names[name] for name in ladder if name in names):
            if levels[higher] < levels[lower]:
                return (
                    f"{higher} ({levels[higher]:g}) is below {lower} ({levels[lower]:g}). "
                    "Swap or correct them."
                )
    return ""


def with_rating(
    study: Study, records: Records, learns: np.ndarray | slice | None = None
) -> Records:
    """With the target's table, or else the rating of its stage in the rows that it `learns`.

    Without such rows, only a table is read.
    """
    name = study.target.series
    stage = study.target.stage
    values = records.values
    rating = records.rating or GaugeRating.read(study.series[name], records.units[name])
    if stage and learns is not None and not rating:
        with blaming("[target] stage"):
            pairs = values[name][learns], values[stage][learns]
            rating = GaugeRating.learn(*pairs, records.units[stage] or "m")
    return replace(records, rating=rating)


def with_stage_standing_in(
    study: Study,
    records: Records,
    rating: GaugeRating,
    last: pd.Timestamp,
    until: pd.Timestamp | None,
) -> Records:
    """The records with the target's flow rated from its stage, since its `last` sound reading.

    Only what is known by `until` counts. A stage that has fallen silent is a fault of the files.
    """
    name, stage, clock = study.target.series, study.target.stage or "", records.clock
    flows = records.values[name][records.values.index <= last].dropna()
    stages = records.values[stage].loc[: until and until - study.series[stage].latency].dropna()
    if not study.series[name].rating:
        rating = rating.extended(flows, stages)
        if len(flows) and flows.iloc[-1] > _UNCONFIRMED * rating.top:
            reason = "no stage confirms its rating this high, so the river may stand far higher"
            note = Note(name, "suspect", reason, 1, last, last)
            records = replace(records, notes=(*records.notes, note))
    if stages.empty or last - stages.index[-1] > _STAGE_MAX_AGE + study.series[stage].latency:
        since = "" if stages.empty else f" since {clock.words(stages.index[-1])}"
        fault = f'no reading of the stage "{stage}"{since}, so nothing checks the rating'
        return replace(records, file_faults=(*records.file_faults, fault))
    if (later := stages[~(stages.index <= last)]).empty:
        return records
    values = records.values.copy()
    heights = convert(later.to_numpy(), records.units[stage] or rating.unit, rating.unit)
    # These are no measured pairs, from which a rating could be extended.
    values.loc[later.index, stage] = np.nan
    values.loc[later.index, name] = rating.back(heights)
    reason = f'it has no sound reading, and is rated from the stage "{stage}"'
    note = Note(name, "suspect", reason, len(later), later.index[0], later.index[-1])
    return replace(records, values=values, notes=(*records.notes, note), screenings=None)


def with_levels_resolved(study: Study, unit: str, rating: GaugeRating | None) -> TargetSettings:
    """`[target]` with every level as a number in `unit`. What cannot be warned by is refused."""
    levels = {}
    settings = study.series[study.target.series]
    for name, level in study.target.warnings.items():
        with blaming(f"[target] warnings.{name}"):
            given = level.given if isinstance(level, Rated) else level
            is_text = isinstance(given, str)
            levels[name] = _in_unit(str(given), unit, settings, rating) if is_text else float(given)
            if levels[name] in LOW_CODES or (settings.kind == "flow" and levels[name] < 0):
                raise InputError(f"{level} is no level, but a code for a missing one. Remove it.")
    if fault := order_fault(levels):
        raise InputError(f"[target] warnings: {fault}")
    if corners := study.duty.cap.polygon:
        from shapely import LinearRing

        if not LinearRing(corners).is_simple:
            raise InputError(
                "[duty.cap] polygon crosses itself. List its corners in order around the area."
            )
    for name in study.duty.cap.severities:
        if name not in levels:
            raise InputError(
                f'[duty.cap] severities has "{name}", which is not among [target] warnings. '
                + suggest(name, levels)
            )
    return study.target.model_copy(update={"warnings": levels})


def with_levels_moved(study: Study, unit: str, rating: GaugeRating | None) -> TargetSettings:
    """A resolved `[target]`, by a newer rating. Nothing is refused, since a flood may be on."""
    settings = study.series[study.target.series]
    levels = {
        name: _in_unit(level.given, unit, settings, rating) if isinstance(level, Rated) else level
        for name, level in study.target.warnings.items()
    }
    return study.target.model_copy(update={"warnings": levels})


def _in_unit(text: str, unit: str, settings: SeriesSettings, rating: GaugeRating | None) -> float:
    number, given = split_amount(text)
    values = np.array([number])
    if not unit:
        raise InputError(f'"{text}" has a unit, and the target has none. Add unit to its series.')
    is_height = measure_of(given) == "length"
    if settings.kind in RIVER_KINDS and is_height != (measure_of(unit) == "length"):
        if rating is None:
            raise InputError(
                f'"{text}" becomes {unit} only through a rating. Add rating = "FILE" to the '
                f"target's series, or stage to [target], or give the level in {unit}."
            )
        return Rated.of(rating.back(convert(values, given, rating.unit, settings.area))[0], text)
    return float(convert(values, given, unit, settings.area)[0])


def is_depth(unit: str) -> bool:
    """Only as a depth of water does a flow mean the same in catchments of any size."""
    return measure_of(unit) == "depth rate" or unit == "mm"
