"""Which columns of a table make up its times, and what they say."""

import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.common.files import TEXT
from riverlens.errors import InputError
from riverlens.records.bundle import RowError
from riverlens.records.request import Request, quoted
from riverlens.records.tables.columns import find_column, headed, unheaded_hint
from riverlens.records.tables.headings import (
    COMPACT_DATE,
    MADE,
    TIME_PARTS,
    UNIX_TIME,
    core,
    names_time,
    plain,
)
from riverlens.records.tables.table import Column, Table, as_text, is_number
from riverlens.records.times.stamps import (
    CLOCK,
    NO_TIME,
    AmbiguousOrderError,
    Stamps,
    dates_from_parts,
    looks_like_time,
    month_named,
    parse_stamps,
    shows_time_of_day,
    time_of_day,
)
from riverlens.records.times.zone_names import ZONE

_ROWS_TO_JUDGE = 5000
_DATE_PARTS = ("year", "month", "day", "day of year")
_OF_AN_EXTREME = r"max|\bmin|min\b|peak"  # Its time is not that of the row.
_YEAR = re.compile(r"\d{4}")
_ANY_YEAR = re.compile(r"(?<![\d:])\d{3,4}")
_HEADED_ORDERS = {"%d/%m/%Y": r"\b([dgjt])\1 mm [yaj]{2}", "%m/%d/%Y": r"\bmm ([dgjt])\1 [yaj]{2}"}
_DIGITS_FROM_YEAR = re.compile(r"(?:19|20)\d{6,12}")


def read_times(table: Table, request: Request) -> tuple[tuple[int, ...], Stamps]:
    """The time columns and every row's stamp, worked out once for all of a file's series."""
    settings = request.settings
    key = settings.time_column, settings.time_format, settings.year_start, settings.year_offset
    if key not in table.shared:
        columns = find_time_columns(table, request)
        dated = _in_common_era(table, columns, request) if settings.year_offset else table
        try:
            stamps = _combine(dated, columns, settings.time_format, request)
        except AmbiguousOrderError as ambiguity:
            if not (stated := _headed_format(table.columns[columns[0]])):
                raise _ambiguous_order(table, columns, ambiguity, request) from None
            stamps = _combine(dated, columns, stated, request)
        if np.isnat(stamps.wall).all():
            raise unreadable_time(table, columns, 0, request)
        table.shared[key] = columns, stamps
    return table.shared[key]


def _headed_format(heading: Column) -> str | None:
    """The order of day and month, where a heading like "dd/mm/yyyy" or "TT.MM.JJJJ" gives it."""
    words = plain(" ".join((heading.name, *heading.aliases)))
    return next((form for form, cue in _HEADED_ORDERS.items() if re.search(cue, words)), None)


def _in_common_era(table: Table, columns: tuple[int, ...], request: Request) -> Table:
    """The years are changed in the text, since another era has its leap days in other years."""

    def moved(year: re.Match[str]) -> str:
        return str(int(year[0]) + (request.settings.year_offset or 0))

    for column in columns:
        if _mostly(_ANY_YEAR.search, table.sample(column)):
            cells = table.cells.copy()
            cells[column] = as_text(cells[column]).str.replace(_ANY_YEAR, moved, n=1, regex=True)
            return replace(table, cells=cells)
    raise InputError(f"{table.place(columns[0])} has no years in full, which year_offset needs.")


def time_text(table: Table, columns: tuple[int, ...], rows: slice | list[int]) -> pd.Series:
    first, *others = (as_text(table.cells[column].iloc[rows]) for column in columns)
    for other in others:
        first = first + " " + other
    return first.str.strip() if others else first


def unreadable_time(
    table: Table, columns: tuple[int, ...], position: int, request: Request
) -> InputError:
    text = time_text(table, columns, [position])
    fault = f"{table.place(columns[0], text.index[0])}: {quoted(text.iloc[0])} is no time."
    advice = (
        'Correct it, or set time_column, year_offset or a time_format like "%d/%m/%Y %H:%M" in '
        f"[series.{request.name}]."
    )
    if re.search(r"\b25\d\d", text.iloc[0]) and not request.settings.year_offset:
        advice = "Its year may be Buddhist. " + request.add("year_offset = -543")
    return RowError(f"{fault} {advice}", text.index[0])


