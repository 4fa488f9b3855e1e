"""What a search fits and judges, whether it comes from plain arrays or from a study's recipe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riverlens.features import Inputs
from riverlens.forest import ForestSettings
from riverlens.models.trees.config import Recipe
from riverlens.models.trees.model import Blend


class Division(NamedTuple):
    """The positions of the rows to learn from, and of those to judge on."""

    learned: np.ndarray
    judged: np.ndarray


@dataclass(frozen=True)
class Exercise:
    """Rows to grow trees on, rows to judge them on, and the rest of the model, if there is any."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    judged_X: np.ndarray
    observed: np.ndarray
    persistence: np.ndarray | None = None
    rest: tuple[Blend, np.ndarray, np.ndarray] | None = None  # with the judged anchor and ridge

    def forecast(self, forest: np.ndarray) -> np.ndarray:
        """The model's forecast, from the output of its trees for the judged rows."""
        if self.rest is None:
            return forest
        blend, anchor, ridge = self.rest
        return blend.combine(anchor, ridge, forest)


@dataclass(frozen=True)
class ArraySubject:
    """A forest on a table as it is."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    forest: ForestSettings
    seed: int
    folds: Sequence[Division]

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(range(self.X.shape[1]))

    @property
    def training(self) -> np.ndarray:
        return np.arange(len(self.y))

    def exercise(self, columns: Sequence[int], division: Division) -> Exercise:
        learned, judged = division
        X, judged_X = (self.X[np.ix_(rows, np.array(columns))] for rows in division)
        weights = None if self.weights is None else self.weights[learned]
        return Exercise(X, self.y[learned], weights, judged_X, self.y[judged])


@dataclass(frozen=True)
class RecipeSubject:
    """A study's model at one lead. No rows are used but those of `training` and the folds."""

    recipe: Recipe
    inputs: Inputs
    observed: np.ndarray
    training: np.ndarray
    folds: Sequence[Division]

    @property
    def columns(self) -> tuple[int, ...]:
        return self.recipe.columns

    @property
    def forest(self) -> ForestSettings:
        return self.recipe.forest

    @property
    def seed(self) -> int:
        return self.recipe.seed

    def exercise(self, columns: Sequence[int], division: Division) -> Exercise:
        learned, judged = division
        recipe = replace(self.recipe, columns=tuple(columns))
        plan = recipe.plan(self.inputs[learned], self.observed[learned])
        inputs = self.inputs[judged]
        anchor, ridge, standard = plan.blend.parts(inputs)
        return Exercise(
            X=plan.X,
            y=plan.y,
            weights=plan.weights,
            judged_X=standard,
            observed=self.observed[judged],
            persistence=inputs.last_known,
            rest=(plan.blend, anchor, ridge),
        )


Subject = ArraySubject | RecipeSubject
