"""The forecasts of a basin's sites as text: a function for each `--format`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from riverlens.common.files import csv_text
from riverlens.common.words import aligned, capitalised, count_words, some_words
from riverlens.exports.fews import fews_xml
from riverlens.exports.markup import json_text
from riverlens.exports.sentences import (
    chance_words,
    gauge_faults,
    headline,
    may_be_too_low,
    short_time,
    top_warning,
)
from riverlens.exports.templating import render
from riverlens.exports.terminal import RULE, forecast_table, issued_words, join_paragraphs
from riverlens.issuing import Forecast, NoForecast
from riverlens.issuing.flags import FAR_TOO_LOW
from riverlens.issuing.freshness import age_words, is_stale

Notices = Mapping[str, Forecast | NoForecast]

_MOST_NOTES = 3


def by_urgency(notices: Notices) -> list[str]:
    """The warned sites, highest level first, then those without a forecast, then by chance."""

    def urgency(site: str) -> tuple:
        if isinstance(notice := notices[site], NoForecast):
            return 0, True
        warned = sum(level.is_warned for level in notice.warnings) / max(len(notice.warnings), 1)
        return warned, False, *danger(notice)

    return sorted(notices, key=urgency, reverse=True)


def danger(forecast: Forecast) -> tuple[float, ...]:
    """A rank among sites with one warning: above it now, how far the peak passes it, its chance."""
    if not (top := top_warning(forecast)):
        chance = max((round(level.chance, 2) for level in forecast.warnings), default=0)
        return False, 0, chance, forecast.status != "ok"
    floor = forecast.target.scale.floor
    highest = np.fmax(forecast.peak.value, forecast.forecasts[0].persistence)
    return top.is_above, (highest - floor) / max(top.level - floor, 1e-9), top.chance


def _tally_words(notices: Notices) -> str:
    statuses = [getattr(notice, "status", "no forecast") for notice in notices.values()]
    counts = {
        "warned": sum(top_warning(notice) is not None for notice in notices.values()),
        "degraded": statuses.count("degraded"),
        "without a forecast": statuses.count("no forecast"),
    }
    words = [f"{count} {what}" for what, count in counts.items() if count or what == "warned"]
    scenarios = (getattr(notice, "scenario", None) for notice in notices.values())
    if scenario := next(filter(None, scenarios), None):
        words.append(f"WHAT IF, with {scenario.words}")
    return ", ".join([count_words(len(notices), "site"), *words])


def _summary(notice: Forecast | NoForecast) -> list[str]:
    """The site, its last value, its highest ahead with the time of that, and its outlook."""
    if isinstance(notice, NoForecast):
        return [notice.title, "-", "-", "-", "No forecast, which does not mean no flood"]
    peak = notice.peak
    when = "-" if peak.trend == "not rising" else short_time(notice, peak.time)
    outlook = headline(notice)
    if (top := top_warning(notice)) and not top.is_above:
        outlook += f", {chance_words(top.chance)}"
    marks = {
        "degraded": notice.status == "degraded",
        "by hand": notice.overrides,
        "unverified": notice.target.is_estimated,
    }
    if marked := ", ".join(filter(marks.get, marks)):
        outlook += f" ({marked})"
    if may_be_too_low(notice):
        outlook += " *"
    heights = map(notice.target.height, (notice.forecasts[0].persistence, peak.value))
    return [notice.title, *heights, when, outlook]


def _footnotes(notices: Notices) -> list[str]:
    forecasts = [site for site in notices.values() if isinstance(site, Forecast)]
    newest = max(notices.values(), key=lambda site: site.issue_time)
    issued = issued_words(newest)
    if behind := [site for site in notices.values() if site.issue_time < newest.issue_time]:
        earlier = (f"{site.title} at {short_time(newest, site.issue_time)}" for site in behind)
        issued += f", but {some_words([*earlier], 3)}"
    lines = [f"{issued}."]
    if ages := [
        site.age for site in forecasts if site.age and is_stale(site.age, site.duty, site.clock)
    ]:
        lines.append(f"! The data are up to {age_words(max(ages))} old.")
    if any(map(may_be_too_low, forecasts)):
        lines.append(f"* {capitalised(FAR_TOO_LOW)}.")
    overrides = dict.fromkeys(words for site in forecasts for words in site.overrides)
    lines += [f"! {words}" for words in [*overrides][:_MOST_NOTES]]
    if faults := gauge_faults(forecasts):
        lines.append(f"! {capitalised(some_words(faults, _MOST_NOTES))}.")
    return lines


def basin_summary(title: str, notices: Notices) -> str:
    """A line for each site, worst first."""
    ranked = [notices[site] for site in by_urgency(notices)]
    rows = [["Site", "Last known", "Highest ahead", "When", "Outlook"], *map(_summary, ranked)]
    heading = f"{title}: {_tally_words(notices)}"
    return join_paragraphs([heading], aligned(rows, "<>><<"), _footnotes(notices))


def basin_table(title: str, notices: Notices) -> str:
    """The summary, and then each site's own table, as `--details` gives them."""
    tables = (forecast_table(notices[site]) for site in by_urgency(notices))
    return RULE.join([basin_summary(title, notices), *tables])


def basin_dict(notices: Notices) -> dict[str, Any]:
    return {"sites": {site: notice.to_dict() for site, notice in notices.items()}}


def basin_frame(notices: Notices) -> pd.DataFrame:
    """One table, in which a site has empty cells for the levels and series of the others."""
    return _by_site({site: notice.to_frame() for site, notice in notices.items()})


def basin_traces(notices: Notices) -> pd.DataFrame:
    """All sites' traces. One without a forecast has no rows."""
    return _by_site({site: notice.trace_table() for site, notice in notices.items()})


def _by_site(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, names=["site"]).reset_index("site").reset_index(drop=True)


def basin_html(title: str, notices: Notices) -> str:
    """One page with no script: the sites by urgency, and then each one's bulletin."""
    sites = [(notices[site], _summary(notices[site])) for site in by_urgency(notices)]
    notes = _footnotes(notices)
    return render("basin.html", title=title, counts=_tally_words(notices), notes=notes, sites=sites)


BASIN_FORMATS: dict[str, Callable[[str, Notices], str]] = {
    "table": basin_summary,
    "json": lambda _, notices: json_text(basin_dict(notices)),
    "csv": lambda _, notices: csv_text(basin_frame(notices)),
    "traces": lambda _, notices: csv_text(basin_traces(notices)),
    "html": basin_html,
    "fews": lambda _, notices: fews_xml(*notices.values()),
}
