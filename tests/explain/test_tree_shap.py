"""TreeSHAP against the shap package, Shapley's definition, and a float64 reference."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import shap
from forest.tables import gauge_table, smooth_table, sparse_table
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from riverlens.explain import shap_values
from riverlens.forest import ForestRegressor, ForestSettings, Trees, as_trees, grow_forest


def assert_close(values, expected, tolerance=1e-5):
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(values, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def leaves(trees, X):
    """Each leaf's value, and for its features the share of cover and whether each row follows."""
    for tree in trees:
        pending = [(0, {})]
        while pending:
            node, path = pending.pop()
            if tree.left[node] < 0:
                yield tree.value[node] / len(trees), path
                continue
            feature, x = tree.feature[node], X[:, tree.feature[node]]
            left = np.where(np.isnan(x), tree.missing_left[node], x <= tree.threshold[node])
            share, follows = path.get(feature, (1.0, True))
            for child, taken in ((tree.left[node], left), (tree.left[node] + 1, ~left)):
                edge = (share * tree.cover[child] / tree.cover[node], follows & taken)
                pending.append((child, path | {feature: edge}))


def by_definition(trees, X):
    """Shapley's weighted sum over every coalition."""
    paths, n = list(leaves(trees, X)), X.shape[1]
    values = np.zeros(X.shape)
    for known in itertools.product([False, True], repeat=n):
        worth = sum(v * math.prod(edge[known[f]] for f, edge in path.items()) for v, path in paths)
        for f in range(n):
            others = sum(known) - known[f]
            values[:, f] += (1 if known[f] else -1) * worth / (n * math.comb(n - 1, others))
    return values


def reference(trees, X):
    """Leaf by leaf in float64, with enough quadrature points to be exact."""
    values = np.zeros(X.shape)
    points, weights = np.polynomial.legendre.leggauss(most_distinct(trees) // 2 + 1)
    for value, path in leaves(trees, X):
        share, follows = (np.array(part) for part in zip(*path.values(), strict=True))
        step = follows.T - share
        factors = share + (points[:, None, None] + 1) / 2 * step
        others = factors.prod(axis=2, keepdims=True) / factors
        values[:, list(path)] += value * step * np.tensordot(weights / 2, others, 1)
    return values


def most_distinct(trees):
    return max(len(path) for _, path in leaves(trees, np.zeros((1, trees.n_features))))


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(5, max_features=4, random_state=0),
        ExtraTreesRegressor(5, random_state=0),
        DecisionTreeRegressor(random_state=0),
    ],
    ids=repr,
)
def test_values_and_base_are_shaps(model, missing):
    model.fit(*smooth_table(n_features=20, missing=missing))
    X, explainer = smooth_table(40, 20, seed=1, missing=0.1)[0], shap.TreeExplainer(model)
    assert_close(shap_values(model, X), explainer.shap_values(X))
    assert as_trees(model).expected_value == pytest.approx(explainer.expected_value[0])


def test_values_are_shaps_up_to_forty_features_on_a_path():
    X, y = sparse_table(200, 40)
    model = RandomForestRegressor(3, random_state=0).fit(X, y)
    assert most_distinct(as_trees(model)) > 30
    assert_close(shap_values(model, X[:30]), shap.TreeExplainer(model).shap_values(X[:30]))


@given(seed=st.integers(0, 10**6), depth=st.integers(1, 8))
def test_values_are_shapleys_by_definition(seed, depth):
    X, y = smooth_table(40, 4, seed, missing=0.15)
    weights = np.random.default_rng(seed).exponential(size=40)
    trees = grow_forest(X, y, ForestSettings(n_estimators=2, max_depth=depth), weights=weights)
    expected = by_definition(trees, X)
    assert_close(shap_values(trees, X), expected, 1e-6)
    assert_close(reference(trees, X), expected, 1e-12)


def test_the_base_is_the_mean_of_the_leaves_when_nodes_hold_medians():
    X, y = smooth_table(100, 4)
    model = ForestRegressor(2, criterion="absolute_error", max_depth=4, random_state=0).fit(X, y**2)
    assert_close(shap_values(model, X), by_definition(model.trees_, X), 1e-6)


@pytest.mark.parametrize(("shape", "least_distinct"), [((165, 100), 30), ((700, 300), 60)])
def test_deep_trees_on_sparse_rain_match_the_reference(shape, least_distinct):
    X, y = sparse_table(*shape)
    trees = grow_forest(X, y, ForestSettings(n_estimators=2))
    assert most_distinct(trees) > least_distinct
    rows = np.vstack([X[:6], np.zeros(shape[1]), np.full(shape[1], 9)])
    assert_close(shap_values(trees, rows), reference(trees, rows))
    total = shap_values(trees, X).sum(axis=1) + trees.expected_value
    assert_close(total, trees.predict(X), 1e-13)


