"""One thread pool policy for every kernel that releases the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None = None) -> int:
    """Threads to use: all allowed cores for None or -1, and one fewer for each step below."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, (cores or 1) + 1 + (n_jobs or -1))


def thread_map(
    work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None
) -> list[Result]:
    """`work` of each item, in order. An error or Ctrl-C drops the items not yet started."""
    items = list(items)
    return list(thread_stream(work, items, min(thread_count(n_jobs), len(items) or 1), len(items)))


def thread_stream(
    work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None, ahead: int = 4
) -> Iterator[Result]:
    """`work` of each item, in order, with each thread at most so many `ahead` of the reader."""
    threads = thread_count(n_jobs)
    if threads == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(threads)
    started: deque[Future[Result]] = deque()
    try:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > ahead * threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
