"""Store tasks' results, so that a stopped run need not start again."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from riverlens.common.tasks import Finished, Item, Result, Shared, Tasks
from riverlens.execution.codec import UnsupportedError, decode, encode

log = logging.getLogger(__name__)
# The libraries whose version can change a number.
_LIBRARIES = ("numpy", "numba", "pandas", "scipy", "scikit-learn")


@cache
def code_version() -> str:
    """The version, and a digest of the source, which in a checkout changes under one number."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{version('riverlens')}+{digest.hexdigest()[:12]}"


def fingerprint(value: Any) -> str | None:
    """A content hash that is the same in any process, or None for a value that has no form."""
    # Each array is held beside its digest, so that no other can take its id meanwhile.
    seen: dict[int, tuple[np.ndarray, str]] = {}

    def summarise(array: np.ndarray) -> Any:
        if id(array) not in seen:
            seen[id(array)] = array, hashlib.sha256(array.ravel().view(np.uint8).data).hexdigest()
        return [str(array.dtype), array.shape, seen[id(array)][1]]

    try:
        form = encode(value, summarise, functions=True)
    except UnsupportedError:
        return None
    return hashlib.sha256(json.dumps(form).encode()).hexdigest()


class ResultStore:
    """A folder with one npz file for each value. It is a help, so no fault in it stops a run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._has_warned = False

    def put(self, key: str, value: Any) -> bool:
        """Whether the value could be kept."""
        arrays: dict[str, Any] = {}

        def keep(array: np.ndarray) -> str:
            name = str(len(arrays))
            arrays[name] = array
            return name

        try:
            form = json.dumps([key, encode(value, keep)]).encode()
        except UnsupportedError as error:
            log.debug("A result that holds %s is not stored.", error)
            return False
        draft = self.folder / f"{key}.part"
        try:
            self.folder.mkdir(exist_ok=True, mode=0o700)
            with draft.open("wb") as file:
                np.savez(file, allow_pickle=False, form=np.frombuffer(form, np.uint8), **arrays)
            draft.replace(self._path(key))
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            if not self._has_warned:
                advice = "The run goes on, but would redo that work if it were stopped."
                log.warning("Finished work could not be kept: %s. %s", error.strerror, advice)
            self._has_warned = True
            return False
        return True

    def get(self, key: str) -> Any:
        """Raises KeyError for a value that is absent or, by the archive's checksums, damaged."""
        try:
            with self._path(key).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                stored_key, form = json.loads(arrays["form"].tobytes())
                if stored_key == key:
                    return decode(form, arrays.__getitem__)
        except Exception as error:  # Whatever is wrong with the file, the work can be done again.
            log.debug("No stored result for %s: %r", key, error)
        raise KeyError(key)

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.npz"


class ResumedTasks(Tasks):
    """Tasks that skip what `folder` has a result for. `tell` hears what was reused.

    A task is a function of its arguments, so its result is filed under all of them and the code's
    version. Other data or settings give another name, and nothing has to be invalidated.
    """

    def __init__(
        self, tasks: Tasks, folder: Path, tell: Callable[[str], None] = lambda line: None
    ) -> None:
        super().__init__(tasks.watch)
        self._tasks = tasks
        self._store = ResultStore(folder)
        self._tell = tell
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
        left = []
        reused = 0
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
