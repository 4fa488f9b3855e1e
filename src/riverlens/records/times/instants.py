"""From the stamps in a file to instants: zones, daylight saving, dates, and which end is meant."""

from dataclasses import dataclass

import numpy as np

from riverlens.clock import ZERO, nearest_minute, parse_zone, standard_time
from riverlens.common.files import TEXT
from riverlens.errors import InputError
from riverlens.records.bundle import RowError
from riverlens.records.columns import labels
from riverlens.records.decimals import is_number
from riverlens.records.headings import MEAN, START, STATION, STATISTIC, plain
from riverlens.records.readings import (
    OPENING,
    each,
    even_spacing,
    is_irregular,
    logged_instants,
    logging_steps,
    usual_step,
)
from riverlens.records.request import SECONDS_A_DAY, Request, quoted, standard_offset
from riverlens.records.table import Column, Table, as_text, at
from riverlens.records.times.stamps import Stamps, localize, on_the_wall
from riverlens.records.times.time_columns import read_times, time_text, unreadable_time
from riverlens.records.times.zone_names import fixed_zone, zone_in, zone_named

_JITTER_SECONDS = 5
_DAILY_STAMPS = (
    'each daily value counts as known at its stamp; if that begins its day, add stamp = "start", '
    'and if it is its noon, stamp = "middle"'
)


@dataclass(frozen=True)
class Timing:
    """The rows that are known by `until`, oldest first unless the file is out of order."""

    positions: np.ndarray
    instants: np.ndarray
    dated: bool
    goes_on: bool
    spacing: int  # The seconds between them if that never varies, and else 0.
    zone: str
    odd: np.ndarray  # Rows at a time that the clocks skip or, among dates, with a time of day.
    untimed: np.ndarray
    rounded: bool
    day_start: int  # Seconds after the study's midnight, if dated.
    is_off_midnight: bool  # Daily, at a time of day that nothing explains.


def time_rows(table: Table, positions: np.ndarray, column: int, request: Request) -> Timing:
    settings = request.settings
    declared = table.declared(column, positions)
    key = (
        declared.timezone,
        declared.stamp,
        declared.day_start,
        settings.year_start,
        settings.year_offset,
        settings.kind == "other",
        settings.time_column,
        settings.time_format,
        settings.timezone,
        settings.stamp,
        settings.day_start,
        settings.shift,
        request.until,
    )
    stamp = _stamp(table, declared, request)
    if stamp == "start" and not (settings.stamp or declared.stamp):
        request.tell(
            "its times are headed as starts, so each reading counts from its interval's end"
        )
    if positions is not table.every_row or stamp in ("start", "middle"):
        timing = _locate(table, positions, column, declared, request)
    elif key in table.shared:
        timing = table.shared[key]
    else:
        timing = table.shared[key] = _locate(table, positions, column, declared, request)
    if timing.rounded:
        request.tell(f"stamps within {_JITTER_SECONDS} s of a whole minute were rounded to it")
    if timing.is_off_midnight and not stamp:
        _refuse_midday_means(timing, table, declared, request)
        request.tell(_DAILY_STAMPS)
    time_columns = read_times(table, request)[0]
    if (odd := timing.odd[table.is_filled(column, timing.odd)]).size:
        raise _odd_stamp(
            table, time_columns, odd[0], None if timing.dated else timing.zone, request
        )
    _check_untimed(table, time_columns, column, timing.untimed, timing.positions, request)
    return timing


def _refuse_midday_means(timing: Timing, table: Table, declared: Column, request: Request) -> None:
    """A day's mean that is stamped about noon would be known half a day early."""
    is_midday = (np.abs(timing.instants % SECONDS_A_DAY - SECONDS_A_DAY / 2) <= 3600).all()
    words = declared.name, *declared.aliases, *labels(table, STATISTIC, timing.positions)
    if is_midday and MEAN.search(plain(" ".join(words))):
        fault = f"{table.source} has daily means that are stamped about noon."
        raise request.refusal(fault, 'stamp = "middle" (or "start", or "end")')


def _stamp(table: Table, declared: Column, request: Request) -> str | None:
    """Taking a start for an end would let every forecast see one step ahead."""
    first_heading = plain(table.names[read_times(table, request)[0][0]])
    return (
        request.settings.stamp
        or declared.stamp
        or ("start" if START.search(first_heading) else None)
    )


