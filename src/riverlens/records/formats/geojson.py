"""Outlines in GeoJSON, read without GDAL, which takes longer to load than a forecast to make."""

import json
from pathlib import Path

import numpy as np
import shapely

from riverlens.common.files import read_text
from riverlens.records.limits import LARGEST_SIDE_FILE_BYTES
from riverlens.records.tables.table import parsing

DEGREES = "EPSG:4326"


def read_geojson(path: Path) -> tuple[str, np.ndarray]:
    """The projection, and the shapes."""
    with parsing(str(path), "GeoJSON"):
        document = json.loads(read_text(path, LARGEST_SIDE_FILE_BYTES))
        found = (one.get("geometry", one) for one in document.get("features", [document]))
        shapes = np.array([shapely.geometry.shape(one) for one in found if one], object)
        if not np.isfinite(shapely.get_coordinates(shapes)).all():
            raise ValueError("a coordinate is no finite number")
        return str((document.get("crs") or {}).get("properties", {}).get("name", DEGREES)), shapes


def as_one_area(shapes: np.ndarray) -> shapely.Geometry:
    """The polygons among some shapes, mended and joined. It is empty if there are none."""
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shapely.force_2d(shapes))))
    return shapely.union_all(parts[shapely.area(parts) > 0])