def chain(features, n_features):
    """A tree whose every split has a leaf on the right, for values above a falling threshold."""
    size, splits = 2 * len(features) + 1, np.append(0, np.arange(1, 2 * len(features) - 1, 2))
    feature, left = np.full((2, size), -1, np.int32)
    feature[splits], left[splits] = features, np.arange(1, size, 2)
    cover = np.ones(size)
    cover[splits] = np.arange(len(features) + 1, 1, -1)
    value, threshold = np.random.default_rng(0).normal(size=size), np.linspace(1, 0, size)
    offsets, missing_left = np.array([0, size]), np.ones(size, bool)
    return Trees(n_features, offsets, feature, threshold, missing_left, left, value, cover)


@pytest.mark.parametrize(("depth", "n_features"), [(300, 300), (3000, 5)])
def test_any_depth(depth, n_features):
    tree = chain(np.arange(depth) % n_features, n_features)
    X = np.random.default_rng(1).random((4, n_features)) * [[0], [0.2], [1], [9]]
    assert_close(shap_values(tree, X), reference(tree, X))


def test_nan_takes_the_predictions_branch_in_a_column_that_had_none():
    X, y = smooth_table(100, 4)
    X[::7, 1] = np.nan
    trees = grow_forest(X, y, ForestSettings(n_estimators=2))
    X[::2, 0] = np.nan
    assert_close(shap_values(trees, X), by_definition(trees, X), 1e-6)
    walked = sum(v * math.prod(edge[1] for edge in path.values()) for v, path in leaves(trees, X))
    assert_close(trees.predict(X), walked, 1e-13)


def test_a_value_within_float32_rounding_of_a_threshold_takes_the_predictions_branch():
    X = [[2543.001, 0], [2543.001, 1], [2543.002, 0], [2543.002, 1]]
    tree = grow_forest(X, [0, 1, 10, 11], ForestSettings(n_estimators=1, bootstrap=False))
    edge = [[tree.threshold[0], 0], [np.nextafter(tree.threshold[0], np.inf), 0]]
    np.testing.assert_array_equal(tree.predict(edge), [0, 10])
    assert_close(shap_values(tree, edge), [[-5, -0.5], [5, -0.5]], 1e-6)


@pytest.mark.parametrize(("y", "leaf"), [([1, 2, 4], 5), ([0.1, 0.1, 0.1], 1)])
def test_single_leaves_contribute_nothing(y, leaf):
    model = ForestRegressor(7, min_samples_leaf=leaf).fit(np.eye(3), y)
    np.testing.assert_array_equal(shap_values(model, np.eye(3)), np.zeros((3, 3)))


def test_an_unused_feature_gets_exactly_zero():
    X, y = smooth_table()
    X[:, 4] = 1
    assert not shap_values(ForestRegressor(3).fit(X, y), X)[:, 4].any()


def test_a_row_is_explained_alike_alone_and_in_any_batch():
    X, y = smooth_table(300, 20, missing=0.05)
    trees = grow_forest(X, y, ForestSettings(n_estimators=5, max_features=5))
    together = shap_values(trees, X, n_jobs=1)
    assert together.dtype == np.float64
    np.testing.assert_array_equal(shap_values(trees, X[::-1], n_jobs=5)[::-1], together)
    np.testing.assert_array_equal([shap_values(trees, [row])[0] for row in X[::9]], together[::9])
    assert shap_values(trees, X[:0]).shape == (0, 20)


@pytest.mark.parametrize(("factor", "datum"), [(1000, 0), (1e-60, 0), (1e60, 0), (1e-3, 2543)])
def test_values_follow_the_targets_unit_and_ignore_its_datum(factor, datum):
    X, y = gauge_table()
    settings = ForestSettings(n_estimators=4, min_samples_leaf=5)
    scaled = shap_values(grow_forest(X, datum + factor * y, settings), X) / factor
    assert_close(scaled, shap_values(grow_forest(X, y, settings), X), 1e-6)


@pytest.mark.parametrize("kind", [ForestRegressor, RandomForestRegressor])
def test_values_follow_reordered_columns(kind):
    X, y = smooth_table(50, 3)
    frame, order = pd.DataFrame(X, columns=["rain1", "rain10", "flow"]), [1, 2, 0]
    model = kind(3, random_state=0).fit(frame, y)
    reordered = shap_values(model, frame.iloc[:, order])
    np.testing.assert_array_equal(reordered, shap_values(model, frame)[:, order])


def test_the_wrong_number_of_features_is_refused():
    with pytest.raises(ValueError, match="X has 2 features"):
        shap_values(ForestRegressor(1).fit(*smooth_table(20)), [[1, 2]])
