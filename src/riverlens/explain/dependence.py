"""Partial dependence: the mean prediction when every row is given the same value of a feature."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riverlens.errors import InputError
from riverlens.explain.explainer import Explainer, as_explainer, require_count
from riverlens.forest import Trees
from riverlens.forest.detours import plan_sweep, sweep_changes
from riverlens.numerics.threads import thread_map

_BLOCK_ROWS, _BLOCK_CELLS = 128, 2**17  # the most in one task, whose curves should stay in cache

Grids = Mapping[Hashable, ArrayLike]


def partial_dependence(
    model: Any,
    X: Any,
    features: Sequence[Hashable] | None = None,
    *,
    points: int = 20,
    grids: Grids | None = None,
    weights: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Partial dependence: the mean prediction when all rows get one value of a feature.

    Parameters
    ----------
    model, X
        A fitted forest that `forest.as_trees` takes, and a table of rows by features.
    features
        Columns by name or position. Default: all.
    points, grids
        How many values to spread evenly over a feature's range, or the values by feature.
    weights, n_jobs
        Each row's weight, and the most threads. Default: equal, and all cores.

    Returns
    -------
    pandas.DataFrame
        A row for each `feature` and `value`, with the mean prediction as `effect`. `density` is the
        share of the rows that lie nearest to the value.
    """
    explainer = as_explainer(model, X, weights, n_jobs)
    chosen = _grids(explainer, explainer.find(features), points, grids)
    tables = [
        pd.DataFrame(
            {
                "feature": [explainer.names[column]] * len(grid),
                "value": grid,
                "effect": curve,
                "density": _density(explainer.X[:, column], explainer.weights, grid),
            }
        )
        for (column, grid), curve in zip(chosen.items(), _curves(explainer, chosen), strict=True)
    ]
    empty = pd.DataFrame(columns=["feature", "value", "effect", "density"])
    return pd.concat(tables or [empty], ignore_index=True)


def joint_dependence(
    model: Any,
    X: Any,
    features: tuple[Hashable, Hashable],
    *,
    points: int = 10,
    grids: Grids | None = None,
    weights: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Partial dependence on two features at once.

    Parameters
    ----------
    features
        Two columns, by name or position.
    model, X, points, grids, weights, n_jobs
        As in `partial_dependence`.

    Returns
    -------
    pandas.DataFrame
        Mean predictions, with the first feature's values down and the second's across.
    """
    explainer = as_explainer(model, X, weights, n_jobs)
    chosen = _grids(explainer, explainer.find(features), points, grids)
    if len(chosen) != 2:
        raise InputError(f"features = {features!r} must be two different columns with values.")
    (first, down), (second, across) = chosen.items()
    rows = []
    for value in down:
        changed = explainer.X.copy()
        changed[:, first] = value
        rows += _curves(replace(explainer, X=changed), {second: across})
    index, columns = (pd.Index(grid, name=explainer.names[key]) for key, grid in chosen.items())
    return pd.DataFrame(rows, index, columns)


def _grids(
    explainer: Explainer, columns: list[int], points: int, given: Grids | None
) -> dict[int, np.ndarray]:
    """The values to try in each column. One that is always missing has none."""
    require_count("points", points, 2)
    by_column = dict(zip(explainer.find(list(given or {})), (given or {}).values(), strict=True))
    grids = {}
    for column in columns:
        x = explainer.X[:, column]
        if column in by_column:
            grids[column] = np.unique(np.asarray(by_column[column], float))
            if not len(grids[column]) or not np.isfinite(grids[column]).all():
                name = explainer.names[column]
                raise InputError(f"The grid of {name!r} must hold finite numbers.")
        elif not np.isnan(x).all():
            grids[column] = np.unique(np.linspace(np.nanmin(x), np.nanmax(x), points))
    return grids


def _curves(explainer: Explainer, grids: dict[int, np.ndarray]) -> list[np.ndarray]:
    place = {column: index for index, column in enumerate(explainer.columns)}
    used = [column for column in grids if column in place]
    curves = {}
    if used:
        padded = np.zeros((max(len(grids[column]) for column in used), explainer.X.shape[1]))
        for column in used:
            spare = len(padded) - len(grids[column])
            padded[:, column] = np.pad(grids[column], (0, spare), "edge")
        if isinstance(trees := explainer.trees, Trees):
            swept = np.array([place[column] for column in used])
            found = _sweep(explainer, trees, swept, explainer.for_trees(padded))
        else:
            found = np.transpose([_means_at(explainer, used, row) for row in padded])
        curves = dict(zip(used, found, strict=True))
    flat = np.average(explainer.predict(), 0, explainer.weights) if len(used) < len(grids) else 0
    return [curves.get(key, np.full(len(grid), flat))[: len(grid)] for key, grid in grids.items()]


def _means_at(explainer: Explainer, columns: list[int], row: np.ndarray) -> np.ndarray:
    """The mean prediction as each of some columns in turn takes its value in a row."""
    others = explainer.X.copy()
    others[:, columns] = row[columns]
    return np.average(explainer.swapped(others)[:, columns], 0, explainer.weights)


def _sweep(
    explainer: Explainer, trees: Trees, swept: np.ndarray, grid_rows: np.ndarray
) -> np.ndarray:
    """Curves by points, for some columns of a table that `for_trees` made."""
    sweep = plan_sweep(trees, swept, grid_rows.T[swept])
    grid_terms = explainer.ridge_terms(grid_rows).T[swept]
    size = min(_BLOCK_ROWS, _BLOCK_CELLS // grid_terms.size + 1)

    def add_up(first: int) -> np.ndarray:
        some = replace(explainer.take(slice(first, first + size)), n_jobs=1)
        forest = sweep_changes(trees, sweep, some.table).reshape(len(some.X), -1)
        ridge = grid_terms - some.ridge_terms(some.table)[:, swept, None]
        predictions = some.recombine(ridge.reshape(forest.shape), forest)
        return np.einsum("r,rc", some.weights, predictions)

    sums = thread_map(add_up, range(0, len(explainer.X), size), explainer.n_jobs)
    return np.sum(sums, axis=0).reshape(grid_terms.shape) / explainer.weights.sum()


def _density(x: np.ndarray, weights: np.ndarray, grid: np.ndarray) -> np.ndarray:
    present = ~np.isnan(x)
    nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, x[present])
    return np.bincount(nearest, weights[present], len(grid)) / weights.sum()
