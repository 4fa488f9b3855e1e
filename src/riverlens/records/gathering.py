"""Open a study's files, once each, and take every series' archive and live feed from them.

A feed is a short run of telemetry, which carries a series on from where its archive ends.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.records.bundle import Note
from riverlens.records.fetching import UrlSource, fetch_all
from riverlens.records.forecasts.kept_issues import (
    EVERY_ISSUE,
    FOR_A_FORECAST,
    FOR_A_REPLAY,
    kept_issues,
)
from riverlens.records.forecasts.reading import Issues, join_outlooks, outlook_rows
from riverlens.records.formats import read_table
from riverlens.records.formats.sources import newer_files, series_files
from riverlens.records.frames import as_table
from riverlens.records.lenient import LenientReader, Part
from riverlens.records.outlook import Outlook
from riverlens.records.request import Request
from riverlens.records.series.converting import naming_series, unit_in_file
from riverlens.records.series.extracting import extract
from riverlens.records.series.joining import join
from riverlens.records.series.readings import Readings
from riverlens.records.series.resampling import TimeGrid, resample
from riverlens.records.tables.columns import matching_columns, select
from riverlens.records.tables.table import Table
from riverlens.records.times.time_columns import find_time_columns
from riverlens.records.units import convert, standard_spelling
from riverlens.study import Study
from riverlens.study.series import LayoutSettings

Reader = Callable[[Table, Request], Part]

_OPENING_SETTINGS = (*LayoutSettings.model_fields, "point", "outline")


@dataclass
class Gathered:
    """What the files hold of one series. A mean of others has nothing.

    A weather forecast has `issues` in place of an archive and a feed. They make its `outlook`,
    which comes with its unit.
    """

    archive: Readings | None = None
    feed: Readings | None = None
    issues: Sequence[Issues] = ()
    outlook: tuple[Outlook, str] | None = None
    is_fed: bool = False  # Whether a feed was looked for, to go on where the archive ends.
    feed_fault: str = ""
    unread: InputError | None = None  # Why a forecast goes without the archive.

    @property
    def readings(self) -> list[Readings]:
        """The archive and the feed, as far as there are any."""
        return list(filter(None, (self.archive, self.feed)))

    def with_issues(self, parts: Sequence[Issues], request: Request) -> Self:
        issues = [*self.issues, *parts]
        return replace(self, issues=issues, outlook=join_outlooks(issues, request))


class StudyFiles:
    """The study's files, or their namesakes in a folder."""

    def __init__(self, study: Study, folder: Path | None, live: bool) -> None:
        layouts = [*study.series.values(), *(s.live for s in study.series.values() if live)]
        patterns = [path for layout in layouts if layout for path in layout.file]
        if folder and not newer_files(patterns, folder):
            names = ", ".join(dict.fromkeys(path.name for path in patterns))
            raise InputError(f"{folder} holds none of the study's files. It needs one of: {names}.")
        self._folder = folder
        self._users = Counter(patterns)
        self._is_live = live
        self._sources = dict[Path, UrlSource]()
        self._tables: dict[object, Table] = {}
        self._depends_on: dict[Path, tuple[str, ...]] = {}

    def _table(self, path: Path, request: Request) -> Table:
        def key() -> tuple:
            names = (*_OPENING_SETTINGS, *self._depends_on.get(path, ()))
            return path, repr([getattr(request.settings, name) for name in names])

        if key() not in self._tables:
            table = read_table(path, request)
            self._depends_on[path] = table.depends_on
            self._tables[key()] = table
        return self._tables[key()]

    def fetch(self, wanted: Iterable[tuple[Request, Readings | None]]) -> None:
        """Bring the stores of the series with a url up to date, each after any archive."""
        for request, archive in wanted:
            if request.settings.url:
                after = int(archive.instants[-1]) if archive and len(archive.instants) else None
                source = UrlSource(request, after)
                self._sources.setdefault(source.folder, source).share_with(source)
        fetch_all(
            [source for source in self._sources.values() if not source.is_asked], self._is_live
        )

    def _openers(
        self, request: Request, lenient: LenientReader | None
    ) -> list[Callable[[], Table]]:
        if not request.settings.url:
            patterns = request.settings.file
            request.shares_file = any(self._users[pattern] > 1 for pattern in patterns)
            paths = series_files(request.name, patterns, self._folder)
            return [partial(self._table, path, request) for path in paths]
        source = self._sources[UrlSource(request).folder]
        request.shares_file = len(source.users) > 1
        if source.fault:
            if not (lenient and source.layouts):
                raise InputError(source.fault)
            lenient.faults.append(source.fault)
        return [partial(source.table, layout) for layout in source.layouts]

    def parts(
        self, read: Reader[Part], request: Request, lenient: LenientReader | None
    ) -> list[Part]:
        """What each of a series' files holds. With `lenient`, one bad file spares the others."""
        parts = []
        errors = list[InputError]()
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

    def fetch_feed_urls(
        self, archives: Iterable[tuple[Request, Gathered]], until_is_now: bool
    ) -> None:
        """Each feed from where its archive ends. A replay within the archive needs none."""
        self.fetch(
            (live_request(request), found.archive)
            for request, found in archives
            if request.settings.live
            and (until_is_now or not (found.archive and found.archive.goes_on))
        )


