"""Fit a forest."""

from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np
from numpy.typing import ArrayLike

from riverlens.forest.bagging import Bags
from riverlens.forest.draws import tree_keys
from riverlens.forest.growth import grow_tree
from riverlens.forest.imported import import_tree
from riverlens.forest.inputs import as_features, as_row_values, as_weights
from riverlens.forest.monotone import order_leaves, turning_rows
from riverlens.forest.ranks import rank_columns
from riverlens.forest.screening import make_screen
from riverlens.forest.settings import ForestSettings
from riverlens.forest.splits import TreeLimits
from riverlens.forest.trees import Trees, join_trees
from riverlens.numerics.threads import thread_stream

Grower = Callable[[np.ndarray, np.uint64], dict[str, np.ndarray]]
"""Makes a tree's arrays from its rows' weights and its root's key."""

_JUST_UNDER = 1 - 1e-12  # so that a limit that is met exactly is met after rounding too


def grow_forest(
    X: ArrayLike,
    y: ArrayLike,
    settings: ForestSettings,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    rising: np.ndarray | None = None,
) -> Trees:
    """Grow a random forest with exact splits, the same for any number of threads.

    Parameters
    ----------
    X, y, settings
        Rows by features, which may hold NaN; the target; and how the trees are grown.
    weights
        In each tree a row counts as its weight times the number of times that it was drawn.
    seed, n_jobs
        The seed of all draws, and the most threads. Default: all cores.
    rising
        A mask of the features whose rise must never lower a prediction.

    Returns
    -------
    Trees
        The forest, as flat arrays.
    """
    table = as_features(X)
    grow = tree_grower(table, y, settings, weights, seed, n_jobs, rising)
    trees = thread_stream(grow, range(settings.n_estimators), n_jobs)
    return join_trees(table.shape[1], trees, settings.n_estimators)


def tree_grower(
    X: ArrayLike,
    y: ArrayLike,
    settings: ForestSettings,
    weights: ArrayLike | None,
    seed: int,
    n_jobs: int | None,
    rising: np.ndarray | None = None,
) -> Callable[[int], dict[str, np.ndarray]]:
    """A function from an index to that tree's arrays, so that a forest need not be held whole."""
    table = as_features(X)
    bags = Bags(as_weights(weights, len(table)), settings, seed)
    target = as_row_values("y", y, len(table))
    if is_grown_by_kernel(settings):
        grow = _kernel_grower(table, target, bags, n_jobs, rising)
    else:
        if rising is not None:
            settings = replace(settings, monotonic_cst=rising.astype(int).tolist())
        grow = _scikit_learn_grower(table, target, settings)
    return lambda tree: grow(bags.row_weights(tree), tree_keys(seed, tree)[1])


def is_grown_by_kernel(settings: ForestSettings) -> bool:
    """Whether the kernel grows these trees. Of scikit-learn's, a limited one is no pruned one."""
    is_constrained = settings.monotonic_cst is not None and any(settings.monotonic_cst)
    return settings.criterion == "squared_error" and not settings.ccp_alpha and not is_constrained


def _kernel_grower(
    X: np.ndarray, y: np.ndarray, bags: Bags, n_jobs: int | None, rising: np.ndarray | None
) -> Grower:
    n_free = X.shape[1]
    columns = None
    if rising is not None and rising.any():
        n_free = int(np.count_nonzero(~rising))
        columns = np.argsort(rising, kind="stable")
        X = X.take(columns, axis=1)
    settings = bags.settings
    table = rank_columns(X, n_jobs)
    n_rows = len(bags.rows)
    screen = make_screen(table)
    most_leaves = max(n_rows // settings.rows_per_leaf(n_rows), 1)
    limits = TreeLimits(
        features_per_split=settings.features_per_split(X.shape[1]),
        rows_per_split=settings.rows_per_split(n_rows),
        rows_per_leaf=settings.rows_per_leaf(n_rows),
        max_depth=int(settings.max_depth or n_rows),
        max_nodes=2 * min(int(settings.max_leaf_nodes or n_rows), most_leaves) - 1,
        best_first=settings.max_leaf_nodes is not None,
        weight_per_leaf=0.0,
        least_gain=0.0,
        noise=1e-13 * float(np.abs(y[bags.rows]).max()),
        first_rising=n_free,
        turning_rows=0,
    )

    def grow(weights: np.ndarray, key: np.uint64) -> dict[str, np.ndarray]:
        total = float(weights.sum()) * _JUST_UNDER
        tree_limits = limits._replace(
            weight_per_leaf=float(settings.min_weight_fraction_leaf) * total,
            least_gain=float(settings.min_impurity_decrease) * total,
        )
        if columns is None:
            return grow_tree(table, screen, y, weights, tree_limits, key)
        turning = turning_rows(int(np.count_nonzero(weights)), key) if n_free else n_rows
        tree = grow_tree(table, screen, y, weights, tree_limits._replace(turning_rows=turning), key)
        order_leaves(tree, turning)
        tree["feature"] = np.where(tree["left"] < 0, -1, columns[tree["feature"]]).astype(np.int32)
        return tree

    return grow


def _scikit_learn_grower(X: np.ndarray, y: np.ndarray, settings: ForestSettings) -> Grower:
    """A grower for what the kernel lacks. The bootstraps are still ours, as are the bags."""
    from sklearn.tree import DecisionTreeRegressor

    of_forest = ("n_estimators", "bootstrap", "max_samples")
    of_tree = {name: value for name, value in asdict(settings).items() if name not in of_forest}
    single_precision = X.astype(np.float32)

    def grow(weights: np.ndarray, key: np.uint64) -> dict[str, np.ndarray]:
        tree = DecisionTreeRegressor(**of_tree, random_state=int(key) >> 32)
        return import_tree(tree.fit(single_precision, y, sample_weight=weights).tree_)

    return grow
