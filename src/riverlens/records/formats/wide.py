"""Tables with a column for each day, hour or month, stacked into one row for each reading."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.common.files import TEXT
from riverlens.errors import InputError
from riverlens.records.request import Request, quoted
from riverlens.records.tables import headings
from riverlens.records.tables.declarations import stated_facts
from riverlens.records.tables.headings import TIME_PARTS, plain, split_unit
from riverlens.records.tables.table import Column, Table, as_text
from riverlens.records.times.stamps import (
    AmbiguousOrderError,
    dates_from_parts,
    looks_like_time,
    month_named,
    parse_dates,
    parse_stamps,
)
from riverlens.records.times.time_columns import part_columns, part_numbers, read_times

_FEWEST_COLUMNS = 12
# A number or a clock among words. Of a span such as "0-1", the end counts.
_NUMBERED = re.compile(
    r"(?P<before>\D*)(?:\d\d?(?:[:.]\d\d)?h? ?- ?)?(?P<number>\d\d?)"
    r"(?:[:.h]?(?P<minute>[0-5]\d)(?::00)?)?(?P<after>\D*)"
)
_HOUR_WORDS = re.compile(r"\b(?:h+|hr|hour|uhr|std|stunde|hora|heure|ora|uur)\b|[時时시]")
_FROM_MIDNIGHT = (
    'its columns begin at 00:00; if each holds the total or mean from then on, add stamp = "start"'
)
_DAY = np.timedelta64(1, "D")

Group = dict[int, int]  # Columns, by the day or the month, or by the minute of the day.


def stack(table: Table, request: Request) -> Table:
    """The table with one column of times, if its headings count through a month, day or year."""
    if table.time_columns or not request.is_timed:
        return table
    if len(dated := [n for n, name in enumerate(table.names) if looks_like_time(name)]) > 2:
        return _stack_dates(table, dated, request)
    days, minutes, months = _groups(table)
    groups = days or minutes or months
    spread = {n for group in groups.values() for n in group.values()}
    if len(spread) in (0, len(table.columns)):
        return table
    rest = _without(table, spread)
    numbers = np.array(list(next(iter(groups.values()))))
    if days and (firsts := _months_of_rows(rest)) is not None:
        times = firsts[:, None] + (numbers - 1) * _DAY
        in_month = times.astype("datetime64[M]") == firsts.astype("datetime64[M]")[:, None]
        return _stacked(table, rest, groups, np.where(in_month, times, np.datetime64("NaT", "s")))
    if minutes and not days and (dates := _days_of_rows(rest, request)) is not None:
        times = dates[:, None] + numbers.astype("timedelta64[m]")
        stacked = _stacked(table, rest, groups, times, _FROM_MIDNIGHT if numbers[0] == 0 else None)
        is_bare = all(table.names[n].isdigit() for n in spread)
        return replace(stacked, as_written=table if is_bare else None)
    return _stack_months(table, rest, months, numbers) if groups is months else table


def _stack_months(
    table: Table, rest: Table, months: dict[str, Group], numbers: np.ndarray
) -> Table:
    """A yearbook's table, with a row for each day of the month."""
    parts = part_columns(rest)
    if "day" not in parts:
        return table
    years = _years_of_rows(rest, parts)[:, None]
    day = part_numbers(rest.cells[parts["day"]])[:, None]
    return _stacked(
        table, rest, months, dates_from_parts(*np.broadcast_arrays(years, numbers, day))
    )


