"""From the stamps in a file to instants: zones, daylight saving, dates, and which end is meant."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from riverlens.clock import nearest_minute, parse_zone, standard_time
from riverlens.common.files import TEXT
from riverlens.errors import InputError
from riverlens.records.bundle import RowError
from riverlens.records.request import SECONDS_A_DAY, Request, as_seconds, quoted, standard_offset
from riverlens.records.series.readings import (
    OPENING,
    even_spacing,
    is_irregular,
    logged_instants,
    logging_steps,
    usual_step,
)
from riverlens.records.tables.columns import labels
from riverlens.records.tables.headings import MEAN, START, STATION, STATISTIC, plain
from riverlens.records.tables.table import Column, Table, as_text, at, is_number
from riverlens.records.times.stamps import Stamps, localize, on_the_wall
from riverlens.records.times.time_columns import read_times, time_text, unreadable_time
from riverlens.records.times.zone_names import fixed_zone, zone_in, zone_named

_JITTER_SECONDS = 5
_DECLARED_TIMES = attrgetter("timezone", "stamp", "day_start")
_TIME_SETTINGS = attrgetter(
    "time_column",
    "time_format",
    "year_start",
    "year_offset",
    "timezone",
    "stamp",
    "day_start",
    "shift",
)
_DAILY_STAMPS = (
    'each daily value counts as known at its stamp; if that begins its day, add stamp = "start", '
    'and if it is its noon, stamp = "middle"'
)


class Days(NamedTuple):
    """Dates as their midnights, and when a day begins, in seconds after the study's midnight."""

    midnights: np.ndarray
    start: int


@dataclass(frozen=True)
class RowTimes:
    """The rows that are known by `until`, oldest first unless the file is out of order."""

    positions: np.ndarray
    instants: np.ndarray
    days: Days | None  # If the stamps are dates.
    zone: str
    odd: np.ndarray  # Rows at a time that the clocks skip or, among dates, with a time of day.
    untimed: np.ndarray
    rounded: bool
    is_off_midnight: bool  # Daily, at a time of day that nothing explains.
    goes_on: bool = False

    @cached_property
    def spacing(self) -> int:
        return even_spacing(self.instants)

    def cut(self, until: int, is_odd: np.ndarray) -> Self:
        known = self.instants <= until
        return replace(
            self,
            positions=self.positions[known],
            instants=self.instants[known],
            odd=self.positions[known & is_odd],
            goes_on=not known.all(),
        )


def time_rows(table: Table, positions: np.ndarray, column: int, request: Request) -> RowTimes:
    """When each of a series' rows is known. A file's series share the work where they can."""
    settings = request.settings
    time_columns = read_times(table, request)[0]
    declared = table.declared(column, positions)
    stamp = settings.stamp or declared.stamp
    # Taking a start for an end would let every forecast see one step ahead.
    if not stamp and START.search(plain(table.names[time_columns[0]])):
        stamp = "start"
        request.tell(
            "its times are headed as starts, so each reading counts from its interval's end"
        )
    key = (
        _DECLARED_TIMES(declared),
        _TIME_SETTINGS(settings),
        settings.kind == "other",
        request.until,
    )
    is_shared = positions is table.every_row and stamp not in ("start", "middle")
    timings = table.shared if is_shared else {}
    if key not in timings:
        timings[key] = _locate(table, positions, column, replace(declared, stamp=stamp), request)
    timing: RowTimes = timings[key]
    if timing.rounded:
        request.tell(f"stamps within {_JITTER_SECONDS} s of a whole minute were rounded to it")
    if timing.is_off_midnight and not stamp:
        _refuse_midday_means(timing, table, declared, request)
        request.tell(_DAILY_STAMPS)
    if (odd := timing.odd[table.is_filled(column, timing.odd)]).size:
        raise _odd_stamp(table, time_columns, odd[0], timing, request)
    _check_untimed(table, time_columns, column, timing, request)
    return timing


