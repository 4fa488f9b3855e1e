"""A shared score is the score of fitting that combination alone."""

import numpy as np
import pandas as pd
import pytest
from forest.tables import gauge_table, smooth_table
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.model_selection import GridSearchCV, ParameterGrid, TimeSeriesSplit

from riverlens.errors import InputError
from riverlens.forest import ForestRegressor, ForestSettings
from riverlens.tuning import families, grid_search, sharing
from riverlens.tuning.grids import PAPER_RANGES, combinations

FOREST = ForestRegressor(4, max_features=2, random_state=7, n_jobs=1)


def alone(estimator, X, y, grid, cv=2, scoring=None, **fit):
    search = GridSearchCV(estimator, grid, cv=cv, scoring=scoring, refit=False, error_score="raise")
    return search.fit(X, y, **fit).cv_results_["mean_test_score"]


def never(*_):
    raise AssertionError("something was fitted")


@pytest.mark.parametrize(
    "grid",
    [
        {"n_estimators": [1, 3, 6], "max_depth": [2, 5, None], "max_features": [1, 1.0, "sqrt"]},
        {"max_leaf_nodes": [2, 9, 40, None], "max_depth": [3, None], "min_samples_split": [2, 25]},
        {"max_leaf_nodes": [3, 12, 30], "max_depth": [4]},
        {"min_samples_leaf": [1, 0.05], "min_samples_split": [5, 0.2], "max_samples": [1, 1.0, 40]},
        {"min_impurity_decrease": [0.0, 0.01], "bootstrap": [True, False], "max_depth": [3, 6]},
        [{"ccp_alpha": [0.0, 0.02], "n_estimators": [1, 2]}, {"max_depth": [2]}, {}],
    ],
)
def test_scores_equal_grid_search_cv_on_tied_and_missing_values(grid):
    X, y = gauge_table(240)
    shared = grid_search(FOREST, X, y, grid, cv=2)
    np.testing.assert_allclose(shared.score, alone(FOREST, X, y, grid), rtol=0, atol=1e-12)
    assert shared.score.nunique() > 2


def test_trees_that_scikit_learn_grows_are_shared_only_by_their_number():
    X, y = smooth_table(120)
    grid = {"criterion": ["absolute_error"], "n_estimators": [1, 3], "max_depth": [2, None]}
    expected = alone(FOREST, X, y, grid)
    np.testing.assert_allclose(grid_search(FOREST, X, y, grid, cv=2).score, expected, atol=1e-12)


@settings(max_examples=10)
@given(
    seed=st.integers(0, 2**32 - 1),
    depth=st.integers(1, 8),
    split=st.integers(2, 40),
    leaves=st.integers(2, 50),
)
def test_any_cut_equals_its_own_fit_also_when_gains_tie(seed, depth, split, leaves):
    random = np.random.default_rng(seed)
    X, y = random.integers(4, size=(150, 4)), random.integers(3, size=150).astype(float)
    weights = random.integers(3, size=150)
    cut = {"max_depth": depth, "min_samples_split": split, "max_leaf_nodes": leaves}
    forest, fold = ForestRegressor(3, random_state=seed, n_jobs=1), (slice(100), slice(100, None))
    grids = [{name: [value] for name, value in cut.items()}, {}]
    shared = grid_search(forest, X, y, grids, [fold], sample_weight=weights)
    fitted = forest.set_params(**cut).fit(X[:100], y[:100], weights[:100])
    assert shared.score[0] == pytest.approx(fitted.score(X[100:], y[100:]), abs=1e-12)


def test_the_division_into_tasks_changes_no_digit(monkeypatch):
    X, y = gauge_table(200)
    grid = {"n_estimators": [2, 5, 9], "max_depth": [2, 4, 6], "max_features": [1, 3]}
    whole, labels = grid_search(ForestRegressor(random_state=7), X, y, grid), []

    def twice_and_backwards(work, shared, items, label):
        labels.append(label)
        return [(work(shared, item), work(shared, item))[1] for item in items[::-1]][::-1]

    monkeypatch.setattr(families, "EFFORT_PER_TASK", 8000)
    monkeypatch.setattr(families, "SUMS_PER_FAMILY", 2000)
    monkeypatch.setattr(sharing, "SUMS_PER_WAVE", 500)
    divided = grid_search(FOREST, X, y, grid, tasks=twice_and_backwards)
    pd.testing.assert_frame_equal(divided, whole, check_exact=True)
    assert len(labels) > 4


def test_the_papers_grid_grows_one_forest_for_each_max_features():
    grid = {name: PAPER_RANGES[name] for name in ("n_estimators", "max_depth", "max_features")}
    candidates = [ForestSettings(**change) for change in combinations([grid])]
    grown = families.form_families(candidates, families.Shape(8000, 48, 4000))
    assert len(candidates) == 2128
    assert [(f.forest.max_features, f.forest.n_estimators) for f in grown] == [
        (count, 1000) for count in range(6, 49, 6)
    ]


