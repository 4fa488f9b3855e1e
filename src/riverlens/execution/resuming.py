"""Tasks whose results outlive the process, so that a stopped run need not start again."""

from collections.abc import Callable, Sequence
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from riverlens.execution.store import Store, code_version, fingerprint
from riverlens.tasks import Finished, Item, Result, Shared, Tasks

# The libraries whose version can change a number.
_LIBRARIES = ("numpy", "numba", "pandas", "scipy", "scikit-learn")


class ResumedTasks(Tasks):
    """Hands to `tasks` only what `folder` has no result for. `tell` hears what was reused.

    A task is a function of its arguments, so its result is filed under all of them and the code's
    version. Other data or settings give another name, and nothing has to be invalidated.
    """

    def __init__(
        self, tasks: Tasks, folder: Path, tell: Callable[[str], None] = lambda line: None
    ) -> None:
        super().__init__(tasks.watch)
        self._tasks, self._store, self._tell = tasks, Store(folder), tell
        self._versions = (code_version(), *map(version, _LIBRARIES))
        self._done_now: set[str] = set()

    def stream(
        self,
        work: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        label: str,
    ) -> Finished[Result]:
        job = fingerprint((self._versions, work, shared))
        keys = [job and fingerprint((job, item)) for item in items]
        left, reused = [], 0
        for position, key in enumerate(keys):
            try:
                result = self._store.get(key or "")
            except KeyError:
                left.append(position)
            else:
                reused += key not in self._done_now
                yield position, result
        if reused:
            self._tell(f"{label}: {reused} of {len(items)} were finished by an earlier run.")
        if not left:
            return
        with closing(self._tasks.stream(work, shared, [items[n] for n in left], label)) as finished:
            for number, result in finished:
                if key := keys[left[number]]:
                    self._store.put(key, result)
                    self._done_now.add(key)
                yield left[number], result
