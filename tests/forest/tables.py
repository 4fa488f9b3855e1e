"""Tables to grow trees on."""

import numpy as np


def smooth_table(n_rows=400, n_features=6, seed=0, missing=0.0):
    """Continuous values that float32 holds exactly, so that scikit-learn sees the same ones."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32).astype(np.float64)
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.3 * rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def gauge_table(n_rows=600, seed=0):
    """Rain in tips and its sums, a level in millimetres, gaps, and a target in coarse steps."""
    rng = np.random.default_rng(seed)
    rain = 0.2 * rng.poisson(2, (n_rows, 3)) * (rng.random((n_rows, 3)) < 0.3)
    level = 2543 + rng.integers(0, 40, n_rows) / 1000
    X = np.column_stack([rain, rain.sum(axis=1), rain[:, 0] - rain[:, 1], level, 2 * level])
    y = np.round(X[:, 3] * (level - 2543) * 30 + rng.normal(0, 0.1, n_rows), 1)
    X[rng.random(X.shape) < 0.03] = np.nan
    return X, y


def sparse_table(n_rows=165, n_features=100, seed=0):
    """Rain that is 95 % zeros, on which trees grow very deep."""
    rng = np.random.default_rng(seed)
    X = rng.exponential(size=(n_rows, n_features)) * (rng.random((n_rows, n_features)) < 0.05)
    return X, rng.normal(size=n_rows)
