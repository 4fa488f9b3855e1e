"""Open a study's files, once each, and take every series' readings from them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.records.fetching import Source, fetch_all
from riverlens.records.formats import read_table
from riverlens.records.kept_issues import EVERY_ISSUE, FOR_A_FORECAST, FOR_A_REPLAY, kept_issues
from riverlens.records.lenient import LenientReader
from riverlens.records.live import Part, in_unit_of, live_request, read_feed
from riverlens.records.objects import as_table
from riverlens.records.outlook import Outlook
from riverlens.records.outlook_reading import join_outlooks, outlook_rows
from riverlens.records.readings import Readings
from riverlens.records.request import Request
from riverlens.records.series.extracting import extract
from riverlens.records.series.joining import join
from riverlens.records.sources import newer_files, series_files
from riverlens.records.table import Table
from riverlens.records.units import standard_spelling
from riverlens.study import Study
from riverlens.study.series import LayoutSettings

Reader = Callable[[Table, Request], Part]

_OPENING_SETTINGS = (*LayoutSettings.model_fields, "point", "outline")


@dataclass
class Gathered:
    """`readings` has each observed series that is not a mean of others. `outlooks` have units."""

    readings: dict[str, Readings] = field(default_factory=dict)
    feeds: dict[str, Readings] = field(default_factory=dict)
    outlooks: dict[str, tuple[Outlook, str]] = field(default_factory=dict)
    feed_faults: dict[str, str] = field(default_factory=dict)
    outlook_parts: dict[str, list[tuple[pd.DataFrame, str]]] = field(default_factory=dict)
    unread: dict[str, InputError] = field(default_factory=dict)
    is_live: bool = False

    def add_outlook(self, parts: list[tuple[pd.DataFrame, str]], request: Request) -> None:
        self.outlooks[request.name] = join_outlooks(parts, request)
        self.outlook_parts[request.name] = parts


class StudyFiles:
    """The study's files, or their namesakes in a folder."""

    def __init__(self, study: Study, folder: Path | None, live: bool) -> None:
        layouts = [*study.series.values(), *(s.live for s in study.series.values() if live)]
        patterns = [path for layout in layouts if layout for path in layout.file]
        if folder and not newer_files(patterns, folder):
            names = ", ".join(dict.fromkeys(path.name for path in patterns))
            raise InputError(f"{folder} holds none of the study's files. It needs one of: {names}.")
        self._folder, self._users = folder, Counter(patterns)
        self._is_live, self._sources = live, dict[Path, Source]()
        self._tables: dict[object, Table] = {}
        self._depends_on: dict[Path, tuple[str, ...]] = {}

    def paths(self, request: Request) -> list[Path]:
        patterns = request.settings.file
        request.shares_file = any(self._users[pattern] > 1 for pattern in patterns)
        return series_files(request.name, patterns, self._folder)

    def table(self, path: Path, request: Request) -> Table:
        def key() -> tuple:
            names = (*_OPENING_SETTINGS, *self._depends_on.get(path, ()))
            return path, repr([getattr(request.settings, name) for name in names])

        if key() not in self._tables:
            table = read_table(path, request)
            self._depends_on[path] = table.depends_on
            self._tables[key()] = table
        return self._tables[key()]

    def fetch(self, requests: Iterable[Request], after: Mapping[str, int]) -> None:
        """Bring the stores of those with a url up to date. `after` has where feeds begin."""
        for request in (request for request in requests if request.settings.url):
            source = Source(request, after.get(request.name))
            self._sources.setdefault(source.folder, source).share_with(source)
        fetch_all([one for one in self._sources.values() if not one.is_asked], self._is_live)

    def _openers(
        self, request: Request, lenient: LenientReader | None
    ) -> list[Callable[[], Table]]:
        if not request.settings.url:
            return [partial(self.table, path, request) for path in self.paths(request)]
        source = self._sources[Source(request).folder]
        request.shares_file = len(source.users) > 1
        if source.fault and not (lenient and source.layouts):
            raise InputError(source.fault)
        if source.fault and lenient:
            lenient.faults.append(source.fault)
        return [partial(source.table, layout) for layout in source.layouts]

    def parts(
        self, read: Reader[Part], request: Request, lenient: LenientReader | None
    ) -> list[Part]:
        """What each of a series' files holds. With `lenient`, one bad file spares the others."""
        parts, errors = [], list[InputError]()
        for table in self._openers(request, lenient):
            try:
                parts.append(read(table(), request))
                if request.settings.url:  # What a service once answered amiss is no fault now.
                    errors.clear()
            except InputError as error:
                if lenient is None and not request.settings.url:
                    raise
                errors.append(error)
        if errors and not (parts and lenient):
            raise errors[0]
        if lenient:
            lenient.faults += map(_unread_words, errors)
        return parts

    def feed(self, read: Reader[Part], archive: Request, lenient: LenientReader) -> list[Part]:
        def read_one(table: Table, feed: Request) -> Part:
            return read_feed(read, table, feed, archive)

        return self.parts(read_one, live_request(archive), lenient)


