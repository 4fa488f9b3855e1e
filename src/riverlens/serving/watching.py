"""Keep runs loaded, and forecast again whenever their data, their settings or the time move on."""

import logging
import signal
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pandas as pd

from riverlens.common.words import some_words
from riverlens.desk.act import Act
from riverlens.desk.acting import OVERRIDING, carry_out
from riverlens.desk.station import Notices, Station
from riverlens.errors import InputError, NoForecastError
from riverlens.issuing import Forecast
from riverlens.messaging import deliver
from riverlens.records.fetching import asking_at_most
from riverlens.serving.pages import take_snapshot
from riverlens.serving.places import Place, Site
from riverlens.serving.snapshot import Answer, Metric, ServeOptions, Snapshot
from riverlens.storage.ledger import Ledger
from riverlens.storage.logbook import Log, LoggedAct, forecast_before, opened
from riverlens.study import Study
from riverlens.workflow.publishing import recipients_of
from riverlens.workflow.result import Run

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_PLAY_SECONDS = 2
_REFRESH_SECONDS = 60
_RESEND_SECONDS = 15
# Looking for changed files may take this share of the time, which counts with thousands of them.
_LOOKING_SHARE = 0.1
_MOST_TITLES = 4
# A play starts so many horizons before the flood.
_PLAY_RUN_UP = 1.5
# The earlier forecasts that a page shows were issued these shares of the horizon before.
_EARLIER = (0.75, 0.5, 0.25)


class Watch:
    """All that is served. A past time is logged in `scratch`, and so sends no message."""

    def __init__(self, options: ServeOptions, scratch: Path) -> None:
        self.options = options
        ledgers: dict[Path, Ledger] = {}
        self.stations = [
            Station(
                folder,
                scratch / f"{number}.db" if options.is_past else options.log,
                ledgers,
                is_exercise=options.is_past and options.has_desk,
            )
            for number, folder in enumerate(dict.fromkeys(run.resolve() for run in options.runs))
        ]
        self.places: dict[str, Place] = {}
        self.undelivered: list[str] = []
        self._notices: dict[Station, Notices] = {}
        self._homes: dict[str, tuple[Station, str]] = {}
        self._recipients: dict[Ledger, tuple[list[str], list[str]]] = {}
        self._acts: list[LoggedAct] = []
        self.at: pd.Timestamp | None = None
        if options.is_past:
            self._go_back()

    def _go_back(self) -> None:
        """Set the clock to a past time, and log the earlier forecasts that a page shows."""
        runs = [run for station in self.stations for run in station.runs.values()]
        self.step = min(run.clock.step for run in runs)
        self.last = max(run.record_end for run in runs)
        horizon = max(max(run.study.target.leads, default=self.step) for run in runs)
        at = self.options.at
        start = runs[0].clock.instant(at) if at else _flood(runs) - _PLAY_RUN_UP * horizon
        for share in _EARLIER:
            self.at = start - share * horizon
            self._forecast()
            self._publish()
        self.at = start

    def refresh(self, *, forecasts: bool = True) -> Snapshot:
        """Forecast, publish and draw. A decision needs no new `forecasts`."""
        began = time.monotonic()
        if forecasts:
            self._forecast()
        faults = self._publish()
        studies = [station.run.study for station in self.stations]
        shapes: list[object] = []
        for file in dict.fromkeys(study.duty.map for study in studies if study.duty.map):
            try:
                shapes += _shapes(file, file.stat().st_mtime_ns)
            except (InputError, OSError) as error:
                faults.append(f"[duty] map is not drawn. {error}")
        snapshot = take_snapshot(
            some_words([study.title for study in studies], _MOST_TITLES),
            self.places,
            list(dict.fromkeys([*faults, *self.undelivered])),
            self._acts,
            shapes,
            is_river=len(studies) == 1 and not studies[0].sites,
            options=self.options,
        )
        failing = Metric("delivery_faults", {}, len(self.undelivered))
        return replace(
            snapshot, metrics=(*snapshot.metrics, failing), seconds=time.monotonic() - began
        )

    def act(self, id: str, act: Act) -> tuple[Snapshot, Answer]:
        """The pages after an act, and what came of it."""
        try:
            if act.site and act.site not in self._homes:
                raise InputError("That site is no longer served. Load the page again.")
            station, site = self._homes.get(act.site, (self.stations[0], ""))
            with asking_at_most(station.run.study.duty.poll):
                text = carry_out(replace(act, site=site), station, self._notices[station])
            if fault := station.ledger.faults.get(station.ledger.log):
                text += f" It is not in the history. {fault}"
            answer = Answer(id, True, text)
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
        """Publish each station's notices, and give the faults that are no place's own."""
        places: dict[str, Place] = {}
        faults: list[str] = []
        keyed: dict[Ledger, dict] = {}
        self._acts = []
        for number, (station, notices) in enumerate(self._notices.items(), 1):
            published = station.publish(notices)
            ledger = station.ledger
            faults += [station.fault, *station.run.amendment.faults]
            faults += [ledger.faults.get(ledger.log, "")]
            faults += (said.draft.fault for said in published.values() if said.draft)
            keyed.setdefault(ledger, {}).update(station.keyed(notices))
            prefix = f"{number}-" if places.keys() & notices.keys() else ""
            for key, site in _sites(station.run.study, notices, prefix).items():
                notice = notices[key]
                before = self.places.get(site.id)
                shown = notice if isinstance(notice, Forecast) else before.shown if before else None
                places[site.id] = Place(site, notice, published[key], shown)
                self._homes[site.id] = station, key
            if ledger.log not in ledger.faults:  # Each attempt could wait for a lock.
                with suppress(InputError):
                    places |= self._with_history(station, [places[prefix + k] for k in notices])
        self.places = places
        self._recipients = {ledger: recipients_of(notices) for ledger, notices in keyed.items()}
        return [fault for fault in faults if fault]

    def _with_history(self, station: Station, places: list[Place]) -> dict[str, Place]:
        """A station's places by id, with the acts and the earlier forecasts in its log."""
        acts = station.history({place.site.id: place.published.site for place in places})
        self._acts = list(dict.fromkeys([*self._acts, *acts]))
        acts_at = defaultdict(list)
        for act in acts:
            acts_at[act.site].append(act)
        with opened(station.ledger.log, writes=False) as logbook:
            return {
                place.site.id: replace(place, acts=acts_at[place.site.id], **_past(logbook, place))
                for place in places
            }

    def send_messages(self) -> None:
        sent = (deliver(ledger, *recipients) for ledger, recipients in self._recipients.items())
        self.undelivered = [fault for faults in sent for fault in faults]

    def fingerprint(self) -> list[object]:
        return [*(station.fingerprint() for station in self.stations), self.undelivered]

    def comes_due(self, waited: float, seen: list[object]) -> bool:
        """Whether to refresh, so many seconds after a `fingerprint` was `seen`. A play moves on."""
        if self.may_move_on and waited > _PLAY_SECONDS:
            self.at += self.step
            return True
        polls = (station.run.study.duty.poll.total_seconds() for station in self.stations)
        return waited > min(_REFRESH_SECONDS, *polls) or self.fingerprint() != seen

    @property
    def may_move_on(self) -> bool:
        """A play ends with the record, and waits while a draft does."""
        is_waiting = any(place.drafted for place in self.places.values())
        return self.options.plays and self.at is not None and self.at < self.last and not is_waiting


