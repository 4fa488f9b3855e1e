"""What is known at one issue time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from riverlens.clock import DAY, Clock, duration_words
from riverlens.common.words import list_words
from riverlens.errors import NoForecastError
from riverlens.features import FeatureSet, Gauge, Inputs, Known
from riverlens.features.groups import driver_shares, recent_span
from riverlens.features.upstream import UpstreamForecasts
from riverlens.issuing.freshness import FEED_FAILED, STALE, age_words
from riverlens.issuing.overrides import Override
from riverlens.numerics.windows import run_lengths
from riverlens.postprocess.backup import LastObservation
from riverlens.quality import LONGEST_FAULT, Fault, Screening, State, fault_words
from riverlens.records import Note, Outlook, Plan, Records

# A screening that is kept also serves this many earlier issue times.
_SPARE_STEPS = 200
_ONE_FLOOD = 7 * DAY

GaugeState = Literal["ok", "overdue", "suspect", "rejected"]


@dataclass(frozen=True)
class Situation:
    """All that is known at one issue time.

    `recent` is the stretch of record that a forecast depends on, and `history` its inputs.
    `records` are as they were read, and `values` lack what quality control has left out.
    `last_readings` has the instant of each series' newest known reading or issue, or NaT.
    """

    time: pd.Timestamp
    clock: Clock
    feature_set: FeatureSet
    records: Records
    values: pd.DataFrame
    screening: Screening
    history: Inputs
    last_readings: dict[str, pd.Timestamp]
    struck_out: tuple[str, ...]
    recent_setting: pd.Timedelta | None = None  # [explain] recent
    overrides: tuple[Override, ...] = ()

    @property
    def recent(self) -> pd.DataFrame:
        return self.screening.values

    @property
    def target_readings(self) -> pd.Series:
        """The target's recent readings that have arrived."""
        target = self.feature_set.target_gauge
        return self.recent[target.name].loc[: self.time - target.latency]

    def earlier(self, steps: int) -> "Situation":
        time = self.time - steps * self.clock.step
        then = assess(self.records, self.feature_set, self.clock, time, struck_out=self.struck_out)
        return then.with_upstream_forecasts(self.history.upstream.forecasts)

    def with_upstream_forecasts(self, forecasts: Mapping[str, UpstreamForecasts]) -> "Situation":
        """The situation with the forecasts of the sites upstream, by their series."""
        return replace(self, history=self.history.with_upstream_forecasts(forecasts))

    @property
    def can_answer(self) -> bool:
        """Whether enough is known for the model, or else for its backup."""
        return bool(self.feature_set.can_issue(self.inputs)[0]) or self.on_backup

    def with_outlooks(self, outlooks: dict[str, Outlook | Plan]) -> "Situation":
        """The situation with other weather forecasts or plans."""
        records = replace(self.records, outlooks=outlooks)
        now = assess(records, self.feature_set, self.clock, self.time, struck_out=self.struck_out)
        now = now.with_upstream_forecasts(self.history.upstream.forecasts)
        return replace(now, recent_setting=self.recent_setting, overrides=self.overrides)

    def with_newest_issues(self, now: pd.Timestamp) -> "Situation":
        """A forecast of the present uses the issues that came after its newest readings, too."""
        newer = {}
        for name, gauge in self.feature_set.gauges.items():
            outlook = self.records.outlooks.get(name)
            if gauge.is_forcing and isinstance(outlook, Outlook):
                known = int((self.time - gauge.latency).timestamp())
                until = int((now - gauge.latency).timestamp())
                if ((outlook.issued > known) & (outlook.issued <= until)).any():
                    newer[name] = outlook.brought_forward(known, until)
        is_present = now - self.time <= DAY + self.clock.step
        return self.with_outlooks(self.records.outlooks | newer) if newer and is_present else self

    @cached_property
    def inputs(self) -> Inputs:
        """The one row of the issue time."""
        return self.history[-1:]

    @cached_property
    def known(self) -> Known:
        gauges, records = self.feature_set.gauges, self.records
        return Known(self.recent, gauges, self.clock, records.outlooks, records.details)

    @property
    def storm_span(self) -> pd.Timedelta:
        """Rain within it is the storm, and rain before it the wetness that the storm met."""
        return recent_span(self.recent_setting, self.clock)

    @cached_property
    def drivers(self) -> tuple[list[tuple[str, str]], np.ndarray]:
        feature_set, span = self.feature_set, self.storm_span
        return feature_set.cached(("drivers", span), lambda: driver_shares(feature_set, span))

    @property
    def record_start(self) -> pd.Timestamp:
        return self.records.values.index[0]

    @property
    def persistence(self) -> float:
        """The target's last reading, even where that is too old for the model."""
        if self.on_backup:
            return self.last_value(self.feature_set.target)
        return float(self.inputs.last_known[0])

    @cached_property
    def on_backup(self) -> bool:
        """Whether the target is too old to forecast from, and the other gauges must answer."""
        return bool(self.feature_set.needs_backup(self.inputs, self.clock)[0])

    @property
    def last_observation(self) -> LastObservation:
        """The target's last reading, which may be older than all of `history`."""
        clock, gauge = self.clock, self.feature_set.target_gauge
        last = self.last_readings[gauge.name]
        age = (LONGEST_FAULT if pd.isna(last) else self.time - last) // clock.step
        overdue = age - clock.steps_to_cover(gauge.latency)
        return LastObservation(np.array([overdue]), np.array([self.last_value(gauge.name)]))

    def last_value(self, name: str) -> float:
        last = self.last_readings[name]
        is_read = pd.notna(last) and not self.feature_set.gauges[name].forecasts
        return float(self.values[name].loc[last]) if is_read else np.nan

    def highest_before(self, learned: float) -> float:
        """The target's record, which may be newer than the `learned` one, without this rise."""
        readings = self.values[self.feature_set.target].dropna()
        is_rising = len(readings) > 0 and readings.iloc[-1] == readings.max()
        earlier = readings.loc[: self.time - _ONE_FLOOD] if is_rising else readings
        return float(np.fmax(learned, earlier.max()))

    def is_late(self, name: str) -> bool:
        """Whether a reading that should have arrived by now has not."""
        return bool(self.inputs.ages[0, list(self.feature_set.gauges).index(name)])

    def is_vouched(self, name: str) -> bool:
        """Whether a person has given the gauge's last reading."""
        return self.last_readings[name] in self.records.vouched.get(name, ())

    def state(self, name: str) -> tuple[GaugeState, str]:
        """A gauge's state, and the reason for it in words."""
        gauge, verdicts = self.feature_set.gauges[name], self.screening.verdicts.get(name)
        if name in self.struck_out:
            return "rejected", f"{self._what(name)} is struck out"
        if verdicts and verdicts.state[-1]:
            # A burst of rain stays in doubt after its own step.
            back = run_lengths(verdicts.fault == Fault.BURST)[-1] or 1
            readings = self.screening.readings[name].loc[: self.time - gauge.latency]
            reading = gauge.amount(readings.ffill().iloc[-back])
            state: GaugeState = "suspect" if verdicts.state[-1] == State.SUSPECT else "rejected"
            return state, f"{gauge.label} is {state}: {fault_words(verdicts.fault[-1], reading)}"
        if note := self._fresh_note(name):
            state = "rejected" if note.action == "masked" else "suspect"
            return state, f"{self._what(name)} is {state}: {note.reason}"
        if not self.is_late(name):
            return "ok", ""
        plan = self.records.outlooks.get(name)
        if isinstance(plan, Plan) and self.last_readings[name] == self.time:
            return "overdue", f"the plan of {gauge.label} does not reach the longest lead"
        last, what = self.last_readings[name], "issue" if gauge.forecasts else "reading"
        since = "" if pd.isna(last) else f" since {self.clock.words(last)}"
        return "overdue", f"no {what} of {self._what(name)}{since}"

    def _fresh_note(self, name: str) -> Note | None:
        """What a file's own codes said against the newest reading, unless a person gave that."""
        if self.is_vouched(name):
            return None
        newest = self.time - self.feature_set.gauges[name].latency - self.clock.step
        action = "masked" if self.is_late(name) else "suspect"
        for note in self.records.notes:
            is_new = note.action == action and note.last is not None and note.last > newest
            if is_new and name in self.feature_set.failing_with(note.series):
                return note
        return None

    def _what(self, name: str) -> str:
        """A gauge's label. A radar that has failed as a whole is named once, not band by band."""
        gauge = self.feature_set.gauges[name]
        bands = self.feature_set.failing_with(gauge.radar)
        return gauge.place if gauge.radar and all(map(self.is_late, bands)) else gauge.label


