"""Keep runs loaded, and forecast again whenever their data, their settings or the time move on."""

import logging
import signal
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import pandas as pd

from riverlens.api import load_for_duty
from riverlens.basin.result import BasinRun
from riverlens.errors import InputError, NoForecastError
from riverlens.issuing import Forecast, NoForecast
from riverlens.messaging import deliver
from riverlens.radar.reading import study_files
from riverlens.records.fetching import asking_at_most
from riverlens.records.levels import across_rating
from riverlens.serving.pages import take_snapshot
from riverlens.serving.places import Place, Site
from riverlens.serving.snapshot import Job, Sample, Snapshot
from riverlens.storage.amendments import usual_log
from riverlens.storage.ledger import Ledger
from riverlens.storage.logbook import forecast_before, opened
from riverlens.storage.manifest import MANIFEST
from riverlens.storage.site_keys import ONE_RIVER, SiteKey, site_keys
from riverlens.workflow.publishing import Published, publish, recipients_of
from riverlens.workflow.result import Run

log = logging.getLogger(__name__)

_LOOK_SECONDS, _PLAY_SECONDS, _REFRESH_SECONDS, _RESEND_SECONDS = 0.5, 2, 60, 15
# The earlier forecasts that a page shows were issued these shares of the horizon before.
_EARLIER = (0.75, 0.5, 0.25)

Notices = Mapping[str, Forecast | NoForecast]


class Station:
    """One run folder, of a river or a basin. `log` is given in place of the run's own."""

    def __init__(self, folder: Path, log: Path | None) -> None:
        self.folder, self._log = folder, log
        self.run, self.fault = load_for_duty(folder), ""
        self._opened = self._settings_now()

    @property
    def log(self) -> Path:
        return self._log or self.run.study.duty.log or usual_log(self.folder)

    @property
    def runs(self) -> Mapping[str, Run]:
        """Without any site whose folder is damaged, which says so in place of its forecast."""
        if isinstance(self.run, BasinRun):
            return self.run.sound_runs()
        return {getattr(self.run, "id", self.folder.resolve().name): self.run}

    def _settings_now(self) -> list[object]:
        sites = self.folder.glob("sites/*/study.toml")
        return _stamps([self.folder / MANIFEST, *self.run.amendment.files, *sites])

    def fingerprint(self) -> list[object]:
        """Changes whenever a file that a forecast reads does."""
        study, paths = self.run.study, []
        with suppress(InputError):
            paths = study_files(study)
        return self._settings_now() + _stamps(filter(None, [*paths, study.duty.ignore_file]))

    def keep_current(self) -> None:
        """A run that was replaced or edited is opened again. If that fails, the old one stays."""
        try:
            if (settings := self._settings_now()) != self._opened:
                self.run, self._opened, self.fault = load_for_duty(self.folder), settings, ""
        except InputError as error:
            self.fault = f"The run could not be opened again, so the earlier one is used. {error}"

    def site(self, key: str) -> Site:
        site = Site(key)
        if own := self.run.study.sites.get(key):
            site = Site(key, own.place, self.run.study.links[key])
        with suppress(InputError, KeyError):
            run = self.runs[key]
            if (settings := run.study.series[run.study.target.series]).rating:
                return replace(
                    site, rating=across_rating(settings, run.feature_set.target_gauge.unit)
                )
        return site

    def keys(self) -> Mapping[str, SiteKey]:
        """How the log knows each site, by its id here."""
        keys = site_keys(self.run.study, self.run.amendment, self.log)
        return keys if isinstance(self.run, BasinRun) else dict.fromkeys(self.runs, keys[ONE_RIVER])

    def notices(self, at: pd.Timestamp | None) -> Notices:
        """Whatever goes wrong, each place says so in place of its forecast."""
        try:
            with asking_at_most(self.run.study.duty.poll):
                issued = self.run.forecast(at)
            return issued if isinstance(issued, Mapping) else dict.fromkeys(self.runs, issued)
        except (InputError, NoForecastError) as error:
            reason = str(error)
        except Exception as error:
            log.warning("The forecast of %s failed.", self.folder, exc_info=True)
            reason = f"riverlens failed ({type(error).__name__}: {error}). Please report it."
        lacking = self.run.no_forecast(reason, at)
        return lacking if isinstance(lacking, Mapping) else dict.fromkeys(self.runs, lacking)


def _stamps(paths: Iterable[Path]) -> list[object]:
    stamps: list[object] = []
    for path in dict.fromkeys(paths):
        with suppress(OSError):
            stamps.append((path, (found := path.stat()).st_mtime_ns, found.st_size))
    return stamps


