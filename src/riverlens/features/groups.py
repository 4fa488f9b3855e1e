"""Features as a hydrologist thinks of them: in a few groups, and in the gauges' own units."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, Clock, duration_words
from riverlens.features import Feature, FeatureSet, Gauge
from riverlens.study.series import RIVER_KINDS

_AMOUNTS = ("value", "sum", "mean")  # every other take tells how a series moves
RECENT, EARLIER, TREND, OTHER = "recent", "earlier", "trend", "other"
ROUTED = "routed"
PIXELS = "pixels"  # every other detail of a radar is an aspect of its own
PIXEL_GROUP = "radar pixels"
_DETAIL_GROUPS = {
    "pixel": PIXEL_GROUP,
    "object": "rain objects",
    "track": "storm tracks",
    "class": "storm tracks",
    "dbz": "reflectivity",
}


def recent_span(given: pd.Timedelta | None, clock: Clock) -> pd.Timedelta:
    """Rain within it is the storm, and rain before it the wetness that the storm met."""
    steps = clock.steps_to_cover(given) if given else max(clock.steps_to_cover(12 * HOUR), 3)
    return steps * clock.step


def aspect(feature: Feature, gauge: Gauge, recent: pd.Timedelta) -> str:
    """Which side of its series a feature shows."""
    if feature.detail:
        return PIXELS if feature.detail.kind == "pixel" else feature.detail.key
    if feature.take == ROUTED:
        return ROUTED
    if gauge.kind not in (*RIVER_KINDS, "rain"):
        return OTHER
    if gauge.kind != "rain" and feature.take not in _AMOUNTS:
        return TREND
    return RECENT if feature.window <= recent and feature.lag < recent else EARLIER


def driver_shares(
    feature_set: FeatureSet, recent: pd.Timedelta
) -> tuple[list[tuple[str, str]], np.ndarray]:
    """Each driver's series and aspect, and a matrix that takes contributions of features to theirs.

    A river that stands for wetness in a feature of rain does so by its present height.
    """
    gauges, places, cells = feature_set.gauges, dict[tuple[str, str], int](), []
    for row, feature in enumerate(feature_set.features):
        main = gauges[feature.series]
        side = aspect(feature, main, recent)
        for name, share in feature.shares.items():
            key = name, side if gauges[name].kind == main.kind else RECENT
            cells.append((row, places.setdefault(key, len(places)), share))
    shares = np.zeros((len(feature_set.features), len(places)))
    for row, column, share in cells:
        shares[row, column] = share
    return list(places), shares


def describe_groups(feature_set: FeatureSet, recent: pd.Timedelta) -> pd.DataFrame:
    """The features' table, with each one's `aspect`, `group` and, for rain, `accumulation`."""
    rows = []
    for feature in feature_set.features:
        gauge = feature_set.gauges[feature.series]
        side, kind = aspect(feature, gauge, recent), gauge.kind.replace("_", " ")
        if gauge.forecasts or feature.snow_from:
            kind = "weather forecast" if gauge.forecasts else "snow"
        group = {TREND: f"trend of {kind}", OTHER: kind}.get(side, f"{side} {kind}")
        group = _DETAIL_GROUPS[feature.detail.kind] if feature.detail else group
        window = duration_words(feature.window) if feature.window else "one step"
        rows.append((side, group, window if gauge.kind == "rain" else ""))
    groups = pd.DataFrame(rows, columns=["aspect", "group", "accumulation"])
    return feature_set.describe().join(groups)


def as_read(feature: Feature) -> Feature:
    """The plain reading behind a feature: in the gauge's unit, and weighted by nothing."""
    take = "change" if feature.take == "surge" else feature.take
    return replace(feature, take=take, scaled=False, wetness=None)


def in_own_unit(
    feature: Feature, gauges: Mapping[str, Gauge], values: np.ndarray
) -> tuple[str, str, np.ndarray]:
    """A label, a unit and a feature's values for an axis. Their order stays the same.

    A change in the root of flow has no one size, so it is given as that between the mean flow and
    a higher one.
    """
    gauge, label = gauges[feature.series], replace(feature, scaled=False).label(gauges)
    if feature.take == "surge" or (feature.scaled and feature.take == "sum"):
        return label, "index", values
    if feature.wetness is not None:
        return label, f"weighted {feature.unit(gauges)}".strip(), values
    if not feature.scaled:
        return label, feature.unit(gauges), values
    if feature.take in _AMOUNTS:
        return label, gauge.unit, gauge.scale.back(values)
    sizes = gauge.scale.back(1 + np.abs(values)) - gauge.scale.back(1.0)
    unit = f"{gauge.unit} from mean flow" if gauge.scale.root else gauge.unit
    return label, unit.strip(), np.sign(values) * sizes