def _groups(table: Table) -> tuple[dict[str, Group], ...]:
    """Runs of days, of times of day and of months, by the words that their headings share."""
    numbered: dict[str, Group] = defaultdict(dict)
    clocks: dict[str, Group] = defaultdict(dict)
    months: Group = {}
    for n, name in enumerate(table.names):
        if found := _NUMBERED.fullmatch(name):
            words = f"{found['before']} {found['after']}".strip(" _")
            number = int(found["number"])
            if half := re.fullmatch(r"(?i) ?([ap])\.?m\.?", found["after"]):
                hour = number % 12 + 12 * (half[1] in "pP")
                clocks[found["before"]].setdefault(hour * 60 + int(found["minute"] or 0), n)
            elif found["minute"]:
                clocks[words].setdefault(number * 60 + int(found["minute"]), n)
            else:
                numbered[words].setdefault(number, n)
        elif month := month_named(name):
            months.setdefault(month, n)
    days = {w: g for w, g in numbered.items() if 27 < len(g) == max(g) < 32 and min(g) == 1}
    for words, group in numbered.items():
        # Without a word for hours, rain_1 to rain_24 are as many gauges.
        is_hour = _HOUR_WORDS.search(plain(words)) or not re.search("[A-Za-z]", words)
        if is_hour and sorted(group) in (list(range(24)), list(range(1, 25))):
            clocks[words] = {hour * 60: n for hour, n in group.items()}
    return days, _evenly_spaced(clocks), {"": months} if len(months) == 12 else {}


def _evenly_spaced(clocks: dict[str, Group]) -> dict[str, Group]:
    """The runs of times of day that are long, or go round the whole clock."""
    minutes = {}
    for words, group in clocks.items():
        if next(reversed(group)) == 0:  # The midnight after 23:00 ends the day.
            group[24 * 60] = group.pop(0)
        steps = set(np.diff(list(group)))
        is_round = len(group) > 2 and steps == {24 * 60 / len(group)}
        if is_round or (len(steps) == 1 and len(group) >= _FEWEST_COLUMNS):
            minutes[words] = group
    return minutes


def _stack_dates(table: Table, dated: list[int], request: Request) -> Table:
    """A row for each station, under headings that are whole dates."""
    try:
        names = pd.Series([table.names[n] for n in dated], dtype=TEXT)
        stamps = parse_stamps(names, request.settings.time_format)
    except AmbiguousOrderError:
        fault = f"{table.source}: the dates that head its columns may have day or month first."
        raise request.refusal(fault, 'time_format = "%d/%m/%Y" (or "%m/%d/%Y")') from None
    if stamps.offsets is not None:
        raise InputError(f"{table.source} has a column for each time. Give it a row for each.")
    rest = _without(table, dated)
    times = np.broadcast_to(stamps.wall, (len(table.cells), len(dated)))
    return _stacked(table, rest, {"": dict(enumerate(dated))}, times)


def _without(table: Table, dropped: Collection[int]) -> Table:
    columns = [n for n in table.cells if n not in dropped]
    cells = table.cells[columns].set_axis(range(len(columns)), axis="columns")
    return replace(table, columns=tuple(table.columns[n] for n in columns), cells=cells)


def _months_of_rows(table: Table) -> np.ndarray | None:
    """The first day of each row's month, unless the rows are not months."""
    parts = part_columns(table)
    if "month" in parts and not {"day", "day of year"} & set(parts):
        month = part_numbers(table.cells[parts["month"]])
        if np.nanmax(month, initial=0) <= 12 and not np.isnan(month).all():
            return dates_from_parts(_years_of_rows(table, parts), month, np.ones(len(month)))
    for n in table.cells:
        which, texts = pd.factorize(as_text(table.cells[n]).str.replace(" 00:00:00", ""))
        spelt = [re.sub(r"^(\d{4})[-/.]?(\d\d)$", r"\1-\2-01", text) for text in texts]
        spelt = [re.sub(r"^(\w+)[-/. ](\d{4})$", r"1/\1/\2", text) for text in spelt]
        for order in ("dmy", "mdy"):
            dates = parse_dates(spelt, order)
            found = dates[~np.isnat(dates)]
            are_firsts = len(found) and (found == found.astype("datetime64[M]")).all()
            if are_firsts and len(found) > len(dates) / 2 - 1:
                return dates[which]
    return None


