"""GeoTIFFs and ESRI's ASCII grids: one frame each, with its time in the file's name."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning

from riverlens.errors import InputError
from riverlens.radar.grids.layout import GridFile, GridLayout, Window
from riverlens.radar.grids.names import imerg_conventions
from riverlens.records.conventions import Conventions
from riverlens.records.limits import MOST_CELLS, refuse_above


@contextmanager
def open_file(path: Path, variable: str | None, table: str) -> Iterator[GridFile]:
    # The driver is named, since some of GDAL's others fetch whatever a file points to.
    driver = "AAIGrid" if path.suffix.lower() == ".asc" else "GTiff"
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        # Or else GDAL lists the whole folder for every file, in search of its side files.
        rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"),
        rasterio.open(path, driver=driver) as file,
    ):
        refuse_above(MOST_CELLS, file.width * file.height, str(path), "cells in a frame")
        band = _band(file, variable, path, table)
        if driver == "GTiff" and not _has_cells(file, band):
            raise InputError(f"{path} is half written, and has no cells yet. Save it again.")
        scale = file.scales[band - 1]
        offset = file.offsets[band - 1]

        def read(frames: slice, window: Window) -> np.ndarray:
            return read_bands(file, [band], window) * scale + offset

        tags = {key.lower(): text for key, text in (file.tags() | file.tags(band)).items()}
        unit = file.units[band - 1] or tags.get("units") or tags.get("unit")
        declared = Conventions(unit=unit).over(imerg_conventions(path.name))
        yield GridFile(raster_layout(file, path), declared, read, packing=(scale, offset))


def read_bands(file: rasterio.DatasetReader, bands: list[int], window: Window) -> np.ndarray:
    edges = tuple((part.start, part.stop) for part in window)
    return file.read(bands, window=edges, masked=True, out_dtype="float64").filled(np.nan)


def _band(file: rasterio.DatasetReader, wanted: str | None, path: Path, table: str) -> int:
    for band, description in enumerate(file.descriptions, 1):
        if file.count == 1 or (wanted and wanted in (str(band), description)):
            return band
    raise InputError(
        f"{path} has {file.count} bands, and a file gives one frame. Choose one with a line like "
        f'variable = "1" in [{table}], or save a series of frames as NetCDF.'
    )


def _has_cells(file: rasterio.DatasetReader, band: int) -> bool:
    """Whether any block is listed. Until a writer closes the file none is, and all read as 0."""
    return any(
        file.get_tag_item(f"BLOCK_OFFSET_{column}_{row}", "TIFF", band)
        for (row, column), _ in file.block_windows(band)
    )


def raster_layout(file: rasterio.DatasetReader, path: Path) -> GridLayout:
    to = file.transform
    if to.is_identity:
        raise InputError(f"{path} does not say where its cells lie. Save it with its georeference.")
    crs = file.crs.to_wkt() if file.crs else None
    columns = np.arange(file.width) + 0.5
    rows = np.arange(file.height) + 0.5
    if to.b or to.d:
        across, down = np.meshgrid(columns, rows)
        return GridLayout(
            to.c + to.a * across + to.b * down, to.f + to.d * across + to.e * down, crs
        )
    return GridLayout.of_axes(to.c + to.a * columns, to.f + to.e * rows, crs)
