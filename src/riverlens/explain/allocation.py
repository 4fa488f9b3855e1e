"""Share a forecast out among its features, in the target's unit."""

from typing import NamedTuple

import numpy as np

from riverlens.explain.tree_shap import shap_values
from riverlens.features import Inputs
from riverlens.models import Model


class Allocation(NamedTuple):
    """For each row, `base` plus the `contributions` of all features is `value`."""

    value: np.ndarray
    base: np.ndarray
    contributions: np.ndarray


def allocate(model: Model, inputs: Inputs) -> Allocation:
    """For the plain forest these are SHAP values. For the hybrid they are an allocation.

    On the target's scale, each feature's term is its centred ridge term plus its weighted SHAP
    value. The base is the last known value plus the model's constants, transformed back. One
    positive factor for each row then stretches the terms to span from the base to the value.
    """
    blend, trees = model.blend, model.trees
    anchor, ridge, standard = blend.parts(inputs)
    ridge_weight, forest_weight = blend.weights(anchor, ridge)
    forest = trees.predict(standard)
    terms = ridge_weight[:, None] * np.nan_to_num(standard) * blend.coefficients
    terms += forest_weight[:, None] * shap_values(trees, standard)

    start = anchor + ridge_weight * blend.intercept + forest_weight * trees.expected_value
    contributions = np.zeros(inputs.X.shape)
    factor = blend.scale.slope(start, start + terms.sum(axis=1))
    contributions[:, blend.columns] = terms * factor[:, None]
    return Allocation(blend.combine(anchor, ridge, forest), blend.scale.back(start), contributions)
