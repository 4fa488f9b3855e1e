"""Every forecast of a past span, as it would have been issued, for the review after a flood."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from riverlens.api import load_for_duty
from riverlens.basin.forecasting import BasinRecords, SiteRun
from riverlens.basin.result import BasinRun
from riverlens.clock import ZERO, duration_words
from riverlens.errors import InputError, NoForecastError
from riverlens.issuing import Forecast, NoForecast
from riverlens.issuing.replay import SiteReplay
from riverlens.quality import LONGEST_FAULT
from riverlens.records import Records
from riverlens.storage.migrations import with_limits
from riverlens.workflow.display import Reported
from riverlens.workflow.result import Names, NewData, Run, Time

if TYPE_CHECKING:
    from riverlens.report.page import Page

MOST_FORECASTS = 20_000
_ONE_RIVER = ""

Read = dict[str, Records | InputError]


@dataclass(frozen=True, repr=False, eq=False)
class Replay(Reported):
    """What `replay` gives. `sites` has each site's by id, or one river's under the empty id."""

    title: str
    sites: dict[str, SiteReplay]

    def __repr__(self) -> str:
        return "\n".join(f"- {finding}" for finding in self.findings())

    def findings(self) -> list[str]:
        """The page's main findings, in words."""
        from riverlens.report.replay import replay_findings

        return replay_findings(self.sites)

    def to_frame(self) -> pd.DataFrame:
        """A row for each issue time and lead, as `--format csv` gives it."""
        return self._joined({key: site.to_frame() for key, site in self.sites.items()})

    @property
    def crossings(self) -> pd.DataFrame:
        """Each hit, miss and false alarm of each warning level, with the hours gained."""
        return self._joined({key: site.crossings for key, site in self.sites.items()})

    def _joined(self, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
        if _ONE_RIVER in tables:
            return tables[_ONE_RIVER]
        parts = [table.assign(site=site) for site, table in tables.items()]
        return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)

    def _page(self) -> "Page":
        from riverlens.report.replay import replay_page

        return replay_page(self.title, self.sites)

    def _repr_html_(self) -> str:
        return self._shown._repr_html_()


def replay(
    run: Run | BasinRun | str | Path,
    start: Time,
    end: Time,
    *,
    data: NewData = None,
    ignore: Names = (),
) -> Replay:
    """Issue a forecast at every step of a past span, with the messages that would have followed.

    Parameters
    ----------
    run
        A run of one river or of a basin, or its folder.
    start, end
        The first and the last issue time. Bare dates are whole days.
    data, ignore
        As for `Run.forecast`.

    Returns
    -------
    Replay
        With `to_frame()`, `crossings`, and the page of `report()`. Nothing is logged or sent.
    """
    replayer = _Replayer(
        load_for_duty(Path(run)) if isinstance(run, str | Path) else run, data, ignore
    )
    times = replayer.issue_times(start, end)
    runs = replayer.runs.values()
    horizon = max(max(site.study.target.leads, default=ZERO) for site in runs)
    delay = max(site.feature_set.target_gauge.latency for site in runs)
    latest = replayer.read(times[-1] + horizon + delay + replayer.clock.step, times[0])
    if not any(isinstance(records, Records) for records in latest.values()):
        raise next(error for error in latest.values() if isinstance(error, InputError))
    replayer.learn_limits(latest, times[0])
    issued = [replayer.issue(time, read) for time, read in _reads(replayer, times, latest)][::-1]
    sites = {}
    for site, last in issued[-1].items():
        notices = {at[site].issue_time: replace(at[site], is_current=False) for at in issued}
        observed = _observed(replayer.runs.get(site), latest.get(site), last, times[0])
        sites[site] = SiteReplay(tuple(notices.values()), observed)
    if not any(site.forecasts for site in sites.values()):
        raise NoForecastError(f"none could be issued in that span. Its last: {last.reason}")  # type: ignore[union-attr]
    return Replay(replayer.run.study.title, sites)


