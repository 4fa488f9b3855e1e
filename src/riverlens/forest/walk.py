"""Send rows down trees.

One row's walk is a chain of dependent loads and unpredictable branches. So eight rows go down
together without branching, and the processor overlaps them. Each step is one comparison: a leaf
leads to itself, and every feature has two columns, one for each side that NaN may take.
"""

from typing import NamedTuple

import numpy as np

from riverlens.forest.compiled import inlined, kernel
from riverlens.numerics.threads import thread_map

_GROUP = 8
_BLOCK_ROWS, _BLOCK_CELLS = 2048, 2**15  # the most in one task: every tree reads it, from L2 cache
_LOWEST = np.uint64(0)
_HIGHEST = np.uint64(2**64 - 1)


class Nodes(NamedTuple):
    """The arrays of `Trees`, in a form that kernels take."""

    offsets: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    left: np.ndarray
    value: np.ndarray
    cover: np.ndarray


class Routes(NamedTuple):
    """Nodes as steps: go to `left`, plus one if the row's key in a column exceeds `threshold`."""

    offsets: np.ndarray
    column: np.ndarray  # where it starts in a group
    threshold: np.ndarray
    left: np.ndarray
    value: np.ndarray


def plan_routes(nodes: Nodes) -> Routes:
    """The routes through some trees."""
    size = len(nodes.left)
    routes = Routes(
        nodes.offsets,
        np.empty(size, np.uint32),
        np.empty(size, np.uint64),
        np.empty(size, np.uint32),
        nodes.value,
    )
    _fill_routes(nodes, routes)
    return routes


def paired_columns(X: np.ndarray, rows: np.ndarray, width: int) -> np.ndarray:
    """Some rows' sort keys, as groups by columns by `width`. The last row fills up its group.

    Feature f is in column 2 f with NaN above all values, and in 2 f + 1 with NaN below them.
    """
    groups = np.empty((-(-len(rows) // width), 2 * X.shape[1], width), np.uint64)
    _fill_columns(X, rows, groups)
    return groups


@inlined
def sort_key(x: float) -> np.uint64:
    """An integer that compares as x does, only faster."""
    bits = np.float64(x + 0.0).view(np.int64)  # the sum turns -0.0 into 0.0
    return np.uint64(bits ^ (bits >> 63 | -(2**63)))


@inlined
def column_of(nodes: Nodes, node: int) -> int:
    """The one of the paired columns that a split reads."""
    return 2 * nodes.feature[node] + nodes.missing_left[node]


@inlined
def left_share(nodes: Nodes, left_child: int) -> float:
    """The share of a split's training weight that went to its left child."""
    return nodes.cover[left_child] / (nodes.cover[left_child] + nodes.cover[left_child + 1])


def mean_of_leaves(
    routes: Routes, X: np.ndarray, rows: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """The prediction for some rows of a table that `as_features` has checked."""

    def add_up(some: np.ndarray) -> np.ndarray:
        groups = paired_columns(X, some, _GROUP)
        total = np.zeros((len(groups), _GROUP))
        _add_leaves(routes, groups.reshape(len(groups), groups.shape[1] * _GROUP), total)
        return total.ravel()[: len(some)]

    block = min(_BLOCK_ROWS, _BLOCK_CELLS // X.shape[1] + _GROUP)
    sums = thread_map(add_up, np.array_split(rows, len(rows) // block + 1), n_jobs)
    return np.concatenate(sums) / (len(routes.offsets) - 1)


@kernel
def _fill_routes(nodes: Nodes, routes: Routes) -> None:
    for tree in range(len(nodes.offsets) - 1):
        root = nodes.offsets[tree]
        for node in range(root, nodes.offsets[tree + 1]):
            is_leaf = nodes.left[node] < 0
            routes.column[node] = 0 if is_leaf else _GROUP * column_of(nodes, node)
            routes.threshold[node] = _HIGHEST if is_leaf else sort_key(nodes.threshold[node])
            routes.left[node] = node - root if is_leaf else nodes.left[node]


@kernel
def _fill_columns(X: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> None:
    n_groups, _, width = groups.shape
    for group in range(n_groups):
        for lane in range(width):
            row = X[rows[min(group * width + lane, len(rows) - 1)]]
            for feature in range(len(row)):
                x = row[feature]
                groups[group, 2 * feature, lane] = _HIGHEST if np.isnan(x) else sort_key(x)
                groups[group, 2 * feature + 1, lane] = _LOWEST if np.isnan(x) else sort_key(x)


@inlined
def _step(tree: tuple, x: np.ndarray, lane: int, node: np.uint32) -> np.uint32:
    column, threshold, left = tree
    return np.uint32(left[node] + (x[np.uint64(column[node] + lane)] > threshold[node]))


@inlined
def _descend(tree: tuple, x: np.ndarray) -> tuple:
    """The leaves of a group's rows. They are spelled out so that they stay in registers."""
    a = b = c = d = e = f = g = h = np.uint32(0)
    before, after = -1, 0
    while after != before:  # a node's number grows until it is a leaf's
        a, b = _step(tree, x, 0, a), _step(tree, x, 1, b)
        c, d = _step(tree, x, 2, c), _step(tree, x, 3, d)
        e, f = _step(tree, x, 4, e), _step(tree, x, 5, f)
        g, h = _step(tree, x, 6, g), _step(tree, x, 7, h)
        before, after = after, int(np.int64(a + b + c + d + e + f + g + h))
    return a, b, c, d, e, f, g, h


@kernel
def _add_leaves(routes: Routes, groups: np.ndarray, total: np.ndarray) -> None:
    for root in routes.offsets[:-1]:
        tree = routes.column[root:], routes.threshold[root:], routes.left[root:]
        value = routes.value[root:]
        for group in range(len(groups)):
            leaves = _descend(tree, groups[group])
            for lane in range(_GROUP):
                total[group, lane] += value[leaves[lane]]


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
