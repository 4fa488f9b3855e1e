"""From rays and gates to square cells.

A cell is the mean of a few evenly spread points, each with the value of the gate that it lies in.
The points' bearings and distances from the radar are worked out once. A scan then needs only two
small tables, bearing to ray and distance to gate, however its rays have wandered.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from pyproj import CRS, Transformer

from riverlens.errors import InputError
from riverlens.numerics.compiling import compiled
from riverlens.radar.scans.sweep import Sweep

Site = tuple[float, float]

MOST_CELLS = 4000 * 4000
_CELL_SIZES_M = (50.0, 100.0, 250.0, 500.0, 1000.0)
_USUAL_CELLS_IN_REACH = 250
_MOST_POINTS_ACROSS = 3
_MOST_POINTS = 20_000_000
_BEARINGS = 36_000
_DISTANCES = 65_000
# The beam bends as if the Earth were a third larger.
_EARTH_M = 4 / 3 * 6_371_000


@dataclass(frozen=True)
class MapGrid:
    """Square cells, north first. `west` and `north` are the outer edges, in metres."""

    crs_wkt: str
    west: float
    north: float
    cell_m: float
    shape: tuple[int, int]

    @property
    def x(self) -> np.ndarray:
        return self.west + self.cell_m * (np.arange(self.shape[1]) + 0.5)

    @property
    def y(self) -> np.ndarray:
        return self.north - self.cell_m * (np.arange(self.shape[0]) + 0.5)

    def place(self, site: Site) -> tuple[float, float]:
        """Where a longitude and latitude lie on the grid."""
        crs = CRS(self.crs_wkt)
        return Transformer.from_crs(crs.geodetic_crs, crs, always_xy=True).transform(*site)


def usual_cell_size(reach_m: float, gate_m: float) -> float:
    """A cell's side: no finer than the gates, nor much finer than the rays halfway out."""
    least = max(0.95 * gate_m, reach_m / _USUAL_CELLS_IN_REACH)
    return next((size for size in _CELL_SIZES_M if size >= least), _CELL_SIZES_M[-1])


def grid_around(sites: Sequence[Site], reaches_m: Sequence[float], cell_m: float) -> MapGrid:
    """The grid that holds every radar's range, equidistant from the first radar."""
    centred = MapGrid(_centred_on(sites[0]).to_wkt(), 0, 0, cell_m, (0, 0))
    places = np.array([centred.place(site) for site in sites])
    reaches = np.c_[reaches_m]
    west, south = np.floor(((places - reaches).min(axis=0) / cell_m).round(3)).astype(int).tolist()
    east, north = np.ceil(((places + reaches).max(axis=0) / cell_m).round(3)).astype(int).tolist()
    shape = north - south, east - west
    if math.prod(shape) > MOST_CELLS:
        raise InputError(
            f"Cells of {cell_m:g} m make a grid of {shape[1]:,} x {shape[0]:,}, and the limit is "
            f"{MOST_CELLS:,} cells. Give a larger --cell-size."
        )
    return MapGrid(centred.crs_wkt, west * cell_m, north * cell_m, cell_m, shape)


