"""A module for each format of grids, with `open_file(path, variable, table)`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from riverlens.errors import InputError
from riverlens.radar.grids.layout import GridFile, Window
from riverlens.radar.radolan import is_radolan
from riverlens.records.formats.netcdf import SIGNATURES
from riverlens.records.table import parsing
from riverlens.words import list_words

FRAME_SUFFIXES = (".tif", ".tiff", ".asc")  # of files that hold one frame, and no time
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ZARR_MARKS = ("zarr.json", ".zgroup")


class Format(NamedTuple):
    """`recognises` takes a path and its first bytes. A folder is searched for the `suffixes`."""

    module: str
    suffixes: tuple[str, ...]
    recognises: Callable[[Path, bytes], bool]


def _is_raster(path: Path, head: bytes) -> bool:
    return head.startswith(_TIFF_STARTS) or path.suffix.lower() in FRAME_SUFFIXES


# The first that recognises a file reads it. A module, with its library, is loaded only then.
FORMATS = {
    "NetCDF": Format(
        "netcdf", (".nc", ".nc4", ".cdf"), lambda _, head: head.startswith(SIGNATURES)
    ),
    "Zarr": Format("netcdf", (), lambda path, _: path.is_dir()),
    "GeoTIFF": Format("geotiff", FRAME_SUFFIXES, _is_raster),
    "RADOLAN": Format("radolan", (), lambda path, _: is_radolan(path)),
}
SUFFIXES = tuple(suffix for each in FORMATS.values() for suffix in each.suffixes)
FORMAT_NAMES = list_words(list(FORMATS), "or")


def is_zarr(path: Path) -> bool:
    return any((path / mark).is_file() for mark in _ZARR_MARKS)


def _head(path: Path) -> bytes:
    with parsing(str(path), "a grid"), path.open("rb") as file:
        return file.read(4)


@contextmanager
def open_grid(path: Path, variable: str | None, table: str) -> Iterator[GridFile]:
    """`table` is the study's table that names the file, for messages."""
    head = b"" if path.is_dir() else _head(path)
    with ExitStack() as stack:
        with parsing(str(path), "a grid"):
            found = next((each for each in FORMATS.values() if each.recognises(path, head)), None)
            if found is None:
                raise InputError(
                    f"{path} is not {FORMAT_NAMES}. Check the path in [{table}]. "
                    "Raw scans become grids with: riverlens radar SCAN... --out rain.nc"
                )
            module = import_module(f"{__name__}.{found.module}")
            file: GridFile = stack.enter_context(module.open_file(path, variable, table))

        def read(frames: slice, window: Window) -> np.ndarray:
            with parsing(str(path), "a grid"):
                return file.read(frames, window)

        yield replace(file, read=read)
