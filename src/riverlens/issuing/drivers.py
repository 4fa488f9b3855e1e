"""Contributions added up to things that a hydrologist can check against the gauges.

Lags and sums of one gauge are near copies, whose contributions can be large and cancel. Their
sum is what that gauge did.
"""

from typing import Any

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.features import Feature, Gauge, alone
from riverlens.features.groups import EARLIER, PIXELS, RECENT, TREND
from riverlens.issuing.situation import Situation
from riverlens.words import amount_words

_TREND_STEPS = 3
# The earlier past is described over so many recent spans, if the features look that far.
_EARLIER_SPANS = 4


def sum_by_driver(situation: Situation, features: pd.DataFrame) -> pd.DataFrame:
    """For one lead: a row for each series and aspect, from the largest contribution down."""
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
        label, value = gauge.label, situation.known.series(gauge.name)[-1]
        state = gauge.amount(value)
    if np.isnan(value):
        return label, "no readings"
    return label, state + " (gauge out)" * situation.is_late(gauge.name)