def test_the_table_keeps_values_as_given_and_in_scikit_learns_order():
    X, y = smooth_table(90)
    grid = {"max_features": [1, 1.0], "max_depth": [1, None], "n_estimators": np.array([2, 3])}
    table = grid_search(FOREST, pd.DataFrame(X), pd.Series(y), grid)
    assert repr(table[["max_depth", "max_features"]].to_dict("records")) == repr(
        [{k: v for k, v in sorted(c.items()) if k != "n_estimators"} for c in ParameterGrid(grid)]
    )
    np.testing.assert_allclose(table.score, table.filter(like="fold_").mean(axis=1))
    assert table["rank"][table.score.idxmax()] == 1


def test_a_scikit_learn_forest_lends_its_settings_and_without_chance_scores_the_same():
    X, y = smooth_table(300)
    grid = {"max_depth": [1, 3, None], "max_leaf_nodes": [3, 6, None]}
    theirs = RandomForestRegressor(2, min_samples_leaf=8, bootstrap=False)
    table = grid_search(theirs, X, y, grid, cv=2)
    np.testing.assert_allclose(table.score, alone(theirs, X, y, grid), atol=1e-9)
    assert table.score.nunique() > 3
    assert not hasattr(theirs, "estimators_")


def test_prequential_folds_and_another_score():
    X, y = smooth_table(120)
    grid, cv = {"max_depth": [1, 6]}, TimeSeriesSplit(3, gap=2)
    table = grid_search(FOREST, X, y, grid, cv, scoring="rmse")
    expected = -alone(FOREST, X, y, grid, cv, "neg_root_mean_squared_error")
    np.testing.assert_allclose(table.score, expected)
    assert table["rank"][table.score.idxmin()] == 1


def test_a_fold_that_has_no_score_is_left_out_of_the_mean():
    X, y = smooth_table(90)
    y[:30] = 0
    table = grid_search(FOREST, X, y, {"max_depth": [1, 6]})
    assert table.fold_1.isna().all()
    np.testing.assert_allclose(table.score, (table.fold_2 + table.fold_3) / 2)


def test_random_search_scores_a_repeatable_sample_of_a_grid_of_any_size():
    X, y = smooth_table(90)
    grid = {"n_estimators": [1, 2, 3], "max_depth": range(1, 9)}
    whole, some = grid_search(FOREST, X, y, grid), grid_search(FOREST, X, y, grid, draws=7)
    assert len(some.merge(whole, on=[*grid, "score"]).drop_duplicates(list(grid))) == 7
    assert some.equals(grid_search(FOREST, X, y, grid, draws=7))
    vast = dict.fromkeys(("max_depth", "min_samples_split", "max_leaf_nodes"), range(2, 10**9))
    assert len(grid_search(FOREST, X, y, vast, draws=3)) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"max_dept": [3]}}, 'Did you mean "max_depth"'),
        ({"grid": {"max_depth": []}}, "max_depth = .* is no list"),
        ({"grid": {"max_features": "sqrt"}}, "is no list"),
        ({"grid": []}, "is no grid"),
        ({"grid": {"max_depth": [3, 0]}}, "max_depth = 0"),
        ({"grid": {"max_depth": [*range(1, 99), -1]}, "draws": 1}, "max_depth = -1"),
        ({"grid": {"bootstrap": [True, False], "max_samples": [0.5]}}, "needs bootstrap"),
        ({"grid": {"max_depth": range(1, 10**6 + 1), "max_features": [1, 2]}}, "2,000,000 comb"),
        ({"grid": {"n_estimators": [10**9]}}, "1,000,000,000 is over the limit"),
        ({"grid": {"n_estimators": [9000], "min_samples_leaf": range(1, 41)}}, "360,000 trees"),
        ({"draws": 0}, "draws = 0"),
        ({"scoring": "rsme"}, 'Did you mean "rmse"'),
        ({"cv": 1}, "cv does not divide"),
        ({"cv": 500}, "cv does not divide the 60 rows"),
        ({"cv": [([0, 1], [99])]}, "cv does not divide"),
        ({"y": np.full(60, np.nan)}, "y is nan in row 0"),
        ({"estimator": ExtraTreesRegressor()}, "ExtraTreesRegressor cannot be shared"),
    ],
)
def test_what_cannot_run_is_refused_before_any_fitting(arguments, message):
    X, y = smooth_table(60)
    usual = {"estimator": FOREST, "X": X, "y": y, "grid": {"max_depth": [2]}, "tasks": never}
    with pytest.raises(InputError, match=message):
        grid_search(**usual | arguments)
