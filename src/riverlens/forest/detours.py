"""What a forest would predict if one feature, or one group of them, had other values.

Such a change only matters below a split on that feature. So each row walks its own path once,
and a detour starts only where a changed value would take the other branch.
"""

import numpy as np

from riverlens.forest.compiled import inlined, kernel, read_only
from riverlens.forest.trees import Trees
from riverlens.forest.walk import Nodes
from riverlens.numerics.threads import thread_map

_BLOCK_ROWS = 256
_NOTHING = read_only(np.empty(0))


def swap_changes(
    trees: Trees, X: np.ndarray, others: np.ndarray, group_of: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Rows by groups: the change in prediction when a group takes its values from `others`.

    X and `others` have one shape, and `as_features` has checked them. Groups count from 0.
    """
    nodes, group_of = trees.nodes, read_only(group_of.astype(np.int64))
    changes = np.zeros((len(X), group_of.max() + 1))

    def fill(first: int) -> None:
        rows = np.arange(first, min(first + _BLOCK_ROWS, len(X)))
        buffers = np.zeros((3, changes.shape[1] + 1), np.int64)
        _add_swaps(nodes, X, rows, others, rows, group_of, _NOTHING, _NOTHING, buffers, changes)

    thread_map(fill, range(0, len(X), _BLOCK_ROWS), n_jobs)
    return changes / len(trees)


def swap_errors(
    tree: Trees,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    donors: np.ndarray,
    group_of: np.ndarray,
) -> np.ndarray:
    """The rise in one tree's weighted sum of squared errors when `rows` take a donor's group."""
    group_of = read_only(group_of.astype(np.int64))
    rises = np.zeros((1, group_of.max() + 1))
    buffers = np.zeros((3, rises.shape[1] + 1), np.int64)
    _add_swaps(tree.nodes, X, rows, X, donors, group_of, y, weights, buffers, rises)
    return rises[0]


@inlined
def goes_right(nodes: Nodes, node: np.uint64, x: float) -> bool:
    """Whether a value takes a split's right branch."""
    return (x > nodes.threshold[node]) | (np.isnan(x) & (not nodes.missing_left[node]))


@inlined
def child(nodes: Nodes, root: int, node: np.uint64, right: bool) -> np.uint64:
    """Unsigned, which spares every lookup a test for a negative index."""
    return np.uint64(root + nodes.left[node] + right)


@kernel
def _add_swaps(
    nodes: Nodes,
    X: np.ndarray,
    rows: np.ndarray,
    others: np.ndarray,
    donors: np.ndarray,
    group_of: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    buffers: np.ndarray,
    total: np.ndarray,
) -> None:
    """Add each detour's change to its row of `total`, or given y, its added error to row 0."""
    left_in_walk, starts, groups = buffers[0], buffers[1], buffers[2]
    walk = 0
    for tree in range(len(nodes.offsets) - 1):
        root = nodes.offsets[tree]
        for place in range(len(rows)):
            row, walk = rows[place], walk + 1
            own, other = X[row], others[donors[place]]
            node, n_detours = np.uint64(root), 0
            while nodes.left[node] >= 0:
                feature = np.uint64(nodes.feature[node])
                group, right = np.uint64(group_of[feature]), goes_right(nodes, node, own[feature])
                parts = goes_right(nodes, node, other[feature]) != right
                parts &= left_in_walk[group] != walk
                # Written every time and kept only if it parts: a branch here would be a coin toss.
                starts[n_detours], groups[n_detours] = child(nodes, root, node, not right), group
                left_in_walk[group] = max(left_in_walk[group], walk * parts)
                n_detours += parts
                node = child(nodes, root, node, right)
            usual = nodes.value[node]
            for detour in range(n_detours):
                node, swapped = np.uint64(starts[detour]), groups[detour]
                while nodes.left[node] >= 0:
                    feature = np.uint64(nodes.feature[node])
                    x, swapped_x = own[feature], other[feature]
                    x = swapped_x if group_of[feature] == swapped else x
                    node = child(nodes, root, node, goes_right(nodes, node, x))
                change = nodes.value[node] - usual
                if len(y):
                    total[0, swapped] += weights[row] * change * (change + 2 * (usual - y[row]))
                else:
                    total[row, swapped] += change
