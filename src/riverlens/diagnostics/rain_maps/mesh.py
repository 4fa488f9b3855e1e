"""A catchment's cells, merged into blocks until a map of them is small enough for a page."""

import math

import numpy as np
import pandas as pd

from riverlens.radar.basin import Basin

MOST_CELLS_A_SIDE = 50


class Mesh:
    """Blocks of `factor` x `factor` cells. Those that hold any of the catchment are numbered.

    A map is drawn along the grid's rows and columns, which may be turned a little from north.
    """

    def __init__(self, basin: Basin) -> None:
        self.factor = math.ceil(max(basin.inside.shape) / MOST_CELLS_A_SIDE)
        self._used = self._reduce(np.logical_or, basin.inside)
        self.area_km2 = self.total(np.where(basin.inside, basin.area_km2, 0))
        east, north = basin.east_km.mean(axis=0), basin.north_km.mean(axis=1)
        drawn = np.column_stack([axis.ravel() for axis in np.meshgrid(east, north)])
        true = np.column_stack([basin.east_km.ravel(), basin.north_km.ravel(), np.ones(len(drawn))])
        shifts = np.linalg.lstsq(true, drawn - true[:, :2])[0]
        self._turn = np.eye(2) + shifts[:2]
        self._east, self._north = east - shifts[2, 0], north - shifts[2, 1]

    def place(self, east_km: np.ndarray, north_km: np.ndarray) -> dict[str, np.ndarray]:
        """Where points lie on the map."""
        points = (np.column_stack([east_km, north_km]) @ self._turn).round(4)
        return {"east_km": points[:, 0], "north_km": points[:, 1]}

    def total(self, values: np.ndarray) -> np.ndarray:
        return self._reduce(np.add, values)[self._used]

    def highest(self, values: np.ndarray) -> np.ndarray:
        return self._reduce(np.maximum, values)[self._used]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Of each block's known cells, or NaN."""
        known = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return self.total(np.where(known, values, 0.0)) / self.total(known.astype(float))

    def table(self) -> pd.DataFrame:
        """Each block's place. One that the grid's edge cuts short is placed as if it were whole."""
        rows, columns = np.nonzero(self._used)
        east, north = self._centres(self._east), self._centres(self._north)
        return pd.DataFrame(
            {
                "cell": np.arange(len(rows)),
                "east_km": east[columns].round(4),
                "north_km": north[rows].round(4),
                "area_km2": self.area_km2.round(6),
            }
        )

    def _reduce(self, how: np.ufunc, values: np.ndarray) -> np.ndarray:
        for axis in (0, 1):
            values = how.reduceat(values, np.arange(0, values.shape[axis], self.factor), axis)
        return values

    def _centres(self, places: np.ndarray) -> np.ndarray:
        spacing = (places[-1] - places[0]) / max(len(places) - 1, 1)
        return places[:: self.factor] + spacing * (self.factor - 1) / 2
