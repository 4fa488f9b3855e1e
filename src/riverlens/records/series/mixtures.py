"""Refuse rows that hold more than one series, and name the column that parts them."""

import re

import numpy as np
import pandas as pd

from riverlens.records.bundle import ConflictError
from riverlens.records.request import Request, quoted
from riverlens.records.tables import headings
from riverlens.records.tables.columns import DECIMAL, find_column, headed, key_columns
from riverlens.records.tables.headings import kind_in, plain
from riverlens.records.tables.table import Table, as_text, at, is_number
from riverlens.records.times.stamps import CLOCK, looks_like_time
from riverlens.records.times.time_columns import read_times

# Four digits may be a year, six a month, and eight a date.
_ID = re.compile(r"(?!(?:19|20)\d\d[01]\d|19\d\d$|20[0-3]\d$)\d{4,}|[A-Za-z]{1,5}[-_]?\d{3,}\w*")
_OWN_ID = re.compile("id|loc|name|key")
_FEWEST_ROWS = 3
_MOST_DRIFT = 10


def refuse_mixed_series(table: Table, rows: np.ndarray, values: int, request: Request) -> None:
    """Readings of several stations or parameters must not pass for one series."""
    station = request.settings.station
    known = key_columns(table)
    named = station if isinstance(station, dict) else ()
    settled = {values, *(find_column(table, key, request, "station") for key in named)}
    times = table.cells.columns if table.is_stacked else read_times(table, request)[0]
    others = [n for n in table.cells if n not in times and _may_be_ids(table, n)]
    for column in (n for n in (*known, *others) if n not in settled):
        keys = table.distinct(column, rows)
        if len(keys) < 2 or (column not in known and not _is_in_blocks(table, column, rows, keys)):
            continue
        fault = f"{table.place(column)} has rows of {', '.join(map(quoted, keys[:8]))}."
        if column not in known and _may_be_measured(table.names[column], keys):
            request.tell(f"{fault} If these are stations, set station", "suspect")
            continue
        label = quoted(table.names[column] or column + 1)
        more = ", ..." if station else ""
        line = f"station = {{ {label} = {quoted(keys[0])}{more} }}"
        if column in known and not station:
            line = f"station = {quoted(keys[0])}"
        raise request.refusal(fault, f"{line} (or another, or {{ {label} = [...] }} to join them)")


def _may_be_ids(table: Table, column: int) -> bool:
    name = plain(table.names[column])
    cells = table.sample(column, _FEWEST_ROWS)
    if table.columns[column].unit or kind_in(name) or headings.REMARK.search(name):
        return False
    if _OWN_ID.fullmatch(name):
        return True
    if headings.IDENTIFIER.fullmatch(name):
        return not any(re.fullmatch(r"-?\d{1,3}|-?\d*[.,]\d+", cell) for cell in cells)
    return all(map(_ID.fullmatch, cells))


def _may_be_measured(heading: str, keys: list[str]) -> bool:
    """Whether numbers of four digits drift as air pressure does, under no heading of ids."""
    if _OWN_ID.fullmatch(plain(heading)) or headings.IDENTIFIER.fullmatch(plain(heading)):
        return False
    numbers = [int(key) for key in keys if re.fullmatch(r"\d{4}", key)]
    return len(numbers) == len(keys) and np.abs(np.diff(numbers)).max() <= _MOST_DRIFT


def _is_in_blocks(table: Table, column: int, rows: np.ndarray, keys: list[str]) -> bool:
    """Whether each id has one run of rows, or all take turns. A measured number does neither."""
    which = pd.factorize(at(table.cells[column], rows))[0]
    changes = np.count_nonzero(np.diff(which))
    counts = np.bincount(which + 1)[1:]
    # A name is no measurement, so it may come back, or have only just taken over.
    if not is_number(keys[0]) and changes <= len(keys):
        return bool(counts.mean() >= _FEWEST_ROWS)
    is_orderly = changes < len(keys) or (which[len(keys) :] == which[: -len(keys)]).all()
    return bool(is_orderly and counts.min() >= _FEWEST_ROWS)


def refuse_repeated_times(table: Table, timed: pd.Series, values: int, request: Request) -> None:
    """Name the column that tells apart rows with one time and different values, if there is one.

    `timed` has the instants of the rows with a reading, by position.
    """
    times = read_times(table, request)[0]
    is_common = timed.duplicated().mean() > 0.3
    others = set(table.cells.columns[:60]) - {values, *times, *headed(table, headings.FLAG)}
    for n in dict.fromkeys([*key_columns(table), *sorted(others)]):
        cells = as_text(table.cells[n].iloc[timed.index])
        name = table.names[n]
        pairs = pd.DataFrame({0: timed.to_numpy(), 1: cells.to_numpy()})
        most = min(0.02, timed.duplicated().mean() / 2)
        if pairs.duplicated().mean() > most or headings.MADE.search(plain(name)):
            continue
        keys = list(cells.unique())
        label = table.label(n)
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
