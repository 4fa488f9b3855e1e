"""How a linear model answers rain that has only just fallen."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from riverlens.features import Feature, FeatureSet

# Older rain may have reached the gauge already, and then rightly foretells a fall.
FRESH_STEPS = 3
# With more gauges than this, they are too alike to be held to the rule one by one.
_MOST_GAUGES = 50


def fresh_rain_responses(feature_set: FeatureSet, columns: Sequence[int]) -> np.ndarray:
    """What a millimetre adds to each feature: a row for each gauge, lag and extreme wetness."""
    features = [feature_set.features[column] for column in columns]
    names = [name for name, gauge in feature_set.gauges.items() if gauge.kind == "rain"]
    rain = {f for f in features if f.series in names and f.take in ("value", "sum")}
    if not rain or feature_set.target in names or len(names) > _MOST_GAUGES:
        return np.zeros((0, len(features)))
    lags = sorted({feature.lag for feature in rain})[:FRESH_STEPS]
    wetnesses = list(
        dict.fromkeys(
            feature.wetness for feature in features if feature in rain and feature.wetness
        )
    )
    rows = []
    for is_wet in itertools.product((False, True), repeat=len(wetnesses)):
        wet = {None, *itertools.compress(wetnesses, is_wet)}
        counts = [feature in rain and feature.wetness in wet for feature in features]
        for name, lag in itertools.product(names, lags):
            rows.append([_weight(f, name, lag) * n for f, n in zip(features, counts, strict=True)])
    return np.unique(rows, axis=0)


def _weight(feature: Feature, name: str, lag: pd.Timedelta) -> float:
    covers = lag == feature.lag or feature.lag < lag < feature.lag + feature.window
    return dict(feature.sources).get(name, 0.0) * covers
