"""How repeated work is handed out, so that the code that repeats it need not know where it runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

from riverlens.numerics.threads import thread_count

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

# Results as they finish, each with the position of its item.
Finished = Generator[tuple[int, Result], None, None]
# Passes on what it is given, and may show progress. It is told the total and the job's label.
Watch = Callable[[Iterable[Any], int, str], Iterable[Any]]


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


def unwatched(results: Iterable[Any], total: int, label: str) -> Iterable[Any]:
    return results


class Tasks(ABC):
    """A `TaskMap` that can also give its results one by one, to be stored as they come."""

    def __init__(self, watch: Watch = unwatched) -> None:
        self.watch = watch

    @abstractmethod
    def stream(
        self,
        work: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        label: str,
    ) -> Finished[Result]:
        """Closing the stream drops the items that have not started."""

    def __call__(
        self,
        work: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        label: str,
    ) -> list[Result]:
        with closing(self.stream(work, shared, items, label)) as finished:
            results = dict(finished)
        return [results[position] for position in range(len(items))]


class LocalTasks(Tasks):
    """Tasks on this machine's threads."""

    def stream(
        self,
        work: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        label: str,
    ) -> Finished[Result]:
        # The kernels use every core. A second task at a time fills the gaps between them, where
        # more would only multiply the memory. BLAS's threads would spin against the kernels'.
        pool = ThreadPoolExecutor(min(thread_count(), 2))

        def finish() -> Finished[Result]:
            waiting = {pool.submit(work, shared, item): n for n, item in enumerate(items)}
            while waiting:
                # On Windows, Ctrl-C cannot break a wait that has no end.
                done = wait(waiting, timeout=0.5, return_when="FIRST_COMPLETED").done
                for future in sorted(done, key=waiting.__getitem__):
                    yield waiting.pop(future), future.result()

        with threadpool_limits(1, "blas"):
            try:
                yield from self.watch(finish(), len(items), label)
            finally:
                pool.shutdown(wait=False, cancel_futures=True)


def in_turn(
    work: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], label: str
) -> list[Result]:
    """The `TaskMap` for work that is itself a task, and so already has its share of the machine."""
    return [work(shared, item) for item in items]
