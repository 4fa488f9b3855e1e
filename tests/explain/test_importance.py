import numpy as np
import pytest
from explain.forests import SLOPES, fitted_forest, linear_model, uniform_inputs
from hypothesis import given
from hypothesis import strategies as st
from sklearn import inspection
from sklearn.ensemble import RandomForestRegressor

from riverlens.errors import InputError
from riverlens.explain import impurity_importance, permutation_importance, tornado
from riverlens.explain.explainer import as_explainer
from riverlens.explain.permutation import shuffled
from riverlens.forest import ForestRegressor, ForestSettings, Trees, as_trees, grow_forest


def test_impurity_is_scikit_learns_also_for_saved_trees_and_other_column_orders():
    forest, X, _ = fitted_forest()
    saved = Trees.from_arrays(as_trees(forest).to_arrays())
    np.testing.assert_allclose(impurity_importance(forest, X), forest.feature_importances_)
    np.testing.assert_allclose(impurity_importance(saved, X), forest.feature_importances_)
    backwards = impurity_importance(forest, X.iloc[:, ::-1])
    np.testing.assert_allclose(backwards[::-1], forest.feature_importances_)


def test_unscaled_impurity_of_full_trees_adds_up_to_the_sum_of_squares():
    _, X, y = fitted_forest()
    forest = ForestRegressor(3, bootstrap=False, random_state=0).fit(X, y)
    total = impurity_importance(forest, X, as_shares=False).sum()
    assert total == pytest.approx(len(y) * y.var())


@given(st.integers(0, 1000), st.lists(st.integers(0, 3), min_size=4, max_size=4))
def test_detours_equal_predicting_the_changed_rows(seed, groups):
    forest, X, _ = fitted_forest(gaps=True)
    trees, X, groups = as_trees(forest), X.to_numpy(), np.array(groups)
    others = np.random.default_rng(seed).permutation(X)
    changed = [np.where(groups == group, others, X) for group in range(groups.max() + 1)]
    swapped = as_explainer(trees, X).swapped(others, groups)
    np.testing.assert_allclose(swapped.T, [trees.predict(rows) for rows in changed], atol=1e-12)


def test_out_of_bag_permutation_equals_a_loop_over_scikit_learns_trees():
    forest, X, y = fitted_forest(gaps=True)
    rises = np.zeros((len(forest), 4))
    for number, (tree, drawn) in enumerate(zip(forest, forest.estimators_samples_, strict=True)):
        rows = np.setdiff1d(np.arange(len(X)), drawn)
        own = X.to_numpy()[rows]
        others = own[shuffled(np.ones(len(rows)), np.random.default_rng([0, number]))]
        for column in range(4):
            changed = np.where(np.arange(4) == column, others, own)
            errors = [np.mean((tree.predict(each) - y[rows]) ** 2) for each in (changed, own)]
            rises[number, column] = errors[0] - errors[1]
    np.testing.assert_allclose(permutation_importance(forest, X, y), rises.mean(axis=0))


def test_whole_forest_permutation_agrees_with_scikit_learn():
    forest, X, y = fitted_forest()
    scoring = "neg_mean_squared_error"
    theirs = inspection.permutation_importance(
        forest, X, y, scoring=scoring, n_repeats=30, random_state=0
    )
    ours = permutation_importance(forest, X, y, out_of_bag=False, repeats=30)
    np.testing.assert_allclose(ours, theirs.importances_mean, rtol=0.1)


def test_shuffling_a_linear_term_costs_twice_its_variance():
    inputs, model = uniform_inputs(), linear_model()
    y, expected = model.predict(inputs), 2 * SLOPES**2 / 12
    alone = permutation_importance(model, inputs, y, out_of_bag=False, repeats=5)
    np.testing.assert_allclose(alone, expected, rtol=0.06, atol=1e-12)
    together = permutation_importance(model, inputs, y, out_of_bag=False, groups="aabc", repeats=5)
    np.testing.assert_allclose(together[:2], expected[:2].sum(), rtol=0.06)


def test_bare_trees_give_what_their_estimator_does_on_any_number_of_threads():
    _, X, y = fitted_forest()
    weights = np.arange(len(y)) % 3
    forest = ForestRegressor(6, random_state=4).fit(X, y, weights)
    grown = {"settings": forest.settings_, "weights": weights, "seed": 4}
    bare = permutation_importance(forest.trees_, X, y, **grown, n_jobs=1)
    assert bare.argmax() == 0
    own = permutation_importance(forest, X, y, weights=weights, seed=4, n_jobs=3)
    assert np.array_equal(bare, own)


def test_donors_appear_in_proportion_to_their_weight():
    random = np.random.default_rng(0)
    assert sorted(shuffled(np.full(50, 0.3), random)) == list(range(50))
    assert list(np.bincount(shuffled(np.array([0, 3, 1, 0]), random), minlength=4)) == [0, 3, 1, 0]


def test_out_of_bag_refuses_what_it_cannot_judge():
    forest, X, y = fitted_forest()
    unbagged = RandomForestRegressor(1, bootstrap=False).fit(X, y)
    bare = grow_forest(X, y, ForestSettings(n_estimators=1))
    cases = [(forest, X[::-1], y[::-1]), (forest, X[:99], y[:99]), (unbagged, X, y), (bare, X, y)]
    for case in cases:
        with pytest.raises(InputError, match="out_of_bag=False"):
            permutation_importance(*case)


def test_tornado_of_a_linear_model_is_slope_times_range():
    inputs = uniform_inputs()
    table = tornado(linear_model(), inputs)
    np.testing.assert_allclose(table.span, np.abs(SLOPES) * np.ptp(inputs.X, axis=0), atol=1e-6)
    np.testing.assert_allclose(table.centre, 1 + inputs.X.mean(axis=0) @ SLOPES, atol=1e-6)


def test_tornado_asks_the_forest_at_the_means():
    forest, X, _ = fitted_forest(gaps=True)
    table = tornado(forest, X.iloc[:, ::-1]).set_index("feature")
    wettest = X.mean().to_frame().T.assign(rain=X.rain.max())
    assert table.at_highest["rain"] == pytest.approx(forest.predict(wettest)[0])
