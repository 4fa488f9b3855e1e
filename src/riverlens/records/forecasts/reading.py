"""From the tables of a weather forecast to an `Outlook`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.records.outlook import Outlook
from riverlens.records.request import SECONDS_A_DAY, Request, as_timestamp
from riverlens.records.series.converting import naming_series, to_working_unit, unit_in_file
from riverlens.records.series.extracting import column_values
from riverlens.records.series.masking import mask_codes, mask_impossible
from riverlens.records.series.readings import Readings
from riverlens.records.tables.columns import find_column, matching_columns, select
from riverlens.records.tables.headings import plain, split_unit
from riverlens.records.tables.table import ForecastFields, Table, as_text
from riverlens.records.times.instants import time_rows
from riverlens.records.times.time_columns import read_times
from riverlens.records.units import convert, rain_scale

Issues = tuple[pd.DataFrame, str]  # The rows of some forecasts, and their unit.

_RUN = ["issued", "member"]
_OPEN_METEO = {"rain": ("precipitation", "precipitation_sum"), "temperature": ("temperature_2m",)}
_MEMBER = re.compile(r"_member\d+")
_STAMP = re.compile(r"(?<!\d)(\d{4})-?(\d\d)-?(\d\d)[T_ -]?(\d\d)(?:[:_-]?(\d\d))?")
# A rate that rises so often and never falls is a running total.
_RISES_OF_A_TOTAL = 4


def outlook_rows(table: Table, request: Request) -> Issues:
    """The rows that were issued by `until`, in the working unit, and that unit.

    A grid's rows stay as they are until they are joined, since each step may have its own file.
    """
    settings = request.settings
    until = np.inf if request.until is None else request.until
    if isinstance(table, ForecastFields):
        rows = table.rows
        return rows[rows.issued <= until], settings.unit or table.conventions.unit or ""
    issue = member = None
    if settings.issue_column != "file" or "file" in table.names:
        issue = find_column(table, settings.issue_column or "", request, "issue_column")
    if settings.member_column is not None:
        member = find_column(table, settings.member_column, request, "member_column")
    rows, unit = member_rows(table, request, issue, member)
    if issue is None:
        rows["issued"] = _issue_of_file(table.source, request)
    return finished_rows(rows[rows.issued <= until], unit, table, request)


def member_rows(
    table: Table, request: Request, issue: int | None, member: int | None, wide: Sequence[int] = ()
) -> Issues:
    """A row for each time and member, which has a name in a column or one of the `wide` columns."""
    named = [n + 1 for n, name in enumerate(table.names) if "valid" in plain(name)]
    # Valid times lie ahead, so rows are cut by their issue time afterwards.
    uncut = replace(request, until=None)
    of_valid = uncut.with_settings(time_column=request.settings.time_column or tuple(named[:1]))
    apart = [*read_times(table, of_valid)[0], *(n for n in (issue, member) if n is not None)]
    positions, columns = _member_columns(table, apart, wide, request)
    valid = time_rows(table, positions, columns[0], of_valid)
    times = {"valid": pd.Series(valid.instants, valid.positions)}
    if issue is not None:
        # A bare date as the issue time is known only at the end of that day.
        of_issue = uncut.with_settings(time_column=(issue + 1,), stamp="end", day_start=None)
        issued = time_rows(table, positions, columns[0], of_issue)
        times["issued"] = pd.Series(issued.instants, issued.positions)
    labels = (
        "" if member is None else as_text(table.cells[member]).to_numpy(object)[valid.positions]
    )
    parts = (
        {
            "member": pd.Series(labels + (f" {place:04}" if place else ""), valid.positions),
            "value": pd.Series(column_values(table, column, valid, request)[0], valid.positions),
        }
        for place, column in enumerate(columns)
    )
    rows = pd.concat([pd.DataFrame(times | part) for part in parts]).dropna(subset=list(times))
    rows = rows.astype(dict.fromkeys(times, np.int64)).rename_axis("position").reset_index()
    return rows.assign(is_day=bool(valid.days)), unit_in_file(table, columns[0], positions, request)


def _member_columns(
    table: Table, apart: list[int], wide: Sequence[int], request: Request
) -> tuple[np.ndarray, Sequence[int]]:
    """The forecast's rows, and its column with any others that are headed as its members."""
    settings = request.settings
    names = [split_unit(name)[0].strip() for name in table.names]
    usual = [names.index(name) for name in _OPEN_METEO.get(settings.kind, ()) if name in names]
    if wide or (usual and settings.column is None and not matching_columns(table, request.name)):
        request = request.with_settings(column=(wide or usual)[0] + 1)
    positions, column = select(table, apart, request)
    members = [n for n, name in enumerate(names) if _MEMBER.subn("", name) == (names[column], 1)]
    return positions, wide or sorted([column, *members])