def _locate(
    table: Table, positions: np.ndarray, column: int, declared: Column, request: Request
) -> RowTimes:
    """The stamps in their zone, then as dates if they are, and then at their intervals' ends."""
    settings = request.settings
    time_columns, stamps = read_times(table, request)
    lacking = np.isnat(at(stamps.wall, positions))
    untimed = positions[lacking]
    timed = positions[~lacking] if len(untimed) else positions
    timed = _oldest_first(table, time_columns, stamps, timed)
    stamps = stamps.take(timed)

    stated = None if settings.timezone else _zone_of(table, time_columns) or declared.timezone
    declared = replace(declared, timezone=stated and zone_named(stated, request.timezone))
    zone = settings.timezone or declared.timezone or request.timezone
    instants, odd = localize(stamps, parse_zone(zone))
    shift = as_seconds(settings.shift)
    known = slice(None) if request.until is None else instants <= request.until - shift
    opening = stamps.wall.view(np.int64)[known][:OPENING]
    if rounded := _wakes_late(opening):
        minutes = nearest_minute(instants)
        instants = np.where(np.abs(instants - minutes) <= _JITTER_SECONDS, minutes, instants)

    daily = usual_step(opening) >= SECONDS_A_DAY or not stamps.has_clock
    days = _as_days(stamps, instants, opening, declared, table, request) if daily else None
    if days:
        instants = _ends_of_days(days, declared, request)
        odd = days.midnights % SECONDS_A_DAY != 0
    elif stated and not (declared.timezone or stamps.has_offsets):
        raise request.refusal(
            f"{table.source} gives its time zone as {quoted(stated)}, which is not certain.",
            'timezone = "+01:00" (or "Europe/Madrid", or yours)',
        )
    else:
        if daily:  # A reading at 09:00 each day stays 24 hours from the last when clocks change.
            instants, odd = localize(stamps, standard_time(parse_zone(zone)))
        instants = _ends_of_intervals(instants, table, column, timed, declared, request)
    if shift:
        instants = instants + shift
    timing = RowTimes(timed, instants, days, zone, timed[odd], untimed, rounded, daily and not days)
    return timing if request.until is None else timing.cut(request.until, odd)


def _as_days(
    stamps: Stamps,
    instants: np.ndarray,
    opening: np.ndarray,
    declared: Column,
    table: Table,
    request: Request,
) -> Days | None:
    """Daily stamps as dates, unless they are moments."""
    settings = request.settings
    wall = stamps.wall.view(np.int64)
    ends_day = declared.stamp == "end" and stamps.has_clock
    if not (opening % SECONDS_A_DAY).any():
        is_moment = ends_day and not (settings.day_start or declared.day_start)
        return None if is_moment else Days(wall, _day_start(declared, request))
    is_zoned = stamps.has_offsets or declared.timezone
    if ends_day or not (is_zoned or settings.timezone not in (None, request.timezone)):
        return None
    # The study's midnights are dates in whichever zone they are written.
    local = _midnights_as_dates(instants, request.timezone)
    if not (local[: len(opening)] % SECONDS_A_DAY).any():
        return Days(local, as_seconds(settings.day_start))
    if is_zoned and not declared.stamp and (instants[:OPENING] == wall[:OPENING]).all():
        _refuse_foreign_midnights(opening, table, request)
    return None


def _ends_of_days(days: Days, declared: Column, request: Request) -> np.ndarray:
    settings = request.settings
    starts = days.midnights + days.start - standard_offset(request.timezone)
    # Some services date a day from 09:00 to 09:00 by the morning on which it ends.
    by_end = declared.stamp == "end" and (
        declared.day_start or (settings.stamp and settings.day_start)
    )
    return starts if by_end else starts + SECONDS_A_DAY


def _refuse_midday_means(
    timing: RowTimes, table: Table, declared: Column, request: Request
) -> None:
    """A day's mean that is stamped about noon would be known half a day early."""
    is_midday = (np.abs(timing.instants % SECONDS_A_DAY - SECONDS_A_DAY / 2) <= 3600).all()
    words = declared.name, *declared.aliases, *labels(table, STATISTIC, timing.positions)
    if is_midday and MEAN.search(plain(" ".join(words))):
        fault = f"{table.source} has daily means that are stamped about noon."
        raise request.refusal(fault, 'stamp = "middle" (or "start", or "end")')


def _wakes_late(opening: np.ndarray) -> bool:
    """Whether a regular logger stamps some readings a moment off the minute that they stand for."""
    off = np.abs((opening + 30) % 60 - 30)
    is_close = off.any() and (off <= _JITTER_SECONDS).mean() > 0.9
    return bool(is_close and usual_step(opening) >= 60 and not is_irregular(opening))


def _oldest_first(
    table: Table, columns: tuple[int, ...], stamps: Stamps, positions: np.ndarray
) -> np.ndarray:
    wall = at(stamps.wall, positions).view(np.int64)
    if not (back := wall[1:] < wall[:-1]).any():
        return positions
    if back.sum() > (wall[1:] > wall[:-1]).sum():
        return positions[::-1]
    # A last line caught at "2022-10-1" would otherwise pass for the first of October.
    before, last = time_text(table, columns, list(positions[-2:]))
    return positions[:-1] if back[-1] and len(last) < len(before) else positions


def _zone_of(table: Table, columns: tuple[int, ...]) -> str | None:
    """What the headings of the time columns say of their zone."""
    headings = (table.columns[n] for n in columns)
    return next(
        filter(None, (zone_in(" ".join((h.name, *h.aliases[-1:]))) for h in headings)), None
    )


