"""Why a model forecast what it did at one time, by feature and by driver."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.common.words import amount_words
from riverlens.explain.surrogate import FIT_COLUMNS, lime_caution
from riverlens.features.groups import OTHER, as_read, describe_groups
from riverlens.issuing.drivers import describe_driver
from riverlens.issuing.forecast import Forecast
from riverlens.issuing.lake import DAM_CAUSES
from riverlens.issuing.overrides import ADJUSTMENT
from riverlens.issuing.prediction import answering, attribute, predict_values
from riverlens.issuing.situation import Situation
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.trace_builder import UPSTREAM_RAIN, plan_key


def sum_by_driver(situation: Situation, features: pd.DataFrame) -> pd.DataFrame:
    """One lead's contributions by series and aspect."""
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
    return sums[["lead_hours", "series", "aspect", "label", "state", "contribution", "lime"]]


@dataclass(frozen=True, repr=False)
class Explanation:
    """A forecast, and for each of its leads the `contribution` and the `lime` weight.

    `drivers` has them for each side of each series, such as its recent rain or its trend.
    `features` has them for every feature, with its `value` in the model and the `reading` behind
    that, in `unit`. `lime_fits` says how good each LIME model is, and any `caution` of it.
    The `method` of the contributions is SHAP or, for an LSTM, which has no LIME, integrated
    gradients. Its features are its inputs over spans of lags. `catchment` says, where there is a
    conceptual model, how full the soil is and how much water is on its way.
    """

    forecast: Forecast
    method: str
    drivers: pd.DataFrame
    features: pd.DataFrame
    lime_fits: pd.DataFrame
    catchment: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The explanation as `--format json` gives it: the forecast, with more for each lead."""
        whole: dict[str, Any] = self.forecast.to_dict() | {"method": self.method}
        whole["catchment"] = list(self.catchment)
        for lead in whole["forecasts"]:
            drivers, features, fits = (
                _records(table[table.lead_hours == lead["lead_hours"]])
                for table in (self.drivers, self.features, self.lime_fits)
            )
            lead |= {"drivers": drivers, "features": features, "lime": fits[0]}
        return whole


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    rows = table.drop(columns="lead_hours")
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def _forecast_rain(forecast: Forecast, lead: pd.Timedelta) -> pd.DataFrame:
    """What the rain to come adds to the model's forecast, as a feature and as a driver."""
    parts = next(ahead.contributions for ahead in forecast.forecasts if ahead.lead == lead)
    depth, within = (
        forecast.rainfall.forecast_within(forecast.issue_time, lead / HOUR),
        duration_words(lead),
    )
    rains = {
        name: (gauge.label, depth, f"{amount_words(depth, 'mm')} in the next {within}")
        for name, gauge in forecast.gauges.items()
        if gauge.is_forcing and not gauge.is_outside
    } | {UPSTREAM_RAIN: ("rain yet to fall upstream", np.nan, "routed down")}
    rains[ADJUSTMENT] = "the forecaster's adjustment", np.nan, "by hand"
    rains |= {key: (cause.lower(), np.nan, "routed down") for key, cause in DAM_CAUSES.items()}
    for name, gauge in forecast.gauges.items():
        rains[plan_key(name)] = f"planned {gauge.label}", np.nan, "routed down"
    return pd.DataFrame(
        {"lead_hours": lead / HOUR, "feature": f"{name} ahead", "series": name, "label": label}
        | {"group": "weather forecast", "aspect": OTHER, "value": mm, "reading": mm, "unit": "mm"}
        | {"state": state, "contribution": parts[name], "lime": np.nan}
        for name, (label, mm, state) in rains.items()
        if parts.get(name)
    )


def _with_rows(table: pd.DataFrame, more: pd.DataFrame) -> pd.DataFrame:
    """Both tables as one, from the largest contribution down."""
    whole = pd.concat([table, more[table.columns]]) if len(more) else table
    return whole.sort_values("contribution", key=lambda parts: -parts.abs(), kind="stable")


def explain_forecast(
    forecast: Forecast,
    situation: Situation,
    forecaster: Forecaster,
    tables: Mapping[str, pd.DataFrame],
) -> Explanation:
    """Explain a forecast. `tables` are the run's, which hold LIME's view of training."""
    model = answering(situation, forecaster)
    shares, situation = attribute(situation, forecaster, predict_values(situation, forecaster))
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
        ahead = _forecast_rain(forecast, lead)
        features.append(_with_rows(table[[*shown, "contribution", "lime"]], ahead))
        drivers.append(_with_rows(sum_by_driver(situation, table), ahead))
        sums = drivers[-1][["lime", "contribution"]].to_numpy(float).T
        fit["caution"] = lime_caution(fit.r2[0], fit.effective_samples[0], *sums)
        fits.append(fit.assign(lead_hours=hours)[["lead_hours", *FIT_COLUMNS, "caution"]])
    return Explanation(
        forecast=forecast,
        method=model.method,
        drivers=pd.concat(drivers, ignore_index=True),
        features=pd.concat(features, ignore_index=True),
        lime_fits=pd.concat(fits, ignore_index=True),
        catchment=tuple(model.state(feature_set, situation.inputs)),
    )
