"""The rain after the issue time, in numbers and words: as forecast, as a what-if, or at a level."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, duration_words
from riverlens.common.words import amount_words
from riverlens.features import Feature, Gauge
from riverlens.issuing.lake import DAM_CAUSES
from riverlens.issuing.overrides import ADJUSTMENT
from riverlens.issuing.prediction import Prediction, Storms
from riverlens.issuing.rainfall import Rainfall, RainNeeded
from riverlens.issuing.reason import STEADY
from riverlens.postprocess.rain.forecasts import IssuedRain
from riverlens.postprocess.trace_builder import SCENARIO, UPSTREAM_RAIN, plan_key
from riverlens.records import Outlook

_WINDOWS = (6 * HOUR, 12 * HOUR, 24 * HOUR)
_DEPTHS = (0.0, *np.geomspace(0.5, 500, 60).tolist())
_TRACE_MM = 0.1


class RainAhead:
    """The rain to come and the plans of one prediction, as its reasons, flags and tables."""

    def __init__(self, prediction: Prediction) -> None:
        self._prediction = prediction
        self._what_if = prediction.what_if(prediction.situation.time)
        self._situation, self._generator = prediction.situation, prediction.forecaster.generator
        self._clock, self._target = self._situation.clock, self._situation.feature_set.target_gauge
        self._horizon = max(prediction.leads)

    def reason(self, lead: pd.Timedelta, words: str, usual: float, added: dict[str, float]) -> str:
        """The `words` on the `usual` value, extended by what the rain to come has `added`."""
        unit, least = self._target.unit, STEADY * abs(usual - self._target.scale.floor)
        upstream, by_hand = added.get(UPSTREAM_RAIN, 0), added.get(ADJUSTMENT, 0)
        gauges = self._situation.feature_set.gauges
        forecast = sum(part for name, part in added.items() if name in gauges)
        if SCENARIO in added:
            more, before = (
                amount_words(added[SCENARIO], unit),
                self._target.amount(usual + forecast),
            )
            words = f"The scenario adds {more} to the forecast of {before}."
        elif self._issued:
            words = self._forecast_reason(lead, words, usual, forecast)
        if upstream > least:
            also = ", with any adjustment there," if self._prediction.is_adjusted else ""
            words += f" Rain yet to fall upstream{also} adds {amount_words(upstream, unit)}."
        for name, gauge in gauges.items():
            part = added.get(plan_key(name), 0)
            if abs(part) > least:
                words = self._plan_reason(gauge, lead, part, words)
        for key, cause in DAM_CAUSES.items():
            part = added.get(key, 0)
            if abs(part) > least:
                effect = "adds" if part > 0 else "takes off"
                words += f" {cause} {effect} {amount_words(abs(part), unit)}."
        return f"{words} The adjustment adds {amount_words(by_hand, unit)}." if by_hand else words

    def _plan_reason(self, gauge: Gauge, lead: pd.Timedelta, part: float, words: str) -> str:
        now, plan = self._situation.last_value(gauge.name), self._plan(gauge, lead)
        furthest = gauge.amount(plan[np.abs(plan - now).argmax()])
        effect = (
            f"{'adds' if part > 0 else 'takes off'} {amount_words(abs(part), self._target.unit)}"
        )
        planned = f"The planned {gauge.label}, from {gauge.number(now)} to {furthest}, {effect}."
        return f"{planned} Without that: {words[0].lower()}{words[1:]}"

    def _plan(self, gauge: Gauge, lead: pd.Timedelta) -> np.ndarray:
        """A series that is known ahead, in each step up to a lead."""
        ahead = self._situation.inputs.past.ahead(gauge.name, self._clock.steps(lead))
        return np.empty(0) if ahead is None else ahead[~np.isnan(ahead)]

    def flags(self, lead: pd.Timedelta) -> Iterator[str]:
        steps, response = self._clock.steps(lead), self._generator.response
        if self._issued and (reach := int(self._issued.covered.min())) < steps:
            covered = duration_words(reach * self._clock.step)
            yield f"the rain forecast covers only {covered} ahead, so the band is wider"
        for gauge in self._situation.feature_set.gauges.values():
            is_release = gauge.takes_plan and gauge.kind == "flow"
            if is_release and (self._plan(gauge, lead) > gauge.highest).any():
                highest = gauge.amount(gauge.highest)
                yield f"the plan passes the highest {gauge.label} in training, {highest}"
        if response and self._what_if is not None:
            deepest = response.deepest[self._generator.times.index(lead)]
            if self._what_if[:, :steps].sum(axis=1).max() > deepest:
                had = f"{amount_words(deepest, 'mm')} in {duration_words(lead)}"
                yield f"more rain than any in training, which had {had}"

    def rainfall(self, levels: Mapping[str, float], shown: int) -> Rainfall:
        """The rain of the last steps that are `shown`, that to come, and that needed to flood."""
        situation, rain = self._situation, self._situation.feature_set.rain
        needed = tuple(self._needed(levels)) if levels and self._prediction.responds_to_rain else ()
        if not rain:
            return Rainfall(needed=needed, issues=dict(self._issues()))
        fallen = pd.Series(situation.known.feature(Feature(rain)), situation.recent.index)[-shown:]
        added = pd.Series(dtype=float)
        if self._what_if is not None:
            added = pd.Series(self._what_if.mean(axis=0), self._labels)
        return Rainfall(
            fallen=fallen.set_axis(self._clock.label(fallen.index)),
            ahead=self._forecast_rain,
            scenario=added,
            needed=needed,
            issues=dict(self._issues()),
        )

    @cached_property
    def _issued(self) -> IssuedRain | None:
        """The members of the rain forecasts that are in use, if any."""
        if not (self._generator.response and (forecasts := self._generator.forecasts)):
            return None
        issued = forecasts.issued(self._situation.inputs, self._clock.steps(self._horizon))
        return issued if len(issued.owners) else None

    @property
    def _labels(self) -> pd.DatetimeIndex:
        time, step = self._situation.time, self._clock.step
        return self._clock.label(pd.date_range(time + step, time + self._horizon, freq=step))

    @cached_property
    def _forecast_rain(self) -> pd.DataFrame:
        if self._issued is None:
            return Rainfall().ahead
        rain = np.nan_to_num(self._issued.ahead)
        low, high = np.quantile(rain, (0.1, 0.9), axis=0)
        table = pd.DataFrame({"mean": self._issued.weights @ rain, "low": low, "high": high})
        return table.set_axis(self._labels).iloc[: self._issued.covered.max()]

    def _forecast_reason(self, lead: pd.Timedelta, words: str, usual: float, more: float) -> str:
        """The reason with forecast rain, which is never worded like rain that has fallen."""
        target, now = self._target, self._situation.persistence
        depth = float(self._forecast_rain["mean"].iloc[: self._clock.steps(lead)].sum())
        least, ahead = STEADY * abs(now - target.scale.floor), f"in the next {duration_words(lead)}"
        rain, rise = f"{amount_words(depth, 'mm')} of forecast rain {ahead}", usual + more - now
        if abs(more) <= least:
            return words
        if depth >= _TRACE_MM and rise > least and more > rise / 2:
            window = self._clock.steps_to_cover(DAY) * self._clock.step
            feature = Feature(self._situation.feature_set.rain, "sum", window)
            fell = self._situation.known.feature(feature)[-1]
            fallen = f"{amount_words(fell, 'mm') if fell >= _TRACE_MM else 'None'} has fallen"
            past = "" if np.isnan(fell) else f" {fallen} in the last {duration_words(window)}."
            return f"Rising by {amount_words(rise, target.unit)}, mostly from {rain}.{past}"
        rain = rain if depth >= _TRACE_MM else f"no rain forecast to fall {ahead}"
        alone = f"On the gauges alone: {words[0].lower()}{words[1:]}"
        return f"With {rain}: {target.amount(usual + more)}. {alone}"

    def _needed(self, levels: Mapping[str, float]) -> Iterator[RainNeeded]:
        """The rain needed in the windows that the leads reach, or else in the longest lead."""
        step = self._clock.step
        whole = sorted({self._clock.steps_to_cover(window) * step for window in _WINDOWS})
        windows = tuple(window for window in whole if window <= self._horizon) or (self._horizon,)
        times, (values,) = self._prediction.after_storms(Storms(windows, _DEPTHS))
        at_leads = values[[times.index(lead) for lead in self._prediction.leads], 1:]
        peaks = at_leads.max(axis=0).reshape(len(windows), -1)
        for name, level in sorted(levels.items(), key=lambda pair: pair[1]):
            is_above = self._situation.inputs.last_known[0] > level
            for window, curve in zip(windows, peaks, strict=True):
                mm = 0.0 if is_above else _depth_at(level, curve)
                yield RainNeeded(name, level, window / HOUR, mm)

    def _issues(self) -> Iterator[tuple[str, pd.DataFrame]]:
        for name, outlook in self._situation.records.outlooks.items():
            gauge = self._situation.feature_set.gauges.get(name)
            if gauge and isinstance(outlook, Outlook):
                known = np.array([(self._situation.time - gauge.latency).timestamp()])
                if (issue := int(outlook.newest_issue(known, 0)[0])) >= 0:
                    yield name, outlook.rows(issue)


def _depth_at(level: float, peaks: np.ndarray) -> float | None:
    """The depth that reaches a level, if any. It is rounded up, so that a what-if does too."""
    if not (peaks >= level).any():
        return None
    after = int(np.argmax(peaks >= level))
    pair = slice(max(after - 1, 0), after + 1)
    return float(np.ceil(10.02 * np.interp(level, peaks[pair], _DEPTHS[pair])) / 10)
