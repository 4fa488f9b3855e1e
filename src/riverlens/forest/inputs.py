"""Check the arrays that callers pass, since the kernels check nothing."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riverlens.errors import InputError
from riverlens.forest.compiled import read_only


def as_features(X: Any, n_features: int | None = None) -> np.ndarray:
    """X as rows by features in float64, with NaN for what is missing."""
    if hasattr(X, "columns") and hasattr(X, "isna"):
        X = X.to_numpy(np.float64, na_value=np.nan)  # NumPy alone refuses pandas' NA
    elif hasattr(X, "toarray"):
        X = X.toarray()
    X = np.asarray(X, np.float64)
    if X.ndim != 2 or X.shape[1] == 0:
        raise InputError(f"X must be a table of rows by features, but its shape is {X.shape}.")
    if n_features not in (None, X.shape[1]):
        raise InputError(f"X has {X.shape[1]} features, but the trees were grown on {n_features}.")
    if np.isinf(X).any():
        row, column = np.argwhere(np.isinf(X))[0]
        raise InputError(f"X is infinite at [{row}, {column}]. Use NaN for a missing value.")
    return read_only(X)


def as_row_values(name: str, values: ArrayLike, n_rows: int) -> np.ndarray:
    """One finite float64 for each row."""
    array = np.asarray(values, np.float64)
    if array.shape != (n_rows,):
        raise InputError(
            f"{name} must hold one number for each of the {n_rows} rows, "
            f"but its shape is {array.shape}."
        )
    if not np.isfinite(array).all():
        row = np.argmin(np.isfinite(array))
        raise InputError(f"{name} is {array[row]} in row {row}. Leave such rows out.")
    return read_only(array)


def as_weights(weights: ArrayLike | None, n_rows: int) -> np.ndarray:
    """Each row's weight: 1 unless given."""
    if n_rows == 0:
        raise InputError("X has no rows to grow trees on.")
    array = as_row_values("weights", np.ones(n_rows) if weights is None else weights, n_rows)
    if array.min() < 0 or array.max() == 0:
        raise InputError("Sample weights must not be negative, nor all zero.")
    return array


def fitted_order(model: Any, X: Any) -> list[int] | None:
    """The places in X of the model's columns, if both have names and their order differs."""
    if not hasattr(model, "feature_names_in_") or not hasattr(X, "columns"):
        return None
    fitted = list(model.feature_names_in_)
    given = list(X.columns)
    if fitted == given or not all(isinstance(name, str) for name in given):
        return None
    if sorted(fitted) != sorted(given):
        raise InputError(
            "The feature names should match those that were passed during fit. "
            f"Missing: {sorted(set(fitted) - set(given))}. "
            f"Unknown: {sorted(set(given) - set(fitted))}."
        )
    place = {name: index for index, name in enumerate(given)}
    return [place[name] for name in fitted]
