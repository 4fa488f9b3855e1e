"""Which rows and which column of a table hold a series."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from riverlens.errors import InputError, suggest
from riverlens.records.request import Request, quoted
from riverlens.records.tables import headings
from riverlens.records.tables.headings import core, kind_in, plain, split_unit
from riverlens.records.tables.table import Column, Table, as_text, is_number
from riverlens.study import Kind
from riverlens.study.fields import as_list

_ID = re.compile(r"\d{4,}")
DECIMAL = re.compile(r"-?\d{1,4}[.,]\d+")


def headed(table: Table, pattern: re.Pattern[str]) -> list[int]:
    """The columns whose heading is of a kind."""
    return [n for n, name in enumerate(table.names) if pattern.fullmatch(plain(name))]


def matching_columns(table: Table, wanted: int | str) -> list[int]:
    """The columns that a name or a number means, by the closest likeness that finds any."""
    if isinstance(wanted, int) and 1 <= wanted <= len(table.columns):
        return [wanted - 1]
    name = str(wanted)
    words = plain(str(wanted)) or str(wanted)
    for is_like in (
        lambda column: column.name == name,
        lambda column: plain(column.name) == words,
        lambda column: core(column.name) == words,
        lambda column: words in map(plain, column.aliases),
        lambda column: core(column.name).replace(" ", "") == words.replace(" ", ""),
    ):
        if found := [n for n, column in enumerate(table.columns) if is_like(column)]:
            return found
    return []


def find_column(table: Table, wanted: int | str, request: Request, setting: str) -> int:
    found = matching_columns(table, wanted)
    if not found and str(wanted).isdecimal():  # In station = { 1 = "A" }, TOML makes it text.
        found = matching_columns(table, int(wanted))
    if len(found) > 1:
        numbers = " and ".join(str(n + 1) for n in found)
        fault = f"{table.source}: {quoted(wanted)} heads columns {numbers}."
        raise request.refusal(fault, f"{setting} = {found[0] + 1} (or another)")
    if not found:
        advice = suggest(str(wanted), filter(None, table.names))
        advice += unheaded_hint(table)
        if not str(wanted).isascii():
            advice += ' If its letters look wrong, add a line like encoding = "cp1251".'
        raise InputError(
            f"{table.source} has no column {quoted(wanted)}. {advice} Set {setting} in "
            f"[series.{request.name}] to a heading, or to a number from 1 to {len(table.columns)}."
        )
    return found[0]


def unheaded_hint(table: Table) -> str:
    if any(table.names) or len(table.columns) < 25:
        return ""
    return (
        " A column for each day or hour is read only under a row of headings, like "
        '"year,month,1,2,...,31" or "date,1h,2h,...,24h".'
    )


def labels(table: Table, pattern: re.Pattern[str], positions: np.ndarray) -> list[str]:
    """What some rows hold in the columns whose heading is of a kind."""
    return [cell for n in headed(table, pattern) for cell in table.distinct(n, positions)[:3]]


def key_columns(table: Table) -> list[int]:
    """The columns that tell the series of a long table apart."""
    if table.keys:
        return list(table.keys)
    named = headed(table, headings.STATION) + headed(table, headings.PARAMETER)
    # A column headed "gauge" may as well hold readings.
    return [n for n in named if not any(map(DECIMAL.fullmatch, table.sample(n)))]


def value_columns(table: Table, time_columns: Collection[int]) -> list[int]:
    """The columns of numbers that are no times, ids, codes, flags, places or row counts."""
    others = {*time_columns, *key_columns(table), *headed(table, headings.FLAG)}
    if any(table.names):
        others.update(n for n in headed(table, headings.COUNTER) if not table.columns[n].unit)
    columns = [n for n in table.values or table.cells if n not in others]
    columns = [n for n in columns if holds_numbers(table, n)]
    if values := set(headed(table, headings.VALUE)).intersection(columns):
        # Beside a column of "value", numbers with no kind or unit of their own describe it.
        return [n for n in columns if n in values or _is_measured(table.names[n])]
    return [n for n in columns if not is_auxiliary(table.names[n])] or columns


def _is_measured(heading: str) -> bool:
    return bool(kind_in(heading) or split_unit(heading)[1]) and not is_auxiliary(heading)


def is_auxiliary(heading: str) -> bool:
    words = plain(heading)
    return bool(headings.AUXILIARY.fullmatch(words) or headings.PERIOD.fullmatch(words))


def unit_column(table: Table, column: int) -> int | None:
    """The column that gives another's unit: one named after it, else the nearest general one."""
    name = plain(table.names[column])
    subjects = {n: headings.unit_of(table.names[n]) for n in headed(table, headings.UNIT)}
    named = [n for n, subject in subjects.items() if f"{subject} ".startswith(f"{name} ")]
    general = [n for n, subject in subjects.items() if not subject]
    if table.values:  # In a document, it is named after whatever encloses it.
        others = tuple(f"{plain(name)} " for name in table.names)
        general += [n for n, subject in subjects.items() if not f"{subject} ".startswith(others)]
    general = general if column in (table.values or [column]) else []
    return next(iter(named + [n for n in general if n > column] + general), None)


def holds_numbers(table: Table, column: int) -> bool:
    sample = table.sample(column)
    return any(map(is_number, sample)) or "nan" in map(str.lower, sample)


