"""SHAP values of a forest: how much each feature moved each prediction from the mean."""

from functools import cache
from typing import Any

import numpy as np

from riverlens.explain.tree_shap_kernel import add_credits, empty_path, measure_paths
from riverlens.forest import Trees, as_trees
from riverlens.forest.inputs import as_features, fitted_order
from riverlens.forest.lanes import WIDE
from riverlens.forest.walk import paired_columns
from riverlens.numerics.threads import thread_count, thread_map

_BLOCK = 128  # rows explained together: enough to share a split's set-up, few enough to cache
_MOST_PATH_CELLS = 2**22  # rows x levels x points, which narrows the block for very deep trees


def shap_values(model: Any, X: Any, *, n_jobs: int | None = None) -> np.ndarray:
    """Path-dependent TreeSHAP values.

    Parameters
    ----------
    model, X
        A fitted forest that `forest.as_trees` takes, and a table of rows by features.
    n_jobs
        The most threads. Default: all cores.

    Returns
    -------
    numpy.ndarray
        Rows by features, in the order of X. Each row adds up to its prediction minus the trees'
        `expected_value`, and does not depend on the rows that it is asked with.
    """
    trees = as_trees(model)
    order = fitted_order(model, X)
    table = as_features(X, trees.n_features)
    if order is None:
        return _explain(trees, table, n_jobs)
    return _explain(trees, as_features(table[:, order]), n_jobs)[:, np.argsort(order)]


def _explain(trees: Trees, X: np.ndarray, n_jobs: int | None) -> np.ndarray:
    nodes = trees.nodes
    depth, distinct = _longest_paths(trees)
    n_points = _points_needed(distinct)
    most_points = int(n_points.max())
    rules = _quadrature_rules(most_points)
    scale = float(np.ptp(trees.value)) or 1.0  # keeps any unit within float32's range
    moved = trees.predict(X, n_jobs) - trees.expected_value
    values = np.empty(X.shape)
    widest = min(_BLOCK, _MOST_PATH_CELLS // ((depth + 1) * most_points))
    block = _whole_vectors(min(widest, len(X) // thread_count(n_jobs)) or 1)

    def explain_block(start: int) -> None:
        rows = np.arange(start, min(start + block, len(X)))
        credits = np.zeros((trees.n_features, _whole_vectors(len(rows))))
        (x,) = paired_columns(X, rows, credits.shape[1])
        path = empty_path(depth, most_points, *credits.shape)
        add_credits(nodes, scale, rules, n_points, x, path, credits)
        found = np.ascontiguousarray(credits.T[: len(rows)]) * (scale / len(trees))
        values[rows] = _adding_up_to(moved[rows], found)

    thread_map(explain_block, range(0, len(X), block), n_jobs)
    return values


def _whole_vectors(n_rows: int) -> int:
    return n_rows + -n_rows % WIDE


def _longest_paths(trees: Trees) -> tuple[int, np.ndarray]:
    """The forest's depth, and for each tree the most distinct features on a path."""
    stack = np.empty(np.diff(trees.offsets).max(), np.int64)
    most = np.zeros((len(trees), 2), np.int64)
    measure_paths(trees.nodes, stack, np.zeros(trees.n_features, np.int64), most)
    depths, distinct = most.T
    return int(depths.max()), distinct


def _points_needed(distinct: np.ndarray) -> np.ndarray:
    """Gauss-Legendre points for paths with so many distinct features, D.

    The integrand's degree is below D, so D / 2 points are exact. Its hardest form is
    (1 - t)^(D - 1), and 1.9 sqrt(D) - 1 points bring even that to about 1e-5 of itself.
    """
    enough = np.minimum(distinct / 2, 1.9 * np.sqrt(distinct) - 1)
    return np.ceil(enough).clip(1).astype(np.int64)


@cache
def _quadrature_rules(most_points: int) -> np.ndarray:
    """`rules[n, :n]` holds the points and weights of the n-point rule on [0, 1]."""
    rules = np.zeros((most_points + 1, most_points, 2))
    for n in range(1, most_points + 1):
        points, weights = np.polynomial.legendre.leggauss(n)
        rules[n, :n] = np.column_stack([(points + 1) / 2, weights / 2])
    return rules


def _adding_up_to(totals: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Share out float32's rounding error by size, so that rows add up and zeros stay zero."""
    sizes = np.abs(values)
    gap = totals - values.sum(axis=1)
    whole = sizes.sum(axis=1)
    return values + sizes * (gap / np.where(whole > 0, whole, np.inf))[:, None]
