"""A model and some rows in one form, whether it is a riverlens model or anybody's forest."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from riverlens.errors import InputError, suggest
from riverlens.explain.regressor import Regressor
from riverlens.features import Inputs
from riverlens.forest import Trees, as_trees
from riverlens.forest.detours import swap_changes
from riverlens.forest.inputs import as_features, as_weights, fitted_order


class Combiner(Protocol):
    """The rest of a hybrid: what goes into its trees, and what is made of their output."""

    @property
    def coefficients(self) -> np.ndarray: ...
    def standardise(self, X: np.ndarray) -> np.ndarray: ...
    def anchor(self, last_known: np.ndarray) -> np.ndarray: ...
    def ridge(self, standard: np.ndarray) -> np.ndarray: ...
    def weights(self, anchor: np.ndarray, ridge: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
    def combine(self, anchor: np.ndarray, ridge: np.ndarray, forest: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Explainer:
    """What is explained. `X` is as the caller gave it, and the trees read its `columns`.

    A hybrid starts from the `last_known` value of each row, which no method changes: what is
    explained is the change that the model adds to it.
    """

    trees: Trees | Regressor
    X: np.ndarray
    names: list[Hashable]
    columns: np.ndarray
    weights: np.ndarray
    linear: Combiner | None = None
    last_known: np.ndarray | None = None
    n_jobs: int | None = None

    def take(self, rows: np.ndarray | slice) -> "Explainer":
        """The same model on some of the rows."""
        known = None if self.last_known is None else self.last_known[rows]
        return replace(self, X=self.X[rows], weights=self.weights[rows], last_known=known)

    def with_rows(self, X: np.ndarray) -> "Explainer":
        """The same model on made-up rows, which start from the mean last known value."""
        known = None
        if self.last_known is not None:
            known = np.full(len(X), weighted_means(self.last_known[:, None], self.weights)[0])
        return replace(self, X=X, weights=np.ones(len(X)), last_known=known)

    def for_trees(self, X: np.ndarray) -> np.ndarray:
        """A table like `X` as the trees take it."""
        return as_features(self.linear.standardise(X) if self.linear else X[:, self.columns])

    @cached_property
    def table(self) -> np.ndarray:
        return self.for_trees(self.X)

    @cached_property
    def forest(self) -> np.ndarray:
        return self.trees.predict(self.table, self.n_jobs)

    @cached_property
    def ridge(self) -> np.ndarray:
        return self.linear.ridge(self.table) if self.linear else np.zeros(len(self.X))

    def predict(self) -> np.ndarray:
        nothing = np.zeros((len(self.X), 1))
        return self.recombine(nothing, nothing)[:, 0]

    def ridge_terms(self, table: np.ndarray) -> np.ndarray:
        """Each cell's term in the linear part, for a table that `for_trees` made."""
        coefficients = self.linear.coefficients if self.linear else 0.0
        return np.where(np.isnan(table), 0, table) * coefficients

    def recombine(self, ridge_changes: np.ndarray, forest_changes: np.ndarray) -> np.ndarray:
        """Rows by cases: the predictions after changes to the two parts of the model."""
        forest = self.forest[:, None] + forest_changes
        if self.linear is None or self.last_known is None:
            return forest
        ridge = self.ridge[:, None] + ridge_changes
        return self.linear.combine(self.linear.anchor(self.last_known)[:, None], ridge, forest)

    def swapped(self, others: np.ndarray, group_of: np.ndarray | None = None) -> np.ndarray:
        """Rows by groups: the predictions when one group of columns is taken from `others`."""
        group_of = np.arange(self.X.shape[1]) if group_of is None else group_of
        groups = group_of[self.columns]
        table = self.for_trees(others)
        forest, ridge = np.zeros((2, len(self.X), group_of.max() + 1))
        forest[:, : groups.max() + 1] = (
            swap_changes(self.trees, self.table, table, groups, self.n_jobs)
            if isinstance(self.trees, Trees)
            else self.trees.swap_changes(self.table, table, groups)
        )
        if self.linear:
            changes = self.ridge_terms(table) - self.ridge_terms(self.table)
            for column in np.flatnonzero(changes.any(axis=0)):
                ridge[:, groups[column]] += changes[:, column]
        return self.recombine(ridge, forest)

    def find(self, features: Sequence[Hashable] | None) -> list[int]:
        """The places in X of features given by name or by place. None means all."""
        if features is None:
            return list(range(len(self.names)))
        return [self._find(name) for name in ([features] if np.isscalar(features) else features)]

    def _find(self, feature: Hashable) -> int:
        if feature in self.names:
            return self.names.index(feature)
        if isinstance(feature, Integral) and 0 <= int(feature) < len(self.names):
            return int(feature)
        hint = suggest(str(feature), map(str, self.names))
        raise InputError(f"X has no feature {feature!r}. {hint}")


def as_explainer(
    model: Any, X: Any, weights: ArrayLike | None = None, n_jobs: int | None = None
) -> Explainer:
    """An explainer of a `LeadModel` on its `Inputs`, or of what `as_trees` takes on any table."""
    linear, last_known = None, None
    if hasattr(model, "linear"):
        if not isinstance(X, Inputs):
            raise InputError("A riverlens model is explained on Inputs, not on a bare table.")
        trees = model.trees
        linear = model.linear
        last_known = X.last_known
        table = as_features(X.X)
        columns = linear.columns
    else:
        trees = as_trees(model)
        order = fitted_order(model, X)
        table = as_features(X, trees.n_features)
        columns = np.array(order or range(trees.n_features))
    if not len(table):
        raise InputError("X has no rows to explain.")
    names = list(getattr(X, "columns", range(table.shape[1])))
    row_weights = as_weights(weights, len(table))
    return Explainer(trees, table, names, columns, row_weights, linear, last_known, n_jobs)


def weighted_means(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each column's mean over the values that it has, or NaN if it has none."""
    present = weights @ ~np.isnan(X)
    return weights @ np.nan_to_num(X) / np.where(present > 0, present, np.nan)


def require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} = {value!r} is not valid: give a whole number from {least}.")
