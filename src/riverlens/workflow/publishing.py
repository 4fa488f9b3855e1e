"""Make forecasts count: advance each site's warning, queue its messages, and log what was said."""

import logging
import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from itertools import islice
from typing import NamedTuple

from riverlens.errors import InputError
from riverlens.exports.cap import alert_xml
from riverlens.exports.messages import Standing, message_of, public_message
from riverlens.exports.wording import Wording, word_warning
from riverlens.issuing import Forecast, NoForecast, Notice
from riverlens.issuing.alerts import (
    Alert,
    Status,
    needs_approval,
    next_alert,
    next_status,
    next_warning,
    present_of,
    rules_of,
)
from riverlens.issuing.freshness import STALE, age_words, wall_clock
from riverlens.messaging import PUBLIC, deliver
from riverlens.storage.ledger import Ledger, LedgerRecord, Post, known_sites
from riverlens.storage.logbook import (
    Log,
    LoggedAct,
    add_act,
    add_entry,
    opened,
    pack_oldest,
    status_then,
)
from riverlens.storage.old_logs import old_standing
from riverlens.storage.site_keys import SiteKey, find_site
from riverlens.warning_state import Decided, Level, WarningState

_log = logging.getLogger(__name__)

# Packing takes a moment, and the sites of a basin all fall due together.
_PACKED_SHARE = 0.05

AnyNotice = Forecast | NoForecast
Notices = Mapping[SiteKey, AnyNotice]


class Published(NamedTuple):
    """A site's id in the log, its warning, and its CAP message as an alert and as text.

    `draft` has the words that wait for approval, and `approved` those that were given it. Once time
    or the river has overtaken these, the warning `is_outdated`.
    """

    site: str
    warning: WarningState
    alert: Alert
    cap: str
    draft: Wording | None = None
    approved: Wording | None = None
    is_outdated: bool = False

    def newer_words(self, notice: AnyNotice) -> Wording | None:
        """What the warning in force would say now, if the public was last told otherwise."""
        if not (self.approved and self.warning.level) or self.draft:
            return None
        newer = word_warning(notice, self.warning.level)
        return newer if newer.code != self.approved.code else None


class Decision(NamedTuple):
    """A person's decision: "approve" or "reject" the draft that was `seen`, or "set" a `level`.

    `seen` is a wording's code. To set newer words is only possible while nothing else has changed.
    """

    action: str
    by: str
    why: str = ""
    level: Level | None = None
    seen: str = ""
    texts: Sequence[str] = ()


def publish(ledger: Ledger, notices: Notices) -> dict[SiteKey, Published]:
    """Advance the warnings by the notices of the present, and log every notice.

    A log that fails is left in the ledger's `faults`.
    """
    ledger.faults.clear()
    live = _live(ledger, notices)
    published: dict[SiteKey, Published] = {}
    acts = []
    with ledger.editing() as records:
        ids = identify(ledger, records, notices)
        for key, notice in live.items():
            site = ids[key]
            before = records[site]
            if not before.status.alert:
                before = _inherited(ledger, before, notice)
            records[site], published[key] = _advanced(ledger, site, before, notice)
            approved = published[key].approved
            if approved not in (None, before.approved):
                acts.append(_act(site, notice, Decision("release", "release_after"), approved))
    _write(ledger, ids, notices, live, published, acts)
    for key in notices.keys() - published.keys():
        published[key] = _rehearsed(ids[key], Status(), notices[key])
    return published


def decide(ledger: Ledger, key: SiteKey, notice: AnyNotice, decision: Decision) -> Published:
    """Apply a decision on a notice that was published. The first of two people to decide counts."""
    live = _live(ledger, {key: notice})
    if not live:
        raise InputError("A warning of another time cannot be changed.")
    with ledger.editing() as records:
        ids = identify(ledger, records, live)
        site = ids[key]
        notice = live[key]
        record, before = _advanced(ledger, site, records[site], notice)
        draft = before.draft
        if decision.action != "set":
            if draft is None:
                raise InputError(f"No draft is waiting at {notice.title}.")
            if draft.code != decision.seen:
                raise UnseenDraftError(draft, decision.seen)
            decision = decision._replace(level=draft.level)
        elif decision.seen:
            newer = before.newer_words(notice)
            if not newer or (newer.code, newer.level) != (decision.seen, decision.level):
                raise InputError("The warning has changed, so nothing was done. Read it again.")
        records[site], published = _advanced(ledger, site, record, notice, decision)
    act = _act(site, notice, decision, draft if decision.action == "reject" else published.approved)
    _write(ledger, ids, {}, live, {key: published}, [act])
    return published


