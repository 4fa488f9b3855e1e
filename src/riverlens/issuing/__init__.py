"""From a fitted model and the newest records to a forecast, with its reason and its flags."""

from riverlens.issuing.forecast import Explanation, Forecast, LeadForecast
from riverlens.issuing.issue import feature_contributions, forecast_leads
from riverlens.issuing.situation import Situation, assess

__all__ = [
    "Explanation",
    "Forecast",
    "LeadForecast",
    "Situation",
    "assess",
    "feature_contributions",
    "forecast_leads",
]
