"""Bring scikit-learn's trees into our arrays."""

from typing import Any

import numpy as np

from riverlens.errors import InputError
from riverlens.forest.trees import ABOVE_ALL, Trees, join_trees


def as_trees(model: Any) -> Trees:
    """Convert a fitted model to flat arrays.

    Parameters
    ----------
    model
        `Trees`, a `ForestRegressor`, or scikit-learn's `RandomForestRegressor`,
        `ExtraTreesRegressor` or `DecisionTreeRegressor`.

    Returns
    -------
    Trees
        Trees that predict as the model does.
    """
    if isinstance(model, Trees):
        return model

    from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
    from sklearn.tree import DecisionTreeRegressor
    from sklearn.utils.validation import check_is_fitted

    from riverlens.forest.estimator import ForestRegressor

    known = (ForestRegressor, RandomForestRegressor, ExtraTreesRegressor, DecisionTreeRegressor)
    if not isinstance(model, known):
        names = ", ".join(kind.__name__ for kind in known)
        raise TypeError(f"Cannot read trees from {type(model).__name__}. Use one of {names}.")
    check_is_fitted(model)
    if isinstance(model, ForestRegressor):
        return model.trees_
    if model.n_outputs_ != 1:
        raise InputError(f"The model has {model.n_outputs_} targets. Fit one model for each.")
    members = getattr(model, "estimators_", [model])
    trees = (import_tree(member.tree_) for member in members)
    return join_trees(model.n_features_in_, trees, len(members))


def import_tree(tree: Any) -> dict[str, np.ndarray]:
    """The `PER_NODE` arrays of an estimator's `tree_`, renumbered so that siblings are adjacent."""
    is_split = tree.children_left >= 0
    children = np.column_stack([tree.children_left, tree.children_right])[is_split]
    impurity = tree.impurity * tree.weighted_n_node_samples
    gain = np.zeros(len(is_split))
    gain[is_split] = np.maximum(impurity[is_split] - impurity[children].sum(axis=1), 0)
    arrays = {
        "feature": np.where(is_split, tree.feature, -1),
        "threshold": np.where(is_split, _float64_threshold(tree.threshold), 0),
        "missing_left": is_split & (tree.missing_go_to_left != 0),
        "left": np.where(is_split, 2 * np.cumsum(is_split) - 1, -1),
        "value": tree.value[:, 0, 0],
        "cover": tree.weighted_n_node_samples,
        "n_rows": tree.n_node_samples,
        "gain": gain,
    }
    order = np.append(0, children)
    return {name: array[order] for name, array in arrays.items()}


def _float64_threshold(threshold: np.ndarray) -> np.ndarray:
    """The largest float64 that goes left in scikit-learn, which first rounds it to float32."""
    nearest = threshold.astype(np.float32)
    below = np.where(nearest > threshold, np.nextafter(nearest, -np.inf), nearest)
    halfway = (below.astype(np.float64) + np.nextafter(below, np.inf)) / 2
    rounds_down = halfway.astype(np.float32) == below
    return np.minimum(np.where(rounds_down, halfway, np.nextafter(halfway, -np.inf)), ABOVE_ALL)
