"""Which of the leaps that quality control finds in a river's record prove to last."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverlens.clock import DAY, Clock
from riverlens.quality import Fault, State
from riverlens.quality.leaps import check_leaps
from riverlens.quality.limits import Limits
from riverlens.quality.movement import LONG_GAP, learn_movement
from riverlens.quality.surroundings import Surroundings
from riverlens.quality.verdicts import Verdicts
from riverlens.study import Kind

_MOST_TRIED = 40  # Of the largest changes. A jump that is lost among more does little harm.
_STRICTER = 4  # Than in a forecast, since hindsight sorts out the floods that are doubted.
_NEIGHBOURS = 12
_ABRUPT = 10  # Times the usual change among the neighbouring readings.
_STEADY = 20  # Times the largest change among the nearest readings.
_LEAST_FACTOR = 20  # Dams and dry creeks make smaller leaps by themselves.
_SHORTEST, _FEWEST_READINGS = DAY, 5
_SEASON = 90 * DAY
_CLEAR_AFTER_GAP = 4  # Times the usual range, since the season may have turned meanwhile.
_BACK = 0.3  # Of a leap: how nearly a later one undoes it.
_LEAST_KEPT = 0.6  # Of a leap, in the median of the season after it.


@dataclass(frozen=True)
class Jump:
    """A lasting leap between two positions of a series. The value `divide` parts its sides."""

    before: int
    after: int
    divide: float | None


def find_jumps(values: np.ndarray, kind: Kind, clock: Clock) -> list[Jump]:
    """Changes of unit, and leaps after which the river stays where it has never been."""
    if np.count_nonzero(~np.isnan(values)) < 2 * _FEWEST_READINGS:
        return []
    verdicts = _verdicts(values, kind, clock)
    # A change of unit multiplies a record, and a change of datum adds to it.
    scales = (True, False) if kind == "level" else (True,)
    jumps = {
        jump.after: jump
        for multiplies in scales
        for jump in _lasting(values, verdicts, clock.step, multiplies=multiplies)
    }
    return [jumps[row] for row in sorted(jumps)]


def _lasting(
    values: np.ndarray, verdicts: Verdicts, step: pd.Timedelta, *, multiplies: bool
) -> Iterator[Jump]:
    """The abrupt leaps, in the values or their logarithms, after which the river stays away."""
    rows = np.flatnonzero(values > 0 if multiplies else ~np.isnan(values))
    heights = np.log(values[rows]) if multiplies else values[rows]
    changes = np.diff(heights, prepend=heights[:1])
    gaps = np.diff(rows, prepend=rows[:1])
    is_rescaled = np.diff(verdicts.cause[rows] == Fault.UNIT, prepend=False)
    is_flagged = np.diff(verdicts.state[rows], prepend=State.OK) != 0
    # Quality control must allow for a flood within a gap, which hindsight need not.
    is_leap = is_flagged | is_rescaled | (gaps > 1)
    abrupt = _abrupt_changes(changes, np.log(_LEAST_FACTOR) if multiplies else 0)
    season = max(_SEASON // step, 30)
    for leap in abrupt[is_leap[abrupt]].tolist():
        size = changes[leap]
        backs = abrupt[np.abs(changes[abrupt] / size + 1) < _BACK]
        start = backs[backs < leap].max(initial=0)
        stop = backs[backs > leap].min(initial=len(heights))
        before, after = heights[start:leap], heights[leap:stop]
        if min(len(before), len(after)) < max(_SHORTEST // step, _FEWEST_READINGS):
            continue
        shift, spreads = _shift_and_spreads(before[-season:], after[:season])
        # A gauge that rests at one value has dropped out, which is another fault.
        if min(spreads) == 0 or shift / size < _LEAST_KEPT:
            continue
        shorter = slice(start, leap) if len(before) < len(after) else slice(leap, stop)
        follows_long_gap = gaps[leap] * step > LONG_GAP
        is_clear = abs(size) > max(spreads) * (_CLEAR_AFTER_GAP if follows_long_gap else 1)
        is_new = is_clear and _is_unheard_of(heights, shorter)
        low, high = (before, after) if size > 0 else (after, before)
        top, bottom = low.max(), np.quantile(high, 0.001)
        is_parted = is_new and bottom - top > abs(size) / 4
        if multiplies and size > 0:  # So does a dry creek that starts to run, but not steadily.
            is_new = is_parted and _is_steady(changes, leap)
        if is_new or is_rescaled[leap]:
            middle = np.exp((top + bottom) / 2) if multiplies else (top + bottom) / 2
            yield Jump(rows[leap - 1], rows[leap], float(middle) if is_parted else None)


def _shift_and_spreads(*sides: np.ndarray) -> tuple[float, np.ndarray]:
    """The change of the median from one side of a leap to the other, and each side's range."""
    low, median, high = np.transpose([np.quantile(side, [0.1, 0.5, 0.9]) for side in sides])
    return np.diff(median).item(), high - low


def _abrupt_changes(changes: np.ndarray, least: float) -> np.ndarray:
    """The places of the largest changes, if they dwarf those around them."""
    sizes = np.abs(changes)

    def is_abrupt(place: int) -> bool:
        around = sizes[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS + 1]
        return bool(sizes[place] > max(_ABRUPT * np.quantile(around, 0.75), least))

    return np.array(sorted(filter(is_abrupt, np.argsort(sizes)[-_MOST_TRIED:])), int)


def _is_steady(changes: np.ndarray, place: int) -> bool:
    """Whether the river hardly moves on either side of a leap."""
    around = np.abs(changes[place - _FEWEST_READINGS + 1 : place + _FEWEST_READINGS])
    return bool(np.sort(around)[-2] < changes[place] / _STEADY)


def _is_unheard_of(heights: np.ndarray, stretch: slice) -> bool:
    lowest, highest = np.quantile(np.delete(heights, stretch), [0.01, 0.99])
    return not lowest <= np.median(heights[stretch]) <= highest


def _verdicts(values: np.ndarray, kind: Kind, clock: Clock) -> Verdicts:
    """The leap test of the gauge alone, by its whole record, so that a short one is judged too."""
    limits = {"river": Limits(kind=kind).with_range(values, clock.step)}
    around = Surroundings({"river": values}, limits, clock, len(values))
    learned = learn_movement("river", around)
    limits["river"] = replace(learned, rise=learned.rise / _STRICTER)
    verdicts = Verdicts.sound(len(values))
    check_leaps("river", around, verdicts)
    return verdicts
