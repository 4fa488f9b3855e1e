"""Cut a catchment out of a grid of any projection and orientation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from riverlens.errors import InputError
from riverlens.radar.basin import Basin
from riverlens.radar.grids.layout import GridFile, GridLayout, metres_in_unit, reprojection
from riverlens.radar.grids.outline import place_outlet, read_outline
from riverlens.records.formats.geojson import DEGREES
from riverlens.study.radar import RadarSettings

MOST_BASIN_CELLS = 4_000_000
# With fewer centres inside the outline, each cell counts by its share of it.
_FEW_CELLS = 25
_SLIVER = 0.01
# A projection that distorts areas by less than this keeps its own metres, as on the user's maps.
_TRUE_TO_SCALE = 0.01

ToKm = Callable[[Any, Any], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Clip:
    """How a file's frames become the basin's: take `rows` and `columns`, then perhaps transpose.

    `x` and `y` place the basin's cells in `crs`. `weights` is the area in km2 that each stands for,
    and `covered` the share of the outline that lies on the grid.
    """

    basin: Basin
    weights: np.ndarray
    x: np.ndarray
    y: np.ndarray
    crs: CRS
    covered: float
    rows: np.ndarray
    columns: np.ndarray
    is_transposed: bool

    def read(self, file: GridFile, frames: slice) -> np.ndarray:
        values = file.read(frames, (_span(self.rows), _span(self.columns)))
        for axis, wanted in enumerate((self.rows, self.columns), 1):
            if (np.diff(wanted) != 1).any():
                values = values.take(wanted - wanted.min(), axis)
        return values.transpose(0, 2, 1) if self.is_transposed else values


def clip_grid(layout: GridLayout, radar: RadarSettings, source: str, table: str) -> Clip:
    layout, crs = layout.placed(radar.crs, source, table)
    shape, outline_crs = (
        read_outline(radar.outline, radar, table, crs)
        if radar.outline
        else (_footprint(layout.x, layout.y), crs)
    )
    rows, columns = layout.around(shape.bounds, cells=2)
    if min(len(rows), len(columns)) < 2:
        raise _off_the_grid(layout, shape, crs, 0, radar, source, table)
    if len(rows) * len(columns) > MOST_BASIN_CELLS:
        raise InputError(
            f"[{table}] takes {len(rows) * len(columns):,} cells of {source}, and the limit is "
            f"{MOST_BASIN_CELLS:,}. Give it the catchment's outline, or a coarser grid."
        )
    rows, columns, is_transposed = _north_first(layout, rows, columns)
    x, y = (axis[np.ix_(rows, columns)] for axis in (layout.x, layout.y))
    x, y = (x.T, y.T) if is_transposed else (x, y)
    covered = shape.intersection(_footprint(x, y)).area / shape.area
    if covered < radar.min_coverage - 1e-9:
        raise _off_the_grid(layout, shape, crs, covered, radar, source, table)

    outlet = radar.outlet and place_outlet(radar.outlet, shape, crs, outline_crs, table)
    to_km = _kilometres_from(outlet or shape.centroid.coords[0], crs, x, y)
    east, north = to_km(x, y)
    area = _cell_areas(east, north)
    shares = _shares_inside(shape, x, y)
    down, across = map(_span, shares.nonzero())
    rings = shapely.get_rings(shapely.get_parts(shape))
    outline = tuple(np.column_stack(to_km(*shapely.get_coordinates(ring).T)) for ring in rings)
    x, y, east, north, area, shares = (
        np.ascontiguousarray(grid[down, across]) for grid in (x, y, east, north, area, shares)
    )
    basin = Basin(shares > 0, area, east, north, outline, has_outlet=outlet is not None)
    kept = (rows[across], columns[down]) if is_transposed else (rows[down], columns[across])
    return Clip(basin, area * shares, x, y, crs, covered, *kept, is_transposed)


def _span(indices: np.ndarray) -> slice:
    return slice(int(indices.min()), int(indices.max()) + 1)


def _north_first(
    layout: GridLayout, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Rows and columns in map order, and whether they are transposed.

    They are sorted, since longitudes that ran from 0 to 360 jump at Greenwich.
    """
    row, column = rows[len(rows) // 2], columns[len(columns) // 2]
    x_down, y_down = layout.x[rows, column], layout.y[rows, column]
    x_across, y_across = layout.x[row, columns], layout.y[row, columns]
    is_transposed = bool(np.ptp(x_down) > np.ptp(y_down))
    down, across = (x_down, -y_across) if is_transposed else (-y_down, x_across)
    return rows[np.argsort(down)], columns[np.argsort(across)], is_transposed


def _corners(centres: np.ndarray) -> np.ndarray:
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (padded[:-1, :-1] + padded[1:, :-1] + padded[:-1, 1:] + padded[1:, 1:]) / 4


def _footprint(x: np.ndarray, y: np.ndarray) -> Any:
    edges = [
        np.concatenate([grid[0], grid[:, -1], grid[-1, ::-1], grid[::-1, 0]])
        for grid in (_corners(x), _corners(y))
    ]
    return shapely.make_valid(shapely.Polygon(np.column_stack(edges)))


def _shares_inside(shape: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    inside = shapely.contains_xy(shape, x, y)
    if inside.sum() >= _FEW_CELLS:
        return inside.astype(float)
    points = np.stack([_corners(x), _corners(y)], axis=-1)
    rings = np.stack([points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1]], axis=2)
    cells = shapely.polygons(rings)
    shares = shapely.area(shapely.intersection(cells, shape)) / shapely.area(cells)
    return np.where(shares > _SLIVER * shares.max(), shares, 0)


def _cell_areas(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    (x_down, x_across) = np.gradient(x)
    (y_down, y_across) = np.gradient(y)
    return np.abs(x_across * y_down - x_down * y_across)


def _kilometres_from(origin: tuple[float, float], crs: CRS, x: np.ndarray, y: np.ndarray) -> ToKm:
    lon, lat = reprojection(crs, CRS(DEGREES))(*origin)
    if not (np.isfinite(lon) and abs(lat) <= 90):
        raise InputError(
            f"The grid's coordinates, like [{origin[0]:.7g}, {origin[1]:.7g}], are not in "
            f"{crs.name}. Give its true projection as crs in its [radar.NAME]."
        )
    local = CRS(proj="laea", lon_0=float(lon), lat_0=float(lat), datum="WGS84", units="km")
    to_local = reprojection(crs, local)
    if not crs.is_projected:
        return to_local
    km = metres_in_unit(crs) / 1000
    sample = x[:2, :2], y[:2, :2]
    distortion = _cell_areas(*to_local(*sample))[0, 0] / (_cell_areas(*sample)[0, 0] * km**2)
    if abs(distortion - 1) > _TRUE_TO_SCALE:
        return to_local
    return lambda x, y: ((x - origin[0]) * km, (y - origin[1]) * km)


def _off_the_grid(
    layout: GridLayout,
    shape: Any,
    crs: CRS,
    covered: float,
    radar: RadarSettings,
    source: str,
    table: str,
) -> InputError:
    def spans(west: float, south: float, east: float, north: float) -> str:
        return f"x {west:.7g} to {east:.7g} and y {south:.7g} to {north:.7g}"

    grid = (pick(axis) for pick in (np.nanmin, np.nanmax) for axis in (layout.x, layout.y))
    fault = f"lies {100 * (1 - covered):.0f} % outside" if covered else "lies outside"
    return InputError(
        f"The outline {radar.outline} {fault} the grid of {source}. In {crs.name} it spans "
        f"{spans(*shape.bounds)}, and the grid {spans(*grid)}. Check that both are the right "
        f"files, or correct a projection with crs or outline_crs in [{table}]."
    )
