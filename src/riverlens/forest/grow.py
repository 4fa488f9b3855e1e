"""Fit a forest."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riverlens.forest.bagging import Bags
from riverlens.forest.draws import tree_keys
from riverlens.forest.growth import grow_tree
from riverlens.forest.inputs import as_features, as_row_values, as_weights
from riverlens.forest.monotone import order_leaves, turning_rows
from riverlens.forest.ranks import rank_columns
from riverlens.forest.screening import make_screen
from riverlens.forest.settings import ForestSettings
from riverlens.forest.splits import Limits
from riverlens.forest.trees import ABOVE_ALL, Trees, join_trees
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
    options: dict[str, Any] = {"weights": weights, "seed": seed, "n_jobs": n_jobs}
    grow = tree_grower(table, y, settings, rising=rising, **options)
    trees = thread_stream(grow, range(settings.n_estimators), n_jobs)
    return join_trees(table.shape[1], trees, settings.n_estimators)


def tree_grower(
    X: ArrayLike,
    y: ArrayLike,
    settings: ForestSettings,
    *,
    weights: ArrayLike | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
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
    """Otherwise scikit-learn grows the trees, and a limited one is not the top of the full one."""
    is_constrained = settings.monotonic_cst is not None and any(settings.monotonic_cst)
    return settings.criterion == "squared_error" and not settings.ccp_alpha and not is_constrained


def _kernel_grower(
    X: np.ndarray, y: np.ndarray, bags: Bags, n_jobs: int | None, rising: np.ndarray | None
) -> Grower:
    n_free, columns = X.shape[1], None
    if rising is not None and rising.any():
        n_free, columns = int(np.count_nonzero(~rising)), np.argsort(rising, kind="stable")
        X = X.take(columns, axis=1)
    settings, table, n_rows = bags.settings, rank_columns(X, n_jobs), len(bags.rows)
    screen = make_screen(table)
    most_leaves = max(n_rows // settings.rows_per_leaf(n_rows), 1)
    limits = Limits(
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
        own_limits = limits._replace(
            weight_per_leaf=float(settings.min_weight_fraction_leaf) * total,
            least_gain=float(settings.min_impurity_decrease) * total,
        )
        if columns is None:
            return grow_tree(table, screen, y, weights, own_limits, key)
        turning = turning_rows(int(np.count_nonzero(weights)), key) if n_free else n_rows
        tree = grow_tree(table, screen, y, weights, own_limits._replace(turning_rows=turning), key)
        order_leaves(tree, turning)
        tree["feature"] = np.where(tree["left"] < 0, -1, columns[tree["feature"]]).astype(np.int32)
        return tree

    return grow


def _scikit_learn_grower(X: np.ndarray, y: np.ndarray, settings: ForestSettings) -> Grower:
    """For what the kernel lacks. The bootstraps are still ours, so out-of-bag rows are too."""
    from sklearn.tree import DecisionTreeRegressor

    of_forest = ("n_estimators", "bootstrap", "max_samples")
    of_tree = {name: value for name, value in asdict(settings).items() if name not in of_forest}
    single_precision = X.astype(np.float32)

    def grow(weights: np.ndarray, key: np.uint64) -> dict[str, np.ndarray]:
        tree = DecisionTreeRegressor(**of_tree, random_state=int(key) >> 32)
        return import_tree(tree.fit(single_precision, y, sample_weight=weights).tree_)

    return grow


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
