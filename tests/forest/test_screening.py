"""On wide tables, bounds spare most features a trial. They must never change a tree."""

import numpy as np
import pytest

from riverlens.forest import ForestSettings, grow_forest, screening


def rainy_table(random, n_rows, n_features):
    """Showers in tenths of a millimetre, with copies, gaps, constants and some exact columns."""
    wet = random.random((n_rows, 1)) < 0.5
    X = (random.gamma(1, 1, (n_rows, n_features)) * wet).round(1)
    X[:, 20:40] = random.normal(size=(n_rows, 20))
    X[:, 40:45], X[:, 45], X[:, 46] = X[:, :5], 1, np.nan
    y = X[:, 3] + X[:, 25] ** 2 + random.normal(size=n_rows).round()
    gaps = random.random(X.shape) < 0.1 * (np.arange(n_features) % 3 == 0)
    return np.where(gaps, np.nan, X), y + 3 * gaps[:, 6]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "settings", [{}, {"max_features": 0.2, "min_samples_leaf": 4}, {"min_samples_leaf": 9}]
)
def test_the_trees_are_the_same_with_and_without_bounds(monkeypatch, seed, settings):
    random = np.random.default_rng(seed)
    X, y = rainy_table(random, 150, 203)
    y = [y, 2543 + y / 1000, 1e12 * y][seed % 3]
    weights = 10 ** random.uniform(-6, 6, len(y)) if seed >= 3 else None
    settings = ForestSettings(**{"n_estimators": 5, "max_features": 1.0} | settings)

    def arrays():
        return grow_forest(X, y, settings, weights=weights, seed=seed).to_arrays()

    usual = arrays()
    monkeypatch.setattr(screening, "LEAST_FEATURES", 100)
    assert len(usual["feature"]) > 50
    np.testing.assert_equal(arrays(), usual)
