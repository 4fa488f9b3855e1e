"""Settle the unit of a series' readings, and bring them to the unit that is worked in."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from riverlens.errors import InputError
from riverlens.records.rating import Rating, read_rating
from riverlens.records.request import Request, quoted
from riverlens.records.series.readings import Readings
from riverlens.records.tables.columns import labels, unit_column
from riverlens.records.tables.headings import PARAMETER, split_unit
from riverlens.records.tables.table import Table
from riverlens.records.units import (
    USUAL_UNITS,
    convert,
    is_scaled_unit,
    is_unit,
    known_unit,
    measure_of,
    rain_scale,
    split_factor,
    standard_spelling,
)
from riverlens.study.series import RIVER_KINDS


@contextmanager
def naming_series(name: str) -> Iterator[None]:
    """Say which series a message about units is about."""
    try:
        yield
    except InputError as error:
        if f"[series.{name}" in str(error):
            raise
        raise InputError(f"[series.{name}] {error}") from None


def unit_in_file(table: Table, column: int, positions: np.ndarray, request: Request) -> str:
    """The unit that the study gives, which must not contradict the file's, or else the file's."""
    heading = table.declared(column, positions)
    kind = request.settings.kind
    stated = heading.unit
    if not stated and (n := unit_column(table, column)) is not None:
        if len(units := set(map(standard_spelling, table.distinct(n, positions)))) > 1:
            fault = f"{table.place(n)} has {', '.join(map(quoted, sorted(units)))}."
            pair = f"{quoted(table.names[n])} = {quoted(table.distinct(n, positions)[0])}"
            raise request.refusal(fault, f"station = {{ {pair} }}")
        stated = next(iter(units), None)
    if not stated:  # A parameter's name may end in one, as "flow_ls" does.
        stated = split_unit("".join(labels(table, PARAMETER, positions)[:1]))[1]
    given = standard_spelling(request.settings.unit or "")
    stated = standard_spelling(stated or "")
    if (
        not stated
        or split_factor(given) == split_factor(stated)
        or {given, stated} == {"mm", "mm/d"}
    ):
        return given or stated
    if not given:
        _refuse_unclear_unit(stated, table, column, request)
        return stated
    fault = f"{table.place(column)} is in {stated}, but unit is {quoted(given)}"
    # Nobody writes a rare unit by mistake, whereas a study's may be a guess.
    is_deliberate = not is_scaled_unit(stated) and _measures_same(stated, given, kind)
    if is_deliberate and (kind, given) == ("rain", "mm"):
        request.tell(f"{fault}, so it was converted")
        return stated
    if is_deliberate or (heading.kind and known_unit(stated)):
        mend = "" if kind == "rain" else ", or rename it to convert_to"
        raise InputError(f"{fault}. Remove unit from [series.{request.name}]{mend}.")
    if known_unit(stated):
        request.tell(f"{fault}, which was used", "suspect")
    return given


def _measures_same(stated: str, given: str, kind: str) -> bool:
    with suppress(InputError):
        return bool(rain_scale(stated) if kind == "rain" else convert(np.ones(1), stated, given))
    return False


def _refuse_unclear_unit(stated: str, table: Table, column: int, request: Request) -> None:
    """A unit that is not understood must not give way to a usual one."""
    if (example := USUAL_UNITS.get(request.settings.kind)) is None:
        return
    size, base = split_factor(stated)
    if request.settings.kind == "rain":
        with suppress(InputError):
            stated = rain_scale(stated) and base.partition("/")[0]
    is_label = request.settings.kind in RIVER_KINDS and not re.search(r"\d\d| or |factor", stated)
    if not (known_unit(stated) or is_label):  # A river may be forecast in a unit of any name.
        fault = f"{table.place(column)} is in {quoted(stated)}, which is not understood."
        raise request.refusal(fault, f'the unit of its numbers, like unit = "{example}",')
    is_resolution = size < 1 and not table.columns[column].kind
    if is_resolution and any(
        re.search(r"[.,]\d*[1-9]", cell) for cell in table.sample(column, 5000)
    ):
        fault = (
            f"{table.place(column)} has decimals, so {size:g} {base} may be only their precision."
        )
        raise request.refusal(fault, f'unit = "{base}" (or "{size:g} {base}")')


def to_working_unit(readings: Readings, request: Request) -> Readings:
    """Through the rating if the file holds the other quantity, and then to `convert_to`."""
    settings = request.settings
    size, base = split_factor(readings.unit)
    if size != 1 and settings.kind != "other" and is_unit(base):  # Nobody works in 0.1 °C.
        readings = replace(readings, values=(readings.values * size).round(9), unit=base)
    units = readings.unit, settings.convert_to or ""
    rating = read_rating(settings.rating, request.name, units) if settings.rating else None
    crossing = (settings.kind, measure_of(readings.unit)) in (("flow", "length"), ("level", "flow"))
    if crossing and rating:
        readings = _through(rating, readings, request)
    elif crossing and readings.unit not in ("mm", "in"):  # Runoff may be a depth for each step.
        fault = f"{readings.source}: {readings.unit} is no unit of {settings.kind}."
        raise request.refusal(fault, 'rating = "FILE", or correct kind or unit,')
    if settings.convert_to is None:
        return readings
    if not readings.unit:
        raise request.refusal(f"{readings.source} states no unit to convert from.", "unit = ...")
    values = convert(readings.values, readings.unit, settings.convert_to, settings.area)
    return replace(readings, values=values, unit=standard_spelling(settings.convert_to))


def _through(rating: Rating, readings: Readings, request: Request) -> Readings:
    if request.settings.kind == "flow":
        given = convert(readings.values, readings.unit, rating.level_unit)
        known = rating.levels
        values = rating.flow_at(given)
        unit = rating.flow_unit
    else:
        given = convert(readings.values, readings.unit, rating.flow_unit)
        known = rating.flows
        values = rating.level_at(given)
        unit = rating.level_unit
    beyond = (given > known[-1]) | ((given < known[0]) & (rating.flows[0] > 0))
    request.note("suspect", "beyond the rating, which was extended", readings.instants[beyond])
    return replace(readings, values=values, unit=unit)
