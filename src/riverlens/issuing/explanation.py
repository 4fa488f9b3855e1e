"""Why a model forecast what it did at one time."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.explain.allocation import allocate
from riverlens.issuing.forecast import Forecast
from riverlens.issuing.situation import Situation
from riverlens.models import Forecaster


@dataclass(frozen=True)
class Explanation:
    """A forecast, and a row for each of its leads and features: `value` and `contribution`."""

    forecast: Forecast
    features: pd.DataFrame


def explain_forecast(
    forecast: Forecast,
    situation: Situation,
    forecaster: Forecaster,
    tables: Mapping[str, pd.DataFrame],
) -> Explanation:
    return Explanation(forecast, _feature_contributions(situation, forecaster))


def _feature_contributions(situation: Situation, forecaster: Forecaster) -> pd.DataFrame:
    """A row for each lead and feature, from the largest contribution down."""
    features = situation.feature_set.describe()[["feature", "label", "series", "unit"]]
    tables = []
    for lead, model in forecaster.models.items():
        contributions = allocate(model, situation.inputs).contributions[0]
        table = features.assign(value=situation.inputs.X[0], contribution=contributions)
        table.insert(0, "lead_hours", lead / HOUR)
        used = model.blend.columns
        tables.append(table.iloc[used[np.argsort(-np.abs(contributions[used]), kind="stable")]])
    return pd.concat(tables, ignore_index=True)
