"""The forecasts of a basin's sites as text: a function for each `--format`."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from riverlens.common.files import csv_text
from riverlens.common.words import aligned, capitalised, some_words
from riverlens.exports.fews import fews_xml
from riverlens.exports.sentences import chance_words, headline, may_be_too_low, short_time
from riverlens.exports.templating import render
from riverlens.exports.terminal import forecast_table, join_paragraphs
from riverlens.issuing import Forecast, NoForecast
from riverlens.issuing.flags import FAR_TOO_LOW
from riverlens.issuing.freshness import age_words, is_stale

Notices = Mapping[str, Forecast | NoForecast]

_MOST_NOTES = 3
_MARKS = (
    r"\A.*: \d+ sites?, .*\n\nSite +(Issued|Last known) ",
    r'\A\{\n  "sites": ',
    r"\Asite,issue_time,lead_hours,",
    r'(?s)\A<!doctype html>.*<table class="sites">',
)


def by_urgency(notices: Notices) -> list[str]:
    """The warned sites, highest level first, then those without a forecast, then by chance."""

    def urgency(site: str) -> tuple:
        if isinstance(notice := notices[site], NoForecast):
            return 0, True
        warned = sum(one.is_warned for one in notice.warnings) / max(len(notice.warnings), 1)
        return warned, False, *danger(notice)

    return sorted(notices, key=urgency, reverse=True)


def danger(forecast: Forecast) -> tuple[float, ...]:
    """Ranks sites with one warning: above it now, then by how far the peak passes it, or chance."""
    if not (warned := [one for one in forecast.warnings if one.is_warned]):
        chance = max((round(one.chance, 2) for one in forecast.warnings), default=0)
        return False, 0, chance, forecast.status != "ok"
    top, floor = warned[-1], forecast.target.scale.floor
    highest = np.fmax(forecast.peak.value, forecast.forecasts[0].persistence)
    return top.is_above, (highest - floor) / max(top.level - floor, 1e-9), top.chance


def is_warned(notice: Forecast | NoForecast) -> bool:
    return isinstance(notice, Forecast) and any(one.is_warned for one in notice.warnings)


def count_words(notices: Notices) -> str:
    statuses = [getattr(notice, "status", "no forecast") for notice in notices.values()]
    counts = {
        "warned": sum(map(is_warned, notices.values())),
        "degraded": statuses.count("degraded"),
        "without a forecast": statuses.count("no forecast"),
    }
    words = [f"{count} {what}" for what, count in counts.items() if count or what == "warned"]
    scenarios = (getattr(notice, "scenario", None) for notice in notices.values())
    if scenario := next(filter(None, scenarios), None):
        words.append(f"WHAT IF, with {scenario.words}")
    return ", ".join([f"{len(notices)} site{'s' * (len(notices) > 1)}", *words])


def _summary(notice: Forecast | NoForecast) -> list[str]:
    """The site, its last value, its highest ahead with the time of that, and its outlook."""
    if isinstance(notice, NoForecast):
        return [notice.title, "-", "-", "-", "No forecast, which does not mean no flood"]
    peak, amount = notice.peak, notice.target.height
    when = "-" if peak.trend == "not rising" else short_time(notice, peak.time)
    outlook = headline(notice)
    if (top := next((w for w in notice.warnings[::-1] if w.is_warned), None)) and not top.is_above:
        outlook += f", {chance_words(top.chance)}"
    marks = ["degraded"] * (notice.status == "degraded") + ["by hand"] * bool(notice.overrides)
    marks += ["unverified"] * notice.target.is_estimated
    outlook += f" ({', '.join(marks)})" * bool(marks) + " *" * may_be_too_low(notice)
    last_known = notice.forecasts[0].persistence
    return [notice.title, amount(last_known), amount(peak.value), when, outlook]


def _footnotes(notices: Notices) -> list[str]:
    forecasts = [one for one in notices.values() if isinstance(one, Forecast)]
    newest = max(notices.values(), key=lambda one: one.issue_time)
    issued = f"Issued {newest.clock.label_words(newest.issue_time)} ({newest.issue_time.tzname()})"
    if behind := [one for one in notices.values() if one.issue_time < newest.issue_time]:
        earlier = (f"{one.title} at {short_time(newest, one.issue_time)}" for one in behind)
        issued += f", but {some_words([*earlier], 3)}"
    lines = [f"{issued}."]
    if ages := [one.age for one in forecasts if one.age and is_stale(one.age, one.duty, one.clock)]:
        lines.append(f"! The data are up to {age_words(max(ages))} old.")
    lines += [f"* {capitalised(FAR_TOO_LOW)}."] * any(map(may_be_too_low, forecasts))
    overrides = dict.fromkeys(words for one in forecasts for words in one.overrides)
    faults = dict.fromkeys(state.why for one in forecasts for state in one.inputs if state.why)
    lines += [f"! {words}" for words in [*overrides][:_MOST_NOTES]]
    return lines + [f"! {capitalised(some_words([*faults], _MOST_NOTES))}."] * bool(faults)


def basin_summary(title: str, notices: Notices) -> str:
    """A line for each site, worst first."""
    ranked = [notices[site] for site in by_urgency(notices)]
    rows = [["Site", "Last known", "Highest ahead", "When", "Outlook"], *map(_summary, ranked)]
    heading = f"{title}: {count_words(notices)}"
    return join_paragraphs([heading], aligned(rows, "<>><<"), _footnotes(notices))


def basin_table(title: str, notices: Notices) -> str:
    """The summary, and then each site's own table, as `--details` gives them."""
    tables = (forecast_table(notices[site]) for site in by_urgency(notices))
    return f"\n{'-' * 80}\n".join([basin_summary(title, notices), *tables])


def basin_dict(notices: Notices) -> dict[str, Any]:
    return {"sites": {site: notice.to_dict() for site, notice in notices.items()}}


def basin_frame(notices: Notices) -> pd.DataFrame:
    """A site has empty cells for the levels and series of the others."""
    return _by_site({site: notice.to_frame() for site, notice in notices.items()})


def basin_traces(notices: Notices) -> pd.DataFrame:
    """A site without a forecast has no rows."""
    return _by_site({site: notice.trace_table() for site, notice in notices.items()})


def _by_site(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, names=["site"]).reset_index("site").reset_index(drop=True)


def basin_html(title: str, notices: Notices) -> str:
    """One page with no script: the sites by urgency, and then each one's bulletin."""
    sites = [
        {
            "notice": (notice := notices[site]),
            "cells": _summary(notice),
            "tone": "warned" * is_warned(notice) or "none" * isinstance(notice, NoForecast),
        }
        for site in by_urgency(notices)
    ]
    notes = _footnotes(notices)
    return render("basin.html", title=title, counts=count_words(notices), notes=notes, sites=sites)


BASIN_FORMATS: dict[str, Callable[[str, Notices], str]] = {
    "table": basin_summary,
    "json": lambda _, notices: json.dumps(basin_dict(notices), indent=2, allow_nan=False) + "\n",
    "csv": lambda _, notices: csv_text(basin_frame(notices)),
    "traces": lambda _, notices: csv_text(basin_traces(notices)),
    "html": basin_html,
    "fews": lambda _, notices: fews_xml(*notices.values()),
}


def is_basin_forecast(text: str) -> bool:
    """Whether a file's first lines are those of a format that only a basin has."""
    return any(re.search(mark, text) for mark in _MARKS)
