"""How a linear model answers rain that has only just fallen."""

import itertools
from collections.abc import Sequence

import numpy as np

from riverlens.features import FeatureSet

# Older rain may have reached the gauge already, and then rightly foretells a fall.
FRESH_STEPS = 3
# With more gauges than this, they are too alike to be held to the rule one by one.
_MOST_GAUGES = 50


def fresh_rain_responses(feature_set: FeatureSet, columns: Sequence[int]) -> np.ndarray:
    """What a millimetre adds to each feature: a row for each gauge, lag and extreme wetness."""
    features = [feature_set.features[column] for column in columns]
    names = [name for name, gauge in feature_set.gauges.items() if gauge.kind == "rain"]
    is_rain = np.array([f.series in names and f.take in ("value", "sum") for f in features])
    if not is_rain.any() or feature_set.target in names or len(names) > _MOST_GAUGES:
        return np.zeros((0, len(features)))
    starts, windows = np.array([(f.lag.value, f.window.value) for f in features]).T
    lags = np.unique(starts[is_rain])[:FRESH_STEPS, None]
    covers = is_rain & (starts <= lags) & (lags < starts + np.maximum(windows, 1))
    weights = np.array([[dict(f.sources).get(name, 0.0) for f in features] for name in names])
    when_wet = (weights[:, None] * covers).reshape(-1, len(features))

    wetnesses = list(dict.fromkeys([None, *(feature.wetness for feature in features)]))
    wetness = np.array([wetnesses.index(feature.wetness) for feature in features])
    extremes = itertools.product([1], *[(0, 1)] * (len(wetnesses) - 1))
    rows = np.concatenate([when_wet * np.array(extreme)[wetness] for extreme in extremes])
    return np.unique(rows, axis=0)
