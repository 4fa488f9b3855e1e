"""Tasks on a Dask cluster whose workers share no disk with this machine."""

import asyncio
import hashlib
import logging
import math
import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from threadpoolctl import threadpool_limits

from riverlens.common.extras import require_extra
from riverlens.common.tasks import Finished, Item, Result, Shared, Tasks, Watch, unwatched
from riverlens.errors import InputError
from riverlens.execution.resuming import code_version

log = logging.getLogger(__name__)

CONNECT_SECONDS = 5
# A cluster may stay without workers for as long as its queue likes. The user is told after this.
_PATIENCE_SECONDS = 5


@contextmanager
def connect(address: str, watch: Watch = unwatched) -> Iterator["ClusterTasks"]:
    """Tasks on the scheduler at an address like "tcp://10.0.0.5:8786"."""
    require_extra("cluster", "A scheduler")
    from distributed import Client

    with _quietly():
        try:
            # In a thread, since a notebook's own has an event loop already.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, _greet(address)).result()
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError, MemoryError) as error:
            reason = str(error).partition("\n")[0][:200] or f"nothing in {CONNECT_SECONDS} s"
            raise InputError(
                f'No Dask scheduler answers at "{address}" ({reason}). '
                "Give the address that `dask scheduler` prints, like tcp://HOST:8786, or leave "
                "--scheduler out to run here."
            ) from None
        try:
            _check_installed(client)
            yield ClusterTasks(client, watch)
        finally:
            with suppress(OSError):
                client.close(timeout=CONNECT_SECONDS)


async def _greet(address: str) -> None:
    """Check that a scheduler answers. Dask's client would wait for ever on a silent port."""
    from distributed import Security, rpc

    if not address.strip():
        raise ValueError("the address is empty")
    async with rpc(address, connection_args=Security().get_connection_args("client")) as other:
        identity = await asyncio.wait_for(other.identity(), CONNECT_SECONDS)
    if identity["type"] != "Scheduler":
        raise ValueError(f"it is a {identity['type']}")


@contextmanager
def _quietly() -> Iterator[None]:
    """Mute Dask, which logs a traceback for each fault that is reported here in a sentence."""
    logger = logging.getLogger("distributed.client")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _check_installed(client: Any) -> None:
    try:
        client.run_on_scheduler(version, "riverlens")
        client.run(version, "riverlens")
    except PackageNotFoundError:
        raise InputError(
            "riverlens is missing on the scheduler or on a worker. Install it on each, with the "
            "extra `cluster`, and start them again."
        ) from None


class ClusterTasks(Tasks):
    """Tasks on Dask. Values travel as bytes, which it neither looks into nor makes read-only."""

    def __init__(self, client: Any, watch: Watch = unwatched) -> None:
        super().__init__(watch)
        self._client = client
        self._sent: Any = None

    def stream(
        self,
        work: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        label: str,
    ) -> Finished[Result]:
        from distributed import KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError

        waiting: dict[Any, int] = {}
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                sent = self._send(pickle.dumps(shared))
                for position, item in enumerate(items):
                    arguments = code_version(), sent, pickle.dumps((work, item))
                    future = self._client.submit(_work, *arguments, pure=False, priority=-position)
                    waiting[future] = position
            yield from self.watch(self._finish(waiting), len(items), label)
        except KilledWorker:
            raise InputError(
                f"{label}: one task ended every worker that took it up. Give the workers more "
                "memory, then run the same command to resume."
            ) from None
        except (CancelledError, CommClosedError, ClosedClientError):
            raise InputError(
                "The scheduler was lost. Start it again, then run the same command to resume."
            ) from None
        finally:
            for future in waiting:
                future.release()

    def _send(self, content: bytes) -> Any:
        """Send shared data as a task and not by `scatter`, so that a lost copy can be replaced."""
        key = f"riverlens-data-{hashlib.sha256(content).hexdigest()}"
        if self._sent is None or self._sent.key != key:
            self._sent = self._client.submit(bytes, content, key=key)
        return self._sent

    def _finish(self, waiting: dict[Any, int]) -> Finished[Any]:
        # When to look whether the cluster has workers. It is said only once in each silence.
        next_check = time.monotonic() + _PATIENCE_SECONDS
        while waiting:
            if done := [future for future in waiting if future.done()]:
                for future in done:
                    result = pickle.loads(future.result())
                    future.release()
                    yield waiting.pop(future), result
                next_check = time.monotonic() + _PATIENCE_SECONDS
            elif time.monotonic() > next_check:
                next_check += _PATIENCE_SECONDS
                if self._client.status == "running" and not self._client.nthreads():
                    next_check = math.inf
                    log.warning("The scheduler has no workers. Waiting for `dask worker` to join.")
            else:
                time.sleep(0.05)


def _work(expected_version: str, shared: bytes, task: bytes) -> bytes:
    """What a worker runs."""
    if code_version() != expected_version:
        raise InputError(
            f"A worker has riverlens {code_version()}, and this machine {expected_version}. "
            "Install the same on all, and start the workers again."
        )
    work, item = pickle.loads(task)
    data = pickle.loads(shared)
    # As on one machine. It is not undone, since the worker's other threads rely on it too.
    threadpool_limits(1, "blas")
    return pickle.dumps(work(data, item))
