"""A place as the page tells of it: its state, its rank by risk, and its words."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.exports.sentences import chance_words, headline, is_unconfirmed
from riverlens.issuing import Forecast, NoForecast
from riverlens.issuing.alerts import Alert
from riverlens.issuing.forecast import InputState, Span, ThresholdExceedance
from riverlens.issuing.freshness import STALE, age_words, is_stale
from riverlens.issuing.reason import STEADY
from riverlens.words import capitalised, count_words, list_words, number_words, some_words

Condition = Literal["ok", "degraded", "stale", "no forecast"]

_TREND_OVER = 3 * HOUR


class LevelRow(NamedTuple):
    name: str
    amount: str
    other: str
    chance: str
    when: str
    is_warned: bool


@dataclass(frozen=True)
class Site:
    """What stays the same from one refresh to the next. `above` has ids."""

    id: str
    position: tuple[float, float] | None = None
    above: tuple[str, ...] = ()
    rating: tuple[Callable[[float], float], str] | None = None


@dataclass(frozen=True)
class Place:
    """A site now. `shown` is its forecast or, if there is none, the last one that there was.

    `earlier` has logged forecasts, as JSON gives them.
    """

    site: Site
    notice: Forecast | NoForecast
    alert: Alert
    cap: str
    shown: Forecast | None
    earlier: Sequence[dict[str, Any]] = ()

    @property
    def forecast(self) -> Forecast | None:
        return self.notice if isinstance(self.notice, Forecast) else None

    @property
    def name(self) -> str:
        """Of "Goulburn River at Seymour", the place."""
        return self.notice.title.rpartition(" at ")[2]

    @property
    def river(self) -> str:
        return self.notice.title.rpartition(" at ")[0]

    @cached_property
    def condition(self) -> Condition:
        if isinstance(notice := self.notice, NoForecast):
            return "stale" if STALE in notice.reason else "no forecast"
        if is_stale(notice.age, notice.duty, notice.clock):
            return "stale"
        return "degraded" if notice.status == "degraded" else "ok"

    @property
    def is_blind(self) -> bool:
        return self.condition in ("stale", "no forecast")

    @cached_property
    def severity(self) -> int:
        """0 without a warning, 3 for a place's highest level, 1 for its lowest, and 2 between."""
        names = sorted(self.notice.levels, key=self.notice.levels.__getitem__)
        if (level := self.alert.level) is None:
            return 0
        return 3 if level not in names[:-1] else 1 if level == names[0] else 2

    @property
    def kind(self) -> str:
        """Decides its mark and its colour."""
        if self.severity:
            return f"warned-{self.severity}"
        return "blind" if self.is_blind else "degraded" if self.condition == "degraded" else "calm"

    @property
    def badge(self) -> str:
        if self.alert.level is not None:
            return f"{capitalised(self.alert.level)} warning"
        if self.condition != "ok":
            return capitalised(self.condition)
        return "No warning" if self.notice.levels else "No levels set"

    @property
    def risk(self) -> tuple[float, ...]:
        """Warnings come first, then what cannot be seen, and then the chance of the next level."""
        if (forecast := self.forecast) is None:
            return self.severity, 2
        is_unseen = not forecast.is_target_sound or is_unconfirmed(forecast)
        above = sum(one.is_above for one in forecast.warnings)
        chance = next((one.chance for one in forecast.warnings if not one.is_above), 1)
        doubt = 2 if self.is_blind else is_unseen and not self.severity
        is_rising = bool(self.severity) and forecast.peak.trend != "not rising"
        return self.severity, doubt, above, round(chance, 2), is_rising, bool(self.ailing)

    @property
    def headline(self) -> str:
        if (forecast := self.forecast) is None:
            return "No forecast, which does not mean no flood"
        if self.is_blind and forecast.age is not None:
            return f"The data are {age_words(forecast.age)} old. Then: {headline(forecast)}"
        if self.why_held:
            return f"The {self.alert.level} warning stands, since {list_words(self.why_held[:3])}"
        return headline(forecast)

    @property
    def why_held(self) -> Sequence[str]:
        """Why a warning is in force that the forecast alone would no longer call for."""
        forecast, height = self.forecast, self.notice.levels.get(self.alert.level or "")
        if forecast is None or height is None:
            return ()
        if any(one.is_warned and one.level >= height for one in forecast.warnings):
            return ()
        return forecast.unsettled or ["the danger has not been low for long enough"]

    @property
    def reading(self) -> InputState | None:
        """The target's newest reading."""
        own = self.forecast.inputs if self.forecast else ()
        found = next((one for one in own if one.series == self.notice.target.name), None)
        return found if found and math.isfinite(found.last_value) else None

    @property
    def trend(self) -> Literal["rising", "falling", "steady", "not seen"]:
        if not (self.forecast and self.reading) or self.reading.state in ("overdue", "rejected"):
            return "not seen"
        steps, scale = self.notice.clock.steps_to_cover(_TREND_OVER), self.notice.target.scale
        recent = self.forecast.observed.dropna().iloc[-steps - 1 :]
        if len(recent) < 2:
            return "not seen"
        change, height = recent.iloc[-1] - recent.iloc[0], recent.iloc[-1] - scale.floor
        if abs(change) <= STEADY * max(height, scale.span):
            return "steady"
        return "rising" if change > 0 else "falling"

    @property
    def ailing(self) -> list[InputState]:
        return [one for one in self.forecast.inputs if one.state != "ok"] if self.forecast else []

    @property
    def levels(self) -> list[LevelRow]:
        """From the highest down."""
        amount, outlooks = (
            self.notice.target.amount,
            self.forecast.warnings if self.forecast else (),
        )
        return [
            LevelRow(
                capitalised(one.name),
                amount(one.level),
                self.other(one.level),
                "" if one.is_above else chance_words(one.chance).replace(" ", "\xa0"),
                self._crossing(one),
                one.is_warned,
            )
            for one in reversed(outlooks)
        ]

    @property
    def main_levels(self) -> list[LevelRow]:
        """Those that matter now: the highest that is passed, those warned of, and the next."""
        rows = self.levels
        top = next((n for n, row in enumerate(rows) if row.is_warned), len(rows))
        passed = next((n for n, row in enumerate(rows) if not row.chance), len(rows))
        return rows[max(top - 1, 0) : passed + 1]

    @property
    def peak(self) -> str:
        """Of a river that is warned of and has yet to crest."""
        if not (self.forecast and self.severity) or self.forecast.peak.trend == "not rising":
            return ""
        peak, amount = self.forecast.peak, self.notice.target.amount(self.forecast.peak.value)
        if peak.trend == "rising":
            return f"{amount} at {self.time(peak.time)}, and still rising"
        return f"Peak of about {amount}, {self._span(peak.span)}"

    def _crossing(self, one: ThresholdExceedance) -> str:
        if one.is_above:
            return "above it now"
        if one.expected:
            words, first = f"expected {self._span(one.expected)}", one.earliest or one.expected
            if first == one.expected:
                return words
            is_at_once = first.after == self.notice.issue_time
            return f"{words}, possible from {'now' if is_at_once else self.time(first.after)}"
        return f"possible {self._span(one.earliest)}" if one.earliest else ""

    def _span(self, span: Span) -> str:
        if span.after == self.notice.issue_time:
            return f"by {self.time(span.by)}"
        return f"{self.time(span.after)} to {self.time(span.by, span.after)}"

    def time(self, label: pd.Timestamp, beside: pd.Timestamp | None = None) -> str:
        """With the day, unless that is the issue's or that of the time `beside` it."""
        apart = label - self.notice.issue_time
        if self.notice.clock.dated:
            words = f"{label:%a} {label.day} {label:%b}"
        elif label.date() == (beside or self.notice.issue_time).date():
            words = f"{label:%H:%M}"
        else:
            words = f"{label:%a %H:%M}" if abs(apart.days) < 6 else f"{label:%Y-%m-%d %H:%M}"
        return words.replace(" ", "\xa0")

    def other(self, value: float) -> str:
        """A flow's level or a level's flow, where there is a rating."""
        if self.site.rating is None:
            return ""
        convert, unit = self.site.rating
        is_level = self.notice.target.kind == "flow"
        return (
            f"{convert(value):.2f} {unit}" if is_level else f"{number_words(convert(value))} {unit}"
        )


