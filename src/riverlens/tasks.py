"""How repeated work is handed out, so that the code that repeats it need not know where it runs."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

from riverlens.threads import thread_count

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


class TaskMap(Protocol):
    """Gives `work(shared, item)` for each item, in order.

    `work` is a module-level function of its arguments alone. `shared` holds the large data, which
    travels once. `label` names the job to the person who waits for it.
    """

    def __call__(
        self,
        work: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        label: str,
    ) -> list[Result]: ...


@dataclass(frozen=True)
class LocalTasks:
    """A `TaskMap` for this machine. `watch` wraps the results as they come, to show progress."""

    watch: Callable[[Iterable[Any], int, str], Iterable[Any]] = lambda results, *_: results

    def __call__(
        self,
        work: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        label: str,
    ) -> list[Result]:
        # The kernels use every core. A second task at a time fills the gaps between them, where
        # more would only multiply the memory. BLAS's threads would spin against the kernels'.
        pool = ThreadPoolExecutor(min(thread_count(), 2))
        with threadpool_limits(1, "blas"):
            try:
                return list(self.watch(pool.map(partial(work, shared), items), len(items), label))
            finally:
                pool.shutdown(cancel_futures=True)
