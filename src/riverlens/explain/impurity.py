"""Impurity importance: how much of the training error the splits on each feature removed."""

from dataclasses import replace
from typing import Any

import numpy as np

from riverlens.explain.explainer import as_explainer
from riverlens.forest import Trees, as_trees


def impurity_importance(model: Any, X: Any, *, as_shares: bool = True) -> np.ndarray:
    """Mean decrease in impurity. Of a hybrid, only the forest has splits.

    Parameters
    ----------
    model, X
        A fitted forest that `forest.as_trees` takes, and a table that says what the columns are.
    as_shares
        True gives scikit-learn's `feature_importances_`. False gives ranger's values: the fall in
        the residual sum of squares, as a mean over trees.

    Returns
    -------
    numpy.ndarray
        A value for each column of X.
    """
    explainer = as_explainer(model, X)
    trees = as_trees(explainer.trees)
    values = np.zeros(explainer.X.shape[1])
    gain = _gains_of_means(trees) if trees.gain is None else trees.gain
    if as_shares:
        values[explainer.columns] = replace(trees, gain=gain).impurity_importance()
    else:
        splits = trees.feature >= 0
        totals = np.bincount(trees.feature[splits], gain[splits], trees.n_features)
        values[explainer.columns] = totals / len(trees)
    return values


def _gains_of_means(trees: Trees) -> np.ndarray:
    """Each split's gain in squared error, from its children's means. Saved trees keep none."""
    splits = np.flatnonzero(trees.left >= 0)
    gain = np.zeros(len(trees.left))
    left = np.repeat(trees.offsets[:-1], np.diff(trees.offsets))[splits] + trees.left[splits]
    weight = trees.cover[left] * trees.cover[left + 1] / trees.cover[splits]
    gain[splits] = weight * (trees.value[left] - trees.value[left + 1]) ** 2
    return gain
