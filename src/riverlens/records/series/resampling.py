"""Readings onto the study's clock. A step takes what was logged after its start, up to its end."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riverlens.clock import duration_words, format_duration
from riverlens.records.request import SECONDS_A_DAY, Request, as_duration
from riverlens.records.series.readings import Readings, gaps_before

_LONGEST_SILENCE = 90 * SECONDS_A_DAY


@dataclass(frozen=True)
class TimeGrid:
    """The ends of `count` steps, in seconds."""

    first: int
    step: int
    count: int

    @property
    def times(self) -> np.ndarray:
        return self.ends(np.arange(self.count))

    def slot_of(self, instants: np.ndarray) -> np.ndarray:
        return -((self.first - instants) // self.step)

    def ends(self, slots: np.ndarray | int) -> Any:
        return self.first + slots * self.step


def resample(readings: Readings, grid: TimeGrid, request: Request) -> np.ndarray:
    if len(readings.instants) and readings.instants[-1] > (end := grid.ends(grid.count - 1)):
        readings = readings.take(readings.instants <= end)
    if not len(readings.instants):
        return np.full(grid.count, np.nan)
    fills_grid = readings.instants[0] == grid.first and len(readings.values) == grid.count
    if fills_grid and readings.spacing == readings.steps[0] == grid.step:
        return readings.values
    values = np.full(grid.count, np.nan)
    slots = grid.slot_of(readings.instants)
    if readings.tips:
        return _sum_tips(readings, slots, grid, request)
    on_time = readings.instants == grid.ends(slots)
    if on_time.all() and (readings.steps == grid.step).all():
        values[slots] = readings.values
        return values
    steps = np.where(readings.steps > 0, readings.steps, grid.step)
    request.note(
        "info",
        "stamped between steps, and counted in the step that ends next",
        readings.instants[~on_time & (steps >= grid.step)],
    )
    firsts = np.flatnonzero(np.diff(slots, prepend=-1))
    lasts = np.r_[firsts[1:], len(slots)] - 1
    if request.settings.kind == "rain":
        values[slots[firsts]] = _sum_whole_steps(readings, steps, firsts, lasts, grid, request)
    else:
        values[slots[firsts]] = _combine(readings.values, steps < grid.step, firsts, lasts, request)
    if (steps > grid.step).any():
        _bridge(values, readings.take(lasts), slots[lasts], grid, request)
    return values


def _combine(
    values: np.ndarray, finer: np.ndarray, firsts: np.ndarray, lasts: np.ndarray, request: Request
) -> np.ndarray:
    how = request.settings.aggregate
    if how == "max":
        return np.maximum.reduceat(values, firsts)
    means = np.add.reduceat(values, firsts) / (lasts - firsts + 1)
    # In a record at the clock's own step, a stray extra reading must not blur the regular one.
    return np.where(how == "mean" or (how is None and finer[lasts]), means, values[lasts])


def _sum_whole_steps(
    readings: Readings,
    steps: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    grid: TimeGrid,
    request: Request,
) -> np.ndarray:
    """Each step's rain, or NaN if a reading that was due within it is not there."""
    instants = readings.instants
    ends = grid.ends(grid.slot_of(instants))
    one_lost_before = (gaps_before(instants) > 1.5 * steps) & (instants - steps > ends - grid.step)
    partial = np.logical_or.reduceat(one_lost_before, firsts) | (instants + steps <= ends)[lasts]
    reason = "some of the step's readings are missing"
    if partial.mean() > 0.5 and len(partial) > 10:
        reason += " (if rows are logged only when it rains, add tips = true)"
    request.note("masked", reason, ends[lasts][partial])
    return np.where(partial, np.nan, np.add.reduceat(readings.values, firsts))


def _bridge(
    values: np.ndarray, readings: Readings, slots: np.ndarray, grid: TimeGrid, request: Request
) -> None:
    """Fill the steps until the next reading of a coarser record is due.

    Spreading a total over the time in which it fell would show rain before it is known.
    """
    every = np.arange(slots[0], grid.count)
    latest = np.searchsorted(slots, every, "right") - 1
    waiting = grid.ends(every) < (readings.instants + readings.steps)[latest]
    waiting &= every > slots[latest]
    coarsest = as_duration(readings.steps.max())
    words = duration_words(coarsest)
    if request.settings.kind == "rain":
        values[every[waiting]] = 0
        request.tell(
            f"logged every {words}, so each total is put in the step in which it "
            f'becomes known; step = "{format_duration(coarsest)}" would avoid that',
            "suspect",
        )
    else:
        values[every[waiting]] = readings.values[latest[waiting]]
        request.tell(f"logged every {words}; each reading stands until the next")


def _sum_tips(log: Readings, slots: np.ndarray, grid: TimeGrid, request: Request) -> np.ndarray:
    """A log cannot mark its gaps, and no later row may tell whether it is still alive."""
    silence = request.settings.max_silence
    longest = _LONGEST_SILENCE if silence is None else silence.total_seconds()
    totals = np.bincount(slots, log.values, grid.count).round(9)
    ends = grid.times
    latest = np.searchsorted(log.instants, ends, "right") - 1
    started = latest >= 0
    expired = started & (ends - grid.step - log.instants[latest] >= longest)
    alive = started & ~expired & ~np.isnan(log.values[latest])
    request.note("masked", "no row in the log for longer than max_silence", ends[expired])
    after_last_row = alive & (ends - grid.step >= log.instants[-1])
    request.note("suspect", "after the log's last row; taken as dry", ends[after_last_row])
    return np.where(alive, totals, np.nan)