class SharedSeries:
    """One look at the files of `whole`, for studies that each take some of its series.

    A series that cannot be read fails only the studies that ask for it.
    """

    def __init__(self, whole: Study, folder: str | Path | None = None, *, live: bool) -> None:
        self._files = StudyFiles(whole, Path(folder) if folder is not None else None, live)
        self._live = live
        self._unfetched = dict(whole.series)
        self._read: dict[tuple, tuple[Gathered | InputError, list[Note], list[str]]] = {}

    def gather(
        self,
        study: Study,
        requests: dict[str, Request],
        given: Mapping[str, pd.Series],
        lenient: LenientReader,
        units: Mapping[str, str],
    ) -> dict[str, Gathered]:
        """Each series' archive and, if live, its feed. Its notes go to its request."""
        self._fetch(requests, given, lenient.until_is_now)
        found = {}
        for name, request in requests.items():
            _refuse_misuse(study, request, name in given)
            key = name, request.until, request.step, lenient.until_is_now
            if key not in self._read:
                fresh = replace(request, notes=[])
                reader = LenientReader(lenient.until_is_now)
                read = self._series(fresh, given.get(name), reader, units.get(name, ""))
                self._read[key] = read, fresh.notes, reader.faults
            read, notes, faults = self._read[key]
            if isinstance(read, InputError):
                raise deepcopy(read)
            found[name] = read
            request.notes += notes
            lenient.faults += faults
        return found

    def _fetch(
        self, requests: dict[str, Request], given: Mapping[str, pd.Series], until_is_now: bool
    ) -> None:
        """Ask all urls side by side, so that the waits for dead ones do not add up."""
        like = max(requests.values(), key=lambda request: request.until or 0)
        every = [replace(like, name=n, settings=s, notes=[]) for n, s in self._unfetched.items()]
        self._unfetched = {}
        self._files.fetch((r, None) for r in (*every, *requests.values()) if r.name not in given)
        if not self._live:
            return
        with suppress(InputError):  # It is raised again for the study that asks.
            lenient = LenientReader(until_is_now)
            fed = (r for r in every if r.settings.live and r.settings.live.url)
            archives = [(r, self._archive(r, given.get(r.name), lenient, "")) for r in fed]
            self._files.fetch_feed_urls(archives, until_is_now)

    def _series(
        self, request: Request, given: pd.Series | None, lenient: LenientReader, unit: str
    ) -> Gathered | InputError:
        try:
            found = self._archive(request, given, lenient if self._live else None, unit)
        except InputError as error:
            return error
        return with_feed(found, request, self._files, lenient) if self._live else found

    def _archive(
        self, request: Request, given: pd.Series | None, lenient: LenientReader | None, unit: str
    ) -> Gathered:
        """With `lenient`, a series whose files cannot be read is a dead gauge in that `unit`."""
        read = lenient.extract if lenient else extract
        if given is not None:
            return Gathered(read(*as_table(given, request)))
        if not request.settings.has_source:
            return Gathered()
        try:
            if request.settings.issue_column is not None:
                rows = partial(lenient.read, outlook_rows) if lenient else outlook_rows
                return Gathered().with_issues(self._files.parts(rows, request, lenient), request)
            joining = partial(join, self._files.parts(read, request, lenient))
            return Gathered(lenient.revising(joining, request) if lenient else joining(request))
        except InputError as error:
            if lenient is None:
                raise
            lenient.faults.append(_unread_words(error))
            return replace(_nothing(request, unit), unread=error)


def _refuse_misuse(study: Study, request: Request, is_given: bool) -> None:
    name = request.name
    settings = request.settings
    is_forecast = settings.issue_column is not None
    if is_forecast and name == study.target.series:
        raise InputError(f"[series.{name}] is the target, so it is observed. Remove issue_column.")
    if is_forecast and is_given:
        raise InputError(f'data has "{name}", a weather forecast, which is only read from files.')
    if settings.known_ahead and name == study.target.series:
        raise InputError(f"[series.{name}] is the target. Remove known_ahead.")
    if not (is_given or settings.has_source or settings.mean_of):
        raise request.refusal(f'{study.source}: "{name}" has no readings.', 'file = "FILE"')


