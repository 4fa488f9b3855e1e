"""Where a grid's cells lie, and what every format says of one of its files."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError

from riverlens.errors import InputError, suggest
from riverlens.records.conventions import Conventions
from riverlens.records.request import quoted

Window = tuple[slice, slice]


@dataclass(frozen=True, eq=False)
class GridLayout:
    """Where a file's cells lie: `x` and `y` are their centres as (row, column), in its order.

    They are in the unit of `crs`, or in kilometres if `in_km`.
    """

    x: np.ndarray
    y: np.ndarray
    crs: str | None
    in_km: bool = False

    @classmethod
    def of_axes(cls, x: np.ndarray, y: np.ndarray, crs: str | None, in_km: bool = False) -> Self:
        x, y = np.meshgrid(x.astype(float), y.astype(float), copy=False)
        return cls(x, y, crs, in_km)

    @property
    def key(self) -> tuple:
        """A key that is equal for files on one grid, and far cheaper than comparing every cell."""
        corners = (axis[end, end] for axis in (self.x, self.y) for end in (0, -1))
        return self.crs, self.x.shape, *corners

    def placed(self, given: str | None, source: str, table: str) -> tuple[Self, CRS]:
        """The layout in its projection's unit, and that projection: `given`, or the file's own."""
        if min(self.x.shape) < 2:
            raise InputError(f"{source} is one cell wide. Read it as a [series.NAME] instead.")
        if not (text := given or self.crs):
            raise InputError(
                f'{source} states no projection. Add a line like crs = "EPSG:2154" to [{table}], '
                'or crs = "EPSG:4326" if its coordinates are degrees.'
            )
        crs = parse_crs(text, f"[{table}] crs" if given else source)
        if crs.is_geographic and self.x.max() > 180:
            return replace(self, x=(self.x + 180) % 360 - 180), crs
        if self.in_km and crs.is_projected:
            factor = 1000 / metres_in_unit(crs)
            return replace(self, x=self.x * factor, y=self.y * factor, in_km=False), crs
        return self, crs

    @property
    def cell_size(self) -> float:
        """The longer side of the cell in the middle."""
        row, column = (size // 2 for size in self.x.shape)
        x, y = (axis[row - 1 : row + 1, column - 1 : column + 1] for axis in (self.x, self.y))
        across = np.abs(x - x[1, 1])
        across = np.where(
            (across > 180) & (across < 360) & (np.abs(x) <= 180), 360 - across, across
        )
        return float(np.hypot(across, y - y[1, 1])[[0, 1], [1, 0]].max())

    def around(self, bounds: tuple[float, ...], cells: float) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns with a cell in some bounds, or so many cells beyond them."""
        west, south, east, north = np.add(bounds, cells * self.cell_size * np.array([-1, -1, 1, 1]))
        near = (self.x >= west) & (self.x <= east) & (self.y >= south) & (self.y <= north)
        return np.flatnonzero(near.any(axis=1)), np.flatnonzero(near.any(axis=0))


@dataclass(frozen=True, eq=False)
class GridFile:
    """An open file. `read` gives some of its frames as float64, with NaN for its fill value.

    `declared` has the unit, the zone, and the codes and limits that are still to be applied.
    `times` has the frames' stamps if the file holds any, and `starts` the start of their intervals
    if it says. `packing` is the scale and offset that `read` has applied. `name` is the variable's,
    `words` its descriptions, and `caution` a warning about its stamps.
    """

    layout: GridLayout
    declared: Conventions
    read: Callable[[slice, Window], np.ndarray]
    times: pd.DatetimeIndex | None = None
    starts: pd.DatetimeIndex | None = None
    packing: tuple[float, float] = (1.0, 0.0)
    name: str = ""
    words: str = ""
    caution: str | None = None

    @property
    def unit(self) -> str | None:
        return self.declared.unit


def choose_grid(
    names: list[str], likely: list[str], wanted: str | None, source: Path, table: str
) -> str:
    """The `wanted` one of a file's grids, or else the only `likely` one."""
    if wanted and wanted not in names:
        raise InputError(
            f"{source} has no grid {quoted(wanted)}. {suggest(wanted, names)} "
            f"Correct variable in [{table}]."
        )
    if not wanted and len(likely) > 1:
        advice = f'Add variable = "NAME" to [{table}]. {suggest("", likely)}'
        raise InputError(f"{source} holds {len(likely)} grids. {advice}")
    return wanted or likely[0]


@lru_cache(maxsize=16)
def parse_crs(text: str, source: str) -> CRS:
    try:
        crs = CRS.from_user_input(text)
    except CRSError:
        crs = None
    if crs is None or not (crs.is_geographic or crs.is_projected):
        raise InputError(
            f'{source}: {quoted(text)} is no known projection. Give one like crs = "EPSG:2154".'
        )
    return crs


def crs_words(crs: CRS) -> str:
    """A projection's name or, since a PROJ string gives none, its kind."""
    projection = crs.coordinate_operation
    return projection.method_name if crs.name == "unknown" and projection else crs.name


def metres_in_unit(crs: CRS) -> float:
    return float(crs.axis_info[0].unit_conversion_factor)


def reprojection(source: CRS, to: CRS) -> Callable[[Any, Any], tuple[np.ndarray, np.ndarray]]:
    """A function from x and y in one projection to those in another."""
    if source == to:
        return lambda x, y: (np.asarray(x), np.asarray(y))
    return Transformer.from_crs(source, to, always_xy=True).transform
