"""Tables that a user gives: another model's forecasts to score, or a what-if's rain or plan."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from pydantic import ValidationError

from riverlens.clock import HOUR, Clock
from riverlens.errors import InputError
from riverlens.records.forecasts.reading import finished_rows, member_rows, outlook_rows
from riverlens.records.formats import read_table
from riverlens.records.formats.fews import ISSUED
from riverlens.records.formats.sources import series_files
from riverlens.records.request import Request
from riverlens.records.series.extracting import extract
from riverlens.records.tables.columns import matching_columns, value_columns
from riverlens.records.tables.headings import plain
from riverlens.records.tables.table import Table, as_text
from riverlens.records.times.time_columns import find_time_columns
from riverlens.records.units import convert
from riverlens.study import Kind, SeriesSettings
from riverlens.study.messages import describe_fault

Outside: TypeAlias = pd.DataFrame | str | Path | Mapping[str, Any]
_COLUMNS = ("issue_time", "valid_time", "value")
_MIDNIGHT = r"[T ]00:00(:00)?(Z|[-+]\d\d:\d\d)?$"
_MEMBER = re.compile(r"(?:ensemble )?member|ensemble|reali[sz]ation|number|run|scenario")


def read_forecasts(name: str, given: Outside, kind: Kind, unit: str, clock: Clock) -> pd.DataFrame:
    """The `forecast` in `unit`, by `lead_hours` and `valid_time`. That of an ensemble is its mean.

    A mapping holds the settings of a `[series.NAME]`, for a file of any other layout.
    """
    request = Request(name, _settings(name, given, kind), clock.timezone)
    if isinstance(given, pd.DataFrame):
        tables = [_as_table(name, given)]
    else:
        paths = series_files(name, request.settings.file, None)
        tables = [read_table(path, request) for path in paths]
    parts = []
    for table in tables:
        laid_out = request
        if not isinstance(given, Mapping):
            laid_out = _in_usual_layout(table, request)
            table = _unqualified(table)
        rows, stated = outlook_rows(_with_dates(table) if clock.dated else table, laid_out)
        values = convert(rows.value.to_numpy(), stated or unit, unit or stated)
        parts.append(rows.assign(value=values))
    means = pd.concat(parts).groupby(["issued", "valid"]).value.mean().dropna().reset_index()
    valid = pd.DatetimeIndex(pd.to_datetime(means.valid, unit="s", utc=True))
    leads = (means.valid - means.issued) / HOUR.total_seconds()
    return pd.DataFrame(
        {"lead_hours": leads, "valid_time": clock.label(valid), "forecast": means.value}
    )


def _settings(name: str, given: Outside, kind: Kind) -> SeriesSettings:
    keys: dict[str, Any] = {"kind": kind, "issue_column": _COLUMNS[0]}
    if isinstance(given, Mapping):
        keys |= given
    else:
        keys["file"] = name if isinstance(given, pd.DataFrame) else given
    try:
        return SeriesSettings.model_validate(keys)
    except ValidationError as error:
        raise InputError(f"{name}: {describe_fault(error, keys)}") from None


def _as_table(name: str, frame: pd.DataFrame) -> Table:
    frame = frame.reset_index(drop=not any(frame.index.names))
    if frame.empty:
        raise InputError(f"{name} is empty. Give it a row for each issue time and lead.")
    return Table.from_frame(name, frame)


def _with_dates(table: Table) -> Table:
    """A run of days labels each with its midnight, as pandas does, and means the whole day."""
    cells = table.cells.copy()
    for column in (n for n, name in enumerate(table.names) if name in _COLUMNS[:2]):
        days = as_text(cells[column]).str.replace(_MIDNIGHT, "", regex=True)
        cells[column] = cells[column] if days.str.contains(":").any() else days
    return replace(table, cells=cells)


def _unqualified(table: Table) -> Table:
    """In FEWS XML, the quantiles and chances that may lie beside a forecast have a qualifier."""
    if "qualifierId" not in table.names:
        return table
    is_plain = table.cells[table.names.index("qualifierId")] == ""
    return replace(table, cells=table.cells[is_plain]) if is_plain.any() else table


def _in_usual_layout(table: Table, request: Request) -> Request:
    """That of Delft-FEWS, or else the three columns, with any `member` and `unit`."""
    if ISSUED in table.names:
        members = "ensembleMemberIndex"
        keys: dict[str, Any] = {"issue_column": ISSUED}
    elif missing := [name for name in _COLUMNS if name not in table.names]:
        raise InputError(
            f'{table.source} has no column "{missing[0]}". Give forecasts as a table of '
            f"{', '.join(_COLUMNS)}, or as FEWS XML with a {ISSUED}."
        )
    else:
        members = "member"
        keys = {"time_column": (_COLUMNS[1],), "stamp": "end"}
    keys |= {"column": _COLUMNS[2], "member_column": members if members in table.names else None}
    return request.with_settings(**keys)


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
