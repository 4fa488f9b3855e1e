"""Accumulated local effects, which move each row only within its own interval of a feature."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riverlens.errors import InputError
from riverlens.explain.explainer import as_explainer, require_count


def accumulated_local_effects(
    model: Any,
    X: Any,
    features: Sequence[Hashable] | None = None,
    *,
    intervals: int = 20,
    spacing: Literal["mixed", "quantiles"] = "mixed",
    weights: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Accumulated local effects (ALE) of features. Missing values are left out.

    Parameters
    ----------
    model, X
        A fitted forest that `forest.as_trees` takes, and a table of rows by features.
    features
        Columns by name or position. Default: all.
    intervals, spacing
        How each feature's range is cut. "quantiles" gives the edges of R's iml, which leave one
        interval for all the storms of a mostly dry gauge. "mixed" spreads half of them evenly.
    weights, n_jobs
        Each row's weight, and the most threads. Default: equal, and all cores.

    Returns
    -------
    pandas.DataFrame
        A row for each `feature` and edge (`value`), with the centred `effect` there. `density` is
        the share of the rows in the interval that ends at the edge.
    """
    require_count("intervals", intervals, 1)
    if spacing not in ("mixed", "quantiles"):
        raise InputError(f'spacing = {spacing!r} is unknown. Choose "mixed" or "quantiles".')
    explainer = as_explainer(model, X, weights, n_jobs)
    below = explainer.X.copy()
    above = explainer.X.copy()
    placed = {}
    for column in explainer.find(features):
        rows = np.flatnonzero(~np.isnan(explainer.X[:, column]) & (explainer.weights > 0))
        if len(rows):
            edges = _edges(explainer.X[rows, column], intervals, spacing)
            ends = np.searchsorted(edges, explainer.X[rows, column]).clip(min(1, len(edges) - 1))
            below[rows, column], above[rows, column] = edges[ends - 1], edges[ends]
            placed[column] = rows, edges, ends
    steps = explainer.swapped(above) - explainer.swapped(below)

    tables = []
    for column, (rows, edges, ends) in placed.items():
        weight = np.bincount(ends, explainer.weights[rows], len(edges))
        total = np.bincount(ends, explainer.weights[rows] * steps[rows, column], len(edges))
        effect = np.cumsum(total / np.where(weight > 0, weight, 1))
        effect -= weight[1:] @ (effect[1:] + effect[:-1]) / 2 / weight.sum()
        curve = {"value": edges, "effect": effect, "density": weight / explainer.weights.sum()}
        tables.append(pd.DataFrame({"feature": [explainer.names[column]] * len(edges), **curve}))
    empty = pd.DataFrame(columns=["feature", "value", "effect", "density"])
    return pd.concat(tables or [empty], ignore_index=True)


def _edges(x: np.ndarray, intervals: int, spacing: str) -> np.ndarray:
    """The edges of the intervals. Each is a value that occurs, so no interval is empty."""
    x = np.sort(x)
    by_count = intervals if spacing == "quantiles" else -(-intervals // 2)
    # R's type 1 quantiles, in whole numbers so that rounding cannot move one.
    ranks = (-(-len(x) * np.arange(by_count + 1) // by_count) - 1).clip(0)
    evenly = np.linspace(x[0], x[-1], intervals - by_count + 2)[1:-1]
    return np.unique(x[np.append(ranks, np.searchsorted(x, evenly).clip(max=len(x) - 1))])
