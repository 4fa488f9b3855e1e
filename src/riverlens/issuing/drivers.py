"""The drivers of a forecast, which both its reason and its explanation speak of.

Lags and sums of one gauge are near copies, whose contributions can be large and cancel. A driver is
the sum of one side of a gauge, such as its trend, which a hydrologist can check against that gauge.
"""

import numpy as np

from riverlens.clock import duration_words
from riverlens.common.words import amount_words
from riverlens.features import Feature, Gauge, alone
from riverlens.features.groups import EARLIER, PIXELS, ROUTED, TREND
from riverlens.issuing.situation import Situation

TREND_STEPS = 3
# The earlier past is described over so many recent spans, if the features look that far.
_EARLIER_SPANS = 4


def describe_driver(situation: Situation, name: str, aspect: str) -> tuple[str, str]:
    """What the driver is, and its state in the gauge's own unit."""
    gauge = situation.feature_set.gauges[name]
    label, feature, when = _shown(situation, gauge, aspect)
    value = situation.known.feature(feature)[-1]
    is_late = situation.is_late(name)
    if np.isnan(value):
        return label, "none now" if feature.detail and not is_late else "no readings"
    state = _amount(gauge, feature, value) + when
    return label, f"{state} (gauge out)" if is_late else state


def _shown(situation: Situation, gauge: Gauge, aspect: str) -> tuple[str, Feature, str]:
    """A driver's label, the plain feature that shows its state, and words for that one's window."""
    feature_set = situation.feature_set
    features = [feature for feature in feature_set.features if feature.series == gauge.name]
    source = alone(gauge.name)
    recent = situation.storm_span
    longer = max(min(_EARLIER_SPANS * recent, feature_set.reach), recent)

    def over(label: str, feature: Feature, phrase: str = " in {}") -> tuple[str, Feature, str]:
        return label, feature, phrase.format(duration_words(feature.window))

    for detail in (feature.detail for feature in features):
        if detail and detail.key == aspect:
            return detail.words, Feature(source, detail=detail), ""
    if aspect == PIXELS:
        return over(
            f"pattern of {gauge.label}", Feature(source, "sum", recent), " in {} on average"
        )
    if gauge.forecasts:
        window = max(feature.window for feature in features)
        return over(gauge.label, Feature(source, "ahead", window), " in the next {}")
    if gauge.kind == "rain" and aspect != EARLIER:
        return over(f"recent {gauge.label}", Feature(source, "sum", recent))
    if gauge.kind == "rain" and feature_set.window:
        before = Feature(source, "sum", feature_set.window - recent, lag=recent)
        return over(f"earlier {gauge.label}", before, " in the {} before")
    if gauge.kind == "rain":
        return over(f"longer sums of {gauge.label}", Feature(source, "sum", longer))
    if aspect == TREND:
        trend = Feature(source, "change", TREND_STEPS * situation.clock.step)
        return over(f"trend of {gauge.label}", trend)
    if aspect == EARLIER:
        return over(f"earlier {gauge.label}", Feature(source, "mean", longer), ", mean of {}")
    return f"{gauge.label}, routed down" if aspect == ROUTED else gauge.label, Feature(source), ""


def _amount(gauge: Gauge, feature: Feature, value: float) -> str:
    if feature.detail and feature.detail.cutoffs:
        return "yes" if value == 1 else "no"
    if feature.detail:
        return amount_words(value, feature.detail.unit)
    if feature.take in ("value", "mean"):
        return gauge.amount(value)
    if feature.take != "change":
        return amount_words(value, gauge.unit)
    direction = "up" if value > 0 else "down"
    return f"{direction} {amount_words(abs(value), gauge.unit)}" if value else "unchanged"
