"""Settle the unit of a series' readings, and bring them to the unit that is worked in."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from riverlens.errors import InputError
from riverlens.records import headings
from riverlens.records.columns import headed
from riverlens.records.rating import Rating, read_rating
from riverlens.records.readings import Readings
from riverlens.records.request import Request, quoted
from riverlens.records.table import Table, as_text
from riverlens.records.units import convert, measure_of, standard_spelling


@contextmanager
def naming_series(name: str) -> Iterator[None]:
    """Say which series a message about units is about."""
    try:
        yield
    except InputError as error:
        if f"[series.{name}]" in str(error):
            raise
        raise InputError(f"[series.{name}] {error}") from None


def unit_in_file(table: Table, column: int, positions: np.ndarray, request: Request) -> str:
    """The unit that the study gives, which must not contradict the file's, or else the file's."""
    stated = table.declared(column).unit
    for unit_column in () if stated else headed(table, headings.UNIT)[:1]:
        units = {
            standard_spelling(u) for u in as_text(table.cells[unit_column].iloc[positions]).unique()
        }
        if len(units := units - {""}) > 1:
            fault = f"{table.place(unit_column)} has {', '.join(map(quoted, sorted(units)))}."
            pair = f"{quoted(table.names[unit_column])} = {quoted(min(units))}"
            raise request.refusal(fault, f"station = {{ {pair} }}")
        stated = next(iter(units), None)
    given, stated = standard_spelling(request.settings.unit or ""), standard_spelling(stated or "")
    if given and stated and given != stated and {given, stated} != {"mm", "mm/d"}:
        fault = f"{table.place(column)} is in {stated}, but unit is {quoted(given)}"
        if table.columns[column].kind:
            mend = "" if request.settings.kind == "rain" else ", or rename it to convert_to"
            raise InputError(f"{fault}. Remove unit from [series.{request.name}]{mend}.")
        request.tell(f"{fault}, which was used", "suspect")
    return given or stated


def to_working_unit(readings: Readings, request: Request) -> Readings:
    """Through the rating if the file holds the other quantity, and then to `convert_to`."""
    settings = request.settings
    rating = read_rating(settings.rating) if settings.rating else None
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
        known, values, unit = rating.levels, rating.flow_at(given), rating.flow_unit
    else:
        given = convert(readings.values, readings.unit, rating.flow_unit)
        known, values, unit = rating.flows, rating.level_at(given), rating.level_unit
    beyond = (given > known[-1]) | ((given < known[0]) & (rating.flows[0] > 0))
    request.note("suspect", "beyond the rating, which was extended", readings.instants[beyond])
    return replace(readings, values=values, unit=unit)
