"""Open a study's files, once each, and take every series' readings from them."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from riverlens.errors import InputError
from riverlens.records.formats import read_table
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
from riverlens.study import Study

_OPENING_SETTINGS = ("format", "member", "sheet", "encoding", "decimal", "point", "outline")


@dataclass
class Gathered:
    """`readings` has each observed series that is not a mean of others. `outlooks` have units."""

    readings: dict[str, Readings] = field(default_factory=dict)
    feeds: dict[str, Readings] = field(default_factory=dict)
    outlooks: dict[str, tuple[Outlook, str]] = field(default_factory=dict)
    feed_faults: dict[str, str] = field(default_factory=dict)
    outlook_parts: dict[str, list[tuple[pd.DataFrame, str]]] = field(default_factory=dict)
    is_live: bool = False

    @contextmanager
    def sparing(self, name: str) -> Iterator[None]:
        """A feed that is missing or half written is a dead gauge, and must not stop a forecast."""
        try:
            yield
        except InputError as error:
            self.feed_faults[name] = str(error).replace(f"[series.{name}]", f"[series.{name}.live]")


class StudyFiles:
    """The study's files, or their namesakes in a folder."""

    def __init__(self, study: Study, folder: Path | None, live: bool) -> None:
        layouts = [*study.series.values(), *(s.live for s in study.series.values() if live)]
        patterns = [path for layout in layouts if layout for path in layout.file]
        if folder and not newer_files(patterns, folder):
            names = ", ".join(dict.fromkeys(path.name for path in patterns))
            raise InputError(f"{folder} holds none of the study's files. It needs one of: {names}.")
        self._folder, self._users = folder, Counter(patterns)
        self._tables: dict[object, Table] = {}

    def tables(self, request: Request) -> Iterator[Table]:
        settings = request.settings
        request.shares_file = any(self._users[pattern] > 1 for pattern in settings.file)
        for path in series_files(request.name, settings.file, self._folder):
            key = (path, *(getattr(settings, setting) for setting in _OPENING_SETTINGS))
            if key not in self._tables:
                self._tables[key] = read_table(path, request)
            yield self._tables[key]

    def feed(self, read: Callable[[Table, Request], Part], archive: Request) -> list[Part]:
        feed = live_request(archive)
        return [read_feed(read, table, feed, archive) for table in self.tables(feed)]


def gather(
    study: Study, requests: dict[str, Request], given: dict[str, pd.Series], files: StudyFiles
) -> Gathered:
    """Each series' archive."""
    found = Gathered()
    for name, request in requests.items():
        settings = request.settings
        if settings.issue_column is not None:
            _refuse_as_outlook(study, name, given)
            parts = [outlook_rows(table, request) for table in files.tables(request)]
            found.outlooks[name] = join_outlooks(parts, request)
            found.outlook_parts[name] = parts
        elif name in given:
            found.readings[name] = extract(*as_table(given[name], request))
        elif settings.file:
            found.readings[name] = join(
                [extract(t, request) for t in files.tables(request)], request
            )
        elif not settings.mean_of:
            raise request.refusal(f'{study.source}: "{name}" has no readings.', 'file = "FILE"')
    return found


def add_feeds(
    found: Gathered, requests: dict[str, Request], files: StudyFiles, until_is_now: bool
) -> None:
    found.is_live = True
    for name, request in requests.items():
        if not request.settings.live:
            continue
        with found.sparing(name):
            if name in found.outlooks:
                parts = found.outlook_parts[name] + files.feed(outlook_rows, request)
                found.outlooks[name] = join_outlooks(parts, request)
            elif not found.readings[name].goes_on:
                feed = join(files.feed(extract, request), live_request(request))
                if feed.goes_on and until_is_now:
                    # Cut at the wall clock, its old readings would pass for new ones.
                    raise InputError(
                        f"{feed.source} has readings stamped in the future. Check timezone in "
                        f"[series.{name}], and this computer's clock."
                    )
                found.feeds[name] = in_unit_of(found.readings[name], feed, request)


def _refuse_as_outlook(study: Study, name: str, given: dict[str, pd.Series]) -> None:
    if name == study.target.series:
        raise InputError(f"[series.{name}] is the target, so it is observed. Remove issue_column.")
    if name in given:
        raise InputError(f'data has "{name}", a weather forecast, which is only read from files.')
