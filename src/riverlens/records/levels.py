"""Warning levels, from however they were written to the target's unit."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from pathlib import Path

import numpy as np

from riverlens.errors import InputError, blaming, suggest
from riverlens.records import read_rating
from riverlens.records.series.masking import LOW_CODES
from riverlens.records.units import convert, measure_of
from riverlens.study import SeriesSettings, Study
from riverlens.study.target import TargetSettings, split_amount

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


def with_levels_resolved(study: Study, unit: str) -> TargetSettings:
    """`[target]` with every level as a number in `unit`. What cannot be warned by is refused."""
    levels, settings = {}, study.series[study.target.series]
    for name, level in study.target.warnings.items():
        with blaming(f"[target] warnings.{name}"):
            levels[name] = _in_unit(level, unit, settings) if isinstance(level, str) else level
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


def _in_unit(text: str, unit: str, settings: SeriesSettings) -> float:
    number, given = split_amount(text)
    values = np.array([number])
    if not unit:
        raise InputError(f'"{text}" has a unit, and the target has none. Add unit to its series.')
    is_height = measure_of(given) == "length"
    if settings.kind in ("flow", "level") and is_height != (measure_of(unit) == "length"):
        if settings.rating is None:
            raise InputError(
                f'"{text}" becomes {unit} only through a rating. Add rating = "FILE" to the '
                f"target's series, or give the level in {unit}."
            )
        rating = read_rating(settings.rating)
        if is_height:
            values = rating.flow_at(convert(values, given, rating.level_unit))
        else:
            values = rating.level_at(convert(values, given, rating.flow_unit, settings.area))
        given = rating.flow_unit if is_height else rating.level_unit
    return float(convert(values, given, unit, settings.area)[0])


def across_rating(settings: SeriesSettings, unit: str) -> tuple[Callable[[float], float], str]:
    """The level of a flow, or the flow of a level, by the series' rating; and its unit."""
    rating = read_rating(settings.rating or Path())
    units, is_height = (rating.flow_unit, rating.level_unit), measure_of(unit) == "length"
    own, other = units[::-1] if is_height else units
    look_up = rating.flow_at if is_height else rating.level_at
    size = float(convert(np.ones(1), unit, own, settings.area)[0])
    return lambda value: float(look_up(np.array([value * size]))[0]), other


def is_depth(unit: str) -> bool:
    """Only as a depth of water does a flow mean the same in catchments of any size."""
    return measure_of(unit) == "depth rate" or unit == "mm"
