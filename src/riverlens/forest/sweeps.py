"""Every row's prediction as each feature in turn sweeps a grid of values.

A row walks its own path once. At a split on a swept feature, the part of that feature's grid
that would take the other branch leaves as one run of points, which later splits cut further.
"""

from typing import NamedTuple

import numpy as np

from riverlens.forest.compiled import kernel, read_only
from riverlens.forest.detours import child, goes_right
from riverlens.forest.trees import Trees
from riverlens.forest.walk import Nodes


class Sweep(NamedTuple):
    """For each node: the curve that its feature has, or -1, and how many points go left."""

    curve: np.ndarray
    cut: np.ndarray
    n_curves: int
    n_points: int


def plan_sweep(trees: Trees, features: np.ndarray, grids: np.ndarray) -> Sweep:
    """`grids` has an ascending row for each of some distinct features."""
    curve_of = np.full(trees.n_features + 1, -1, np.int32)  # the last is read by leaves
    curve_of[features] = np.arange(len(features))
    curve = curve_of[trees.feature]
    swept, cut = np.flatnonzero(curve >= 0), np.zeros(len(curve), np.int32)
    own, threshold = curve[swept], trees.threshold[swept]
    cut[swept] = sum(points[own] <= threshold for points in grids.T)
    return Sweep(read_only(curve), read_only(cut), *grids.shape)


def sweep_changes(trees: Trees, sweep: Sweep, X: np.ndarray) -> np.ndarray:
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
    sweep: Sweep,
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
            x, walk = X[row], walk + 1
            node, top = np.uint64(root), 0
            while nodes.left[node] >= 0:
                right = goes_right(nodes, node, x[np.uint64(nodes.feature[node])])
                curve = sweep.curve[node]
                if curve >= 0:
                    is_met = staying[curve, 2] == walk
                    low = staying[curve, 0] if is_met else 0
                    high = staying[curve, 1] if is_met else sweep.n_points
                    cut = min(max(sweep.cut[node], low), high)
                    first, end = (low, cut) if right else (cut, high)
                    waiting[top, 0], waiting[top, 1] = child(nodes, root, node, not right), curve
                    waiting[top, 2], waiting[top, 3] = first, end
                    top += first < end
                    staying[curve, 0], staying[curve, 1] = (cut, high) if right else (low, cut)
                    staying[curve, 2] = walk
                node = child(nodes, root, node, right)
            usual = nodes.value[node]
            while top:
                top -= 1
                node, curve = np.uint64(waiting[top, 0]), waiting[top, 1]
                first, end = waiting[top, 2], waiting[top, 3]
                while nodes.left[node] >= 0:
                    right = goes_right(nodes, node, x[np.uint64(nodes.feature[node])])
                    if sweep.curve[node] == curve:
                        cut = sweep.cut[node]
                        right = cut <= first
                        if first < cut < end:
                            waiting[top, 0], waiting[top, 1] = child(nodes, root, node, True), curve
                            waiting[top, 2], waiting[top, 3] = cut, end
                            top, end = top + 1, cut
                    node = child(nodes, root, node, right)
                steps[row, curve, first] += nodes.value[node] - usual
                steps[row, curve, end] -= nodes.value[node] - usual
