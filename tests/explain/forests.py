"""Small forests whose answers are known, and slow ways to find them."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from riverlens.features import Inputs, Scale
from riverlens.forest import ForestSettings, grow_forest
from riverlens.models.trees.model import LeadModel, LinearPart

SLOPES = np.array([3.0, -2.0, 0.5, 0.0])


@cache
def fitted_forest(gaps=False):
    """scikit-learn's forest on a table with a mostly dry column and an interaction."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(300, 4)), columns=["flow", "soil", "rain", "noise"])
    X["rain"] = np.where(random.random(300) < 0.2, random.gamma(2, 2, 300), 0)
    y = 3 * X.flow + X.rain * (X.soil > 0) + random.normal(0, 0.1, 300)
    if gaps:
        X = X.mask(random.random(X.shape) < 0.1)
    forest = RandomForestRegressor(8, max_features=2, min_samples_leaf=2, random_state=0)
    return forest.fit(X, y), X, y.to_numpy()


def inputs_of(X, last_known=0.0):
    """Inputs in which only the features and the last known value matter."""
    rest = {name: np.empty((len(X), 0)) for name in Inputs.__dataclass_fields__}
    return Inputs(**rest | {"X": np.asarray(X, float), "last_known": np.full(len(X), last_known)})


def linear_model():
    """A riverlens model that predicts exactly 1 + X @ SLOPES, since its one tree is zero."""
    trees = grow_forest(np.zeros((2, 4)), np.zeros(2), ForestSettings(n_estimators=1))
    linear = LinearPart(
        Scale(), False, np.arange(4), np.zeros(4), np.ones(4), SLOPES, intercept=1.0
    )
    return LeadModel(linear, trees)


def uniform_inputs(n_rows=2000):
    return inputs_of(np.random.default_rng(1).random((n_rows, 4)))
