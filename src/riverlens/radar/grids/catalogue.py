"""Which frames there are and when, found without reading any of them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.clock import DAY, parse_zone
from riverlens.errors import InputError
from riverlens.radar.grids.formats import open_grid
from riverlens.radar.grids.names import (
    Named,
    Shelf,
    grid_files,
    is_one_frame,
    named_time,
    newer_grids,
)
from riverlens.radar.radolan import is_radolan, read_radolan_stamp
from riverlens.study.radar import RadarSettings

_DAY = int(DAY.total_seconds())
_COLUMNS = {"path": object, "position": int, "end": int, "interval": int, "is_stated": bool}
LONG_AGO, FAR_AHEAD = pd.Timestamp("1700", tz="UTC"), pd.Timestamp("2200", tz="UTC")


@dataclass
class Catalogue:
    """`faults` has the message of each file that could not be read, and whose frames are missing.

    A table of frames has `path`, `position` in the file, and in seconds the `end` and the length
    of the `interval`, with whether that `is_stated` or was taken from the spacing.
    """

    table: str
    radar: RadarSettings
    step: int
    archive: list[Shelf]
    newer: Shelf
    faults: dict[Path, str] = field(default_factory=dict)
    _stamps: dict[Path, tuple[np.ndarray, np.ndarray | None]] = field(default_factory=dict)

    def frames(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DataFrame:
        """In order of time: all from `first` to `last`, and some beside them.

        So a span long ago gives the oldest, and one far ahead the newest.
        """
        parts = [self._listed(shelf.near(first, last)) for shelf in self.archive]
        frames = pd.concat([_no_frames(), *parts])
        if len(newer := self._listed(self.newer.near(first, last))):
            # Newer files take over from their first frame on, even where they end sooner.
            start = self._listed(self.newer.near(LONG_AGO, LONG_AGO)).end.min()
            frames = pd.concat([frames[frames.end < np.fmin(start, newer.end.min())], newer])
        frames = frames.drop_duplicates("end", keep="last")
        return frames.sort_values("end", ignore_index=True)

    def _listed(self, paths: list[Path]) -> pd.DataFrame:
        stamps = {path: found for path in paths if len((found := self._stamps_of(path))[0])}
        if not stamps:
            return _no_frames()
        self._refuse_twins({path: t[0] for path, (t, _) in stamps.items() if len(t) == 1})
        counts = [len(times) for times, _ in stamps.values()]
        times = np.concatenate([times for times, _ in stamps.values()])
        stated = np.concatenate([0 * t if s is None else t - s for t, s in stamps.values()])
        usual = _spacing(times) or self.step
        spacings = [_spacing(t) if len(t) > 2 else usual for t, _ in stamps.values()]
        intervals = np.where(stated > 0, stated, np.repeat(spacings, counts))
        if self.radar.interval:
            intervals[:] = self.radar.interval.total_seconds()
        are_dates = self.radar.stamp is None and not (
            (times % _DAY).any() or (intervals - _DAY).any()
        )
        if self.radar.stamp == "start" or are_dates:
            times = times + intervals * (stated == 0)
        columns = (
            np.repeat(np.array(list(stamps), object), counts),
            np.concatenate([np.arange(count) for count in counts]),
            self._in_utc(times),
            intervals,
            (stated > 0) | bool(self.radar.interval),
        )
        return pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)))

    def _refuse_twins(self, lone: dict[Path, int]) -> None:
        """Two files for one time are two products, or have more in their names than was read."""
        seen: dict[int, Path] = {}
        for path, time in lone.items():
            other = seen.setdefault(time, path)
            names = sorted([other.name, path.name], key=len)
            if not names[1].startswith(names[0]) and "latest" not in "".join(names):
                raise InputError(
                    f"{other} and {path.name} are for the same time. In [{self.table}], narrow "
                    'file to one product, like "rain_*.tif", or say how the names give their time '
                    'with a line like time_format = "%Y%m%d-S%H%M".'
                )

    def _stamps_of(self, path: Path) -> tuple[np.ndarray, np.ndarray | None]:
        """Each frame's stamp and, if known, the start of its interval, in seconds."""
        if path not in self._stamps:
            try:
                ends, starts = (None, None) if is_one_frame(path) else self._held_stamps(path)
            except InputError as error:
                self.faults[path], ends, starts = str(error), [], None
            if ends is None:
                end, start = self._time_in_name(path)
                ends, starts = [end], start and [start]
            self._stamps[path] = _seconds(ends), None if starts is None else _seconds(starts)
        return self._stamps[path]

    def _held_stamps(self, path: Path) -> tuple:
        if is_radolan(path):
            end, length = read_radolan_stamp(path)
            return [end.tz_localize(None)], [end.tz_localize(None) - length]
        with open_grid(path, self.radar.variable, self.table) as file:
            if file.times is not None and file.times.hasnans:
                raise InputError(f"{path} has frames without a time. Save it again.")
            return file.times, file.starts

    def _time_in_name(self, path: Path) -> Named:
        if named := named_time(path.name, self.radar.time_format):
            return named
        raise InputError(
            f"{path} holds no time, and none was found in its name. Say how the name gives it, "
            f'with a line like time_format = "%d%m%y_%H%M" in [{self.table}], or narrow its file.'
        )

    def _in_utc(self, seconds: np.ndarray) -> np.ndarray:
        zone, local = parse_zone(self.radar.timezone), pd.to_datetime(seconds, unit="s")
        # Of an hour that comes twice, the first is in summer time.
        is_first = local.duplicated(keep="last")
        zoned = local.tz_localize(zone, ambiguous=is_first, nonexistent="shift_forward")
        return np.asarray(zoned.as_unit("s").asi8)


def open_catalogue(name: str, radar: RadarSettings, step: int, folder: Path | None) -> Catalogue:
    """`folder` holds newer files, beside which an archive that has been moved is not needed."""
    side = set(radar.side_files) - set(radar.file)
    newer = [p for pattern in radar.file for p in (newer_grids(pattern, folder) if folder else ())]
    archive = [[p for p in grid_files(pattern) if p not in side] for pattern in radar.file]
    for pattern, paths in zip(radar.file, archive, strict=True):
        if not paths and not newer:
            fault = (
                "holds no NetCDF, Zarr, GeoTIFF or RADOLAN" if pattern.is_dir() else "is not there"
            )
            raise InputError(
                f"[radar.{name}] file: {pattern} {fault}. Paths are relative to the study file."
            )
    *shelves, last = (Shelf(paths, radar.time_format) for paths in (*archive, newer))
    return Catalogue(f"radar.{name}", radar, step, shelves, last)


def _no_frames() -> pd.DataFrame:
    return pd.DataFrame({name: np.empty(0, kind) for name, kind in _COLUMNS.items()})


def _seconds(times: list | pd.DatetimeIndex) -> np.ndarray:
    """Rounded, since hours that were stored as floats fall just short of their mark."""
    return (np.asarray(times, "datetime64[ms]").astype(np.int64) + 500) // 1000


def _spacing(times: np.ndarray) -> int:
    """The commonest gap, to the minute, since scans drift by seconds. Zero if there is none."""
    gaps = np.diff(np.unique(times))
    gaps, counts = np.unique(np.where(gaps > 180, (gaps + 30) // 60 * 60, gaps), return_counts=True)
    return int(gaps[counts.argmax()]) if len(gaps) else 0
