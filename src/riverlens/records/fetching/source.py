"""One `url`: which spans to ask it for, and how its failure stays its own."""

import datetime as dt
import hashlib
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from riverlens.clock import parse_zone
from riverlens.common.environment import conceal, expand
from riverlens.common.files import writing
from riverlens.common.words import printable
from riverlens.errors import InputError
from riverlens.records.fetching.store import FETCHED, AnswerPage, Coverage, UrlStore, read_page
from riverlens.records.request import SECONDS_A_DAY, Request, as_seconds, as_timestamp
from riverlens.records.tables.table import Table
from riverlens.study.series import LayoutSettings

_USUAL_SPAN = 365 * SECONDS_A_DAY
_USUAL_REACH = 30 * SECONDS_A_DAY
_USUAL_TIMEOUT = pd.Timedelta(seconds=20)
# Asked for again each time, since readings come late and are revised.
_OVERLAP = SECONDS_A_DAY
_GAP_REACH = 60 * SECONDS_A_DAY  # How far back a gap is asked for again.
_AHEAD = 30 * SECONDS_A_DAY  # How much of a tide table or a release plan is asked for.
# A forecast waits this many timeouts for all its sources together.
_PATIENCE = 1.5
_AT_ONCE_PER_HOST = 8
_MOST_HELD_BYTES = 20_000_000
_PLACEHOLDER = re.compile(r"(?<!\$)\{(start|end)(?::([^{}]+))?\}")
_OPENING_SETTINGS = ("member", "sheet", "point", "outline")
# These name a folder only where they are set.
_LAYOUT_SETTINGS = set(LayoutSettings.model_fields) - {
    *_OPENING_SETTINGS,
    "format",
    "encoding",
    "decimal",
}

_least_pause = ContextVar("least_pause", default=0.0)
# When this process last asked each source, and the fault if there was one.
_last_asked: dict[Path, tuple[float, str]] = {}


@contextmanager
def asking_at_most(every: pd.Timedelta) -> Iterator[None]:
    """For a program that reads again and again: between requests, the store answers."""
    token = _least_pause.set(every.total_seconds())
    try:
        yield
    finally:
        _least_pause.reset(token)


