"""The web server. It answers from memory, and keeps the forecasting process running."""

import gzip
import hashlib
import ipaddress
import json
import logging
import multiprocessing
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.resources import files
from multiprocessing.connection import Connection

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from riverlens.desk.act import Act
from riverlens.errors import InputError
from riverlens.serving.access import Access, RefusedError
from riverlens.serving.snapshot import RUNNING, STALLED, Answer, Metric, ServeOptions, Snapshot

log = logging.getLogger(__name__)

_HUNG_SECONDS = 120
_STARTING_SECONDS = 600  # The first forecast may have to compile the kernels.
_RESTART_SECONDS = 3
_ANSWER_SECONDS = 60
_KEPT_ANSWERS = 1000
_ASSETS = {
    "exports/templates/bulletin.css": "text/css",
    "exports/templates/hydrograph.css": "text/css",
    "serving/assets/live.css": "text/css",
    "serving/assets/live.js": "text/javascript",
    "serving/assets/desk.js": "text/javascript",
    "serving/assets/icon.svg": "image/svg+xml",
}
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Vary": "Accept-Encoding",
}
_METRICS = {
    "up": "Whether the forecasting process is running and has answered lately.",
    "refresh_time_seconds": "When the last refresh ended.",
    "refresh_duration_seconds": "How long the last refresh took.",
    "delivery_faults": "Recipients whose messages cannot be delivered.",
    "forecast_available": "Whether the site has a current forecast.",
    "issue_time_seconds": "The issue time of the site's forecast.",
    "warning_in_force": "Whether this level is the one that is warned of.",
    "level_chance": "The chance of passing the level within the longest lead.",
    "gauge_ok": "Whether the gauge's state is ok.",
}


@dataclass(frozen=True)
class _File:
    """Most pages of a large basin are never asked for, so each is packed when it first is."""

    type: str
    body: bytes

    @cached_property
    def packed(self) -> bytes:
        return gzip.compress(self.body, 3)

    @cached_property
    def tag(self) -> str:
        return f'W/"{hashlib.sha256(self.body).hexdigest()[:20]}"'


def _forecasting(options: ServeOptions, server: Connection) -> None:
    """The forecasting process, which alone pays for importing pandas and the models."""
    from riverlens.serving.watching import keep_watch

    keep_watch(options, server)


class Board(Collector):
    """The newest snapshot, and whether the process that makes them is still heard from."""

    def __init__(self, options: ServeOptions) -> None:
        self.options = options
        self.snapshot = Snapshot()
        self.files: dict[str, _File] = {}
        self.heard = float("-inf")
        self.refreshed = 0.0
        self.is_closed = False
        self._answers: dict[str, Future[Answer]] = {}
        self._asking = threading.Lock()

    @property
    def patience(self) -> float:
        """The seconds of silence that mean a hang. A very large basin's refresh takes longer."""
        return max(_HUNG_SECONDS, 2 * self.snapshot.seconds)

    @property
    def is_stalled(self) -> bool:
        return time.monotonic() - self.heard > self.patience

    def start(self) -> None:
        """Start the forecasting process, and wait for its first snapshot."""
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_forecasting, args=(self.options, theirs), daemon=True
        )
        self._process.start()
        theirs.close()
        self._receive(_STARTING_SECONDS)

    def _receive(self, seconds: float | None = None) -> None:
        if not self._pipe.poll(seconds or self.patience):
            raise EOFError
        if isinstance(news := self._pipe.recv(), str):
            raise InputError(news)
        if isinstance(news, Answer):
            self._answers.get(news.id, Future()).set_result(news)
        else:
            self.show(news)

    def ask(self, id: str, act: Act) -> Answer:
        """Have the forecasting process act. An id that comes again gets the same answer."""
        if self.is_stalled:
            return Answer(id, False, "Forecasting has stopped, so nothing was done.")
        try:
            with self._asking:
                if id not in self._answers:
                    self._answers = dict([*self._answers.items()][-_KEPT_ANSWERS:]) | {id: Future()}
                    self._pipe.send((id, act))
            return self._answers[id].result(_ANSWER_SECONDS)
        except OSError:  # A timeout is one too.
            return Answer(id, False, "No answer came. Look at the history before you try again.")

    def show(self, news: Snapshot | None) -> None:
        """Put a snapshot on show. None is only a sign of life."""
        if news is not None:
            self.files = {path: _File(*file) for path, file in news.files.items()}
            self.snapshot = news
            self.refreshed = time.time()
        self.heard = time.monotonic()

    def keep_running(self) -> None:
        step: Callable[[], None] = self._receive
        while not self.is_closed:
            try:
                step()
                step = self._receive
            except (EOFError, OSError, InputError) as error:
                self.heard = float("-inf")
                step = self.start
                if not self.is_closed:
                    log.warning("Forecasting has stopped, and is started again. %s", error)
                    self._process.kill()
                    time.sleep(_RESTART_SECONDS)

    def close(self) -> None:
        self.is_closed = True
        with suppress(OSError):
            self._pipe.send(None)
        self._process.join(2)

    def health(self) -> Response:
        troubles = self.snapshot.troubles
        if self.is_stalled:
            troubles = ("forecasting has stopped", *troubles)
        content = {
            "status": "failing" if troubles else "ok",
            "troubles": troubles,
            "seconds_since_refresh": round(time.time() - self.refreshed, 1),
            "sites": self.snapshot.sites,
        }
        return Response(json.dumps(content), 503 if troubles else 200, _HEADERS, "application/json")

    def collect(self) -> Iterator[GaugeMetricFamily]:
        about_server = (
            Metric("up", {}, not self.is_stalled),
            Metric("refresh_time_seconds", {}, self.refreshed),
            Metric("refresh_duration_seconds", {}, self.snapshot.seconds),
        )
        families = {n: GaugeMetricFamily(f"riverlens_{n}", words) for n, words in _METRICS.items()}
        for metric in (*about_server, *self.snapshot.metrics):
            family = families[metric.name]
            family.add_sample(family.name, metric.labels, float(metric.value))
        yield from families.values()


