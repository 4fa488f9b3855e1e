"""The state of the desk, and its history, for a terminal and for programs."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from riverlens.common.words import aligned, printable
from riverlens.desk.station import Notices
from riverlens.exports.basin import by_urgency
from riverlens.exports.messages import draft_words
from riverlens.exports.terminal import join_paragraphs
from riverlens.exports.wording import Wording
from riverlens.issuing import Forecast
from riverlens.storage.logbook import LoggedAct
from riverlens.warning_state import Level
from riverlens.workflow.publishing import Published


def status_dict(published: Mapping[str, Published]) -> dict[str, Any]:
    """The status as JSON. An all-clear has no level, so `waiting` tells its draft from none."""
    return {
        "sites": {
            site: {
                "computed": _name(state.warning.advised.level),
                "draft": _name(state.draft.level) if state.draft else None,
                "in_force": _name(state.warning.level),
                "waiting": _words(state.draft),
                "approved": _words(state.approved),
                "outdated": state.is_outdated,
            }
            for site, state in published.items()
        }
    }


def _name(level: Level | None) -> str | None:
    return level.name if level else None


def _words(wording: Wording | None) -> dict[str, Any] | None:
    if wording is None:
        return None
    return {"code": wording.code, "texts": [text._asdict() for text in wording.texts]}


def status_text(notices: Notices, published: Mapping[str, Published]) -> str:
    """A line for each site, worst first, and then each draft in full."""
    rows = [["Site", "In force", "Model", "Draft"]]
    paragraphs = []
    for site in by_urgency(notices):
        notice = notices[site]
        state = published[site]
        advice = _name(state.warning.advised.level) or "none"
        if not isinstance(notice, Forecast):
            advice += " (no forecast)"
        waiting = "-"
        if draft := state.draft:
            waiting = draft_words(draft.level)
            lines = [*(text.body for text in draft.texts), *filter(None, [draft.fault])]
            paragraphs.append([f"Draft {draft.code} at {site}:", *map(_indented, lines)])
        elif state.is_outdated and (newer := state.newer_words(notice)):
            waiting = "newer words"
            command = f"set {_name(newer.level)} --draft {newer.code}"
            opening = f'The words in force at {site} are out of date. "{command}" sends:'
            paragraphs.append([opening, *(_indented(text.body) for text in newer.texts)])
        rows.append([site, _name(state.warning.level) or "none", advice, waiting])
    return join_paragraphs(aligned(rows, "<<<<"), *paragraphs, overrides_words(notices))


def overrides_words(notices: Notices) -> list[str]:
    """What forecasters have changed, each said once."""
    forecasts = (notice for notice in notices.values() if isinstance(notice, Forecast))
    return list(dict.fromkeys(words for forecast in forecasts for words in forecast.overrides))


def history_text(acts: Sequence[LoggedAct]) -> str:
    lines = []
    for act in acts:
        first, *more = act.what.splitlines()
        opening = " ".join(filter(None, [f"{pd.Timestamp(act.time):%Y-%m-%d %H:%M}", act.site]))
        lines.append(printable(f"{opening}, {act.by}: {act.action}, {first}"))
        if act.why:
            more.append(f"Why: {act.why}")
        lines += map(_indented, more)
    return join_paragraphs(lines or ["Nothing has been done at the desk yet."])


def _indented(text: str) -> str:
    return textwrap.fill(printable(text), 100, initial_indent="  ", subsequent_indent="  ")
