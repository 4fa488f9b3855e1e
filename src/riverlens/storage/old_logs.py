"""The tables that releases up to 0.3.0 wrote in a log, which know a site by title and series.

They are read where they lie, and never changed.
"""

import json
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from riverlens.exports.messages import Message, Standing
from riverlens.issuing import Forecast, NoForecast
from riverlens.issuing.alerts import Alert, Status, cap_time, rules_of
from riverlens.storage.ledger import Post
from riverlens.storage.logbook import Entry, Log, has_table
from riverlens.warning_state import Held, Level, WarningState

_IN_FORCE_AT_MOST = 500


def _chains(title: str, series: str, is_current: bool) -> list[str]:
    statuses = "Draft", "Test", "Exercise", "Actual"
    return [json.dumps([title, series, is_current, status]) for status in statuses]


def old_standing(log: Log, notice: Forecast | NoForecast) -> tuple[Status, dict[str, Post]]:
    """The warning that stands in them, and the last message to each recipient."""
    if not has_table(log, "alerts"):
        return Status(), {}
    place = notice.title, notice.target.name
    rows = log.execute(
        "SELECT json FROM alerts WHERE chain IN (?, ?, ?, ?) ORDER BY rowid DESC LIMIT ?",
        (*_chains(*place, is_current=True), _IN_FORCE_AT_MOST),
    ).fetchall()
    heights = notice.levels | _last_heights(log, *place)

    def level(name: str | None) -> Level | None:
        return None if name is None else Level(heights.get(name, 0.0), name)

    status = Status()
    for (text,) in rows[::-1]:
        fields = json.loads(text)
        sent = pd.Timestamp(fields["sent"])
        since = fields.pop("held_from", "") or fields["as_of"]
        del fields["replaces"]
        lapse = pd.Timedelta(seconds=rules_of(notice).lapse)
        alert = Alert(**fields | {"expires": fields.get("expires") or cap_time(sent + lapse)})
        alert = replace(alert, earlier=status.alert.in_force(sent) if status.alert else ())
        held = Held(level(alert.level), int(pd.Timestamp(since).timestamp()))
        as_of = int(pd.Timestamp(alert.as_of).timestamp())
        warning = WarningState(held.level, advised=held, undoubted=held, as_of=as_of)
        status = Status(replace(warning, has_forecast=alert.has_forecast), alert)

    posts: dict[str, Post] = {}
    query = (
        "SELECT recipient, level, has_forecast, sent, title, body, tone FROM messages"
        " WHERE study = ? AND series = ? ORDER BY rowid"
    )
    messages = log.execute(query, place) if has_table(log, "messages") else ()
    for recipient, name, has_forecast, sent, *message in messages:
        standing = Standing(level(name), bool(has_forecast))
        told = posts.get(recipient, Post()).told
        posts[recipient] = (
            Post(standing, standing) if sent else Post(told, standing, Message(*message))
        )
    return status, posts


def _last_heights(log: Log, title: str, series: str) -> dict[str, float]:
    row = log.execute(
        "SELECT json FROM notices WHERE study = ? AND series = ? AND is_current"
        " AND status != 'no forecast' ORDER BY issued DESC",
        (title, series),
    ).fetchone()
    return _heights(json.loads(row[0])["warnings"]) if row else {}


def _heights(warnings: list[dict]) -> dict[str, float]:
    return {warning["name"]: warning["level"] for warning in warnings}


def old_entries(log: Log, title: str, series: str) -> Iterator[Entry]:
    """Their forecasts, each with the level of the first alert of its issue time."""
    if not has_table(log, "notices"):
        return
    warned = {
        (issued, is_current): name
        for is_current in (False, True)
        for issued, name in log.execute(
            "SELECT issued, json_extract(json, '$.level') FROM alerts"
            " WHERE chain IN (?, ?, ?, ?) ORDER BY rowid DESC",
            _chains(title, series, is_current),
        )
    }
    heights: dict[str, float] = {}
    for issued, is_current, text in log.execute(
        "SELECT issued, is_current, json FROM notices WHERE study = ? AND series = ?"
        " ORDER BY issued, rowid",
        (title, series),
    ):
        content = json.loads(text)
        levels = content.get("warnings", [])
        heights |= _heights(levels)
        called = next((level["name"] for level in levels[::-1] if level["is_warned"]), None)
        name = warned.get((issued, bool(is_current)), called)
        yield Entry(issued, bool(is_current), heights.get(name or ""), content)
