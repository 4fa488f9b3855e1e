"""A module for each format of grids, with `open_file(path, variable, table)`."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from riverlens.common.words import list_words
from riverlens.errors import InputError
from riverlens.radar.grids.layout import GridFile, Window
from riverlens.radar.packed import unpacked
from riverlens.radar.radolan import is_radolan
from riverlens.records.formats.netcdf import SIGNATURES
from riverlens.records.tables.table import parsing

FRAME_SUFFIXES = (".tif", ".tiff", ".asc")  # of files that hold one frame, and no time
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf")
_HDF5_SUFFIXES = (".h5", ".hdf", ".hdf5", ".rt-h5")
_GRIB_SUFFIXES = tuple(f".{name}{end}" for name in ("grib2", "grb2") for end in ("", ".gz"))
_HEAD_BYTES = 300
# What people bring that is not read, by its first bytes, and what to do with it.
_NOT_READ = {
    rb"PK\x03\x04|.{257}ustar": "is an archive. Unpack it",
    rb"\x1f\x8b|BZh": "is compressed, and of those only RADOLAN and GRIB2 are read. Unpack it",
    rb".{0,80}BUFR": "is BUFR, which is not read. Get it as ODIM, or convert it to NetCDF",
    rb"\x0e\x03\x13\x01": "is HDF4, which is not read. Convert it to NetCDF",
    rb"\0\0\x02\0": "seems to be the Met Office's Nimrod, which is not read. Convert it to NetCDF",
    rb"GIF8|\x89PNG|P5\s": "is a picture, which is not read. Convert it to GeoTIFF or NetCDF",
}
_ZARR_MARKS = ("zarr.json", ".zgroup")


class Format(NamedTuple):
    """A format. `recognises` takes a path and its first bytes, and folders give its `suffixes`."""

    module: str
    suffixes: tuple[str, ...]
    recognises: Callable[[Path, bytes], bool]


def _is_raster(path: Path, head: bytes) -> bool:
    return head.startswith(_TIFF_STARTS) or path.suffix.lower() in FRAME_SUFFIXES


def _has_groups(*names: str) -> Callable[[Path, bytes], bool]:
    def recognises(path: Path, head: bytes) -> bool:
        if not head.startswith(b"\x89HDF") or path.suffix.lower() in _NETCDF_SUFFIXES:
            return False
        from riverlens.radar.grids.formats.hdf5 import top_groups

        return set(names) <= top_groups(path)

    return recognises


def _is_grib(path: Path, head: bytes) -> bool:
    with path.open("rb") as file, unpacked(file) as content:
        return bool(content.read(4) == b"GRIB")


# The first that recognises a file reads it. A module, with its library, is loaded only then.
FORMATS = {
    "ODIM": Format("odim", _HDF5_SUFFIXES, _has_groups("what", "dataset1")),
    "KNMI's HDF5": Format("knmi", (), _has_groups("geographic", "overview")),
    "NetCDF": Format("netcdf", _NETCDF_SUFFIXES, lambda _, head: head.startswith(SIGNATURES)),
    "Zarr": Format("netcdf", (), lambda path, _: path.is_dir()),
    "GeoTIFF": Format("geotiff", FRAME_SUFFIXES, _is_raster),
    "RADOLAN": Format("radolan", (), lambda path, _: is_radolan(path)),
    "GRIB2": Format("grib", _GRIB_SUFFIXES, _is_grib),
}
SUFFIXES = tuple(suffix for each in FORMATS.values() for suffix in each.suffixes)
FORMAT_NAMES = list_words(list(FORMATS), "or")


def is_zarr(path: Path) -> bool:
    return any((path / mark).is_file() for mark in _ZARR_MARKS)


def _format_of(path: Path, table: str) -> Format:
    head = b""
    if not path.is_dir():
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    for each in FORMATS.values():
        if each.recognises(path, head):
            return each
    for start, words in _NOT_READ.items():
        if re.match(start, head, re.DOTALL):
            raise InputError(f"{path} {words}.")
    raise InputError(
        f"{path} is not {FORMAT_NAMES}. Check the path in [{table}]. "
        "Raw scans become grids with: riverlens radar SCAN... --out rain.nc"
    )


@contextmanager
def open_grid(path: Path, variable: str | None, table: str) -> Iterator[GridFile]:
    """A file of any format, opened. `table` is the study's table that names it, for messages."""
    with ExitStack() as stack:
        with parsing(str(path), "a grid"):
            module = import_module(f"{__name__}.{_format_of(path, table).module}")
            file: GridFile = stack.enter_context(module.open_file(path, variable, table))

        def read(frames: slice, window: Window) -> np.ndarray:
            with parsing(str(path), "a grid"):
                return file.read(frames, window)

        yield replace(file, read=read)
