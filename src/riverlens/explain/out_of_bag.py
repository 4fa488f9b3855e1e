"""Permutation importance as ranger defines it: tree by tree, on the rows that a tree never drew."""

from collections.abc import Callable
from typing import Any

import numpy as np

from riverlens.errors import InputError
from riverlens.forest import ForestSettings, Trees
from riverlens.forest.bagging import Bags
from riverlens.forest.detours import swap_errors
from riverlens.threads import thread_map

Counts = Callable[[int], np.ndarray]
"""How often a tree drew each row."""

_OTHER_ROWS = "For rows that the forest was not grown on, pass out_of_bag=False."


def bag_counts(
    model: Any, settings: ForestSettings | None, weights: np.ndarray, seed: int
) -> Counts:
    """The bootstraps of a fitted estimator, or those that `settings` and `seed` give bare trees."""
    if hasattr(model, "settings_"):
        settings, seed = model.settings_, model.seed_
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
    drawn, root = counts(0), trees.value[0]
    # scikit-learn may spend the weights on the draws.
    means = [bag @ y / bag.sum() for bag in (drawn, drawn * weights) if bag.any()]
    if not np.isclose(means, root, rtol=0, atol=1e-7 * np.abs(y).max()).any():
        raise InputError(
            "Out-of-bag importance needs the rows, weights and seed that the forest was grown "
            f"with, in the same order. {_OTHER_ROWS}"
        )


def out_of_bag_rises(
    trees: Trees,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    counts: Counts,
    group_of: np.ndarray,
    *,
    seed: int,
    repeats: int,
    n_jobs: int | None,
) -> np.ndarray:
    """For each group, the mean over trees of the rise in mean squared error."""

    def rise(tree: int) -> np.ndarray | None:
        rows = np.flatnonzero((counts(tree) == 0) & (weights > 0))
        if not len(rows):
            return None
        random, total = np.random.default_rng([seed, tree]), np.zeros(group_of.max() + 1)
        for _ in range(repeats):
            donors = rows[shuffled(weights[rows], random)]
            total += swap_errors(trees[tree], X, y, weights, rows, donors, group_of)
        return total / (repeats * weights[rows].sum())

    rises = [each for each in thread_map(rise, range(len(trees)), n_jobs) if each is not None]
    return np.mean(rises, axis=0) if rises else np.zeros(group_of.max() + 1)


def shuffled(weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A donor for each row: a permutation, in which a row appears in proportion to its weight."""
    marks = (np.arange(len(weights)) + random.uniform(0.01, 0.99)) * weights.mean()
    return random.permutation(np.searchsorted(np.cumsum(weights), marks))
