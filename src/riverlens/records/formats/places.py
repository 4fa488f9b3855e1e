"""Which cells of a grid, of any kind, stand for a series' point or outline."""

from pathlib import Path
from typing import Any

import numpy as np

from riverlens.errors import InputError
from riverlens.records.request import Request

_LONE_CELL_DEGREES = 0.25
_POINTS_A_SIDE = 240
_LEAST_COVERED = 0.95


def cell_shares(
    lats: np.ndarray, lons: np.ndarray, source: str, request: Request
) -> tuple[np.ndarray, np.ndarray]:
    """The places of some cells among the flattened centres, and their shares of the catchment."""
    from scipy.spatial import KDTree

    lats = lats.ravel()
    lons = _from_greenwich(lons.ravel())
    extent = (
        f"latitudes {lats.min():g} to {lats.max():g}, longitudes {lons.min():g} to {lons.max():g}"
    )
    if point := request.settings.point:
        x, y = np.array([[point.lon], [point.lat]])
    elif outline := request.settings.outline:
        x, y = _lattice(_area(outline))
    elif len(lats) == 1:
        x = lons
        y = lats
    else:
        middle = f"point = {{ lat = {np.median(lats):g}, lon = {np.median(lons):g} }}"
        raise request.refusal(f"{source} is a grid of {extent}.", f'{middle} or outline = "FILE"')
    # With a floor, so that a polar cell's nearest neighbours do not all lie in its own row.
    narrowing = max(np.cos(np.radians(y[0])), 0.5)
    centres = np.column_stack([_from_greenwich(lons - x[0]) * narrowing, lats])
    tree = KDTree(centres, balanced_tree=False, compact_nodes=False)
    away, nearest = tree.query(np.column_stack([(x - x[0]) * narrowing, y]))
    spacing = tree.query(centres[nearest[away.argmin()]], [min(4, len(lats))])[0][0]
    covered = away <= 0.75 * (spacing or _LONE_CELL_DEGREES)
    if covered.mean() < _LEAST_COVERED:
        what = "point" if point else "whole outline"
        raise InputError(
            f"{source} covers {extent}, but not the {what} of [series.{request.name}]. Give it in "
            f"degrees or, if this download does not cover the {what}, get a wider grid."
        )
    areas = np.bincount(nearest[covered], np.cos(np.radians(y[covered])))
    cells = np.flatnonzero(areas)
    return cells, areas[cells] / areas.sum()


def cell_weights(lats: np.ndarray, lons: np.ndarray, source: str, request: Request) -> np.ndarray:
    """The shares on a grid with these axes, as (lat, lon). Its cells' areas are known exactly."""
    y, x = np.meshgrid(lats, _from_greenwich(lons), indexing="ij")
    weights = np.zeros(y.shape)
    weights.put(*cell_shares(y, x, source, request))
    if request.settings.point or not request.settings.outline:
        return weights
    import shapely

    shape = _area(request.settings.outline)
    high = _half_cell(lats)
    wide = _half_cell(lons)
    west, south, east, north = shape.bounds
    near = (y + high > south) & (y - high < north) & (x + wide > west) & (x - wide < east)
    y, x = y[near], x[near]
    cells = shapely.box(x - wide, y - high, x + wide, y + high)
    weights[near] = shapely.area(shapely.intersection(cells, shape)) * np.cos(np.radians(y))
    return weights


def _half_cell(centres: np.ndarray) -> float:
    return (np.median(np.abs(np.diff(centres))) if len(centres) > 1 else _LONE_CELL_DEGREES) / 2


def _area(outline: Path) -> Any:
    from riverlens.records.formats.geojson import as_one_area, read_geojson

    shape = as_one_area(read_geojson(outline)[1])
    if shape.is_empty or np.abs(shape.bounds).max() > 360:
        raise InputError(f"{outline} holds no polygon in degrees. Save it so.")
    return shape


def _lattice(shape: Any) -> np.ndarray:
    """Longitudes and latitudes that fill an outline evenly."""
    import shapely

    west, south, east, north = shape.bounds
    along = (np.arange(_POINTS_A_SIDE) + 0.5) / _POINTS_A_SIDE
    lattice = np.array(np.meshgrid(west + along * (east - west), south + along * (north - south)))
    inside = shapely.contains_xy(shape, *lattice)
    return lattice[:, inside] if inside.any() else np.array(shape.point_on_surface().xy)


def _from_greenwich(lons: np.ndarray) -> np.ndarray:
    return (lons + 180) % 360 - 180