def _locate(
    table: Table, positions: np.ndarray, column: int, declared: Column, request: Request
) -> Timing:
    time_columns, all_stamps = read_times(table, request)
    lacking = np.isnat(at(all_stamps.wall, positions))
    untimed, positions = positions[lacking], positions[~lacking] if lacking.any() else positions
    positions = _oldest_first(table, time_columns, all_stamps, positions)
    stamps, total = all_stamps.take(positions), len(positions)

    headed = (_zone_of(table, n) for n in time_columns)
    stated = None if request.settings.timezone else next(filter(None, headed), declared.timezone)
    named = zone_named(stated, request.timezone) if stated else None
    zone = request.settings.timezone or named or request.timezone
    instants, skipped = localize(stamps, parse_zone(zone))
    wall = stamps.wall.view(np.int64)
    shift = int((request.settings.shift or ZERO).total_seconds())
    opening = (wall if request.until is None else wall[instants <= request.until - shift])[:OPENING]
    if rounded := _wakes_late(opening):
        minutes = nearest_minute(instants)
        instants = np.where(np.abs(instants - minutes) <= _JITTER_SECONDS, minutes, instants)
    stamp, day_start = _stamp(table, declared, request), _day_start(declared, named, request)
    daily = usual_step(opening) >= SECONDS_A_DAY or not stamps.has_clock
    dated = daily and not (opening % SECONDS_A_DAY).any()
    has_day = bool(request.settings.day_start or declared.day_start)
    ends_day = stamp == "end" and stamps.has_clock
    has_offsets = stamps.offsets is not None and not np.isnan(stamps.offsets).all()
    if daily and not (dated or ends_day) and (has_offsets or named or zone != request.timezone):
        # The study's midnights are dates in whichever zone they are written.
        local = _midnights_as_dates(instants, request.timezone)
        if dated := not (local[: len(opening)] % SECONDS_A_DAY).any():
            wall, day_start = local, int((request.settings.day_start or ZERO).total_seconds())
        elif not stamp and (instants[:OPENING] == wall[:OPENING]).all() and (has_offsets or named):
            _refuse_foreign_midnights(opening, table, request)
    dated &= has_day or not ends_day
    if stated and not (named or has_offsets or dated):
        raise request.refusal(
            f"{table.source} gives its time zone as {quoted(stated)}, which is not certain.",
            'timezone = "+01:00" (or "Europe/Madrid", or yours)',
        )
    if dated:
        # Some services date a day from 09:00 to 09:00 by the morning on which it ends.
        by_end = has_day and stamp == "end" and (request.settings.stamp or declared.day_start)
        instants = wall + day_start - standard_offset(request.timezone)
        instants += 0 if by_end else SECONDS_A_DAY
    elif daily:  # A reading at 09:00 each day stays 24 hours from the last when clocks change.
        instants, skipped = localize(stamps, standard_time(parse_zone(zone)))
    if stamp in ("start", "middle") and not dated:
        lengths = declared.period or _lengths(instants, table.is_filled(column, positions), request)
        instants = instants + (lengths if stamp == "start" else lengths // 2)
    if shift:
        instants = instants + shift

    odd = wall % SECONDS_A_DAY != 0 if dated else skipped
    if request.until is not None:
        known = instants <= request.until
        positions, instants, odd = positions[known], instants[known], odd[known]
    goes_on, spacing = len(positions) < total, even_spacing(instants)
    return Timing(
        positions,
        instants,
        dated,
        goes_on,
        spacing,
        zone,
        positions[odd],
        untimed,
        rounded,
        day_start,
        daily and not dated,
    )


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


def _zone_of(table: Table, column: int) -> str | None:
    heading = table.columns[column]
    return zone_in(" ".join((heading.name, *heading.aliases[-1:])))


def _day_start(declared: Column, declared_zone: str | None, request: Request) -> int:
    """When a date's day begins, in seconds after the study's midnight."""
    settings = request.settings
    given = None if settings.day_start is None else int(settings.day_start.total_seconds())
    # A file's zone moves its dates only if the file says when its days begin.
    zone = settings.timezone or (declared.day_start and declared_zone) or request.timezone
    start = (declared.day_start or 0) if given is None else given
    return start - standard_offset(zone) + standard_offset(request.timezone)


def _refuse_foreign_midnights(opening: np.ndarray, table: Table, request: Request) -> None:
    """Gauges are read in the morning. At other hours, a stamp in UTC is some midnight."""
    if len(opening) < 3:
        return
    hour, settings = int(opening[0]) % SECONDS_A_DAY / 3600, request.settings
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


def _lengths(starts: np.ndarray, filled: np.ndarray, request: Request) -> np.ndarray:
    """Each interval lasts a step, or until the next one starts."""
    distinct = logged_instants(starts, filled)
    if len(distinct) < 2:
        return each(request.step or 0, len(starts))
    ends = distinct + logging_steps(distinct)
    ends[:-1] = np.minimum(ends[:-1], distinct[1:])
    nearest = np.searchsorted(distinct, starts).clip(max=len(distinct) - 1)
    return (ends - distinct)[nearest]


def _odd_stamp(
    table: Table, columns: tuple[int, ...], position: int, zone: str | None, request: Request
) -> InputError:
    text = time_text(table, columns, [position])
    place = f"{table.place(columns[0], text.index[0])}: {quoted(text.iloc[0])}"
    if zone is None:
        return RowError(
            f"{place} has a time of day, but the rows before it are dates. Correct it, or put "
            "daily and other readings in two files and list both.",
            text.index[0],
        )
    fault = f"{place} is skipped when the clocks go forward in {zone}, so the logger ignores them."
    line = f'timezone = "{standard_time(parse_zone(zone))}"'
    return RowError(f"{fault} {request.add(line)}", text.index[0])


def _check_untimed(
    table: Table,
    time_columns: tuple[int, ...],
    column: int,
    untimed: np.ndarray,
    kept: np.ndarray,
    request: Request,
) -> None:
    """Notes and totals may lack a time. A reading may not, unless its line is unfinished."""
    if request.until is not None:
        untimed = untimed[
            (untimed > kept.min(initial=len(table.cells))) & (untimed < kept.max(initial=0))
        ]
    if not len(untimed):
        return
    last, heading = kept.max(initial=0), table.names[column]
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
