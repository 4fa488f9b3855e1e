"""What a search fits and judges, whether it comes from plain arrays or from a study's recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riverlens.features import Inputs
from riverlens.forest import ForestSettings
from riverlens.models.trees.config import TreeConfig
from riverlens.models.trees.model import LinearPart


class Split(NamedTuple):
    """The positions of the rows to learn from, and of those to judge on."""

    learned: np.ndarray
    scored: np.ndarray


@dataclass(frozen=True)
class CVTask:
    """Rows to grow trees on, rows to judge them on, and the rest of the model, if there is any."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    scored_X: np.ndarray
    observed: np.ndarray
    persistence: np.ndarray | None = None
    rest: tuple[LinearPart, np.ndarray, np.ndarray] | None = (
        None  # with the judged anchor and ridge
    )

    def forecast(self, forest: np.ndarray) -> np.ndarray:
        """The model's forecast, from the output of its trees for the judged rows."""
        if self.rest is None:
            return forest
        blend, anchor, ridge = self.rest
        return blend.combine(anchor, ridge, forest)


@dataclass(frozen=True)
class ArraySearch:
    """A forest on a table as it is."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    forest: ForestSettings
    seed: int
    folds: Sequence[Split]

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(range(self.X.shape[1]))

    @property
    def training(self) -> np.ndarray:
        return np.arange(len(self.y))

    def cv_task(self, columns: Sequence[int], split: Split) -> CVTask:
        learned, scored = split
        X, scored_X = (self.X[np.ix_(rows, np.array(columns))] for rows in split)
        weights = None if self.weights is None else self.weights[learned]
        return CVTask(X, self.y[learned], weights, scored_X, self.y[scored])


@dataclass(frozen=True)
class LeadSearch:
    """A study's model at one lead. No rows are used but those of `training` and the folds."""

    config: TreeConfig
    inputs: Inputs
    observed: np.ndarray
    training: np.ndarray
    folds: Sequence[Split]

    @property
    def columns(self) -> tuple[int, ...]:
        return self.config.columns

    @property
    def forest(self) -> ForestSettings:
        return self.config.forest

    @property
    def seed(self) -> int:
        return self.config.seed

    def cv_task(self, columns: Sequence[int], split: Split) -> CVTask:
        learned, scored = split
        config = replace(self.config, columns=tuple(columns))
        plan = config.plan(self.inputs[learned], self.observed[learned])
        inputs = self.inputs[scored]
        anchor, ridge, standard = plan.blend.parts(inputs)
        return CVTask(
            X=plan.X,
            y=plan.y,
            weights=plan.weights,
            scored_X=standard,
            observed=self.observed[scored],
            persistence=inputs.last_known,
            rest=(plan.blend, anchor, ridge),
        )


Searchable = ArraySearch | LeadSearch
