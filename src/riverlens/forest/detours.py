"""What a forest would predict if one feature, or one group of them, had other values.

Such a change only matters below a split on that feature. So each row walks its own path once,
and a detour starts only where a changed value would take the other branch. Where a feature sweeps
a grid of values, those that take it leave as one run of points, which later splits cut further.
"""

from typing import NamedTuple

import numpy as np

from riverlens.forest.compiled import inlined, kernel, read_only
from riverlens.forest.trees import Trees
from riverlens.forest.walk import Nodes
from riverlens.numerics.threads import thread_map

_BLOCK_ROWS = 256
_NOTHING = read_only(np.empty(0))
# The columns of a run of points: one that waits for its walk, and one that stays with the row.
_FIRST, _END, _NODE, _CURVE = range(4)
_WALK = 2


def swap_changes(
    trees: Trees, X: np.ndarray, others: np.ndarray, group_of: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Rows by groups: the change in prediction when a group takes its values from `others`.

    X and `others` have one shape, and `as_features` has checked them. Groups count from 0.
    """
    nodes = trees.nodes
    group_of = read_only(group_of.astype(np.int64))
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
    """A split's child. It is unsigned, which spares every lookup a test for a negative index."""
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
    left_in_walk = buffers[0]
    starts = buffers[1]
    groups = buffers[2]
    walk = 0
    for tree in range(len(nodes.offsets) - 1):
        root = nodes.offsets[tree]
        for place in range(len(rows)):
            row = rows[place]
            walk = walk + 1
            x_row = X[row]
            donor_row = others[donors[place]]
            node = np.uint64(root)
            n_detours = 0
            while nodes.left[node] >= 0:
                feature = np.uint64(nodes.feature[node])
                group = np.uint64(group_of[feature])
                right = goes_right(nodes, node, x_row[feature])
                parts = goes_right(nodes, node, donor_row[feature]) != right
                parts &= left_in_walk[group] != walk
                # Written every time and kept only if it parts: a branch here would be a coin toss.
                starts[n_detours], groups[n_detours] = child(nodes, root, node, not right), group
                left_in_walk[group] = max(left_in_walk[group], walk * parts)
                n_detours += parts
                node = child(nodes, root, node, right)
            usual = nodes.value[node]
            for detour in range(n_detours):
                node = np.uint64(starts[detour])
                swapped = groups[detour]
                while nodes.left[node] >= 0:
                    feature = np.uint64(nodes.feature[node])
                    x = x_row[feature]
                    swapped_x = donor_row[feature]
                    x = swapped_x if group_of[feature] == swapped else x
                    node = child(nodes, root, node, goes_right(nodes, node, x))
                change = nodes.value[node] - usual
                if len(y):
                    total[0, swapped] += weights[row] * change * (change + 2 * (usual - y[row]))
                else:
                    total[row, swapped] += change


class GridCuts(NamedTuple):
    """For each node: the curve that its feature has, or -1, and how many points go left."""

    curve: np.ndarray
    cut: np.ndarray
    n_curves: int
    n_points: int


def plan_sweep(trees: Trees, features: np.ndarray, grids: np.ndarray) -> GridCuts:
    """How the trees cut the `grids`, which have an ascending row for each of the features."""
    curve_of = np.full(trees.n_features + 1, -1, np.int32)  # the last is read by leaves
    curve_of[features] = np.arange(len(features))
    curve = curve_of[trees.feature]
    swept = np.flatnonzero(curve >= 0)
    cut = np.zeros(len(curve), np.int32)
    curve_of_split = curve[swept]
    threshold = trees.threshold[swept]
    cut[swept] = sum(points[curve_of_split] <= threshold for points in grids.T)
    return GridCuts(read_only(curve), read_only(cut), *grids.shape)


def sweep_changes(trees: Trees, sweep: GridCuts, X: np.ndarray) -> np.ndarray:
    """Rows by curves by points: the change in prediction. `as_features` has checked X."""
    steps = np.zeros((len(X), sweep.n_curves, sweep.n_points + 1))
    staying = np.zeros((sweep.n_curves, 3), np.int64)
    # Runs that wait at one time never overlap, so there is at most one for each point.
    waiting = np.zeros((sweep.n_curves * sweep.n_points + 2, 4), np.int64)
    _add_steps(trees.nodes, sweep, X, staying, waiting, steps)
    return np.cumsum(steps[:, :, :-1], axis=2) / len(trees)


@kernel
def _add_steps(
    nodes: Nodes,
    sweep: GridCuts,
    X: np.ndarray,
    staying: np.ndarray,
    waiting: np.ndarray,
    steps: np.ndarray,
) -> None:
    """A run's change is added where it begins and taken off where it ends.

    `staying` holds each curve's run that still follows the row, and the walk that it is from.
    """
    walk = 0
    for tree in range(len(nodes.offsets) - 1):
        root = nodes.offsets[tree]
        for row in range(len(X)):
            x = X[row]
            walk = walk + 1
            node = np.uint64(root)
            top = 0
            while nodes.left[node] >= 0:
                right = goes_right(nodes, node, x[np.uint64(nodes.feature[node])])
                curve = sweep.curve[node]
                if curve >= 0:
                    is_met = staying[curve, _WALK] == walk
                    low = staying[curve, _FIRST] if is_met else 0
                    high = staying[curve, _END] if is_met else sweep.n_points
                    cut = min(max(sweep.cut[node], low), high)
                    first, end = (low, cut) if right else (cut, high)
                    waiting[top, _NODE] = child(nodes, root, node, not right)
                    waiting[top, _CURVE] = curve
                    waiting[top, _FIRST], waiting[top, _END] = first, end
                    top += first < end
                    staying[curve, _FIRST] = cut if right else low
                    staying[curve, _END] = high if right else cut
                    staying[curve, _WALK] = walk
                node = child(nodes, root, node, right)
            usual = nodes.value[node]
            while top:
                top -= 1
                node = np.uint64(waiting[top, _NODE])
                curve = waiting[top, _CURVE]
                first, end = waiting[top, _FIRST], waiting[top, _END]
                while nodes.left[node] >= 0:
                    right = goes_right(nodes, node, x[np.uint64(nodes.feature[node])])
                    if sweep.curve[node] == curve:
                        cut = sweep.cut[node]
                        right = cut <= first
                        if first < cut < end:
                            waiting[top, _NODE] = child(nodes, root, node, True)
                            waiting[top, _CURVE] = curve
                            waiting[top, _FIRST], waiting[top, _END] = cut, end
                            top = top + 1
                            end = cut
                    node = child(nodes, root, node, right)
                steps[row, curve, first] += nodes.value[node] - usual
                steps[row, curve, end] -= nodes.value[node] - usual
