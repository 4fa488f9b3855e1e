"""Series that several studies have in common, each of which is read once."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from riverlens.errors import InputError
from riverlens.records.bundle import Note
from riverlens.records.gathering import Gathered, StudyFiles, add_feeds, fetch_feeds, gather
from riverlens.records.lenient import LenientReader
from riverlens.records.request import Request
from riverlens.study import Study


class _Read(NamedTuple):
    found: Gathered
    notes: list[Note]
    faults: list[str]


class SharedSeries:
    """One look at the files of `whole`, for studies that each take some of its series.

    A series that cannot be read fails only the studies that ask for it.
    """

    def __init__(self, whole: Study, folder: str | Path | None = None, *, live: bool) -> None:
        self._files = StudyFiles(whole, None if folder is None else Path(folder), live)
        self._live, self._unfetched = live, dict(whole.series)
        self._read: dict[tuple, _Read | InputError] = {}

    def gather(
        self,
        study: Study,
        requests: dict[str, Request],
        given: dict[str, pd.Series],
        lenient: LenientReader,
        units: Mapping[str, str],
    ) -> Gathered:
        """Each series' archive and, if live, its feed. Its notes go to its request."""
        self._fetch(study, requests, given, lenient.until_is_now)
        whole = Gathered(is_live=self._live)
        for name, request in requests.items():
            key = name, request.until, request.step, lenient.until_is_now
            if key not in self._read:
                self._read[key] = self._one(study, request, given, lenient.until_is_now, units)
            if isinstance(read := self._read[key], InputError):
                raise deepcopy(read)
            request.notes += read.notes
            lenient.faults += read.faults
            for field, by_series in vars(read.found).items():
                if isinstance(by_series, dict):
                    getattr(whole, field).update(by_series)
        return whole

    def _fetch(
        self,
        study: Study,
        requests: dict[str, Request],
        given: dict[str, pd.Series],
        until_is_now: bool,
    ) -> None:
        """Ask all urls side by side, so that the waits for dead ones do not add up."""
        like = max(requests.values(), key=lambda request: request.until or 0)
        every = {n: replace(like, name=n, settings=s, notes=[]) for n, s in self._unfetched.items()}
        self._unfetched, lenient = {}, LenientReader(until_is_now)
        self._files.fetch((one for name, one in every.items() if name not in given), {})
        fed = {n: one for n, one in every.items() if one.settings.live and one.settings.live.url}
        if self._live and fed:
            with suppress(InputError):  # It is raised again for the study that asks.
                archives = gather(study, fed, given, self._files, lenient, {})
                fetch_feeds(archives, fed, self._files, lenient)

    def _one(
        self,
        study: Study,
        request: Request,
        given: dict[str, pd.Series],
        until_is_now: bool,
        units: Mapping[str, str],
    ) -> _Read | InputError:
        own, lenient = {request.name: replace(request, notes=[])}, LenientReader(until_is_now)
        try:
            found = gather(study, own, given, self._files, lenient if self._live else None, units)
        except InputError as error:
            return error
        if self._live:
            add_feeds(found, own, self._files, lenient)
        return _Read(found, own[request.name].notes, lenient.faults)
