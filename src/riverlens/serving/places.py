"""A place as the page tells of it: its state, its rank by risk, and its words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import pandas as pd

from riverlens.clock import duration_words
from riverlens.common.words import capitalised, count_words, list_words, some_words
from riverlens.exports import sentences
from riverlens.exports.basin import danger
from riverlens.exports.hydrograph import Hydrograph
from riverlens.exports.messages import draft_words
from riverlens.exports.sentences import (
    chance_words,
    headline,
    is_unconfirmed,
    short_time,
)
from riverlens.exports.wording import Wording
from riverlens.issuing import Forecast, NoForecast
from riverlens.issuing.alerts import Alert
from riverlens.issuing.forecast import InputState
from riverlens.issuing.freshness import STALE, age_words, is_stale
from riverlens.storage.logbook import LoggedAct
from riverlens.warning_state import Level, is_above
from riverlens.workflow.publishing import Published

Condition = Literal["ok", "degraded", "stale", "no forecast"]

# A peak that moves by less than this share of its height has not changed.
_SAME_PEAK = 0.05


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


@dataclass(frozen=True)
class Place:
    """A site now. `shown` is its forecast or, if there is none, the last one that there was.

    `earlier` has logged forecasts, as JSON gives them, and `last` the one just before this.
    """

    site: Site
    notice: Forecast | NoForecast
    published: Published
    shown: Forecast | None
    earlier: Sequence[dict[str, Any]] = ()
    last: dict[str, Any] | None = None
    acts: Sequence[LoggedAct] = ()

    @property
    def alert(self) -> Alert:
        return self.published.alert

    @property
    def cap(self) -> str:
        return self.published.cap

    @property
    def level(self) -> Level | None:
        """The one in force or, since an unanswered flood must not look calm, a higher draft."""
        draft, in_force = self.published.draft, self.published.warning.level
        return draft.level if draft and is_above(draft.level, in_force) else in_force

    @property
    def drafted(self) -> str:
        return draft_words(draft.level) if (draft := self.published.draft) else ""

    @property
    def newer_words(self) -> Wording | None:
        return self.published.newer_words(self.notice)

    @property
    def is_below(self) -> bool:
        """Whether the river is seen below the level that is warned of."""
        outlooks = self.forecast.warnings if self.forecast and self.forecast.is_target_sound else ()
        return any(
            Level(one.level, one.name) == self.level and not one.is_above for one in outlooks
        )

    @property
    def graph(self) -> Hydrograph | None:
        level = self.level.name if self.level else None
        return Hydrograph(self.shown, self.earlier, level) if self.shown else None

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
        if self.level is None:
            return 0
        return 3 if self.level.name not in names[:-1] else 1 if self.level.name == names[0] else 2

    @property
    def kind(self) -> str:
        """Decides its mark and its colour."""
        if self.severity:
            return f"warned-{self.severity}"
        return "blind" if self.is_blind else "degraded" if self.condition == "degraded" else "calm"

    @property
    def badge(self) -> str:
        if self.level is not None:
            what = "warning" if self.level == self.published.warning.level else "draft"
            return f"{capitalised(self.level.name)} {what}"
        if self.condition != "ok":
            return capitalised(self.condition)
        return "No warning" if self.notice.levels else "No levels set"

    @property
    def risk(self) -> tuple[float, ...]:
        """Warnings come first, then what cannot be seen, and then the greatest danger."""
        if (forecast := self.forecast) is None:
            return self.severity, 2
        is_unseen = not forecast.is_target_sound or is_unconfirmed(forecast)
        doubt = 2 if self.is_blind else is_unseen and not self.severity
        return self.severity, doubt, *danger(forecast)

    @property
    def headline(self) -> str:
        if (forecast := self.forecast) is None:
            return "No forecast, which does not mean no flood"
        if self.is_blind and forecast.age is not None:
            return f"The data are {age_words(forecast.age)} old. Then: {headline(forecast)}"
        if self.why_held and self.level:
            stands = (
                f"The {self.level.name} warning {'stands' if self.alert.level else 'is advised'}"
            )
            return f"{stands}, since {list_words(self.why_held[:3])}"
        return headline(forecast)

    @property
    def why_held(self) -> Sequence[str]:
        """Why a warning is in force that the forecast alone would no longer call for."""
        warning = self.published.warning
        if self.forecast is None or not (held := sentences.why_held(self.forecast, self.level)):
            return ()
        if warning.draft and is_above(warning.level, warning.draft.level):
            return ["its lowering awaits approval"]
        return held if warning.advised.level == self.level else ["a forecaster keeps it"]

    @property
    def reading(self) -> InputState | None:
        return sentences.target_reading(self.forecast) if self.forecast else None

    @property
    def trend(self) -> str:
        return sentences.trend_of(self.forecast) if self.forecast else "not seen"

    @property
    def is_seen(self) -> bool:
        """Whether the `reading` shows the river as it is now."""
        return bool(self.reading and self.reading.state in ("ok", "suspect")) and not self.is_blind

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
                self.notice.target.other(one.level),
                "" if one.is_above else chance_words(one.chance).replace(" ", "\xa0"),
                "above it now" if one.is_above else sentences.crossing_words(self.notice, one),
                one.is_warned,
            )
            for one in reversed(outlooks)
        ]

    @property
    def main_levels(self) -> list[LevelRow]:
        """Those that matter now, with the one that is in force."""
        main = sentences.main_levels(self.forecast) if self.forecast else []
        names = {capitalised(one.name) for one in filter(None, [*main, self.level])}
        return [row for row in self.levels if row.name in names]

    @property
    def peak(self) -> str:
        """Of a river that is warned of and has yet to crest."""
        if not (self.forecast and self.severity) or self.forecast.peak.trend == "not rising":
            return ""
        return sentences.crest_words(self.forecast)

    @property
    def facts(self) -> dict[str, str]:
        """What a reader's browser keeps, to say what has changed since they last looked."""
        peak = self.notice.target.amount(self.forecast.peak.value) if self.forecast else "unknown"
        gauges = some_words([self._gauge(one) for one in self.ailing], 3) or "none"
        return {"warning": self.badge.lower(), "highest ahead": peak, "gauges in doubt": gauges}

    @cached_property
    def changes(self) -> list[str]:
        """Since the last forecast."""
        return [*self._changes(self.forecast, self.last)] if self.forecast and self.last else []

    def _changes(self, now: Forecast, last: dict[str, Any]) -> Iterator[str]:
        was, level = (last.get("in_force") or {}).get("name"), self.alert.level
        if was != level:
            yield f"warning from {was or 'none'} to {level or 'none'}"
        before, peak, target = last["peak"]["value"], now.peak.value, now.target
        least = _SAME_PEAK * max(peak - target.scale.floor, target.scale.span)
        if abs(peak - before) > least:
            way = "up" if peak > before else "down"
            yield f"highest ahead {way} from {target.number(before)} to {target.amount(peak)}"
        states = {one["series"]: one["state"] for one in last["inputs"]}
        yield from (self._gauge(one) for one in now.inputs if one.state != states.get(one.series))

    def _gauge(self, state: InputState) -> str:
        return f"{self.notice.gauges[state.series].label} {state.state}"

    def time(self, label: pd.Timestamp | str) -> str:
        return short_time(self.notice, pd.Timestamp(label))

    @property
    def gauge_words(self) -> str:
        """The health of its gauges."""
        if self.forecast and not self.ailing:
            return f"{count_words(len(self.forecast.inputs), 'gauge')} ok"
        return capitalised(some_words([self._gauge(one) for one in self.ailing], 2))


def verdict(places: Sequence[Place]) -> list[str]:
    """The whole screen in a few lines, with the worst first. `places` are ranked."""

    def names(chosen: Sequence[Place]) -> str:
        return some_words([one.name for one in chosen], 4 if len(chosen) == 4 else 3)

    blind = [one for one in places if one.is_blind]
    degraded = [one for one in places if one.condition == "degraded"]
    by_level: dict[tuple[str, bool], list[Place]] = {}
    for one in (one for one in places if one.severity):
        by_level.setdefault((one.badge, one.is_below), []).append(one)
    lines = [
        f"{badge}{', river below the level,' * is_below} at {names(own)}"
        for (badge, is_below), own in by_level.items()
    ]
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
    drafts = [one for one in places if one.drafted]
    if outdated := [one for one in places if one.published.is_outdated]:
        lines.append(f"The warning's words are out of date at {names(outdated)}")
    return lines + [f"{count_words(len(drafts), 'draft')} to answer"] * bool(drafts)
