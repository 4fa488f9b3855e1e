"""Work spread over the cores, with only a few results in memory at once."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from joblib import Parallel, delayed

from riverlens.threads import thread_count

_WAITING_BYTES = 100_000_000
_LARGEST_ROUND = 2000


def spread(
    work: Callable[..., Any], jobs: Sequence[tuple], result_bytes: int, in_parallel: bool
) -> Iterator[Any]:
    """`work(*job)` for each job, in order. Processes, since HDF5 serves one thread at a time."""
    cores = thread_count() if in_parallel else 1
    # joblib would run ahead of a slow reader of its results, so it gets a round at a time.
    size = max(2 * cores, min(_WAITING_BYTES // result_bytes, _LARGEST_ROUND))
    with Parallel(cores, return_as="generator", max_nbytes=None) as parallel:
        for start in range(0, len(jobs), size):
            yield from parallel(delayed(work)(*job) for job in jobs[start : start + size])
