"""What a search fits and scores, whether it comes from plain arrays or from a study."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riverlens.explain.explainer import Combiner
from riverlens.forest import ForestSettings


class Split(NamedTuple):
    """The positions of the rows to train on, and of those to validate on."""

    learned: np.ndarray
    scored: np.ndarray


@dataclass(frozen=True)
class CVTask:
    """Rows to grow trees on, rows to score them on, and the rest of the model, if there is any."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    scored_X: np.ndarray
    observed: np.ndarray
    persistence: np.ndarray | None = None
    rest: tuple[Combiner, np.ndarray, np.ndarray] | None = None  # with the scored anchor and ridge

    def forecast(self, forest: np.ndarray) -> np.ndarray:
        """The model's forecast, from the output of its trees for the scored rows."""
        if self.rest is None:
            return forest
        linear, anchor, ridge = self.rest
        return linear.combine(anchor, ridge, forest)


@dataclass(frozen=True)
class Searchable(ABC):
    """A forest and its rows. None are used but those of `training` and the `folds`."""

    columns: tuple[int, ...]
    forest: ForestSettings
    seed: int
    training: np.ndarray
    folds: Sequence[Split]

    @abstractmethod
    def cv_task(self, columns: Sequence[int], split: Split) -> CVTask: ...


@dataclass(frozen=True)
class ArraySearch(Searchable):
    """A forest on a table as it is."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    def cv_task(self, columns: Sequence[int], split: Split) -> CVTask:
        learned, scored = split
        X, scored_X = (self.X[np.ix_(rows, np.array(columns))] for rows in split)
        return CVTask(X, self.y[learned], self.weights[learned], scored_X, self.y[scored])
