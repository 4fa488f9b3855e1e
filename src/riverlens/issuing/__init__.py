"""From a fitted model and the newest records to a forecast, with its reason and its flags."""

from riverlens.issuing.forecast import Forecast, LeadForecast
from riverlens.issuing.issue import forecast_leads
from riverlens.issuing.situation import Situation, assess

__all__ = [
    "Forecast",
    "LeadForecast",
    "Situation",
    "assess",
    "forecast_leads",
]