def gather(
    study: Study,
    requests: dict[str, Request],
    given: dict[str, pd.Series],
    files: StudyFiles,
    lenient: LenientReader | None,
    units: Mapping[str, str],
) -> Gathered:
    """Each series' archive. With `lenient`, one that cannot be read is a dead gauge in `units`."""
    found = Gathered()
    read = lenient.extract if lenient else extract
    files.fetch((request for name, request in requests.items() if name not in given), {})
    for name, request in requests.items():
        settings = request.settings
        if settings.issue_column is not None:
            _refuse_as_outlook(study, name, given)
        if settings.known_ahead and name == study.target.series:
            raise InputError(f"[series.{name}] is the target. Remove known_ahead.")
        if name in given:
            found.readings[name] = read(*as_table(given[name], request))
        elif settings.has_source:
            try:
                _add_archive(found, request, files, lenient)
            except InputError as error:
                if lenient is None:
                    raise
                found.unread[name] = error
                lenient.faults.append(_unread_words(error))
                _add_nothing(found, request, units.get(name, ""))
        elif not settings.mean_of:
            raise request.refusal(f'{study.source}: "{name}" has no readings.', 'file = "FILE"')
    return found


def _add_archive(
    found: Gathered, request: Request, files: StudyFiles, lenient: LenientReader | None
) -> None:
    if request.settings.issue_column is not None:
        read = partial(lenient.read, outlook_rows) if lenient else outlook_rows
        found.add_outlook(files.parts(read, request, lenient), request)
    elif lenient:
        parts = files.parts(lenient.extract, request, lenient)
        found.readings[request.name] = lenient.revising(partial(join, parts), request)
    else:
        found.readings[request.name] = join(files.parts(extract, request, None), request)


def _add_nothing(found: Gathered, request: Request, unit: str) -> None:
    settings, none = request.settings, np.empty(0, np.int64)
    unit = unit or ("mm" if settings.kind == "rain" else settings.convert_to or settings.unit or "")
    unit = standard_spelling(unit)
    if settings.issue_column is None:
        found.readings[request.name] = Readings("", none, np.empty(0), none, none, unit)
    else:
        rows = pd.DataFrame(dict.fromkeys(("issued", "member", "valid", "span"), none))
        found.add_outlook([(rows.assign(value=np.empty(0)), unit)], request)


def _unread_words(error: InputError) -> str:
    return f"a file could not be read: {str(error).rstrip('.')}"


def fetch_feeds(
    found: Gathered, requests: dict[str, Request], files: StudyFiles, lenient: LenientReader
) -> None:
    """Each from where its archive ends. A replay within the archive needs none."""
    ends = {name: int(r.instants[-1]) for name, r in found.readings.items() if len(r.instants)}
    replayed = {n for n, r in found.readings.items() if r.goes_on and not lenient.until_is_now}
    fed = (one for name, one in requests.items() if one.settings.live and name not in replayed)
    files.fetch(map(live_request, fed), ends)


def add_feeds(
    found: Gathered, requests: dict[str, Request], files: StudyFiles, lenient: LenientReader
) -> None:
    """A feed that cannot be read at all is a dead gauge, and must not stop a forecast."""
    found.is_live = True
    fetch_feeds(found, requests, files, lenient)
    for name, request in requests.items():
        try:
            if request.settings.live:
                _add_feed(found, request, files, lenient)
        except InputError as error:
            found.feed_faults[name] = str(error).replace(
                f"[series.{name}]", f"[series.{name}.live]"
            )


def _add_feed(found: Gathered, request: Request, files: StudyFiles, lenient: LenientReader) -> None:
    if (name := request.name) in found.outlooks:
        issues = files.feed(partial(lenient.read, outlook_rows), request, lenient)
        found.add_outlook(found.outlook_parts[name] + issues, request)
        return
    if lenient.until_is_now:  # What an archive says of the future cannot stand in for a feed.
        found.readings[name] = replace(found.readings[name], goes_on=False)
    if found.readings[name].goes_on:
        return
    parts = files.feed(lenient.extract, request, lenient)
    feed = lenient.revising(partial(join, parts), live_request(request))
    if feed.goes_on and lenient.until_is_now:
        # Cut at the wall clock, its old readings would pass for new ones.
        raise InputError(
            f"{feed.source} has readings stamped in the future. Check timezone in "
            f"[series.{name}], and this computer's clock."
        )
    found.feeds[name] = in_unit_of(found.readings[name], feed, request)


def with_kept_issues(
    found: Gathered, requests: dict[str, Request], study: Study, lenient: LenientReader | None
) -> Gathered:
    """With those issues of weather forecasts that only the log still has."""
    if (log := study.duty.log) is None:
        return found
    found = replace(found, outlooks=dict(found.outlooks), outlook_parts=dict(found.outlook_parts))
    for name, (outlook, _) in found.outlooks.items():
        request = requests[name]
        newest = EVERY_ISSUE
        if lenient:
            is_now = lenient.until_is_now or request.until is None
            newest = FOR_A_FORECAST if is_now else FOR_A_REPLAY
        try:
            kept = kept_issues(log, study.title, name, request.until, newest)
            kept = [(rows[~rows.issued.isin(outlook.issued)], unit) for rows, unit in kept]
            if any(len(rows) for rows, _ in kept):
                found.add_outlook(found.outlook_parts[name] + kept, request)
        except InputError as error:
            if lenient is None:
                raise
            lenient.faults.append(_unread_words(error))
    return found


def _refuse_as_outlook(study: Study, name: str, given: dict[str, pd.Series]) -> None:
    if name == study.target.series:
        raise InputError(f"[series.{name}] is the target, so it is observed. Remove issue_column.")
    if name in given:
        raise InputError(f'data has "{name}", a weather forecast, which is only read from files.')
