"""The hybrid, the plain forest and the LSTM, and the bands around their forecasts."""

from riverlens.models.bands import QUANTILES, Bands
from riverlens.models.blend import Blend
from riverlens.models.distribution import Distribution
from riverlens.models.encoding import Encoding, Lesson, learn_encodings
from riverlens.models.experience import Analogue, Experience
from riverlens.models.forecaster import Backup, Forecaster
from riverlens.models.lstm import Lstm, LstmLead
from riverlens.models.model import Model
from riverlens.models.predictor import Predictor, ensemble_doubts, predict_leads
from riverlens.models.rain_response import RainResponse
from riverlens.models.recipe import DEFAULT_FORESTS, Plan, Recipe
from riverlens.models.signs import Signs
from riverlens.models.stand_in import Silence, StandIn, evenly

__all__ = [
    "DEFAULT_FORESTS",
    "QUANTILES",
    "Analogue",
    "Backup",
    "Bands",
    "Blend",
    "Distribution",
    "Encoding",
    "Experience",
    "Forecaster",
    "Lesson",
    "Lstm",
    "LstmLead",
    "Model",
    "Plan",
    "Predictor",
    "RainResponse",
    "Recipe",
    "Signs",
    "Silence",
    "StandIn",
    "ensemble_doubts",
    "evenly",
    "learn_encodings",
    "predict_leads",
]
