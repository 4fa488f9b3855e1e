"""A forecast's reason, in one sentence."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.features import Feature, Known, alone
from riverlens.issuing.situation import Situation
from riverlens.words import amount_words

# With less of the radar's push, its pixels or objects are not worth a mention.
_TELLING_SHARE = 0.25
# A change below this share of the river's height counts as none.
STEADY = 0.02
_LEAST_RAIN_WINDOW = 6 * HOUR


def where_it_rained(situation: Situation, radar: str, contributions: np.ndarray) -> str:
    """A clause to follow the depth of rain, or nothing. `contributions` has each feature's."""
    feature_set = situation.feature_set
    own = {
        feature: contribution
        for feature, contribution in zip(feature_set.features, contributions, strict=True)
        if contribution > 0 and feature_set.gauges[feature.series].radar == radar
    }
    by_detail: dict[Feature, float] = {}
    for feature, contribution in own.items():
        if feature.detail:
            latest = Feature(alone(radar), detail=feature.detail)
            by_detail[latest] = by_detail.get(latest, 0) + contribution
    if by_detail and sum(by_detail.values()) >= _TELLING_SHARE * sum(own.values()):
        return _of_details(situation, by_detail)
    bands = [name for name in feature_set.failing_with(radar) if feature_set.gauges[name].band]
    by_band = (contributions @ feature_set.series_shares()).reindex(bands).dropna()
    return f", above all in {feature_set.gauges[by_band.idxmax()].band}" if len(by_band) else ""


def _of_details(situation: Situation, contributions: dict[Feature, float]) -> str:
    details = pd.DataFrame(
        [(f, f.detail.kind == "pixel", part) for f, part in contributions.items() if f.detail],
        columns=["feature", "is_pixel", "contribution"],
    )
    of_pixels = details.groupby("is_pixel").contribution.sum().idxmax()
    leader = details.feature[details.contribution[details.is_pixel == of_pixels].idxmax()]
    detail, value = leader.detail, situation.known.feature(leader)[-1]
    if of_pixels:
        return f", above all {detail.words.removeprefix('rain ')}"
    if detail.kind == "class":
        return f" ({detail.words})" if value == 1 else ""
    return "" if np.isnan(value) else f" ({detail.words}: {amount_words(value, detail.unit)})"


def give_reason(situation: Situation, value: float, by_feature: np.ndarray) -> str:
    """The change from persistence, and the series that pushes hardest in its direction."""
    feature_set = situation.feature_set
    # A radar's bands are one cause.
    radars = {name: gauge.radar for name, gauge in feature_set.gauges.items() if gauge.radar}
    shares = feature_set.series_shares().T.groupby(lambda n: radars.get(n, n), sort=False).sum().T
    target, by_series = feature_set.target_gauge, by_feature @ shares
    if feature_set.simulates:
        opening, direction = f"Simulated at {target.amount(value)}", np.sign(by_feature.sum())
    elif situation.on_backup:
        opening, direction = f"Estimated at {target.amount(value)}", np.sign(by_feature.sum())
    else:
        last_known = float(situation.inputs.last_known[0])
        change, height = value - last_known, abs(last_known - target.scale.floor)
        if abs(change) <= STEADY * height:
            return f"Steady at about {target.amount(last_known)}."
        verb = "Rising" if change > 0 else "Falling"
        opening, direction = f"{verb} by {amount_words(abs(change), target.unit)}", np.sign(change)

    contributions = (direction * by_series).clip(lower=0)
    if not contributions.any():
        return f"{opening}, as is usual in these conditions."
    name = str(contributions.idxmax())
    extent = "mostly" if contributions[name] > contributions.sum() / 2 else "most of all"
    own = direction * by_feature * shares[name].to_numpy()
    if name not in radars.values():
        return f"{opening}, {extent} from {_cause(situation, name, own, direction)}."
    where = where_it_rained(situation, name, direction * by_feature) if direction > 0 else ""
    return f"{opening}, {extent} from {_rain_cause(situation, name, own, direction)}{where}."


def _cause(situation: Situation, name: str, contributions: np.ndarray, direction: float) -> str:
    gauge, step = situation.feature_set.gauges[name], situation.clock.step
    if gauge.kind == "rain":
        return _rain_cause(situation, name, contributions, direction)
    strongest = situation.feature_set.features[int(contributions.argmax())]
    if strongest.looks_ahead or strongest.snow_from:
        return _feature_cause(situation, replace(strongest, wetness=None))
    series = situation.known.series(name)
    if np.isnan(series[-1]):
        return f"the lack of readings of {gauge.label}"
    if strongest.take == "routed":
        return f"the {gauge.label}, now {gauge.amount(series[-1])}, on its way down"
    steps = min(3, len(series) - 1)
    change, now = series[-1] - series[-1 - steps], gauge.amount(series[-1])
    if change * direction > 0:
        movement = (
            f"a {'rise' if change > 0 else 'fall'} of {amount_words(abs(change), gauge.unit)}"
        )
        return f"{movement} in {gauge.label} over the last {duration_words(steps * step)}"
    return f"the {gauge.label}, now {now}"


def _feature_cause(situation: Situation, feature: Feature) -> str:
    gauges, value = situation.feature_set.gauges, situation.known.feature(feature)[-1]
    if np.isnan(value):
        return f"the lack of {gauges[feature.series].label}"
    return f"{feature.label(gauges)}: {amount_words(value, feature.unit(gauges))}"


def _rain_cause(
    situation: Situation, name: str, contributions: np.ndarray, direction: float
) -> str:
    """The rain over the shortest window that holds most of the gauge's push."""
    feature_set, clock = situation.feature_set, situation.clock
    reaches = [f.lag + max(f.window, clock.step) for f in feature_set.features]
    order = np.argsort(reaches, kind="stable")
    gathered = np.cumsum(contributions.clip(min=0)[order])
    window = reaches[order[np.searchsorted(gathered, 2 / 3 * gathered[-1])]]
    window = max(window, clock.steps_to_cover(_LEAST_RAIN_WINDOW) * clock.step)

    parts = feature_set.failing_with(name)
    gauge = replace(feature_set.gauges[parts[0]], name=name, band="")
    known = Known(situation.recent, feature_set.gauges | {name: gauge}, clock)
    depth = known.feature(Feature(alone(name), "sum", window))[-1]
    when = f"in the last {duration_words(window)}"
    if np.isnan(depth):
        return f"the lack of readings of {gauge.label}"
    if all(map(situation.is_late, parts)):
        when += " (estimated from the other gauges)"
    if depth == 0:
        return f"no {gauge.label} {when}"
    rain = f"{amount_words(depth, gauge.unit)} of {gauge.label} {when}"
    if direction > 0:
        return rain
    is_little = depth < gauge.scale.span * clock.steps(window)
    return f"only {rain}" if is_little else f"the passing of the {rain}"
