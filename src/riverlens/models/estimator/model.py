"""A regressor in the place of the hybrid's forest, with no linear part beside it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from riverlens.errors import InputError
from riverlens.features import Inputs
from riverlens.models.estimator.saving import SavedRegressor, as_trees_if_forest
from riverlens.models.trees.config import TreeConfig, standardised
from riverlens.models.trees.model import LeadModel, TreeModel


@dataclass(frozen=True)
class EstimatorLead(LeadModel):
    """The model of one lead."""

    trees: SavedRegressor  # type: ignore[assignment]

    def shares(self, standard: np.ndarray) -> tuple[np.ndarray | float, np.ndarray]:
        values = self.trees.contributions(standard)
        return self.trees.predict(standard) - values.sum(axis=1), values


@dataclass(frozen=True)
class EstimatorModel(TreeModel):
    """A regressor for each lead, with the hybrid's backup."""

    by_lead: dict[pd.Timedelta, EstimatorLead]  # type: ignore[assignment]


@dataclass(frozen=True)
class EstimatorConfig(TreeConfig):
    """The `estimator` learns the change on the target's scale, from standardised features."""

    estimator: Any = field(kw_only=True)

    def fit(
        self, inputs: Inputs, observed: np.ndarray, rows: np.ndarray | None = None
    ) -> EstimatorLead:
        rows = np.arange(len(inputs)) if rows is None else rows
        linear, level, weights = self.anchored(inputs, rows)
        X = standardised(linear, inputs.X, rows, missing=0)
        estimator = self._fresh()
        is_weighted = has_fit_parameter(estimator, "sample_weight")
        options = {"sample_weight": weights / weights.mean()} if is_weighted else {}
        try:
            estimator.fit(X, linear.scale.forward(observed) - level, **options)
        except (ValueError, TypeError) as error:
            name = type(estimator).__name__
            reason = str(error).strip().partition("\n")[0]
            raise InputError(f"The model, a {name}, could not be fitted: {reason}") from error
        return EstimatorLead(linear, SavedRegressor(as_trees_if_forest(estimator)))

    def _fresh(self) -> Any:
        """A copy that follows the study's seed, and does not print for each of its many fits."""
        estimator = clone(self.estimator)
        given = estimator.get_params()
        unseeded = [key for key in given if key.endswith("random_state") and given[key] is None]
        changes = dict.fromkeys(unseeded, self.seed)
        if type(estimator).__name__ == "LGBMRegressor" and not {"verbose", "verbosity"} & {*given}:
            changes["verbose"] = -1
        return estimator.set_params(**changes) if changes else estimator
