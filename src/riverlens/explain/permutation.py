"""Permutation importance: ranger's, tree by tree on out-of-bag rows, or the whole model's."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riverlens.errors import InputError
from riverlens.explain.explainer import Explainer, as_explainer, require_count
from riverlens.forest import ForestSettings, Trees, as_trees
from riverlens.forest.bagging import Bags
from riverlens.forest.detours import swap_errors
from riverlens.forest.inputs import as_row_values
from riverlens.numerics.threads import thread_map

Counts = Callable[[int], np.ndarray]
"""How often a tree drew each row."""

_OTHER_ROWS = "For rows that the forest was not grown on, pass out_of_bag=False."


def bag_counts(
    model: Any, settings: ForestSettings | None, weights: np.ndarray, seed: int
) -> Counts:
    """The bootstraps of a fitted estimator, or those that `settings` and `seed` give bare trees."""
    if hasattr(model, "settings_"):
        settings = model.settings_
        seed = model.seed_
    if settings is None and isinstance(model, Trees):
        raise InputError(f"Give the settings that the trees were grown with. {_OTHER_ROWS}")
    if not getattr(settings or model, "bootstrap", False):
        raise InputError("Without a bootstrap no row is out of bag. Pass out_of_bag=False.")
    if settings is not None:
        return Bags(weights, settings, seed).counts
    drawn = model.estimators_samples_
    if max(rows.max() for rows in drawn) >= len(weights):
        raise InputError(f"X has fewer rows than the forest was grown on. {_OTHER_ROWS}")
    return lambda tree: np.bincount(drawn[tree], minlength=len(weights))


def require_training_rows(trees: Trees, counts: Counts, y: np.ndarray, weights: np.ndarray) -> None:
    """Refuse other rows, whose bags would mean nothing. A root holds the mean of its bag."""
    drawn = counts(0)
    root = trees.value[0]
    # scikit-learn may spend the weights on the draws.
    means = [bag @ y / bag.sum() for bag in (drawn, drawn * weights) if bag.any()]
    if not np.isclose(means, root, rtol=0, atol=1e-7 * np.abs(y).max()).any():
        raise InputError(
            "Out-of-bag importance needs the rows, weights and seed that the forest was grown "
            f"with, in the same order. {_OTHER_ROWS}"
        )


def shuffled(weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A donor for each row: a permutation, in which a row appears in proportion to its weight."""
    marks = (np.arange(len(weights)) + random.uniform(0.01, 0.99)) * weights.mean()
    return random.permutation(np.searchsorted(np.cumsum(weights), marks))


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

    trees = as_trees(explainer.trees)
    counts = bag_counts(model, settings, explainer.weights, seed)
    if getattr(settings or model, "criterion", None) != "absolute_error":
        require_training_rows(trees, counts, target, explainer.weights)
    return _out_of_bag_rises(explainer, counts, target, group_of, seed, repeats)[group_of]


def _number_groups(groups: Sequence[Hashable] | None, n_columns: int) -> np.ndarray:
    if groups is None:
        return np.arange(n_columns)
    if len(groups) != n_columns:
        raise InputError(f"groups has {len(groups)} labels, and X has {n_columns} columns.")
    return pd.factorize(pd.Series(list(groups)), use_na_sentinel=False)[0]


def _out_of_bag_rises(
    explainer: Explainer,
    counts: Counts,
    y: np.ndarray,
    group_of: np.ndarray,
    seed: int,
    repeats: int,
) -> np.ndarray:
    """The rise in mean squared error for each group of features, as a mean over trees."""
    trees = as_trees(explainer.trees)
    X = explainer.table
    weights = explainer.weights
    group_of = group_of[explainer.columns]

    def rise(tree: int) -> np.ndarray | None:
        rows = np.flatnonzero((counts(tree) == 0) & (weights > 0))
        if not len(rows):
            return None
        random = np.random.default_rng([seed, tree])
        total = np.zeros(group_of.max() + 1)
        for _ in range(repeats):
            donors = rows[shuffled(weights[rows], random)]
            total += swap_errors(trees[tree], X, y, weights, rows, donors, group_of)
        return total / (repeats * weights[rows].sum())

    by_tree = thread_map(rise, range(len(trees)), explainer.n_jobs)
    rises = [each for each in by_tree if each is not None]
    return np.mean(rises, axis=0) if rises else np.zeros(group_of.max() + 1)


def _whole_model_rises(
    explainer: Explainer, y: np.ndarray, group_of: np.ndarray, seed: int, repeats: int
) -> np.ndarray:
    random = np.random.default_rng(seed)
    usual = (explainer.predict() - y) ** 2
    total = np.zeros(group_of.max() + 1)
    for _ in range(repeats):
        errors = explainer.swapped(explainer.X[shuffled(explainer.weights, random)], group_of)
        total += explainer.weights @ ((errors - y[:, None]) ** 2 - usual[:, None])
    return total / (repeats * explainer.weights.sum())