def _sites(study: Study, keys: Iterable[str], prefix: str) -> dict[str, Site]:
    """A study's sites by key. Their ids get a `prefix` if another run has the same keys."""
    links = study.links
    below = defaultdict(list)
    for key, above in links.items():
        for upper in above:
            below[upper].append(prefix + key)
    return {
        key: Site(
            prefix + key,
            study.sites[key].place if links else None,
            tuple(prefix + upper for upper in links.get(key, ())),
            tuple(below[key]),
        )
        for key in keys
    }


def _past(logbook: Log, place: Place) -> dict[str, Any]:
    """A place's `last` and `earlier` forecasts."""
    if place.shown is None:
        return {}
    before = partial(forecast_before, logbook, place.published.site, place.shown)
    found = (before(share * place.shown.horizon.total_seconds()) for share in _EARLIER)
    earlier = {logged["issue_time"]: logged for logged in found if logged}
    return {"last": before(1), "earlier": [*earlier.values()]}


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
        rows = run.hindcast.query("part == 'test'")
        gauge = run.feature_set.target_gauge
        observed = rows.groupby("valid_time")["observed"].first().dropna()
        height = (observed - gauge.scale.floor) / (gauge.highest - gauge.scale.floor)
        if len(height):
            heights.append(height.set_axis(run.clock.unlabel(height.index).tz_convert("UTC")))
    if not heights:
        raise InputError("This run has no test period to play. Choose a time with --at.")
    return pd.concat(heights).groupby(level=0).sum().idxmax()


def keep_watch(options: ServeOptions, server: Connection) -> None:
    """The forecasting process. It sends snapshots, None as a sign of life, or why it cannot start.

    It answers each act that it is sent, and ends when the server's end of the pipe closes.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.basicConfig(format="Warning: %(message)s", level=logging.WARNING)
    with ExitStack() as stack:
        stack.enter_context(suppress(BrokenPipeError, EOFError, ConnectionResetError))
        try:
            watch = Watch(options, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        except InputError as error:
            server.send(str(error))
            return
        news = threading.Event()
        if watch.at is None:
            threading.Thread(target=_keep_sending, args=(watch, news), daemon=True).start()
        while True:
            began = time.monotonic()
            seen = watch.fingerprint()
            rest = max(_LOOK_SECONDS, (time.monotonic() - began) / _LOOKING_SHARE)
            with _sending_if_it_fails(watch):
                server.send(watch.refresh())
            news.set()
            is_due = False
            while not is_due:
                is_due = watch.comes_due(time.monotonic() - began, seen)
                # After a change, this last wait lets a file's writer finish.
                if server.poll(_LOOK_SECONDS if is_due else rest):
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
    """Deliver messages in a thread of its own, so that a slow recipient holds up no forecast."""
    while True:
        news.wait(_RESEND_SECONDS)
        news.clear()
        before = watch.undelivered
        try:
            watch.send_messages()
        except Exception as error:
            watch.undelivered = [f"Messages could not be sent ({type(error).__name__})."]
        if watch.undelivered != before:
            for fault in watch.undelivered:
                log.warning("%s", fault)
