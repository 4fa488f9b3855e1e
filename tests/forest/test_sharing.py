"""The properties that let one large forest stand for many smaller ones."""

import heapq
from dataclasses import replace

import numpy as np
import pytest
from forest.tables import gauge_table, smooth_table
from hypothesis import given
from hypothesis import strategies as st

from riverlens.forest import ForestSettings, grow_forest

FULL = ForestSettings(n_estimators=3, max_features=2)


def nested(tree, keeps=lambda node, depth: True, node=0, depth=0):
    """A tree as nested tuples, which do not depend on how its nodes are numbered."""
    own = (tree.value[node], tree.cover[node], tree.n_rows[node])
    if tree.left[node] < 0 or not keeps(node, depth):
        return own
    children = (nested(tree, keeps, tree.left[node] + side, depth + 1) for side in (0, 1))
    return (*own, tree.feature[node], tree.threshold[node], tree.missing_left[node], *children)


def pairs_of_trees(table, seed, **limit):
    full = grow_forest(*table, FULL, seed=seed)
    limited = grow_forest(*table, replace(FULL, **limit), seed=seed)
    assert len(limited.left) < len(full.left)
    return [(full[t], limited[t]) for t in range(len(full))]


@given(seed=st.integers(0, 2**64), max_depth=st.integers(1, 9), min_split=st.integers(2, 80))
def test_a_limited_tree_is_the_top_of_the_full_tree(seed, max_depth, min_split):
    limit = {"max_depth": max_depth, "min_samples_split": min_split}
    for full, limited in pairs_of_trees(gauge_table(300), seed, **limit):
        top = nested(full, lambda n, d, rows=full.n_rows: d < max_depth and rows[n] >= min_split)
        assert nested(limited) == top


@given(seed=st.integers(0, 1000), n_leaves=st.integers(2, 90))
def test_max_leaf_nodes_replays_the_full_trees_splits_best_first(seed, n_leaves):
    for full, limited in pairs_of_trees(smooth_table(200), seed, max_leaf_nodes=n_leaves):
        waiting, taken = [(-full.gain[0], 0)], set()
        while len(taken) < n_leaves - 1:
            node = heapq.heappop(waiting)[1]
            taken.add(node)
            for child in (full.left[node], full.left[node] + 1):
                heapq.heappush(waiting, (-full.gain[child], child))
        assert nested(limited) == nested(full, lambda n, _, taken=taken: n in taken)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_fewer_trees_are_a_prefix_whatever_the_threads(criterion):
    X, y = smooth_table(150)
    few = grow_forest(X, y, replace(FULL, criterion=criterion), n_jobs=1)
    many = grow_forest(X, y, replace(FULL, criterion=criterion, n_estimators=9), n_jobs=4)
    np.testing.assert_equal(many[:3].to_arrays(), few.to_arrays())


def test_no_two_seeds_share_a_tree():
    forests = [grow_forest(*smooth_table(50), FULL, seed=seed) for seed in range(4)]
    assert len({nested(forest[t]) for forest in forests for t in range(3)}) == 12


def test_features_are_drawn_evenly_and_afresh_at_each_node():
    X, y = smooth_table(40, 4)
    trees = grow_forest(X, y, ForestSettings(n_estimators=800, max_features=1, max_depth=2))
    roots = trees.offsets[:-1]
    first, second = trees.feature[roots], trees.feature[roots + 1]
    counts = np.bincount((4 * first + second)[second >= 0], minlength=16)
    assert ((counts - counts.mean()) ** 2 / counts.mean()).sum() < 37.7  # chi-squared at 0.001
