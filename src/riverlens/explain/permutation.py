"""Permutation importance: how much worse a model gets when a feature is shuffled."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riverlens.errors import InputError
from riverlens.explain.explainer import Explainer, as_explainer, require_count
from riverlens.explain.out_of_bag import (
    bag_counts,
    out_of_bag_rises,
    require_training_rows,
    shuffled,
)
from riverlens.forest import ForestSettings
from riverlens.forest.inputs import as_row_values


def permutation_importance(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    settings: ForestSettings | None = None,
    weights: ArrayLike | None = None,
    seed: int = 0,
    out_of_bag: bool = True,
    groups: Sequence[Hashable] | None = None,
    repeats: int = 1,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Permutation importance: the rise in mean squared error when a column is shuffled.

    Parameters
    ----------
    model, X, y
        A fitted forest that `forest.as_trees` takes, a table of rows by features, and the target.
    settings, seed
        Those that bare `Trees` were grown with. The seed also fixes the shuffles.
    out_of_bag
        True is ranger's unscaled measure: each tree is scored on its out-of-bag rows, so X, y and
        `weights` are those of training. False is scikit-learn's: the whole model, on any rows.
    groups
        A label for each column. Those with one label are shuffled together, and get one value.
    repeats
        How many shuffles are averaged.
    weights, n_jobs
        Each row's weight, and the most threads. Default: equal, and all cores.

    Returns
    -------
    numpy.ndarray
        A value for each column of X, in the square of the target's unit.
    """
    explainer = as_explainer(model, X, weights, n_jobs)
    target = as_row_values("y", y, len(explainer.X))
    group_of = _number_groups(groups, explainer.X.shape[1])
    require_count("repeats", repeats, 1)
    if not out_of_bag:
        return _whole_model_rises(explainer, target, group_of, seed, repeats)[group_of]
    if explainer.linear:
        raise InputError("A riverlens model is shuffled as a whole. Pass out_of_bag=False.")

    counts = bag_counts(model, settings, explainer.weights, seed)
    if getattr(settings or model, "criterion", None) != "absolute_error":
        require_training_rows(explainer.trees, counts, target, explainer.weights)
    rises = out_of_bag_rises(
        explainer.trees,
        explainer.table,
        target,
        explainer.weights,
        counts,
        group_of[explainer.columns],
        seed=seed,
        repeats=repeats,
        n_jobs=n_jobs,
    )
    return rises[group_of]


def _number_groups(groups: Sequence[Hashable] | None, n_columns: int) -> np.ndarray:
    if groups is None:
        return np.arange(n_columns)
    if len(groups) != n_columns:
        raise InputError(f"groups has {len(groups)} labels, and X has {n_columns} columns.")
    return pd.factorize(pd.Series(list(groups)), use_na_sentinel=False)[0]


def _whole_model_rises(
    explainer: Explainer, y: np.ndarray, group_of: np.ndarray, seed: int, repeats: int
) -> np.ndarray:
    random, usual = np.random.default_rng(seed), (explainer.predict() - y) ** 2
    total = np.zeros(group_of.max() + 1)
    for _ in range(repeats):
        errors = explainer.swapped(explainer.X[shuffled(explainer.weights, random)], group_of)
        total += explainer.weights @ ((errors - y[:, None]) ** 2 - usual[:, None])
    return total / (repeats * explainer.weights.sum())
