"""The grower against scikit-learn, and on inputs whose answers are known."""

import numpy as np
import pytest
from forest.tables import gauge_table, smooth_table
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from riverlens.errors import InputError
from riverlens.forest import ForestSettings, Trees, bootstrap_counts, grow_forest


def one_tree(X, y, weights=None, **settings):
    settings = ForestSettings(n_estimators=1, bootstrap=False, **settings)
    return grow_forest(X, y, settings, weights=weights)


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"min_samples_leaf": 8},
        {"min_samples_leaf": 0.03},
        {"max_depth": 5},
        {"min_samples_split": 30},
        {"min_samples_split": 0.1},
        {"max_leaf_nodes": 25},
        {"min_weight_fraction_leaf": 0.02},
        {"min_impurity_decrease": 0.004},
    ],
    ids=str,
)
def test_without_randomness_a_tree_is_scikit_learns(settings, weighted, missing):
    X, y = smooth_table(missing=missing)
    weights = np.random.default_rng(1).exponential(size=len(y)) if weighted else None
    ours = one_tree(X, y, weights, **settings)
    theirs = DecisionTreeRegressor(random_state=0, **settings).fit(X, y, sample_weight=weights)
    assert len(ours.left) == theirs.tree_.node_count > 15
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-12)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_new_rows_and_importances_are_scikit_learns(missing):
    X, y = smooth_table(3000, missing=missing)
    new = smooth_table(seed=1, missing=0.2)[0]
    ours = one_tree(X, y, min_samples_leaf=25)
    theirs = DecisionTreeRegressor(min_samples_leaf=25, random_state=0).fit(X, y)
    np.testing.assert_allclose(ours.predict(new), theirs.predict(new), atol=1e-12)
    np.testing.assert_allclose(ours.impurity_importance(), theirs.feature_importances_, atol=1e-12)


def test_a_bagged_tree_is_scikit_learns_on_the_same_bag():
    X, y = smooth_table()
    weights = np.random.default_rng(1).exponential(size=len(y))
    settings = ForestSettings(n_estimators=3, min_samples_leaf=6, max_samples=0.7)
    trees = grow_forest(X, y, settings, weights=weights, seed=4)
    for t in range(3):
        bag = weights * bootstrap_counts(t, len(y), settings, weights=weights, seed=4)
        theirs = DecisionTreeRegressor(min_samples_leaf=6).fit(X, y, sample_weight=bag)
        seen = X[bag > 0]
        np.testing.assert_allclose(trees[t].predict(seen), theirs.predict(seen), atol=1e-12)


@given(
    seed=st.integers(0, 10**6),
    n_rows=st.integers(2, 700),
    levels=st.sampled_from([2, 5, 50, 10**6]),
    zeros=st.sampled_from([0, 0.3, 0.9]),
    missing=st.sampled_from([0, 0.05, 0.6]),
    leaf=st.integers(1, 9),
)
def test_every_split_gains_as_much_as_the_best_there_is(seed, n_rows, levels, zeros, missing, leaf):
    rng = np.random.default_rng(seed)
    X = (rng.integers(levels, size=(n_rows, 3)) - 1.0) * (rng.random((n_rows, 3)) >= zeros)
    X[rng.random(X.shape) < missing] = np.nan
    y, weights = rng.normal(size=n_rows), rng.uniform(0.1, 3, n_rows)
    tree = one_tree(X, y, weights, min_samples_leaf=leaf, max_depth=5)
    Trees.from_arrays(tree.to_arrays())
    pending = [(0, np.arange(n_rows), 0)]
    while pending:
        node, rows, depth = pending.pop()
        assert tree.n_rows[node] == len(rows) >= min(leaf, n_rows)
        assert tree.cover[node] == pytest.approx(weights[rows].sum())
        assert tree.value[node] == pytest.approx(np.average(y[rows], weights=weights[rows]))
        if depth < 5:
            best = best_gain(X[rows], y[rows], weights[rows], leaf)
            assert tree.gain[node] == pytest.approx(best, rel=1e-7, abs=1e-12)
        if tree.left[node] >= 0:
            x = X[rows, tree.feature[node]]
            left = np.where(np.isnan(x), tree.missing_left[node], x <= tree.threshold[node])
            pending.append((tree.left[node], rows[left], depth + 1))
            pending.append((tree.left[node] + 1, rows[~left], depth + 1))


