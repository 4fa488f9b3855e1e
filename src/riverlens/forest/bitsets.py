"""Send 512 rows down a small tree at once, as one bit each.

Number a tree's leaves from left to right, and let R[k] be the rows that reach leaf k or a later
one. A split that parts the leaves from `first` up to `end` before leaf `middle` gives

    R[middle] = (R[first] & the rows that pass its threshold) | R[end]

and bit b of a row's leaf is the parity of R[k] over the multiples k of 2**b. Every split is
visited, so this beats a walk only on many small trees, which repay sorting the rows.
"""

from typing import NamedTuple

import numpy as np

from riverlens.forest.compiled import inlined, kernel
from riverlens.forest.lanes import load, spread, store
from riverlens.forest.walk import Nodes
from riverlens.numerics.threads import thread_map

_WORDS, _BITS = 32, 16  # of a set. Row r is bit r // 32 of word r % 32.
_ROWS = _WORDS * _BITS
_FIRST, _MIDDLE, _END = 0, 1, 2
_MOST_NODES = 2**16  # in a tree, so that its leaves are numbered in a word
_MOST_BLOCKS_A_TASK = 8
# In nanoseconds, as measured.
_PLAN_A_SPLIT, _VISIT_A_SPLIT, _SORT_A_CELL, _WALK_A_LEVEL = 100, 6, 35, 2


class SplitTests(NamedTuple):
    """The splits of all trees, parents first, and the distinct tests that they make."""

    offsets: np.ndarray  # where each tree's splits start. Its leaves start one later for each tree.
    leaves: np.ndarray  # each split's first, middle and end
    value: np.ndarray  # of each leaf
    test: np.ndarray  # of each split
    threshold: np.ndarray  # of each test, ascending within a column
    columns: np.ndarray  # twice the feature, plus one where NaN goes left; and the end of its tests


def are_bitsets_quicker(offsets: np.ndarray, n_rows: int, n_features: int) -> bool:
    """Whether bitsets beat a walk through the trees that start at `offsets`."""
    if n_rows < _ROWS or (sizes := np.diff(offsets)).max() > _MOST_NODES:
        return False
    a_split = _PLAN_A_SPLIT / n_rows + _VISIT_A_SPLIT / _ROWS
    a_row = a_split * sizes.sum() / 2 + _SORT_A_CELL * n_features
    return bool(a_row < _WALK_A_LEVEL * np.log2(sizes).sum())


