"""Backward elimination on plain arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import cross_val_score

from riverlens.errors import InputError
from riverlens.explain.permutation import permutation_importance
from riverlens.forest import ForestRegressor
from riverlens.study.selection import SelectionSettings
from riverlens.tuning import backward_elimination
from riverlens.tuning.elimination import set_sizes

FOREST = ForestRegressor(15, max_features=0.5, random_state=3, n_jobs=1)


def three_among_noise(n_features=12):
    X = np.random.default_rng(0).uniform(size=(360, n_features))
    return X, 4 * X[:, 7] + 3 * (X[:, 2] > 0.5) + 2 * X[:, 9]


def error_of(X, y):
    return -cross_val_score(FOREST, X, y, cv=3, scoring="neg_root_mean_squared_error").mean()


def test_the_true_features_go_last_and_the_curve_is_their_cross_validated_error():
    X, y = three_among_noise()
    found = backward_elimination(FOREST, X, y)
    assert set(found.order[:3]) == {2, 7, 9} <= set(found.columns)
    assert len(found.columns) <= 4
    curve = found.curve.set_index("n_features")
    for size in curve.index:
        assert curve.rmse[size] == pytest.approx(error_of(X[:, sorted(found.order[:size])], y))
    assert curve.rmse[curve.chosen].item() == curve.rmse.min() < 0.9 * curve.rmse[12]


def test_the_papers_form_ranks_once_on_all_rows_and_drops_one_at_a_time():
    X, y = three_among_noise()
    found = backward_elimination(FOREST, X, y, drop=1, rank="once")
    importance = permutation_importance(FOREST.fit(X, y), X, y, seed=3)
    assert list(found.curve.n_features) == list(range(12, 0, -1))
    assert list(found.order) == list(np.argsort(-importance))


def test_a_tolerance_trades_error_for_fewer_features():
    X, y = three_among_noise()
    y = y + np.random.default_rng(1).normal(0, 1, len(y))
    strict, loose = (backward_elimination(FOREST, X, y, drop=1, tolerance=t) for t in (0, 0.3))
    assert set(loose.columns) < set(strict.columns)


def test_a_scikit_learn_forest_without_a_bootstrap_can_be_ranked():
    forest = RandomForestRegressor(10, max_features=0.5, bootstrap=False, random_state=0)
    assert {2, 7, 9} <= set(backward_elimination(forest, *three_among_noise()).columns)


@given(
    n_features=st.integers(1, 600),
    drop=st.integers(1, 50) | st.floats(0.001, 0.999),
    fewest=st.integers(1, 40),
)
def test_sizes_fall_from_all_features_to_the_fewest(n_features, drop, fewest):
    sizes = set_sizes(n_features, SelectionSettings(drop=drop, min_features=fewest))
    assert (sizes[0], sizes[-1]) == (n_features, min(fewest, n_features))
    assert (np.diff(sizes) < 0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"drop": 0}, "Cannot drop 0"),
        ({"drop": 1.0}, "Cannot drop 1.0"),
        ({"rank": "onse"}, 'Did you mean "once"'),
        ({"drop": 1, "X": np.zeros((360, 3000))}, "3,000 steps"),
    ],
)
def test_wrong_settings_are_refused(arguments, message):
    X, y = three_among_noise()
    with pytest.raises(InputError, match=message):
        backward_elimination(**{"estimator": FOREST, "X": X, "y": y} | arguments)