def finished_rows(
    rows: pd.DataFrame, unit: str, table: Table, request: Request, lone: pd.Timedelta | None = None
) -> Issues:
    """With each value's span, and in the working unit. `lone` is the span of a run's only value."""
    rows = rows.drop_duplicates([*_RUN, "valid", "value"]).sort_values([*_RUN, "valid"])
    _refuse_repeats(rows, table, request)
    alone = rows.valid - rows.issued if lone is None else lone.total_seconds()
    rows["span"] = _spans(rows, SECONDS_A_DAY if rows.is_day.any() else alone)
    with naming_series(request.name):
        rows = rows.loc[rows.span > 0, [*_RUN, "valid", "span", "value"]]
        return _converted(rows, table.source, unit, request, request.settings.cumulative)


def join_outlooks(parts: Sequence[Issues], request: Request) -> tuple[Outlook, str]:
    """Where two tables hold the same issue, the first one's members are used."""
    if fields := [part for part in parts if "start" in part[0]]:
        with naming_series(request.name):
            parts = [_of_fields(fields, request), *(p for p in parts if "start" not in p[0])]
    unit = next((stated for _, stated in parts if stated), "")
    with naming_series(request.name):
        tables = [
            rows.assign(value=convert(rows.value.to_numpy(), stated or unit, unit), part=number)
            for number, (rows, stated) in enumerate(parts)
        ]
    rows = pd.concat(tables, ignore_index=True)
    rows = rows[rows.part == rows.groupby(_RUN).part.transform("min")]
    rows = rows.sort_values([*_RUN, "valid"])
    # Some models give nothing for their first step. After that, a run ends at its first gap.
    rows = rows[rows.value.notna().groupby([rows.issued, rows.member]).cumsum() > 0]
    rows = rows[rows.value.isna().groupby([rows.issued, rows.member]).cumsum() == 0]
    return Outlook.from_rows(rows, is_depth=request.settings.kind == "rain"), unit


def _issue_of_file(source: str, request: Request) -> int:
    """The hour in its name, in UTC, or else the time at which it was saved."""
    path = Path(source)
    if found := _STAMP.search(path.name):
        time = pd.to_datetime("".join(found.groups("00")), format="%Y%m%d%H%M", errors="coerce")
        if pd.notna(time):
            return int(time.timestamp())
    if not path.is_file():
        fault = f"{source} does not say when it was issued."
        raise request.refusal(fault, 'issue_column = "HEADING", or name it like 2024-11-11T06.csv,')
    return int(path.stat().st_mtime)


def _refuse_repeats(rows: pd.DataFrame, table: Table, request: Request) -> None:
    if (repeated := rows.duplicated([*_RUN, "valid"])).any():
        first = rows[repeated].iloc[0]
        which = f" issued at {as_timestamp(first.issued).isoformat()}" if first.issued else ""
        fault = (
            f"{table.source}, row {table.row_numbers[first.position]}: the forecast{which} has "
            "two values for one time."
        )
        raise request.refusal(fault, 'member_column = "HEADING" for an ensemble, or a station,')
    if len(rows) > 1 and (rows.valid <= rows.issued).all():
        advice = f"Check issue_column and time_column in [series.{request.name}]."
        if request.settings.issue_column == "file":
            advice = "Put its issue time in its name, in UTC, like 2024-11-11T06."
        raise InputError(
            f"{table.source}: no value is valid after its issue time, so these are no forecasts. "
            + advice
        )


