"""The German weather service's RADOLAN composites, in their binary format."""

import io
import re
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from riverlens.errors import InputError
from riverlens.radar.packed import unpacked

# The product, day and time, the "station" of all composites, month and year, and the length.
SIGNATURE = re.compile(rb"[A-Z%][A-Z0-9]\d{6}10000\d{4}BY")
LARGEST_BYTES = 100_000_000
_HEADER_BYTES = 4096
_REFLECTIVITY = ("RX", "WX", "EX", "WN")
_RAIN = re.compile(r"R[BHLUVWYZ]|E[BHWYZ]|S[FHQ23]|D[23]|W[1-4]|YW")
_DAMAGE = (OSError, EOFError, ValueError, KeyError, IndexError, zlib.error)


def is_radolan(path: Path) -> bool:
    """Whether the file starts as a composite does, compressed or not."""
    try:
        return bool(SIGNATURE.match(_content(path, 32)))
    except _DAMAGE:
        return False


def read_radolan_stamp(path: Path) -> tuple[pd.Timestamp, pd.Timedelta]:
    """The end of the composite's interval, in UTC, and its length. Reads only the header."""
    _, header = _read(path, with_cells=False)
    return pd.Timestamp(header["datetime"], tz="UTC"), pd.Timedelta(seconds=_seconds(header))


def read_radolan(path: Path) -> xr.DataArray:
    """A (y, x) grid, north first, in mm or in dBZ as `units` says. No data and clutter are NaN.

    The scalar `time` is the interval's end in UTC, without a zone.
    """
    cells, header = _read(path, with_cells=True)
    values: np.ndarray = cells.astype(np.float32)
    is_reflectivity = header["producttype"] in _REFLECTIVITY
    if is_reflectivity:
        values = values / 2 - 32.5  # from RVP6 units
    for flagged in ("nodatamask", "cluttermask"):
        values.flat[header[flagged]] = np.nan
    attributes = {
        "units": "dBZ" if is_reflectivity else "mm",
        "interval_seconds": _seconds(header),
        "product": header["producttype"],
        "crs_wkt": header["crs_wkt"],
    }
    places = {"y": header["y"][::-1], "x": header["x"], "time": pd.Timestamp(header["datetime"])}
    return xr.DataArray(values[::-1], places, ("y", "x"), "rain", attributes)


def _content(path: Path, most_bytes: int) -> bytes:
    with path.open("rb") as file, unpacked(file) as content:
        return content.read(most_bytes)


def _read(path: Path, with_cells: bool) -> tuple[np.ndarray, dict[str, Any]]:
    from wradlib.io import read_radolan_composite

    try:
        content = _content(path, LARGEST_BYTES if with_cells else _HEADER_BYTES)
        if not SIGNATURE.match(content):
            raise ValueError
        cells, header = read_radolan_composite(io.BytesIO(content), loaddata=with_cells)
        header |= _places(header["nrow"], header["ncol"], header.get("formatversion", 3) >= 5)
    except _DAMAGE:
        raise InputError(
            f"{path} is damaged, or is no RADOLAN composite. Download it again, or remove it."
        ) from None
    product = header["producttype"]
    if header.get("predictiontime") or not (product in _REFLECTIVITY or _RAIN.fullmatch(product)):
        raise InputError(
            f"{path} is RADOLAN's {product}, and holds no measured rain. Use RW, RY, YW, SF or RX."
        )
    return cells, header


def _seconds(header: dict[str, Any]) -> int:
    return header.get("intervalseconds") or 300


@cache
def _places(rows: int, columns: int, on_ellipsoid: bool) -> dict[str, Any]:
    from wradlib.georef import create_crs, get_radolan_coordinates

    crs = create_crs("dwd-radolan-wgs84" if on_ellipsoid else "dwd-radolan-sphere")
    x, y = get_radolan_coordinates(rows, columns, crs=crs, mode="center")
    return {"x": x[:columns], "y": y[:rows], "crs_wkt": crs.to_wkt()}