def assess(
    records: Records,
    feature_set: FeatureSet,
    clock: Clock,
    at: pd.Timestamp | None,
    latest: pd.Timestamp | None = None,
    struck_out: tuple[str, ...] = (),
) -> Situation:
    """The situation at the last step up to `at` or else, no later than `latest`, at the newest."""
    outlooks = {
        name: outlook for name, outlook in records.outlooks.items() if name not in struck_out
    }
    records = replace(records, outlooks=outlooks)
    values, gauges = records.values, feature_set.gauges
    wanted = newest_time(values, feature_set, clock) if at is None else at
    wanted = min(wanted, latest) if latest else wanted
    time = values.index[0] + (wanted - values.index[0]) // clock.step * clock.step

    steps = clock.steps(feature_set.history(clock)) + 1
    screening = _screened(records, feature_set, clock, time, steps, struck_out)
    values, screening = screening.values, screening.tail(steps)
    last_readings = {n: _last_known(records, values, gauge, time) for n, gauge in gauges.items()}
    history = feature_set.inputs(screening, clock, records.outlooks, records.details)
    return Situation(
        time, clock, feature_set, records, values, screening, history, last_readings, struck_out
    )


def _screened(
    records: Records,
    feature_set: FeatureSet,
    clock: Clock,
    time: pd.Timestamp,
    steps: int,
    struck_out: tuple[str, ...],
) -> Screening:
    """Quality control of the `steps` up to a time, and of more, since a fault can be old."""

    def window(end: pd.Timestamp, spare: int = 0) -> pd.DatetimeIndex:
        held = (end - records.values.index[0]) // clock.step
        reach = min(clock.steps_to_cover(LONGEST_FAULT) + spare, max(held, 0))
        return pd.date_range(end=end, periods=steps + reach, freq=clock.step)

    times, kept, key = window(time), records.screenings, (feature_set.target, struck_out)
    if kept is None:
        return feature_set.screen(records.values.reindex(times), clock, struck_out, records.vouched)
    if key not in kept or not times[[0, -1]].isin(kept[key].readings.index).all():
        readings = records.values.reindex(window(time, _SPARE_STEPS))
        kept[key] = feature_set.screen(readings, clock, struck_out, records.vouched)
    screening: Screening = kept[key]
    return screening.head(screening.readings.index.get_loc(time) + 1).tail(len(times))


