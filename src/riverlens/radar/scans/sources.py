"""The files that a user means by paths, folders, patterns and zip archives."""

import glob
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

from riverlens.errors import InputError
from riverlens.radar.packed import unpacked

LARGEST_BYTES = 2_000_000_000
_BLOCK_BYTES = 1 << 20
_NO_SCANS = (".png", ".jpg", ".txt", ".md", ".pdf", ".toml", ".csv", ".ini", ".db", ".part")


@dataclass(frozen=True, slots=True)
class Source:
    """A file, or a member of the zip archive at `path`."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return str(self.path) if self.member is None else f"{self.member} in {self.path}"


def find_files(scans: Iterable[str | Path]) -> list[Path]:
    """Each file once. Patterns are expanded here too, since a Windows shell leaves them alone."""
    found: dict[Path, Path] = {}
    for scan in scans:
        path = Path(scan).expanduser()
        if path.is_file():
            files = [path]
        else:
            matches = [path] if path.is_dir() else glob.glob(str(path), recursive=True)  # noqa: PTH207
            files = sorted(file for match in matches for file in _files_under(Path(match)))
        if not files:
            raise InputError(f"No scan was found at {scan}. Check the path.")
        found |= {file.resolve(): file for file in files}
    return list(found.values())


def sources_in(file: Path) -> list[Source]:
    """The file itself, or the members if it is a zip archive."""
    if file.suffix.lower() != ".zip":
        return [Source(file)]
    with zipfile.ZipFile(file) as archive:
        names = sorted(member.filename for member in archive.infolist() if not member.is_dir())
    return [Source(file, name) for name in names if _may_be_scan(PurePosixPath(name))]


@contextmanager
def plain_file(source: Source) -> Iterator[Path]:
    """A path to the source's content, unpacked for the while if need be, as the readers want."""
    with _open(source) as file, unpacked(file) as content:
        if source.member is None and content is file:
            yield source.path
            return
        # Windows cannot delete a file that a reader has left mapped.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            # The ending is all that tells the older Furuno format's kinds of scan apart.
            name = source.member or source.path.name
            ending = next((end for end in (".scn", ".sppi", ".rhi") if end in name), "")
            with (path := Path(folder) / f"scan{ending}").open("wb") as copy:
                while block := content.read(_BLOCK_BYTES):
                    if copy.write(block) and copy.tell() > LARGEST_BYTES:
                        raise InputError(f"it unpacks to over the limit of {LARGEST_BYTES:,} bytes")
            yield path


def close_archives() -> None:
    _archive.cache_clear()


def _open(source: Source) -> IO[bytes]:
    if source.member is None:
        return source.path.open("rb")
    return _archive(source.path.resolve(), source.path.stat().st_mtime_ns).open(source.member)


@lru_cache(maxsize=4)
def _archive(path: Path, modified: int) -> zipfile.ZipFile:
    """Kept open, or every scan would pay for reading the list of all the others."""
    return zipfile.ZipFile(path)


def _files_under(path: Path) -> Iterator[Path]:
    if path.is_dir():
        inside = (file for file in path.rglob("*") if _may_be_scan(file.relative_to(path)))
        yield from filter(Path.is_file, inside)
    elif _may_be_scan(Path(path.name)):
        yield path


def _may_be_scan(path: Path | PurePosixPath) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) and part != ".." for part in path.parts)
    return not hidden and path.suffix.lower() not in _NO_SCANS