class _Replayer:
    """One river, one site of a basin or a whole basin, with reading and issuing kept apart."""

    def __init__(self, run: Run | BasinRun, data: NewData, ignore: Names) -> None:
        if not isinstance(run, Run | BasinRun):
            raise InputError("A replay takes the run of one river or of a basin. Give one.")
        self.run = run
        self._data = data
        self._ignore = ignore if isinstance(ignore, str) else tuple(ignore)
        self.runs: Mapping[str, Run] = (
            run.sound_runs() if isinstance(run, BasinRun) else {_ONE_RIVER: run}
        )
        self._leader = min(self.runs.values(), key=lambda site: site.clock.step)
        self.clock = self._leader.clock

    def issue_times(self, start: Time, end: Time) -> pd.DatetimeIndex:
        clock = self.clock
        anchor = self._leader.record_end
        first, last = clock.first_instant(start), clock.instant(end)
        steps = range(-((anchor - first) // clock.step), (last - anchor) // clock.step + 1)
        span = f"{clock.words(first)} to {clock.words(last)}"
        if not steps:
            raise InputError(
                f"No step of {duration_words(clock.step)} lies in the span from {span}. "
                "Give an end that is later than the start."
            )
        if (count := len(steps) * len(self.runs)) > MOST_FORECASTS:
            raise InputError(
                f"From {span} there are {count:,} forecasts, and the limit is {MOST_FORECASTS:,}. "
                "Give a shorter span. The run's hindcast has all of its test period."
            )
        return anchor + pd.TimedeltaIndex([step * clock.step for step in steps])

    def read(self, until: pd.Timestamp, since: pd.Timestamp) -> Read:
        """Records enough for every issue time between two instants."""
        return {
            site: replace(read, screenings={}) if isinstance(read, Records) else read
            for site, read in self._read(until, since).items()
        }

    def _read(self, until: pd.Timestamp, since: pd.Timestamp) -> Read:
        run = self.run
        at = self.clock.label(until)
        if isinstance(run, BasinRun):
            return run.read(at, data=self._data).sites
        if isinstance(run, SiteRun):
            sites = run.network.read(at, self._data, run.network.down_to(run.id)).sites
            return sites | {_ONE_RIVER: sites[run.id]}
        return {_ONE_RIVER: run.read(at, None, self._data, span=until - since)}

    def learn_limits(self, read: Read, start: pd.Timestamp) -> None:
        """Give a run that was saved without quality control's limits those from before the span."""
        run = self.run
        records = read.get(_ONE_RIVER)
        if isinstance(run, Run) and isinstance(records, Records) and not run.feature_set.limits:
            before = replace(
                records, values=records.values.loc[: max(start, records.values.index[0])]
            )
            self.run = replace(run, feature_set=with_limits(run, before))
            self.runs = {_ONE_RIVER: self.run}

    def issue(self, time: pd.Timestamp, read: Read) -> Mapping[str, Forecast | NoForecast]:
        run = self.run
        at = self.clock.label(time)
        if isinstance(run, BasinRun):
            return run.forecast(at, data=BasinRecords(read, None), ignore=self._ignore)
        try:
            if isinstance(records := read[_ONE_RIVER], InputError):
                raise NoForecastError(str(records))
            data = BasinRecords(read, None) if isinstance(run, SiteRun) else records
            return {_ONE_RIVER: run.forecast(at, data=data, ignore=self._ignore)}
        except NoForecastError as error:
            return {_ONE_RIVER: run.no_forecast(str(error), at)}


def _reads(
    replayer: _Replayer, times: pd.DatetimeIndex, read: Read
) -> Iterator[tuple[pd.Timestamp, Read]]:
    """From the last time back, the records without a word of what was read later.

    A value never depends on a later one, but a note on bad readings sums up all that was read. So
    the files are read again only where a note, or a fault in a file, has grown since the time.
    """
    faults = _faults(read)
    at_start = _faults(_read_or_why(replayer, times[0], times[0])) if faults else faults
    for time in times[::-1]:
        known = _known_at(replayer, read, time)
        if known is None or _faults(read) != at_start:
            known = read = _read_or_why(replayer, time, times[0])
        yield time, known


def _read_or_why(replayer: _Replayer, until: pd.Timestamp, since: pd.Timestamp) -> Read:
    try:
        return replayer.read(until, since)
    except InputError as error:
        return {_ONE_RIVER: error}


def _faults(read: Read) -> set[str]:
    return {f for site in read.values() if isinstance(site, Records) for f in site.file_faults}


def _known_at(replayer: _Replayer, read: Read, time: pd.Timestamp) -> Read | None:
    """The records with the notes up to a time, or None if a note spans that time."""
    known = dict(read)
    series = replayer.run.study.every_series
    is_basin = isinstance(replayer.run, BasinRun | SiteRun)
    for site, records in read.items():
        if isinstance(records, InputError):
            continue
        if is_basin and records.details:  # Only the frames of one issue time were read.
            return None
        notes = []
        for note in records.notes:
            arrived = time - (series[note.series].latency if note.series in series else ZERO)
            if note.first is None or note.last is None or note.last <= arrived:
                notes.append(note)
            elif note.first <= arrived and note.action != "info":
                return None
        known[site] = replace(records, notes=tuple(notes))
    return known


def _observed(
    run: Run | None,
    records: Records | InputError | None,
    notice: Forecast | NoForecast,
    start: pd.Timestamp,
) -> pd.Series:
    """The river as it is known with hindsight, from well before the span."""
    if run is None or not isinstance(records, Records):
        return pd.Series([], pd.DatetimeIndex([], tz=notice.clock.zone), float)
    recent = records.values.loc[start - run.feature_set.history(run.clock) - LONGEST_FAULT :]
    screened = run.feature_set.screen(recent if len(recent) else records.values, run.clock)
    return screened.values[notice.target.name]
