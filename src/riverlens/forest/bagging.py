"""Which rows each tree saw. Nothing is stored: a bootstrap is drawn again when it is needed."""

import numpy as np
from numpy.typing import ArrayLike

from riverlens.forest.draws import count_draws, tree_keys
from riverlens.forest.inputs import as_features, as_weights
from riverlens.forest.settings import ForestSettings
from riverlens.forest.trees import Trees
from riverlens.forest.walk import mean_of_leaves
from riverlens.numerics.threads import thread_stream


class Bags:
    """The bootstraps of one fit. Rows without weight are never drawn, as if they were absent."""

    def __init__(self, weights: np.ndarray, settings: ForestSettings, seed: int) -> None:
        self.weights = weights
        self.settings = settings
        self.seed = seed
        self.rows = np.flatnonzero(weights)

    def counts(self, tree: int) -> np.ndarray:
        """How often a tree drew each row."""
        counts = np.zeros(len(self.weights), np.int32)
        if self.settings.bootstrap:
            n_draws = self.settings.draws_per_tree(len(self.rows))
            count_draws(tree_keys(self.seed, tree)[0], n_draws, self.rows, counts)
        else:
            counts[self.rows] = 1
        return counts

    def row_weights(self, tree: int) -> np.ndarray:
        """Each row's weight in a tree."""
        return self.counts(tree) * self.weights


def bootstrap_counts(
    tree: int,
    n_rows: int,
    settings: ForestSettings,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Draw the bootstrap sample of one tree of `grow_forest` again.

    Parameters
    ----------
    tree, n_rows, settings, weights, seed
        The tree's index, the number of training rows, and the arguments of `grow_forest`.

    Returns
    -------
    numpy.ndarray
        How often the tree drew each row: 0 is out of its bag.
    """
    return Bags(as_weights(weights, n_rows), settings, seed).counts(tree)


def out_of_bag_predictions(
    trees: Trees,
    X: ArrayLike,
    settings: ForestSettings,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Predict each training row by the trees that did not draw it.

    Parameters
    ----------
    trees, X, settings, weights, seed, n_jobs
        What `grow_forest` gave, and the arguments that it was given.

    Returns
    -------
    numpy.ndarray
        The mean of those trees, or NaN if all drew the row.
    """
    table = as_features(X, trees.n_features)
    bags = Bags(as_weights(weights, len(table)), settings, seed)

    def predict_unseen(tree: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(bags.counts(tree) == 0)
        return rows, mean_of_leaves(trees[tree].routes, table, rows, n_jobs=1)

    total = np.zeros(len(table))
    voters = np.zeros(len(table))
    for rows, predictions in thread_stream(predict_unseen, range(len(trees)), n_jobs):
        total[rows] += predictions
        voters[rows] += 1
    return total / np.where(voters > 0, voters, np.nan)
