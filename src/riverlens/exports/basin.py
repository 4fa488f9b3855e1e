"""The forecasts of a basin's sites as text: a function for each `--format`."""

import json
import re
from collections.abc import Callable, Mapping
from importlib.resources import files
from typing import Any

import pandas as pd

from riverlens.exports.bulletin import bulletin_html
from riverlens.exports.fews import fews_xml
from riverlens.exports.sentences import headline
from riverlens.exports.terminal import forecast_table, join_paragraphs
from riverlens.files import csv_text
from riverlens.issuing import Forecast, NoForecast
from riverlens.words import aligned

Notices = Mapping[str, Forecast | NoForecast]

_MARKS = (
    r"\A.*: \d+ sites?, .*\n\nSite +Issued ",
    r'\A\{\n  "sites": ',
    r"\Asite,issue_time,lead_hours,",
    r'(?s)\A<!doctype html>.*<table class="sites">',
)


def by_urgency(notices: Notices) -> list[str]:
    """The warned sites, highest level first, then those without a forecast, then by chance."""

    def urgency(site: str) -> tuple:
        if isinstance(notice := notices[site], NoForecast):
            return 0, True, 0, False
        warned = sum(one.is_warned for one in notice.warnings) / max(len(notice.warnings), 1)
        chance = max((round(one.chance, 2) for one in notice.warnings), default=0)
        return warned, False, chance, notice.status != "ok"

    return sorted(notices, key=urgency, reverse=True)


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
    """The site, its issue time, its last and its highest value, and its outlook."""
    opening = [notice.title, notice.clock.label_words(notice.issue_time)]
    if isinstance(notice, NoForecast):
        return [*opening, "-", "-", "No forecast, which does not mean no flood"]
    values = notice.forecasts[0].persistence, notice.peak.value
    outlook = headline(notice) + " (degraded)" * (notice.status == "degraded")
    return [*opening, *map(notice.target.amount, values), outlook]


def basin_table(title: str, notices: Notices) -> str:
    """A line for each site, and then each one's own table."""
    ranked = [notices[site] for site in by_urgency(notices)]
    rows = [["Site", "Issued", "Last known", "Highest ahead", "Outlook"], *map(_summary, ranked)]
    overview = join_paragraphs([f"{title}: {count_words(notices)}"], aligned(rows, "<<>><"))
    return f"\n{'-' * 80}\n".join([overview, *map(forecast_table, ranked)])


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
    from jinja2 import Environment, StrictUndefined
    from markupsafe import Markup

    ranked = [notices[site] for site in by_urgency(notices)]
    pages = [bulletin_html(notice) for notice in ranked]

    def inside(page: str, tag: str) -> Markup:
        return Markup(page.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0])

    sites = [
        {
            "cells": _summary(notice),
            "tone": "warned" * is_warned(notice) or "none" * isinstance(notice, NoForecast),
            "bulletin": inside(page, "body"),
        }
        for notice, page in zip(ranked, pages, strict=True)
    ]
    template = files(__package__).joinpath("basin.html").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(template).render(
        title=title, counts=count_words(notices), style=inside(pages[0], "style"), sites=sites
    )


BASIN_FORMATS: dict[str, Callable[[str, Notices], str]] = {
    "table": basin_table,
    "json": lambda _, notices: json.dumps(basin_dict(notices), indent=2, allow_nan=False) + "\n",
    "csv": lambda _, notices: csv_text(basin_frame(notices)),
    "traces": lambda _, notices: csv_text(basin_traces(notices)),
    "html": basin_html,
    "fews": lambda _, notices: fews_xml(*notices.values()),
}


def is_basin_forecast(text: str) -> bool:
    """Whether a file's first lines are those of a format that only a basin has."""
    return any(re.search(mark, text) for mark in _MARKS)
