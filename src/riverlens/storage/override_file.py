"""The file beside a run that holds its forecasters' overrides, and that every forecast reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from riverlens.common.files import read_text, write_atomically, writing
from riverlens.common.locking import work_folder
from riverlens.errors import InputError
from riverlens.issuing.overrides import Override
from riverlens.storage.amendments import beside_run
from riverlens.storage.contents import Amendment

_OVERRIDES = TypeAdapter(list[Override])
_LARGEST_BYTES = 10_000_000
_LOCK_SECONDS = 30

_elsewhere = ContextVar[Path | None]("elsewhere", default=None)


@contextmanager
def overrides_in(file: Path | None) -> Iterator[None]:
    """Use another file of overrides, so that an exercise changes no real forecast."""
    token = _elsewhere.set(file)
    try:
        yield
    finally:
        _elsewhere.reset(token)


def override_file(amendment: Amendment) -> Path | None:
    """The file of a run's overrides. A run that was never saved has none."""
    usual = beside_run(amendment.files[0].parent, "desk.json") if amendment.files else None
    return _elsewhere.get() or usual


def read_overrides(file: Path | None) -> list[Override]:
    if not (file and file.exists()):
        return []
    try:
        return _OVERRIDES.validate_json(read_text(file, _LARGEST_BYTES))
    except ValidationError:
        raise InputError(f"{file} is damaged. Delete it, and enter its changes again.") from None


@contextmanager
def editing_overrides(file: Path) -> Iterator[list[Override]]:
    """The list, to change in place. Two people take turns."""
    from filelock import FileLock

    with writing(file):
        work_folder(file).mkdir(exist_ok=True)
        with FileLock(work_folder(file) / "lock", _LOCK_SECONDS):
            overrides = read_overrides(file)
            yield overrides
            write_atomically(file, _OVERRIDES.dump_json(overrides, indent=2))
