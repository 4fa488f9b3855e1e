"""Replace each column by the ranks of its values, once, so that no node has to sort."""

from typing import NamedTuple

import numpy as np

from riverlens.forest.compiled import inlined
from riverlens.forest.trees import ABOVE_ALL
from riverlens.threads import thread_map

NO_RANK = 2**31 - 1


class Ranked(NamedTuple):
    """A table as ranks. A missing value ranks next above its column's highest."""

    ranks: np.ndarray  # features by rows
    levels: np.ndarray  # the value of each rank, column after column
    offsets: np.ndarray  # where each column's levels start
    common: np.ndarray  # a rank that many of a column's rows share, such as no rain; or NO_RANK


def rank_columns(X: np.ndarray, n_jobs: int | None) -> Ranked:
    """Rank every column of X."""
    ranks = np.empty(X.shape[::-1], np.uint32)
    columns = thread_map(lambda j: _rank_column(X[:, j], ranks[j]), range(len(ranks)), n_jobs)
    levels, common = zip(*columns, strict=True)
    offsets = np.cumsum([0, *map(len, levels)], dtype=np.int64)
    return Ranked(ranks, np.concatenate(levels), offsets, np.array(common, np.uint32))


def _rank_column(column: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, int]:
    """Fill `ranks`, and return the column's levels and its common rank."""
    values, places = np.unique(column, return_inverse=True)
    values = values[~np.isnan(values)]
    ends_level = _differs_from_next(values)
    ranks[:] = np.concatenate([[0], np.cumsum(ends_level)])[places]
    counts = np.bincount(ranks)
    return values[ends_level], int(counts.argmax()) if counts.max() > len(ranks) / 8 else NO_RANK


def _differs_from_next(values: np.ndarray) -> np.ndarray:
    """Which sorted values differ from the next by more than rounding.

    0.1 + 0.2 and 0.3 mm of rain must share a rank, or a change of unit could change the trees.
    """
    if len(values) == 0:
        return np.zeros(0, bool)
    halves, quartile = values / 2, (len(values) - 1) / 4  # halves cannot overflow a difference
    spread = halves[int(3 * quartile)] - halves[int(quartile)]
    return np.diff(halves, append=np.inf) > 1e-10 * spread + 2e-15 * np.abs(halves)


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
