"""A radar's frames over the catchment, on the study's clock, a few at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.clock import Clock, duration_words, format_duration
from riverlens.errors import InputError
from riverlens.radar.basin import Basin
from riverlens.radar.grids import habits
from riverlens.radar.grids.amounts import Amount, possible
from riverlens.radar.grids.bands import Bands, divide_basin
from riverlens.radar.grids.catalogue import LONG_AGO, Catalogue, open_catalogue
from riverlens.radar.grids.clipping import Clip, clip_grid
from riverlens.radar.grids.formats import open_grid
from riverlens.radar.grids.layout import GridFile
from riverlens.radar.grids.names import seeming_periods
from riverlens.radar.grids.stamps import in_seconds
from riverlens.radar.grids.steps import add_up, plan_steps
from riverlens.records.conventions import Restarts
from riverlens.records.formats import era5
from riverlens.records.request import SECONDS_A_DAY, as_duration, as_timestamp
from riverlens.records.series.resampling import Grid
from riverlens.records.timeline import runs
from riverlens.records.units import standard_spelling
from riverlens.study import Study

_CELLS_AT_ONCE = 2_000_000
_SAME_PLACE_KM = 0.01
_OPENING_FRAMES = 48
_ANY_LENGTH = 10**9  # Seconds, for a running total whose start does not matter.

Chunks = Iterator[tuple[pd.DatetimeIndex, np.ndarray]]


class Grids:
    """The readable file nearest in time to `near` sets the basin, and all others must share it.

    `remarks` and `doubts` say how the values were understood.
    """

    def __init__(self, catalogue: Catalogue, near: pd.Timestamp) -> None:
        self.catalogue, self.radar, self._table = catalogue, catalogue.radar, catalogue.table
        self.remarks: list[str] = []
        self.doubts: list[str] = []
        self._empty: float | None = None
        self._restarts: Restarts | None = None
        self._one_cell: dict[int, float] = {}
        frames = catalogue.frames(near, near)
        frames = frames.iloc[np.argsort(np.abs(frames.end - near.timestamp()), kind="stable")]
        self._learn_habits(*self._start(frames))

    def _start(self, frames: pd.DataFrame) -> tuple[GridFile, pd.DataFrame]:
        """The first of some frames' files that can be read, and the frames from it on."""
        catalogue = self.catalogue
        for row, path in frames.path.reset_index(drop=True).drop_duplicates().items():
            with ExitStack() as stack:
                if file := self._open(path, stack):
                    self.clip = clip_grid(file.layout, self.radar, str(path), self._table)
                    with catalogue.sparing(path):
                        self.amount = Amount.of(file.unit, self.radar, str(path), self._table)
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
        plan = plan_steps(self.listed(*instants[[0, -1]]), grid, is_rate, self._table)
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

    def listed(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DataFrame:
        """The catalogue's frames. Running totals are listed by the time that each adds."""
        frames = self.catalogue.frames(first, last)
        ends, is_cumulative = frames.end.to_numpy(), self.radar.cumulative
        starts = ends - frames.interval.to_numpy()
        if self.amount.per is not None or is_cumulative is False:
            return frames
        if self._restarts:
            return habits.as_parts(frames, self._restarts.last_before(ends))
        if (np.diff(starts)[frames.is_stated.to_numpy()[1:]] == 0).any():
            return habits.as_parts(frames, starts)
        return habits.as_parts(frames, np.zeros_like(ends)) if is_cumulative else frames

    def seems_running(self) -> bool:
        """Whether the frames that were read so far, and as depths, look like running totals."""
        is_open = self.amount.per is None and self.radar.cumulative is None
        depths = np.array([depth for _, depth in sorted(self._one_cell.items())])
        return is_open and habits.seems_running(depths)

    def _read(self, plan: pd.DataFrame, in_dbz: bool) -> np.ndarray:
        """A frame for each row. Those of a file that cannot be read are missing."""
        if "position_before" in plan:
            return self._read_parts(plan)
        values = np.full((len(plan), *self.basin.inside.shape), np.nan)
        seconds = plan.interval.to_numpy()
        for rows, frames, file, amount in self._by_file(plan):
            frames = amount.without_codes(frames, file, self._empty)
            shares = seconds[rows, None, None] / self.catalogue.step
            values[rows] = frames * shares if in_dbz else amount.depths(frames, seconds[rows])
        if "end" in plan and self.amount.per is None:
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
        values, before = totals[: len(plan)], totals[len(plan) :]
        may_restart = bool(self.radar.cumulative and not self._restarts)
        values[goes_on] = habits.added(values[goes_on], before, may_restart)
        return possible(values, plan.interval.to_numpy()[:, None, None])

    def _by_file(
        self, plan: pd.DataFrame
    ) -> Iterator[tuple[np.ndarray, np.ndarray, GridFile, Amount]]:
        """The rows of each readable file, and their frames with its codes still in them."""
        positions = plan.position.to_numpy()
        for path, rows in plan.groupby("path", sort=False).indices.items():
            frames = None
            with ExitStack() as stack, self.catalogue.sparing(path):
                if file := self._open(path, stack):
                    clip, amount = self._clip_of(file, path), self._amount_of(file, path)
                    frames = self._take(file, clip, positions[rows], path)
            if file and frames is not None:
                yield rows, frames, file, amount

    def _opening(self, *, decoded: bool) -> habits.Opening:
        """The frames from the oldest on, a few at a time."""
        inside, done = self.basin.inside, int(LONG_AGO.timestamp())
        size = int(np.clip(_CELLS_AT_ONCE // inside.size, 1, _OPENING_FRAMES))
        while True:
            frames = self.catalogue.frames(as_timestamp(done), as_timestamp(done))
            if (frames := frames[frames.end > done].head(size)).empty:
                return
            done = frames.end.iloc[-1]
            for rows, values, file, amount in self._by_file(frames):
                values = amount.without_codes(values, file, None) if decoded else values
                yield frames.end.to_numpy()[rows], values[:, inside]

    def _learn_habits(self, file: GridFile, frames: pd.DataFrame) -> None:
        """`frames` are those near the file, which comes first."""
        radar, first = self.radar, frames.iloc[0]
        if radar.cumulative and self.amount.per is not None:
            raise InputError(
                f"[{self._table}] is in {self.unit}, which cannot be a running total. Remove "
                "cumulative, or correct unit."
            )
        if file.doubt and not radar.stamp:
            self.doubts.append(file.doubt)
        if radar.empty == "dry" and not file.declared.zero:
            self._empty = habits.empty_code(self._opening(decoded=False), self.amount)
            if not np.isnan(self._empty):
                self.remarks.append(f"cells of {self._empty:g} are the empty ones, and so dry")
        if self.amount.per is not None or (first.is_stated and not radar.interval):
            return
        if metres := era5.metres_in_tp(file.name, standard_spelling(self.unit or "")):
            if (
                file.times is not None
                and era5.are_midnights(in_seconds(file.times))
                and (first.interval >= SECONDS_A_DAY)
            ):
                self.remarks += [] if radar.stamp else [era5.MIDNIGHTS]
                return
            evidence, times = habits.era5_evidence(self._opening(decoded=True), metres)
            self._restarts, doubt = era5.settle(evidence, radar.cumulative, first.path.name, times)
            self.doubts += [doubt] if doubt else []
            self.remarks += [era5.TAKEN_APART] if self._restarts else []
        elif not (radar.interval or radar.cumulative) and len(frames) > 1:
            self._refuse_overlaps(file, frames)

    def _refuse_overlaps(self, file: GridFile, frames: pd.DataFrame) -> None:
        """Hourly totals every ten minutes would otherwise give six times the rain."""
        periods, gap = seeming_periods(f"{file.name} {file.words}"), frames.interval.iloc[0]
        if frames.path.is_unique:  # In one name alone, "12h" may be a time of day.
            periods |= set.intersection(*(seeming_periods(path.name) for path in frames.path[:50]))
        if periods and min(periods) > gap:
            period, own = as_duration(min(periods)), as_duration(gap)
            raise InputError(
                f"{frames.path.iloc[0]} seems to hold totals of {duration_words(period)}, and the "
                f"frames are {duration_words(own)} apart. In [{self._table}], add interval = "
                f'"{format_duration(period)}" if they overlap, interval = "{format_duration(own)}" '
                "if they follow on, or cumulative = true if they are running totals."
            )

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
