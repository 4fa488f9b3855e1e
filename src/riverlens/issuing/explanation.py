"""Why a model forecast what it did at one time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.explain.allocation import allocate
from riverlens.explain.bins import Bins
from riverlens.explain.groups import as_read
from riverlens.explain.surrogate import lime
from riverlens.issuing.drivers import sum_by_driver
from riverlens.issuing.forecast import Forecast
from riverlens.issuing.situation import Situation
from riverlens.models import Forecaster, Model

_FIT = ["intercept", "r2", "effective_samples", "width"]


@dataclass(frozen=True, repr=False)
class Explanation:
    """A forecast, and for each of its leads the `contribution` (SHAP) and the `lime` weight.

    `drivers` has them for each side of each series, such as its recent rain or its trend.
    `features` has them for every feature, with its `value` in the model and the `reading` behind
    that, in `unit`. `lime_fits` says how good each LIME model is.
    """

    forecast: Forecast
    drivers: pd.DataFrame
    features: pd.DataFrame
    lime_fits: pd.DataFrame

    def to_dict(self) -> dict[str, Any]:
        """The explanation as `--format json` gives it: the forecast, with more for each lead."""
        whole = self.forecast.to_dict()
        for one in whole["forecasts"]:
            drivers, features, fits = (
                _records(table[table.lead_hours == one["lead_hours"]])
                for table in (self.drivers, self.features, self.lime_fits)
            )
            one |= {"drivers": drivers, "features": features, "lime": fits[0]}
        return whole

    def __repr__(self) -> str:
        shown = self.drivers[["lead_hours", "label", "state", "contribution", "lime"]]
        return f"{self.forecast!r}\n\n{shown.to_string(index=False)}"


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    rows = table.drop(columns="lead_hours")
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def explain_forecast(
    forecast: Forecast,
    situation: Situation,
    forecaster: Forecaster,
    tables: Mapping[str, pd.DataFrame],
) -> Explanation:
    """`tables` are the run's, which hold the features' groups and LIME's view of training."""
    feature_set, known = situation.feature_set, situation.known
    described = tables["features"].assign(
        value=situation.inputs.X[0],
        reading=[known.feature(as_read(feature))[-1] for feature in feature_set.features],
        unit=[as_read(feature).unit(feature_set.gauges) for feature in feature_set.features],
    )
    shown = ["lead_hours", "feature", "label", "series", "group", "value", "reading", "unit"]
    drivers, features, fits = [], [], []
    for lead, model in forecaster.models.items():
        hours, contributions = lead / HOUR, allocate(model, situation.inputs).contributions[0]
        found = _lime(situation, model, tables, hours)
        table = described.assign(
            lead_hours=hours, contribution=contributions, lime=found.set_index("feature").weight
        ).iloc[model.blend.columns]
        table = table.iloc[np.argsort(-table.contribution.abs().to_numpy(), kind="stable")]
        features.append(table[[*shown, "contribution", "lime"]])
        drivers.append(sum_by_driver(situation, table))
        fits.append(found[_FIT].reindex([0]).assign(lead_hours=hours)[["lead_hours", *_FIT]])
    joined = (pd.concat(parts, ignore_index=True) for parts in (drivers, features, fits))
    return Explanation(forecast, *joined)


def _lime(
    situation: Situation, model: Model, tables: Mapping[str, pd.DataFrame], lead_hours: float
) -> pd.DataFrame:
    bins, settings = (
        tables[name][tables[name].lead_hours == lead_hours]
        for name in ("lime_bins", "lime_settings")
    )
    (chosen,) = settings.itertuples()
    return lime(
        model,
        situation.inputs,
        Bins.from_table(bins, list(tables["features"].feature)),
        width=None if np.isnan(chosen.width) else chosen.width,
        features=chosen.features,
        samples=chosen.samples,
        seed=chosen.seed,
    )
