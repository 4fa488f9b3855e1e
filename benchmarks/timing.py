"""Time a piece of work, and hold the result beside a peer's."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    """The same work done by a peer and by riverlens."""

    work: str
    peer: str  # with its version
    peer_seconds: float
    our_seconds: float
    required: float  # the least ratio that meets the target

    @property
    def ratio(self) -> float:
        """How many times faster riverlens is."""
        return self.peer_seconds / self.our_seconds

    @property
    def met(self) -> bool:
        """Whether the ratio reaches the target."""
        return self.ratio >= self.required


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of some calls, after one to warm up. Noise only ever adds time."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
