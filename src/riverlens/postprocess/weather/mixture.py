"""The quantiles of a weighted mixture of forecast distributions."""

import math

import numpy as np

from riverlens.compiling import compiled
from riverlens.postprocess.distribution import KNOTS, SCORES

_HALVINGS = 9


def mixed_knots(knots: np.ndarray, owners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A row of knots for each owner, from those of its components. Owners count from 0."""
    order = np.argsort(owners, kind="stable")
    starts = owners[order].searchsorted(np.arange(owners.max(initial=-1) + 2))
    return np.sort(_mix(knots[order], weights[order], starts, KNOTS, SCORES), axis=1)


@compiled()
def _mix(
    knots: np.ndarray, weights: np.ndarray, starts: np.ndarray, levels: np.ndarray, z: np.ndarray
) -> np.ndarray:
    mixed = np.empty((len(starts) - 1, len(levels)))
    for row in range(len(mixed)):
        own, shares = knots[starts[row] : starts[row + 1]], weights[starts[row] : starts[row + 1]]
        for place in range(len(levels)):
            level = levels[place]
            # A mixture's quantile lies between the lowest and the highest of its components'.
            low, high = own[:, place].min(), own[:, place].max()
            below, above = _chance(own, shares, z, low), _chance(own, shares, z, high)
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                chance = _chance(own, shares, z, middle)
                if chance < level:
                    low, below = middle, chance
                else:
                    high, above = middle, chance
            along = min(max((level - below) / max(above - below, 1e-12), 0.0), 1.0)
            mixed[row, place] = low + along * (high - low)
    return mixed


@compiled()
def _chance(knots: np.ndarray, weights: np.ndarray, z: np.ndarray, value: float) -> float:
    """That of a value below this one, with the knots joined as a `Distribution` joins them."""
    chance = total = 0.0
    for row in range(len(knots)):
        left = 0
        while left < len(z) - 2 and knots[row, left + 1] <= value:
            left += 1
        along = (value - knots[row, left]) / max(knots[row, left + 1] - knots[row, left], 1e-12)
        score = z[left] + along * (z[left + 1] - z[left])
        chance += weights[row] * math.erfc(-score / math.sqrt(2)) / 2
        total += weights[row]
    return chance / total
