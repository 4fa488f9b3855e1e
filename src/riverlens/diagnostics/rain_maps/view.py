"""One radar of a run: its grids, a mesh to draw them on, and its storms."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from riverlens.dataset import Dataset
from riverlens.diagnostics.rain_maps.mesh import Mesh
from riverlens.radar.grids.reducing import object_rule
from riverlens.radar.grids.source import open_grids
from riverlens.radar.storm_classes import CLASSES, Cutoffs, study_cutoffs
from riverlens.radar.tracking import Tracker
from riverlens.splits import divide_record
from riverlens.tables import Tables

_TRACKED = ["area", "volume", "distance", "duration", "extent", "speed"]
_MOST_OUTLINE_POINTS = 1000


class RadarView:
    def __init__(self, dataset: Dataset, name: str) -> None:
        self.dataset, self.name = dataset, name
        self.settings = dataset.study.radar[name]
        self.grids = open_grids(dataset.study, name, dataset.clock)
        self.basin, self.rule = self.grids.basin, object_rule(self.settings)
        self.mesh = Mesh(self.basin)
        self.mean_rain = dataset.records.values[name]

    def frames(self, times: pd.DatetimeIndex) -> Iterator[tuple[pd.DatetimeIndex, np.ndarray]]:
        """As the features saw them: a frame that shows too little of the catchment is missing."""
        for instants, frames in self.grids.frames(times):
            frames[self.mean_rain[instants].isna().to_numpy()] = np.nan
            yield instants, frames

    @cached_property
    def storms(self) -> pd.DataFrame:
        """The tracker's row for every instant. The grids are read again unless the model has it."""
        if "tracks" in self.settings.features:
            return self.dataset.records.details[self.name].values[_TRACKED]
        times, window = self.mean_rain.index, self.settings.tracks.window
        tracker = Tracker(self.basin, self.rule, self.dataset.clock.step, window)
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
