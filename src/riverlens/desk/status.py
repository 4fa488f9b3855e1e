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
    """The draft of an all-clear has no level, so `waiting` tells it from no draft."""
    return {
        "sites": {
            site: {
                "computed": _name(one.warning.advised.level),
                "draft": _name(one.draft.level) if one.draft else None,
                "in_force": _name(one.warning.level),
                "waiting": _words(one.draft),
                "approved": _words(one.approved),
                "outdated": one.is_outdated,
            }
            for site, one in published.items()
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
    rows, paragraphs = [["Site", "In force", "Model", "Draft"]], []
    for site in by_urgency(notices):
        notice, own = notices[site], published[site]
        warning, draft = own.warning, own.draft
        advice = _name(warning.advised.level) or "none"
        advice += "" if isinstance(notice, Forecast) else " (no forecast)"
        waiting = draft_words(draft.level) if draft else "-"
        rows.append([site, _name(warning.level) or "none", advice, waiting])
        if draft:
            lines = [*(text.body for text in draft.texts), *filter(None, [draft.fault])]
            paragraphs.append([f"Draft {draft.code} at {site}:", *map(_indented, lines)])
        elif own.is_outdated and (newer := own.newer_words(notice)):
            rows[-1][-1], command = "newer words", f"set {_name(newer.level)} --draft {newer.code}"
            opening = f'The words in force at {site} are out of date. "{command}" sends:'
            paragraphs.append([opening, *(_indented(text.body) for text in newer.texts)])
    found = (one.overrides for one in notices.values() if isinstance(one, Forecast))
    overrides = list(dict.fromkeys(words for own in found for words in own))
    return join_paragraphs(aligned(rows, "<<<<"), *paragraphs, overrides)


def history_text(acts: Sequence[LoggedAct]) -> str:
    lines = []
    for act in acts:
        first, *more = act.what.splitlines()
        opening = " ".join(filter(None, [f"{pd.Timestamp(act.time):%Y-%m-%d %H:%M}", act.site]))
        lines.append(printable(f"{opening}, {act.by}: {act.action}, {first}"))
        lines += map(_indented, [*more, *[f"Why: {act.why}"] * bool(act.why)])
    return join_paragraphs(lines or ["Nothing has been done at the desk yet."])


def _indented(text: str) -> str:
    return textwrap.fill(printable(text), 100, initial_indent="  ", subsequent_indent="  ")
