"""What is known at one issue time."""

from dataclasses import dataclass

import pandas as pd

from riverlens.clock import Clock, duration_words
from riverlens.errors import NoForecastError
from riverlens.features import FeatureSet, Inputs, Known


@dataclass(frozen=True)
class Situation:
    """`recent` is the stretch of record that a forecast depends on, and `inputs` its last row.

    `last_readings` has the instant of each series' newest known reading, or NaT.
    """

    time: pd.Timestamp
    clock: Clock
    feature_set: FeatureSet
    recent: pd.DataFrame
    inputs: Inputs
    last_readings: dict[str, pd.Timestamp]
    record_start: pd.Timestamp

    @property
    def known(self) -> Known:
        return Known(self.recent, self.feature_set.gauges, self.clock)

    def is_late(self, name: str) -> bool:
        """Whether a reading that should have arrived by now has not."""
        latency = self.clock.steps_to_cover(self.feature_set.gauges[name].latency)
        return not self.last_readings[name] >= self.time - latency * self.clock.step

    def outage_words(self, name: str) -> str:
        last, label = self.last_readings[name], self.feature_set.gauges[name].label
        since = "" if pd.isna(last) else f" since {self.clock.words(last)}"
        return f"no reading of {label}{since}"


def assess(
    values: pd.DataFrame, feature_set: FeatureSet, clock: Clock, at: pd.Timestamp | None
) -> Situation:
    """The situation at the last step up to `at`, or when the newest reading became known."""
    delays = {
        name: clock.steps_to_cover(gauge.latency) * clock.step
        for name, gauge in feature_set.gauges.items()
    }
    newest = [values[name].last_valid_index() for name in delays]
    arrivals = [last + delay for last, delay in zip(newest, delays.values(), strict=True) if last]
    if not arrivals:
        raise NoForecastError("the files hold no readings up to that time.")
    start = values.index[0]
    time = max(arrivals) if at is None else start + (at - start) // clock.step * clock.step

    steps = clock.steps(feature_set.history(clock))
    recent = values.reindex(pd.date_range(end=time, periods=steps + 1, freq=clock.step))
    last_readings = {
        name: values[name].loc[: time - delay].last_valid_index() or pd.NaT
        for name, delay in delays.items()
    }
    inputs = feature_set.inputs(recent, clock)[-1:]
    situation = Situation(time, clock, feature_set, recent, inputs, last_readings, start)
    if not feature_set.can_issue(inputs)[0]:
        raise NoForecastError(_why_not(situation))
    return situation


def _why_not(situation: Situation) -> str:
    when, target = situation.clock.words(situation.time), situation.feature_set.target_gauge
    if situation.feature_set.simulates:
        return f"most inputs are missing at {when}. Supply them, or choose a time with --at."
    return (
        f"at {when} there is {situation.outage_words(target.name)}, and a reading may be "
        f"{duration_words(target.max_age)} old at most. Supply newer data, or choose a time "
        "with --at."
    )