def verdict(places: Sequence[Place]) -> list[str]:
    """The whole screen in a few lines, with the worst first. `places` are ranked."""

    def names(chosen: Sequence[Place]) -> str:
        return some_words([one.name for one in chosen], 4 if len(chosen) == 4 else 3)

    blind = [one for one in places if one.is_blind]
    degraded = [one for one in places if one.condition == "degraded"]
    by_level: dict[str, list[Place]] = {}
    for one in (one for one in places if one.severity):
        by_level.setdefault(one.badge, []).append(one)
    lines = [f"{badge} at {names(own)}" for badge, own in by_level.items()]
    lines += [f"No current forecast at {names(blind)}"] * bool(blind)
    lines += [f"Gauges in doubt at {names(degraded)}"] * bool(degraded)
    if not by_level:
        judged = [one.forecast for one in places if one.notice.levels and not one.is_blind]
        if horizons := {one.horizon for one in judged if one}:
            within = f" within {duration_words(min(horizons))}" if min(horizons) else ""
            where = f" at {count_words(len(judged), 'place')}" if len(judged) < len(places) else ""
            lines.append(f"No warning{where}{within}")
        elif not lines:
            lines.append("No warning levels are set")
    return lines


def gauge_words(place: Place) -> str:
    """The health of a place's gauges, in a few words."""
    if place.forecast is None:
        return ""
    if not place.ailing:
        return f"{count_words(len(place.forecast.inputs), 'gauge')} ok"
    gauges = place.notice.gauges
    words = [f"{gauges[one.series].label} {one.state}" for one in place.ailing]
    return capitalised(some_words(words, 2))
