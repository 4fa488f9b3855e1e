"""The hybrid and the plain forest, one for each lead, and the bands around their forecasts."""

from riverlens.models.bands import QUANTILES, Bands
from riverlens.models.blend import Blend
from riverlens.models.distribution import Distribution
from riverlens.models.experience import Analogue, Experience
from riverlens.models.forecaster import Backup, Forecaster, ensemble_doubt
from riverlens.models.model import Model
from riverlens.models.rain_response import RainResponse
from riverlens.models.recipe import DEFAULT_FORESTS, Plan, Recipe
from riverlens.models.signs import Signs
from riverlens.models.stand_in import StandIn, evenly

__all__ = [
    "DEFAULT_FORESTS",
    "QUANTILES",
    "Analogue",
    "Backup",
    "Bands",
    "Blend",
    "Distribution",
    "Experience",
    "Forecaster",
    "Model",
    "Plan",
    "RainResponse",
    "Recipe",
    "Signs",
    "StandIn",
    "ensemble_doubt",
    "evenly",
]
