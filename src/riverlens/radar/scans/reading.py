"""The work on one file, which any process can do. A failure is a result, and stops nothing."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr

from riverlens.clock import HOUR
from riverlens.common.files import is_full_disk
from riverlens.errors import InputError
from riverlens.radar.radolan import read_radolan
from riverlens.radar.scans.correcting import correct, rain_rate
from riverlens.radar.scans.formats import FORMATS, format_of
from riverlens.radar.scans.gridding import Grid, Site, to_grid
from riverlens.radar.scans.sources import Source, plain_file
from riverlens.radar.scans.sweep import LONGEST_REACH_M, Header, NoRainSweep, Sweep


class NoRoomError(Exception):
    """The disk's fault, which must not pass for a damaged scan and leave a hole in the rain."""


@dataclass(frozen=True, slots=True)
class Scan:
    source: Source
    format: str
    header: Header


@dataclass(frozen=True, slots=True)
class Skipped:
    """`is_sound` marks a file that is whole, but holds something else than is needed."""

    source: Source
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


def survey(source: Source, elevation: float | None) -> Scan | Skipped:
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


def grid_of(composite: xr.DataArray) -> Grid:
    x, y = composite["x"].to_numpy(), composite["y"].to_numpy()
    cell_m = float(round(x[1] - x[0]))
    west, north = float(x[0]) - cell_m / 2, float(y[0]) + cell_m / 2
    return Grid(composite.attrs["crs_wkt"], west, north, cell_m, (len(y), len(x)))


def gridded_rate(
    copies: list[Scan], radar: Radar, grid: Grid, zr: tuple[float, float]
) -> tuple[Scan, np.ndarray | None, list[Skipped]]:
    """The first sound one of a scan's copies, its rain in mm/h, and the copies that failed."""
    skipped: list[Skipped] = []
    for scan in copies:
        try:
            return scan, _rate(scan, radar, grid, zr), skipped
        except InputError as error:
            skipped.append(Skipped(scan.source, str(error)))
    return scan, None, skipped


def _rate(scan: Scan, radar: Radar, grid: Grid, zr: tuple[float, float]) -> np.ndarray:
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
def _opened(source: Source) -> Iterator[Path]:
    """Any failure within becomes an InputError whose message can follow the source's name."""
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
