"""Send rows down trees.

One row's walk is a chain of dependent loads and unpredictable branches. So a block of rows
goes down together, one level at a time and without branches, and the processor overlaps them.
"""

from typing import NamedTuple

import numpy as np

from riverlens.forest.compiled import inlined, kernel


class Nodes(NamedTuple):
    """The arrays of `Trees`, in a form that kernels take."""

    offsets: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    left: np.ndarray
    value: np.ndarray
    cover: np.ndarray


@inlined
def goes_right(x: float, threshold: float, missing_left: bool) -> bool:
    """The one rule by which predictions and explanations choose a branch."""
    return (x > threshold) | ((x != x) & (not missing_left))


@inlined
def left_share(nodes: Nodes, left_child: int) -> float:
    """The share of a split's training weight that went to its left child."""
    return nodes.cover[left_child] / (nodes.cover[left_child] + nodes.cover[left_child + 1])


@inlined
def _descend(nodes: Nodes, root: int, X: np.ndarray, rows: np.ndarray, work: np.ndarray) -> None:
    """Leave each row's leaf in `work[0]`. `work[1]` lists the rows that are still on their way."""
    feature, threshold, left = nodes.feature[root:], nodes.threshold[root:], nodes.left[root:]
    missing_left, reached, walking = nodes.missing_left[root:], work[0], work[1]
    for i in range(len(rows)):
        reached[i], walking[i] = 0, i
    n_walking = len(rows) if left[0] >= 0 else 0
    while n_walking:
        kept = 0
        for k in range(n_walking):
            i = walking[k]
            node = reached[i]
            x = X[rows[i], np.uint32(feature[node])]
            child = np.uint32(left[node] + goes_right(x, threshold[node], missing_left[node]))
            reached[i], walking[np.uint64(kept)] = child, i
            kept += left[child] >= 0
        n_walking = kept


@kernel
def _add_leaves(
    nodes: Nodes, X: np.ndarray, rows: np.ndarray, work: np.ndarray, total: np.ndarray
) -> None:
    block = work.shape[1]
    for tree in range(len(nodes.offsets) - 1):
        root = nodes.offsets[tree]
        for start in range(0, len(rows), block):
            some = rows[start : start + block]
            _descend(nodes, root, X, some, work)
            for i in range(len(some)):
                total[start + i] += nodes.value[root + work[0, i]]


def sum_of_leaves(nodes: Nodes, X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For the given rows of X, their leaves' values added up in the order of the trees."""
    total = np.zeros(len(rows))
    _add_leaves(nodes, X, rows.astype(np.uint32), np.empty((2, 256), np.uint32), total)
    return total


@kernel
def average_leaves(nodes: Nodes, mean: np.ndarray) -> None:
    """Fill `mean` with the cover-weighted mean of the leaves below each node."""
    for tree in range(len(nodes.offsets) - 1):
        root = nodes.offsets[tree]
        for node in range(nodes.offsets[tree + 1] - 1, root - 1, -1):
            if nodes.left[node] < 0:
                mean[node] = nodes.value[node]
            else:
                left = root + nodes.left[node]
                step = mean[left] - mean[left + 1]
                mean[node] = mean[left + 1] + left_share(nodes, left) * step
