"""A forecast's reason, in one sentence."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.common.words import amount_words
from riverlens.features import Feature, Known, alone
from riverlens.features.groups import TREND
from riverlens.issuing.drivers import TREND_STEPS, describe_driver
from riverlens.issuing.situation import Situation
from riverlens.study.series import RIVER_KINDS

# With less of the radar's push, its pixels or objects are not worth a mention.
_TELLING_SHARE = 0.25
# A change below this share of the river's height counts as none.
STEADY = 0.02
# With less of the change than this in the drivers, it comes from the model's base.
_LEAST_EXPLAINED = 0.5
_LEAST_RAIN_WINDOW = 6 * HOUR


def where_it_rained(situation: Situation, radar: str, contributions: np.ndarray) -> str:
    """A clause to follow the depth of rain, or nothing. `contributions` has each feature's."""
    feature_set = situation.feature_set
    raising = {
        feature: contribution
        for feature, contribution in zip(feature_set.features, contributions, strict=True)
        if contribution > 0 and feature_set.gauges[feature.series].radar == radar
    }
    by_detail: dict[Feature, float] = {}
    for feature, contribution in raising.items():
        if feature.detail:
            latest = Feature(alone(radar), detail=feature.detail)
            by_detail[latest] = by_detail.get(latest, 0) + contribution
    if by_detail and sum(by_detail.values()) >= _TELLING_SHARE * sum(raising.values()):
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
    """The change from persistence and its cause, or that it has no clear one.

    It always names the driver that pushes hardest in the direction of the change, as `explain`
    lists them, and also the gauge that does so as a whole, if that is another.
    """
    feature_set, target = situation.feature_set, situation.feature_set.target_gauge
    if feature_set.simulates or situation.on_backup:
        verb = "Simulated" if feature_set.simulates else "Estimated"
        opening, change = f"{verb} at {target.amount(value)}", float(by_feature.sum())
    else:
        last_known = float(situation.inputs.last_known[0])
        change, height = value - last_known, abs(last_known - target.scale.floor)
        if abs(change) <= STEADY * height:
            return f"Steady at about {target.amount(last_known)}."
        opening = (
            f"{'Rising' if change > 0 else 'Falling'} by {amount_words(abs(change), target.unit)}"
        )

    (keys, shares), direction = situation.drivers, float(np.sign(change))
    pushes = direction * by_feature @ shares
    recedes = "as the river recedes" if direction < 0 and _can_recede(situation) else ""
    if pushes.clip(min=0).sum() <= _LEAST_EXPLAINED * abs(change):
        return f"{opening}, {recedes or 'with no clear cause among the gauges'}."
    # A radar's bands are one cause.
    owners = np.array([feature_set.gauges[name].radar or name for name, _ in keys])
    net = {owner: pushes[owners == owner].sum() for owner in dict.fromkeys(owners)}

    def cause(driver: int) -> str | None:
        """A driver in words, unless the gauge's other drivers undo it or it makes no sense."""
        (name, aspect), owner = keys[driver], str(owners[driver])
        if net[owner] <= 0:
            return None
        if feature_set.gauges[name].radar:
            return _radar_cause(situation, owner, by_feature, shares[:, owners == owner], direction)
        return _cause(
            situation, name, aspect, direction * by_feature * shares[:, driver], direction
        )

    largest, leader = int(pushes.argmax()), max(net, key=net.__getitem__)
    first, leads = cause(largest), owners[largest] == leader
    second = None if leads else cause(int(np.where(owners == leader, pushes, -np.inf).argmax()))
    if first and second:
        return f"{opening}, most of all from {first}, and from {second}."
    if first:
        is_most = pushes[largest] > pushes.clip(min=0).sum() / 2
        return f"{opening}, {'mostly' if is_most else 'most of all'} from {first}."
    term = "its largest term is {} ({})".format(*describe_driver(situation, *keys[largest]))
    if second:
        return f"{opening}, from {second}, though {term}."
    return f"{opening}, {recedes}." if recedes else f"{opening}, with no clear cause: {term}."


def _can_recede(situation: Situation) -> bool:
    """Whether the target is a river, whose fall needs no cause among the gauges."""
    feature_set = situation.feature_set
    is_read = not (feature_set.simulates or situation.on_backup)
    return is_read and feature_set.target_gauge.kind in RIVER_KINDS


