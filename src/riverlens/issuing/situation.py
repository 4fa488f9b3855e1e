"""What is known at one issue time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from riverlens.clock import Clock, duration_words
from riverlens.errors import NoForecastError
from riverlens.features import FeatureSet, Gauge, Inputs, Known
from riverlens.issuing.freshness import age_words
from riverlens.models import Silence
from riverlens.records import Records
from riverlens.words import list_words


@dataclass(frozen=True)
class Situation:
    """`recent` is the stretch of record that a forecast depends on, and `history` its inputs.

    `last_readings` has the instant of each series' newest known reading or issue, or NaT.
    """

    time: pd.Timestamp
    clock: Clock
    feature_set: FeatureSet
    records: Records
    recent: pd.DataFrame
    history: Inputs
    last_readings: dict[str, pd.Timestamp]

    @cached_property
    def inputs(self) -> Inputs:
        """The one row of the issue time."""
        return self.history[-1:]

    @cached_property
    def known(self) -> Known:
        gauges, records = self.feature_set.gauges, self.records
        return Known(self.recent, gauges, self.clock, records.outlooks, records.details)

    @property
    def record_start(self) -> pd.Timestamp:
        return self.records.values.index[0]

    @property
    def persistence(self) -> float:
        """The target's last reading, even where that is too old for the model."""
        return (
            self.last_value(self.feature_set.target)
            if self.on_backup
            else float(self.inputs.last_known[0])
        )

    @property
    def on_backup(self) -> bool:
        """Whether the target is too old to forecast from, and the other gauges must answer."""
        has_reading = pd.notna(self.last_readings[self.feature_set.target])
        return bool(has_reading and self.feature_set.needs_backup(self.inputs, self.clock)[0])

    @property
    def silence(self) -> Silence:
        """The target's last reading, which may be older than all of `history`."""
        clock, gauge = self.clock, self.feature_set.target_gauge
        age = (self.time - self.last_readings[gauge.name]) // clock.step
        overdue = age - clock.steps_to_cover(gauge.latency)
        return Silence(np.array([overdue]), np.array([self.last_value(gauge.name)]))

    def last_value(self, name: str) -> float:
        last = self.last_readings[name]
        is_read = pd.notna(last) and not self.feature_set.gauges[name].forecasts
        return float(self.records.values[name].loc[last]) if is_read else np.nan

    def is_late(self, name: str) -> bool:
        """Whether a reading that should have arrived by now has not."""
        return bool(self.inputs.ages[0, list(self.feature_set.gauges).index(name)])

    def outage_words(self, name: str) -> str:
        last, gauge = self.last_readings[name], self.feature_set.gauges[name]
        since = "" if pd.isna(last) else f" since {self.clock.words(last)}"
        is_whole = gauge.radar and all(
            map(self.is_late, self.feature_set.failing_with(gauge.radar))
        )
        what = gauge.place if is_whole else gauge.label
        return f"no {'issue' if gauge.forecasts else 'reading'} of {what}{since}"


def assess(
    records: Records,
    feature_set: FeatureSet,
    clock: Clock,
    at: pd.Timestamp | None,
    latest: pd.Timestamp | None = None,
) -> Situation:
    """The situation at the last step up to `at` or else, no later than `latest`, at the newest."""
    values, gauges = records.values, feature_set.gauges
    wanted = _newest(values, feature_set, clock) if at is None else at
    wanted = min(wanted, latest) if latest else wanted
    time = values.index[0] + (wanted - values.index[0]) // clock.step * clock.step

    steps = clock.steps(feature_set.history(clock))
    recent = values.reindex(pd.date_range(end=time, periods=steps + 1, freq=clock.step))
    last_readings = {name: _last_known(records, gauge, time) for name, gauge in gauges.items()}
    history = feature_set.inputs(recent, clock, records.outlooks, records.details)
    return Situation(time, clock, feature_set, records, recent, history, last_readings)


def require_enough(situation: Situation) -> None:
    if situation.feature_set.can_issue(situation.inputs)[0] or situation.on_backup:
        return
    feature_set, when = situation.feature_set, situation.clock.words(situation.time)
    silent = [
        name
        for name in feature_set.gauges
        if name != feature_set.target and situation.is_late(name)
    ]
    others = list_words([*dict.fromkeys(map(situation.outage_words, silent))][:8])
    if feature_set.simulates:
        fault = f"most inputs are missing at {when}" + (f": there is {others}." if others else ".")
    else:
        oldest = duration_words(feature_set.target_gauge.max_age)
        fault = (
            f"at {when} there is {situation.outage_words(feature_set.target)}, and a reading may "
            f"be {oldest} old at most. Too few other gauges are left to go by"
        ) + (f": there is {others}." if others else ".")
    raise NoForecastError(
        f"{fault} Supply newer data, or choose a time with --at.{_feed_words(situation.records)}"
    )


def require_fresh(situation: Situation, now: pd.Timestamp, limit: pd.Timedelta) -> None:
    if (age := now - situation.time) > limit:
        raise NoForecastError(
            f"the newest data are stale: they are from {situation.clock.words(situation.time)}, "
            f"{age_words(age)} ago, and [duty] stale_after allows {duration_words(limit)}. Check "
            f"the feeds, or choose a time with --at.{_feed_words(situation.records)}"
        )


def _feed_words(records: Records) -> str:
    """Sentences that say which live feeds failed, each after a space."""
    return "".join(
        f" A live feed failed: {fault}" for fault in dict.fromkeys(records.feed_faults.values())
    )


def _newest(values: pd.DataFrame, feature_set: FeatureSet, clock: Clock) -> pd.Timestamp:
    """The newest stamp of any gauge, or when the target's last reading became known if later.

    Waiting for the readings of a slower gauge too would only make the target's look overdue.
    """
    times = []
    for name, gauge in feature_set.gauges.items():
        if not gauge.forecasts and (last := values[name].last_valid_index()) is not None:
            waits = feature_set.simulates != (name == feature_set.target)
            if clock.dated and name != feature_set.target and not feature_set.simulates:
                # A rain day that ends at 09:00 falls in the river's next day, which is not over.
                last -= clock.step
            times.append(last + waits * clock.steps_to_cover(gauge.latency) * clock.step)
    if not times:
        raise NoForecastError("the files hold no readings up to that time.")
    return max(times)


def _last_known(records: Records, gauge: Gauge, time: pd.Timestamp) -> pd.Timestamp:
    if outlook := records.outlooks.get(gauge.name):
        known = outlook.issued[outlook.issued <= (time - gauge.latency).timestamp()]
        return pd.Timestamp(known[-1], unit="s", tz=time.tz) if len(known) else pd.NaT
    return records.values[gauge.name].loc[: time - gauge.latency].last_valid_index() or pd.NaT