def mean_by_bitsets(nodes: Nodes, X: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """The prediction for a table that `as_features` has checked, to the bit as a walk gives it."""
    plan = _plan(nodes, np.isnan(X).any(axis=0))
    total = np.zeros(-(-len(X) // _ROWS) * _ROWS)

    def add_up(start: int) -> None:
        passing = _empty_sets(
            min(len(plan.threshold), len(plan.columns) * _ROWS) + len(plan.columns)
        )
        reaching = _empty_sets(np.diff(plan.offsets).max() + 2)
        place = np.empty(len(plan.threshold), np.uint32)
        scratch = _empty_sets(2 * _BITS)
        for first in range(start, len(X), _ROWS)[:_MOST_BLOCKS_A_TASK]:
            block = np.fmin(X[first : first + _ROWS].T, np.inf, order="C")
            _fill_passing(plan, block, block.argsort(), passing, place)
            _add_leaves(plan, passing, place, reaching, scratch, total[first : first + _ROWS])

    thread_map(add_up, range(0, len(X), _ROWS * _MOST_BLOCKS_A_TASK), n_jobs)
    return total[: len(X)] / (len(plan.offsets) - 1)


def _empty_sets(count: int) -> np.ndarray:
    """Room for some sets of rows, each on one line of the processor's cache."""
    words = np.empty((count + 1) * _WORDS, np.uint16)
    start = -words.ctypes.data % (2 * _WORDS) // 2
    return words[start : start + count * _WORDS]


def _plan(nodes: Nodes, has_missing: np.ndarray) -> SplitTests:
    splits = np.flatnonzero(nodes.left >= 0)
    n_trees = len(nodes.offsets) - 1
    leaves = np.empty((len(splits), 3), np.uint16)
    value = np.empty(len(splits) + n_trees)
    _number_leaves(nodes, np.empty((2, np.diff(nodes.offsets).max()), np.int64), leaves, value)
    feature = nodes.feature[splits]
    threshold = nodes.threshold[splits]
    column = 2 * feature + (nodes.missing_left[splits] & has_missing[feature])
    order = column.astype(np.min_scalar_type(2 * len(has_missing))).argsort(kind="stable")
    counts = np.bincount(column)
    test = np.empty(len(splits), np.uint32)
    thresholds = [np.empty(0)]
    columns = []
    done = 0
    n_tests = 0
    for number in np.flatnonzero(counts):
        in_column = order[done : done + counts[number]]
        done += counts[number]
        distinct, inverse = np.unique(threshold[in_column], return_inverse=True)
        test[in_column] = n_tests + inverse
        n_tests += len(distinct)
        thresholds.append(distinct)
        columns.append((number, n_tests))
    offsets = (nodes.offsets - np.arange(n_trees + 1)) // 2
    ends = np.array(columns, np.int64).reshape(-1, 2)
    return SplitTests(offsets, leaves, value, test, np.concatenate(thresholds), ends)


@kernel
def _number_leaves(nodes: Nodes, below: np.ndarray, leaves: np.ndarray, value: np.ndarray) -> None:
    """Number each tree's leaves from left to right. `below` is working space for its nodes."""
    first_leaf = below[0]
    n_leaves = below[1]
    split = 0
    for tree in range(len(nodes.offsets) - 1):
        root = nodes.offsets[tree]
        leaf_values = value[split + tree :]
        left = nodes.left[root : nodes.offsets[tree + 1]]
        for node in range(len(left) - 1, -1, -1):
            child = left[node]
            n_leaves[node] = 1 if child < 0 else n_leaves[child] + n_leaves[child + 1]
        first_leaf[0] = 0
        for node in range(len(left)):
            first = first_leaf[node]
            child = left[node]
            if child < 0:
                leaf_values[first] = nodes.value[root + node]
                continue
            first_leaf[child], first_leaf[child + 1] = first, first + n_leaves[child]
            leaves[split, _FIRST], leaves[split, _MIDDLE] = first, first_leaf[child + 1]
            leaves[split, _END] = first + n_leaves[node]
            split += 1


@inlined
def _remove(sets: np.ndarray, start: int, row: int) -> None:
    sets[np.uint64(start + (row & (_WORDS - 1)))] &= ~(1 << (row // _WORDS))


@kernel
def _fill_passing(
    plan: SplitTests, block: np.ndarray, orders: np.ndarray, passing: np.ndarray, place: np.ndarray
) -> None:
    """The rows that go right at each test lie at its `place`. The block has infinity for NaN."""
    test = 0
    start = -_WORDS
    for column in range(len(plan.columns)):
        feature = plan.columns[column, 0] >> 1
        end = plan.columns[column, 1]
        x = block[feature]
        order = orders[feature]
        start = start + _WORDS
        store(passing, start, 2**_BITS - 1)
        if plan.columns[column, 0] & 1:
            for row in range(len(x)):
                if x[row] == np.inf:
                    _remove(passing, start, row)
        for row in order:
            before = test
            while test < end and plan.threshold[np.uint64(test)] < x[np.uint64(row)]:
                place[np.uint64(test)] = start
                test += 1
            if test > before:
                store(passing, start + _WORDS, load(passing, start))
                start += _WORDS
            _remove(passing, start, row)
        place[test:end] = start
        test = end


@kernel
def _add_leaves(
    plan: SplitTests,
    passing: np.ndarray,
    place: np.ndarray,
    reaching: np.ndarray,
    scratch: np.ndarray,
    total: np.ndarray,
) -> None:
    planes = scratch[:_ROWS]
    leaf = scratch[_ROWS:]
    none = spread(np.uint16(0))
    store(reaching, 0, 2**_BITS - 1)
    for tree in range(len(plan.offsets) - 1):
        start, stop = plan.offsets[tree], plan.offsets[tree + 1]
        leaves = plan.leaves[start:stop]
        test = plan.test[start:stop]
        n_leaves = stop - start + 1
        store(reaching, _WORDS * n_leaves, none)
        for split in range(len(test)):  # in a loop of their own, the trips to memory overlap
            store(reaching, _WORDS * leaves[split, _MIDDLE], load(passing, place[test[split]]))
        for split in range(len(test)):
            right = load(reaching, _WORDS * leaves[split, _MIDDLE])
            right = right & load(reaching, _WORDS * leaves[split, _FIRST])
            right = right | load(reaching, _WORDS * leaves[split, _END])
            store(reaching, _WORDS * leaves[split, _MIDDLE], right)
        n_planes = 0
        parity = none
        while 1 << n_planes < n_leaves:
            n_planes += 1
        for plane in range(n_planes):  # from the highest bit down, so each adds its odd multiples
            step = _WORDS << (n_planes - 1 - plane)
            for position in range(step, _WORDS * n_leaves, 2 * step):
                parity = parity ^ load(reaching, position)
            store(planes, _WORDS * plane, parity)
        for bit in range(_BITS):
            number = none
            for plane in range(n_planes):
                number = (number << 1) | ((load(planes, _WORDS * plane) >> bit) & 1)
            store(leaf, _WORDS * bit, number)
        value = plan.value[start + tree :]
        for row in range(_ROWS):
            total[row] += value[leaf[row]]