class UnseenDraftError(InputError):
    """The draft that waits is not the one that was `seen`. The message shows it."""

    def __init__(self, draft: Wording, seen: str) -> None:
        why = "The draft has changed" if seen else "You have not seen this draft"
        words = " ".join(text.body for text in draft.texts)
        super().__init__(f"{why}, so nothing was done. It now reads: {words}")
        self.code = draft.code


def recipients_of(notices: Notices) -> tuple[list[str], list[str]]:
    """The staff and the public who may have messages waiting once the notices are published."""
    duties = [notice.duty for notice in notices.values() if _of_the_present(notice)]
    staff = dict.fromkeys(to for duty in duties for to in duty.notify)
    return list(staff), list(dict.fromkeys(to for duty in duties for to in duty.public))


def announce(ledger: Ledger, notices: Notices) -> None:
    """Deliver what `publish` has queued. Only then is a log that failed an error."""
    for fault in deliver(ledger, *recipients_of(notices)):
        _log.warning("%s", fault)
    if ledger.log in ledger.faults:
        raise InputError(ledger.faults[ledger.log])


def _live(ledger: Ledger, notices: Notices) -> Notices:
    if ledger.is_exercise:
        return notices
    present = {key: _of_the_present(notice) for key, notice in notices.items()}
    return {key: notice for key, notice in present.items() if notice}


def _of_the_present(notice: AnyNotice) -> AnyNotice | None:
    """What a notice says of the present. A forecast that is long over says that there is none."""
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
        leads=tuple(forecast.lead for forecast in notice.forecasts),
    )


def identify(
    ledger: Ledger, records: dict[str, LedgerRecord], keys: Collection[SiteKey]
) -> dict[SiteKey, str]:
    """Each site's id, which a new site gets here."""
    known = known_sites(records)
    by_key = {key: site for site, key in known.items()}
    ids = {key: by_key[key] for key in keys if key in by_key}
    ledger.claims |= {site: key.folder for key, site in ids.items()}
    for key in keys:
        if key in ids:
            continue
        unclaimed = {
            site: other
            for site, other in known.items()
            if ledger.claims.get(site, key.folder) == key.folder
        }
        site = ids[key] = find_site(key, unclaimed, ledger.log) or uuid.uuid4().hex[:16]
        records[site] = replace(records.get(site, LedgerRecord()), key=key)
        ledger.claims[site] = key.folder
    return ids


def _inherited(ledger: Ledger, record: LedgerRecord, notice: AnyNotice) -> LedgerRecord:
    """The record with what an earlier release has left in the log."""
    with suppress(InputError), opened(ledger.log, writes=False) as log:
        status, posts = old_standing(log, notice)
        return replace(record, status=status, posts=posts)
    return record


def _advanced(
    ledger: Ledger,
    site: str,
    record: LedgerRecord,
    notice: AnyNotice,
    decision: Decision | None = None,
) -> tuple[LedgerRecord, Published]:
    """A site's record after a notice, and after any decision on it."""
    now = wall_clock()
    before = record.status
    is_gated = ledger.is_exercise or needs_approval(notice)
    event = decision and Decided(decision.level, rejects=decision.action == "reject")
    state = before.warning
    if is_gated and not record.approved:  # It was set before there was a public to tell.
        state = replace(state, is_approved=False)
    warning = next_warning(state, notice, now, event, needs_approval=is_gated)
    approved = _approved(record, notice, warning, decision, is_gated=is_gated)
    alert = next_alert(before.alert, notice, warning, now, approved.code if approved else "")
    is_same = alert == before.alert and record.cap
    cap = record.cap if is_same else alert_xml(notice, alert, warning.level, approved)
    # A recipient who is removed under a warning, and comes back, must hear that it has ended.
    posts = {to: Post(post.told, post.told) for to, post in record.posts.items() if post.told.level}
    outdated = _outdated(record, notice, warning, approved)
    standing = Standing.of(warning)._replace(outdated=outdated)
    for to in notice.duty.notify:
        posts[to] = _posted(record.posts.get(to, Post()), notice, standing, decision)
    for to in (PUBLIC + address for address in notice.duty.public):
        posts[to] = _released(record.posts.get(to, Post()), warning, approved)
    draft = word_warning(notice, warning.draft.level) if warning.draft else None
    status = Status(warning, alert)
    record = replace(
        record, status=status, cap=cap, posts=posts, approved=approved, outdated=outdated
    )
    return record, Published(site, warning, alert, cap, draft, approved, bool(outdated))


