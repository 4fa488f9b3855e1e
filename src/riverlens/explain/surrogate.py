"""LIME: a short linear model that stands in for the real one around a single row.

As in R's lime, the samples do not depend on the row. So the model predicts them once, and each
row only weighs them anew.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.explain.explainer import Explainer, as_explainer, require_count
from riverlens.forest.inputs import as_features

MISSING = -1
# Unless a width is given, the kernel is the narrowest that leaves this share of the samples.
EFFECTIVE_SHARE = 0.1
# On fewer effective samples than this, a fit says little whatever its R².
FEW_SAMPLES = 50
# Nor does one with a lower R², or with more than this share of its weight against SHAP's signs.
_LEAST_R2, _MOST_OPPOSED = 0.5, 0.25
# The lasso's cost goes with the square of its columns, and a radar has thousands of pixels.
_MOST_CANDIDATES = 500
FIT_COLUMNS = ["intercept", "r2", "effective_samples", "width"]
_COLUMNS = ["row", "feature", "value", "low", "high", "weight", *FIT_COLUMNS]


@dataclass(frozen=True)
class Bins:
    """Each feature's bins, closed on the right. What their shares lack is missing."""

    edges: list[np.ndarray]
    shares: list[np.ndarray]

    @classmethod
    def learn(cls, X: np.ndarray, count: int) -> Self:
        """Bins at quantiles, or of equal width where ties leave only one, as in R's lime."""
        require_count("bins", count, 2)
        edges = []
        shares = []
        for column in X.T:
            x = column[~np.isnan(column)]
            cuts = np.unique(np.quantile(x if len(x) else 0.0, np.linspace(0, 1, count + 1)))
            if len(cuts) < 3:
                cuts = np.linspace(cuts[0], cuts[-1], count + 1 if len(cuts) == 2 else 2)
            edges.append(cuts)
            shares.append(np.bincount(np.searchsorted(cuts[1:-1], x), None, len(cuts) - 1) / len(X))
        return cls(edges, shares)

    def place(self, X: np.ndarray) -> np.ndarray:
        """Each cell's bin. The lowest and the highest are open to values beyond training."""
        found = [np.searchsorted(cuts[1:-1], x) for cuts, x in zip(self.edges, X.T, strict=True)]
        return np.where(np.isnan(X), MISSING, np.transpose(found)).astype(np.int16)

    def bounds(self, column: int, place: int) -> tuple[float, float]:
        """A bin's edges in training."""
        edges = self.edges[column]
        return (np.nan, np.nan) if place == MISSING else (edges[place], edges[place + 1])

    def draw(self, n_rows: int, seed: int) -> np.ndarray:
        """Made-up rows. Each feature gets a bin by its share, and then any value within it."""
        chances = np.random.default_rng(seed).random((len(self.edges), n_rows))
        for row, edges, shares in zip(chances, self.edges, self.shares, strict=True):
            row[:] = np.interp(row, np.append(0, np.cumsum(shares)), edges, right=np.nan)
        return np.ascontiguousarray(chances.T)

    def to_table(self, names: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "feature": np.repeat(names, [len(shares) for shares in self.shares]),
                "low": np.concatenate([edges[:-1] for edges in self.edges]),
                "high": np.concatenate([edges[1:] for edges in self.edges]),
                "share": np.concatenate(self.shares),
            }
        )

    @classmethod
    def from_table(cls, table: pd.DataFrame, names: Sequence[str]) -> Self:
        places = table.groupby("feature").indices
        low, high, share = (table[key].to_numpy() for key in ("low", "high", "share"))
        by_feature = [places[name] for name in names]
        edges = [np.append(low[rows[0]], high[rows]) for rows in by_feature]
        return cls(edges, [share[rows] for rows in by_feature])


