"""What a reader must know before acting on a forecast."""

from collections.abc import Iterator, Sequence

import numpy as np

from riverlens.clock import duration_words
from riverlens.common.words import amount_words, some_words
from riverlens.events import in_flood
from riverlens.features import Feature
from riverlens.issuing.forecast import OVERRIDDEN, InputState
from riverlens.issuing.prediction import Prediction
from riverlens.issuing.situation import Situation
from riverlens.postprocess.forecaster import Forecaster
from riverlens.study.series import RIVER_KINDS

# With less than this share of its history, a gauge's long sums and means cannot be trusted.
_ENOUGH_HISTORY = 0.8
_RECENT_STEPS = 3
_MOST_NAMED = 4
LEARNED_FROM = "the model learned from this time, so the forecast is no test of it"
FAR_TOO_LOW = "the forecast may be far too low"


def situation_flags(
    situation: Situation, forecaster: Forecaster, states: Sequence[InputState]
) -> Iterator[str]:
    """The flags that hold for every lead."""
    feature_set = situation.feature_set
    inputs = [n for n in feature_set.gauges if n != feature_set.target or not feature_set.simulates]
    yield from (f"{OVERRIDDEN}{words}" for words in dict.fromkeys(_override_words(situation)))
    yield from dict.fromkeys(reading.why for reading in states if reading.state != "ok")
    if situation.on_backup:
        yield "estimated from the other gauges alone, which is far less accurate"
    for fault in dict.fromkeys(situation.records.feed_faults.values()):
        yield f"a live feed failed: {fault.rstrip('.')}"
    yield from (fault.rstrip(".") for fault in situation.records.file_faults)
    yield from _history_flags(situation, inputs)
    yield from _note_flags(
        situation, [reading.series for reading in states if reading.state == "ok"]
    )
    yield from _leap_flags(situation, forecaster)
    yield from _input_range_flags(situation, forecaster)
    yield from _too_low_flags(situation, forecaster)
    rule = forecaster.floods_only
    is_read = not (feature_set.simulates or situation.on_backup)
    if rule and is_read and not in_flood(situation.inputs.last_known[0], rule):
        yield "outside flood conditions, and the model learned from floods only"
    if forecaster.has_seen(situation.time + min(forecaster.leads)):
        yield LEARNED_FROM


def _override_words(situation: Situation) -> Iterator[str]:
    """The overrides that bear on this forecast, here or at any site above."""
    oldest = (situation.time - situation.feature_set.reach).timestamp()
    yield from (
        override.words for override in situation.overrides if (override.time or np.inf) >= oldest
    )
    for above in situation.inputs.upstream.forecasts.values():
        if isinstance(above, Prediction):
            yield from _override_words(above.situation)


def range_flags(situation: Situation, forecaster: Forecaster, value: float) -> Iterator[str]:
    """Whether the forecast, or the river already, is beyond what the model learned from."""
    kind = situation.feature_set.target_gauge.kind
    what = "value" if kind == "other" else kind.replace("_", " ")
    if value > forecaster.highest or situation.inputs.last_known[0] > forecaster.highest:
        yield f"above the highest {what} in training"
    target = situation.feature_set.target_gauge
    if target.rating and value > target.rating.top:
        yield f"the rating is extrapolated above {target.height(target.rating.top)}"


def sees_rain(situation: Situation) -> bool:
    """Whether any rain gauge of the model is reporting."""
    gauges = situation.feature_set.gauges.values()
    return any(gauge.kind == "rain" and not situation.is_late(gauge.name) for gauge in gauges)


def _too_low_flags(situation: Situation, forecaster: Forecaster) -> Iterator[str]:
    feature_set, now = situation.feature_set, situation.inputs.last_known[0]
    if feature_set.simulates or feature_set.target_gauge.kind not in RIVER_KINDS:
        return
    rivers = (gauge for gauge in feature_set.gauges.values() if gauge.kind in RIVER_KINDS)
    beyond = [g.name for g in rivers if situation.known.series(g.name)[-1] > g.highest]
    if now > forecaster.highest:
        yield f"{FAR_TOO_LOW}, since the model has never seen the river this high"
    elif now > forecaster.flood_level and not sees_rain(situation):
        yield f"{FAR_TOO_LOW}, since the river is in flood and the model has no rain to go by"
    elif upstream := [name for name in beyond if name != feature_set.target]:
        labels = some_words(_labels(situation, upstream), _MOST_NAMED)
        yield f"{FAR_TOO_LOW}, since the model has never seen so high a {labels}"