def _radar_cause(
    situation: Situation, radar: str, by_feature: np.ndarray, shares: np.ndarray, direction: float
) -> str | None:
    rain = _rain_cause(situation, radar, direction * by_feature * shares.sum(axis=1), direction)
    return rain + where_it_rained(situation, radar, by_feature) if rain and direction > 0 else rain


def _cause(
    situation: Situation, name: str, aspect: str, pushes: np.ndarray, direction: float
) -> str | None:
    """A driver as a cause of a rise or a fall, if its gauge shows what would cause one."""
    gauge = situation.feature_set.gauges[name]
    if gauge.kind == "rain":
        return _rain_cause(situation, name, pushes, direction)
    strongest = situation.feature_set.features[int(pushes.argmax())]
    if strongest.looks_ahead or strongest.snow_from:
        return _feature_cause(situation, replace(strongest, wetness=None))
    series = situation.known.series(name)
    if np.isnan(series[-1]):
        return f"the lack of readings of {gauge.label}"
    if strongest.take == "routed":
        water = f"{'more' if direction > 0 else 'less'} water coming from upstream"
        return f"{water} ({gauge.label}, now {gauge.amount(series[-1])})"
    steps = min(TREND_STEPS, len(series) - 1)
    change, now = series[-1] - series[-1 - steps], gauge.amount(series[-1])
    if gauge.kind not in RIVER_KINDS:
        return f"the {gauge.label}, now {now}"
    if aspect == TREND:
        move = f"a {'rise' if change > 0 else 'fall'} of {amount_words(abs(change), gauge.unit)}"
        span = duration_words(steps * situation.clock.step)
        return f"{move} in {gauge.label} over the last {span}" if change * direction > 0 else None
    is_high = series[-1] > gauge.scale.floor + gauge.scale.span
    if name == situation.feature_set.target:
        # A river drains by itself, but its own height never lifts it.
        if direction < 0 and change <= 0:
            return f"the recession of {gauge.label}, now {now}"
    elif is_high == (direction > 0):
        return f"{'high' if is_high else 'low'} {gauge.label}, now {now}"
    trend = "rising" if change > 0 else "falling"
    return f"the {gauge.label}, now {now} and {trend}" if change * direction > 0 else None


def _feature_cause(situation: Situation, feature: Feature) -> str:
    gauges, value = situation.feature_set.gauges, situation.known.feature(feature)[-1]
    if np.isnan(value):
        return f"the lack of {gauges[feature.series].label}"
    return f"{feature.label(gauges)}: {amount_words(value, feature.unit(gauges))}"


def _rain_cause(
    situation: Situation, name: str, pushes: np.ndarray, direction: float
) -> str | None:
    """The rain over the shortest window that holds most of the push."""
    feature_set, clock = situation.feature_set, situation.clock
    pushing = np.flatnonzero(pushes > 0)
    reaches = [
        f.lag + max(f.window, clock.step) for f in map(feature_set.features.__getitem__, pushing)
    ]
    order = sorted(range(len(pushing)), key=reaches.__getitem__)
    gathered = np.cumsum(pushes[pushing][order])
    window = reaches[order[np.searchsorted(gathered, 2 / 3 * gathered[-1])]]
    window = max(window, clock.steps_to_cover(_LEAST_RAIN_WINDOW) * clock.step)

    parts, known = feature_set.failing_with(name), situation.known
    gauge = replace(feature_set.gauges[parts[0]], name=name, band="")
    if name not in feature_set.gauges:
        known = Known(situation.recent, feature_set.gauges | {name: gauge}, clock)
    depth, steps = known.feature(Feature(alone(name), "sum", window))[-1], clock.steps(window)
    when = f"in the last {duration_words(window)}"
    if np.isnan(depth):
        return f"the lack of readings of {gauge.label}"
    if all(map(situation.is_late, parts)):
        when += " (estimated from the other gauges)"
    rain = f"{amount_words(depth, gauge.unit)} of {gauge.label} {when}"
    if direction > 0:
        return rain if depth > 0 else None
    if depth == 0:
        return f"no {gauge.label} {when}"
    if depth < gauge.scale.span * steps:
        return f"only {rain}"
    has_eased = known.series(name)[-1] < depth / steps
    return f"the passing of the {rain}" if has_eased else None
