"""Work spread over the cores, with only a few results in memory at once."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from joblib import Parallel, delayed

from riverlens.numerics.threads import thread_count

_WAITING_BYTES = 100_000_000
_LARGEST_ROUND = 2000


def spread(
    work: Callable[..., Any], jobs: Sequence[tuple], result_bytes: int, in_parallel: bool
) -> Iterator[Any]:
    """`work(*job)` for each job, in order. Processes, since HDF5 serves one thread at a time."""
    results = _in_rounds(work, jobs, result_bytes, thread_count() if in_parallel else 1)
    # The wait for the processes to start must not count towards an estimate of the time left.
    return chain(list(islice(results, 1)), results)


def _in_rounds(
    work: Callable[..., Any], jobs: Sequence[tuple], result_bytes: int, cores: int
) -> Iterator[Any]:
    # joblib would run ahead of a slow reader of its results, so it gets a round at a time.
    size = max(2 * cores, min(_WAITING_BYTES // result_bytes, _LARGEST_ROUND))
    with Parallel(cores, return_as="generator", max_nbytes=None) as parallel:
        for start in range(0, len(jobs), size):
            yield from parallel(delayed(work)(*job) for job in jobs[start : start + size])
