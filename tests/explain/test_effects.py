import numpy as np
import pandas as pd
import pytest
from explain.forests import SLOPES, fitted_forest, inputs_of, linear_model, uniform_inputs
from hypothesis import given
from hypothesis import strategies as st
from sklearn import inspection

from riverlens.errors import InputError
from riverlens.explain import (
    accumulated_local_effects,
    effect_thresholds,
    joint_dependence,
    partial_dependence,
)
from riverlens.forest import ForestRegressor, as_trees


@pytest.mark.parametrize("gaps", [False, True])
def test_partial_dependence_is_scikit_learns_brute_force(gaps):
    forest, X, _ = fitted_forest(gaps)
    weights = 1.0 + np.arange(len(X)) % 3
    curves = partial_dependence(forest, X.iloc[:, ::-1], points=9, weights=weights)
    assert set(curves.feature) == set(X)
    for name, curve in curves.groupby("feature"):
        grid = {name: curve.value.to_numpy()}
        theirs = inspection.partial_dependence(
            forest, X, [name], method="brute", custom_values=grid, sample_weight=weights
        )
        np.testing.assert_allclose(curve.effect, theirs["average"][0], atol=1e-10)
        assert (curve.value.iloc[0], curve.value.iloc[-1]) == (X[name].min(), X[name].max())
        assert curve.density.sum() == pytest.approx(np.average(X[name].notna(), weights=weights))


@given(st.lists(st.integers(0, 60), min_size=1, max_size=12))
def test_a_grid_may_lie_exactly_on_thresholds(places):
    forest, X, _ = fitted_forest(gaps=True)
    trees, X = as_trees(forest), X.to_numpy()[:40]
    grid = trees.threshold[(trees.feature == 0) & (np.abs(trees.threshold) < 9)][places]
    curve = partial_dependence(trees, X, [0], grids={0: grid})
    slow = [trees.predict(np.where(np.arange(4) == 0, value, X)).mean() for value in curve.value]
    np.testing.assert_allclose(curve.effect, slow, atol=1e-10)


def test_joint_dependence_is_scikit_learns_and_shows_the_interaction():
    forest, X, _ = fitted_forest()
    table = joint_dependence(forest, X, ("rain", "soil"), points=4)
    grid = {"rain": table.index.to_numpy(), "soil": table.columns.to_numpy()}
    theirs = inspection.partial_dependence(
        forest, X, list(grid), custom_values=grid, method="brute"
    )
    np.testing.assert_allclose(table, theirs["average"][0], atol=1e-10)
    dry, *_, wet = table.iloc[-1] - table.iloc[0]
    assert wet > dry + 1


def test_curves_do_not_depend_on_threads():
    forest, X, _ = fitted_forest()
    for method in (partial_dependence, accumulated_local_effects):
        assert method(forest, X, n_jobs=1).equals(method(forest, X, n_jobs=3))


def test_a_linear_model_has_its_slopes_as_effects_even_when_features_are_near_copies():
    X = uniform_inputs().X
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    model, inputs = linear_model(), inputs_of(X)
    for column, curve in accumulated_local_effects(model, inputs).groupby("feature"):
        expected = SLOPES[column] * (curve.value - X[:, column].mean())
        np.testing.assert_allclose(curve.effect, expected, atol=0.005)
    for column, curve in partial_dependence(model, inputs).groupby("feature"):
        expected = SLOPES[column] * (curve.value - X[:, column].mean())
        np.testing.assert_allclose(curve.effect - model.predict(inputs).mean(), expected, atol=1e-6)


def test_ale_follows_its_definition():
    forest, X, _ = fitted_forest()
    curve = accumulated_local_effects(forest, X, ["soil"], intervals=10, spacing="quantiles")
    edges = X.soil.sort_values().iloc[[0, *range(29, 300, 30)]].to_numpy()
    interval = pd.cut(X.soil, edges, labels=False, include_lowest=True)
    high, low = (forest.predict(X.assign(soil=edges[interval + end])) for end in (1, 0))
    summed = np.append(0, pd.Series(high - low).groupby(interval).mean().cumsum())
    np.testing.assert_array_equal(curve.value, edges)
    np.testing.assert_allclose(curve.effect, summed - np.mean(summed[1:] + summed[:-1]) / 2)


def test_the_curve_of_a_mostly_dry_gauge_reaches_the_storms_and_shows_their_saturation():
    random = np.random.default_rng(0)
    rain = np.where(random.random(4000) < 0.04, random.uniform(0, 60, 4000), 0)[:, None]
    forest = ForestRegressor(5, random_state=0).fit(rain, np.clip(rain[:, 0], 10, 35))
    assert len(accumulated_local_effects(forest, rain, spacing="quantiles")) == 2
    curve = accumulated_local_effects(forest, rain)
    assert curve.value.iloc[-1] == rain.max()
    shape, *numbers = effect_thresholds(curve.value, curve.effect)
    assert shape == "rises"
    assert numbers == pytest.approx([10, 35, 25], abs=2)


def test_thresholds_are_claimed_only_where_a_curve_has_them():
    x = np.linspace(0, 1, 30)
    assert effect_thresholds(x, 0 * x + 5).shape == "flat"
    assert effect_thresholds(x, np.sin(9 * x)).shape == "irregular"
    assert effect_thresholds(x, np.digitize(x, [0.15, 0.85])).shape == "rises"
    line = effect_thresholds(x, -2 * x)
    assert (line.shape, line.change) == ("falls", -2)
    assert np.isnan([line.starts, line.saturates]).all()


def test_constant_and_empty_columns():
    forest, X, _ = fitted_forest(gaps=True)
    for method in (partial_dependence, accumulated_local_effects):
        curves = method(forest, X.assign(rain=1.0, noise=np.nan))
        assert list(curves.value[curves.feature.isin(["rain", "noise"])]) == [1.0]
        assert np.isfinite(curves.effect).all()


def test_bad_arguments_name_the_fix():
    forest, X, _ = fitted_forest()
    with pytest.raises(InputError, match='Did you mean "rain"'):
        partial_dependence(forest, X, ["rian"])
    with pytest.raises(InputError, match="finite"):
        partial_dependence(forest, X, grids={"rain": [np.nan]})
    with pytest.raises(InputError, match="two different"):
        joint_dependence(forest, X, ("rain", "rain"))
    with pytest.raises(InputError, match="whole number from 1"):
        accumulated_local_effects(forest, X, intervals=0)
