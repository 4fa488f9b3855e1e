"""One radar of a run: its grids, a mesh to draw them on, and its storms."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from riverlens.common.tables import Tables
from riverlens.dataset import Dataset
from riverlens.radar.basin import Basin
from riverlens.radar.grids.source import open_grids
from riverlens.radar.storm_classes import CLASSES, Cutoffs, study_cutoffs
from riverlens.radar.tracking import Tracker
from riverlens.splits import divide_record

MOST_CELLS_A_SIDE = 50
_TRACKED = ["area", "volume", "distance", "duration", "extent", "speed"]
_MOST_OUTLINE_POINTS = 1000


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
        """The mean of each block's known cells, or NaN."""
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


class RadarView:
    """One radar of a run: its grids, a mesh to draw them on, and its storms."""

    def __init__(self, dataset: Dataset, name: str) -> None:
        self.dataset = dataset
        self.name = name
        self.settings = dataset.study.radar[name]
        self.grids = open_grids(dataset.study, name, dataset.clock)
        self.basin = self.grids.basin
        self.rule = self.settings.objects
        self.mesh = Mesh(self.basin)
        self.mean_rain = dataset.records.values[name]

    def frames(self, times: pd.DatetimeIndex) -> Iterator[tuple[pd.DatetimeIndex, np.ndarray]]:
        """Frames as the features saw them: one that shows too little of the basin is missing."""
        for instants, frames in self.grids.frames(times):
            frames[self.mean_rain[instants].isna().to_numpy()] = np.nan
            yield instants, frames

    @cached_property
    def storms(self) -> pd.DataFrame:
        """The tracker's row for every instant. The grids are read again unless the model has it."""
        if "tracks" in self.settings.features:
            return self.dataset.records.details[self.name].values[_TRACKED]
        times = self.mean_rain.index
        tracker = Tracker(
            self.basin, self.rule, self.dataset.clock.step, self.settings.tracks.window
        )
        rows = pd.concat(tracker.add(frames) for _, frames in self.frames(times))
        return rows[_TRACKED].set_axis(times)

    @cached_property
    def cutoffs(self) -> Cutoffs:
        _, periods = divide_record(self.dataset.study, self.dataset.records)
        return study_cutoffs(self.storms, periods.train, self.settings.tracks)

    def tables(self) -> Tables:
        facts = {
            "has_outlet": self.basin.has_outlet,
            "cell_km": self.mesh.factor * np.sqrt(self.basin.area_km2.mean()),
            "cells_merged": self.mesh.factor**2,
            "long_after_hours": self.cutoffs.hours,
            "extensive_from_km2": self.cutoffs.km2,
        }
        return {
            "radars": pd.DataFrame([facts]),
            "radar_cells": self.mesh.table(),
            "radar_outline": self._outline(),
        }

    def _outline(self) -> pd.DataFrame:
        """Every nth point of each ring. A ring that this would leave no area is left out."""
        nth = sum(map(len, self.basin.outline)) // _MOST_OUTLINE_POINTS + 1
        rows = [
            (number, *point)
            for number, ring in enumerate(self.basin.outline)
            if len(ring) > 2 * nth
            for point in np.vstack([ring[:-1:nth], ring[-1:]])
        ]
        rings, east, north = np.reshape(rows, (-1, 3)).T
        return pd.DataFrame({"ring": rings.astype(int)} | self.mesh.place(east, north))


def class_names(numbers: pd.Series) -> pd.Categorical:
    """Names for `class_numbers`, in their order, with "none" for no rain."""
    codes = numbers.replace(-1, len(CLASSES)).fillna(-1).to_numpy(int)
    return pd.Categorical.from_codes(codes, [*CLASSES, "none"])
