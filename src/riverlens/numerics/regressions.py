"""Small weighted regressions on a few dozen columns."""

import numpy as np

TINY = 1e-9
_ROUNDS = 15
# In fitted sizes: the span over which the pinball loss bends, and the errors' density there.
_SMOOTH, _DENSITY = 0.1, 0.2


def nonnegative_fit(columns: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Least squares with no negative coefficient. The faint ridge settles equal columns."""
    from scipy.optimize import nnls

    table = np.column_stack([columns, target]) * np.sqrt(weights)[:, None]
    products = table.T @ table
    norms = np.sqrt(np.diag(products)) + TINY
    # The triangle of a Cholesky factorisation is the same problem in a few rows.
    triangle = np.linalg.cholesky(products / np.outer(norms, norms) + 1e-6 * np.eye(len(norms))).T
    solution = nnls(triangle[:, :-1], triangle[:, -1], maxiter=100 * len(norms))[0]
    return np.asarray(solution * norms[-1] / norms[:-1])


def weighted_quantiles(values: np.ndarray, levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted quantiles, interpolated so that they change little when the weights do."""
    order = np.argsort(values, kind="stable")
    middles = np.cumsum(weights[order]) - weights[order] / 2
    return np.interp(levels * weights.sum(), middles, values[order])


def fit_quantile(
    columns: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    level: float,
    prior: np.ndarray,
    penalty: float,
) -> np.ndarray:
    """Positive coefficients for an upper quantile, for a stack of tables of rows by columns.

    The loss is the pinball loss over the target's mean size, plus `penalty` times the squared
    distance from the `prior`. A fixed number of Fisher scoring steps in the logarithms makes the
    result a smooth function of the data, which a linear program's is not.
    """
    weights = weights / (np.sum(weights * np.abs(target), axis=1, keepdims=True) + TINY)
    found = np.array(prior)
    identity = np.eye(prior.shape[1])
    for _ in range(_ROUNDS):
        size = (columns @ found[:, :, None])[:, :, 0] + TINY
        is_below = (1 + np.tanh((size - target) / (_SMOOTH * size))) / 2
        slope = ((weights * (is_below - level))[:, None] @ columns)[:, 0]
        slope += 2 * penalty * (found - prior)
        bend = (columns * (_DENSITY * weights / size)[:, :, None]).swapaxes(1, 2) @ columns
        bend += 2 * penalty * identity
        # This term keeps a coefficient that heads for zero from holding up the others.
        bend += identity * (np.abs(slope) / found)[:, None]
        stride = np.linalg.solve(bend, slope[:, :, None])[:, :, 0] / found
        found *= np.exp(-stride.clip(-1, 1))
    return found
