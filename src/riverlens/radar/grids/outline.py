"""A catchment's outline and outlet, in the projection of its grid."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from riverlens.errors import InputError, suggest
from riverlens.files import read_text
from riverlens.radar.grids.layout import DEGREES, mover, parse_crs
from riverlens.records.limits import LARGEST_FILE_BYTES, LARGEST_SIDE_FILE_BYTES, refuse_above
from riverlens.records.table import parsing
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
    stated, shapes = _read_geojson(path) if is_json else _read_shapes(path, radar.layer, table)
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shapely.force_2d(shapes))))
    shape = shapely.union_all(parts[shapely.area(parts) > 0])
    if shape.is_empty:
        raise InputError(f"{path} holds no polygon. Give [{table}] the catchment's outline.")
    if not (text := radar.outline_crs or stated):
        raise InputError(
            f"{path} states no projection. Put its .prj file beside it, or add a line like "
            f'outline_crs = "{grid.to_string()[:30]}" to [{table}].'
        )
    crs = parse_crs(text, f"[{table}] outline_crs" if radar.outline_crs else str(path))
    if crs.is_geographic and np.abs(shape.bounds).max() > 360 and not radar.outline_crs:
        crs = grid  # GeoJSON is in degrees unless it says otherwise, but these are no degrees.
    if crs != grid:
        # A straight side becomes a curve in another projection.
        shape = shapely.segmentize(shape, shape.envelope.length / 4 / _POINTS_A_SIDE)
        shape = shapely.transform(shape, lambda xy: np.column_stack(mover(crs, grid)(*xy.T)))
    if not np.isfinite(shapely.get_coordinates(shape)).all():
        raise InputError(
            f"{path} lies nowhere near the grid if it is in {crs.name}. If that is not its "
            f'projection, add a line like outline_crs = "EPSG:2154" to [{table}].'
        )
    return shapely.make_valid(shape), crs


def _read_geojson(path: Path) -> tuple[str | None, np.ndarray]:
    """Without GDAL, which takes longer to load than a forecast does to make."""
    with parsing(str(path), "GeoJSON"):
        document = json.loads(read_text(path, LARGEST_SIDE_FILE_BYTES))
        found = (one.get("geometry", one) for one in document.get("features", [document]))
        shapes = np.array([shapely.geometry.shape(one) for one in found if one], object)
        return str((document.get("crs") or {}).get("properties", {}).get("name", DEGREES)), shapes


def _read_shapes(path: Path, layer: str | None, table: str) -> tuple[str | None, np.ndarray]:
    import pyogrio

    refuse_above(LARGEST_FILE_BYTES, path.stat().st_size, str(path), "bytes")
    with parsing(str(path), "an outline"):
        with path.open("rb") as file:
            head = file.read(8)
        if (start := _FORMATS.get(path.suffix.lower())) is None or not head.startswith(start):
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
    """In whichever of the grid's projection, the outline's and degrees puts it by the outline."""
    readings = [mover(crs, grid)(*outlet) for crs in dict.fromkeys([grid, outline, CRS(DEGREES)])]
    places = [(float(x), float(y)) for x, y in readings if np.isfinite([x, y]).all()]
    distances = shapely.distance(shapely.points(places), shape)
    if distances.min() > shape.envelope.length / 4:
        x, y = shape.centroid.coords[0]
        raise InputError(
            f"[{table}] outlet {list(outlet)} is far from the catchment, whose centre is at "
            f"[{x:.7g}, {y:.7g}] on the grid. Give [x, y] like that, or [longitude, latitude]."
        )
    return places[int(distances.argmin())]
