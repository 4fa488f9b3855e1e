"""GRIB2, gzipped or not, as from MRMS and Stage IV. Each message of the rain is a frame."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio

from riverlens.errors import InputError
from riverlens.radar.grids.formats.geotiff import raster_layout, read_bands
from riverlens.radar.grids.layout import GridFile, Window, choose_grid
from riverlens.radar.packed import unpacked
from riverlens.records.conventions import Conventions, Restarts
from riverlens.records.limits import LARGEST_FILE_BYTES, MOST_CELLS, refuse_above

_RAIN = re.compile(r"APCP|PRATE|TPRATE|PrecipRate|.*QPE")
# MRMS stamps a total like a reading of one moment, and gives its period only in its name.
_MRMS_PERIOD = re.compile(r"(?:QPE|Mapper)_?(\d+)([HM])")
_MRMS_DBZ = Conventions(zero=(-99,), missing=(-999,))  # Its codes among rain are negative.
_ACCUMULATION, _UNIT_AT, _LENGTH_AT = "8", 25, 26  # Template 4.8, and two of its entries.
_SECONDS = {0: 60, 1: 3600, 2: 86_400, 10: 10_800, 11: 21_600, 12: 43_200, 13: 1}  # Table 4.4.


@contextmanager
def open_file(path: Path, variable: str | None, table: str) -> Iterator[GridFile]:
    with path.open("rb") as packed, unpacked(packed) as stream:
        content = stream.read(LARGEST_FILE_BYTES + 1)
    refuse_above(LARGEST_FILE_BYTES, len(content), str(path), "bytes")
    if content[7:8] != b"\2":
        raise InputError(f"{path} is GRIB of edition 1, which is not read. Get it as NetCDF.")
    if not content[-4096:].rstrip(b"\0\r\n\3").endswith(b"7777"):
        raise InputError(f"{path} is cut short. Download it again.")
    with rasterio.MemoryFile(content) as memory, memory.open("GRIB") as file:
        refuse_above(MOST_CELLS, file.width * file.height, str(path), "cells in a frame")
        tags = {band: file.tags(band) for band in file.indexes}
        names = list(dict.fromkeys(tags[band]["GRIB_ELEMENT"] for band in tags))
        name = choose_grid(names, list(filter(_RAIN.match, names)) or names, variable, path, table)
        bands = [band for band in tags if tags[band]["GRIB_ELEMENT"] == name]

        def read(frames: slice, window: Window) -> np.ndarray:
            return read_bands(file, bands[frames], window)

        unit = re.sub(r"[\[\]()]", "", tags[bands[0]]["GRIB_UNIT"]).replace("2 s", "2/s")
        declared = Conventions(unit=None if unit == "-" else unit)
        declared = declared.over(_MRMS_DBZ) if unit == "dBZ" else declared
        ends = np.array([int(tags[band]["GRIB_VALID_TIME"].split()[0]) for band in bands])
        lengths = np.array([_length(tags[b], end) for b, end in zip(bands, ends, strict=True)])
        times, starts = (pd.to_datetime(seconds, unit="s") for seconds in (ends, ends - lengths))
        layout = raster_layout(file, path)
        yield GridFile(layout, declared, read, times, starts if lengths.all() else None, name=name)


def _length(tags: dict[str, str], end: int) -> int:
    """The seconds that a message covers, or 0 if it is of one moment."""
    if tags.get("GRIB_PDS_PDTN") == _ACCUMULATION:
        entries = tags["GRIB_PDS_TEMPLATE_ASSEMBLED_VALUES"].split()
        return int(entries[_LENGTH_AT]) * _SECONDS[int(entries[_UNIT_AT])]
    name = tags["GRIB_ELEMENT"]
    if period := _MRMS_PERIOD.search(name):
        return int(period[1]) * (3600 if period[2] == "H" else 60)
    if name.endswith("Since12Z"):
        return int(end - Restarts(offset=12 * 3600).last_before(np.array(end)))
    return 0
