"""From a table with a row for each issue time, valid time and member to an `Outlook`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.records.columns import find_column, select
from riverlens.records.headings import plain
from riverlens.records.outlook import Outlook
from riverlens.records.readings import Readings
from riverlens.records.request import SECONDS_A_DAY, Request, as_timestamp
from riverlens.records.series.converting import naming_series, to_working_unit, unit_in_file
from riverlens.records.series.extracting import column_values
from riverlens.records.series.masking import mask_codes, mask_impossible
from riverlens.records.table import Table, as_text
from riverlens.records.times.instants import time_rows
from riverlens.records.times.time_columns import read_times
from riverlens.records.units import convert, rain_scale

_RUN = ["issued", "member"]


def outlook_rows(table: Table, request: Request) -> tuple[pd.DataFrame, str]:
    """The rows that were issued by `until`, in the working unit, and that unit."""
    settings = request.settings
    issue_column = find_column(table, settings.issue_column or "", request, "issue_column")
    apart = [issue_column]
    if settings.member_column is not None:
        apart.append(find_column(table, settings.member_column, request, "member_column"))
    named_valid = [n + 1 for n, name in enumerate(table.names) if "valid" in plain(name)]
    of_valid = _with(request, time_column=settings.time_column or tuple(named_valid[:1]))
    # A bare date as the issue time is known only at the end of that day.
    of_issue = _with(request, time_column=(issue_column + 1,), stamp="end", day_start=None)
    positions, column = select(table, [*read_times(table, of_valid)[0], *apart], request)
    valid, issued = (time_rows(table, positions, column, r) for r in (of_valid, of_issue))

    members = as_text(table.cells[apart[-1]]).to_numpy()[valid.positions] if apart[1:] else ""
    rows = pd.DataFrame(
        {
            "issued": pd.Series(issued.instants, issued.positions),
            "member": pd.Series(members, valid.positions),
            "valid": pd.Series(valid.instants, valid.positions),
            "value": pd.Series(column_values(table, column, valid, request)[0], valid.positions),
        }
    ).dropna(subset=["issued", "valid"])
    rows = rows.astype({"issued": np.int64, "valid": np.int64})
    rows = rows[rows.issued <= (np.inf if request.until is None else request.until)]
    rows = rows.drop_duplicates().sort_values([*_RUN, "valid"])
    _refuse_repeats(rows, table, request)
    rows["span"] = SECONDS_A_DAY if valid.dated and len(rows) < 2 else _spans(rows)
    unit = unit_in_file(table, column, positions, request)
    with naming_series(request.name):
        return _converted(rows[rows.span > 0], table.source, unit, request)


def join_outlooks(
    parts: Sequence[tuple[pd.DataFrame, str]], request: Request
) -> tuple[Outlook, str]:
    """Where two files hold the same run, the first one's is used."""
    unit = next((own for _, own in parts if own), "")
    with naming_series(request.name):
        tables = [
            rows.assign(value=convert(rows.value.to_numpy(), own or unit, unit), part=number)
            for number, (rows, own) in enumerate(parts)
        ]
    rows = pd.concat(tables, ignore_index=True)
    rows = rows[rows.part == rows.groupby(_RUN).part.transform("min")]
    rows = rows.sort_values([*_RUN, "valid"])
    return Outlook.from_rows(rows, is_depth=request.settings.kind == "rain"), unit


def _with(request: Request, **changes: object) -> Request:
    """Valid times lie ahead, so rows are cut by their issue time afterwards."""
    return replace(request, settings=request.settings.model_copy(update=changes), until=None)


def _refuse_repeats(rows: pd.DataFrame, table: Table, request: Request) -> None:
    if (repeated := rows.duplicated([*_RUN, "valid"])).any():
        first = repeated.idxmax()
        fault = (
            f"{table.source}, row {table.row_numbers[first]}: the forecast issued at "
            f"{as_timestamp(rows.issued[first]).isoformat()} has two values for one time."
        )
        raise request.refusal(fault, 'member_column = "HEADING" for an ensemble, or a station,')
    if len(rows) > 1 and (rows.valid <= rows.issued).all():
        raise InputError(
            f"{table.source}: no value is valid after its issue time, so these are no forecasts. "
            f"Check issue_column and time_column in [series.{request.name}]."
        )


def _spans(rows: pd.DataFrame) -> pd.Series:
    """A value covers the time since the one before. The first is as long as the next."""
    gaps = rows.groupby(_RUN).valid.diff()
    following = gaps.groupby([rows.issued, rows.member]).shift(-1)
    return gaps.fillna(following).fillna(rows.valid - rows.issued).astype(np.int64)


def _converted(
    rows: pd.DataFrame, source: str, unit: str, request: Request
) -> tuple[pd.DataFrame, str]:
    valid, values = rows.valid.to_numpy(), rows.value.to_numpy()
    readings = Readings(source, valid, values, rows.index.to_numpy(), rows.span.to_numpy(), unit)
    readings = mask_codes(readings, request)
    if request.settings.kind == "rain":
        depths = pd.Series(readings.values, rows.index)
        if request.settings.cumulative:
            before = depths.groupby([rows.issued, rows.member]).shift(fill_value=0)
            depths = (depths - before).clip(lower=0)
        scale, period = rain_scale(unit or "mm")
        depths *= scale * (rows.span / period if period else 1)
        readings = replace(readings, values=depths.to_numpy(), unit="mm")
    else:
        readings = to_working_unit(readings, request)
    return rows.assign(value=mask_impossible(readings, request).values), readings.unit
