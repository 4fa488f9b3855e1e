"""What ODIM's and KNMI's composites share: one packed frame in an HDF5 file."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from riverlens.radar.grids.layout import GridFile, GridLayout, Window
from riverlens.records.conventions import Conventions
from riverlens.records.limits import MOST_CELLS, refuse_above


def top_groups(path: Path) -> set[str]:
    with h5py.File(path, "r") as file:
        return set(file)


def attributes(file: Any, group: str) -> dict[str, Any]:
    """A group's attributes as plain text and numbers. Many are stored as arrays of one."""
    if group not in file:
        return {}
    found = {}
    for key, value in file[group].attrs.items():
        value = np.asarray(value).item() if np.size(value) == 1 else value
        found[key] = value.decode(errors="replace").strip() if isinstance(value, bytes) else value
    return found


def frame_shape(cells: Any, path: Path) -> tuple[int, int]:
    refuse_above(MOST_CELLS, cells.size, str(path), "cells in a frame")
    return cells.shape


def packed_frame(
    cells: Any,
    layout: GridLayout,
    unit: str | None,
    *,
    packing: tuple[float, float],
    missing: list[float],
    zero: list[float],
    interval: tuple[pd.Timestamp | None, pd.Timestamp],
) -> GridFile:
    """A file of one frame. The codes for no reading and no echo are given as they are stored."""
    scale, offset = packing

    def unpacked(stored: Any) -> np.ndarray:
        return np.asarray(stored, float) * scale + offset

    def read(frames: slice, window: Window) -> np.ndarray:
        return unpacked(cells[window])[None]

    kind = cells.dtype if cells.dtype.kind == "f" else float
    no_reading, no_echo = (tuple(unpacked(np.array(codes, kind))) for codes in (missing, zero))
    declared = Conventions(unit=unit, missing=no_reading, zero=no_echo)
    start, end = (time and pd.DatetimeIndex([time]) for time in interval)
    return GridFile(layout, declared, read, end, start, packing)
