"""The log of what was issued: an SQLite file, in which overlapping runs queue.

A site's newest entries are rows. Older ones are packed into blocks, a hundred at a time.
"""

import json
import lzma
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from riverlens.errors import InputError
from riverlens.issuing import Forecast, NoForecast
from riverlens.issuing.alerts import Status, content_digest, issue_seconds
from riverlens.issuing.freshness import wall_clock
from riverlens.records.forecasts.kept_issues import keep_issue

# "RVLN", which SQLite keeps in the file's header, so that no other database is written to.
_APPLICATION = 0x52564C4E
_WAIT_SECONDS = 30
# The rows that stay unpacked cover the earlier forecasts that a page shows.
_LOOSE = 200
_BLOCK = 100
_PACKED_DIGITS = 6
_EXACT = "level", "lead_hours"
_SCHEMA = (
    "TABLE IF NOT EXISTS sites (id TEXT PRIMARY KEY, revision INTEGER, json TEXT)",
    "TABLE IF NOT EXISTS entries (site TEXT, issued INTEGER, is_current INTEGER, height REAL,"
    " digest TEXT, has_forecast INTEGER, written TEXT, json TEXT, xml TEXT, status TEXT)",
    "INDEX IF NOT EXISTS entries_by_time ON entries (site, is_current, issued)",
    "TABLE IF NOT EXISTS blocks (site TEXT, xz BLOB)",
    "TABLE IF NOT EXISTS acts (site TEXT, time TEXT, person TEXT, action TEXT, what TEXT,"
    " why TEXT)",
    "TABLE IF NOT EXISTS deliveries (recipient TEXT, title TEXT, body TEXT, sent TEXT)",
)
_STATUS = TypeAdapter(Status)

Log = sqlite3.Connection


class Entry(NamedTuple):
    """A logged forecast, as JSON gives it, and the `height` of the level that was then in force.

    Its `content` also has the level `in_force` and the one that the model `advised`.
    """

    issued: int
    is_current: bool
    height: float | None
    content: dict[str, Any]


class LoggedAct(NamedTuple):
    """What a person did at the desk. `time` is ISO 8601 text. A note may have no `site`."""

    site: str
    time: str
    by: str
    action: str
    what: str
    why: str


@contextmanager
def opened(path: Path, *, writes: bool, seconds: float = _WAIT_SECONDS) -> Iterator[Log]:
    """One transaction, which is kept whole or not at all. Writers take turns."""
    try:
        if writes:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.is_file():
            raise InputError(f"{path} is not there. Log some forecasts first, or check the path.")
        with closing(sqlite3.connect(path, timeout=seconds, isolation_level=None)) as log:
            log.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            if not log.execute("SELECT 1 FROM sqlite_master").fetchone():
                if writes:
                    log.execute(f"PRAGMA application_id = {_APPLICATION}")
            elif log.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
                raise sqlite3.DatabaseError("it is no log of forecasts")
            if writes:
                for statement in _SCHEMA:
                    log.execute(f"CREATE {statement}")
            yield log
            log.execute("COMMIT")
    except (sqlite3.Error, OSError, lzma.LZMAError, json.JSONDecodeError, ValidationError) as error:
        raise InputError(
            f"The log {path} cannot be used: {error}. If its disk is full, free some space. "
            "Otherwise move it away, or choose another file on a local disk."
        ) from None


def has_table(log: Log, name: str) -> bool:
    return bool(log.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone())


