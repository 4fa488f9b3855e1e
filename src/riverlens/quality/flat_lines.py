"""The flat-line test: a reading that stays the same while the river should be moving."""

from dataclasses import replace

import numpy as np

from riverlens.clock import HOUR
from riverlens.numerics.windows import run_lengths, shifted
from riverlens.quality.limits import Limits, quantile
from riverlens.quality.surroundings import Surroundings
from riverlens.quality.verdicts import Fault, Verdicts

# Two equal readings are a common crest.
_LEAST_REPEATS = 2
_LEAST_REST = 0.04
# A rest is suspect beyond this multiple of the usual one, and rejected beyond a multiple of that.
_USUAL_QUANTILE, _MARGIN, _TO_REJECT = 0.995, 1.5, 2.0
_HALF_LIFE, _SHORTEST_REJECTED = 3 * HOUR, 4 * HOUR


def _rests(name: str, around: Surroundings) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that repeat a reading, how often each does, and the movement missed until then."""
    readings, limits = around.readings[name], around.limits[name]
    repeats = run_lengths((readings == shifted(readings, 1)) & (readings > limits.base))
    rows = np.flatnonzero(repeats)
    from_itself, outside = around.expected(name)
    repeats, value = repeats[rows], readings[rows]
    unseen = limits.height(value + limits.resolution) - limits.height(value)
    # The movement that the gauge had when it stopped would have died down within some hours.
    momentum = from_itself[rows - repeats + 1] * 0.5 ** (
        (repeats - 1) / around.steps(_HALF_LIFE, 2)
    )
    total = np.cumsum(np.append(0, np.maximum(momentum + outside[rows] - unseen, 0)))
    places = np.arange(1, len(rows) + 1)
    return rows, repeats, total[places] - total[places - repeats]


def learn_rest(name: str, around: Surroundings) -> Limits:
    rows, repeats, missed = _rests(name, around)
    ends = np.diff(rows, append=-1) != 1
    rests = np.sort(missed[ends & (repeats >= _LEAST_REPEATS)])
    # The few longest may be faults themselves.
    usual = quantile(rests[:-2], _USUAL_QUANTILE)
    return replace(around.limits[name], rest=max(_MARGIN * usual, _LEAST_REST))


def check_flat_lines(name: str, around: Surroundings, verdicts: Verdicts) -> None:
    limits, heights = around.limits[name], around.heights(name)
    rows, repeats, missed = _rests(name, around)
    is_suspect = (missed > limits.rest) & (repeats >= _LEAST_REPEATS)
    is_rejected = (missed > _TO_REJECT * limits.rest) & (
        repeats >= around.steps(_SHORTEST_REJECTED, 4)
    )
    starts = rows - repeats
    for start in np.unique(starts[is_suspect]):
        rest = slice(*starts.searchsorted([start, start + 1]))
        was_rising = heights[start] - heights[max(start - 2, 0)] > limits.noise
        fault = Fault.CLIPPED if was_rising else Fault.FROZEN
        verdicts.flag(rows[rest][is_suspect[rest]], fault)
        if len(rejected := rows[rest][is_rejected[rest]]):
            verdicts.withhold(rejected, fault)
            verdicts.reject(slice(start + 1, rejected[0]), rejected[0], fault)