def _nothing(request: Request, unit: str) -> Gathered:
    settings = request.settings
    usual = "mm" if settings.kind == "rain" else settings.convert_to or settings.unit or ""
    unit = standard_spelling(unit or usual)
    none = np.empty(0, np.int64)
    if settings.issue_column is None:
        return Gathered(Readings("", none, np.empty(0), none, none, unit))
    rows = pd.DataFrame(dict.fromkeys(("issued", "member", "valid", "span"), none))
    return Gathered().with_issues([(rows.assign(value=np.empty(0)), unit)], request)


def with_feed(
    found: Gathered, request: Request, files: StudyFiles, lenient: LenientReader
) -> Gathered:
    """A feed that cannot be read at all is a dead gauge, and must not stop a forecast."""
    if not request.settings.live:
        return found
    files.fetch_feed_urls([(request, found)], lenient.until_is_now)
    feed = live_request(request)
    table = f"[series.{request.name}"
    found = replace(found, is_fed=True)
    try:
        if found.archive is None:
            rows = partial(read_feed, partial(lenient.read, outlook_rows), request)
            return found.with_issues(files.parts(rows, feed, lenient), request)
        if found.archive.goes_on and not lenient.until_is_now:
            return found
        # What an archive says of the future cannot stand in for a feed.
        found.archive = replace(found.archive, goes_on=False)
        parts = files.parts(partial(read_feed, lenient.extract, request), feed, lenient)
        readings = lenient.revising(partial(join, parts), feed)
        if readings.goes_on and lenient.until_is_now:
            # Cut at the wall clock, its old readings would pass for new ones.
            raise InputError(
                f"{readings.source} has readings stamped in the future. Check timezone in "
                f"{table}], and this computer's clock."
            )
        found.feed = in_unit_of(found.archive, readings, request)
    except InputError as error:
        found.feed_fault = str(error).replace(f"{table}]", f"{table}.live]")
    return found


def with_kept_issues(
    found: Gathered, request: Request, study: Study, lenient: LenientReader | None
) -> Gathered:
    """A weather forecast with those of its issues that only the log still has."""
    if not (study.duty.log and found.outlook):
        return found
    newest = EVERY_ISSUE
    if lenient:
        newest = FOR_A_FORECAST if lenient.until_is_now or request.until is None else FOR_A_REPLAY
    try:
        kept = kept_issues(study.duty.log, study.title, request.name, request.until, newest)
        kept = [(rows[~rows.issued.isin(found.outlook[0].issued)], unit) for rows, unit in kept]
        return found.with_issues(kept, request) if any(len(rows) for rows, _ in kept) else found
    except InputError as error:
        if lenient is None:
            raise
        lenient.faults.append(_unread_words(error))
        return found


def _unread_words(error: InputError) -> str:
    return f"a file could not be read: {str(error).rstrip('.')}"


def live_request(request: Request) -> Request:
    """The series' request, with its feed's layout in place of its archive's."""
    feed = request.settings.as_live()
    return replace(request, settings=feed, usual_time_format=request.settings.time_format)


def read_feed(
    read: Callable[[Table, Request], Part], archive: Request, table: Table, feed: Request
) -> Part:
    """What the feed leaves unsaid of its column, unit or dates is taken to be the archive's."""
    usual = archive.settings
    if (
        feed.settings.column is None
        and isinstance(usual.column, str)
        and matching_columns(table, usual.column)
    ):
        feed = feed.with_settings(column=usual.column)
    if feed.settings.unit is None and not _states_unit(table, feed):
        feed = feed.with_settings(unit=usual.unit)
    try:
        return read(table, feed)
    except InputError:
        # A few days of dates rarely settle whether the day or the month comes first.
        if usual.time_format and not feed.settings.time_format:
            with suppress(InputError):
                return read(table, feed.with_settings(time_format=usual.time_format))
        raise


def _states_unit(table: Table, request: Request) -> bool:
    try:
        positions, column = select(table, find_time_columns(table, request), request)
        return bool(unit_in_file(table, column, positions, request))
    except InputError:
        return False


def in_unit_of(archive: Readings, feed: Readings, request: Request) -> Readings:
    if not (archive.unit and feed.unit):
        return feed
    with naming_series(request.name):
        values = convert(feed.values, feed.unit, archive.unit, request.settings.area)
    return replace(feed, values=values, unit=archive.unit)


def carried_on(
    values: np.ndarray, archive: Readings, feed: Readings | None, grid: TimeGrid, request: Request
) -> np.ndarray:
    """The archive's values up to its last reading, and then the feed's, or none at all.

    So a feed never changes a hindcast, and an old log of tips does not go on saying "dry".
    """
    if archive.goes_on:
        return values
    ends = grid.times
    last = archive.instants[-1] if len(archive.instants) else -np.inf
    later = np.full(grid.count, np.nan) if feed is None else resample(feed, grid, request)
    # The step in which the archive stops may be whole only in the feed.
    is_feeds = (ends - grid.step >= last) | ((ends > last) & ~np.isnan(later))
    return np.where(is_feeds, later, values)
