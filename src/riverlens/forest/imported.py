"""Bring scikit-learn's trees into our arrays."""

from typing import Any

from riverlens.errors import InputError
from riverlens.forest.grow import import_tree
from riverlens.forest.trees import Trees, join_trees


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
