"""Which cells of a latitude-longitude grid stand for a point or an outline."""

import numpy as np

from riverlens.errors import InputError
from riverlens.records.limits import MOST_CELLS, refuse_above
from riverlens.records.request import Request

_LONE_CELL_DEGREES = 0.25


def cell_weights(lats: np.ndarray, lons: np.ndarray, source: str, request: Request) -> np.ndarray:
    """Each cell's weight, as (lat, lon): the nearest cell, or the area inside the outline."""
    refuse_above(MOST_CELLS, len(lats) * len(lons), source, "grid cells")
    point, outline = request.settings.point, request.settings.outline
    half_lat, half_lon = _half_cell(lats), _half_cell(lons)
    lons = _from_greenwich(lons)
    extent = (
        f"latitudes {lats.min():g} to {lats.max():g}, longitudes {lons.min():g} to {lons.max():g}"
    )
    weights = np.zeros((len(lats), len(lons)))
    if point:
        off_lat, off_lon = np.abs(lats - point.lat), np.abs(_from_greenwich(lons - point.lon))
        inside = off_lat.min() <= 1.01 * half_lat and off_lon.min() <= 1.01 * half_lon
        weights[off_lat.argmin(), off_lon.argmin()] = inside
    elif outline:
        import shapely

        from riverlens.records.geojson import as_one_area, read_geojson

        shape = as_one_area(read_geojson(outline)[1])
        west, south, east, north = shape.bounds
        rows = (lats + half_lat > south) & (lats - half_lat < north)
        columns = (lons + half_lon > west) & (lons - half_lon < east)
        x, y = np.meshgrid(lons[columns], lats[rows])
        cells = shapely.box(x - half_lon, y - half_lat, x + half_lon, y + half_lat)
        areas = shapely.area(shapely.intersection(cells, shape))
        if areas.sum() > 0.95 * shape.area:
            weights[np.ix_(rows, columns)] = areas * np.cos(np.radians(y))
    elif weights.size == 1:
        weights += 1
    else:
        middle = f"point = {{ lat = {np.median(lats):g}, lon = {np.median(lons):g} }}"
        raise request.refusal(f"{source} is a grid of {extent}.", f'{middle} or outline = "FILE"')
    if not weights.any():
        raise InputError(
            f"{source} covers {extent}, but not the {'point' if point else 'whole outline'} of "
            f"[series.{request.name}]. Give it in degrees, or download a wider grid."
        )
    return weights


def _from_greenwich(lons: np.ndarray) -> np.ndarray:
    return (lons + 180) % 360 - 180


def _half_cell(centres: np.ndarray) -> float:
    return (
        float(np.median(np.abs(np.diff(centres))) if len(centres) > 1 else _LONE_CELL_DEGREES) / 2
    )