def add_entry(log: Log, site: str, notice: Forecast | NoForecast, status: Status, xml: str) -> None:
    """Keep a forecast with its CAP message, unless it repeats one that is there."""
    levels = {"in_force": status.warning.level, "advised": status.warning.advised.level}
    said = {
        key: level and {"name": level.name, "level": level.height} for key, level in levels.items()
    }
    digest = f"{content_digest(notice)} {status.alert and status.alert.identifier}"
    key = site, notice.is_current, issue_seconds(notice), digest
    same = "site = ? AND is_current = ? AND issued = ? AND digest = ?"
    if not log.execute(f"SELECT 1 FROM entries WHERE {same}", key).fetchone():
        row = (
            *key,
            status.warning.level.height if status.warning.level else None,
            isinstance(notice, Forecast),
            wall_clock().isoformat(),
            json.dumps(notice.to_dict() | said),
            xml,
            None if notice.is_current else _STATUS.dump_json(status),
        )
        log.execute(
            "INSERT INTO entries (site, is_current, issued, digest, height, has_forecast, written,"
            " json, xml, status) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            row,
        )
    if isinstance(notice, Forecast):
        for name, rows in notice.rainfall.issues.items():
            keep_issue(log, notice.title, name, notice.gauges[name].unit, rows)


def add_act(log: Log, act: LoggedAct) -> None:
    log.execute("INSERT INTO acts VALUES (?, ?, ?, ?, ?, ?)", act)


def logged_acts(log: Log, sites: Collection[str]) -> list[LoggedAct]:
    """The acts at some sites, and those at none, oldest first."""
    rows = log.execute("SELECT * FROM acts ORDER BY rowid") if has_table(log, "acts") else ()
    return [act for act in map(LoggedAct._make, rows) if not act.site or act.site in sites]


def status_then(log: Log, site: str, notice: Forecast | NoForecast) -> Status:
    """The status before a forecast of another time. Those have their own chain of warnings."""
    row = log.execute(
        "SELECT status FROM entries WHERE site = ? AND is_current = 0 AND issued <= ?"
        " ORDER BY issued DESC, rowid DESC",
        (site, issue_seconds(notice)),
    ).fetchone()
    return _STATUS.validate_json(row[0]) if row else Status()


def pack_oldest(log: Log, site: str) -> bool:
    """Pack a block of the site's live entries, if it has enough of them."""
    live = "FROM entries WHERE site = ? AND is_current = 1"
    if log.execute(f"SELECT count(*) {live}", (site,)).fetchone()[0] < _LOOSE + _BLOCK:
        return False
    rows = log.execute(
        f"SELECT rowid, issued, height, written, json, xml {live} ORDER BY rowid LIMIT {_BLOCK}",
        (site,),
    ).fetchall()
    block = [[*about, _rounded(json.loads(text)), xml] for _, *about, text, xml in rows]
    packed = lzma.compress(json.dumps(block, separators=(",", ":")).encode())
    log.execute("INSERT INTO blocks VALUES (?, ?)", (site, packed))
    log.executemany("DELETE FROM entries WHERE rowid = ?", [row[:1] for row in rows])
    return True


def _rounded(value: Any) -> Any:
    """JSON without the further digits, which say nothing and which no compression shortens."""
    if isinstance(value, dict):
        return {key: part if key in _EXACT else _rounded(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_rounded(part) for part in value]
    return float(f"{value:.{_PACKED_DIGITS}g}") if isinstance(value, float) else value


def forecast_before(log: Log, site: str, notice: Forecast, seconds: float) -> dict[str, Any] | None:
    """The site's newest forecast that was issued at least so many `seconds` before this one."""
    row = log.execute(
        "SELECT json FROM entries WHERE site = ? AND is_current = ? AND issued <= ?"
        " AND has_forecast ORDER BY issued DESC, rowid DESC",
        (site, notice.is_current, issue_seconds(notice) - seconds),
    ).fetchone()
    return row and json.loads(row[0])


def site_entries(log: Log, site: str) -> Iterator[Entry]:
    """A site's entries in the order of writing, read as they are asked for."""
    if not has_table(log, "entries"):
        return
    for (packed,) in log.execute("SELECT xz FROM blocks WHERE site = ? ORDER BY rowid", (site,)):
        for issued, height, _, content, _ in json.loads(lzma.decompress(packed)):
            yield Entry(issued, True, height, content)
    rows = "SELECT issued, is_current, height, json FROM entries WHERE site = ? ORDER BY rowid"
    for issued, is_current, height, text in log.execute(rows, (site,)):
        yield Entry(issued, bool(is_current), height, json.loads(text))
