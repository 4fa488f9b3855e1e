"""Tasks in processes on this machine, for long ones that would queue for Python's lock."""

import warnings
from collections.abc import Callable, Sequence

from threadpoolctl import threadpool_limits

from riverlens.common.tasks import Finished, Item, Result, Shared, Tasks
from riverlens.numerics.threads import thread_count

# Each holds a whole fit in memory, and its kernels' threads fill any further cores.
_MOST_WORKERS = 8


class ProcessTasks(Tasks):
    """Tasks on joblib's workers, which take some seconds to start and are kept for the next job."""

    def stream(
        self,
        work: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        label: str,
    ) -> Finished[Result]:
        from joblib import Parallel, delayed

        workers = min(thread_count(), _MOST_WORKERS)
        pool = Parallel(workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        finished = pool(delayed(_numbered)(work, shared, *pair) for pair in enumerate(items))
        try:
            yield from self.watch(finished, len(items), label)
        finally:
            with warnings.catch_warnings(action="ignore"):  # of the tasks that are dropped
                finished.close()


def _numbered(
    work: Callable[[Shared, Item], Result], shared: Shared, position: int, item: Item
) -> tuple[int, Result]:
    with threadpool_limits(1, "blas"):
        return position, work(shared, item)
