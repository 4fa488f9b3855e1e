"""What a reader must know before acting on a forecast."""

from collections.abc import Iterator

from riverlens.clock import duration_words
from riverlens.events import in_flood
from riverlens.issuing.situation import Situation
from riverlens.models import Forecaster


def situation_flags(situation: Situation, forecaster: Forecaster) -> Iterator[str]:
    """The flags that hold for every lead."""
    feature_set = situation.feature_set
    for name in feature_set.gauges:
        is_input = name != feature_set.target or not feature_set.simulates
        if is_input and situation.is_late(name):
            yield situation.outage_words(name)
    held = situation.time - situation.record_start + situation.clock.step
    if held < feature_set.reach:
        yield (
            f"the record holds only {duration_words(held)} of the "
            f"{duration_words(feature_set.reach)} of history that the model uses"
        )
    rule, last_known = forecaster.floods_only, situation.inputs.last_known[0]
    if rule and not feature_set.simulates and not in_flood(last_known, rule):
        yield "outside flood conditions, and the model learned from floods only"
    if forecaster.has_seen(situation.time + min(forecaster.models)):
        yield "the model learned from this time, so the forecast is no test of it"


def range_flags(situation: Situation, forecaster: Forecaster, value: float) -> Iterator[str]:
    """Whether the forecast, or the river already, is beyond what the model learned from."""
    kind = situation.feature_set.target_gauge.kind
    what = "value" if kind == "other" else kind.replace("_", " ")
    if value > forecaster.highest or situation.inputs.last_known[0] > forecaster.highest:
        yield f"above the highest {what} in training"
