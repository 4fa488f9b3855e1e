"""Why a model forecast what it did at one time, by feature and by driver.

Lags and sums of one gauge are near copies, whose contributions can be large and cancel. A driver is
their sum, which a hydrologist can check against that gauge.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.explain.surrogate import FIT_COLUMNS
from riverlens.features import Feature, Gauge, alone
from riverlens.features.groups import (
    EARLIER,
    PIXELS,
    RECENT,
    ROUTED,
    TREND,
    as_read,
    describe_groups,
    recent_span,
)
from riverlens.issuing.attribution import answering, predict_and_attribute
from riverlens.issuing.forecast import Forecast
from riverlens.issuing.situation import Situation
from riverlens.postprocess.forecaster import Forecaster
from riverlens.words import amount_words

_TREND_STEPS = 3
# The earlier past is described over so many recent spans, if the features look that far.
_EARLIER_SPANS = 4


def sum_by_driver(situation: Situation, features: pd.DataFrame) -> pd.DataFrame:
    """One lead's contributions by series and aspect, from the largest down."""
    feature_set = situation.feature_set
    credits = pd.DataFrame(
        (series, _aspect(situation, series, row), share * row.contribution, share * row.lime)
        for row in features.itertuples()
        for series, share in feature_set.features[row.Index].shares.items()
    ).set_axis(["series", "aspect", "contribution", "lime"], axis="columns")
    sums = credits.groupby(["series", "aspect"], sort=False, as_index=False).sum(min_count=1)
    recent = features.recent_hours.iloc[0] * HOUR
    words = [
        _describe(situation, feature_set.gauges[row.series], row.aspect, recent)
        for row in sums.itertuples()
    ]
    sums[["label", "state"]] = words
    sums = sums.assign(lead_hours=features.lead_hours.iloc[0])
    sums = sums.iloc[np.argsort(-sums.contribution.abs().to_numpy(), kind="stable")]
    return sums[["lead_hours", "series", "aspect", "label", "state", "contribution", "lime"]]


def _aspect(situation: Situation, series: str, feature: Any) -> str:
    """A river that stands for wetness in a feature of rain does so by its present height."""
    is_own = situation.feature_set.gauges[series].kind == feature.kind
    return feature.aspect if is_own else RECENT


def _describe(
    situation: Situation, gauge: Gauge, aspect: str, recent: pd.Timedelta
) -> tuple[str, str]:
    """What the driver is, and its state in the gauge's own unit."""
    step, source = situation.clock.step, alone(gauge.name)
    longer = max(min(_EARLIER_SPANS * recent, situation.feature_set.reach), recent)
    details = (f.detail for f in situation.feature_set.features if f.series == gauge.name)
    if gauge.radar and (detail := next((d for d in details if d and d.key == aspect), None)):
        value = situation.known.feature(Feature(source, detail=detail))[-1]
        if np.isnan(value) and not situation.is_late(gauge.name):
            return detail.words, "none now"
        label = detail.words
        state = (
            ("no", "yes")[int(value == 1)] if detail.cutoffs else amount_words(value, detail.unit)
        )
    elif aspect == PIXELS:
        label = f"pattern of {gauge.label}"
        value = situation.known.feature(Feature(source, "sum", recent))[-1]
        state = f"{amount_words(value, gauge.unit)} in {duration_words(recent)} on average"
    elif gauge.forecasts:
        window = max(f.window for f in situation.feature_set.features if f.series == gauge.name)
        label, value = gauge.label, situation.known.feature(Feature(source, "ahead", window))[-1]
        state = f"{amount_words(value, gauge.unit)} in the next {duration_words(window)}"
    elif gauge.kind == "rain" and aspect == EARLIER and situation.feature_set.window:
        window, label = situation.feature_set.window - recent, f"earlier {gauge.label}"
        value = situation.known.feature(Feature(source, "sum", window, lag=recent))[-1]
        state = f"{amount_words(value, gauge.unit)} in the {duration_words(window)} before"
    elif gauge.kind == "rain":
        window = longer if aspect == EARLIER else recent
        label = f"{'longer sums of' if aspect == EARLIER else 'recent'} {gauge.label}"
        value = situation.known.feature(Feature(source, "sum", window))[-1]
        state = f"{amount_words(value, gauge.unit)} in {duration_words(window)}"
    elif aspect == TREND:
        window, label = _TREND_STEPS * step, f"trend of {gauge.label}"
        value = situation.known.feature(Feature(source, "change", window))[-1]
        change = f"{'up' if value > 0 else 'down'} {amount_words(abs(value), gauge.unit)}"
        state = f"{change if value else 'unchanged'} in {duration_words(window)}"
    elif aspect == EARLIER:
        label = f"earlier {gauge.label}"
        value = situation.known.feature(Feature(source, "mean", longer))[-1]
        state = f"{gauge.amount(value)}, mean of {duration_words(longer)}"
    else:
        label = gauge.label + ", routed down" * (aspect == ROUTED)
        value = situation.known.series(gauge.name)[-1]
        state = gauge.amount(value)
    if np.isnan(value):
        return label, "no readings"
    return label, state + " (gauge out)" * situation.is_late(gauge.name)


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
    recent: pd.Timedelta | None,
) -> Explanation:
    """Explain a forecast. `tables` are the run's, which hold LIME's view of training."""
    model = answering(situation, forecaster).model
    _, shares, situation = predict_and_attribute(situation, forecaster)
    feature_set, known = situation.feature_set, situation.known
    recent = recent_span(recent, situation.clock)
    described = describe_groups(feature_set, recent).assign(
        recent_hours=recent / HOUR,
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
