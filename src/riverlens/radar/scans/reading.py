"""Finding the files that a user means, and the work on each, which any process can do.

A failure is a result, and stops nothing.
"""

import glob
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
import xarray as xr

from riverlens.clock import HOUR
from riverlens.common.files import is_full_disk
from riverlens.errors import InputError
from riverlens.radar.packed import unpacked
from riverlens.radar.radolan import read_radolan
from riverlens.radar.scans.correcting import correct, rain_rate
from riverlens.radar.scans.formats import FORMATS, format_of
from riverlens.radar.scans.gridding import MapGrid, Site, to_grid
from riverlens.radar.scans.sweep import LONGEST_REACH_M, NoRainSweep, ScanHeader, Sweep

LARGEST_BYTES = 2_000_000_000
_BLOCK_BYTES = 1 << 20
_NO_SCANS = (".png", ".jpg", ".txt", ".md", ".pdf", ".toml", ".csv", ".ini", ".db", ".part")


@dataclass(frozen=True, slots=True)
class ScanFile:
    """A file, or a member of the zip archive at `path`."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return str(self.path) if self.member is None else f"{self.member} in {self.path}"


def find_files(scans: Iterable[str | Path]) -> list[Path]:
    """The files of some paths, each once. Patterns are expanded, as Windows leaves them alone."""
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


def sources_in(file: Path) -> list[ScanFile]:
    """The file itself, or the members if it is a zip archive."""
    if file.suffix.lower() != ".zip":
        return [ScanFile(file)]
    with zipfile.ZipFile(file) as archive:
        names = sorted(member.filename for member in archive.infolist() if not member.is_dir())
    return [ScanFile(file, name) for name in names if _may_be_scan(PurePosixPath(name))]


@contextmanager
def plain_file(source: ScanFile) -> Iterator[Path]:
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
            path = Path(folder, f"scan{ending}")
            with path.open("wb") as copy:
                while block := content.read(_BLOCK_BYTES):
                    copy.write(block)
                    if copy.tell() > LARGEST_BYTES:
                        raise InputError(f"it unpacks to over the limit of {LARGEST_BYTES:,} bytes")
            yield path


def _open(source: ScanFile) -> IO[bytes]:
    if source.member is None:
        return source.path.open("rb")
    return open_archive(source.path.resolve(), source.path.stat().st_mtime_ns).open(source.member)


@lru_cache(maxsize=4)
def open_archive(path: Path, modified: int) -> zipfile.ZipFile:
    """An archive that is kept open, or every scan would pay for listing all the others."""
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


class NoRoomError(Exception):
    """The disk's fault, which must not pass for a damaged scan and leave a hole in the rain."""


@dataclass(frozen=True, slots=True)
class Scan:
    """A file whose header has been read."""

    source: ScanFile
    format: str
    header: ScanHeader


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file that was left out. One that `is_sound` is whole, but holds something else."""

    source: ScanFile
    reason: str
    is_sound: bool = False


@dataclass(frozen=True)
class Radar:
    """One radar, or one product of composites, which has no site."""

    name: str
    site: Site | None
    band: str | None
    reach_m: float
    gate_m: float


def survey(source: ScanFile, elevation: float | None) -> Scan | Skipped:
    """What a file holds, from its header."""
    try:
        with _opened(source) as path:
            name = format_of(path)
            header = FORMATS[name].read_header(path, elevation)
            is_possible = 0 < header.gate_m < header.reach_m <= LONGEST_REACH_M or header.lasts
            if not (is_possible and 1950 <= header.time.year < 2200):
                raise InputError("its header gives an impossible range or time")
        return Scan(source, name, replace(header, time=header.time.as_unit("s")))
    except InputError as error:
        return Skipped(source, str(error), isinstance(error, NoRainSweep))


def read_sweep(scan: Scan) -> Sweep:
    with _opened(scan.source) as path:
        return FORMATS[scan.format].read_sweep(path, scan.header)


def read_composite(scan: Scan) -> xr.DataArray:
    with _opened(scan.source) as path:
        return read_radolan(path)


def grid_of(composite: xr.DataArray) -> MapGrid:
    x, y = composite["x"].to_numpy(), composite["y"].to_numpy()
    cell_m = float(round(x[1] - x[0]))
    west, north = float(x[0]) - cell_m / 2, float(y[0]) + cell_m / 2
    return MapGrid(composite.attrs["crs_wkt"], west, north, cell_m, (len(y), len(x)))


def gridded_rate(
    copies: list[Scan], radar: Radar, grid: MapGrid, zr: tuple[float, float]
) -> tuple[Scan, np.ndarray | None, list[Skipped]]:
    """The first sound one of a scan's copies, its rain in mm/h, and the copies that failed."""
    skipped: list[Skipped] = []
    for scan in copies:
        try:
            return scan, _rate(scan, radar, grid, zr), skipped
        except InputError as error:
            skipped.append(Skipped(scan.source, str(error)))
    return scan, None, skipped


def _rate(scan: Scan, radar: Radar, grid: MapGrid, zr: tuple[float, float]) -> np.ndarray:
    if radar.site is not None:
        sweep = read_sweep(scan)
        rate = rain_rate(correct(sweep, radar.band).dbz, zr)
        return to_grid(rate, sweep, radar.site, radar.reach_m, grid)
    composite = read_composite(scan)
    if grid_of(composite) != grid:
        raise InputError("its grid differs from the first composite's, so convert it apart")
    if composite.attrs["units"] == "dBZ":
        return rain_rate(composite.to_numpy(), zr)
    return composite.to_numpy() * (HOUR / scan.header.lasts)


@contextmanager
def _opened(source: ScanFile) -> Iterator[Path]:
    """The source as a plain file. A failure within becomes an InputError to follow its name."""
    path = source.path
    try:
        with warnings.catch_warnings(action="ignore"), plain_file(source) as path:
            yield path
    except InputError as error:
        error.args = (str(error).replace(str(path), "it").partition(". ")[0],)
        raise
    except MemoryError:
        raise InputError("it asks for more memory than there is") from None
    # The readers are other projects', and a damaged file can make them raise anything.
    except Exception as error:
        if is_full_disk(error):
            raise NoRoomError(error) from None
        if isinstance(error, PermissionError | FileNotFoundError):
            raise InputError(f"it cannot be read: {error.strerror}") from None
        detail = " ".join(f"{type(error).__name__}: {error}".split())[:120]
        raise InputError(f"it is damaged or cut short ({detail})") from None
