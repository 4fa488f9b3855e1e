"""The study's clock, the span that its series cover, and tables of that coverage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import Clock, duration_words, format_duration
from riverlens.errors import InputError
from riverlens.records.bundle import Records
from riverlens.records.limits import MOST_CELLS, MOST_STEPS
from riverlens.records.request import (
    SECONDS_A_DAY,
    as_duration,
    as_seconds,
    as_timestamp,
    standard_offset,
)
from riverlens.records.series.readings import OPENING, Readings, most_common, usual_step
from riverlens.records.series.resampling import TimeGrid
from riverlens.study import SeriesSettings, Study

_SHORTEST_MONTH = 28 * SECONDS_A_DAY
MOST_STRETCHES = 200


def choose_clock(study: Study, target: Readings, settings: SeriesSettings) -> tuple[Clock, int]:
    """The clock, and one instant (in seconds) at which a step ends."""
    logged = _logging_step(study, target)
    clock = Clock(study.step or as_duration(logged), study.timezone)
    seconds = as_seconds(clock.step)
    phase, share = most_common(target.instants[:OPENING] % seconds)
    # An airport reports the hour's rain a few minutes before the hour.
    is_early = settings.kind == "rain" and study.step and seconds == 3600 and phase > 45 * 60
    if not target.dated and logged == seconds and share > 0.9 and not is_early:
        return clock, phase
    day_start = target.day_start if target.dated else as_seconds(settings.day_start)
    if seconds % SECONDS_A_DAY == 0:
        clock = replace(clock, dated=True, day_start=as_duration(day_start))
    return clock, day_start - standard_offset(study.timezone)


def _logging_step(study: Study, target: Readings) -> int:
    """The seconds between the target's readings, or 0. They must suit the study's step."""
    spacing = usual_step(target.instants)
    logged = 0 if target.irregular else int(target.steps[0]) or spacing
    is_evident = len(target.instants) > 2
    if is_evident and spacing >= _SHORTEST_MONTH and not target.tips:
        raise InputError(f"{target.source} is monthly, or coarser still. Use daily readings.")
    if not (study.step or logged):
        fault = (
            "is logged at no fixed interval"
            if target.irregular
            else "has too few readings for a step"
        )
        raise InputError(f'{target.source} {fault}. Add step = "1h" at the top of {study.source}.')
    if is_evident and study.step and (step := as_duration(logged)) > study.step:
        raise InputError(
            f"{target.source} has a reading every {duration_words(step)}, so a step of "
            f"{duration_words(study.step)} cannot be verified. Set step = "
            f'"{format_duration(step)}" in {study.source}.'
        )
    return logged


def choose_grid(
    series: Sequence[Readings], clock: Clock, anchor: int, until: int | None
) -> TimeGrid:
    """From the first reading to the last step in which no further reading is due."""
    step = as_seconds(clock.step)
    filled = [readings for readings in series if len(readings.instants)]
    earliest = min(filled, key=lambda readings: readings.instants[0])
    latest = max(filled, key=lambda readings: readings.instants[-1])
    first = earliest.instants[0] + (anchor - earliest.instants[0]) % step
    end = max(r.instants[-1] + min(r.steps[-1] or step, step) - 1 for r in filled)
    if until is not None:
        end = until if any(r.goes_on for r in series) else min(end, until)
    count = max((end - first) // step + 1, 0)
    limit = min(MOST_STEPS, MOST_CELLS // len(series))
    if count > limit:
        start, finish = (
            f"{clock.words(as_timestamp(r.instants[n]))} ({r.source}, row {r.rows[n]})"
            for r, n in ((earliest, 0), (latest, -1))
        )
        raise InputError(
            f"From {start} to {finish} are {count:,} steps of {duration_words(clock.step)}, and "
            f"the limit is {limit:,}. Correct a mistyped year, or set a longer step."
        )
    return TimeGrid(int(first), step, int(count))


def as_index(grid: TimeGrid, clock: Clock) -> pd.DatetimeIndex:
    first = as_timestamp(grid.first)
    index = pd.date_range(first, periods=grid.count, freq=clock.step, name="time", unit="us")
    return index.tz_convert(clock.zone)


def runs(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each stretch of True starts, and where it stops (one past its last)."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    return edges[::2], edges[1::2]


def coverage(records: Records) -> pd.DataFrame:
    """For each series: `first`, `last`, and between them `share_present`, `gaps`, `longest_gap`."""
    index = records.values.index
    step = records.clock.step
    rows = []
    for name, column in records.values.items():
        starts, stops = runs(column.notna().to_numpy())
        if not len(starts):
            rows.append((name, pd.NaT, pd.NaT, 0.0, 0, 0 * step))
            continue
        gaps = starts[1:] - stops[:-1]
        share = (stops - starts).sum() / (stops[-1] - starts[0])
        first = index[starts[0]]
        last = index[stops[-1] - 1]
        rows.append((name, first, last, share, len(gaps), gaps.max(initial=0) * step))
    names = ["series", "first", "last", "share_present", "gaps", "longest_gap"]
    return _labelled(pd.DataFrame(rows, columns=names), records, "first", "last")


def notes_table(records: Records) -> pd.DataFrame:
    """A row for each note: `series`, `action`, `reason`, `count`, `first`, `last`."""
    names = ["series", "action", "reason", "count", "first", "last"]
    table = pd.DataFrame([vars(note) for note in records.notes], columns=names)
    return _labelled(table, records, "first", "last")


def coverage_timeline(records: Records, most_stretches: int = MOST_STRETCHES) -> pd.DataFrame:
    """`series`, `start` and `end` of each covered stretch, bridging all but the longest gaps."""
    index = records.values.index
    parts = []
    for name, column in records.values.items():
        starts, stops = runs(column.notna().to_numpy())
        kept = np.sort(np.argsort(stops[:-1] - starts[1:], kind="stable")[: most_stretches - 1])
        starts = np.r_[starts[:1], starts[1:][kept]]
        stops = np.r_[stops[kept], stops[-1:]]
        parts.append(
            pd.DataFrame({"series": name, "start": index[starts], "end": index[stops - 1]})
        )
    return _labelled(pd.concat(parts, ignore_index=True), records, "start", "end")


def _labelled(table: pd.DataFrame, records: Records, *names: str) -> pd.DataFrame:
    for name in names:
        table[name] = records.clock.label(pd.DatetimeIndex(pd.to_datetime(table[name], utc=True)))
    return table
