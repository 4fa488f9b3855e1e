"""The hybrid's linear part: a weighted ridge that picks its own penalty and distrusts outliers."""

import numpy as np

# Per unit of weight, on standardised inputs.
PENALTIES = np.array([0.002, 0.008, 0.03, 0.12, 0.5])
BLOCKS = 5
# Errors beyond this many root mean squares count linearly: mostly rain that had not yet fallen.
HUBER_LIMIT = 3.0
# How sharply the best penalty outvotes those that are nearly as good.
_VOTE_POWER = 30
_ROWS_AT_ONCE = 2048


def _products(inputs: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted sums of products of the columns [1, inputs, target]. They add over rows."""
    products = np.zeros((inputs.shape[1] + 2,) * 2)
    for first in range(0, len(target), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        part = np.column_stack([np.ones(len(target[rows])), inputs[rows], target[rows]])
        part *= np.sqrt(weights[rows])[:, None]
        products += part.T @ part
    return products


def _solve(products: np.ndarray, penalties: np.ndarray, rising: np.ndarray | None) -> np.ndarray:
    """The intercept, then the coefficients, with `rising @ coefficients` never negative."""
    normal = products[:-1, :-1] + np.diag(np.append(0, penalties) * products[0, 0])
    moments = products[:-1, -1]
    if rising is not None and len(rising):
        from scipy.optimize import nnls

        # The dual problem: the least push along the constraints that satisfies them all.
        pushes = np.pad(rising, ((0, 0), (1, 0))).T
        root = np.linalg.cholesky(normal)
        whitened = np.linalg.solve(root, np.column_stack([pushes, -moments]))
        moments = moments + pushes @ nnls(whitened[:, :-1], whitened[:, -1])[0]
    return np.linalg.solve(normal, moments)


def fit_ridge(
    inputs: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    penalty_factor: np.ndarray,
    rising: np.ndarray | None = None,
) -> tuple[float, np.ndarray]:
    """The intercept and the coefficients. Rows are in time order.

    `penalty_factor` multiplies each input's penalty. The penalty itself comes from leaving out one
    stretch of the rows at a time, so a record with one flood gets a stronger one than a long one.
    Each row of `rising` is a change of the inputs that must not lower the output.
    """
    edges = np.linspace(0, len(target), BLOCKS + 1).astype(int)
    stretches = map(slice, edges[:-1], edges[1:])
    blocks = [_products(inputs[rows], target[rows], weights[rows]) for rows in stretches]
    whole = np.sum(blocks, axis=0)
    penalties = _choose_penalty(whole, blocks, penalty_factor) * penalty_factor
    solution = robust_solution(inputs, target, weights, penalties, rising, whole)
    return float(solution[0]), solution[1:]


def robust_solution(
    inputs: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    rising: np.ndarray | None,
    whole: np.ndarray | None = None,
) -> np.ndarray:
    """The intercept, then the coefficients, of a ridge with Huber's loss and given penalties."""
    if whole is None:
        whole = _products(inputs, target, weights)
    solution = _solve(whole, penalties, rising)
    for _ in range(2):
        errors = np.abs(target - solution[0] - inputs @ solution[1:])
        limit = HUBER_LIMIT * np.sqrt(np.average(errors**2, weights=weights))
        far = errors > limit
        excess = _products(inputs[far], target[far], weights[far] * (1 - limit / errors[far]))
        solution = _solve(whole - excess, penalties, rising)
    return solution


def _choose_penalty(whole: np.ndarray, blocks: list[np.ndarray], factor: np.ndarray) -> float:
    """The penalty by cross-validation, from the products of all rows and of each block."""
    errors = np.zeros(len(PENALTIES))
    for block in blocks:
        for number, penalty in enumerate(PENALTIES):
            residual = np.append(_solve(whole - block, penalty * factor, None), -1)
            errors[number] += max(residual @ block @ residual, 0.0)
    votes = (errors.min() / errors) ** _VOTE_POWER if errors.all() else np.ones(len(errors))
    return float(np.exp(np.average(np.log(PENALTIES), weights=votes)))
