"""The hybrid and the plain forest, one for each lead, and the bands around their forecasts."""

from riverlens.models.bands import QUANTILES, Bands
from riverlens.models.blend import Blend
from riverlens.models.forecaster import Forecaster
from riverlens.models.model import Model
from riverlens.models.recipe import DEFAULT_FORESTS, Plan, Recipe

__all__ = [
    "DEFAULT_FORESTS",
    "QUANTILES",
    "Bands",
    "Blend",
    "Forecaster",
    "Model",
    "Plan",
    "Recipe",
]
