"""A lock between processes, which the system lets go of when its holder dies."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from riverlens.common.files import writing
from riverlens.errors import InputError

# How a file system says that it has no locks. Some clusters' have none, and must still take a run.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class HeldError(Exception):
    """Someone else has the lock."""


def work_folder(path: Path) -> Path:
    """The hidden folder beside an output, which holds its lock and the work towards it."""
    place = Path(os.path.realpath(path))
    return place.parent / f".{place.name}.riverlens"


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Refuse at once if another process is making this file or folder."""
    with ExitStack() as stack:
        try:
            with writing(path):
                stack.enter_context(locked(work_folder(path) / "lock"))
        except HeldError:
            raise InputError(
                f"Another run is writing to {path}. Wait for it to end, or choose another place."
            ) from None
        yield


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock file. It is removed afterwards, with its folder if that is then empty."""
    from filelock import FileLock, Timeout

    # A soft lock is a plain file, which a run that was killed on another host would leave behind.
    lock = FileLock(path, blocking=False, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout:
        raise HeldError(path) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    with ExitStack() as stack:
        stack.callback(_quietly, path.parent.rmdir)
        stack.callback(lock.release)
        # Removed later, the file might be the next holder's. On Windows, `release` removes it.
        stack.callback(_quietly, path.unlink)
        yield


def _quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()
