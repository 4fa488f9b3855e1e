"""Add a node's rows into bins, one for each value of a feature, in order and without sorting.

Rows that hold the column's common value are skipped: their bin is what the others leave of the
node's total. The other rows' ranks are mapped to bins in whichever of three ways is cheapest:

- ranks that lie close together are their own bins;
- a few ranks are each compared with all the others, a vector at a time;
- otherwise they are marked in a bitmap, and a rank's bin is the number of marks below it.

Some bins may stay empty. No two values share one, so the splits are exact.
"""

from typing import Any, NamedTuple

import numpy as np

from riverlens.forest.compiled import inlined
from riverlens.forest.lanes import (
    QUAD,
    WIDE,
    bits_unequal,
    count_bits,
    count_if_above,
    load,
    lowest_bit,
    spread,
    store,
)
from riverlens.forest.ranks import NO_RANK

WEIGHT, RESIDUAL, COUNT = 0, 1, 2  # the sums that a row adds to, as one vector


class Histogram(NamedTuple):
    """Working space for one tree."""

    row_sums: np.ndarray  # what each of the node's rows adds to its bin; then their total
    sums: np.ndarray  # of each bin, all zero between uses
    rank: np.ndarray  # of each listed row
    place: np.ndarray  # of each listed row among the node's rows
    slot: np.ndarray  # the bin of each listed row
    marks: np.ndarray  # the bitmap, all zero between uses
    words: np.ndarray  # for each word of the bitmap, a copy and the number of marks below it


def empty_bins(n_rows: int) -> Histogram:
    """Working space for a table of so many rows."""
    size = n_rows + 64  # vectors read past the end of a list
    n_words = n_rows // 64 + 1
    return Histogram(
        np.empty((size, QUAD)),
        np.zeros((size, QUAD)),
        np.empty(size, np.uint32),
        np.empty(size, np.uint32),
        np.empty(size, np.uint32),
        np.zeros(n_words, np.uint64),
        np.empty((n_words, 2), np.uint64),
    )


@inlined
def list_ranks(
    column: np.ndarray, common: int, rows: np.ndarray, bins: Histogram
) -> tuple[int, bool]:
    """List the rows' ranks, with the common one last and once. Return how many, and if it is in."""
    rank = bins.rank
    n_rows = len(rows)
    for i in range(n_rows):
        rank[i] = column[rows[i]]
    if common == NO_RANK or n_rows <= WIDE:  # in one vector of rows, skipping saves nothing
        return n_rows, False
    n = 0
    for first in range(0, n_rows, 64):  # a word of bits marks the rows to keep
        others = 0
        for part in range(0, 64, WIDE):
            others |= bits_unequal(load(rank, first + part), common) << part
        if n_rows - first < 64:
            others &= (1 << (n_rows - first)) - 1
        while others:
            place = np.uint64(first + lowest_bit(others))
            rank[np.uint64(n)], bins.place[np.uint64(n)] = rank[place], place
            n = n + 1
            others = others & (others - 1)
    rank[n] = common
    return n + (n < n_rows), n < n_rows


@inlined
def rank_range(bins: Histogram, n: int) -> tuple[int, int]:
    """The lowest and highest of the listed ranks."""
    low = high = bins.rank[0]
    for i in range(n):
        low, high = min(low, bins.rank[i]), max(high, bins.rank[i])
    return int(np.int64(low)), int(np.int64(high))


@inlined
def _slots_by_comparing(bins: Histogram, n: int) -> None:
    for first in range(0, n, WIDE):
        ranks = load(bins.rank, first)
        below = spread(np.uint32(0))
        for i in range(n):
            below = count_if_above(below, ranks, bins.rank[i])
        store(bins.slot, first, below)


@inlined
def _slots_by_marking(bins: Histogram, n: int, low: int, high: int) -> int:
    one = np.uint64(1)
    six = np.uint64(6)
    last_six = np.uint64(63)
    for i in range(n):
        bins.marks[bins.rank[i] >> six] |= one << (bins.rank[i] & last_six)
    n_marks = 0
    for word in range(low >> 6, (high >> 6) + 1):
        marks = bins.marks[word]
        bins.marks[word] = 0
        bins.words[word, 0], bins.words[word, 1] = marks, n_marks
        n_marks += count_bits(marks)
    for i in range(n):
        at = bins.rank[i] >> six
        lower_bits = (one << (bins.rank[i] & last_six)) - one
        bins.slot[i] = np.int64(bins.words[at, 1]) + count_bits(bins.words[at, 0] & lower_bits)
    return n_marks


@inlined
def assign_slots(bins: Histogram, n: int, low: int, high: int) -> int:
    """Give each listed row its bin, and return the number of bins. The last is never empty."""
    if n > WIDE and high - low < 2 * n:
        for i in range(n):
            bins.slot[i] = bins.rank[i] - low
        return high - low + 1
    if n * n > 48 * n + (high - low) // 6:  # the two ways' costs, as measured
        return _slots_by_marking(bins, n, low, high)
    _slots_by_comparing(bins, n)
    last = bins.slot[0]
    for i in range(n):
        last = max(last, bins.slot[i])
    return last + 1


@inlined
def _entry(array: np.ndarray | None, i: int) -> int:
    return i if array is None else array[np.uint64(i)]


@inlined
def _four(array: np.ndarray | None, i: int) -> tuple:
    return _entry(array, i), _entry(array, i + 1), _entry(array, i + 2), _entry(array, i + 3)


@inlined
def _add_row(bins: Histogram, slot: int, place: int) -> Any:
    row = load(bins.row_sums, QUAD * place)
    store(bins.sums, QUAD * slot, load(bins.sums, QUAD * slot) + row)
    return row


@inlined
def _add_rows(bins: Histogram, places: np.ndarray | None, n: int) -> Any:
    """Bin the first `n` listed rows, and return their total. No `places` means all, in order."""
    total = spread(0.0)
    # Reading four rows' bins before writing any lets the processor overlap the writes.
    for first in range(0, n - 3, 4):
        slot = _four(bins.slot, first)
        place = _four(places, first)
        pair = _add_row(bins, slot[0], place[0]) + _add_row(bins, slot[1], place[1])
        other = _add_row(bins, slot[2], place[2]) + _add_row(bins, slot[3], place[3])
        total = total + (pair + other)
    for i in range(n & -4, n):
        total = total + _add_row(bins, _entry(bins.slot, i), _entry(places, i))
    return total


@inlined
def fill_bins(bins: Histogram, n: int, has_common: bool, n_rows: int) -> None:
    """Fill the empty bins from the `n` listed ranks of a node with `n_rows`."""
    if has_common:
        rest = load(bins.row_sums, QUAD * n_rows) - _add_rows(bins, bins.place, n - 1)
        store(bins.sums, QUAD * bins.slot[n - 1], rest)
    else:
        _add_rows(bins, None, n)


@inlined
def clear_bin(bins: Histogram, slot: int) -> None:
    """Empty a bin for the next feature."""
    store(bins.sums, QUAD * slot, 0.0)


@inlined
def ranks_around(bins: Histogram, n: int, slot: int) -> tuple[int, int]:
    """The highest listed rank in the bins up to `slot`, and the lowest in those after it."""
    below = np.uint32(0)
    above = np.uint32(NO_RANK)
    last = np.uint32(slot)
    for i in range(n):
        on_right = np.uint32(np.int32(last - bins.slot[i]) >> 31)  # a mask, so the loop vectorises
        below = max(below, np.uint32(bins.rank[i] & ~on_right))
        above = min(above, np.uint32(bins.rank[i] | ~on_right))
    return int(np.int64(below)), int(np.int64(above))