def _day_start(declared: Column, request: Request) -> int:
    settings = request.settings
    # A file's zone moves its dates only if the file says when its days begin.
    zone = settings.timezone or (declared.day_start and declared.timezone) or request.timezone
    start = (
        declared.day_start or 0 if settings.day_start is None else as_seconds(settings.day_start)
    )
    return start - standard_offset(zone) + standard_offset(request.timezone)


def _refuse_foreign_midnights(opening: np.ndarray, table: Table, request: Request) -> None:
    """Gauges are read in the morning. At other hours, a stamp in UTC is some midnight."""
    if len(opening) < 3:
        return
    hour = int(opening[0]) % SECONDS_A_DAY / 3600
    settings = request.settings
    zone = fixed_zone(24 - hour if hour > 12 else -hour)
    is_midnight = hour % 0.5 == 0 and not 6 <= hour <= 12
    if is_midnight and settings.kind != "other" and settings.issue_column is None:
        raise InputError(
            f"{table.source} has a value a day, stamped in UTC at what may be local midnight. If "
            f'they are the days that begin then, set timezone = "{zone}" (or yours) at the top '
            f'of the study. Else add stamp = "end" to [series.{request.name}].'
        )


def _midnights_as_dates(instants: np.ndarray, timezone: str) -> np.ndarray:
    """Times on a zone's wall, in summer time only where that makes them midnights."""
    wall = on_the_wall(instants, parse_zone(timezone))
    return np.where(wall % SECONDS_A_DAY, instants + standard_offset(timezone), wall)


def _ends_of_intervals(
    instants: np.ndarray,
    table: Table,
    column: int,
    positions: np.ndarray,
    declared: Column,
    request: Request,
) -> np.ndarray:
    """Unless the file says, each interval lasts a step, or until the next one starts."""
    if declared.stamp not in ("start", "middle"):
        return instants
    lengths = declared.period or request.step or 0
    starts = logged_instants(instants, table.is_filled(column, positions))
    if len(starts) > 1 and not declared.period:
        ends = starts + logging_steps(starts)
        ends[:-1] = np.minimum(ends[:-1], starts[1:])
        lengths = (ends - starts)[np.searchsorted(starts, instants).clip(max=len(starts) - 1)]
    return instants + (lengths if declared.stamp == "start" else lengths // 2)


def _odd_stamp(
    table: Table, columns: tuple[int, ...], position: int, timing: RowTimes, request: Request
) -> InputError:
    text = time_text(table, columns, [position])
    place = f"{table.place(columns[0], text.index[0])}: {quoted(text.iloc[0])}"
    if timing.days:
        return RowError(
            f"{place} has a time of day, but the rows before it are dates. Correct it, or put "
            "daily and other readings in two files and list both.",
            text.index[0],
        )
    fault = (
        f"{place} is skipped when the clocks go forward in {timing.zone}, so the logger ignores "
        "them."
    )
    line = f'timezone = "{standard_time(parse_zone(timing.zone))}"'
    return RowError(f"{fault} {request.add(line)}", text.index[0])


def _check_untimed(
    table: Table, time_columns: tuple[int, ...], column: int, timing: RowTimes, request: Request
) -> None:
    """Notes and totals may lack a time. A reading may not, unless its line is unfinished."""
    untimed = timing.untimed
    last = timing.positions.max(initial=0)
    if request.until is not None:
        first = timing.positions.min(initial=len(table.cells))
        untimed = untimed[(untimed > first) & (untimed < last)]
    if not len(untimed):
        return
    heading = table.names[column]
    elsewhere = table.cells.iloc[untimed].drop(columns=column).astype(TEXT) == heading
    moved_headings = set(untimed[elsewhere.any(axis="columns")]) if heading else set()
    times = time_text(table, time_columns, list(untimed))
    cells = as_text(table.cells[column].iloc[untimed])
    for position, time, (row, cell) in zip(untimed, times, cells.items(), strict=True):
        if position < last and _names_another_station(table, position, time):
            raise InputError(
                f"{table.source}, row {row} begins the readings of another station. Give each "
                "station a file of its own."
            )
        if is_number(cell):
            is_summary = not any(map(str.isdigit, time)) and (time or position > last)
            if not is_summary and position < len(table.cells) - 1:
                raise unreadable_time(table, time_columns, position, request)
            if position >= untimed[-5:][0]:
                request.tell(f"row {row}, {quoted(time)}, has no time and was left out")
        elif position in moved_headings and position < last and cell != heading:
            raise InputError(
                f"{table.source}, row {row}: a second header has the columns in another order. "
                "Split the file there, and list both parts in file = [...]."
            )


def _names_another_station(table: Table, position: int, first_cell: str) -> bool:
    """Whether a row is like "Station: B", and not the file's own header on a new page."""
    if not STATION.fullmatch(plain(first_cell.partition(":")[0])):
        return False
    stated = [plain(" ".join(row)) for row in table.preamble]
    return bool(stated) and plain(" ".join(as_text(table.cells.iloc[position]))) not in stated