class Watch:
    """All that is served. A past time is logged in `scratch`, and so sends no message."""

    def __init__(self, job: Job, scratch: Path) -> None:
        is_past = job.at is not None or job.plays
        self.stations = [
            Station(folder, scratch / f"{number}.db" if is_past else job.log)
            for number, folder in enumerate(dict.fromkeys(run.resolve() for run in job.runs))
        ]
        self.places: dict[str, Place] = {}
        self.undelivered: list[str] = []
        self._recipients: dict[Path, dict[str, None]] = {}
        self._ledgers: dict[Path, Ledger] = {}
        self.at: pd.Timestamp | None = None
        if is_past:
            runs = [run for station in self.stations for run in station.runs.values()]
            self.step = min(run.clock.step for run in runs)
            self.last = max(run.record_end for run in runs)
            horizon = max(max(run.study.target.leads, default=self.step) for run in runs)
            start = runs[0].clock.instant(job.at) if job.at else _flood(runs) - 1.5 * horizon
            for share in _EARLIER:
                self.at = start - share * horizon
                self._forecast()
            self.at = start

    def refresh(self) -> Snapshot:
        began, faults = time.monotonic(), self._forecast()
        stations = self.stations
        snapshot = take_snapshot(
            ", ".join(one.run.study.title for one in stations),
            list(self.places.values()),
            list(dict.fromkeys([*faults, *self.undelivered])),
            is_river=len(stations) == 1 and isinstance(stations[0].run, Run),
            is_past=self.at is not None,
        )
        failing = Sample("delivery_faults", {}, len(self.undelivered))
        return replace(
            snapshot, samples=(*snapshot.samples, failing), seconds=time.monotonic() - began
        )

    def _forecast(self) -> list[str]:
        """Gives the faults that are no place's own."""
        places: dict[str, Place] = {}
        faults: list[str] = []
        recipients: dict[Path, dict[str, None]] = {}
        for number, station in enumerate(self.stations, 1):
            station.keep_current()
            faults += filter(None, [station.fault, *station.run.amendment.faults])
            at = self.at
            if at is not None and (clock := next(iter(station.runs.values())).clock).dated:
                at = clock.label(at)
            notices, keys = station.notices(at), station.keys()
            ledger = self._ledgers.setdefault(station.log, Ledger(station.log))
            keyed = {keys[key]: notice for key, notice in notices.items()}
            published = publish(ledger, keyed)
            faults += filter(None, [ledger.faults.get(ledger.log)])
            recipients.setdefault(ledger.log, {}).update(dict.fromkeys(recipients_of(keyed)))
            prefix = f"{number}-" if places.keys() & notices.keys() else ""
            for key, notice in notices.items():
                site = station.site(key)
                site = replace(site, id=prefix + key, above=tuple(prefix + a for a in site.above))
                places[site.id] = self._place(site, notice, published[keys[key]], ledger)
        self.places, self._recipients = places, recipients
        return faults

    def _place(
        self, site: Site, notice: Forecast | NoForecast, published: Published, ledger: Ledger
    ) -> Place:
        before, earlier = self.places.get(site.id), {}
        shown = notice if isinstance(notice, Forecast) else before.shown if before else None
        if shown and ledger.log not in ledger.faults:  # Each attempt could wait for a lock.
            with suppress(InputError), opened(ledger.log, writes=False) as logbook:
                for wait in (share * shown.horizon.total_seconds() for share in _EARLIER):
                    if logged := forecast_before(logbook, published.site, shown, wait):
                        earlier[logged["issue_time"]] = logged
        return Place(site, notice, published.alert, published.cap, shown, list(earlier.values()))

    def send_messages(self) -> None:
        logs = self._recipients.items()
        sent = (deliver(self._ledgers[path], list(own)) for path, own in logs)
        self.undelivered = [fault for faults in sent for fault in faults]

    def fingerprint(self) -> list[object]:
        return [*(station.fingerprint() for station in self.stations), self.undelivered]


def _flood(runs: Iterable[Run]) -> pd.Timestamp:
    """The time in the test period at which the rivers together are nearest their records."""
    heights = []
    for run in runs:
        rows, gauge = run.hindcast.query("part == 'test'"), run.feature_set.target_gauge
        observed = rows.groupby("valid_time")["observed"].first().dropna()
        height = (observed - gauge.scale.floor) / (gauge.highest - gauge.scale.floor)
        if len(height):
            heights.append(height.set_axis(run.clock.unlabel(height.index).tz_convert("UTC")))
    if not heights:
        raise InputError("This run has no test period to play. Choose a time with --at.")
    return pd.concat(heights).groupby(level=0).sum().idxmax()


def keep_watch(job: Job, server: Connection) -> None:
    """The forecasting process. It sends snapshots, None as a sign of life, or why it cannot start.

    It ends when the server's end of the pipe closes.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.basicConfig(format="Warning: %(message)s", level=logging.WARNING)
    with ExitStack() as stack:
        stack.enter_context(suppress(BrokenPipeError, EOFError, ConnectionResetError))
        try:
            watch = Watch(job, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        except InputError as error:
            server.send(str(error))
            return
        news = threading.Event()
        if watch.at is None:
            threading.Thread(target=_keep_sending, args=(watch, news), daemon=True).start()
        while True:
            seen, began = watch.fingerprint(), time.monotonic()
            try:
                snapshot = watch.refresh()
            except Exception:
                # A page that cannot be drawn must not keep a warning from going out.
                if watch.at is None:
                    watch.send_messages()
                raise
            server.send(snapshot)
            news.set()
            polls = (one.run.study.duty.poll.total_seconds() for one in watch.stations)
            pause = min(_REFRESH_SECONDS, *polls)
            if job.plays and watch.at is not None and watch.at < watch.last:
                watch.at, pause = watch.at + watch.step, _PLAY_SECONDS
            is_due = False
            while not is_due:
                is_due = time.monotonic() - began > pause or watch.fingerprint() != seen
                # After a change, this last wait lets a file's writer finish.
                if server.poll(_LOOK_SECONDS):
                    return
                server.send(None)


def _keep_sending(watch: Watch, news: threading.Event) -> None:
    """In a thread of its own, so that a slow recipient holds up no forecast."""
    while True:
        news.wait(_RESEND_SECONDS)
        news.clear()
        before = watch.undelivered
        try:
            watch.send_messages()
        except Exception as error:
            watch.undelivered = [f"Messages could not be sent ({type(error).__name__})."]
        for fault in watch.undelivered if watch.undelivered != before else ():
            log.warning("%s", fault)
