"""A radar's frames over the catchment, on the study's clock, a few at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.clock import Clock
from riverlens.errors import InputError
from riverlens.radar.basin import Basin
from riverlens.radar.grids.amounts import Amount
from riverlens.radar.grids.bands import Bands, divide_basin
from riverlens.radar.grids.catalogue import LONG_AGO, Catalogue, open_catalogue
from riverlens.radar.grids.clipping import Clip, clip_grid
from riverlens.radar.grids.formats import open_grid
from riverlens.radar.grids.layout import GridFile
from riverlens.radar.grids.steps import add_up, plan_steps
from riverlens.records.series.resampling import Grid
from riverlens.records.timeline import runs
from riverlens.study import Study

_CELLS_AT_ONCE = 2_000_000
_SAME_PLACE_KM = 0.01

Chunks = Iterator[tuple[pd.DatetimeIndex, np.ndarray]]


class Grids:
    """The readable file nearest in time to `near` sets the basin, and all others must share it."""

    def __init__(self, catalogue: Catalogue, near: pd.Timestamp) -> None:
        self.catalogue, self.radar, self._table = catalogue, catalogue.radar, catalogue.table
        frames = catalogue.frames(near, near)
        frames = frames.iloc[np.argsort(np.abs(frames.end - near.timestamp()), kind="stable")]
        for path in frames.path.drop_duplicates():
            with ExitStack() as stack:
                if file := self._open(path, stack):
                    self.clip = clip_grid(file.layout, self.radar, str(path), self._table)
                    with catalogue.sparing(path):
                        self.amount = Amount.of(file.unit, self.radar, str(path), self._table)
                        self.unit = self.radar.unit or file.unit
                        self._clips = {file.layout.key: self.clip}
                        self._amounts = {file.unit: self.amount}
                        return
        faults = iter(catalogue.faults.values())
        raise InputError(next(faults, f"[{self._table}] has no frames. Check its file."))

    @property
    def basin(self) -> Basin:
        return self.clip.basin

    @cached_property
    def banding(self) -> Bands | None:
        settings = self.radar.banding
        return divide_basin(self.clip, settings, self._table) if settings else None

    @property
    def bands(self) -> np.ndarray | None:
        return self.banding.numbers if self.banding else None

    @property
    def band_words(self) -> list[str]:
        return self.banding.words if self.banding else []

    def frames(self, instants: pd.DatetimeIndex) -> Chunks:
        """Consecutive instants in chunks, each with its frames as `Basin` describes them."""
        return ((times, values.astype(np.float32)) for times, values in self.steps(instants))

    def steps(self, instants: pd.DatetimeIndex, *, in_dbz: bool = False) -> Chunks:
        """The same in float64. With `in_dbz`, each step's mean reflectivity in place of rain."""
        if not len(instants):
            return
        step, inside = self.catalogue.step, self.basin.inside
        grid = Grid(int(instants[0].timestamp()), step, len(instants))
        is_rate = self.amount.per is not None
        plan = plan_steps(self.catalogue.frames(*instants[[0, -1]]), grid, is_rate, self._table)
        frames_a_step = np.bincount(plan.slot).max(initial=1)
        size = max(_CELLS_AT_ONCE // (inside.size * frames_a_step), 1)
        least_share = self.radar.min_coverage if is_rate else 1.0
        for first in range(0, len(instants), size):
            times = instants[first : first + size]
            own = plan.iloc[slice(*np.searchsorted(plan.slot, [first, first + size]))]
            values = np.full((len(times), *inside.shape), np.nan)
            if len(own):
                slots, totals = add_up(self._read(own, in_dbz), own, step, least_share)
                values[slots - first] = totals
                np.copyto(values, np.nan, where=~inside)
            yield times, values

    def _read(self, plan: pd.DataFrame, in_dbz: bool) -> np.ndarray:
        """A frame for each row. Those of a file that cannot be read are missing."""
        values = np.full((len(plan), *self.basin.inside.shape), np.nan)
        positions, seconds = plan.position.to_numpy(), plan.interval.to_numpy()
        for path, rows in plan.groupby("path", sort=False).indices.items():
            frames = None
            with ExitStack() as stack, self.catalogue.sparing(path):
                if file := self._open(path, stack):
                    clip, amount = self._clip_of(file, path), self._amount_of(file, path)
                    frames = self._take(file, clip, positions[rows], path)
            if file is None or frames is None:
                continue
            frames = amount.without_codes(frames, file.packing)
            shares = seconds[rows, None, None] / self.catalogue.step
            values[rows] = frames * shares if in_dbz else amount.depths(frames, seconds[rows])
        return values

    def _take(
        self, file: GridFile, clip: Clip, positions: np.ndarray, path: Path
    ) -> np.ndarray | None:
        starts, stops = runs(np.bincount(positions - positions.min()) > 0)
        try:
            parts = [
                clip.read(file, slice(start, stop))
                for start, stop in zip(
                    starts + positions.min(), stops + positions.min(), strict=True
                )
            ]
        except InputError as error:
            self.catalogue.faults[path] = str(error)
            return None
        frames = np.concatenate(parts) if len(parts) > 1 else parts[0]
        in_order = (np.diff(positions) > 0).all()
        return frames if in_order else frames[np.unique(positions, return_inverse=True)[1]]

    def _open(self, path: Path, stack: ExitStack) -> GridFile | None:
        try:
            return stack.enter_context(open_grid(path, self.radar.variable, self._table))
        except InputError as error:
            self.catalogue.faults[path] = str(error)
            return None

    def _clip_of(self, file: GridFile, path: Path) -> Clip:
        if file.layout.key not in self._clips:
            clip = clip_grid(file.layout, self.radar, str(path), self._table)
            own, usual = (np.array([b.east_km, b.north_km]) for b in (clip.basin, self.basin))
            if own.shape != usual.shape or np.abs(own - usual).max() > _SAME_PLACE_KM:
                raise InputError(
                    f"{path} has other cells than the other files of [{self._table}]. Put them "
                    "on one grid, or leave this one out."
                )
            self._clips[file.layout.key] = clip
        return self._clips[file.layout.key]

    def _amount_of(self, file: GridFile, path: Path) -> Amount:
        if file.unit not in self._amounts:
            amount = Amount.of(file.unit, self.radar, str(path), self._table)
            if amount.is_dbz != self.amount.is_dbz:
                raise InputError(
                    f"{path} and the other files of [{self._table}] mix rain and dBZ. Keep one."
                )
            self._amounts[file.unit] = amount
        return self._amounts[file.unit]


def open_grids(study: Study, name: str, clock: Clock) -> Grids:
    """Reads stamps and geometry, and no frame yet."""
    return Grids(open_catalogue(name, study.radar[name], clock, None), LONG_AGO)