def _years_of_rows(table: Table, parts: dict[str, int]) -> np.ndarray:
    if "year" in parts:  # It may be typed once, above its rows.
        return pd.Series(part_numbers(table.cells[parts["year"]])).ffill().to_numpy()
    years = set(re.findall(r"\b(?:19|20)\d\d\b", " ".join(map(" ".join, table.preamble))))
    day = part_numbers(table.cells[parts.get("day", parts.get("month", 0))])
    if len(years) != 1 or (np.diff(day[~np.isnan(day)]) < 0).any():
        raise InputError(
            f"{table.source} has a column for each day or month, but does not give each row's "
            'year. Add a column headed "year".'
        )
    return np.full(len(table.cells), float(years.pop()))


def _days_of_rows(table: Table, request: Request) -> np.ndarray | None:
    """Each row's date, from its cells or else from the header. None if rows have times of day."""
    cells = (cell for n in table.cells for cell in table.sample(n, 3))
    parts = part_columns(table)
    is_named = request.settings.time_column or "year" in parts
    if is_named or any(looks_like_time(c) or headings.COMPACT_DATE.fullmatch(c) for c in cells):
        wall = read_times(table, request)[1].wall
        return None if (wall[~np.isnat(wall)].view(np.int64) % 86_400).any() else wall
    stated = [
        value
        for key, value, _ in stated_facts(table.preamble)
        if not headings.MADE.search(plain(key)) and ":" not in value
        if looks_like_time(value) or headings.COMPACT_DATE.fullmatch(value)
    ]
    with suppress(AmbiguousOrderError):
        if len(set(stated)) == 1:
            day = parse_stamps(pd.Series(stated[:1]), request.settings.time_format).wall
            return np.repeat(day, len(table.cells))
    raise InputError(
        f"{table.source} has a column for each time of day, but its header gives no one date "
        f'({", ".join(map(quoted, stated)) or "none"}). Add a column headed "date".'
    )


def _stacked(
    table: Table,
    rest: Table,
    groups: dict[str, Group],
    times: np.ndarray,
    remark: str | None = None,
) -> Table:
    """`times` has one for each cell of a group. The other columns, such as stations, repeat."""
    first = next(iter(groups.values()))
    if not np.isnat(times).all() and (lost := _undated_rows(table, first, times)).size:
        raise InputError(f"{table.source}, row {lost[0]} has readings but no date. Correct it.")
    flat = times.astype("datetime64[s]").ravel()
    order = np.argsort(flat, kind="stable")[: np.count_nonzero(~np.isnat(flat))]
    rows = order // times.shape[1]
    columns = [Column("time")]
    cells = [pd.Series(flat[order])]
    for words, group in groups.items():
        if list(group) == list(first):
            name, unit = split_unit(words)
            each = [table.columns[n] for n in group.values()]
            is_unnamed = TIME_PARTS["day"].fullmatch(plain(name)) or _HOUR_WORDS.search(plain(name))
            name = name.strip() if plain(name) and name.isascii() and not is_unnamed else "value"
            aliases = (*(c.name for c in each), *each[0].aliases)
            columns.append(Column(name, aliases, remark=remark, unit=unit or each[0].unit))
            block = pd.concat([as_text(table.cells[n]) for n in group.values()])
            cells.append(block.iloc[order % times.shape[1] * len(times) + rows])
    flags = tuple(n for n, c in enumerate(columns) if headings.FLAG.fullmatch(plain(c.name)))
    values = tuple(n for n in range(1, len(columns)) if n not in flags)
    for n, column in enumerate(rest.columns):
        if column.name:
            columns.append(column)
            cells.append(rest.cells[n].iloc[rows])
    frame = pd.DataFrame(dict(enumerate(c.array for c in cells)), table.cells.index[rows])
    return replace(
        table,
        columns=tuple(columns),
        cells=frame,
        time_columns=(0,),
        values=values,
        flags=flags,
        is_stacked=True,
        short_rows=(),  # A short month ends early.
    )


def _undated_rows(table: Table, group: Group, times: np.ndarray) -> np.ndarray:
    """Rows of readings whose date is mistyped. A row of totals or means starts with a word."""
    undated = table.cells[np.isnat(times).all(axis=1)]
    has_readings = ~np.isnan(part_numbers(undated[next(iter(group.values()))]))
    return undated.index[has_readings & as_text(undated[0]).str.match(r"\d")].to_numpy()
