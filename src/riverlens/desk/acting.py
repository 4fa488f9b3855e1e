"""Carry out what a forecaster asks, and keep it in the history."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from riverlens.clock import DAY, ZERO, parse_duration
from riverlens.common.words import capitalised, printable
from riverlens.desk.act import Act
from riverlens.desk.station import Notices, Station
from riverlens.errors import InputError, suggest
from riverlens.exports.terminal import forecast_summary
from riverlens.features import Gauge
from riverlens.issuing import Forecast, NoForecast
from riverlens.issuing.alerts import present_of, rules_of
from riverlens.issuing.freshness import wall_clock
from riverlens.issuing.overrides import Override
from riverlens.storage.logbook import LoggedAct, add_act, opened
from riverlens.storage.override_file import editing_overrides, overrides_in
from riverlens.warning_state import Level
from riverlens.workflow.publishing import Decision, decide

# These change what a forecast reads, so a new one must follow.
OVERRIDING = ("correct", "strike", "restore", "adjust")
# A number of more than so many times a gauge's range is a slip of the finger.
_MOST_TIMES = 100

Notice = Forecast | NoForecast


def carry_out(act: Act, station: Station, notices: Notices) -> str:
    """Act on the `notices` that were last published, and say what now holds."""
    act.check()
    act = replace(act, by=printable(act.by.strip()), why=printable(" ".join(act.why.split())))
    site = _site_of(act, notices)
    notice = notices[site or next(iter(notices))]
    if act.action == "what-if":
        with overrides_in(station.override_file):
            at = None if notice.is_current else notice.issue_time
            return forecast_summary(station.runs[site].forecast(at, rain=act.words[0]))
    if act.action not in (*OVERRIDING, "note"):
        return _decide(act, station, site, notice)
    what = act.words[0] if act.action == "note" else ""
    time = present_of(replace(notice, is_current=not station.is_exercise), wall_clock())
    logged = station.log_ids().get(site, "")
    # In one transaction, so that no change is made that the history lacks.
    with opened(station.ledger.log, writes=True) as log:
        what = what or _override(act, station, notice, time)
        add_act(log, LoggedAct(logged, time.isoformat(), act.by, act.action, what, act.why))
    return "Noted." if act.action == "note" else f"{capitalised(what)}."


def _site_of(act: Act, notices: Notices) -> str:
    """A note needs none. A gauge's is the site that forecasts it, or else the first to use it."""
    if act.site in notices or (not act.site and len(notices) == 1):
        return act.site or next(iter(notices))
    if not act.site and act.action == "note":
        return ""
    if not act.site and act.action in ("correct", "strike", "restore"):
        name = act.words[0]
        own = (site for site, notice in notices.items() if name == notice.target.name)
        using = (site for site, notice in notices.items() if name in notice.gauges)
        if site := next(own, None) or next(using, None):
            return site
        known = {name for notice in notices.values() for name in notice.gauges}
        raise InputError(f'"{name}" is no gauge. {suggest(name, sorted(known))}')
    raise InputError(f"Name a site with --site. {suggest(act.site, notices)}")


def _decide(act: Act, station: Station, site: str, notice: Notice) -> str:
    level = None
    if act.action == "set" and (name := act.words[0]) != "none":
        if name not in notice.levels:
            raise InputError(f'"{name}" is no level. {suggest(name, [*notice.levels, "none"])}')
        level = Level(notice.levels[name], name)
    decision = Decision(act.action, act.by, act.why, level, act.draft, act.texts)
    published = decide(station.ledger, station.keys()[site], notice, decision)
    warning, words = published.warning, published.approved
    in_force, advised = (one.name if one else "none" for one in (warning.level, warning.advised[0]))
    against = f" The model advises {advised}." * (advised != in_force)
    said = f"\nIt reads: {words.texts[0].body}" if words and act.action != "reject" else ""
    return f"In force at {notice.title}: {in_force}.{against}{said}"


def _override(act: Act, station: Station, notice: Notice, now: pd.Timestamp) -> str:
    """A new one replaces its like. Gives it in words."""
    assert station.override_file, "a run on duty has a folder"
    gauge = notice.target if act.action == "adjust" else _gauge(act, notice)
    new = _MAKERS[act.action](act, gauge, notice, now)
    with editing_overrides(station.override_file) as overrides:
        standing = [one for one in overrides if one.until is None or one.until > now.timestamp()]
        ended = [
            one for one in standing if one.series == gauge.name and _is_ended_by(one, act, new)
        ]
        if act.action == "correct" and ("strike", gauge.name) in map(_kind, standing):
            raise InputError(f"{capitalised(gauge.label)} is struck out. Restore it first.")
        if not (new or ended):
            raise InputError(f"There is nothing to undo for {gauge.label}.")
        overrides[:] = [*(one for one in standing if one not in ended), *filter(None, [new])]
    return new.words if new else f"undone: {'; '.join(one.words for one in ended)}"


