"""Keep runs loaded, and forecast again whenever their data, their settings or the time move on."""

import logging
import signal
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path

import pandas as pd

from riverlens.desk.act import Act
from riverlens.desk.acting import OVERRIDING, carry_out
from riverlens.desk.station import Notices, Station
from riverlens.errors import InputError, NoForecastError
from riverlens.issuing import Forecast, NoForecast
from riverlens.messaging import deliver
from riverlens.records.fetching import asking_at_most
from riverlens.serving.pages import take_snapshot
from riverlens.serving.places import Place, Site
from riverlens.serving.snapshot import Answer, Job, Sample, Snapshot
from riverlens.storage.ledger import Ledger
from riverlens.storage.logbook import LoggedAct, forecast_before, opened
from riverlens.workflow.publishing import Published, recipients_of
from riverlens.workflow.result import Run

log = logging.getLogger(__name__)

_LOOK_SECONDS, _PLAY_SECONDS, _REFRESH_SECONDS, _RESEND_SECONDS = 0.5, 2, 60, 15
# The earlier forecasts that a page shows were issued these shares of the horizon before.
_EARLIER = (0.75, 0.5, 0.25)


class Watch:
    """All that is served. A past time is logged in `scratch`, and so sends no message."""

    def __init__(self, job: Job, scratch: Path) -> None:
        is_past, ledgers = job.at is not None or job.plays, dict[Path, Ledger]()
        self.job, is_exercise = job, is_past and job.has_desk
        self.stations = [
            Station(
                folder,
                scratch / f"{n}.db" if is_past else job.log,
                ledgers,
                is_exercise=is_exercise,
            )
            for n, folder in enumerate(dict.fromkeys(run.resolve() for run in job.runs))
        ]
        self.places: dict[str, Place] = {}
        self.undelivered: list[str] = []
        self._notices: dict[Station, Notices] = {}
        self._homes: dict[str, tuple[Station, str]] = {}
        self._recipients: dict[Ledger, tuple[list[str], list[str]]] = {}
        self._acts: list[LoggedAct] = []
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
                self._publish()
            self.at = start

    def refresh(self, *, forecasts: bool = True) -> Snapshot:
        """A decision needs no new `forecasts`."""
        began, stations = time.monotonic(), self.stations
        if forecasts:
            self._forecast()
        faults, shapes = self._publish(), list[object]()
        for file in dict.fromkeys(filter(None, (one.run.study.duty.map for one in stations))):
            try:
                shapes += _shapes(file, file.stat().st_mtime_ns)
            except (InputError, OSError) as error:
                faults.append(f"[duty] map is not drawn. {error}")
        snapshot = take_snapshot(
            ", ".join(one.run.study.title for one in stations),
            list(self.places.values()),
            list(dict.fromkeys([*faults, *self.undelivered])),
            self._acts,
            shapes,
            is_river=len(stations) == 1 and isinstance(stations[0].run, Run),
            is_past=self.at is not None,
            job=self.job,
        )
        failing = Sample("delivery_faults", {}, len(self.undelivered))
        return replace(
            snapshot, samples=(*snapshot.samples, failing), seconds=time.monotonic() - began
        )

    def act(self, id: str, act: Act) -> tuple[Snapshot, Answer]:
        """The pages after an act, and what came of it."""
        try:
            if act.site and act.site not in self._homes:
                raise InputError("That site is no longer served. Load the page again.")
            station, site = self._homes.get(act.site, (self.stations[0], ""))
            with asking_at_most(station.run.study.duty.poll):
                text = carry_out(replace(act, site=site), station, self._notices[station])
            fault = station.ledger.faults.get(station.ledger.log)
            answer = Answer(id, True, text + f" It is not in the history. {fault}" * bool(fault))
        except (InputError, NoForecastError) as error:
            answer = Answer(id, False, str(error))
        return self.refresh(forecasts=answer.is_done and act.action in OVERRIDING), answer

    def _forecast(self) -> None:
        for station in self.stations:
            station.keep_current()
            at = self.at
            if at is not None and (clock := next(iter(station.runs.values())).clock).dated:
                at = clock.label(at)
            with asking_at_most(station.run.study.duty.poll):
                self._notices[station] = station.notices(at)

    def _publish(self) -> list[str]:
        """Gives the faults that are no place's own."""
        places, faults, self._acts = dict[str, Place](), list[str](), []
        keyed: dict[Ledger, dict] = {}
        for number, (station, notices) in enumerate(self._notices.items(), 1):
            published, ledger = station.publish(notices), station.ledger
            faults += [station.fault, *station.run.amendment.faults]
            faults += [ledger.faults.get(ledger.log, "")]
            faults += (one.draft.fault for one in published.values() if one.draft)
            keyed.setdefault(ledger, {}).update(station.keyed(notices))
            prefix = f"{number}-" if places.keys() & notices.keys() else ""
            if ledger.log not in ledger.faults:  # Each attempt could wait for a lock.
                with suppress(InputError):
                    acts = station.history({prefix + k: one.site for k, one in published.items()})
                    self._acts = list(dict.fromkeys([*self._acts, *acts]))
            for key, notice in notices.items():
                site = _site(station, key)
                site = replace(site, id=prefix + key, above=tuple(prefix + a for a in site.above))
                places[site.id] = self._place(site, notice, published[key], ledger)
                self._homes[site.id] = station, key
        self.places = places
        self._recipients = {ledger: recipients_of(own) for ledger, own in keyed.items()}
        return [fault for fault in faults if fault]

    def _place(
        self, site: Site, notice: Forecast | NoForecast, published: Published, ledger: Ledger
    ) -> Place:
        before, earlier, last = self.places.get(site.id), {}, None
        shown = notice if isinstance(notice, Forecast) else before.shown if before else None
        if shown and ledger.log not in ledger.faults:
            with suppress(InputError), opened(ledger.log, writes=False) as logbook:
                last = forecast_before(logbook, published.site, shown, 1)
                for wait in (share * shown.horizon.total_seconds() for share in _EARLIER):
                    if logged := forecast_before(logbook, published.site, shown, wait):
                        earlier[logged["issue_time"]] = logged
        acts = [act for act in self._acts if act.site == site.id]
        return Place(site, notice, published, shown, list(earlier.values()), last, acts)

    def send_messages(self) -> None:
        sent = (deliver(ledger, *own) for ledger, own in self._recipients.items())
        self.undelivered = [fault for faults in sent for fault in faults]

    def fingerprint(self) -> list[object]:
        return [*(station.fingerprint() for station in self.stations), self.undelivered]

    @property
    def may_move_on(self) -> bool:
        """A play ends with the record, and waits while a draft does."""
        is_waiting = any(place.drafted for place in self.places.values())
        return self.job.plays and self.at is not None and self.at < self.last and not is_waiting


