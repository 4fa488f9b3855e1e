"""Lasting jumps: a change of unit multiplies a record, and a change of datum adds to it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.clock import DAY

_NEIGHBOURS = 12
_ABRUPT = 10  # Times the usual change among the neighbouring readings.
_LEAST_FACTOR = 20  # Dams and dry creeks make smaller leaps by themselves.
_UNIT_FACTORS = (28.3, 35.3, 86.4, 100, 1000)  # Between cfs, l/s, m3/s and ML/d; m, cm and mm.
_MOST_TRIED = 40
_SEASON, _LONG_GAP = 90 * DAY, 7 * DAY
_SHORTEST, _FEWEST_READINGS = DAY, 5


@dataclass(frozen=True)
class Jump:
    """Between two positions of a series. `divide` is a value that parts its two sides."""

    before: int
    after: int
    divide: float | None


def find_jumps(values: np.ndarray, step: pd.Timedelta, *, has_datum: bool) -> list[Jump]:
    """Jumps from one reading to the next that dwarf how the river moves on either side."""
    kinds = (True, False) if has_datum else (True,)
    jumps = {jump.after: jump for kind in kinds for jump in _jumps(values, step, multiplies=kind)}
    return [jumps[place] for place in sorted(jumps)]


def _jumps(values: np.ndarray, step: pd.Timedelta, *, multiplies: bool) -> Iterator[Jump]:
    places = np.flatnonzero(values > 0 if multiplies else ~np.isnan(values))
    if len(places) < 2 * _FEWEST_READINGS:
        return
    heights = np.log(values[places]) if multiplies else values[places]
    changes = np.diff(heights, prepend=heights[:1])
    leaps = _leaps(changes, np.log(_LEAST_FACTOR) if multiplies else 0)
    season, fewest = max(_SEASON // step, 30), max(_SHORTEST // step, _FEWEST_READINGS)
    for leap in map(int, leaps):
        size = float(changes[leap])
        backs = leaps[np.abs(changes[leaps] / size + 1) < 0.3]
        start = backs[backs < leap].max(initial=0)
        stop = backs[backs > leap].min(initial=len(heights))
        before, after = heights[start:leap], heights[leap:stop]
        if min(len(before), len(after)) < fewest:
            continue
        old, new = (np.quantile(s, [0.1, 0.5, 0.9]) for s in (before[-season:], after[:season]))
        spreads = np.ptp(old), np.ptp(new)
        # A gauge that rests at one value has dropped out, which is another fault.
        if min(spreads) == 0 or (new[1] - old[1]) / size < 0.6:
            continue
        side = slice(start, leap) if len(before) < len(after) else slice(leap, stop)
        lowest, highest = np.quantile(np.delete(heights, side), [0.01, 0.99])
        spans_gap = (places[leap] - places[leap - 1]) * step > _LONG_GAP
        is_unheard_of = not lowest <= np.median(heights[side]) <= highest
        is_unheard_of &= bool(abs(size) > max(spreads) * (4 if spans_gap else 1))
        low, high = (before, after) if size > 0 else (after, before)
        top, bottom = low.max(), np.quantile(high, 0.001)
        is_parted = is_unheard_of and bottom - top > abs(size) / 4
        if not multiplies:
            is_jump = is_unheard_of
        elif size < 0:
            is_jump = is_unheard_of or _is_near(-size, _UNIT_FACTORS)
        else:  # A dry creek that starts to run leaps like this too, but does not then hold steady.
            around = changes[leap - _FEWEST_READINGS + 1 : leap + _FEWEST_READINGS]
            is_steady = np.sort(np.abs(around))[-2] < size / 20
            is_jump = is_steady and (is_parted or _is_near(size, _UNIT_FACTORS))
        if is_jump:
            middle = np.exp((top + bottom) / 2) if multiplies else (top + bottom) / 2
            yield Jump(places[leap - 1], places[leap], float(middle) if is_parted else None)


def _is_near(log_factor: float, factors: tuple[float, ...]) -> bool:
    return bool(np.abs(log_factor - np.log(factors)).min() < 0.1)


def _leaps(changes: np.ndarray, least: float) -> np.ndarray:
    sizes = np.abs(changes)
    largest = np.argpartition(-sizes, min(_MOST_TRIED, len(sizes) - 1))[:_MOST_TRIED]

    def is_abrupt(place: int) -> bool:
        around = sizes[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS + 1]
        return bool(sizes[place] > max(_ABRUPT * np.quantile(around, 0.75), least))

    return np.array(sorted(filter(is_abrupt, largest)), int)
