"""Deliver each site's newest message through Apprise."""

import hashlib
import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from riverlens.common.environment import expand
from riverlens.common.extras import require_extra
from riverlens.common.words import count_words
from riverlens.errors import InputError
from riverlens.exports.messages import Message, bundled, failure_message
from riverlens.exports.wording import SMS_LENGTH
from riverlens.issuing.freshness import wall_clock
from riverlens.storage.ledger import Ledger, LedgerRecord, Post
from riverlens.storage.logbook import opened

# After so many messages in a row are refused, the others wait. Those tried least go first.
_MOST_REFUSALS = 3
# After so many rounds in a row have failed, the other recipients are told.
_FAILURES_TO_TELL = 3
# Their lines hold addresses and servers' answers, and either may hold a password.
_LIBRARIES = ("apprise", "urllib3", "requests", "requests_oauthlib", "oauthlib", "paho", "slixmpp")


# The public's posts are kept under their address after this, apart from those of staff.
PUBLIC = "public "


def deliver(ledger: Ledger, staff: Sequence[str], public: Sequence[str] = ()) -> list[str]:
    """Send each recipient what waits for it, side by side. Gives the faults.

    A message is marked only once it is accepted, so a kill at that very moment repeats it.
    """
    names = {to: f"Recipient {n} of [duty] notify" for n, to in enumerate(staff, 1)}
    names |= {PUBLIC + to: f"Recipient {n} of [duty] public" for n, to in enumerate(public, 1)}
    recipients = list(names)
    if not recipients:
        return []
    try:
        require_extra("serve", "[duty] notify" if staff else "[duty] public")
    except InputError as error:
        return [str(error)]
    for name in _LIBRARIES:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    with ledger.lock("sending") as is_free, ThreadPoolExecutor(len(recipients)) as pool:
        if not is_free:
            return ["Another process is still sending messages, so new ones wait."]
        outcomes = pool.map(partial(_send_waiting, ledger, of_sites=True), recipients)
        faults = dict(zip(recipients, outcomes, strict=True))
        _note_failures(ledger, faults, names)
        list(pool.map(partial(_send_waiting, ledger, of_sites=False), staff))
    return [f"{names[to]}: {fault}" for to, fault in faults.items() if fault]


def _note_failures(ledger: Ledger, faults: dict[str, str], names: dict[str, str]) -> None:
    """Tell the staff of each recipient that keeps failing, once until it works again."""
    staff = [to for to in faults if not to.startswith(PUBLIC)]
    with ledger.editing() as records:
        for recipient, fault in faults.items():
            name = f"recipient {recipient}"
            record = records.get(name, LedgerRecord())
            failures = min(record.failures + 1, _FAILURES_TO_TELL) if fault else 0
            posts = {}
            if failures == _FAILURES_TO_TELL:
                # An address may have several targets, of which some work.
                sites = (site for site in records.values() if site.key)
                is_heard = any(site.posts.get(recipient, Post()).reached for site in sites)
                post = Post(message=failure_message(names[recipient], fault))
                told = (to for to in staff if to != recipient or is_heard)
                posts = {to: record.posts.get(to, post) for to in told}
            records[name] = replace(record, failures=failures, posts=posts)


def _send_waiting(ledger: Ledger, recipient: str, *, of_sites: bool) -> str:
    """Send the messages about sites, or else those about recipients. Gives any fault."""
    from apprise import Apprise

    try:
        address = expand(recipient.removeprefix(PUBLIC))
        if not Apprise().add(address):
            raise InputError("Apprise does not understand its address")
    except InputError as error:
        return f"{error}."
    posts = {
        name: record.posts.get(recipient, Post())
        for name, record in ledger.read().items()
        if bool(record.key) == of_sites
    }
    waiting = [(name, post.message) for name, post in posts.items() if post.message]
    waiting.sort(key=lambda pair: pair[1].tone != "warning")
    left = len(waiting)
    refusals = 0

    def attempts(bundle: tuple[list[str], Message]) -> int:
        names, _ = bundle
        return posts[names[0]].attempts

    for names, message in sorted(bundled(waiting), key=attempts):
        before = set.intersection(*(set(posts[name].reached) for name in names))
        is_sent, reached = _send(address, message, before)
        _mark(ledger, recipient, {name: posts[name] for name in names}, is_sent, reached)
        if is_sent:
            left -= len(names)
            _log_delivery(ledger, recipient, message)
        refusals = 0 if is_sent or reached != before else refusals + 1
        if refusals == _MOST_REFUSALS:
            break
    return f"delivery failed. {count_words(left, 'message')} will be tried again." if left else ""


def _send(address: str, message: Message, before: set[str]) -> tuple[bool, set[str]]:
    """Whether all of an address's targets have the message, and digests of those that do.

    Apprise asks each service which targets to skip, but itself remembers them only for one call.
    """
    from apprise import Apprise, NotifyFormat, NotifyType, OverflowMode

    def digest(number: int, target: Any) -> str:
        return hashlib.sha256(repr((number, target)).encode()).hexdigest()[:16]

    def has(number: int, target: Any, per_message: bool = False) -> bool:
        return digest(number, target) in before

    def mark(number: int, target: Any, per_message: bool = False) -> None:
        if type(target) is not object:  # That is Apprise's own mark of a finished piece.
            reached.add(digest(number, target))

    reached = set(before)
    is_sent = True
    service: Any
    for number, service in enumerate(Apprise(address)):
        whole = digest(number, None)
        if whole in before:
            continue
        service.is_delivered = partial(has, number)
        service.mark_delivered = partial(mark, number)
        if service.overflow_mode == OverflowMode.UPSTREAM:  # It would send what is too long.
            service.overflow_mode = OverflowMode.TRUNCATE
        title, body = message.title, message.body
        if message.short and service.body_maxlen < max(len(title + body) + 2, SMS_LENGTH + 1):
            title, body = "", message.short
        with suppress(Exception):  # Its words may hold the address.
            if Apprise(service).notify(body, title, NotifyType(message.tone), NotifyFormat.TEXT):
                reached.add(whole)
        is_sent &= whole in reached
    return is_sent, reached


def _mark(
    ledger: Ledger, recipient: str, tried: dict[str, Post], is_sent: bool, reached: set[str]
) -> None:
    with ledger.editing() as records:
        for name, old in tried.items():
            post = records[name].posts.get(recipient)
            if post is None or post.message != old.message:  # A newer one was queued meanwhile.
                continue
            if is_sent:
                post = Post(post.standing, post.standing)
            else:
                post = replace(post, reached=tuple(sorted(reached)), attempts=post.attempts + 1)
            records[name] = replace(records[name], posts=records[name].posts | {recipient: post})


def _log_delivery(ledger: Ledger, recipient: str, message: Message) -> None:
    row = recipient, message.title, message.body, wall_clock().isoformat()
    if ledger.log not in ledger.faults:
        with suppress(InputError), opened(ledger.log, writes=True, seconds=1) as log:
            log.execute("INSERT INTO deliveries VALUES (?, ?, ?, ?)", row)