def _history_flags(situation: Situation, inputs: list[str]) -> Iterator[str]:
    """A short record, or a hole in it, as between an old archive and a short feed."""
    feature_set, clock = situation.feature_set, situation.clock
    held = situation.time - situation.record_start + clock.step
    if held < feature_set.reach:
        yield (
            f"the record holds only {duration_words(held)} of the "
            f"{duration_words(feature_set.reach)} of history that the model uses"
        )
        return
    shares, steps = {}, clock.steps_to_cover(feature_set.reach) + 1
    for name in (name for name in inputs if not feature_set.gauges[name].forecasts):
        # What is missing since its last reading is an outage, and has been said.
        read = np.flatnonzero(~np.isnan(situation.recent[name].to_numpy()[-steps:]))
        if len(read):
            shares[name] = len(read) / (read[-1] + 1)
    if short := [name for name, share in shares.items() if share < _ENOUGH_HISTORY]:
        yield (
            f"too short a history of {some_words(_labels(situation, short), _MOST_NAMED)}: "
            f"up to {100 * (1 - min(shares.values())):.0f} % is missing of the "
            f"{duration_words(feature_set.reach)} that the model uses"
        )


def _note_flags(situation: Situation, inputs: list[str]) -> Iterator[str]:
    """What a file's own codes and flags said of the readings just before the newest."""
    since = situation.time - _RECENT_STEPS * situation.clock.step
    for note in situation.records.notes:
        is_recent = note.last is not None and note.last >= since
        named = [name for name in situation.feature_set.failing_with(note.series) if name in inputs]
        if named and note.action != "info" and is_recent:
            label = _labels(situation, named)[0]
            yield f"{'masked' if note.action == 'masked' else 'doubtful'} {label}: {note.reason}"


def _leap_flags(situation: Situation, forecaster: Forecaster) -> Iterator[str]:
    """A movement that quality control lets pass may still be beyond what the model has seen."""
    feature_set, seen, step = situation.feature_set, forecaster.training, situation.clock.step
    for column, feature in enumerate(feature_set.features):
        is_latest_change = (
            feature.take == "change" and feature.reach == step and not feature.wetness
        )
        value = situation.inputs.X[0, column]
        is_leap = value < seen.lowest[column] or value > seen.highest[column]
        gauge = feature_set.gauges[feature.series]
        if is_latest_change and is_leap and gauge.kind in RIVER_KINDS:
            yield (
                f"{gauge.label} {'rose' if value > 0 else 'fell'} faster in the last "
                f"{duration_words(step)} than ever in training"
            )


def _input_range_flags(situation: Situation, forecaster: Forecaster) -> Iterator[str]:
    """For each gauge, the plain reading or sum that is furthest outside the training range."""
    feature_set, seen, values = situation.feature_set, forecaster.training, situation.inputs.X[0]
    sizes = np.maximum(seen.highest - seen.lowest, 1e-12)
    with np.errstate(invalid="ignore"):
        excess = np.fmax(values - seen.highest, seen.lowest - values) / sizes
    furthest: dict[str, str] = {}
    outside = np.flatnonzero(np.isfinite(excess) & (excess > 1e-6))
    for column in sorted(outside, key=lambda column: -excess[column]):
        feature = feature_set.features[column]
        gauge, is_high = feature_set.gauges[feature.series], values[column] > seen.highest[column]
        # A river that is lower than ever is no danger to a flood forecast.
        is_low_river = gauge.kind in RIVER_KINDS and not is_high
        if is_low_river or gauge.name == feature_set.target or not _is_plain(feature):
            continue
        pair = np.array([values[column], (seen.highest if is_high else seen.lowest)[column]])
        now, limit = gauge.scale.back(pair) if feature.scaled else pair
        unit = gauge.unit if feature.scaled else feature.unit(feature_set.gauges)
        label = feature.label(feature_set.gauges).removeprefix("root of ").removesuffix(", latest")
        furthest.setdefault(
            (gauge.radar or gauge.name) if len(feature.sources) == 1 else "",
            f"outside the range of training: {label} is {amount_words(now, unit)}, and the "
            f"{'highest' if is_high else 'lowest'} was {amount_words(limit, unit)}",
        )
    yield from list(furthest.values())[:_MOST_NAMED]


def _is_plain(feature: Feature) -> bool:
    # In any storm some pixel of a thousand breaks its own record.
    if feature.detail and (feature.detail.kind == "pixel" or not feature.detail.per_mm):
        return False
    is_amount = feature.take in ("sum", "ahead", "melt") and not feature.scaled
    return (feature.take == "value" or is_amount) and not feature.lag and not feature.wetness


def _labels(situation: Situation, names: list[str]) -> list[str]:
    """The gauges' labels. A radar is named once, not band by band."""
    gauges = (situation.feature_set.gauges[name] for name in names)
    return list(dict.fromkeys(gauge.place if gauge.radar else gauge.label for gauge in gauges))
