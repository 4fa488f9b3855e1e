"""The Dutch weather service's composites, in its own layout of HDF5."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.radar.grids.formats.hdf5 import attributes, frame_shape, packed_frame
from riverlens.radar.grids.layout import GridFile, GridLayout, choose_grid
from riverlens.records.request import quoted

_UNITS = {"MM": "mm", "MM/H": "mm/h", "MM/HR": "mm/h", "DBZ": "dBZ"}
_NUMBER = r"[\d.]+(?:[eE][-+]?\d+)?"
_FORMULA = re.compile(rf"GEO=({_NUMBER})\*PV(?:\+?(-?{_NUMBER}))?")
_CODES = ("calibration_missing_data", "calibration_out_of_image")


@contextmanager
def open_file(path: Path, variable: str | None, table: str) -> Iterator[GridFile]:
    with h5py.File(path, "r") as file:
        images = {name: attributes(file, name) for name in file if re.fullmatch(r"image\d+", name)}
        name = choose_grid(list(images), [], variable or "image1", path, table)
        parameter = images[name].get("image_geo_parameter", "")
        if sum(image.get("image_geo_parameter") == parameter for image in images.values()) > 1:
            raise InputError(f"{path} is a forecast, and holds no measured rain. Leave it out.")
        stated = parameter.rpartition("[")[2].rstrip("]")
        unit = _UNITS.get(stated.upper(), stated or None)

        calibration = attributes(file, f"{name}/calibration")
        text = calibration.get("calibration_formulas", "")
        if not (formula := _FORMULA.fullmatch(text.replace(" ", ""))):
            raise InputError(f"{path} is packed by {quoted(text)}, which is not read.")
        overview = attributes(file, "overview")
        cells = file[f"{name}/image_data"]
        start, end = (_time(overview[f"product_datetime_{key}"]) for key in ("start", "end"))
        yield packed_frame(
            cells,
            _layout(file, frame_shape(cells, path)),
            unit,
            packing=(float(formula[1]), float(formula[2] or 0)),
            # Reflectivity lists 0 as missing, and means by it that there was no echo.
            missing=[calibration[key] for key in _CODES if calibration.get(key)],
            zero=[0],
            interval=(start if unit == "mm" and start < end else None, end),
        )


def _time(text: str) -> pd.Timestamp:
    date, _, time = text.partition(";")
    return pd.Timestamp(date) + pd.Timedelta(time)


def _layout(file: Any, shape: tuple[int, int]) -> GridLayout:
    """The layout, whose offsets count cells from the origin to the upper left corner."""
    about = attributes(file, "geographic")
    x, y = (
        (about[f"geo_{name}_offset"] + np.arange(count) + 0.5) * about[f"geo_pixel_size_{axis}"]
        for name, axis, count in (("column", "x", shape[1]), ("row", "y", shape[0]))
    )
    text = attributes(file, "geographic/map_projection")["projection_proj4_params"]
    # Older files give the Earth's radii in km, which PROJ takes for another planet's.
    text = re.sub(r"(\+[ab]=)(6\d{3}(?:\.\d*)?)(?!\d)", lambda m: f"{m[1]}{m[2]}e3", text)
    return GridLayout.of_axes(x, y, text, in_km=True)
