"""The fitted hybrid or plain forest: a linear part and trees for each lead."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.explain.surrogate import Bins, lime
from riverlens.explain.tree_shap import shap_values
from riverlens.features import FeatureSet, Inputs, Scale
from riverlens.forest import Trees
from riverlens.models.base import Attribution, ByLead, Leads, Model

# Coarse enough to absorb the rounding noise of a change of unit, which would otherwise reorder
# tied values and so change the trees.
_GRID = 2.0**-26


def snapped(values: np.ndarray) -> np.ndarray:
    """Values of order one, moved to a fine grid."""
    return np.rint(values / _GRID) * _GRID


@dataclass(frozen=True)
class LinearPart:
    """The ridge regression of a hybrid, and its blend with the forest. On the target's `scale`:

        forecast = anchor + (1 - forest_share * w) * ridge + w * forest

    The anchor is the last known value, or zero. The forest has learned the ridge's residual plus
    `forest_share` of the ridge itself. Its weight w is `forest_weight`, and fades when the anchor
    or the ridge go beyond the largest seen in training, since trees cannot follow there.
    The plain forest is the case of no anchor, no ridge and w = 1.
    """

    scale: Scale
    anchored: bool
    columns: np.ndarray  # the features that the model uses
    mean: np.ndarray
    std: np.ndarray
    coefficients: np.ndarray
    intercept: float = 0.0
    forest_share: float = 0.0
    forest_weight: float = 1.0
    highest_anchor: float = 0.0  # zero: no fading
    largest_ridge: float = 0.0

    def standardise(self, X: np.ndarray) -> np.ndarray:
        """The model's columns as its trees and its ridge take them. Missing stays missing."""
        standard = X.take(self.columns, axis=1)
        standard -= self.mean
        standard /= self.std * _GRID
        np.rint(standard, out=standard)
        standard *= _GRID
        return standard

    def anchor(self, last_known: np.ndarray) -> np.ndarray:
        return self.scale.forward(last_known) if self.anchored else np.zeros(len(last_known))

    def ridge(self, standard: np.ndarray) -> np.ndarray:
        """A missing input counts as its training mean."""
        return self.intercept + np.where(np.isnan(standard), 0, standard) @ self.coefficients

    def weights(self, anchor: np.ndarray, ridge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight of the ridge and of the forest."""
        beyond = np.ones(np.shape(ridge))
        for values, largest in ((anchor, self.highest_anchor), (ridge, self.largest_ridge)):
            if largest > 0:
                beyond = np.maximum(beyond, np.abs(values) / largest)
        forest_weight = self.forest_weight / beyond
        return 1 - self.forest_share * forest_weight, forest_weight

    def combine(self, anchor: np.ndarray, ridge: np.ndarray, forest: np.ndarray) -> np.ndarray:
        """The forecast in the target's unit. The arguments broadcast."""
        ridge_weight, forest_weight = self.weights(anchor, ridge)
        return self.scale.back(anchor + ridge_weight * ridge + forest_weight * forest)

    def parts(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The anchor, the ridge, and the table for the trees."""
        standard = self.standardise(inputs.X)
        return self.anchor(inputs.last_known), self.ridge(standard), standard


@dataclass(frozen=True)
class LeadModel:
    """The model of one lead."""

    linear: LinearPart
    trees: Trees

    def predict(self, inputs: Inputs) -> np.ndarray:
        anchor, ridge, standard = self.linear.parts(inputs)
        return self.linear.combine(anchor, ridge, self.trees.predict(standard))

    def shares(self, standard: np.ndarray) -> tuple[np.ndarray | float, np.ndarray]:
        """The trees' expected value, and their SHAP values."""
        return self.trees.expected_value, shap_values(self.trees, standard)

    def attribute(self, inputs: Inputs) -> Attribution:
        """Each feature's contribution, which for the plain forest is its SHAP value.

        On the target's scale, each feature's term is its centred ridge term plus its weighted SHAP
        value. The base is the last known value plus the model's constants, transformed back. One
        positive factor for each row then stretches the terms to span from the base to the value.
        """
        linear = self.linear
        anchor, ridge, standard = linear.parts(inputs)
        expected, shares = self.shares(standard)
        ridge_weight, forest_weight = linear.weights(anchor, ridge)
        terms = ridge_weight[:, None] * np.nan_to_num(standard) * linear.coefficients
        terms += forest_weight[:, None] * shares

        start = anchor + ridge_weight * linear.intercept + forest_weight * expected
        contributions = np.zeros(inputs.X.shape)
        factor = linear.scale.slope(start, start + terms.sum(axis=1))
        contributions[:, linear.columns] = terms * factor[:, None]
        return Attribution(linear.scale.back(start), contributions)


@dataclass(frozen=True)
class TreeModel(Model):
    """A model for each lead. The `blind` ones, also for lead zero, see nothing of the target."""

    kind: str
    by_lead: dict[pd.Timedelta, LeadModel]
    blind: dict[pd.Timedelta, LeadModel]

    method = "shap"

    def predict(self, inputs: Inputs, leads: Leads) -> ByLead:
        return {lead: self.by_lead[lead].predict(inputs) for lead in leads}

    def attribute(
        self, feature_set: FeatureSet, inputs: Inputs, leads: Leads
    ) -> dict[pd.Timedelta, Attribution]:
        return {lead: self.by_lead[lead].attribute(inputs) for lead in leads}

    def columns(self, lead: pd.Timedelta) -> np.ndarray:
        return self.by_lead[lead].linear.columns

    def without_target(self) -> "TreeModel":
        return replace(self, by_lead=self.blind)

    def lime(
        self, inputs: Inputs, lead: pd.Timedelta, tables: Mapping[str, pd.DataFrame]
    ) -> pd.DataFrame | None:
        if "lime_bins" not in tables:
            return None
        bins, settings = (
            tables[name][tables[name].lead_hours == lead / HOUR]
            for name in ("lime_bins", "lime_settings")
        )
        (chosen,) = settings.itertuples()
        return lime(
            self.by_lead[lead],
            inputs,
            Bins.from_table(bins, list(tables["features"].feature)),
            width=None if np.isnan(chosen.width) else chosen.width,
            features=chosen.features,
            samples=chosen.samples,
            seed=chosen.seed,
        )