def make_app(board: Board, hosts: Sequence[str] | None, access: Access | None = None) -> Starlette:
    """With `hosts`, a request under any other name is refused. Without `access`, none may act."""
    assets = {
        f"/assets/{name.rpartition('/')[2]}": _File(type, (files("riverlens") / name).read_bytes())
        for name, type in _ASSETS.items()
    }
    registry = CollectorRegistry()
    registry.register(board)

    async def answer(request: Request) -> Response:
        # Else any web page could read this one, by pointing a name of its own at 127.0.0.1.
        if hosts is not None and not _is_known(request.url.hostname or "", hosts):
            return PlainTextResponse("This name is unknown. Add it with --allow-host.", 400)
        path = request.scope["path"]
        if access and (
            request.method == "POST" or (path == "/" and "token" in request.query_params)
        ):
            return await _at_the_desk(board, access, request)
        if path == "/healthz":
            return board.health()
        if path == "/metrics":
            return Response(generate_latest(registry), 200, _HEADERS, CONTENT_TYPE_LATEST)
        if (file := assets.get(path) or board.files.get(path)) is None:
            return PlainTextResponse("There is no such page.", 404, _HEADERS)
        if board.is_stalled and path not in assets:
            if not file.type.startswith("text/html"):
                return PlainTextResponse("Forecasting has stopped.", 503, _HEADERS)
            file = _File(file.type, file.body.replace(RUNNING, STALLED, 1))
        # Another site could frame the desk, and have its buttons clicked unseen.
        headers = _HEADERS | {"ETag": file.tag} | ({"X-Frame-Options": "DENY"} if access else {})
        if request.headers.get("If-None-Match") == file.tag:
            return Response(None, 304, headers)
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            return Response(file.packed, 200, headers | {"Content-Encoding": "gzip"}, file.type)
        return Response(file.body, 200, headers, file.type)

    acts = [Route("/desk", answer, methods=["POST"])] if access else []
    return Starlette(routes=[*acts, Route("/{path:path}", answer)])


async def _at_the_desk(board: Board, access: Access, request: Request) -> Response:
    try:
        if request.method != "POST":
            return access.sign_in(request)
        answer = await run_in_threadpool(board.ask, *await access.read_act(request))
    except InputError as error:
        return PlainTextResponse(
            str(error), 403 if isinstance(error, RefusedError) else 400, _HEADERS
        )
    return PlainTextResponse(answer.text, 200 if answer.is_done else 409, _HEADERS)


def _is_known(name: str, hosts: Sequence[str]) -> bool:
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return name in hosts


def serve(options: ServeOptions, host: str, port: int, other_hosts: Sequence[str]) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise InputError(
            f"{host}, port {port}, cannot be listened on: {error.strerror or error}. "
            "Choose another --host or --port."
        ) from None
    address, port = listener.getsockname()[:2]
    is_local = ipaddress.ip_address(address).is_loopback
    names = ["localhost", *(name.lower() for name in (host, *other_hosts))]
    with listener:
        access = Access(options.user_header) if options.has_desk else None
        board = Board(options)
        board.start()
        threading.Thread(target=board.keep_running, daemon=True).start()
        app = make_app(board, names if is_local or other_hosts else None, access)
        _announce(f"[{host}]:{port}" if ":" in host else f"{host}:{port}", access, is_local)
        config = uvicorn.Config(
            app, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=2
        )
        try:
            uvicorn.Server(config).run([listener])
        finally:
            board.close()


def _announce(address: str, access: Access | None, is_local: bool) -> None:
    """Say where the pages are, and who can read them or act."""
    say = partial(print, file=sys.stderr, flush=True)
    say(f"Serving http://{address}/ until Ctrl-C.")
    if access and not access.user_header:
        token = "$RIVERLENS_TOKEN" if access.is_given else access.token
        say(f"The desk: http://{address}/?token={token}")
    if is_local:
        return
    if access and access.user_header:
        log.warning("Whoever can reach this address, and not only the proxy, can issue warnings.")
    else:
        log.warning("Whoever can reach this address can read the page. It has no password.")