def find_time_columns(table: Table, request: Request) -> tuple[int, ...]:
    """The columns of the date, and then those of the time of day."""
    if (given := request.settings.time_column) and not table.is_stacked:
        return tuple(find_column(table, name, request, "time_column") for name in given)
    if table.time_columns:
        return table.time_columns
    parts = part_columns(table, _holding(table, is_number))
    dates = _holding(table, looks_like_time)
    has_parts = {"year", "month", "day"} <= set(parts) or {"year", "day of year"} <= set(parts)
    if has_parts and all(MADE.search(plain(table.names[n])) for n in dates):
        date = [parts[part] for part in _DATE_PARTS if part in parts]
    else:
        date = [_date_column(table, _date_candidates(table, dates, request), request)]
        if shows_time_of_day(_opening(table, date[0])):
            return tuple(date)
    hours = [parts[p] for p in ("hour", "minute", "second") if p in parts and "hour" in parts]
    return (*date, *(_clock_columns(table, date[-1])[:1] or [n for n in hours if n not in date]))


def _opening(table: Table, column: int) -> list[str]:
    """A column's cells in the first rows, without the blank ones."""
    if (key := ("opening", column)) not in table.shared:
        table.shared[key] = list(filter(None, as_text(table.cells[column].iloc[:40]).tolist()))
    return table.shared[key]


def _holding(table: Table, is_so: Callable[[str], object]) -> list[int]:
    """The columns whose first cells mostly pass a test."""
    return [n for n in table.cells if _mostly(is_so, _opening(table, n))]


def _clock_columns(table: Table, date: int) -> list[int]:
    """The columns of clock times that are headed so, or else lie beside the date's."""
    clocks = _holding(table, CLOCK.fullmatch)
    named = [n for n in clocks if names_time(table.names[n]) or "hour" in part_columns(table, [n])]
    beside = [n for n in clocks if abs(n - date) == 1]
    return named or [n for n in beside if not re.search(_OF_AN_EXTREME, plain(table.names[n]))]


def _mostly(is_so: Callable[[str], object], cells: list[str]) -> bool:
    return bool(cells) and sum(bool(is_so(cell)) for cell in cells) >= len(cells) / 2


def part_columns(table: Table, columns: Iterable[int] | None = None) -> dict[str, int]:
    """Columns headed year, month and so on. A second "mm" means minutes."""
    parts: dict[str, int] = {}
    for column in table.cells if columns is None else columns:
        words = core(ZONE.sub("", table.names[column]))
        if words == "mm" and "month" in parts:
            words = "minute" if parts.get("hour") == column - 1 else ""
        for part, pattern in TIME_PARTS.items():
            if pattern.fullmatch(words):
                parts.setdefault(part, column)
    return parts


def _date_candidates(table: Table, spelt: list[int], request: Request) -> list[int]:
    """The columns that may hold the date, by the best clue that finds any."""
    if measured := [n for n in spelt if not MADE.search(plain(table.names[n]))]:
        return measured
    named = [n for n, name in enumerate(table.names) if names_time(name)]
    if spelt and not named:
        return spelt
    # Dates may be written as numbers, or in a way that only time_format explains.
    if named := [n for n in named if n not in _holding(table, CLOCK.fullmatch)]:
        return named[:1]
    if request.settings.time_format or _mostly(_DIGITS_FROM_YEAR.fullmatch, _opening(table, 0)):
        return [0]
    timed = headed(table, re.compile("t|ts|dt|.*(?:epoch|unix|time).*"))
    numbers = _holding(table, COMPACT_DATE.fullmatch)
    numbers += [n for n in _holding(table, UNIX_TIME.fullmatch) if n in timed]
    return [n for n in numbers if len(set(_opening(table, n))) > 1]


def _date_column(table: Table, dates: list[int], request: Request) -> int:
    """The one column of dates among some candidates."""
    if not dates:
        fault = f"{table.source} has no column of dates.{unheaded_hint(table)}"
        raise request.refusal(fault, "time_column = ...")
    # One that hardly changes tells of the series, as the day of its export does.
    if len(dates) > 1 and not _holding(table, CLOCK.fullmatch):
        dates = [n for n in dates if table.cells[n].iloc[:_ROWS_TO_JUDGE].nunique() > 1] or dates
    dates = [n for n in dates if names_time(table.names[n])] or dates
    dates = [n for n in dates if shows_time_of_day(_opening(table, n))] or dates
    for other in dates:
        if _opening(table, other) != _opening(table, dates[0]):
            first = table.label(dates[0])
            second = table.label(other)
            fault = f"{table.source}: columns {first} and {second} both hold times."
            raise request.refusal(fault, f"time_column = {first} (or {second})")
    return dates[0]


