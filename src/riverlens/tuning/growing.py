"""Grow any of a forest's trees alone, so that a large forest never has to be held whole."""

from collections.abc import Callable

import numpy as np

from riverlens.forest import ForestSettings
from riverlens.forest.bagging import Bags
from riverlens.forest.draws import tree_keys
from riverlens.forest.grow import _is_constrained, _kernel_grower, _scikit_learn_grower
from riverlens.forest.inputs import as_features, as_row_values, as_weights
from riverlens.tuning.exercises import Exercise


def is_grown_by_kernel(settings: ForestSettings) -> bool:
    """Otherwise scikit-learn grows the trees, and a limited one is not the top of the full one."""
    is_plain = settings.criterion == "squared_error" and not settings.ccp_alpha
    return is_plain and not _is_constrained(settings)


def tree_grower(
    exercise: Exercise, settings: ForestSettings, seed: int, n_jobs: int | None
) -> Callable[[int], dict[str, np.ndarray]]:
    """A function from an index to the arrays of the tree that `grow_forest` has there."""
    X = as_features(exercise.X)
    y = as_row_values("y", exercise.y, len(X))
    bags = Bags(as_weights(exercise.weights, len(X)), settings, seed)
    if is_grown_by_kernel(settings):
        grow = _kernel_grower(X, y, bags, n_jobs)
    else:
        grow = _scikit_learn_grower(X, y, settings)
    return lambda tree: grow(bags.row_weights(tree), tree_keys(seed, tree)[1])
