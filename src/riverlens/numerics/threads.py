"""One thread pool policy for every kernel that releases the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None = None) -> int:
    """Threads to use: all allowed cores for None or -1, and one fewer for each step below."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, (cores or 1) + 1 + (n_jobs or -1))


def thread_stream(
    work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None
) -> Iterator[Result]:
    """`work` of each item, in order. An error or Ctrl-C drops the items not yet started."""
    items = list(items)
    threads = min(thread_count(n_jobs), len(items))
    if threads <= 1:
        yield from map(work, items)
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(work, items)


def thread_map(
    work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None
) -> list[Result]:
    """All results of `thread_stream`."""
    return list(thread_stream(work, items, n_jobs))
