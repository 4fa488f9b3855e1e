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
from riverlens.radar.grids.amounts import RainUnit, possible
from riverlens.radar.grids.bands import Bands, divide_basin
from riverlens.radar.grids.catalogue import LONG_AGO, Catalogue, open_catalogue
from riverlens.radar.grids.clipping import Clip, clip_grid
from riverlens.radar.grids.formats import open_grid
from riverlens.radar.grids.inferring import (
    OldestFrames,
    added,
    as_parts,
    infer_conventions,
    looks_running,
)
from riverlens.radar.grids.layout import GridFile
from riverlens.radar.grids.steps import add_up, plan_steps
from riverlens.records.request import as_timestamp
from riverlens.records.series.resampling import TimeGrid
from riverlens.records.timeline import runs
from riverlens.study import Study

_CELLS_AT_ONCE = 2_000_000
_SAME_PLACE_KM = 0.01
_OLDEST_AT_ONCE, _FRAMES_TO_JUDGE = 48, 20_000
_ANY_LENGTH = 10**9  # Seconds, for a running total whose start does not matter.

Chunks = Iterator[tuple[pd.DatetimeIndex, np.ndarray]]


class Grids:
    """The reader of a radar's frames over the catchment.

    The readable file nearest in time to `near` sets the basin, and all others must share it.
    """

    def __init__(self, catalogue: Catalogue, near: pd.Timestamp) -> None:
        self.catalogue = catalogue
        self.radar = catalogue.radar
        self._table = catalogue.table
        self._one_cell: dict[int, float] = {}
        frames = catalogue.frames(near, near)
        frames = frames.iloc[np.argsort(np.abs(frames.end - near.timestamp()), kind="stable")]
        file, frames = self._start(frames)
        self.inferred = infer_conventions(file, frames, self.amount, self._oldest, self._table)

    def _start(self, frames: pd.DataFrame) -> tuple[GridFile, pd.DataFrame]:
        """The first of some frames' files that can be read, and the frames from it on."""
        catalogue = self.catalogue
        for row, path in frames.path.reset_index(drop=True).drop_duplicates().items():
            with ExitStack() as stack:
                if file := self._open(path, stack):
                    self.clip = clip_grid(file.layout, self.radar, str(path), self._table)
                    with catalogue.skipping_faults(path):
                        self.amount = RainUnit.of(file.unit, self.radar, str(path), self._table)
                        self.unit = self.radar.unit or file.unit
                        self._clips = {file.layout.key: self.clip}
                        self._amounts = {file.unit: self.amount}
                        return file, frames.iloc[row:]
        faults = iter(catalogue.faults.values())
        raise InputError(next(faults, f"[{self._table}] has no frames. Check its file."))

    @property
    def basin(self) -> Basin:
        return self.clip.basin

    @cached_property
    def bands(self) -> Bands:
        if settings := self.radar.banding:
            return divide_basin(self.clip, settings, self._table)
        return Bands(np.full(self.basin.inside.shape, -1), [])

    def frames(self, instants: pd.DatetimeIndex) -> Chunks:
        """Consecutive instants in chunks, each with its frames as `Basin` describes them."""
        return ((times, values.astype(np.float32)) for times, values in self.steps(instants))

    def steps(self, instants: pd.DatetimeIndex, *, in_dbz: bool = False) -> Chunks:
        """Chunks of frames in float64: each step's rain or, `in_dbz`, its mean reflectivity."""
        if not len(instants):
            return
        step = self.catalogue.step
        inside = self.basin.inside
        grid = TimeGrid(int(instants[0].timestamp()), step, len(instants))
        is_rate = self.amount.per is not None
        plan = plan_steps(self.listed(*instants[[0, -1]]), grid, is_rate, self._table)
        frames_a_step = np.bincount(plan.slot).max(initial=1)
        size = max(_CELLS_AT_ONCE // (inside.size * frames_a_step), 1)
        least_share = self.radar.min_coverage if is_rate else 1.0
        for first in range(0, len(instants), size):
            times = instants[first : first + size]
            chunk = plan.iloc[slice(*np.searchsorted(plan.slot, [first, first + size]))]
            values = np.full((len(times), *inside.shape), np.nan)
            if len(chunk):
                slots, totals = add_up(self._read(chunk, in_dbz), chunk, step, least_share)
                values[slots - first] = totals
                np.copyto(values, np.nan, where=~inside)
            yield times, values

    def listed(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DataFrame:
        """The catalogue's frames. Running totals are listed by the time that each adds."""
        frames = self.catalogue.frames(first, last)
        return frames if self.amount.per else as_parts(frames, self.inferred, self.radar.cumulative)

    def seems_running(self) -> bool:
        """Whether the frames that were read so far, and as depths, look like running totals."""
        is_open = self.amount.per is None and self.radar.cumulative is None
        depths = np.array([depth for _, depth in sorted(self._one_cell.items())])
        return is_open and looks_running(depths)

    def _read(self, plan: pd.DataFrame, in_dbz: bool) -> np.ndarray:
        """A frame for each row. Those of a file that cannot be read are missing."""
        if "position_before" in plan:
            return self._read_parts(plan)
        values = np.full((len(plan), *self.basin.inside.shape), np.nan)
        seconds = plan.interval.to_numpy()
        for rows, frames, file, amount in self._by_file(plan):
            frames = amount.without_codes(frames, file, self.inferred.empty)
            shares = seconds[rows, None, None] / self.catalogue.step
            values[rows] = frames * shares if in_dbz else amount.depths(frames, seconds[rows])
        if "end" in plan and self.amount.per is None and len(self._one_cell) < _FRAMES_TO_JUDGE:
            cells = np.flatnonzero(self.basin.inside)
            middle = values.reshape(len(plan), -1)[:, cells[len(cells) // 2]]
            self._one_cell.update(zip(plan.end.tolist(), middle.tolist(), strict=True))
        return values

    def _read_parts(self, plan: pd.DataFrame) -> np.ndarray:
        goes_on = plan.position_before.to_numpy() >= 0
        both = {
            name: np.concatenate([plan[name], plan[f"{name}_before"][goes_on]])
            for name in ("path", "position")
        }
        totals = self._read(pd.DataFrame(both | {"interval": _ANY_LENGTH}), in_dbz=False)
        values = totals[: len(plan)]
        before = totals[len(plan) :]
        may_restart = bool(self.radar.cumulative and not self.inferred.restarts)
        values[goes_on] = added(values[goes_on], before, may_restart)
        return possible(values, plan.interval.to_numpy()[:, None, None])

    def _by_file(
        self, plan: pd.DataFrame
    ) -> Iterator[tuple[np.ndarray, np.ndarray, GridFile, RainUnit]]:
        """The rows of each readable file, and their frames with its codes still in them."""
        positions = plan.position.to_numpy()
        for path, rows in plan.groupby("path", sort=False).indices.items():
            frames = None
            with ExitStack() as stack, self.catalogue.skipping_faults(path):
                if file := self._open(path, stack):
                    clip = self._clip_of(file, path)
                    amount = self._amount_of(file, path)
                    frames = self._take(file, clip, positions[rows], path)
            if file and frames is not None:
                yield rows, frames, file, amount

    def _oldest(self, decoded: bool) -> OldestFrames:
        """The frames from the oldest on, a few at a time."""
        inside = self.basin.inside
        done = int(LONG_AGO.timestamp())
        size = int(np.clip(_CELLS_AT_ONCE // inside.size, 1, _OLDEST_AT_ONCE))
        while True:
            frames = self.catalogue.frames(as_timestamp(done), as_timestamp(done))
            if (frames := frames[frames.end > done].head(size)).empty:
                return
            done = frames.end.iloc[-1]
            for rows, values, file, amount in self._by_file(frames):
                values = amount.without_codes(values, file, None) if decoded else values
                yield frames.end.to_numpy()[rows], values[:, inside]

    def _take(
        self, file: GridFile, clip: Clip, positions: np.ndarray, path: Path
    ) -> np.ndarray | None:
        starts, stops = np.add(runs(np.bincount(positions - positions.min()) > 0), positions.min())
        try:
            parts = [clip.read(file, run) for run in map(slice, starts, stops)]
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
            places, usual = (np.array([b.east_km, b.north_km]) for b in (clip.basin, self.basin))
            if places.shape != usual.shape or np.abs(places - usual).max() > _SAME_PLACE_KM:
                raise InputError(
                    f"{path} has other cells than the other files of [{self._table}]. Put them "
                    "on one grid, or leave this one out."
                )
            self._clips[file.layout.key] = clip
        return self._clips[file.layout.key]

    def _amount_of(self, file: GridFile, path: Path) -> RainUnit:
        if file.unit not in self._amounts:
            amount = RainUnit.of(file.unit, self.radar, str(path), self._table)
            if amount.is_dbz != self.amount.is_dbz:
                raise InputError(
                    f"{path} and the other files of [{self._table}] mix rain and dBZ. Keep one."
                )
            self._amounts[file.unit] = amount
        return self._amounts[file.unit]


def open_grids(study: Study, name: str, clock: Clock) -> Grids:
    """Reads stamps and geometry, and no frame yet."""
    return Grids(open_catalogue(name, study.radar[name], clock, None), LONG_AGO)
