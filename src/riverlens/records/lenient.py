"""Reading for a forecast, where a bad row costs that row and no more.

`check` and `run` refuse such a row, since someone is there to mend it. At 3 a.m. nobody is.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from riverlens.errors import InputError
from riverlens.records.bundle import ConflictError, RowError
from riverlens.records.request import SECONDS_A_DAY, Request, quoted
from riverlens.records.series.extracting import extract
from riverlens.records.series.joining import MOST_STRAYS
from riverlens.records.series.readings import Readings, usual_step
from riverlens.records.tables.columns import select
from riverlens.records.tables.table import Table, as_text, is_number
from riverlens.records.times.time_columns import read_times, time_text

Part = TypeVar("Part")

_MOST_ATTEMPTS = 20
_A_YEAR = 360 * SECONDS_A_DAY  # A little less, so that a year typed one too high counts.
_LATELY = 7 * SECONDS_A_DAY
_STEPS_APART = 3
WRONG_CLOCK = "has readings stamped in the future"


class LenientReader:
    """Reads what can be read, and keeps a sentence in `faults` on each thing that it leaves out.

    In a replay, a row without a sound time is known once the row after the one before it is due.
    """

    def __init__(self, until_is_now: bool) -> None:
        self.faults: list[str] = []
        self.until_is_now = until_is_now

    def extract(self, table: Table, request: Request) -> Readings:
        bad = _bad_rows(table, request)
        table = _without(table, list(bad))
        readings = self.read(extract, table, request)
        if readings.goes_on and (self.until_is_now or request.settings.live):
            readings = replace(readings, goes_on=self._has_later(table, readings, request))
        self._report(bad, readings, request)
        return readings

    def read(self, read: Callable[[Table, Request], Part], table: Table, request: Request) -> Part:
        """Read again without each row that is refused."""
        noted = len(request.notes)
        faults = []
        for attempt in range(_MOST_ATTEMPTS + 1):
            try:
                part = self.revising(partial(read, table), request)
                break
            except RowError as error:
                if attempt == _MOST_ATTEMPTS or error.row not in table.cells.index:
                    raise
                del request.notes[noted:]
                table = _without(table, [error.row])
                faults.append(f"{table.source}, row {error.row} cannot be read, and was left out")
        self.faults += faults
        return part

    def revising(self, read: Callable[[Request], Part], request: Request) -> Part:
        """Of two readings for one time, the later row is taken for a revision."""
        noted = len(request.notes)
        try:
            return read(request)
        except ConflictError as error:
            del request.notes[noted:]
            part = read(request.with_settings(duplicates="last"))
            self.faults.append(f"{error.conflict}; the later row was used")
            return part

    def _has_later(self, table: Table, known: Readings, request: Request) -> bool:
        """Whether readings follow `until`. Rows that are empty or masked are none."""
        try:
            whole = LenientReader(False).read(
                extract, table, replace(request, until=None, notes=[])
            )
        except InputError:
            return True
        later = whole.take(whole.instants > (request.until or 0)).present()
        if not len(later.instants):
            return False
        if not self.until_is_now or not len(known.instants):
            return True
        # Under a wrong clock, readings run on through the present without a break.
        if later.instants[0] - known.instants[-1] <= _STEPS_APART * known.steps[-1] or known.tips:
            self.faults.append(f"{table.source} {WRONG_CLOCK}. Check its timezone, and the clock")
            return True
        self.faults.append(_left_out(table.source, list(later.rows), "is stamped in the future"))
        return False

    def _report(self, bad: dict[int, str], readings: Readings, request: Request) -> None:
        rows = np.array([row for row, fault in bad.items() if fault])
        if len(rows) and request.until is not None and not self.until_is_now:
            rows = rows[_known_at(rows, readings) <= request.until]
        if len(rows):
            self.faults.append(_left_out(readings.source, list(rows), bad[rows[-1]]))


def _left_out(source: str, rows: list[int], fault: str) -> str:
    others = f" with {len(rows) - 1:,} more" if len(rows) > 1 else ""
    return f"{source}, row {rows[-1]} {fault}, and was left out{others}"


def _known_at(rows: np.ndarray, readings: Readings) -> np.ndarray:
    """When rows were written, to judge by the known readings around them in the file."""
    if not len(readings.rows):
        return np.full(len(rows), np.inf)
    sign = 1 if readings.rows[-1] >= readings.rows[0] else -1
    beyond = sign * rows - (sign * readings.rows).max()
    return readings.instants[-1] + beyond.clip(min=0) * max(readings.steps[-1], 1)


def _without(table: Table, rows: list[int]) -> Table:
    if not rows:
        return table
    if (key := ("without", *rows)) not in table.shared:  # Its other series may lose the same.
        table.shared[key] = replace(table, cells=table.cells.drop(rows))
    return table.shared[key]


def _bad_rows(table: Table, request: Request) -> dict[int, str]:
    """The series' rows to leave out, by number, each with its fault if that is worth telling."""
    time_columns, stamps = read_times(table, request)
    positions, column = select(table, time_columns, request)
    wall, rows = stamps.wall[positions], table.row_numbers[positions]
    timed = ~np.isnat(wall)
    if not timed.any():
        return {}
    seconds = wall.view(np.int64)
    stray = np.zeros(len(wall), bool)
    stray[timed] = _strays(seconds[timed])
    shifted = table.is_shifted(column, positions)
    if shifted.mean() > 0.5:  # The fault is the header's, and the reader says so.
        return {}
    if not (doubted := np.flatnonzero(stray | shifted | ~timed)).size:
        return {}

    sound = np.flatnonzero(timed & ~stray)
    beside = seconds[sound[np.searchsorted(sound, doubted).clip(max=len(sound) - 1)]]
    is_recent = beside >= min(seconds[sound].max(), request.until or np.inf) - _LATELY
    is_inside = (doubted > sound[0]) & (doubted < sound[-1])
    times = time_text(table, time_columns, list(positions[doubted]))
    cells = as_text(table.cells[column].iloc[positions[doubted]])
    bad = {}
    for n, text, cell, recent, inside in zip(
        doubted, times, cells, is_recent, is_inside, strict=True
    ):
        row = int(rows[n])
        if stray[n]:
            bad[row] = f"is stamped {quoted(text)}, far from the others" if cell else ""
        elif shifted[n]:
            bad[row] = "has cells that do not line up with the headings"
        elif is_number(cell) and (inside or any(map(str.isdigit, text))):
            bad[row] = f"has {quoted(text)} for a time"
        elif recent and _is_garbled(text, inside, table.names[time_columns[0]]):
            bad[row] = "is garbled or cut short"
    return bad