def best_gain(X, y, weights, leaf):
    """By trying every cut, with missing values on either side."""
    cuts = [x <= np.unique(x)[:, None] for x in X.T]
    left = np.vstack([*cuts, *(cut | np.isnan(x) for cut, x in zip(cuts, X.T, strict=True))])
    left = left[np.minimum(left.sum(axis=1), (~left).sum(axis=1)) >= leaf]
    sides = sum((side @ (weights * y)) ** 2 / (side @ weights) for side in (left, ~left))
    return np.max(sides - (weights @ y) ** 2 / weights.sum(), initial=0)


def test_a_forest_is_as_accurate_as_scikit_learns():
    (X, y), (new, truth) = smooth_table(800), smooth_table(2000, seed=1)
    settings = {"n_estimators": 60, "max_features": 2}
    ours = grow_forest(X, y, ForestSettings(**settings)).predict(new)
    theirs = RandomForestRegressor(**settings, random_state=0).fit(X, y).predict(new)
    assert np.std(ours - truth) == pytest.approx(np.std(theirs - truth), rel=0.04)


@pytest.mark.parametrize(
    "settings",
    [
        {"criterion": "absolute_error"},
        {"criterion": "poisson"},
        {"ccp_alpha": 0.05},
        {"monotonic_cst": [1, 0, -1, 0, 0, 0]},
    ],
    ids=str,
)
def test_what_the_kernel_lacks_is_fitted_by_scikit_learn(settings):
    X, y = smooth_table()
    y, settings = np.exp(y), {**settings, "min_samples_leaf": 41}
    theirs = DecisionTreeRegressor(**settings, random_state=0).fit(X, y).predict(X)
    np.testing.assert_allclose(one_tree(X, y, **settings).predict(X), theirs)
    assert not np.allclose(one_tree(X, y, min_samples_leaf=41).predict(X), theirs)


def test_drawing_goes_on_past_constant_features():
    X = np.zeros((50, 40))
    X[:, 1], X[:, 17] = np.nan, np.arange(50)
    np.testing.assert_array_equal(one_tree(X, X[:, 17], max_features=1).predict(X), X[:, 17])


def test_a_split_that_gains_nothing_can_lead_to_ones_that_do():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    np.testing.assert_array_equal(one_tree(X, y).predict(X), y)
    np.testing.assert_array_equal(one_tree(X, y, max_leaf_nodes=4).predict(X), y)


def test_being_missing_is_something_to_split_on():
    tree = one_tree([[1], [2], [np.nan], [np.nan]], [0, 0, 5, 5])
    np.testing.assert_array_equal(tree.predict([[-1e300], [1e300], [np.nan]]), [0, 0, 5])


def test_millimetres_survive_on_a_high_datum():
    level = 2543 + np.arange(200) / 100_000  # float32 has steps of 0.00024 here
    X = level[:, None]
    np.testing.assert_array_equal(one_tree(X, level).predict(X), level)


def test_a_wild_value_does_not_blur_the_rest_of_its_column():
    X = np.array([-1.7e308, *np.arange(20) / 1000, 1.7e308])[:, None]
    np.testing.assert_array_equal(one_tree(X, np.arange(22)).predict(X), np.arange(22))


def test_negative_zero_is_zero():
    tree = one_tree([[-1], [-0.0], [0.0], [1]], [0, 1, 3, 5])
    np.testing.assert_array_equal(tree.predict([[-0.0], [0.0]]), [2, 2])


