"""Anybody's fitted regressor, with what the methods of explanation ask of trees."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from riverlens.explain.tree_shap import shap_values
from riverlens.forest import Trees

# Shapley values are sampled along so many orders of the features, each also walked backwards.
_ORDERS = 2
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Regressor:
    """A fitted regressor of standardised features. A missing one counts as its mean, zero."""

    fitted: Any

    def predict(self, X: np.ndarray, n_jobs: int | None = None) -> np.ndarray:
        if not len(X):
            return np.empty(0)
        return np.asarray(self.fitted.predict(np.nan_to_num(X)), float).reshape(len(X))

    def contributions(self, X: np.ndarray) -> np.ndarray:
        """Rows by features: the library's own TreeSHAP, or else sampled Shapley values."""
        X = np.nan_to_num(X)
        library = type(self.fitted).__module__.partition(".")[0]
        if isinstance(self.fitted, Trees):
            return shap_values(self.fitted, X)
        if library == "lightgbm" and not self.fitted.get_params().get("linear_tree"):
            return np.asarray(self.fitted.predict(X, pred_contrib=True))[:, :-1]
        if library == "xgboost":
            # The library came with the user's model, and is no dependency of riverlens.
            booster = self.fitted.get_booster()
            table = sys.modules[library].DMatrix(X)
            return np.asarray(booster.predict(table, pred_contribs=True), float)[:, :-1]
        size = _CELLS_AT_ONCE // X.shape[1] ** 2 + 1
        return np.vstack([self._sampled(X[row : row + size]) for row in range(0, len(X), size)])

    def swap_changes(self, X: np.ndarray, others: np.ndarray, group_of: np.ndarray) -> np.ndarray:
        """Rows by groups: the change when one group of columns is taken from `others`."""
        X, others = np.nan_to_num(X), np.nan_to_num(others)
        usual = self.predict(X)
        changes = np.zeros((len(X), group_of.max() + 1))
        for group in np.unique(group_of[(others != X).any(axis=0)]):
            changes[:, group] = self.predict(np.where(group_of == group, others, X)) - usual
        return changes

    def _sampled(self, X: np.ndarray) -> np.ndarray:
        """Each feature's mean step on walks from the training means to the row.

        That is exact for a model in which no more than two features interact.
        """
        count = X.shape[1]
        random = np.random.default_rng(0)
        forwards = [random.permutation(count) for _ in range(_ORDERS)]
        total = np.zeros(X.shape)
        for turns in (*forwards, *(count - 1 - turns for turns in forwards)):
            is_moved = turns < np.arange(count + 1)[:, None]
            walks = self.predict((X[:, None] * is_moved).reshape(-1, count))
            total += np.diff(walks.reshape(len(X), -1))[:, turns]
        return total / (2 * _ORDERS)
