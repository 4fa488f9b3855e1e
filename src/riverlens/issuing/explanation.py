"""Why a model forecast what it did at one time, by feature and by driver."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.explain.surrogate import FIT_COLUMNS
from riverlens.features.groups import (
    as_read,
    describe_groups,
)
from riverlens.issuing.attribution import answering, predict_and_attribute
from riverlens.issuing.drivers import describe_driver
from riverlens.issuing.forecast import Forecast
from riverlens.issuing.situation import Situation
from riverlens.postprocess.forecaster import Forecaster


def sum_by_driver(situation: Situation, features: pd.DataFrame) -> pd.DataFrame:
    """One lead's contributions by series and aspect, from the largest down."""
    keys, shares = situation.drivers
    shares = shares[features.index]
    sums = pd.DataFrame(keys, columns=["series", "aspect"]).assign(
        lead_hours=features.lead_hours.iloc[0],
        contribution=features.contribution.to_numpy() @ shares,
        lime=np.where(
            features.lime.notna().to_numpy() @ shares,
            features.lime.fillna(0).to_numpy() @ shares,
            np.nan,
        ),
    )[shares.any(axis=0)]
    sums[["label", "state"]] = [describe_driver(situation, *keys[n]) for n in sums.index]
    sums = sums.iloc[np.argsort(-sums.contribution.abs().to_numpy(), kind="stable")]
    return sums[["lead_hours", "series", "aspect", "label", "state", "contribution", "lime"]]


@dataclass(frozen=True, repr=False)
class Explanation:
    """A forecast, and for each of its leads the `contribution` and the `lime` weight.

    `drivers` has them for each side of each series, such as its recent rain or its trend.
    `features` has them for every feature, with its `value` in the model and the `reading` behind
    that, in `unit`. `lime_fits` says how good each LIME model is.
    The `method` of the contributions is SHAP or, for an LSTM, which has no LIME, integrated
    gradients. Its features are its inputs over spans of lags.
    """

    forecast: Forecast
    method: str
    drivers: pd.DataFrame
    features: pd.DataFrame
    lime_fits: pd.DataFrame

    def to_dict(self) -> dict[str, Any]:
        """The explanation as `--format json` gives it: the forecast, with more for each lead."""
        whole: dict[str, Any] = self.forecast.to_dict() | {"method": self.method}
        for one in whole["forecasts"]:
            drivers, features, fits = (
                _records(table[table.lead_hours == one["lead_hours"]])
                for table in (self.drivers, self.features, self.lime_fits)
            )
            one |= {"drivers": drivers, "features": features, "lime": fits[0]}
        return whole


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    rows = table.drop(columns="lead_hours")
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def explain_forecast(
    forecast: Forecast,
    situation: Situation,
    forecaster: Forecaster,
    tables: Mapping[str, pd.DataFrame],
) -> Explanation:
    """Explain a forecast. `tables` are the run's, which hold LIME's view of training."""
    model = answering(situation, forecaster).model
    _, shares, situation = predict_and_attribute(situation, forecaster)
    feature_set, known = situation.feature_set, situation.known
    described = describe_groups(feature_set, situation.storm_span).assign(
        value=[known.feature(feature)[-1] for feature in feature_set.features],
        reading=[known.feature(as_read(feature))[-1] for feature in feature_set.features],
        unit=[as_read(feature).unit(feature_set.gauges) for feature in feature_set.features],
    )
    shown = ["lead_hours", "feature", "label", "series", "group", "value", "reading", "unit"]
    drivers, features, fits = [], [], []
    for lead, share in shares.items():
        hours, fit = lead / HOUR, pd.DataFrame(np.nan, [0], FIT_COLUMNS)
        table = described.assign(lead_hours=hours, contribution=share.contributions[0], lime=np.nan)
        if (found := model.lime(situation.inputs, lead, tables)) is not None:
            table = table.assign(lime=found.set_index("feature").weight)
            fit = found[FIT_COLUMNS].reindex([0])
        table = table.iloc[model.columns(lead)]
        table = table.iloc[np.argsort(-table.contribution.abs().to_numpy(), kind="stable")]
        features.append(table[[*shown, "contribution", "lime"]])
        drivers.append(sum_by_driver(situation, table))
        fits.append(fit.assign(lead_hours=hours)[["lead_hours", *FIT_COLUMNS]])
    joined = (pd.concat(parts, ignore_index=True) for parts in (drivers, features, fits))
    return Explanation(forecast, model.method, *joined)
