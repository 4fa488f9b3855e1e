"""Predict with many smaller trees at once, by cutting back the one tree that holds them all.

A cut keeps the splits that are shallow enough, have enough rows, and come early enough. Nodes are
numbered in the order of the splits that made them, so in a tree that was grown best first the
earliest splits are those that a limit on leaves would have taken.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from riverlens.forest.compiled import kernel, read_only

NO_LIMIT = 2**31 - 1


class Cut(NamedTuple):
    max_depth: int = NO_LIMIT
    rows_per_split: int = 0
    max_leaf_nodes: int = NO_LIMIT


def add_cut_trees(
    tree: Mapping[str, np.ndarray],
    X: np.ndarray,
    cuts: np.ndarray,
    sums: np.ndarray,
    rows_split: np.ndarray,
) -> None:
    """Add each cut's predictions to its row of `sums`, and the rows in its splits to `rows_split`.

    `cuts` has a `Cut` in each row.
    """
    # The same types for every tree, ours or scikit-learn's, so that the kernels compile once.
    feature, left, n_rows = (np.asarray(tree[k], np.int32) for k in ("feature", "left", "n_rows"))
    threshold, value = (read_only(tree[name]) for name in ("threshold", "value"))
    leaves = np.empty(len(X), np.int32)
    _find_leaves(feature, threshold, tree["missing_left"], left, read_only(X), leaves)
    splits = np.flatnonzero(left >= 0)
    parents = np.empty_like(splits)
    parents[left[splits] // 2] = splits
    depth = np.empty(len(left), np.int64)
    answer = np.empty(len(left))
    _add_cuts(parents, n_rows, value, leaves, read_only(cuts), depth, answer, sums, rows_split)


@kernel
def _find_leaves(
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    left: np.ndarray,
    X: np.ndarray,
    leaves: np.ndarray,
) -> None:
    for row in range(len(X)):
        node = 0
        while left[node] >= 0:
            x = X[row, feature[node]]
            goes_left = missing_left[node] if np.isnan(x) else x <= threshold[node]
            node = left[node] + (not goes_left)
        leaves[row] = node


@kernel
def _add_cuts(
    parents: np.ndarray,
    n_rows: np.ndarray,
    value: np.ndarray,
    leaves: np.ndarray,
    cuts: np.ndarray,
    depth: np.ndarray,
    answer: np.ndarray,
    sums: np.ndarray,
    rows_split: np.ndarray,
) -> None:
    """A node that is cut off counts as infinitely deep, and answers as its parent does."""
    for cut in range(len(cuts)):
        max_depth = cuts[cut, 0]
        rows_per_split = cuts[cut, 1]
        splits_left = cuts[cut, 2] - 1
        depth[0] = 0
        answer[0] = value[0]
        visited = 0
        for split in range(len(parents)):
            parent = parents[split]
            kept = depth[parent] < max_depth and n_rows[parent] >= rows_per_split
            kept = kept and splits_left > 0
            splits_left -= kept
            visited += kept * n_rows[parent]
            for child in range(2 * split + 1, 2 * split + 3):
                depth[child] = depth[parent] + 1 if kept else NO_LIMIT
                answer[child] = value[child] if kept else answer[parent]
        rows_split[cut] += visited
        for row in range(len(leaves)):
            sums[cut, row] += answer[leaves[row]]
