"""Grow one tree.

Each node owns a run of the list of rows. It is examined when it is made, and waits in a queue
if it has a split. The queue gives the newest node first, whose rows are still in the cache, or
the largest gain first when the number of leaves is limited. The splits are the same either way.
"""

import math
from typing import Any

import numpy as np

from riverlens.forest.bins import COUNT, RESIDUAL, WEIGHT, Histogram, empty_bins
from riverlens.forest.compiled import inlined, kernel
from riverlens.forest.draws import mix
from riverlens.forest.lanes import QUAD, store
from riverlens.forest.ranks import NO_RANK, Ranked, missing_rank, threshold_between
from riverlens.forest.screening import Screen
from riverlens.forest.splits import TreeLimits, find_split
from riverlens.forest.trees import PER_NODE

_WHILE_GROWING = {
    "key": np.uint64,
    "start": np.int32,  # of its rows in the list
    "depth": np.int32,
    "below": np.int32,  # the ranks on either side of its split
    "above": np.int32,
    "saw_missing": np.bool_,
}
_NODE = np.dtype(list((PER_NODE | _WHILE_GROWING).items()), align=True)
_LAST_NODE = 2**32 - 1


def grow_tree(
    table: Ranked,
    screen: Screen | None,
    y: np.ndarray,
    weights: np.ndarray,
    limits: TreeLimits,
    key: np.uint64,
) -> dict[str, np.ndarray]:
    """The `PER_NODE` arrays of a tree on the rows that have weight."""
    rows = np.flatnonzero(weights > 0).astype(np.uint32)
    nodes = np.empty(limits.max_nodes, _NODE)
    queue = np.empty(limits.max_nodes, np.int64)
    deck = np.tile(np.arange(len(table.ranks), dtype=np.uint32), (2, 1))
    bins = empty_bins(len(y))
    screen = screen and screen.for_one_tree()
    size = _grow(table, y, weights, rows, limits, key, bins, deck, screen, queue, nodes)
    return {name: nodes[name][:size].copy() for name in PER_NODE}


@inlined
def _push(heap: np.ndarray, size: int, item: int) -> None:
    while size and heap[(size - 1) >> 1] < item:
        heap[size] = heap[size - 1 >> 1]
        size = size - 1 >> 1
    heap[size] = item


@inlined
def _pop(heap: np.ndarray, size: int) -> int:
    top = heap[0]
    item = heap[size - 1]
    hole = 0
    while 2 * hole + 2 < size:
        child = 2 * hole + 1
        child += heap[child + 1] > heap[child]
        if heap[child] <= item:
            break
        heap[hole] = heap[child]
        hole = child
    heap[hole] = item
    return top


@inlined
def _queue_item(nodes: np.ndarray, index: int, limits: TreeLimits) -> int:
    """A priority in the high half, and the node in the low half so that the older wins a tie."""
    priority = index
    if limits.best_first:  # on a coarse scale without units, where gains tie despite rounding
        over_noise = nodes[index].gain / nodes[0].cover / limits.noise / limits.noise
        priority = int(1e6 * math.log(over_noise)) if over_noise > 1 else 0
    return (priority << 32) + (_LAST_NODE - index)


@inlined
def _start_node(node: Any, start: int, n_rows: int, depth: int, key: np.uint64) -> None:
    node.start = start
    node.n_rows = n_rows
    node.depth = depth
    node.key = key
    node.feature = -1
    node.left = -1


@inlined
def _measure(node: Any, rows: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Set the node's value and cover, and return how far its targets lie from the first."""
    origin = y[rows[0]]  # keeps the digits of a small change on a large level
    cover = total = reach = 0.0
    for row in rows:
        cover += weights[row]
        total += weights[row] * (y[row] - origin)
        reach = max(reach, abs(y[row] - origin))
    node.value = origin + total / cover
    node.cover = cover
    return reach


@inlined
def _centre(
    node: Any, rows: np.ndarray, y: np.ndarray, weights: np.ndarray, bins: Histogram
) -> None:
    """Fill `bins.row_sums` for the node."""
    sums = bins.row_sums
    mean = node.value
    n = len(rows)
    total = 0.0
    for i in range(n):
        weight = weights[rows[i]]
        residual = y[rows[i]] - mean
        store(sums, QUAD * i, 1.0)
        sums[i, WEIGHT], sums[i, RESIDUAL] = weight, weight * residual
        total += weight * residual
    store(sums, QUAD * n, 1.0)
    sums[n, WEIGHT], sums[n, RESIDUAL], sums[n, COUNT] = node.cover, total, n


@inlined
def _partition(table: Ranked, node: Any, rows: np.ndarray, spare: np.ndarray) -> int:
    """Move the rows that go left to the front, keeping their order, and return their number."""
    column = table.ranks[node.feature]
    below = node.below
    also_left = missing_rank(table, node.feature) if node.missing_left else NO_RANK
    n_left = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[np.uint64(n_left)] = spare[np.uint64(i - n_left)] = row
        n_left += (column[row] <= below) | (column[row] == also_left)
    for i in range(len(rows) - n_left):
        rows[np.uint64(n_left + i)] = spare[i]
    return n_left


@inlined
def _split(
    table: Ranked, nodes: np.ndarray, index: int, left: int, rows: np.ndarray, spare: np.ndarray
) -> None:
    """Carry out a node's split, and start its children at `left`."""
    node = nodes[index]
    n_left = _partition(table, node, rows[node.start : node.start + node.n_rows], spare)
    n_right = node.n_rows - n_left
    depth = node.depth + 1
    node.left = left
    if not node.saw_missing:
        node.missing_left = n_left > n_right
    _start_node(nodes[left], node.start, n_left, depth, mix(node.key, 0))
    _start_node(nodes[left + 1], node.start + n_left, n_right, depth, mix(node.key, 1))


@kernel
def _grow(
    table: Ranked,
    y: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    limits: TreeLimits,
    key: np.uint64,
    bins: Histogram,
    deck: np.ndarray,
    screen: Screen | None,
    queue: np.ndarray,
    nodes: np.ndarray,
) -> int:
    """Fill `nodes`, and return how many there are."""
    zero = int(np.int64(0))  # a literal would compile each helper a second time
    _start_node(nodes[0], zero, len(rows), zero, key)
    size = zero + 1
    examined = zero
    waiting = zero
    while True:
        for index in range(examined, size):
            node = nodes[index]
            node_rows = rows[node.start : node.start + node.n_rows]
            varies = _measure(node, node_rows, y, weights) > limits.noise
            if varies and node.depth < limits.max_depth and len(node_rows) >= limits.rows_per_split:
                _centre(node, node_rows, y, weights, bins)
                find_split(table, y, node_rows, node, limits, bins, deck, screen)
            if node.feature >= 0 and node.gain >= limits.least_gain:
                _push(queue, waiting, _queue_item(nodes, index, limits))
                waiting += 1
        if waiting == 0 or size + 2 > limits.max_nodes:
            break
        chosen = _LAST_NODE - (_pop(queue, waiting) & _LAST_NODE)
        _split(table, nodes, chosen, size, rows, bins.place)
        examined = size
        size += 2
        waiting -= 1
    for index in range(size):
        node = nodes[index]
        if node.left < 0:
            node.feature = -1
            node.threshold = 0.0
            node.missing_left = False
            node.gain = 0.0
        else:  # in a loop of their own, the trips to memory overlap
            node.threshold = threshold_between(table, node.feature, node.below, node.above)
    return size