def _is_garbled(text: str, is_inside: bool, heading: str) -> bool:
    """A footer, a comment or the header once more is no fault."""
    if text[:1].isdigit() or not text.isprintable():
        return True
    return is_inside and bool(text) and not text.startswith(("#", heading or "#"))


def _strays(seconds: np.ndarray) -> np.ndarray:
    """Which stamps, in the file's order, lie further from the rest than an outage explains."""
    gaps = np.diff(seconds)
    if (gaps < 0).sum() > (gaps > 0).sum():
        return _strays(seconds[::-1])[::-1]
    ordered = np.sort(seconds) if (gaps < 0).any() else seconds
    gaps = np.diff(ordered)
    stray = np.zeros(len(seconds), bool)
    wide = max(SECONDS_A_DAY, _STEPS_APART * usual_step(ordered[len(ordered) // 4 :]))
    # Only the outermost breaks can part strays from the record.
    breaks = np.flatnonzero(gaps > min(wide, _A_YEAR))
    tomorrow = time.time() + SECONDS_A_DAY
    for place in breaks[::-1][:_MOST_ATTEMPTS]:
        start = ordered[place + 1]
        end = ordered[place]
        late = seconds >= start
        count = len(seconds) - place - 1
        is_overtaken = np.flatnonzero(late)[-1] < np.flatnonzero(seconds == end)[-1]
        is_few = count <= MOST_STRAYS and count <= place
        if (
            (end <= tomorrow < start and (count <= place or gaps[place] > _A_YEAR > tomorrow - end))
            or (is_overtaken and (is_few or (gaps[place] > _A_YEAR and _is_enclosed(late))))
            or (is_few and gaps[place] > _A_YEAR)
        ):
            stray |= late
    for place in breaks[gaps[breaks] > _A_YEAR][:_MOST_ATTEMPTS]:
        early = seconds <= ordered[place]
        rest = ~early & ~stray
        # A logger that loses power starts again at 1970 or 2000, and counts on from there.
        if rest.any() and (place < MOST_STRAYS or rest.argmax() < early.argmax()):
            stray |= early
    return stray


def _is_enclosed(chosen: np.ndarray) -> bool:
    return not chosen[0] and not chosen[-1] and chosen.mean() < 0.5
