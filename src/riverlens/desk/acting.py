"""Carry out what a forecaster asks, and keep it in the history."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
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
_YEAR = 365 * DAY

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
    time = present_of(replace(notice, is_current=not station.is_exercise), wall_clock())
    logged = station.log_ids().get(site, "")
    # In one transaction, so that no change is made that the history lacks.
    with opened(station.ledger.log, writes=True) as log:
        what = act.words[0] if act.action == "note" else _override(act, station, notice, time)
        add_act(log, LoggedAct(logged, time.isoformat(), act.by, act.action, what, act.why))
    return "Noted." if act.action == "note" else f"{capitalised(what)}."


def _site_of(act: Act, notices: Notices) -> str:
    """The site of an act. A note needs none, and a gauge's is the one that forecasts or uses it."""
    if act.site in notices:
        return act.site
    if not act.site:
        if len(notices) == 1:
            return next(iter(notices))
        if act.action == "note":
            return ""
        if act.action in ("correct", "strike", "restore"):
            users = {name: site for site in reversed([*notices]) for name in notices[site].gauges}
            users |= {notices[site].target.name: site for site in reversed([*notices])}
            return users[_known(act.words[0], sorted(users), "gauge")]
    raise InputError(f"Name a site with --site. {suggest(act.site, notices)}")


def _known(name: str, names: Collection[str], what: str) -> str:
    if name not in names:
        raise InputError(f'"{name}" is no {what}. {suggest(name, names)}')
    return name


def _decide(act: Act, station: Station, site: str, notice: Notice) -> str:
    level = None
    if act.action == "set" and act.words[0] != "none":
        name = _known(act.words[0], [*notice.levels, "none"], "level")
        level = Level(notice.levels[name], name)
    decision = Decision(act.action, act.by, act.why, level, act.draft, act.texts)
    published = decide(station.ledger, station.keys()[site], notice, decision)
    in_force, advised = (
        level.name if level else "none"
        for level in (published.warning.level, published.warning.advised.level)
    )
    answer = f"In force at {notice.title}: {in_force}."
    if advised != in_force:
        answer += f" The model advises {advised}."
    if published.approved and act.action != "reject":
        answer += f"\nIt reads: {published.approved.texts[0].body}"
    return answer


def _override(act: Act, station: Station, notice: Notice, now: pd.Timestamp) -> str:
    """Save an override in place of those that it ends, and say what was done."""
    assert station.override_file, "a run on duty has a folder"
    if act.action == "adjust":
        gauge = notice.target
    else:
        gauge = notice.gauges[_known(act.words[0], notice.gauges, "gauge")]
    make = _MAKERS.get(act.action)
    new = make(act, gauge, notice, now) if make else None
    with editing_overrides(station.override_file) as overrides:
        standing = [old for old in overrides if old.until is None or old.until > now.timestamp()]
        of_gauge = [old for old in standing if old.series == gauge.name]
        if act.action == "correct" and any(old.action == "strike" for old in of_gauge):
            raise InputError(f"{capitalised(gauge.label)} is struck out. Restore it first.")
        ended = [old for old in of_gauge if _is_ended_by(old, act, new)]
        overrides[:] = [old for old in standing if old not in ended]
        if new:
            overrides.append(new)
            return new.words
        if not ended:
            raise InputError(f"There is nothing to undo for {gauge.label}.")
        return f"undone: {'; '.join(old.words for old in ended)}"


def _is_ended_by(old: Override, act: Act, new: Override | None) -> bool:
    if act.action == "restore":
        return old.action != "adjust"
    return old.action == act.action and (new is None or old.time == new.time)


def _correction(act: Act, gauge: Gauge, notice: Notice, now: pd.Timestamp) -> Override:
    _, when, given = act.words
    clock = notice.clock
    time = clock.instant(when)
    if not gauge.is_read or gauge.radar:
        raise InputError(f"{capitalised(gauge.label)} has no single readings. Strike it out.")
    is_step = (time - clock.unlabel(notice.issue_time)) % clock.step == ZERO
    if not (is_step and ZERO <= now - time <= _YEAR):
        example = clock.label_words(notice.issue_time)
        raise InputError(f'{when} is no past step within a year. Give one like "{example}".')
    value = None if given == "none" else _reading(given, gauge)
    result = "rejected" if value is None else f"corrected to {gauge.amount(value)}"
    words = f"the {gauge.label} of {clock.words(time)} is {result}"
    return Override("correct", gauge.name, words, _seconds(now), time=_seconds(time), value=value)


def _reading(given: str, gauge: Gauge) -> float:
    value = _number(given, 'a reading, or "none" to reject it')
    if abs(value - gauge.scale.floor) > _MOST_TIMES * _range_of(gauge):
        raise InputError(f"{given} is far beyond the record of {gauge.label}. Check it.")
    if value < 0 and (gauge.kind == "rain" or (gauge.kind == "flow" and gauge.scale.floor >= 0)):
        raise InputError(f"{capitalised(gauge.label)} cannot be negative.")
    return value


def _strike(act: Act, gauge: Gauge, notice: Notice, now: pd.Timestamp) -> Override:
    strike = Override("strike", gauge.name, f"{gauge.label} is struck out", _seconds(now))
    return _lapsing(strike, act.lasts, notice, now) if act.lasts else strike


def _adjustment(act: Act, gauge: Gauge, notice: Notice, now: pd.Timestamp) -> Override | None:
    change = act.words[0].strip()
    if change == "none":
        return None
    if not re.match("[-+]", change):
        raise InputError('Give the change with its sign, like +20% or -0.3, or "none".')
    is_share = change.endswith("%")
    size = _number(change.removesuffix("%"), "a change, like +20% or -0.3")
    if abs(size) > _MOST_TIMES * (100 if is_share else _range_of(gauge)):
        raise InputError(f"{change} is far beyond the record of {gauge.label}. Check it.")
    if is_share and size <= -100:
        raise InputError(f"{change} would leave no river. Check it.")
    amount = f"{size:+g} {'%' if is_share else gauge.unit}".strip()
    words = f"the forecast of {gauge.label} is adjusted by {amount}"
    value = size / 100 if is_share else size
    new = Override("adjust", gauge.name, words, _seconds(now), value=value, is_share=is_share)
    return _lapsing(new, act.lasts or f"{max(rules_of(notice).hold, 3600)}s", notice, now)


_MAKERS = {"correct": _correction, "strike": _strike, "adjust": _adjustment}


def _lapsing(override: Override, lasts: str, notice: Notice, now: pd.Timestamp) -> Override:
    duration = parse_duration(lasts)
    if not ZERO < duration <= _YEAR:
        raise InputError('The duration must be above zero and within a year, like "6h".')
    end = (now + duration).tz_convert(notice.clock.zone)
    words = f"{override.words} until {end:%Y-%m-%d %H:%M}"
    return replace(override, words=words, until=_seconds(end))


def _seconds(time: pd.Timestamp) -> int:
    return int(time.timestamp())


def _range_of(gauge: Gauge) -> float:
    return max(gauge.highest - gauge.scale.floor, gauge.scale.span)


def _number(text: str, what: str) -> float:
    with suppress(ValueError):
        number = float(text)
        if math.isfinite(number):
            return number
    raise InputError(f'"{text}" is no number. Give {what}.')