@pytest.mark.parametrize(
    ("X", "y", "leaf"),
    [
        (np.eye(3), [1, 2, 3], 5),
        ([[1.0]], [4], 1),
        (np.eye(30), np.full(30, 0.1), 1),
        (np.eye(2), [0.1 + 0.2, 0.3], 1),
        (np.full((9, 2), np.nan), np.arange(9), 1),
    ],
    ids=["three rows", "one row", "constant target", "constant but for rounding", "all missing"],
)
def test_nothing_to_learn_gives_single_leaves(X, y, leaf):
    trees = grow_forest(X, y, ForestSettings(n_estimators=4, min_samples_leaf=leaf))
    assert len(trees.left) == 4
    assert not trees.impurity_importance().any()


@pytest.mark.parametrize("factor", [1000.0, 1 / 3.6, 1e-12, 7e11])
@pytest.mark.parametrize(
    "limit",
    [{}, {"max_leaf_nodes": 60}, {"min_samples_leaf": 5}, {"min_weight_fraction_leaf": 0.01}],
    ids=str,
)
def test_units_do_not_change_the_trees(factor, limit):
    (X, y), new = gauge_table(), gauge_table(seed=1)[0]
    settings = ForestSettings(n_estimators=10, max_features=3, **limit)
    units = factor ** np.array([1, -1, 0, 1, 1, 1, -1])
    first = grow_forest(X, y, settings)
    second = grow_forest(X * units, y * factor, settings, weights=np.full(len(y), factor))
    np.testing.assert_array_equal(second.feature, first.feature)
    np.testing.assert_array_equal(second.n_rows, first.n_rows)
    np.testing.assert_allclose(second.predict(new * units) / factor, first.predict(new), atol=1e-12)


def test_a_datum_does_not_change_the_trees():
    X, y = gauge_table()
    settings = ForestSettings(n_estimators=10, max_features=3)
    first, second = grow_forest(X, y, settings), grow_forest(X, y + 2543, settings)
    np.testing.assert_array_equal(second.feature, first.feature)


def test_whole_weights_are_repeated_rows():
    X, y = smooth_table()
    times = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = one_tree(X.repeat(times, axis=0), y.repeat(times), max_depth=7)
    np.testing.assert_allclose(one_tree(X, y, times, max_depth=7).predict(X), repeated.predict(X))


def test_rows_without_weight_are_absent():
    X, y = smooth_table()
    kept, settings = np.arange(len(y)) % 3 > 0, ForestSettings(n_estimators=5, max_features=2)
    weighted = grow_forest(X, np.where(kept, y, 1e30), settings, weights=kept)
    without = grow_forest(X[kept], y[kept], settings)
    np.testing.assert_array_equal(weighted.predict(X), without.predict(X))


def test_weights_of_very_different_sizes_give_valid_trees():
    X, y = gauge_table()
    weights = 10 ** np.random.default_rng(0).uniform(-30, 30, len(y))
    trees = grow_forest(X, y, ForestSettings(n_estimators=5), weights=weights)
    assert np.abs(Trees.from_arrays(trees.to_arrays()).predict(X)).max() <= np.abs(y).max() + 1e-9


def test_two_million_rows():
    x = np.random.default_rng(0).permutation(2_000_000)
    steps = x // 250_000
    tree = one_tree(x[:, None], steps)
    assert len(tree.left) == 15
    np.testing.assert_array_equal(tree.predict(x[:, None]), steps)


def test_ten_thousand_columns():
    X = np.random.default_rng(0).normal(size=(60, 10_000))
    y = X[:, -1] > 0
    tree = one_tree(X, y)
    assert list(tree.feature) == [9_999, -1, -1]
    np.testing.assert_allclose(tree.predict(X), y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": [1, 2]}, "rows by features"),
        ({"X": [[1], [np.inf]]}, r"infinite at \[1, 0\]"),
        ({"X": np.zeros((0, 2)), "y": []}, "no rows"),
        ({"y": [1, np.nan]}, "y is nan in row 1"),
        ({"y": [1, 2, 3]}, "each of the 2 rows"),
        ({"weights": [1, -1]}, "negative"),
        ({"weights": [0, 0]}, "all zero"),
        ({"seed": -1}, "seed = -1"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        grow_forest(**{"X": [[1], [2]], "y": [1, 2], "settings": ForestSettings(), **arguments})
