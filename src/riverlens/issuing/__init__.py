"""From a fitted model and the newest records to a forecast, with its reason and its flags."""

from riverlens.issuing.forecast import Forecast, LeadForecast, NoForecast, Notice
from riverlens.issuing.issue import issue_forecast
from riverlens.issuing.scenario import Scenario
from riverlens.issuing.situation import Situation, assess, require_enough, require_fresh
