"""Refuse rows that hold more than one series, and name the column that parts them."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from riverlens.records import headings
from riverlens.records.bundle import ConflictError
from riverlens.records.columns import DECIMAL, headed, key_columns
from riverlens.records.headings import plain
from riverlens.records.request import Request, quoted
from riverlens.records.table import Table, as_text
from riverlens.records.times.stamps import CLOCK, looks_like_time


def refuse_mixed_series(table: Table, rows: np.ndarray, values: int, request: Request) -> None:
    """Readings of several stations or parameters must not pass for one series."""
    for column in key_columns(table):
        keys = table.distinct(column, rows)
        if len(keys) > 1 and column != values:
            fault = f"{table.place(column)} has rows of {', '.join(map(quoted, keys[:8]))}."
            if request.settings.station is None:
                raise request.refusal(fault, f"station = {quoted(keys[0])} (or another)")
            pair = f"{quoted(table.names[column])} = {quoted(keys[0])}"
            raise request.refusal(fault, f"station = {{ {pair}, ... }}, naming each such column,")


def refuse_repeated_times(
    table: Table, timed: pd.Series, times: Collection[int], values: int, request: Request
) -> None:
    """Name the column that tells apart rows with one time and different values, if there is one.

    `timed` has the instants of the rows with a reading, by position.
    """
    is_common = timed.duplicated().mean() > 0.3
    others = set(table.cells.columns[:60]) - {values, *times, *headed(table, headings.FLAG)}
    for n in dict.fromkeys([*key_columns(table), *sorted(others)]):
        cells, name = as_text(table.cells[n].iloc[timed.index]), table.names[n]
        pairs = pd.DataFrame({0: timed.to_numpy(), 1: cells.to_numpy()})
        most = min(0.02, timed.duplicated().mean() / 2)
        if pairs.duplicated().mean() > most or headings.MADE.search(plain(name)):
            continue
        keys, label = list(cells.unique()), quoted(name) if name else n + 1
        fault = f"{table.source} repeats its times, and column {label} tells those rows apart."
        is_varied = len(keys) > len(cells) / 2
        is_time = looks_like_time(keys[0]) or (is_varied and headings.COMPACT_DATE.match(keys[0]))
        if is_common and is_time:
            raise request.refusal(fault, f"time_column = {label}")
        if is_common and _are_times_of_day(keys):
            raise request.refusal(fault, f"time_column = {[part + 1 for part in (*times, n)]}")
        # Two stations may overlap for a few rows only, but each has many.
        if (is_common or cells.value_counts().min() > 3) and not (
            is_varied or is_time or any(map(DECIMAL.fullmatch, keys))
        ):
            more = ", ..." if request.settings.station else ""
            line = f"station = {{ {label} = {quoted(keys[0])}{more} }} (or another)"
            if is_common:
                raise request.refusal(fault, line)
            # They may as well be revisions with a status of their own, which a forecast takes.
            raise ConflictError(
                f"{fault} {request.add(line)}", f"{table.source} repeats some times"
            )


def _are_times_of_day(keys: list[str]) -> bool:
    hours = {int(key) for key in keys if key.isdecimal()}
    return all(map(CLOCK.fullmatch, keys)) or (len(hours) > 3 and max(hours) in (18, 21, 23, 24))