def lime(
    model: Any,
    X: Any,
    training: Any,
    *,
    bins: int = 4,
    width: float | None = None,
    features: int = 10,
    samples: int = 5000,
    seed: int = 0,
) -> pd.DataFrame:
    """LIME's local linear explanations of some rows.

    Parameters
    ----------
    model, X, training
        A fitted forest that `forest.as_trees` takes, the rows to explain, and those of training.
    bins, width
        The bins of each feature, and the kernel's width. Default: the narrowest that keeps a tenth
        of the samples.
    features, samples, seed
        How many features a lasso picks, from how many made-up rows, and the seed of those.

    Returns
    -------
    pandas.DataFrame
        For each `row` of X its features, from the largest `weight` down. A weight is what it adds
        that a feature lies in the row's own bin, from `low` to `high`, and not in another. Each fit
        has an `intercept`, a weighted `r2`, and `effective_samples`: if that is near 1, the fit has
        seen little but the row itself.
    """
    explainer = as_explainer(model, X)
    neighbours = Neighbours(explainer, _bins(explainer, model, training, bins), samples, seed)
    return neighbours.explain(width, features)


def lime_search(
    model: Any,
    X: Any,
    training: Any,
    *,
    bins: Sequence[int] = (2, 4, 6, 8, 10),
    widths: Sequence[float | None] = (0.5, 0.75, 1, 1.25),
    features: int = 10,
    samples: int = 5000,
    seed: int = 0,
) -> pd.DataFrame:
    """A grid search over LIME's bins and kernel width.

    Parameters
    ----------
    bins, widths
        The values to combine.
    model, X, training, features, samples, seed
        As in `lime`.

    Returns
    -------
    pandas.DataFrame
        The mean `r2` and `effective_samples` for each number of `bins` and `width`, the best R²
        first. That favours narrow kernels that fit one point, so read both columns.
    """
    explainer = as_explainer(model, X)
    rows = []
    if not len(bins) or not len(widths):
        raise InputError("Give at least one number of bins and one width.")
    for count in bins:
        neighbours = Neighbours(explainer, _bins(explainer, model, training, count), samples, seed)
        for width in widths:
            fits = neighbours.explain(width, features).drop_duplicates("row")
            rows.append((count, width or np.nan, fits.r2.mean(), fits.effective_samples.mean()))
    table = pd.DataFrame(rows, columns=["bins", "width", "r2", "effective_samples"])
    return table.sort_values("r2", ascending=False, kind="stable", ignore_index=True)


def lime_caution(r2: float, samples: float, weights: np.ndarray, shap: np.ndarray) -> str:
    """Why a local fit is too poor to read, or nothing. The arrays are of the same inputs."""
    weights = np.nan_to_num(weights)
    is_opposed = weights * shap < 0
    is_widely_opposed = np.abs(weights[is_opposed]).sum() > _MOST_OPPOSED * np.abs(weights).sum()
    faults = {
        "it rests on too few samples": samples < FEW_SAMPLES,
        "it explains less than half of the model": r2 < _LEAST_R2,
        "its signs contradict SHAP's": is_widely_opposed or is_opposed[np.abs(shap).argmax()],
    }
    return " and ".join(fault for fault, holds in faults.items() if holds)


def _bins(explainer: Explainer, model: Any, training: Any, count: int) -> Bins:
    """The bins of `training`, which is a table like X, or bins that were learned from one."""
    if isinstance(training, Bins):
        return training
    if hasattr(training, "columns") and set(training.columns) == set(explainer.names):
        training = training[explainer.names]
    return Bins.learn(as_features(as_explainer(model, training).X, explainer.X.shape[1]), count)


class Neighbours:
    """One set of samples, and what the model makes of them."""

    def __init__(self, explainer: Explainer, bins: Bins, samples: int, seed: int) -> None:
        require_count("samples", samples, 10)
        self._explainer = explainer
        self._bins = bins
        self._drawn = explainer.with_rows(bins.draw(samples - 1, seed))
        self._places = bins.place(self._drawn.X)[:, explainer.columns]

    def explain(self, width: float | None, n_features: int) -> pd.DataFrame:
        require_count("features", n_features, 1)
        if width is not None and not width > 0:
            raise InputError(f"width = {width!r} is not valid: give a number above 0, or None.")
        explainer = self._explainer
        rows = []
        all_places = self._bins.place(explainer.X)
        predictions = explainer.predict()
        for row, (places, value) in enumerate(zip(all_places, predictions, strict=True)):
            # Counted from the row itself, so that the tiny weights of a narrow kernel survive.
            row_bins = places[explainer.columns]
            differs = np.vstack([row_bins, self._places]) != row_bins
            changes = np.append(0, self._predictions(row) - value)
            distances = differs.sum(axis=1)
            row_width = width or _narrowest_width(distances)
            weights = _kernel(distances, row_width)
            candidates = _candidates(differs, changes, weights, max(_MOST_CANDIDATES, n_features))
            chosen, slopes, offset, r2 = _fit(differs[:, candidates], changes, weights, n_features)
            fit = value + offset + slopes.sum(), r2, _effective(weights), row_width
            for column, slope in zip(explainer.columns[candidates][chosen], slopes, strict=True):
                where = explainer.X[row, column], *self._bins.bounds(column, places[column])
                rows.append((row, explainer.names[column], *where, -slope, *fit))
        numbers = dict.fromkeys(_COLUMNS[2:], float) | {"row": int}
        return pd.DataFrame(rows, columns=_COLUMNS).astype(numbers)

    def _predictions(self, row: int) -> np.ndarray:
        """The samples' predictions, which a hybrid starts from the row's last known value."""
        drawn = self._drawn
        known = self._explainer.last_known
        if drawn.linear is None or known is None:
            return drawn.forest
        return drawn.linear.combine(drawn.linear.anchor(known[[row]]), drawn.ridge, drawn.forest)