def require_enough(situation: Situation) -> None:
    if situation.can_answer:
        return
    feature_set, when = situation.feature_set, situation.clock.words(situation.time)
    others = (name for name in feature_set.gauges if name != feature_set.target)
    silent = dict.fromkeys(_fault(situation, name) for name in others if situation.is_late(name))
    if feature_set.simulates:
        fault = f"most inputs are missing at {when}"
    else:
        oldest = duration_words(feature_set.target_gauge.max_age)
        fault = (
            f"at {when} {_fault(situation, feature_set.target)}, and a reading may "
            f"be {oldest} old at most. Too few other gauges are left to go by"
        )
    if silent:
        fault += f": {list_words([*silent][:8])}"
    raise NoForecastError(
        f"{fault}. Supply newer data, or choose a time with --at.{_feed_words(situation.records)}"
    )


def _fault(situation: Situation, name: str) -> str:
    state, why = situation.state(name)
    return f"there is {why}" if state == "overdue" else why


def require_fresh(situation: Situation, now: pd.Timestamp, limit: pd.Timedelta) -> None:
    if (age := now - situation.time) > limit:
        raise NoForecastError(
            f"{STALE}: they are from {situation.clock.words(situation.time)}, "
            f"{age_words(age)} ago, and [duty] stale_after allows {duration_words(limit)}. Check "
            f"the feeds, or choose a time with --at.{_feed_words(situation.records)}"
        )


def _feed_words(records: Records) -> str:
    """Sentences that say which feeds and files failed, each after a space."""
    feeds = (f"{FEED_FAILED}: {fault}" for fault in records.feed_faults.values())
    return "".join(f" {fault}" for fault in dict.fromkeys([*feeds, *records.file_faults]))


def newest_time(values: pd.DataFrame, feature_set: FeatureSet, clock: Clock) -> pd.Timestamp:
    """The newest stamp of any gauge, or when the target's last reading became known if later.

    Waiting for the readings of a slower gauge too would only make the target's look overdue.
    """
    times = []
    for name, gauge in feature_set.gauges.items():
        if gauge.is_read and (last := values[name].last_valid_index()) is not None:
            waits = feature_set.simulates != (name == feature_set.target)
            if clock.dated and name != feature_set.target and not feature_set.simulates:
                # A rain day that ends at 09:00 falls in the river's next day, which is not over.
                last -= clock.step
            if waits:
                last += clock.steps_to_cover(gauge.latency) * clock.step
            times.append(last)
    if not times:
        raise NoForecastError("the files hold no readings up to that time.")
    return max(times)


def _last_known(
    records: Records, values: pd.DataFrame, gauge: Gauge, time: pd.Timestamp
) -> pd.Timestamp:
    if isinstance(outlook := records.outlooks.get(gauge.name), Outlook):
        known = outlook.issued[outlook.issued <= (time - gauge.latency).timestamp()]
        return pd.Timestamp(known[-1], unit="s", tz=time.tz) if len(known) else pd.NaT
    known = values.index.searchsorted(time - gauge.latency, side="right")
    read = np.flatnonzero(~np.isnan(values[gauge.name].to_numpy()[:known]))
    return values.index[read[-1]] if len(read) else pd.NaT
