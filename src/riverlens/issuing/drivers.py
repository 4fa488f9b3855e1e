"""The drivers of a forecast, which both its reason and its explanation speak of.

Lags and sums of one gauge are near copies, whose contributions can be large and cancel. A driver is
the sum of one side of a gauge, such as its trend, which a hydrologist can check against that gauge.
"""

import numpy as np

from riverlens.clock import duration_words
from riverlens.common.words import amount_words
from riverlens.features import Feature, alone
from riverlens.features.groups import EARLIER, PIXELS, ROUTED, TREND
from riverlens.issuing.situation import Situation

TREND_STEPS = 3
# The earlier past is described over so many recent spans, if the features look that far.
_EARLIER_SPANS = 4


def describe_driver(situation: Situation, name: str, aspect: str) -> tuple[str, str]:
    """What the driver is, and its state in the gauge's own unit."""
    gauge, recent = situation.feature_set.gauges[name], situation.storm_span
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
        window, label = TREND_STEPS * step, f"trend of {gauge.label}"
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
