"""Lags and sums on a regular clock, each computed from its own window and nothing else."""

import numpy as np


def shifted(values: np.ndarray, steps: int, fill: float = np.nan) -> np.ndarray:
    """The values as they were `steps` earlier; a negative count looks ahead, for targets only."""
    if steps == 0:
        return values
    result = np.full(len(values), fill, float)
    if steps > 0:
        result[steps:] = values[:-steps]
    else:
        result[:steps] = values[-steps:]
    return result


def window_sum(values: np.ndarray, steps: int) -> np.ndarray:
    """The sum of the last `steps` values, built from blocks that double in length.

    A running total would carry rounding from the distant past, and a live forecast from a short
    record would then differ from the hindcast.
    """
    total, block, length, covered = np.zeros(len(values)), values, 1, 0
    while length <= steps:
        if steps & length:
            total += shifted(block, covered, 0)
            covered += length
        block = block + shifted(block, length, 0)
        length *= 2
    return total


def window_mean(values: np.ndarray, steps: int) -> np.ndarray:
    """The mean of those of the last `steps` values that are present, if at least half are."""
    present = ~np.isnan(values)
    count = window_sum(present.astype(float), steps)
    total = window_sum(np.where(present, values, 0), steps)
    return np.divide(total, count, out=np.full(len(values), np.nan), where=2 * count >= steps)