def _combine(
    table: Table, columns: tuple[int, ...], time_format: str | None, request: Request
) -> Stamps:
    if len(columns) == 1:
        return parse_stamps(table.cells[columns[0]], time_format)
    if time_format and re.search("%[HI]", time_format):
        return parse_stamps(time_text(table, columns, slice(None)), time_format)
    parts = part_columns(table, columns)
    is_unheaded = "year" not in parts and len(columns) > 2
    if is_unheaded and _mostly(_YEAR.fullmatch, table.sample(columns[0])):
        parts = dict(zip(_DATE_PARTS[:3], columns, strict=False))
    numbers = {part: part_numbers(table.cells[column]) for part, column in parts.items()}
    if {"year", "month", "day"} <= set(parts):
        years = _calendar_years(table, parts["year"], numbers["year"], numbers["month"], request)
        dates = dates_from_parts(years, numbers["month"], numbers["day"])
    elif {"year", "day of year"} <= set(parts):
        day = numbers["day of year"]
        first = np.ones(len(table.cells))
        later = np.where((day >= 1) & (day <= 366), day - 1, np.nan).astype("timedelta64[D]")
        dates = dates_from_parts(numbers["year"], first, first) + later
    else:
        # People type a date once, above all of that day's times.
        cells = table.cells[columns[0]]
        cells = cells.where(table.is_filled(columns[0], table.every_row)).ffill()
        dates = parse_stamps(cells, time_format).wall
        parts = {"day": columns[0]}
    clock = [column for column in columns if column not in map(parts.get, _DATE_PARTS)]
    if not clock:
        return Stamps(dates, None, has_clock=False)
    since_midnight, offsets = _time_of_day(table, clock)
    return Stamps(np.where(np.isnat(dates), NO_TIME, dates + since_midnight), offsets)


def _calendar_years(
    table: Table, column: int, years: np.ndarray, months: np.ndarray, request: Request
) -> np.ndarray:
    """A water year bears the number of the calendar year in which it ends."""
    if start := request.settings.year_start or table.year_start:
        return years - (months >= start) if start > 1 else years
    turns = np.diff(years)
    goes_on = np.diff(months) == 1
    is_new_year = np.diff(months) == -11
    starts = months[1:][goes_on & (turns == 1)]
    is_one_year = months[0] >= 9 and not turns.any() and months[-1] < months[0]
    is_named = re.search("water|hydro", table.names[column].lower())
    if is_named or (
        is_new_year.any() and not turns[is_new_year].any() and (len(starts) or is_one_year)
    ):
        month = next(iter(starts), months[0] if is_one_year else 10)
        raise request.refusal(
            f"{table.place(column)} seems to count water years, which do not begin in January.",
            f"year_start = {month:.0f} (the month in which they begin, or 1)",
        )
    return years


def part_numbers(cells: pd.Series) -> np.ndarray:
    """A column of years, months, days or hours. Months may be named."""
    text = as_text(cells).str.replace(",", ".")
    if len(text) and month_named(text.iloc[0]):
        text = text.map({name: str(month_named(name)) for name in text.unique()}).astype(TEXT)
    return text.where(text.str.fullmatch(r"[0-9]{1,9}(?:\.[0-9]*)?")).astype(float).to_numpy()


def _time_of_day(table: Table, columns: list[int]) -> tuple[np.ndarray, np.ndarray | None]:
    """From a clock like "1:30 PM", from hours and minutes, from 1330, or from a share of a day."""
    if not _mostly(is_number, table.sample(columns[0])):
        clock = time_text(table, tuple(columns), slice(None))
        stamps = parse_stamps("1970-01-01 " + clock.where(clock != "", "?"))
        return stamps.wall - np.datetime64(0, "s"), stamps.offsets
    zero = np.zeros(len(table.cells))
    fields = [part_numbers(table.cells[column]) for column in columns]
    hour, minute, second, *_ = *fields, zero, zero
    opening = hour[:200][~np.isnan(hour[:200])]
    if len(columns) == 1 and (opening > 24).any():
        hour, minute = hour // 100, hour % 100
    elif len(columns) == 1 and (opening <= 1).all() and (opening % 1).any():
        hour = hour * 24
    return time_of_day(hour, minute, second), None


def _ambiguous_order(
    table: Table, columns: tuple[int, ...], ambiguity: AmbiguousOrderError, request: Request
) -> InputError:
    cells = time_text(table, columns[:1], slice(None))
    row = cells.index[np.argmax(cells.str.contains(ambiguity.text, regex=False))]
    formats = []
    for order in ambiguity.readings:
        year = "%Y" if re.search(r"\d{4}", ambiguity.text) else "%y"
        directives = [year if part == "y" else f"%{part}" for part in order]
        marks = re.findall(r"(?<=\d)\D+(?=\d)", ambiguity.text)
        formats.append(quoted("".join(map(operator.add, directives, [*marks, ""]))))
    one, other = (f"{date.day} {date:%B %Y}" for date in ambiguity.readings.values())
    return request.refusal(
        f"{table.place(columns[0], row)}: {ambiguity.text} could be {one} or {other}, and no date "
        "in the file settles it.",
        f"time_format = {formats[0]} (or {formats[1]})",
    )
