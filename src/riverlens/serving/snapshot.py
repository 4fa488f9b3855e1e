"""What passes between the server and the process that forecasts."""

from dataclasses import dataclass, field
from pathlib import Path

# In each page's <body>. The server changes it when no refresh has come for too long.
RUNNING, STALLED = b'data-server="running"', b'data-server="stalled"'


@dataclass(frozen=True)
class ServeOptions:
    """What `serve` was asked for.

    `at` holds the clock at a past time. With `plays`, it moves on a step at a time. A server that
    `has_desk` takes acts, from whoever has the token or is named in the `user_header`.
    """

    runs: tuple[Path, ...]
    at: str | None = None
    plays: bool = False
    log: Path | None = None
    has_desk: bool = False
    user_header: str | None = None

    @property
    def is_past(self) -> bool:
        return self.at is not None or self.plays


@dataclass(frozen=True)
class Answer:
    """What came of the act that was sent under an `id`."""

    id: str
    is_done: bool
    text: str


@dataclass(frozen=True)
class Metric:
    """One value of a Prometheus gauge."""

    name: str
    labels: dict[str, str]
    value: float


@dataclass(frozen=True)
class Snapshot:
    """The outcome of one refresh.

    `files` has a media type and a body by path. `troubles` is what makes the server unhealthy.
    """

    files: dict[str, tuple[str, bytes]] = field(default_factory=dict)
    sites: dict[str, dict[str, str | None]] = field(default_factory=dict)
    troubles: tuple[str, ...] = ()
    metrics: tuple[Metric, ...] = ()
    seconds: float = 0  # how long it took to make
