"""A lock between processes, which the system lets go of when its holder dies."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from riverlens.errors import InputError
from riverlens.files import writing

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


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
    with os.fdopen(_acquire(path), "rb", buffering=0) as file:
        try:
            yield
        finally:
            # Elsewhere the file must go while it is still held. Windows deletes no open file.
            if sys.platform == "win32":
                file.close()
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()


def _acquire(path: Path) -> int:
    # The last holder may remove the file between any two of these steps.
    for _ in range(10):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except FileNotFoundError:
            continue
        try:
            _lock(descriptor)
        except (BlockingIOError, PermissionError):
            os.close(descriptor)
            break
        except OSError:
            pass  # Some clusters' file systems have no locks, and must still take a run.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
        os.close(descriptor)
    raise HeldError(path)