def _site(station: Station, key: str) -> Site:
    study = station.run.study
    own = study.sites.get(key)
    return Site(key, own.place, study.links[key]) if own else Site(key)


@lru_cache(maxsize=8)
def _shapes(file: Path, changed: int) -> list[object]:
    from riverlens.records.formats.geojson import read_geojson

    projection, shapes = read_geojson(file)
    if not projection.endswith(("4326", "CRS84")):
        raise InputError(f"{file} is in {projection}. Save it in WGS 84.")
    return list(shapes)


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

    It answers each act that it is sent, and ends when the server's end of the pipe closes.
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
            with _sending_if_it_fails(watch):
                server.send(watch.refresh())
            news.set()
            polls = (one.run.study.duty.poll.total_seconds() for one in watch.stations)
            pause, is_due = min(_REFRESH_SECONDS, *polls), False
            while not is_due:
                waited = time.monotonic() - began
                is_due = waited > pause or watch.fingerprint() != seen
                if watch.may_move_on and waited > _PLAY_SECONDS:
                    watch.at, is_due = watch.at + watch.step, True
                # After a change, this last wait lets a file's writer finish.
                if server.poll(_LOOK_SECONDS):
                    if (asked := server.recv()) is None:
                        return
                    with _sending_if_it_fails(watch):
                        for part in watch.act(*asked):
                            server.send(part)
                    news.set()
                server.send(None)


@contextmanager
def _sending_if_it_fails(watch: Watch) -> Iterator[None]:
    """A page that cannot be drawn must not keep a warning from going out."""
    try:
        yield
    except Exception:
        if watch.at is None:
            watch.send_messages()
        raise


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
