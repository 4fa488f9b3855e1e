"""Bands of a catchment: by elevation, by any other raster, or by distance to the outlet."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from riverlens.common.words import number_words
from riverlens.errors import InputError
from riverlens.radar.grids.clipping import Clip
from riverlens.radar.grids.formats import open_grid
from riverlens.radar.grids.layout import GridLayout, reprojection
from riverlens.study.radar import BandSettings

_SAMPLES_A_CELL = 100
# A raster that was cut to the outline leaves out some cells on its edge.
_MOST_UNCOVERED = 0.1


class Bands(NamedTuple):
    """Each cell's band, from 0 for the lowest and with -1 outside, and each band in words."""

    numbers: np.ndarray
    words: list[str]


def divide_basin(clip: Clip, settings: BandSettings, table: str) -> Bands:
    """The catchment's bands, of equal area unless the settings give edges."""
    basin = clip.basin
    table = f"{table}.bands"
    if settings.raster:
        values, unit = _raster_at_cells(clip, settings.raster, settings, table)
        phrase = f"{settings.label or settings.variable or settings.raster.stem} {{}} {unit}"
    else:
        values = np.hypot(basin.east_km, basin.north_km)[basin.inside]
        phrase = "{} km from the outlet"
    # Cells that tie stay in one band, whatever the rounding of the projection.
    values = values.round(6)
    edges = settings.edges or _equal_areas(values, clip.weights[basin.inside], settings.number)
    band_of = np.searchsorted(edges, values, "right")
    decimals = max(2 - int(np.floor(np.log10(np.ptp(values) or 1))), 0)
    ends = np.round([values.min(), *edges, values.max()], decimals)
    limits = [number_words(end, 6) for end in ends]
    if len(np.unique(band_of)) < settings.number:
        raise InputError(
            f"[{table}] leaves a band without a cell: the catchment's {len(values):,} cells have "
            f"{len(np.unique(values)):,} values, from {limits[0]} to {limits[-1]}. Give a lower "
            "count, or edges between those."
        )
    numbers = np.full(basin.inside.shape, -1)
    numbers[basin.inside] = band_of
    spans = map(" to ".join, pairwise(limits))
    return Bands(numbers, [phrase.replace("{}", span).strip() for span in spans])


def _equal_areas(values: np.ndarray, areas: np.ndarray, count: int) -> np.ndarray:
    order = np.argsort(values, kind="stable")
    below = (np.cumsum(areas[order]) - areas[order] / 2) / areas.sum()
    firsts = np.searchsorted(below, np.arange(1, count) / count)
    return values[order][firsts.clip(max=len(values) - 1)]


def _raster_at_cells(
    clip: Clip, path: Path, settings: BandSettings, table: str
) -> tuple[np.ndarray, str]:
    """The raster's mean in each cell inside the basin or, if it is coarser, its nearest value."""
    from scipy.spatial import KDTree

    if not path.exists():
        raise InputError(
            f"[{table}] raster: {path} is not there. Paths are relative to the study file."
        )
    points, values, reach, unit = _samples(clip, path, settings, table)
    centres = np.column_stack([clip.x.ravel(), clip.y.ravel()])
    inside = clip.basin.inside.ravel()
    cell = np.ptp(centres, axis=0).max() / max(max(clip.x.shape) - 1, 1)
    distances, nearest = KDTree(points).query(centres[inside])
    uncovered = np.mean(distances > max(reach, cell))
    if uncovered > _MOST_UNCOVERED:
        raise InputError(
            f"{path} has no values for {100 * uncovered:.0f} % of the catchment. Give a raster "
            f"that covers it, or correct its projection with crs in [{table}]."
        )
    distances, cells = KDTree(centres).query(points, p=np.inf)
    is_within = distances <= cell / 2
    counts = np.bincount(cells[is_within], minlength=len(centres))[inside]
    sums = np.bincount(cells[is_within], values[is_within], len(centres))[inside]
    nearest_values = values[nearest.clip(max=len(values) - 1)]
    return np.where(counts > 0, sums / np.maximum(counts, 1), nearest_values), unit


def _samples(
    clip: Clip, path: Path, settings: BandSettings, table: str
) -> tuple[np.ndarray, np.ndarray, float, str]:
    """Points on the grid's projection with their values, how far apart they are, and the unit."""
    with open_grid(path, settings.variable, table) as file:
        layout, crs = file.layout.placed(settings.crs, str(path), table)
        x, y = reprojection(clip.crs, crs)(clip.x, clip.y)
        cell = GridLayout(x, y, None).cell_size if min(x.shape) > 1 else 0
        bounds = x.min(), y.min(), x.max(), y.max()
        rows, columns = layout.around(bounds, cells=2 + cell / layout.cell_size)
        if min(len(rows), len(columns)) < 2:
            return np.empty((0, 2)), np.empty(0), 0, ""
        window = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        stride = max(int((len(rows) * len(columns) / x.size / _SAMPLES_A_CELL) ** 0.5), 1)
        thinned = np.s_[::stride, ::stride]
        values = file.declared.decode(file.read(slice(0, 1), window)[0][thinned])
    x, y = reprojection(crs, clip.crs)(layout.x[window][thinned], layout.y[window][thinned])
    known = np.isfinite(values)
    reach = GridLayout(x, y, None).cell_size
    return np.column_stack([x[known], y[known]]), values[known], reach, file.unit or ""