def _kind(override: Override) -> tuple[str, str]:
    return override.action, override.series


def _is_ended_by(old: Override, act: Act, new: Override | None) -> bool:
    if act.action == "restore":
        return old.action != "adjust"
    return old.action == act.action and (new is None or old.time == new.time)


def _gauge(act: Act, notice: Notice) -> Gauge:
    if (name := act.words[0]) not in notice.gauges:
        raise InputError(f'"{name}" is no gauge. {suggest(name, notice.gauges)}')
    return notice.gauges[name]


def _correction(act: Act, gauge: Gauge, notice: Notice, now: pd.Timestamp) -> Override:
    clock, (_, when, given) = notice.clock, act.words
    time = clock.instant(when)
    if not gauge.is_read or gauge.radar:
        raise InputError(f"{capitalised(gauge.label)} has no single readings. Strike it out.")
    if (
        not ZERO <= now - time <= 365 * DAY
        or (time - clock.unlabel(notice.issue_time)) % clock.step
    ):
        example = clock.label_words(notice.issue_time)
        raise InputError(f'{when} is no past step within a year. Give one like "{example}".')
    value = None if given == "none" else _number(given, 'a reading, or "none" to reject it')
    if value is not None and abs(value - gauge.scale.floor) > _MOST_TIMES * _range_of(gauge):
        raise InputError(f"{given} is far beyond the record of {gauge.label}. Check it.")
    is_positive = gauge.kind == "rain" or (gauge.kind == "flow" and gauge.scale.floor >= 0)
    if value is not None and value < 0 and is_positive:
        raise InputError(f"{capitalised(gauge.label)} cannot be negative.")
    result = "rejected" if value is None else f"corrected to {gauge.amount(value)}"
    words = f"the {gauge.label} of {clock.words(time)} is {result}"
    made, seconds = int(now.timestamp()), int(time.timestamp())
    return Override("correct", gauge.name, words, made, time=seconds, value=value)


def _strike(act: Act, gauge: Gauge, notice: Notice, now: pd.Timestamp) -> Override:
    words, made = f"{gauge.label} is struck out", int(now.timestamp())
    if not act.lasts:
        return Override("strike", gauge.name, words, made)
    until, ending = _end(act.lasts, notice, now)
    return Override("strike", gauge.name, f"{words} {ending}", made, until)


def _adjustment(act: Act, gauge: Gauge, notice: Notice, now: pd.Timestamp) -> Override | None:
    if (change := act.words[0].strip()) == "none":
        return None
    if not re.match("[-+]", change):
        raise InputError('Give the change with its sign, like +20% or -0.3, or "none".')
    is_share = change.endswith("%")
    size = _number(change.removesuffix("%"), "a change, like +20% or -0.3")
    if abs(size) > _MOST_TIMES * (100 if is_share else _range_of(gauge)):
        raise InputError(f"{change} is far beyond the record of {gauge.label}. Check it.")
    if is_share and size <= -100:
        raise InputError(f"{change} would leave no river. Check it.")
    until, ending = _end(act.lasts or f"{max(rules_of(notice).hold, 3600)}s", notice, now)
    amount = f"{size:+g} {'%' if is_share else gauge.unit}".strip()
    words = f"the forecast of {gauge.label} is adjusted by {amount} {ending}"
    value, made = size / 100 if is_share else size, int(now.timestamp())
    return Override("adjust", gauge.name, words, made, until, value=value, is_share=is_share)


_MAKERS: dict[str, Callable[[Act, Gauge, Notice, pd.Timestamp], Override | None]] = {
    "correct": _correction,
    "strike": _strike,
    "adjust": _adjustment,
    "restore": lambda *_: None,
}


def _end(lasts: str, notice: Notice, now: pd.Timestamp) -> tuple[int, str]:
    if not ZERO < (duration := parse_duration(lasts)) <= 365 * DAY:
        raise InputError('The duration must be above zero and within a year, like "6h".')
    end = (now + duration).tz_convert(notice.clock.zone)
    return int(end.timestamp()), f"until {end:%Y-%m-%d %H:%M}"


def _range_of(gauge: Gauge) -> float:
    return max(gauge.highest - gauge.scale.floor, gauge.scale.span)


def _number(text: str, what: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise InputError(f'"{text}" is no number. Give {what}.')