def _kernel(squared_distances: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-np.minimum(squared_distances / (2 * width**2), 300))


def _effective(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _narrowest_width(squared_distances: np.ndarray) -> float:
    low, high = 0.25, np.sqrt(squared_distances.max()) + 1
    for _ in range(12):
        middle = (low + high) / 2
        left = _effective(_kernel(squared_distances, middle)) / len(squared_distances)
        low, high = (low, middle) if left >= EFFECTIVE_SHARE else (middle, high)
    return float(high)


def _candidates(
    design: np.ndarray, y: np.ndarray, weights: np.ndarray, most: int
) -> np.ndarray | slice:
    """The columns that correlate best with y."""
    if design.shape[1] <= most:
        return slice(None)
    weights = weights / weights.sum()
    means, links = (np.einsum("i,ij", by, design) for by in (weights, weights * (y - weights @ y)))
    variances = means * (1 - means)
    strengths = links**2 / np.where(variances > 0, variances, np.inf)
    return np.sort(np.argsort(-strengths, kind="stable")[:most])


def _fit(
    design: np.ndarray, y: np.ndarray, weights: np.ndarray, n_features: int
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The chosen columns and their slopes, largest first, the intercept, and R²."""
    weights = weights / weights.sum()
    roots = np.sqrt(weights)
    table = design * roots[:, None]
    means = roots @ table
    mean = weights @ y
    covariance = table.T @ table - np.outer(means, means)
    spreads = np.sqrt(np.diag(covariance).clip(0))
    spread = np.sqrt(weights @ (y - mean) ** 2)
    usable = np.flatnonzero(spreads > 0)
    if not len(usable) or spread == 0:
        return usable[:0], np.empty(0), mean, np.nan
    gram = covariance[np.ix_(usable, usable)] / np.outer(spreads[usable], spreads[usable])
    links = ((roots * (y - mean)) @ table)[usable] / (spreads[usable] * spread)
    kept = _lasso_choice(gram, links, n_features)
    gram = gram[np.ix_(kept, kept)]
    links = links[kept]
    chosen = usable[kept]
    solution = np.linalg.solve(gram + 2 / len(y) * np.eye(len(kept)), links)
    slopes = solution * spread / spreads[chosen]
    order = np.argsort(-np.abs(slopes), kind="stable")
    r2 = 2 * solution @ links - solution @ gram @ solution
    return chosen[order], slopes[order], mean - means[chosen] @ slopes, r2


def _lasso_choice(gram: np.ndarray, links: np.ndarray, most: int) -> np.ndarray:
    """The columns of the least penalised lasso that has no more than `most`."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lars_path_gram

    if len(links) <= most:
        return np.arange(len(links))
    with warnings.catch_warnings():
        # A narrow kernel makes columns copies of each other, and the path then drops one.
        warnings.simplefilter("ignore", ConvergenceWarning)
        # More steps are needed only where a column has left the path again.
        for steps in (most + 1, 4 * most):
            path = lars_path_gram(links, gram, n_samples=1, max_iter=steps, method="lasso")[2] != 0
            if path[:, -1].sum() > most:
                break
    return np.flatnonzero(path[:, np.flatnonzero(path.sum(axis=0) <= most)[-1]])
