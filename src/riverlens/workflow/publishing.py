"""Make forecasts count: advance each site's warning, queue its messages, and log what was said."""

import logging
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from itertools import islice
from typing import NamedTuple

from riverlens.errors import InputError
from riverlens.exports.cap import cap_xml
from riverlens.exports.messages import Standing, message_of
from riverlens.issuing import Forecast, NoForecast, Notice
from riverlens.issuing.alerts import Alert, Status, next_status, rules_of
from riverlens.issuing.freshness import STALE, age_words, wall_clock
from riverlens.messaging import deliver
from riverlens.storage.ledger import Ledger, Post, Record
from riverlens.storage.logbook import add_entry, opened, pack_oldest, status_then
from riverlens.storage.old_logs import old_standing
from riverlens.storage.site_keys import SiteKey, find_site
from riverlens.warning_state import Decided, WarningState

_log = logging.getLogger(__name__)

# Packing takes a moment, and the sites of a basin all fall due together.
_PACKED_SHARE = 0.05

Notices = Mapping[SiteKey, Forecast | NoForecast]


class Published(NamedTuple):
    """A site's id in the log, its warning, and its CAP message as an alert and as text."""

    site: str
    warning: WarningState
    alert: Alert
    cap: str


def publish(
    ledger: Ledger, notices: Notices, decision: Decided | None = None
) -> dict[SiteKey, Published]:
    """Only what speaks of the present changes a warning. A log that fails is left in `faults`."""
    ledger.faults.clear()
    published: dict[SiteKey, Published] = {}
    live = {key: own for key, notice in notices.items() if (own := _of_the_present(notice))}
    with ledger.editing() as records:
        ids = _identify(ledger, records, notices)
        for key, notice in live.items():
            record = records[ids[key]]
            record = record if record.status.alert else _inherited(ledger, record, notice)
            records[ids[key]], published[key] = _advanced(ids[key], record, notice, decision)
    try:
        _write(ledger, ids, notices, live, published, decision)
    except InputError as error:
        ledger.faults[ledger.log] = str(error)
    for key in notices.keys() - published.keys():
        published[key] = _rehearsed(ids[key], Status(), notices[key])
    return published


def recipients_of(notices: Notices) -> list[str]:
    """Those who may have messages waiting once the notices are published."""
    live = (notice for notice in notices.values() if _of_the_present(notice))
    return list(dict.fromkeys(to for notice in live for to in notice.duty.notify))


def announce(ledger: Ledger, notices: Notices) -> None:
    """Deliver what `publish` has queued. Only then is a log that failed an error."""
    for fault in deliver(ledger, recipients_of(notices)):
        _log.warning("%s", fault)
    if ledger.log in ledger.faults:
        raise InputError(ledger.faults[ledger.log])


def _of_the_present(notice: Forecast | NoForecast) -> Forecast | NoForecast | None:
    """If the newest data give a forecast that is long over, the present has none."""
    if notice.is_current:
        return notice
    if isinstance(notice, NoForecast) or notice.age is None:
        return None
    steps = notice.age // notice.clock.step
    time = notice.clock.unlabel(notice.issue_time) + steps * notice.clock.step
    common = {field.name: getattr(notice, field.name) for field in fields(Notice)}
    common |= {"issue_time": notice.clock.label(time), "is_current": True}
    return NoForecast(
        **common,
        reason=f"{STALE}: they are {age_words(notice.age)} old.",
        leads=tuple(one.lead for one in notice.forecasts),
    )


def _identify(ledger: Ledger, records: dict[str, Record], notices: Notices) -> dict[SiteKey, str]:
    """Each site's id, which a new site gets here."""
    known = {site: one.key for site, one in records.items() if one.key}
    by_key = {key: site for site, key in known.items()}
    ids = {key: by_key[key] for key in notices if key in by_key}
    ledger.claims |= {site: key.folder for key, site in ids.items()}
    for key in (key for key in notices if key not in ids):
        free = {s: own for s, own in known.items() if ledger.claims.get(s, key[0]) == key.folder}
        site = ids[key] = find_site(key, free, ledger.log) or uuid.uuid4().hex[:16]
        records[site] = replace(records.get(site, Record()), key=key)
        ledger.claims[site] = key.folder
    return ids


def _inherited(ledger: Ledger, record: Record, notice: Forecast | NoForecast) -> Record:
    with suppress(InputError), opened(ledger.log, writes=False) as log:
        status, posts = old_standing(log, notice)
        return replace(record, status=status, posts=posts)
    return record


def _advanced(
    site: str, record: Record, notice: Forecast | NoForecast, decision: Decided | None
) -> tuple[Record, Published]:
    warning, alert = next_status(record.status, notice, wall_clock(), decision)
    cap = record.cap if alert == record.status.alert and record.cap else cap_xml(notice, alert)
    # A recipient who is removed under a warning, and comes back, must hear that it has ended.
    posts = {to: Post(one.told, one.told) for to, one in record.posts.items() if one.told.level}
    posts |= {
        recipient: _posted(record.posts.get(recipient, Post()), notice, warning, decision)
        for recipient in notice.duty.notify
    }
    record = replace(record, status=Status(warning, alert), cap=cap, posts=posts)
    return record, Published(site, warning, alert, cap)


def _posted(
    post: Post, notice: Forecast | NoForecast, warning: WarningState, decision: Decided | None
) -> Post:
    """A new message replaces one that still waits, so nothing old can hold up the newest."""
    successor, now = rules_of(notice).successor, Standing.of(warning)
    told, last = (one._replace(level=successor(one.level)) for one in (post.told, post.standing))
    if not now.is_news_after(last):
        return replace(post, standing=now, told=told if post.message else now)
    # Whoever missed a whole flood still hears that there was one.
    before = told if now.is_news_after(told) else last
    message = message_of(notice, before, now, decision)
    if post.message and not post.message.is_routine:
        message = message._replace(is_routine=False)
    return Post(before, now, message)


def _rehearsed(site: str, before: Status, notice: Forecast | NoForecast) -> Published:
    warning, alert = next_status(before, notice, wall_clock())
    return Published(site, warning, alert, cap_xml(notice, alert))


def _write(
    ledger: Ledger,
    ids: dict[SiteKey, str],
    notices: Notices,
    live: Notices,
    published: dict[SiteKey, Published],
    decision: Decided | None,
) -> None:
    """Log every notice, and add to `published` those of other times."""
    with opened(ledger.log, writes=True) as log:
        for key, notice in live.items():
            site, warning, alert, cap = published[key]
            add_entry(log, site, notice, Status(warning, alert), cap)
            if decision:
                name = decision.level.name if decision.level else None
                row = site, wall_clock().isoformat(), name, decision.by, decision.why
                log.execute("INSERT INTO decisions VALUES (?, ?, ?, ?, ?)", row)
        for key, notice in notices.items():
            if not notice.is_current:
                own = _rehearsed(ids[key], status_then(log, ids[key], notice), notice)
                add_entry(log, own.site, notice, Status(own.warning, own.alert), own.cap)
                if key not in published or published[key].warning.level is None:
                    published[key] = own
        packed = (site for site in ids.values() if pack_oldest(log, site))
        list(islice(packed, 1 + int(_PACKED_SHARE * len(ids))))
