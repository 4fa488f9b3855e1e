"""Open a grid file of any format. Each format's library is loaded only for its own files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.radar.grids.layout import GridFile, Layout, Window
from riverlens.radar.radolan import is_radolan, read_radolan
from riverlens.records.table import parsing

FRAME_SUFFIXES = (".tif", ".tiff", ".asc")
_NETCDF_STARTS = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ZARR_MARKS = ("zarr.json", ".zgroup")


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
            if path.is_dir() or head.startswith(_NETCDF_STARTS):
                from riverlens.radar.grids.netcdf import open_netcdf

                file = stack.enter_context(open_netcdf(path, variable, table))
            elif head.startswith(_TIFF_STARTS) or path.suffix.lower() in FRAME_SUFFIXES:
                from riverlens.radar.grids.geotiff import open_geotiff

                file = stack.enter_context(open_geotiff(path, variable, table))
            elif is_radolan(path):
                file = _radolan(path)
            else:
                raise InputError(
                    f"{path} is not NetCDF, Zarr, GeoTIFF or RADOLAN. Check the path in [{table}]. "
                    "Raw scans become grids with: riverlens radar SCAN... --out rain.nc"
                )

        def read(frames: slice, window: Window) -> np.ndarray:
            with parsing(str(path), "a grid"):
                return file.read(frames, window)

        yield replace(file, read=read)


def _radolan(path: Path) -> GridFile:
    frame = read_radolan(path)
    layout = Layout.of_axes(frame.x.to_numpy(), frame.y.to_numpy(), frame.attrs["crs_wkt"])
    values = frame.to_numpy()
    return GridFile(
        layout,
        frame.attrs["units"],
        lambda frames, window: values[window][None].astype(float),
        pd.DatetimeIndex(np.atleast_1d(frame.time)),
    )
