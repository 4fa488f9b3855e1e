"""A place as the page tells of it: its state, its rank by risk, and its words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import pandas as pd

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
# A level with this chance keeps its place among those that need attention.
_NOTABLE_CHANCE = 0.1


class LevelRow(NamedTuple):
    """A warning level in words. `other` is its stage or flow, by the rating."""

    name: str
    amount: str
    other: str
    chance: str
    when: str
    is_warned: bool


@dataclass(frozen=True)
class Site:
    """Where a place lies. `above` and `below` have the ids of its neighbours on the river."""

    id: str
    position: tuple[float, float] | None = None
    above: tuple[str, ...] = ()
    below: tuple[str, ...] = ()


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

    @cached_property
    def level(self) -> Level | None:
        """The level in force or, since an unanswered flood must not look calm, a higher draft."""
        draft = self.published.draft
        in_force = self.published.warning.level
        return draft.level if draft and is_above(draft.level, in_force) else in_force

    @cached_property
    def drafted(self) -> str:
        return draft_words(draft.level) if (draft := self.published.draft) else ""

    @property
    def newer_words(self) -> Wording | None:
        return self.published.newer_words(self.notice)

    @cached_property
    def is_below(self) -> bool:
        """Whether the river is seen below the level that is warned of."""
        if not (self.forecast and self.forecast.is_target_sound):
            return False
        below = (outlook for outlook in self.forecast.warnings if not outlook.is_above)
        return any(Level(outlook.level, outlook.name) == self.level for outlook in below)

    @cached_property
    def graph(self) -> Hydrograph | None:
        level = self.level.name if self.level else None
        return Hydrograph(self.shown, self.earlier, level) if self.shown else None

    @property
    def forecast(self) -> Forecast | None:
        return self.notice if isinstance(self.notice, Forecast) else None

    @property
    def name(self) -> str:
        """The "Seymour" of "Goulburn River at Seymour"."""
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

    @cached_property
    def kind(self) -> str:
        """The CSS class that decides its mark and its colour."""
        if self.severity:
            return f"warned-{self.severity}"
        return "blind" if self.is_blind else "degraded" if self.condition == "degraded" else "calm"

    @cached_property
    def badge(self) -> str:
        if self.level is not None:
            what = "warning" if self.level == self.published.warning.level else "draft"
            return f"{capitalised(self.level.name)} {what}"
        if self.condition != "ok":
            return capitalised(self.condition)
        return "No warning" if self.notice.levels else "No levels set"

    @cached_property
    def risk(self) -> tuple[float, ...]:
        """Warnings come first, then what cannot be seen, and then the greatest danger."""
        if (forecast := self.forecast) is None:
            return self.severity, 2
        is_unseen = not forecast.is_target_sound or is_unconfirmed(forecast)
        blindness = 2 if self.is_blind else is_unseen and not self.severity
        return self.severity, blindness, *danger(forecast)

    @property
    def is_quiet(self) -> bool:
        """Whether nothing here calls for a look: no warning, draft, fault, override or chance."""
        if (forecast := self.forecast) is None or self.kind != "calm":
            return False
        is_possible = any(outlook.chance >= _NOTABLE_CHANCE for outlook in forecast.warnings)
        return not (is_possible or self.drafted or forecast.overrides or is_unconfirmed(forecast))

    @cached_property
    def headline(self) -> str:
        if (forecast := self.forecast) is None:
            return "No forecast, which does not mean no flood"
        if self.is_blind and forecast.age is not None:
            return f"The data are {age_words(forecast.age)} old. Then: {headline(forecast)}"
        if self.why_held and self.level:
            stands = "stands" if self.alert.level else "is advised"
            return f"The {self.level.name} warning {stands}, since {list_words(self.why_held[:3])}"
        return headline(forecast)

    @cached_property
    def why_held(self) -> Sequence[str]:
        """Why a warning is in force that the forecast alone would no longer call for."""
        warning = self.published.warning
        if self.forecast is None or not (held := sentences.why_held(self.forecast, self.level)):
            return ()
        if warning.draft and is_above(warning.level, warning.draft.level):
            return ["its lowering awaits approval"]
        return held if warning.advised.level == self.level else ["a forecaster keeps it"]

    @cached_property
    def reading(self) -> InputState | None:
        return sentences.target_reading(self.forecast) if self.forecast else None

    @property
    def trend(self) -> str:
        return sentences.trend_of(self.forecast) if self.forecast else "not seen"

    @property
    def is_seen(self) -> bool:
        """Whether the `reading` shows the river as it is now."""
        return bool(self.reading and self.reading.state in ("ok", "suspect")) and not self.is_blind

    @cached_property
    def ailing(self) -> list[InputState]:
        inputs = self.forecast.inputs if self.forecast else ()
        return [gauge for gauge in inputs if gauge.state != "ok"]

    @cached_property
    def levels(self) -> list[LevelRow]:
        """The warning levels, from the highest down."""
        target = self.notice.target
        outlooks = self.forecast.warnings if self.forecast else ()
        return [
            LevelRow(
                capitalised(outlook.name),
                target.amount(outlook.level),
                target.other(outlook.level),
                "" if outlook.is_above else chance_words(outlook.chance).replace(" ", "\xa0"),
                "above it now"
                if outlook.is_above
                else sentences.crossing_words(self.notice, outlook),
                outlook.is_warned,
            )
            for outlook in reversed(outlooks)
        ]

    @property
    def main_levels(self) -> list[LevelRow]:
        """The levels that matter now, with the one that is in force."""
        main = sentences.main_levels(self.forecast) if self.forecast else []
        names = {capitalised(level.name) for level in filter(None, [*main, self.level])}
        return [row for row in self.levels if row.name in names]

    @property
    def peak(self) -> str:
        """The crest in words, if the river is warned of and has yet to reach it."""
        if not (self.forecast and self.severity) or self.forecast.peak.trend == "not rising":
            return ""
        return sentences.crest_words(self.forecast)

    @cached_property
    def facts(self) -> dict[str, str]:
        """What a reader's browser keeps, to say what has changed since they last looked."""
        peak = self.notice.target.amount(self.forecast.peak.value) if self.forecast else "unknown"
        gauges = some_words([*map(self._gauge, self.ailing)], 3) or "none"
        return {"warning": self.badge.lower(), "highest ahead": peak, "gauges in doubt": gauges}

    @cached_property
    def changes(self) -> list[str]:
        """What has changed since the last forecast, in words."""
        return [*self._changes(self.forecast, self.last)] if self.forecast and self.last else []

    def _changes(self, now: Forecast, last: dict[str, Any]) -> Iterator[str]:
        was = (last.get("in_force") or {}).get("name")
        if was != self.alert.level:
            yield f"warning from {was or 'none'} to {self.alert.level or 'none'}"
        target = now.target
        before, peak = last["peak"]["value"], now.peak.value
        least = _SAME_PEAK * max(peak - target.scale.floor, target.scale.span)
        if abs(peak - before) > least:
            way = "up" if peak > before else "down"
            yield f"highest ahead {way} from {target.number(before)} to {target.amount(peak)}"
        states = {gauge["series"]: gauge["state"] for gauge in last["inputs"]}
        yield from (self._gauge(g) for g in now.inputs if g.state != states.get(g.series))

    def _gauge(self, state: InputState) -> str:
        return f"{self.notice.gauges[state.series].label} {state.state}"

    def time(self, label: pd.Timestamp | str) -> str:
        return short_time(self.notice, pd.Timestamp(label))

    @property
    def gauge_words(self) -> str:
        """The health of its gauges."""
        if self.forecast and not self.ailing:
            return f"{count_words(len(self.forecast.inputs), 'gauge')} ok"
        return capitalised(some_words([*map(self._gauge, self.ailing)], 2))
