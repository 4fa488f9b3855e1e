"""The list of what riverlens wrote into a run folder, by which it knows its own files."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated
from zipfile import BadZipFile

from pydantic import BaseModel, ConfigDict, StringConstraints

from riverlens.common.files import file_stamps
from riverlens.errors import InputError

FORMAT_VERSION = 4
MANIFEST = Path("model/manifest.json")
SETUP = Path("model/setup.json")

# What a damaged file can cause.
_DAMAGE = (
    OSError,
    EOFError,
    BadZipFile,
    RecursionError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
)

# Part of a file's name, so nothing that could lead to another folder.
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w-]*$")]


class Manifest(BaseModel):
    """A folder's list of files: `sha256` of those in model/, and `outputs` of all others."""

    model_config = ConfigDict(defer_build=True)

    format: int
    riverlens: str
    models: list[Name] = []
    catchments: list[str] | None = None  # Set in a regional run: those that have a run folder.
    sites: list[str] | None = None  # The same in a basin.
    waiting: bool | None = None  # Set in a catchment whose run is yet to be made.
    sha256: dict[str, str] = {}
    outputs: dict[str, str] = {}
    tables: dict[Name, dict[str, str]] = {}

    @property
    def parts(self) -> list[str]:
        return self.catchments or self.sites or []

    def record(self, path: Path, content: bytes) -> None:
        if path.parent == MANIFEST.parent:
            self.sha256[path.name] = checksum(content)
        else:
            self.outputs[path.as_posix()] = checksum(content)

    def contradicts(self, path: Path, content: bytes) -> bool:
        """Whether a file has changed, or is not listed."""
        found = checksum(content)
        if path.parent == MANIFEST.parent:
            return found != self.sha256.get(path.name)
        return found != self.outputs.get(path.as_posix())

    def check_lists(self) -> None:
        """Check that a run of one river lists every model and table that it has a file of."""
        models = {Path(name).stem for name in self.sha256 if name.endswith(".npz")} | {"verified"}
        tables = {Path(path).stem for path in self.outputs if path.startswith("tables/")}
        if unlisted := (models - set(self.models)) | (tables - set(self.tables)):
            raise ValueError(f'it does not list "{min(unlisted)}"')

    def wrote(self, folder: Path, path: Path) -> bool:
        """Whether a file of the folder is the run's own. One that a person has edited is theirs."""
        if path == MANIFEST or (path.parent == MANIFEST.parent and path.name in self.sha256):
            return True
        expected = self.outputs.get(path.as_posix())
        file = folder / path
        return expected is not None and file.is_file() and checksum(file.read_bytes()) == expected


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_run(folder: Path) -> bool:
    """Whether a folder holds a run, even one that has lost its manifest."""
    if all((folder / path).is_file() for path in (SETUP, "study.toml", "report.html")):
        return True
    try:
        return {"format", "riverlens"} <= json.loads((folder / MANIFEST).read_bytes()).keys()
    except (OSError, ValueError, AttributeError, RecursionError):
        return False


def read_manifest(folder: Path) -> Manifest:
    refuse_newer(folder, "Upgrade riverlens, or run the study again into another folder.")
    with reading(folder / MANIFEST):
        return Manifest.model_validate(json.loads((folder / MANIFEST).read_bytes()))


def manifest_or_blank(folder: Path) -> Manifest:
    """The manifest or, if it is damaged, an empty one, so that no file is deleted as the run's."""
    try:
        return read_manifest(folder)
    except InputError:
        return Manifest(format=FORMAT_VERSION, riverlens="")


def cached_manifest(folder: Path) -> Manifest:
    """The same, for every site that asks about its basin. A failure may pass, and is not kept."""
    with suppress(InputError):
        return _manifest_as_of(folder, *file_stamps([folder / MANIFEST]))
    return manifest_or_blank(folder)


@lru_cache(maxsize=4)
def _manifest_as_of(folder: Path, *stamps: object) -> Manifest:
    return read_manifest(folder)


def refuse_newer(folder: Path, advice: str) -> None:
    """Refuse a newer format. Only its number is looked at, since all the rest may have changed."""
    try:
        number = json.loads((folder / MANIFEST).read_bytes())["format"]
        is_newer = number > FORMAT_VERSION
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return
    if is_newer:
        raise InputError(
            f"{folder} has format {number}, and this riverlens reads up to {FORMAT_VERSION}. "
            + advice
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file causes into one message."""
    try:
        yield
    except _DAMAGE as error:
        reason = error.strerror if isinstance(error, OSError) else str(error).split("\n")[0]
        raise InputError(
            f"{path} is damaged or missing ({reason}). Restore it, or run the study again."
        ) from None
