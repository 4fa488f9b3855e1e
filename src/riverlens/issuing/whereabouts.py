"""Where a radar's rain lay, for a forecast's reason."""

import numpy as np
import pandas as pd

from riverlens.features import Feature, alone
from riverlens.issuing.situation import Situation
from riverlens.words import amount_words

# With less of the radar's push, its pixels or objects are not worth a mention.
_TELLING_SHARE = 0.25


def where_it_rained(situation: Situation, radar: str, pushes: np.ndarray) -> str:
    """A clause to follow the depth of rain, or nothing. `pushes` has each feature's."""
    feature_set = situation.feature_set
    own = {
        feature: push
        for feature, push in zip(feature_set.features, pushes, strict=True)
        if push > 0 and feature_set.gauges[feature.series].radar == radar
    }
    by_detail: dict[Feature, float] = {}
    for feature, push in own.items():
        if feature.detail:
            latest = Feature(alone(radar), detail=feature.detail)
            by_detail[latest] = by_detail.get(latest, 0) + push
    if by_detail and sum(by_detail.values()) >= _TELLING_SHARE * sum(own.values()):
        return _of_details(situation, by_detail)
    bands = [name for name in feature_set.failing_with(radar) if feature_set.gauges[name].band]
    by_band = (pushes @ feature_set.series_shares()).reindex(bands).dropna()
    return f", above all in {feature_set.gauges[by_band.idxmax()].band}" if len(by_band) else ""


def _of_details(situation: Situation, pushes: dict[Feature, float]) -> str:
    details = pd.DataFrame(
        [(one, one.detail.kind == "pixel", push) for one, push in pushes.items() if one.detail],
        columns=["feature", "is_pixel", "push"],
    )
    of_pixels = details.groupby("is_pixel").push.sum().idxmax()
    leader = details.feature[details.push[details.is_pixel == of_pixels].idxmax()]
    detail, value = leader.detail, situation.known.feature(leader)[-1]
    if of_pixels:
        return f", above all {detail.words.removeprefix('rain ')}"
    if detail.kind == "class":
        return f" ({detail.words})" if value == 1 else ""
    return "" if np.isnan(value) else f" ({detail.words}: {amount_words(value, detail.unit)})"
