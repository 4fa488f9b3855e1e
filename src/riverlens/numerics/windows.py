"""Lags and sums on a regular clock, each computed from its own window and nothing else."""

import numpy as np
import pandas as pd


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
    size = len(values)
    total = np.zeros(size)
    block = np.array(values, float)
    length = 1
    covered = 0
    spare = np.empty(size)
    while length <= steps and covered < size:
        if steps & length:
            total[covered:] += block[: size - covered]
            covered += length
        if 2 * length <= steps and length < size:
            spare[:length] = block[:length]
            np.add(block[length:], block[:-length], out=spare[length:])
            block, spare = spare, block
        length *= 2
    return total


def window_mean(values: np.ndarray, steps: int) -> np.ndarray:
    """The mean of those of the last `steps` values that are present, if at least half are."""
    missing = np.isnan(values)
    # Whole numbers do not round, so here a running total is exact.
    running = np.cumsum(~missing, dtype=np.int32)
    count = running.copy()
    count[steps:] -= running[: max(len(values) - steps, 0)]
    total = window_sum(np.where(missing, 0, values), steps)
    return np.divide(total, count, out=np.full(len(values), np.nan), where=2 * count >= steps)


def window_max(values: np.ndarray, steps: int) -> np.ndarray:
    """The highest of those of the last `steps` values that are present."""
    highest = values
    covered = 1
    while covered < steps:
        reach = min(covered, steps - covered)
        highest = np.fmax(highest, shifted(highest, reach))
        covered = covered + reach
    return highest


def highest_ahead(observed: pd.Series, steps: int) -> np.ndarray:
    """The highest of the `steps` values after each, if half are there. With none, the value."""
    highest = observed.rolling(max(steps, 1), min_periods=max(-(-steps // 2), 1)).max()
    return shifted(highest.to_numpy(), -steps)


def run_lengths(marked: np.ndarray) -> np.ndarray:
    """How many marks in a row end at each place."""
    places = np.arange(len(marked), dtype=np.int32)
    return places - np.maximum.accumulate(np.where(marked, -1, places))


def held(values: np.ndarray, ages: np.ndarray, most: int) -> np.ndarray:
    """The value of `ages` steps before each place, or NaN where that is more than `most`."""
    return np.where(ages <= most, values[np.maximum(np.arange(len(ages)) - ages, 0)], np.nan)


def mean_of(columns: list[np.ndarray], count: int) -> np.ndarray:
    """The mean of those columns that have a value in each of `count` rows, or NaN."""
    total, present = np.zeros((2, count))
    for column in columns:
        total += np.nan_to_num(column)
        present += ~np.isnan(column)
    return total / np.where(present, present, np.nan)
