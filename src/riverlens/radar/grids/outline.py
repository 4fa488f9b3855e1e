"""A catchment's outline and outlet, in the projection of its grid."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from riverlens.errors import InputError, suggest
from riverlens.radar.grids.layout import parse_crs, reprojection
from riverlens.records.formats.geojson import DEGREES, as_one_area, read_geojson
from riverlens.records.limits import LARGEST_FILE_BYTES, refuse_above
from riverlens.records.tables.table import parsing
from riverlens.study.radar import RadarSettings

# The first bytes too, since GDAL goes by content, and some of its formats point to other places.
_FORMATS = {".shp": b"\0\0'", ".gpkg": b"SQLite"}
_POINTS_A_SIDE = 200


def read_outline(path: Path, radar: RadarSettings, table: str, grid: CRS) -> tuple[Any, CRS]:
    """All of the file's polygons as one shape in the grid's projection, and the file's own."""
    if not path.is_file():
        raise InputError(
            f"[{table}] outline: {path} is not there. Paths are relative to the study file."
        )
    is_json = path.suffix.lower() in (".geojson", ".json")
    stated, shapes = read_geojson(path) if is_json else _read_shapes(path, radar.layer, table)
    if radar.outline_crs:
        crs: CRS | None = parse_crs(radar.outline_crs, f"[{table}] outline_crs")
    else:
        crs = parse_crs(stated, str(path)) if stated else None
    if crs and crs.is_geographic:
        if np.abs(shapely.get_coordinates(shapes)).max(initial=0) <= 360:
            shapes = shapely.transform(shapes, _from_greenwich)
        elif not radar.outline_crs:
            crs = grid  # GeoJSON is in degrees unless it says otherwise, but these are no degrees.
    shape = as_one_area(shapes)
    if shape.is_empty:
        raise InputError(f"{path} holds no polygon. Give [{table}] the catchment's outline.")
    if crs is None:
        raise InputError(
            f"{path} states no projection. Put its .prj file beside it, or add a line like "
            f'outline_crs = "{grid.to_string()[:30]}" to [{table}].'
        )
    if crs != grid:
        # A straight side becomes a curve in another projection.
        shape = shapely.segmentize(shape, shape.envelope.length / 4 / _POINTS_A_SIDE)
        shape = shapely.transform(shape, lambda xy: np.column_stack(reprojection(crs, grid)(*xy.T)))
    if not np.isfinite(shapely.get_coordinates(shape)).all():
        raise InputError(
            f"{path} lies nowhere near the grid if it is in {crs.name}. If that is not its "
            f'projection, add a line like outline_crs = "EPSG:2154" to [{table}].'
        )
    return shapely.make_valid(shape), crs


def _from_greenwich(points: np.ndarray) -> np.ndarray:
    """Longitudes of 180 to 360 as those of -180 to 0, as on the grids."""
    return points - np.array([360, 0]) * (points[..., :1] > 180)


def _read_shapes(path: Path, layer: str | None, table: str) -> tuple[str | None, np.ndarray]:
    import pyogrio

    refuse_above(LARGEST_FILE_BYTES, path.stat().st_size, str(path), "bytes")
    with parsing(str(path), "an outline"):
        with path.open("rb") as file:
            head = file.read(8)
        start = _FORMATS.get(path.suffix.lower())
        if start is None or not head.startswith(start):
            raise InputError(f"{path} is not GeoJSON, a shapefile or a GeoPackage. Save it as one.")
        layers = dict(pyogrio.list_layers(path).tolist())
        areas = [n for n, kind in layers.items() if "Polygon" in str(kind) or kind == "Unknown"]
        if (layer and layer not in layers) or (not layer and len(areas) > 1):
            raise InputError(
                f'{path} has {len(layers)} layers. Name the outline\'s with layer = "NAME" in '
                f"[{table}]. {suggest(layer or '', layers)}"
            )
        facts, _, shapes, _ = pyogrio.raw.read(path, layer or next(iter(areas), None), columns=[])
        return facts["crs"], shapely.from_wkb(shapes)


def place_outlet(
    outlet: tuple[float, float], shape: Any, grid: CRS, outline: CRS, table: str
) -> tuple[float, float]:
    """The outlet on the grid, read as degrees or in whichever projection puts it by the shape."""
    size = shape.envelope.length / 4
    projections = (grid, outline)
    place, distance = _nearest_reading(outlet, shape, projections, size)
    turned = _nearest_reading((outlet[1], outlet[0]), shape, projections, size)[1]
    if distance > size or (distance > size / 10 and turned < distance / 4):
        x, y = shape.centroid.coords[0]
        raise InputError(
            f"[{table}] outlet {list(outlet)} is far from the catchment, whose centre is at "
            f"[{x:.7g}, {y:.7g}] on the grid. Give [x, y] like that, or [longitude, latitude]."
        )
    return place


def _nearest_reading(
    point: tuple[float, float], shape: Any, projections: tuple[CRS, CRS], reach: float
) -> tuple[tuple[float, float], float]:
    """A place on the grid, whose projection comes first, and its distance from the shape."""

    def read_in(crs: CRS) -> tuple[tuple[float, float], float]:
        given = _from_greenwich(np.array(point)) if crs.is_geographic else point
        x, y = map(float, reprojection(crs, projections[0])(*given))
        return (x, y), shape.distance(shapely.Point(x, y)) if np.isfinite(x + y) else np.inf

    # Degrees win, since read as metres they lie at the origin, which for one radar is its mast.
    in_degrees = read_in(CRS(DEGREES))
    if in_degrees[1] <= reach:
        return in_degrees
    return min(map(read_in, projections), key=lambda reading: reading[1])
