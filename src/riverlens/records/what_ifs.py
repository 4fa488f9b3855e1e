"""The files of a what-if: a hyetograph, or another plan."""

import re
from pathlib import Path

import pandas as pd

from riverlens.clock import Clock
from riverlens.errors import InputError
from riverlens.records.columns import matching_columns, value_columns
from riverlens.records.formats import read_table
from riverlens.records.headings import plain
from riverlens.records.outlook_reading import finished_rows, member_rows
from riverlens.records.request import Request
from riverlens.records.series.extracting import extract
from riverlens.records.times.time_columns import find_time_columns
from riverlens.records.units import convert
from riverlens.study import Kind, SeriesSettings

_MEMBER = re.compile(r"(?:ensemble )?member|ensemble|reali[sz]ation|number|run|scenario")


def read_hyetograph(path: Path, clock: Clock) -> pd.DataFrame:
    """Rows as for an `Outlook`. Members have a column of their names, or a column each."""
    request = Request("rain", SeriesSettings(kind="rain"), clock.timezone)
    try:
        table = read_table(path, request)
        named = [n for n, name in enumerate(table.names) if _MEMBER.fullmatch(plain(name))][:1]
        columns = value_columns(table, [*find_time_columns(table, request), *named])
        columns = [n for n in columns if table.columns[n].kind in (None, "rain")]
        columns = [n for n in columns if "temp" not in plain(table.names[n])]
        if not columns:
            raise InputError(f"{path} has no column of rain.")
        rows, unit = member_rows(table, request, None, named[0] if named else None, columns)
        rows = finished_rows(rows.assign(issued=0), unit, table, request, clock.step)[0]
    except InputError as error:
        raise _own_advice(error, "mm") from None
    if rows.empty or rows.value.isna().any():
        raise InputError(f"{path} has a depth that is empty or impossible. Write 0 for no rain.")
    return rows


def read_plan(path: Path, name: str, kind: Kind, unit: str, clock: Clock) -> pd.Series:
    """Values by Unix time, in the series' `unit`, which is also the file's unless it says."""
    request = Request(name, SeriesSettings(kind=kind, known_ahead=True), clock.timezone)
    try:
        table = read_table(path, request)
        columns = matching_columns(table, name) or value_columns(
            table, find_time_columns(table, request)
        )
        if not (columns and table.declared(columns[0]).unit):
            request = request.with_settings(unit=unit or None)
        readings = extract(table, request)
    except InputError as error:
        raise _own_advice(error, unit) from None
    values = convert(readings.values, readings.unit or unit, unit)
    return pd.Series(values, readings.instants).dropna().sort_index()


def _own_advice(error: InputError, unit: str) -> InputError:
    """A what-if has no table in the study that a line could be added to."""
    fault = re.sub(r" (?:Add|Check|Correct) [^\[]*\[series\.\w+\].*", "", str(error))
    return InputError(f"{fault} Give a column of times like 2024-11-11 09:00, and one of {unit}.")
