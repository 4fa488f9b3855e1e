"""Choose the study's clock from its target, and the span that the series cover."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import ZERO, Clock, duration_words, format_duration
from riverlens.errors import InputError
from riverlens.records.limits import MOST_CELLS, MOST_STEPS
from riverlens.records.readings import OPENING, Readings, most_common, usual_step
from riverlens.records.request import SECONDS_A_DAY, as_duration, as_timestamp, standard_offset
from riverlens.records.series.resampling import Grid
from riverlens.study import SeriesSettings, Study

_SHORTEST_MONTH = 28 * SECONDS_A_DAY


def choose_clock(study: Study, target: Readings, settings: SeriesSettings) -> tuple[Clock, int]:
    """The clock, and one instant (in seconds) at which a step ends."""
    irregular, spacing = target.irregular, usual_step(target.instants)
    own = 0 if irregular else int(target.steps[0]) or spacing
    if spacing >= _SHORTEST_MONTH and len(target.instants) > 2 and not target.tips:
        raise InputError(f"{target.source} is monthly, or coarser still. Use daily readings.")
    if study.step is None and not own:
        fault = "is logged at no fixed interval" if irregular else "has too few readings for a step"
        raise InputError(f'{target.source} {fault}. Add step = "1h" at the top of {study.source}.')
    step = study.step or as_duration(own)
    seconds = int(step.total_seconds())
    if own > seconds and len(target.instants) > 2:
        raise InputError(
            f"{target.source} has a reading every {duration_words(as_duration(own))}, so a step of "
            f"{duration_words(step)} cannot be verified. Set step = "
            f'"{format_duration(as_duration(own))}" in {study.source}.'
        )
    clock = Clock(step, study.timezone)
    midnight = -standard_offset(study.timezone)
    phase, share = most_common(target.instants[:OPENING] % seconds)
    # An airport reports the hour's rain a few minutes before the hour.
    is_early = settings.kind == "rain" and study.step and seconds == 3600 and phase > 45 * 60
    if not target.dated and own == seconds and share > 0.9 and not is_early:
        return clock, phase
    day_start = as_duration(target.day_start) if target.dated else settings.day_start or ZERO
    if seconds % SECONDS_A_DAY == 0:
        clock = replace(clock, dated=True, day_start=day_start)
    return clock, midnight + int(day_start.total_seconds())


def choose_grid(series: Sequence[Readings], clock: Clock, anchor: int, until: int | None) -> Grid:
    """From the first reading to the last step in which no further reading is due."""
    step = int(clock.step.total_seconds())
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
