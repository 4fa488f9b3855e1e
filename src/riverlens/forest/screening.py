"""On a wide table, bound every feature's best score at once, so that few need be tried.

Trying a feature costs a trip to memory and a chain of short loops. Here 16 features share each
instruction: every cut is compared with every row, in float32. That is more arithmetic, but in a
small node, or on features with few values, it is far quicker. The bounds allow for the rounding, so
the trees are the same with and without them.
"""

from typing import Any, NamedTuple

import numpy as np

from riverlens.forest.bins import COUNT, RESIDUAL, WEIGHT
from riverlens.forest.compiled import inlined
from riverlens.forest.lanes import (
    WIDE,
    add_unless_above,
    at_least,
    bits_unequal,
    load,
    load_as_floats,
    prefetch,
    spread,
    store,
)
from riverlens.forest.ranks import Ranked

LEAST_FEATURES = 1000
_MISSING = 2**16 - 1  # above every rank
_AHEAD = 4 * WIDE
_ROUNDING = 2.0**-23
# In the time that one row takes against one cut, for one feature. As measured.
_TRY, _TRY_A_ROW = 3000, 120


class Screen(NamedTuple):
    """A table's ranks row by row, and working space for one tree."""

    ranks: np.ndarray  # rows by features, in 16 bits
    levels: np.ndarray  # for each block of 16 features, the most values that one has
    usual_levels: int
    rows: np.ndarray  # a block's ranks for the node's rows
    sums: np.ndarray  # what each of those rows adds
    cuts: np.ndarray  # every rank in turn, in all lanes
    bounds: np.ndarray  # of each feature's score

    def for_one_tree(self) -> "Screen":
        n_rows, n_features = self.ranks.shape
        return self._replace(
            rows=np.empty((n_rows + 1, WIDE), np.float32),
            sums=np.empty((n_rows + 1, 3), np.float32),
            bounds=np.empty(n_features, np.float32),
        )


def make_screen(table: Ranked) -> Screen | None:
    """A table's screen, or None if it would not gain. The kernel is then compiled without it."""
    n_features, n_rows = table.ranks.shape
    if n_features < LEAST_FEATURES or n_rows >= _MISSING:
        return None
    sizes = np.diff(table.offsets)
    firsts = np.arange(0, n_features, WIDE)
    narrow = table.ranks.astype(np.uint16)
    narrow[narrow == sizes.astype(np.uint16)[:, None]] = _MISSING
    ranks = np.zeros((n_rows, WIDE * len(firsts)), np.uint16)
    ranks[:, :n_features] = narrow.T
    levels = np.maximum.reduceat(sizes, firsts)
    none = np.empty(0, np.float32)
    cuts = np.repeat(np.arange(levels.max(), dtype=np.float32)[:, None], WIDE, axis=1)
    return Screen(ranks, levels, int(levels.mean()), none, none, cuts, none)


@inlined
def is_worth_screening(screen: Screen, n_rows: int, n_tried: int) -> bool:
    pairs = n_rows * min(n_rows, screen.usual_levels)
    return len(screen.bounds) * pairs < n_tried * (_TRY + _TRY_A_ROW * n_rows)


@inlined
def _gather(screen: Screen, block: int, rows: np.ndarray, row_sums: np.ndarray, size: float) -> int:
    """List the rows, scaled to sums of 1, with all that are lowest in every lane (dry) as one."""
    ranks = screen.ranks
    sums = screen.sums
    n = 1
    per_weight = 1 / row_sums[len(rows), WEIGHT]
    per_residual = 1 / size
    dry_weight = dry_residual = 0.0
    for i in range(len(rows)):
        place = np.int64(rows[i]) * ranks.shape[1] + WIDE * block
        row_ranks = load_as_floats(ranks, place)
        prefetch(ranks, place + _AHEAD)
        weight = row_sums[i, WEIGHT] * per_weight
        residual = row_sums[i, RESIDUAL] * per_residual
        store(screen.rows, WIDE * n, row_ranks)
        sums[n, WEIGHT], sums[n, RESIDUAL], sums[n, COUNT] = weight, residual, 1
        is_wet = bits_unequal(row_ranks, 0) != 0
        dry_weight += weight * (not is_wet)
        dry_residual += residual * (not is_wet)
        n += is_wet
    store(screen.rows, 0, 0)
    sums[0, WEIGHT], sums[0, RESIDUAL], sums[0, COUNT] = dry_weight, dry_residual, len(rows) + 1 - n
    return n


@inlined
def _add(side: tuple, ranks: Any, cut: Any, sums: np.ndarray, row: int) -> tuple:
    return (
        add_unless_above(side[0], ranks, cut, sums[row, WEIGHT]),
        add_unless_above(side[1], ranks, cut, sums[row, RESIDUAL]),
        add_unless_above(side[2], ranks, cut, sums[row, COUNT]),
    )


@inlined
def _bound(side: tuple, n_rows: int, least_rows: int) -> Any:
    """An upper bound on the score of a cut with these left sums, or 0 if a leaf is too small."""
    weight, residual, count = side
    error = (n_rows + 4) * _ROUNDING
    zero = spread(np.float32(0))
    size = at_least(residual, zero - residual) + error
    balance = at_least(weight - error, 1e-15) * at_least(zero - weight + (1 - error), 1e-15)
    fits_left = add_unless_above(zero, zero + least_rows, count, size * size / balance)
    return add_unless_above(zero, count, n_rows - least_rows, fits_left)


@inlined
def _either_way(side: tuple, missing: tuple, n_rows: int, least_rows: int) -> Any:
    bound = _bound(side, n_rows, least_rows)
    if bits_unequal(missing[2], 0):
        both = side[0] + missing[0], side[1] + missing[1], side[2] + missing[2]
        bound = at_least(bound, _bound(both, n_rows, least_rows))
    return bound


@inlined
def bound_scores(screen: Screen, rows: np.ndarray, row_sums: np.ndarray, least_rows: int) -> float:
    """Fill `bounds`, and return the factor that makes scores of them."""
    size = 0.0
    zero = spread(np.float32(0))
    n_rows = len(rows)
    for i in range(n_rows):
        size += abs(row_sums[i, RESIDUAL])
    for block in range(len(screen.levels)):
        n = _gather(screen, block, rows, row_sums, size)
        missing = zero, zero, zero
        for row in range(n):
            missing = _add(
                missing, zero + _MISSING, load(screen.rows, WIDE * row), screen.sums, row
            )
        n_cuts = min(n, screen.levels[block])
        best = zero
        cuts = screen.rows if n_cuts == n else screen.cuts
        for first in range(0, n_cuts, 2):  # two at a time, so that neither waits for its sums
            cut = load(cuts, WIDE * first)
            other_cut = load(cuts, WIDE * min(first + 1, n_cuts - 1))
            side = other = zero, zero, zero
            for row in range(n):
                ranks = load(screen.rows, WIDE * row)
                side = _add(side, ranks, cut, screen.sums, row)
                other = _add(other, ranks, other_cut, screen.sums, row)
            best = at_least(best, _either_way(side, missing, n_rows, least_rows))
            best = at_least(best, _either_way(other, missing, n_rows, least_rows))
        store(screen.bounds, WIDE * block, best)
    return (size / row_sums[n_rows, WEIGHT]) ** 2 * (1 + 16 * _ROUNDING)
