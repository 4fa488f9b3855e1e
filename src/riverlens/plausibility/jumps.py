"""Which of the leaps that quality control finds in a river's record prove to last."""

from dataclasses import dataclass

import numpy as np

from riverlens.clock import DAY, Clock
from riverlens.quality import Fault, State
from riverlens.quality.leaps import check_leaps, learn_leaps
from riverlens.quality.limits import Limits
from riverlens.quality.surroundings import Surroundings
from riverlens.quality.verdicts import Verdicts
from riverlens.study import Kind

_LEAST_FACTOR = 20  # Dams and dry creeks make smaller leaps by themselves.
_SHORTEST, _FEWEST_READINGS = DAY, 5
_SEASON, _LONG_GAP = 90 * DAY, 7 * DAY
_CLEAR, _CLEAR_AFTER_GAP = 2, 12  # Times the usual range on either side.
_MOST_IN_BETWEEN = 0.02


@dataclass(frozen=True)
class Jump:
    """Between two positions of a series. `divide` is a value that parts its two sides."""

    before: int
    after: int
    divide: float | None


def find_jumps(values: np.ndarray, kind: Kind, clock: Clock) -> list[Jump]:
    """Changes of unit, and leaps after which the river keeps clear of where it was."""
    rows = np.flatnonzero(values > 0 if kind == "flow" else ~np.isnan(values))
    fewest = max(_SHORTEST // clock.step, _FEWEST_READINGS)
    if len(rows) < 2 * fewest:
        return []
    verdicts = _verdicts(values, kind, clock)
    heights = np.log(values[rows]) if kind == "flow" else values[rows]
    is_rescaled = verdicts.cause[rows] == Fault.UNIT
    # Quality control can say nothing of a leap across a long gap.
    follows_gap = np.diff(rows, prepend=rows[0]) > _LONG_GAP // clock.step
    is_doubted = verdicts.state[rows] != State.OK
    season, jumps = max(_SEASON // clock.step, fewest), []
    for place in np.flatnonzero(np.diff(is_doubted, prepend=False) | follows_gap).tolist():
        old, new = heights[max(place - 1, 0)], heights[place]
        size, middle = abs(new - old), (old + new) / 2
        if kind == "flow" and size < np.log(_LEAST_FACTOR):
            continue
        before, after = _sides(heights, place, middle)
        # A gauge that rests at one value has dropped out, which is another fault.
        if min(len(before), len(after)) < fewest or min(np.ptp(before), np.ptp(after)) == 0:
            continue
        spread = max(_usual_range(before[-season:]), _usual_range(after[:season]))
        in_between = np.mean(np.abs(heights - middle) < size / 8)
        least = spread * (_CLEAR_AFTER_GAP if follows_gap[place] else _CLEAR)
        is_apart = in_between < _MOST_IN_BETWEEN and size > least
        if is_apart or is_rescaled[place - 1] != is_rescaled[place]:
            divide = float(np.exp(middle) if kind == "flow" else middle)
            jumps.append(Jump(rows[place - 1], rows[place], None if in_between else divide))
    return jumps


def _sides(heights: np.ndarray, place: int, middle: float) -> tuple[np.ndarray, np.ndarray]:
    """The readings before and after a leap, as far as the river keeps to that side of it."""
    crossings = np.flatnonzero(np.diff(heights > middle)) + 1
    start = crossings[crossings < place].max(initial=0)
    stop = crossings[crossings > place].min(initial=len(heights))
    return heights[start:place], heights[place:stop]


def _usual_range(heights: np.ndarray) -> float:
    return float(np.ptp(np.quantile(heights, [0.1, 0.9])))


def _verdicts(values: np.ndarray, kind: Kind, clock: Clock) -> Verdicts:
    """The gauge alone, by limits from its whole record, so that a short one is judged too."""
    limits = {"river": Limits(kind=kind).with_range(values, clock.step)}
    around = Surroundings({"river": values}, limits, clock, len(values))
    limits["river"] = learn_leaps("river", around)
    verdicts = Verdicts.sound(len(values))
    check_leaps("river", around, verdicts)
    return verdicts
