"""Add a node's rows into bins, one for each value of a feature, in order and without sorting.

Rows that hold the column's common value are skipped: their bin is what the others leave of the
node's total. The other rows' ranks are mapped to bins in whichever of three ways is cheapest:

- ranks that lie close together are their own bins;
- a few ranks are each compared with all the others, a vector at a time;
- otherwise they are marked in a bitmap, and a rank's bin is the number of marks below it.

Some bins may stay empty. No two values share one, so the splits are exact.
"""

from typing import NamedTuple

import numpy as np

from riverlens.forest.compiled import inlined
from riverlens.forest.lanes import QUAD, WIDE, count_bits, count_if_above, load, spread, store
from riverlens.forest.ranks import NO_RANK

WEIGHT, RESIDUAL, COUNT = 0, 1, 2  # the sums that a row adds to, as one vector


class Bins(NamedTuple):
    """Working space for one tree."""

    row_sums: np.ndarray  # what each of the node's rows adds to its bin; then their total
    sums: np.ndarray  # of each bin
    rank: np.ndarray  # of each listed row
    place: np.ndarray  # of each listed row among the node's rows
    slot: np.ndarray  # the bin of each listed row
    marks: np.ndarray  # the bitmap, all zero between uses
    words: np.ndarray  # for each word of the bitmap, a copy and the number of marks below it


def empty_bins(n_rows: int) -> Bins:
    """Working space for a table of so many rows."""
    size, n_words = n_rows + 1 + WIDE, n_rows // 64 + 1
    return Bins(
        np.empty((size, QUAD)),
        np.empty((size, QUAD)),
        np.empty(size, np.uint32),
        np.empty(size, np.uint32),
        np.empty(size, np.uint32),
        np.zeros(n_words, np.uint64),
        np.empty((n_words, 2), np.uint64),
    )


@inlined
def list_ranks(column: np.ndarray, common: int, rows: np.ndarray, bins: Bins) -> tuple[int, bool]:
    """List the rows' ranks, with the common one last and once. Return how many, and if it is in."""
    if common == NO_RANK:
        for i in range(len(rows)):
            bins.rank[i] = column[rows[i]]
        return len(rows), False
    n = 0
    for i in range(len(rows)):
        rank = column[rows[i]]
        bins.rank[np.uint64(n)], bins.place[np.uint64(n)] = rank, i
        n += rank != common
    bins.rank[n] = common
    return n + (n < len(rows)), n < len(rows)


@inlined
def rank_range(bins: Bins, n: int) -> tuple[int, int]:
    """The lowest and highest of the listed ranks."""
    low = high = bins.rank[0]
    for i in range(n):
        low, high = min(low, bins.rank[i]), max(high, bins.rank[i])
    return int(np.int64(low)), int(np.int64(high))


@inlined
def _slots_by_comparing(bins: Bins, n: int) -> None:
    for first in range(0, n, WIDE):
        ranks, below = load(bins.rank, first), spread(np.uint32(0))
        for i in range(n):
            below = count_if_above(below, ranks, bins.rank[i])
        store(bins.slot, first, below)


@inlined
def _slots_by_marking(bins: Bins, n: int, low: int, high: int) -> int:
    one, six, last_six = np.uint64(1), np.uint64(6), np.uint64(63)
    for i in range(n):
        bins.marks[bins.rank[i] >> six] |= one << (bins.rank[i] & last_six)
    n_marks = 0
    for word in range(low >> 6, (high >> 6) + 1):
        marks, bins.marks[word] = bins.marks[word], 0
        bins.words[word, 0], bins.words[word, 1] = marks, n_marks
        n_marks += count_bits(marks)
    for i in range(n):
        at, lower_bits = bins.rank[i] >> six, (one << (bins.rank[i] & last_six)) - one
        bins.slot[i] = np.int64(bins.words[at, 1]) + count_bits(bins.words[at, 0] & lower_bits)
    return n_marks


@inlined
def assign_slots(bins: Bins, n: int, low: int, high: int) -> int:
    """Give each listed row its bin, and return the number of bins. The last is never empty."""
    if high - low < 2 * n:
        for i in range(n):
            bins.slot[i] = bins.rank[i] - low
        return high - low + 1
    if n * n > 48 * n + (high - low) // 6:
        return _slots_by_marking(bins, n, low, high)
    _slots_by_comparing(bins, n)
    last = bins.slot[0]
    for i in range(n):
        last = max(last, bins.slot[i])
    return last + 1


@inlined
def fill_bins(bins: Bins, n_bins: int, n: int, has_common: bool, n_rows: int) -> None:
    """Add the `n` listed rows of a node with `n_rows` into their bins."""
    for slot in range(n_bins):
        store(bins.sums, QUAD * slot, 0.0)
    if not has_common:
        for i in range(n):
            at = QUAD * bins.slot[i]
            store(bins.sums, at, load(bins.sums, at) + load(bins.row_sums, QUAD * i))
        return
    rest = load(bins.row_sums, QUAD * n_rows)
    for i in range(n - 1):
        at, row = QUAD * bins.slot[i], load(bins.row_sums, QUAD * bins.place[i])
        store(bins.sums, at, load(bins.sums, at) + row)
        rest = rest - row
    store(bins.sums, QUAD * bins.slot[n - 1], rest)


@inlined
def ranks_around(bins: Bins, n: int, slot: int) -> tuple[int, int]:
    """The highest listed rank in the bins up to `slot`, and the lowest in those after it."""
    lowest, highest, last = np.uint32(0), np.uint32(NO_RANK), np.uint32(slot)
    below, above = lowest, highest
    for i in range(n):
        rank, is_left = bins.rank[i], bins.slot[i] <= last
        below = max(below, rank if is_left else lowest)
        above = min(above, highest if is_left else rank)
    return int(np.int64(below)), int(np.int64(above))