def points_across(grid: MapGrid, gate_m: float) -> int:
    affordable = math.isqrt(_MOST_POINTS // math.prod(grid.shape))
    return min(max(round(grid.cell_m / gate_m), 2), _MOST_POINTS_ACROSS, affordable)


def to_grid(
    values: np.ndarray, sweep: Sweep, site: Site, reach_m: float, grid: MapGrid
) -> np.ndarray:
    """Values of (ray, gate) as cells. A cell is NaN if under half of it was measured."""
    cells, bearings, distances = _points(grid, site, reach_m, points_across(grid, sweep.gate_m))
    gridded = np.full(grid.shape, np.nan, np.float32)
    rays = _ray_at_each_bearing(sweep.azimuths)
    gates = _gate_at_each_distance(sweep, reach_m)
    values = np.ascontiguousarray(values, np.float32)
    _average(values, rays, gates, cells, bearings, distances, gridded.reshape(-1))
    return gridded


def nearness(grid: MapGrid, site: Site, reach_m: float) -> np.ndarray:
    """A radar's weight among several: high nearby, where its beam is low, and fading to its rim."""
    x, y = grid.place(site)
    share = np.hypot(grid.x - x, grid.y[:, None] - y) / reach_m
    return (np.maximum(1 - share, 0.001) ** 2).astype(np.float32)


def _centred_on(site: Site) -> CRS:
    return CRS(proj="aeqd", lon_0=site[0], lat_0=site[1], datum="WGS84", units="m")


@lru_cache(maxsize=32)
def _points(grid: MapGrid, site: Site, reach_m: float, across: int) -> tuple[np.ndarray, ...]:
    """The cells in reach, and for each one's points an entry in each of the two tables."""
    x, y = grid.place(site)
    near = np.hypot(grid.x - x, grid.y[:, None] - y) < 1.02 * reach_m + grid.cell_m
    rows, columns = np.nonzero(near)
    to_radar = Transformer.from_crs(CRS(grid.crs_wkt), _centred_on(site), always_xy=True)
    east, north = np.array(to_radar.transform(grid.x[columns], grid.y[rows]), np.float32)
    offsets = (grid.cell_m * ((np.arange(across) + 0.5) / across - 0.5)).astype(np.float32)
    east = east[:, None] + np.tile(offsets, across)
    north = north[:, None] + np.repeat(offsets, across)
    bearings = np.floor(np.arctan2(east, north) * (_BEARINGS / 2 / math.pi)) % _BEARINGS
    distances = np.minimum(np.hypot(east, north) * (_DISTANCES / reach_m), _DISTANCES)
    return np.flatnonzero(near), bearings.astype(np.uint16), distances.astype(np.uint16)


def _ray_at_each_bearing(azimuths: np.ndarray) -> np.ndarray:
    """The nearest ray, or -1 in a sector that was not scanned. One lost ray is bridged."""
    around = np.concatenate([azimuths[-1:] - 360, azimuths, azimuths[:1] + 360])
    bearings = (np.arange(_BEARINGS) + 0.5) * (360 / _BEARINGS)
    nearest = np.searchsorted((around[1:] + around[:-1]) / 2, bearings)
    spacing = np.median(np.diff(np.unique(azimuths)))
    is_seen = np.abs(around[nearest] - bearings) <= 1.1 * spacing
    return np.where(is_seen, (nearest - 1) % len(azimuths), -1).astype(np.int32)


def _gate_at_each_distance(sweep: Sweep, reach_m: float) -> np.ndarray:
    """The gate above each distance along the ground, or -1. The last entry is out of reach."""
    arcs = (np.arange(_DISTANCES + 1) + 0.5) * (reach_m / _DISTANCES / _EARTH_M)
    slant = _EARTH_M * np.sin(arcs) / np.cos(arcs + math.radians(sweep.elevation))
    gates = np.floor((slant - sweep.ranges_m[0]) / sweep.gate_m + 0.5).astype(np.int32)
    gates[(gates < 0) | (gates >= len(sweep.ranges_m))] = gates[-1] = -1
    return gates


@compiled()
def _average(
    values: np.ndarray,
    rays: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
    bearings: np.ndarray,
    distances: np.ndarray,
    gridded: np.ndarray,
) -> None:
    points = bearings.shape[1]
    for row in range(len(cells)):
        total = 0.0
        count = 0
        for point in range(points):
            ray = rays[bearings[row, point]]
            gate = gates[distances[row, point]]
            if ray >= 0 and gate >= 0 and not np.isnan(values[ray, gate]):
                total += values[ray, gate]
                count += 1
        if 2 * count >= points:
            gridded[cells[row]] = total / count
