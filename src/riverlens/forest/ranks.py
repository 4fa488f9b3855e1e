"""Replace each column by the ranks of its values, once, so that no node has to sort."""

from typing import NamedTuple

import numpy as np

from riverlens.forest.compiled import inlined, kernel
from riverlens.forest.trees import ABOVE_ALL
from riverlens.numerics.threads import thread_map

NO_RANK = 2**31 - 1
_CELLS_PER_TASK = 2**16


class Ranked(NamedTuple):
    """A table as ranks. A missing value ranks next above its column's highest."""

    ranks: np.ndarray  # features by rows
    levels: np.ndarray  # the value of each rank, column after column
    offsets: np.ndarray  # where each column's levels start
    common: np.ndarray  # a rank that many of a column's rows share, such as no rain; or NO_RANK


def rank_columns(X: np.ndarray, n_jobs: int | None) -> Ranked:
    """Rank every column of X."""
    n_rows, n_features = X.shape
    # The narrower they are, the more columns stay in the cache.
    ranks = np.empty((n_features, n_rows), np.uint16 if n_rows <= 2**16 else np.uint32)
    sizes = np.empty(n_features, np.int64)
    common = np.empty(n_features, np.uint32)
    width = _CELLS_PER_TASK // n_rows + 1

    def rank_some(first: int) -> np.ndarray:
        some = slice(first, first + width)
        columns = np.fmin(X[:, some].T, np.inf, order="C")  # NumPy sorts faster without NaN
        levels = np.empty(columns.shape)
        _rank(columns, columns.argsort(), ranks[some], levels, sizes[some], common[some])
        return levels[np.arange(n_rows) < sizes[some, None]]

    levels = thread_map(rank_some, range(0, n_features, width), n_jobs)
    return Ranked(ranks, np.concatenate(levels), np.append(0, sizes.cumsum()), common)


@inlined
def _tolerance(column: np.ndarray, order: np.ndarray, distinct: np.ndarray) -> float:
    """A tiny share of the spread of the distinct values, which one wild value cannot widen."""
    n = 0
    for row in order:
        if column[row] < np.inf and (n == 0 or column[row] > distinct[n - 1]):
            distinct[n] = column[row]
            n += 1
    return 1e-10 * distinct[3 * (n - 1) // 4] - 1e-10 * distinct[(n - 1) // 4] if n else 0.0


@kernel
def _rank(
    columns: np.ndarray,
    orders: np.ndarray,
    ranks: np.ndarray,
    levels: np.ndarray,
    sizes: np.ndarray,
    common: np.ndarray,
) -> None:
    """Values that differ only by rounding share a rank, whose level is the highest of them.

    Otherwise 0.1 + 0.2 and 0.3 mm of rain could be parted in one unit and not in another.
    """
    for j in range(len(columns)):
        column = columns[j]
        order = orders[j]
        tolerance = _tolerance(column, order, levels[j])
        rank = 0
        previous = column[order[0]]
        run = 0
        longest = len(order) // 8
        common[j] = NO_RANK
        for row in order:
            if column[row] - previous > tolerance + 2e-15 * abs(previous):
                rank += 1
                run = 0
            previous = column[row]
            run += 1
            ranks[j, row] = rank
            levels[j, rank] = previous
            if run > longest:
                common[j] = rank
                longest = run
        sizes[j] = rank + (previous < np.inf)


@inlined
def missing_rank(table: Ranked, feature: int) -> int:
    """The rank of NaN in a column."""
    return table.offsets[feature + 1] - table.offsets[feature]


@inlined
def threshold_between(table: Ranked, feature: int, below: int, above: int) -> float:
    """The threshold that parts two ranks.

    It lies a hair above halfway. Gauges read in even steps, so later values often fall exactly
    halfway, and rounding must not choose their side.
    """
    if above == missing_rank(table, feature):
        return ABOVE_ALL
    first = table.offsets[feature]
    low, high = table.levels[first + below], table.levels[first + above]
    threshold = low + (high / 2 - low / 2) * (1 + 1e-7)
    return threshold if threshold < high else low