def _spans(rows: pd.DataFrame, alone: pd.Series | float) -> pd.Series:
    """A value covers the time since the one before. The first is as long as the next."""
    gaps = rows.groupby(_RUN).valid.diff()
    following = gaps.groupby([rows.issued, rows.member]).shift(-1)
    return gaps.fillna(following).fillna(alone).astype(np.int64)


def _of_fields(parts: Sequence[Issues], request: Request) -> Issues:
    """The steps of grids, whose totals may run on from any earlier `start`, or state none."""
    parts = [part for part in parts if len(part[0])] or parts[:1]
    unit = parts[0][1]
    is_rain = request.settings.kind == "rain"
    if any(other != unit for _, other in parts):
        raise InputError(f'its files are in several units, "{unit}" among them. Use one product.')
    rows = pd.concat([rows for rows, _ in parts], ignore_index=True)
    rows = rows.sort_values([*_RUN, "valid", "start"]).drop_duplicates([*_RUN, "valid", "start"])
    if is_rain and rows.start.notna().any():
        return _converted(_stepwise_depths(rows, unit), request.name, "mm", request, False)
    rows = rows.drop_duplicates([*_RUN, "valid"])
    rows = rows.assign(span=_spans(rows, rows.valid - rows.issued))
    rises = rows.groupby(_RUN).value.diff()
    cumulative = request.settings.cumulative
    if is_rain and cumulative is None and not rain_scale(unit or "mm")[1]:
        noise = 1e-3 * rows.value.max()
        cumulative = (rises > noise).sum() >= _RISES_OF_A_TOTAL and not (rises < -noise).any()
    if cumulative:
        rows.loc[rises.isna(), "span"] = rows.valid - rows.issued
    rows = rows[rows.valid > rows.issued].drop(columns="start")
    return _converted(rows, request.name, unit, request, cumulative)


def _stepwise_depths(rows: pd.DataFrame, unit: str) -> pd.DataFrame:
    """The mm of each step, from totals or mean rates that each run from their `start`."""
    scale, period = rain_scale(unit or "mm")
    rows = rows[rows.start < rows.valid]
    depths = rows.value * scale * ((rows.valid - rows.start) / period if period else 1)
    steps = []
    for (issued, member), run in rows.assign(value=depths).groupby(_RUN):
        totals = {run.start.iloc[0]: 0.0}
        for start, end, depth in zip(run.start, run.valid, run.value, strict=True):
            if start in totals:  # Else a step's file is missing, and the issue ends before it.
                totals.setdefault(end, totals[start] + depth)
        times = np.array(list(totals), np.int64)
        added = np.diff(list(totals.values())).clip(min=0)
        columns = {"valid": times[1:], "span": np.diff(times), "value": added}
        steps.append(pd.DataFrame({"issued": issued, "member": member} | columns))
    return pd.concat(steps, ignore_index=True) if steps else rows.assign(span=0)


def _converted(
    rows: pd.DataFrame, source: str, unit: str, request: Request, cumulative: bool | None
) -> Issues:
    valid, values = rows.valid.to_numpy(), rows.value.to_numpy()
    readings = Readings(source, valid, values, rows.index.to_numpy(), rows.span.to_numpy(), unit)
    readings = mask_codes(readings, request)
    if request.settings.kind == "rain":
        depths = pd.Series(readings.values, rows.index)
        if cumulative:
            before = depths.groupby([rows.issued, rows.member]).shift(fill_value=0)
            depths = (depths - before).clip(lower=0)
        scale, period = rain_scale(unit or "mm")
        depths *= scale * (rows.span / period if period else 1)
        readings = replace(readings, values=depths.to_numpy(), unit="mm")
    else:
        readings = to_working_unit(readings, request)
    return rows.assign(value=mask_impossible(readings, request).values), readings.unit
