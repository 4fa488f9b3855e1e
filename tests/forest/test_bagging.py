import numpy as np
import pytest
from forest.tables import smooth_table

from riverlens.forest import ForestSettings, bootstrap_counts, grow_forest, out_of_bag_predictions


def test_a_bootstrap_leaves_out_one_row_in_e():
    counts = bootstrap_counts(0, 100_000, ForestSettings())
    assert counts.sum() == 100_000
    assert (counts == 0).mean() == pytest.approx(1 / np.e, abs=0.005)
    assert counts.var() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("max_samples", "draws"), [(0.25, 50), (30, 30), (1e-9, 1), (500, 500)])
def test_max_samples_sets_the_draws(max_samples, draws):
    assert bootstrap_counts(3, 200, ForestSettings(max_samples=max_samples)).sum() == draws


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_counts_are_those_that_the_trees_grew_on(criterion):
    X, y = smooth_table(100)
    settings = ForestSettings(n_estimators=4, criterion=criterion)
    trees = grow_forest(X, y, settings, seed=7)
    for t in range(4):
        learnt_by_heart = trees[t].predict(X) == y
        drawn = bootstrap_counts(t, 100, settings, seed=7) > 0
        np.testing.assert_array_equal(learnt_by_heart, drawn)


def test_out_of_bag_predictions_average_the_trees_that_missed_a_row():
    X, y = smooth_table(missing=0.1)
    settings = ForestSettings(n_estimators=10)
    options = {"weights": np.arange(len(y)) % 9, "seed": 2}
    trees = grow_forest(X, y, settings, **options)
    drawn = [bootstrap_counts(t, len(y), settings, **options) > 0 for t in range(10)]
    expected = np.ma.array([trees[t].predict(X) for t in range(10)], mask=drawn).mean(axis=0)
    assert expected.mask.any()
    serial, parallel = (
        out_of_bag_predictions(trees, X, settings, n_jobs=n, **options) for n in (1, 3)
    )
    np.testing.assert_allclose(serial, expected.filled(np.nan))
    np.testing.assert_array_equal(serial, parallel)
