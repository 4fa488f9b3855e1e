"""From the stamps in a file to instants: zones, daylight saving, dates, and which end is meant."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from riverlens.clock import ZERO, nearest_minute, parse_zone, standard_time
from riverlens.errors import InputError
from riverlens.records.decimals import is_number
from riverlens.records.headings import START, plain, zone_in
from riverlens.records.readings import (
    OPENING,
    even_spacing,
    is_irregular,
    logged_instants,
    logging_steps,
    usual_step,
)
from riverlens.records.request import SECONDS_A_DAY, Request, quoted, standard_offset
from riverlens.records.table import Table, as_text, at
from riverlens.records.times.stamps import Stamps
from riverlens.records.times.time_columns import read_times, time_text, unreadable_time
from riverlens.records.times.zones import localize

_JITTER_SECONDS = 5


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


def time_rows(table: Table, positions: np.ndarray, column: int, request: Request) -> Timing:
    settings = request.settings
    declared = table.declared(column)
    key = (
        declared.timezone,
        declared.stamp,
        settings.time_column,
        settings.time_format,
        settings.timezone,
        settings.stamp,
        settings.day_start,
        settings.shift,
        request.until,
    )
    stamp = _stamp(table, column, request)
    if stamp == "start" and not (settings.stamp or declared.stamp):
        request.tell(
            "its times are headed as starts, so each reading counts from its interval's end"
        )
    if positions is not table.every_row or stamp == "start":
        timing = _locate(table, positions, column, request)
    elif key in table.shared:
        timing = table.shared[key]
    else:
        timing = table.shared[key] = _locate(table, positions, column, request)
    if timing.rounded:
        request.tell(f"stamps within {_JITTER_SECONDS} s of a whole minute were rounded to it")
    time_columns = read_times(table, request)[0]
    if (odd := timing.odd[table.is_filled(column, timing.odd)]).size:
        raise _odd_stamp(
            table, time_columns, odd[0], None if timing.dated else timing.zone, request
        )
    _check_untimed(table, time_columns, column, timing.untimed, timing.positions, request)
    return timing


def _stamp(table: Table, column: int, request: Request) -> str | None:
    """Taking a start for an end would let every forecast see one step ahead."""
    first_heading = plain(table.names[read_times(table, request)[0][0]])
    return (
        request.settings.stamp
        or table.declared(column).stamp
        or ("start" if START.search(first_heading) else None)
    )


def _locate(table: Table, positions: np.ndarray, column: int, request: Request) -> Timing:
    time_columns, all_stamps = read_times(table, request)
    lacking = np.isnat(at(all_stamps.wall, positions))
    untimed, positions = positions[lacking], positions[~lacking] if lacking.any() else positions
    positions = _oldest_first(table, time_columns, all_stamps, positions)
    stamps, total = all_stamps.take(positions), len(positions)

    declared = next(
        filter(None, (_zone_of(table, n) for n in time_columns)), table.declared(column).timezone
    )
    zone = request.settings.timezone or declared or request.timezone
    instants, skipped = localize(stamps, parse_zone(zone))
    wall = stamps.wall.view(np.int64)
    shift = int((request.settings.shift or ZERO).total_seconds())
    opening = (wall if request.until is None else wall[instants <= request.until - shift])[:OPENING]
    if rounded := _wakes_late(opening):
        minutes = nearest_minute(instants)
        instants = np.where(np.abs(instants - minutes) <= _JITTER_SECONDS, minutes, instants)
    stamp = _stamp(table, column, request)
    daily = usual_step(opening) >= SECONDS_A_DAY or not stamps.has_clock
    dated = daily and not (opening % SECONDS_A_DAY).any()
    dated &= not (stamp == "end" and stamps.has_clock and not request.settings.day_start)
    if dated:
        instants = _day_ends(wall, request)
    elif daily:  # A reading at 09:00 each day stays 24 hours from the last when clocks change.
        instants, skipped = localize(stamps, standard_time(parse_zone(zone)))
    if stamp == "start" and not dated:
        instants = _interval_ends(instants, table.is_filled(column, positions), request)
    if shift:
        instants = instants + shift

    odd = wall % SECONDS_A_DAY != 0 if dated else skipped
    if request.until is not None:
        known = instants <= request.until
        positions, instants, odd = positions[known], instants[known], odd[known]
    goes_on, spacing = len(positions) < total, even_spacing(instants)
    return Timing(
        positions, instants, dated, goes_on, spacing, zone, positions[odd], untimed, rounded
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


def _day_ends(wall: np.ndarray, request: Request) -> np.ndarray:
    settings = request.settings
    # Some services date a day from 09:00 to 09:00 by the morning on which it ends.
    days = 0 if settings.stamp == "end" and settings.day_start else 1
    shift = dt.timedelta(days=days) + (settings.day_start or dt.timedelta())
    return (
        wall + int(shift.total_seconds()) - standard_offset(settings.timezone or request.timezone)
    )


def _interval_ends(starts: np.ndarray, filled: np.ndarray, request: Request) -> np.ndarray:
    """Each interval lasts a step, or until the next one starts."""
    distinct = logged_instants(starts, filled)
    if len(distinct) < 2:
        return starts + (request.step or 0)
    ends = distinct + logging_steps(distinct)
    ends[:-1] = np.minimum(ends[:-1], distinct[1:])
    nearest = np.searchsorted(distinct, starts).clip(max=len(distinct) - 1)
    return starts + (ends - distinct)[nearest]


def _odd_stamp(
    table: Table, columns: tuple[int, ...], position: int, zone: str | None, request: Request
) -> InputError:
    text = time_text(table, columns, [position])
    place = f"{table.place(columns[0], text.index[0])}: {quoted(text.iloc[0])}"
    if zone is None:
        return InputError(
            f"{place} has a time of day, but the rows before it are dates. Correct it, or put "
            "daily and other readings in two files and list both."
        )
    return request.refusal(
        f"{place} is skipped when the clocks go forward in {zone}, so the logger ignores them.",
        f'timezone = "{standard_time(parse_zone(zone))}"',
    )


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
    elsewhere = table.cells.iloc[untimed].drop(columns=column).astype("str") == heading
    moved_headings = set(untimed[elsewhere.any(axis="columns")]) if heading else set()
    times = time_text(table, time_columns, list(untimed))
    cells = as_text(table.cells[column].iloc[untimed])
    for position, time, (row, cell) in zip(untimed, times, cells.items(), strict=True):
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
