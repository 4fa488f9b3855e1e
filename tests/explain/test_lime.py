import numpy as np
import pandas as pd
import pytest
from explain.forests import SLOPES, fitted_forest, inputs_of, linear_model, uniform_inputs
from sklearn.linear_model import LinearRegression

from riverlens.errors import InputError
from riverlens.explain import lime, lime_search
from riverlens.explain.surrogate import Bins, lime_caution
from riverlens.forest import ForestRegressor


def test_weights_of_a_linear_model_are_slope_times_the_distance_between_bin_means():
    # Of a uniform feature, the top quarter has a mean of 7/8 and the rest 3/8.
    case, training = inputs_of([[0.9, 0.1, 5.0, 0.9]]), uniform_inputs(20_000)
    table = lime(linear_model(), case, training, width=2, features=3, samples=20_000)
    assert list(table.feature) == [0, 1, 2]
    np.testing.assert_allclose(table.weight, SLOPES[:3] * [0.5, -0.5, 0.5], atol=0.03)
    np.testing.assert_allclose(table.low, [0.75, 0, 0.75], atol=0.01)


def test_the_fit_is_weighted_least_squares_on_the_samples():
    forest, X, _ = fitted_forest(gaps=True)
    case, bins = X[X.soil.isna()].head(1), Bins.learn(X.to_numpy(), 4)
    rows = np.vstack([case, bins.draw(4999, seed=0)])
    same = bins.place(rows) == bins.place(rows[:1])
    weights = np.exp(-(~same).sum(axis=1) / (2 * 0.75**2))
    arguments = same, forest.predict(pd.DataFrame(rows, columns=X.columns)), weights
    theirs = LinearRegression().fit(*arguments)
    ours = lime(forest, case, X.iloc[:, ::-1], width=0.75).set_index("feature").loc[X.columns]
    np.testing.assert_allclose(ours.weight, theirs.coef_, atol=0.01)
    assert ours.intercept.iloc[0] == pytest.approx(theirs.intercept_, abs=0.01)
    assert ours.r2.iloc[0] == pytest.approx(theirs.score(*arguments), abs=1e-4)
    assert ours.effective_samples.iloc[0] == pytest.approx(weights.sum() ** 2 / (weights @ weights))


def test_the_ter_settings_fit_one_point_and_the_defaults_do_not():
    X = np.random.default_rng(0).random((400, 35))
    forest = ForestRegressor(5, random_state=0).fit(X, 5 * X[:, 7] + X[:, 3])
    case = X[[X[:, 7].argmax()]]
    default = lime(forest, case, X)
    assert default.feature[0] == 7
    assert len(default) == 10
    assert default.effective_samples[0] == pytest.approx(500, rel=0.05)
    search = lime_search(forest, case, X, bins=[2, 10], widths=[1, 5])
    assert search.r2.is_monotonic_decreasing
    assert (search.bins[0], search.width[0]) == (10, 1)
    assert search.effective_samples[0] < 1.1


def test_bins_keep_their_shares_through_a_table_and_in_samples():
    X = np.transpose([np.append(np.zeros(95), [1, 2, 3, 4, 8]), [*range(80), *[np.nan] * 20]])
    names = ["rain", "flow"]
    bins = Bins.from_table(Bins.learn(X, 4).to_table(names), names)
    assert list(bins.edges[0]) == [0, 2, 4, 6, 8]
    assert list(bins.shares[0]) == [0.97, 0.02, 0, 0.01]
    drawn = bins.draw(20_000, seed=0)
    assert np.isnan(drawn).mean(axis=0) == pytest.approx([0, 0.2], abs=0.01)
    assert np.mean(drawn[:, 0] > 2) == pytest.approx(0.03, abs=0.005)


@pytest.mark.parametrize("option", [{"bins": 1}, {"width": 0}, {"features": 0}, {"samples": 2}])
def test_bad_options_are_named(option):
    forest, X, _ = fitted_forest()
    with pytest.raises(InputError, match=next(iter(option))):
        lime(forest, X.head(1), X, **option)


@pytest.mark.parametrize(
    ("r2", "samples", "weights", "doubt"),
    [
        (0.9, 200, [5, 1, np.nan], ""),
        (0.9, 200, [5, -1, 0], ""),
        (0.9, 200, [-0.1, 5, 0], "its signs contradict SHAP's"),
        (0.9, 200, [5, -1, 1], "its signs contradict SHAP's"),
        (0.3, 200, [5, 1, -1], "it explains less than half of the model"),
        (0.9, 2, [5, 1, -1], "it rests on too few samples"),
    ],
)
def test_a_fit_that_is_too_poor_to_read_says_why(r2, samples, weights, doubt):
    assert lime_caution(r2, samples, np.array(weights), np.array([4, 2, -1])) == doubt