def select(table: Table, time_columns: Collection[int], request: Request) -> tuple[np.ndarray, int]:
    """The positions of a series' rows, and its column."""
    chosen = _of_parameter(table, _of_station(table, time_columns, request), request)
    found = [n for n in matching_columns(table, request.column) if n not in time_columns]
    if request.settings.column is None and (table.values or len(found) > 1):
        found = [n for n in found if n in value_columns(table, time_columns)]
    if found:
        found = _filled(table, found, chosen)  # Sites may have a column each for the same thing.
    elif len(default := _default_columns(table, time_columns, chosen, request.settings.kind)) == 1:
        chosen, found = _by_default(table, chosen, default[0], request)
    column = found[0] if len(found) == 1 else find_column(table, request.column, request, "column")
    if column in time_columns and len(found) != 1:
        fault = f"{table.place(column)} holds the times."
        raise request.refusal(fault, "another column, or names,")
    return table.every_row if chosen.all() else np.flatnonzero(chosen), column


def _of_station(table: Table, time_columns: Collection[int], request: Request) -> np.ndarray:
    """Which rows the series' `station` picks."""
    station = request.settings.station
    chosen = np.ones(len(table.cells), bool)
    if isinstance(station, dict):
        for key, values in station.items():
            keys = [find_column(table, key, request, "station")]
            chosen &= np.any([_rows_with(table, keys, value) for value in as_list(values)], axis=0)
    elif station is not None:
        named = key_columns(table) + headed(table, re.compile("id|code|name"))
        texts = [n for n in table.cells if not holds_numbers(table, n)]
        numbers = [n for n in table.cells if n not in time_columns and _are_ids(table.sample(n))]
        chosen &= _rows_with(table, named + texts + numbers, station)
    return chosen


def _are_ids(cells: list[str]) -> bool:
    return all(map(_ID.fullmatch, cells)) and len(set(map(len, cells))) == 1


def _default_columns(
    table: Table, time_columns: Collection[int], chosen: np.ndarray, kind: Kind
) -> list[int]:
    """The columns of a kind in a named format, or else those of values."""
    declared = [n for n, column in enumerate(table.columns) if column.kind == kind]
    candidates = _filled(table, declared or value_columns(table, time_columns), chosen)
    if len(candidates) > 1 and table.values:
        return [n for n in candidates if likely_kind(table.columns[n]) == kind]
    return candidates


def _by_default(
    table: Table, chosen: np.ndarray, default: int, request: Request
) -> tuple[np.ndarray, list[int]]:
    """The rows, and the only column of values if that may be taken, where no heading matches."""
    settings = request.settings
    wanted = str(request.column)
    for column in key_columns(table):
        # In a long table, the name may be that of a parameter or a station.
        if (named := _equal(table.cells[column], wanted) & chosen).any():
            return named, [default]
    heading = table.declared(default, np.flatnonzero(chosen) if table.row_facts else None)
    if plain(wanted) in map(plain, heading.aliases):
        return chosen, [default]
    guessed = heading.kind or kind_in(heading.name) or settings.kind
    is_alone = heading.kind or settings.station is not None or not request.shares_file
    if settings.column is None and is_alone and settings.kind in (guessed, "other"):
        request.tell(f"read from {table.place(default).removeprefix(table.source + ', ')}")
        return chosen, [default]
    return chosen, []


def likely_kind(column: Column) -> Kind | None:
    return column.kind or next(filter(None, map(kind_in, (column.name, *column.aliases))), None)


def _of_parameter(table: Table, chosen: np.ndarray, request: Request) -> np.ndarray:
    """Where a format's codes say what rows hold, those of the code named, or else of the kind."""
    for n, describe in table.row_facts:
        codes = {code: describe(code) for code in table.distinct(n, np.flatnonzero(chosen))}
        suited = [code for code in codes if plain(code) == plain(str(request.column))]
        if suited := suited or [
            code for code in codes if likely_kind(codes[code]) == request.settings.kind
        ]:
            chosen = chosen & as_text(table.cells[n]).isin(suited).to_numpy()
    return chosen


def _filled(table: Table, columns: list[int], chosen: np.ndarray) -> list[int]:
    """Those of the columns in which a station has cells. Without one, none is ruled out."""
    if len(columns) < 2 or chosen.all():
        return columns
    return [n for n in columns if table.is_filled(n, chosen).any()]


def _equal(cells: pd.Series, value: str) -> np.ndarray:
    """Exactly if possible; else without case, or the zeros that a spreadsheet drops from an id."""
    text = as_text(cells)
    if (same := (text == value).to_numpy()).any():
        return same
    is_alike = text.str.lower().str.lstrip("0") == value.lower().lstrip("0")
    return (is_alike & (text != "")).to_numpy()


def _rows_with(table: Table, columns: list[int], value: str) -> np.ndarray:
    for column in columns:
        if (same := _equal(table.cells[column], value)).any():
            return same
    known = as_text(table.cells[columns[0]]).unique()[:1000] if columns else []
    raise InputError(
        f"{table.source} has no rows of station {quoted(value)}. "
        + (suggest(value, filter(None, known)) or "Name its column: station = { heading = value }.")
    )
