"""Choose the study's clock from its target, and the span that the series cover."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import Clock, duration_words, format_duration
from riverlens.errors import InputError
from riverlens.records.limits import MOST_CELLS, MOST_STEPS
from riverlens.records.readings import OPENING, Readings, most_common, usual_step
from riverlens.records.request import (
    SECONDS_A_DAY,
    as_duration,
    as_seconds,
    as_timestamp,
    standard_offset,
)
from riverlens.records.series.resampling import Grid
from riverlens.study import SeriesSettings, Study

_SHORTEST_MONTH = 28 * SECONDS_A_DAY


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


def choose_grid(series: Sequence[Readings], clock: Clock, anchor: int, until: int | None) -> Grid:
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
    return Grid(int(first), step, int(count))


def as_index(grid: Grid, clock: Clock) -> pd.DatetimeIndex:
    first = as_timestamp(grid.first)
    index = pd.date_range(first, periods=grid.count, freq=clock.step, name="time", unit="us")
    return index.tz_convert(clock.zone)


def runs(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each stretch of True starts, and where it stops (one past its last)."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    return edges[::2], edges[1::2]