def _approved(
    record: LedgerRecord,
    notice: AnyNotice,
    warning: WarningState,
    decision: Decision | None,
    *,
    is_gated: bool,
) -> Wording | None:
    """The approved words, which stay as they are. Without a public, only a person's own do."""
    if not warning.is_approved:
        return None
    if decision and decision.action != "reject":
        wording = word_warning(notice, warning.level).edited(decision.texts)
        return wording if is_gated or wording.is_edited else None
    before = record.status.warning
    is_same = rules_of(notice).successor(before.level) == warning.level
    if is_gated and not (is_same and record.approved):
        return word_warning(notice, warning.level)
    return record.approved


def _outdated(
    record: LedgerRecord, notice: AnyNotice, warning: WarningState, approved: Wording | None
) -> str:
    """The code of the words in force, from when they are overtaken. A draft would replace them."""
    if not (approved and warning.level) or warning.draft:
        return ""
    is_known = record.outdated == approved.code and record.approved == approved
    is_overtaken = is_known or approved.is_overtaken(notice, present_of(notice, wall_clock()))
    is_news = is_overtaken and word_warning(notice, warning.level).code != approved.code
    return approved.code if is_news else ""


def _posted(post: Post, notice: AnyNotice, now: Standing, decision: Decision | None) -> Post:
    """A post to staff. News replaces a message that still waits, so nothing old holds it up."""
    rules = rules_of(notice)
    told = post.told.under(rules)
    last = post.standing.under(rules)
    if not now.is_news_after(last):
        return replace(post, standing=now, told=told if post.message else now)
    # Whoever missed a whole flood still hears that there was one.
    before = told if now.is_news_after(told) else last
    decided = f"Decided by {decision.by}. {decision.why}".strip() if decision else ""
    message = message_of(notice, before, now, decided)
    if post.message and not post.message.is_routine:
        message = message._replace(is_routine=False)
    return Post(before, now, message)


def _released(post: Post, warning: WarningState, approved: Wording | None) -> Post:
    """A post to the public, who hear approved words, and an all-clear only after a warning."""
    now = Standing(warning.level, wording=approved.code if approved and warning.level else "")
    if approved is None or now.wording == post.standing.wording:
        return post
    return Post(post.told, now, public_message(approved))


def _act(site: str, notice: AnyNotice, decision: Decision, wording: Wording | None) -> LoggedAct:
    level = wording.level if wording else decision.level
    bodies = [text.body for text in wording.texts] if wording else []
    what = [level.name if level else "none", *bodies]
    time = present_of(notice, wall_clock()).isoformat()
    return LoggedAct(site, time, decision.by, decision.action, "\n".join(what), decision.why)


def _rehearsed(site: str, before: Status, notice: AnyNotice) -> Published:
    """What a notice of another time would have published."""
    warning, alert = next_status(before, notice, wall_clock())
    return Published(site, warning, alert, alert_xml(notice, alert, warning.level))


def _write(
    ledger: Ledger,
    ids: dict[SiteKey, str],
    notices: Notices,
    live: Notices,
    published: dict[SiteKey, Published],
    acts: Sequence[LoggedAct],
) -> None:
    """Log every notice, and add to `published` those of other times."""
    try:
        with opened(ledger.log, writes=True) as log:
            for key, notice in live.items():
                _add_entry(log, notice, published[key])
            for act in acts:
                add_act(log, act)
            for key, notice in notices.items():
                if not (notice.is_current or ledger.is_exercise):
                    rehearsed = _rehearsed(ids[key], status_then(log, ids[key], notice), notice)
                    _add_entry(log, notice, rehearsed)
                    if key not in published or published[key].warning.highest is None:
                        published[key] = rehearsed
            packed = (site for site in ids.values() if pack_oldest(log, site))
            list(islice(packed, 1 + int(_PACKED_SHARE * len(ids))))
    except InputError as error:
        ledger.faults[ledger.log] = str(error)


def _add_entry(log: Log, notice: AnyNotice, published: Published) -> None:
    add_entry(
        log, published.site, notice, Status(published.warning, published.alert), published.cap
    )