class UrlSource:
    """A url with its store. Series that name the same one share it. `after` is where a feed begins.

    After `fetch_all`, `fault` says what went wrong, if anything did.
    """

    def __init__(self, request: Request, after: int | None = None) -> None:
        self.request = request
        self.settings = request.settings
        self.url = request.settings.url or ""
        self.now = int(pd.Timestamp.now("UTC").timestamp())
        self.first = self._first(after)
        self.users = {request.name}
        self.fault = ""
        self.is_asked = False
        self.seconds = (self.settings.timeout or _USUAL_TIMEOUT).total_seconds()
        # Keys are still names here. The query is left out for being long.
        self.name = printable(re.sub(r"(?<=//)[^/]*@|\?.*", "", self.url))
        self.host = self.name.split("//")[-1].partition("/")[0]
        self.store = UrlStore(self.folder, self.name)
        self._tables: dict[str, Table] = {}

    @cached_property
    def folder(self) -> Path:
        """Named after all that decides which rows a page gives."""
        opening = [getattr(self.settings, name) for name in _OPENING_SETTINGS]
        opening = [value.name if isinstance(value, Path) else value for value in opening]
        is_grid = self.settings.issue_column and (self.settings.point or self.settings.outline)
        keys = _LAYOUT_SETTINGS | {"kind", "column"} if is_grid else _LAYOUT_SETTINGS
        opening += self.settings.model_dump(include=keys, exclude_defaults=True).items()
        essence = repr((self.url, opening, self.settings.issue_column == FETCHED))
        digest = hashlib.sha256(essence.encode()).hexdigest()[:12]
        host = re.sub(r"[^a-zA-Z0-9]+", "-", self.host).strip("-")[:60]
        return Path(self.settings.store or "fetched", f"{host}-{digest}")

    @cached_property
    def layouts(self) -> list[str]:
        return self.store.coverage().layouts

    def table(self, layout: str) -> Table:
        if layout not in self._tables:
            try:
                self._tables[layout] = self.store.table(layout, self.request)
            except InputError:
                _last_asked.pop(self.folder, None)  # The next request mends the store.
                raise
        return self._tables[layout]

    def share_with(self, other: "UrlSource") -> None:
        self.users |= other.users
        self.first = min(self.first, other.first)

    def _first(self, after: int | None) -> int:
        since = self.settings.since
        starts = [] if after is None else [after - _OVERLAP]
        if isinstance(since, dt.date):
            starts.append(int(pd.Timestamp(since, tz=self._zone).timestamp()))
        elif since is not None:
            starts.append(self.now - as_seconds(since))
        return min(max(starts, default=self.now - _USUAL_REACH), self.now)

    @property
    def _zone(self) -> dt.tzinfo:
        return parse_zone(self.settings.timezone or self.request.timezone)

    def update(self) -> None:
        """Ask for what the store lacks. What has arrived is kept, also if the rest fails."""
        from filelock import FileLock, Timeout

        try:
            with writing(self.folder):
                self.folder.mkdir(parents=True, exist_ok=True)
                try:
                    lock = FileLock(self.folder / "lock").acquire(timeout=self.seconds)
                except Timeout:
                    raise InputError("an earlier request is still under way") from None
            with lock:
                self.store.mend()
                self._update(self.store.coverage())
            if not self.store.coverage().layouts:
                raise InputError("it gave no readings")
        except InputError as error:
            self.fail(str(error).replace(self.name, "its answer"))

    def fail(self, cause: str) -> None:
        self.fault = f"{self.name} failed: {cause.rstrip('.')}."

    def _update(self, known: Coverage) -> None:
        until = self.request.until
        start = self.first
        asked = Coverage(first=self.first)
        if known.first is not None and known.last is not None and known.first <= self.first:
            if until is not None and until + _OVERLAP <= (known.newest or 0):
                return
            start = max(min(known.last, known.newest or known.last) - _OVERLAP, start)
            if known.gap is not None and known.is_gap_due(self.now):
                start = max(min(start, max(known.gap, self.now - _GAP_REACH)), self.first)
                asked.gap_asked = self.now
            asked.first = known.first
        held: list[list[AnswerPage]] = []
        try:
            for first, last in self._spans(start):
                held.append(list(self._pages(first, last)))
                asked.last = last
                if sum(len(page.content) for answer in held for page in answer) > _MOST_HELD_BYTES:
                    self.store.add(held, self.request, asked, self.now)
                    held = []
        finally:
            if held:
                self.store.add(held, self.request, asked, self.now)

    def _spans(self, start: int) -> Iterator[tuple[int, int]]:
        named = {match[1] for match in _PLACEHOLDER.finditer(self.url)}
        span = as_seconds(self.settings.span) or _USUAL_SPAN
        end = self.now + _AHEAD if self.settings.known_ahead else self.now
        while len(named) == 2 and start + span < end:
            yield start, start + span
            start += span
        yield start, end

    def _pages(self, first: int, last: int) -> Iterator[AnswerPage]:
        from riverlens.records.fetching.client import pages

        def spelled(match: re.Match[str]) -> str:
            time = as_timestamp(first if match[1] == "start" else last)
            formatted = match[2] and time.tz_convert(self._zone).strftime(match[2])
            return quote(formatted or f"{time:%Y-%m-%dT%H:%M:%SZ}", safe=":/")

        headers = self.settings.headers or {}
        url = expand(_PLACEHOLDER.sub(spelled, self.url))
        blank = partial(conceal, template=" ".join([self.url, *headers.values()]))
        sent = {name: expand(value) for name, value in headers.items()}
        for body in pages(url, sent, self.seconds, partial(blank, is_prose=True)):
            if page := read_page(blank(body), self.name, self.request, self.now):
                yield page


def fetch_all(sources: Sequence[UrlSource], is_hurried: bool) -> None:
    """Side by side. If `is_hurried`, one that is slow is left to finish on its own."""
    turns = defaultdict[str, threading.Semaphore](lambda: threading.Semaphore(_AT_ONCE_PER_HOST))
    threads = {}
    began = time.monotonic()
    bugs = []

    def update(source: UrlSource, turn: threading.Semaphore) -> None:
        try:
            with turn:
                source.update()
        except Exception as error:
            bugs.append(error)
            source.fail(f"its answer could not be handled ({type(error).__name__})")

    for source in sources:
        source.is_asked = True
        when, fault = _last_asked.get(source.folder, (None, ""))
        if when is not None and began - when < _least_pause.get():
            source.fault = fault
            continue
        arguments = source, turns[source.host]
        threads[source] = threading.Thread(target=update, args=arguments, daemon=True)
        threads[source].start()
    for source, thread in threads.items():
        left = began + _PATIENCE * source.seconds - time.monotonic()
        thread.join(max(left, 0) if is_hurried else None)
        if thread.is_alive():
            source.fail("it did not answer in time")
        _last_asked[source.folder] = began, source.fault
    if bugs and not is_hurried:
        raise bugs[0]
