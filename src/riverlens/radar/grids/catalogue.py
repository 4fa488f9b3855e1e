"""Which frames there are and when, found without reading any of them."""

import datetime as dt
import filecmp
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, Clock, is_utc, nearest_minute, parse_zone
from riverlens.errors import InputError
from riverlens.radar.grids.formats import FORMAT_NAMES, open_grid
from riverlens.radar.grids.names import (
    SAYS_UTC,
    DatedFiles,
    Named,
    grid_files,
    imerg_interval,
    is_one_frame,
    named_time,
    newer_grids,
)
from riverlens.radar.radolan import is_radolan, read_radolan_stamp
from riverlens.records.request import SECONDS_A_DAY, quoted
from riverlens.records.times.zone_names import zone_named
from riverlens.study.radar import RadarSettings

_COLUMNS = {"path": object, "position": int, "end": int, "interval": int, "is_stated": bool}
LONG_AGO, FAR_AHEAD = pd.Timestamp("1700", tz="UTC"), pd.Timestamp("2200", tz="UTC")
# Frames that are further apart than this keep to whole minutes, give or take a scan's drift.
_WHOLE_MINUTES_ABOVE = 180


class _Stamps(NamedTuple):
    """A file's stamps in seconds, and the lengths of their intervals, or 0 if it does not say."""

    times: np.ndarray
    lengths: np.ndarray


@dataclass
class Catalogue:
    """The index of a radar's frames.

    `faults` has the message of each file that could not be read, and whose frames are missing.
    A table of frames has `path`, `position` in the file, and in seconds the `end` and the length
    of the `interval`, with whether that `is_stated` or was taken from the spacing. `repeats` has
    the ends that some file holds twice, and `zone` names the zone in which stamps were read.
    If `is_live`, a file that does not fit the others is among the `faults` too.
    """

    table: str
    radar: RadarSettings
    clock: Clock
    archive: list[DatedFiles]
    newer: DatedFiles
    is_live: bool = False
    faults: dict[Path, str] = field(default_factory=dict)
    repeats: set[int] = field(default_factory=set)
    zone: str = "UTC"
    _stamps: dict[Path, _Stamps] = field(default_factory=dict)
    _stated_zones: dict[Path, str] = field(default_factory=dict)
    _timed_by_name: set[Path] = field(default_factory=set)

    @property
    def step(self) -> int:
        return int(self.clock.step.total_seconds())

    @contextmanager
    def skipping_faults(self, *paths: Path) -> Iterator[None]:
        """A context in which an error that stops a run costs a forecast only these files."""
        try:
            yield
        except InputError as error:
            if not self.is_live:
                raise
            self.faults |= dict.fromkeys(paths, str(error))

    def faults_between(self, first: pd.Timestamp, last: pd.Timestamp) -> list[str]:
        """The faults, newest first, without those of frames known to lie outside a span."""
        start = first.timestamp() - self.step
        end = last.timestamp()
        found = []
        for path, fault in self.faults.items():
            named = named_time(path.name, self.radar.time_format)
            times = self._stamps[path].times if path in self._stamps else np.empty(0, int)
            if not len(times) and named:
                # A name may give the first time of many.
                times = np.append(in_seconds([named[1] or named[0]]), end + 1)
            if not len(times) or (times.min() <= end and times.max() > start):
                found.append((times.min(initial=int(end)), fault))
        return [fault for _, fault in sorted(found, reverse=True)]

    def frames(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DataFrame:
        """A table of the frames from `first` to `last`, and of some beside them, in order of time.

        So a span long ago gives the oldest, and one far ahead the newest.
        """
        parts = [self._listed(self._near(files, first, last)) for files in self.archive]
        frames = pd.concat([_no_frames(), *parts])
        usual = int(frames.interval.iloc[frames.end.argmax()]) if len(frames) else 0
        newer = self._listed(self._near(self.newer, first, last), usual)
        if len(newer):
            # Newer files take over from their first frame on, even where they end sooner.
            start = self._listed(self._near(self.newer, LONG_AGO, LONG_AGO), usual).end.min()
            frames = pd.concat([frames[frames.end < np.fmin(start, newer.end.min())], newer])
        frames = frames.drop_duplicates("end", keep="last")
        return frames.sort_values("end", ignore_index=True)

    def _near(self, files: DatedFiles, first: pd.Timestamp, last: pd.Timestamp) -> list[Path]:
        if any(map(self._belies_its_name, files.near(first, last))):
            files.ignore_names()
        return files.near(first, last)

    def _belies_its_name(self, path: Path) -> bool:
        times = self._stamps_of(path).times
        if path in self._timed_by_name or not len(times):
            return False
        named = named_time(path.name, self.radar.time_format)
        first, last = times.min() - 2 * SECONDS_A_DAY, times.max() + 2 * SECONDS_A_DAY
        return named is not None and not first <= in_seconds([named[0]])[0] <= last

    def _listed(self, paths: list[Path], usual: int = 0) -> pd.DataFrame:
        """A table of some files' frames. `usual` is the interval of those too few to show one."""
        stamps = {path: self._stamps_of(path).times for path in paths}
        stamps = {path: times for path, times in stamps.items() if len(times)}
        for twin in self._twins(stamps):
            del stamps[twin]
        if not stamps:
            return _no_frames()
        counts = list(map(len, stamps.values()))
        times = np.concatenate(list(stamps.values()))
        stated = np.concatenate([self._stamps[path].lengths for path in stamps])
        stated = to_the_minute(stated, stated)
        usual = (usual if len(times) < 3 else 0) or spacing(times) or self.step
        spacings = [spacing(t) if len(t) > 2 else usual for t in stamps.values()]
        intervals = np.where(stated > 0, stated, np.repeat(spacings, counts))
        if self.radar.interval:
            intervals[:] = self.radar.interval.total_seconds()
        are_named = not self._timed_by_name.isdisjoint(stamps)
        zones = {self._stated_zones[path] for path in stamps if path in self._stated_zones}
        zone = self.radar.timezone or max(zones, default=None)
        ends = self._ends(to_the_minute(times, intervals), intervals, stated > 0, are_named, zone)
        columns = (
            np.repeat(np.array(list(stamps), object), counts),
            np.concatenate([np.arange(count) for count in counts]),
            ends,
            intervals,
            (stated > 0) | bool(self.radar.interval),
        )
        frames = pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)))
        self.repeats.update(frames.end[frames.duplicated(["path", "end"])])
        return frames

    def _ends(
        self,
        times: np.ndarray,
        intervals: np.ndarray,
        is_end: np.ndarray,
        are_named: bool,
        given: str | None,
    ) -> np.ndarray:
        """The frames' ends in UTC. A date is a day of the study's, unless bounds fix it."""
        are_days = not ((times % SECONDS_A_DAY).any() or (intervals - SECONDS_A_DAY).any())
        starts = self.radar.stamp == "start" or (are_days and self.radar.stamp is None)
        lengths = intervals * (starts & ~is_end)
        if are_days and not given and (are_named or not is_end.any()):
            self.zone = self.clock.timezone
            return in_utc(times + lengths, self.clock.zone)
        self.zone = given or "UTC"
        zone = parse_zone(self.zone)
        # When the clocks change, a day is still a date, and an hour still lasts an hour.
        return in_utc(times + lengths, zone) if are_days else in_utc(times, zone) + lengths

    def _twins(self, stamps: dict[Path, np.ndarray]) -> set[Path]:
        """Files for the same time. They are two products, or their names say more than was read."""
        seen: dict[tuple[int, int], Path] = {}
        twins: set[Path] = set()
        for path, times in stamps.items():
            other = seen.setdefault((times[0], times[-1]), path)
            if other != path and not _are_copies(other, path):
                twins |= {other, path}
                with self.skipping_faults(other, path):
                    raise InputError(
                        f"{other} and {path} are for the same time. In [{self.table}], narrow "
                        'file to one product, like "rain_*.tif", or say how the names give their '
                        'time with a line like time_format = "%Y%m%d-E%H%M", and stamp = "start" '
                        "if that time begins the interval."
                    )
        return twins

    def _stamps_of(self, path: Path) -> _Stamps:
        if path not in self._stamps:
            try:
                ends, starts = (None, None) if is_one_frame(path) else self._held_stamps(path)
            except InputError as error:
                self.faults[path] = str(error)
                ends, starts = [], None
            if ends is None:
                ends = []
                with self.skipping_faults(path):
                    end, start = self._time_in_name(path)
                    ends, starts = [end], start and [start]
            times = in_seconds(ends)
            self._stamps[path] = _Stamps(
                times, times - in_seconds(ends if starts is None else starts)
            )
        return self._stamps[path]

    def _held_stamps(self, path: Path) -> tuple:
        if is_radolan(path):
            end, length = read_radolan_stamp(path)
            return [end.tz_localize(None)], [end.tz_localize(None) - length]
        with open_grid(path, self.radar.variable, self.table) as file:
            times = file.times
            starts = file.starts
            zone = file.declared.timezone
        if times is None:
            return None, None
        if zone and zone != "UTC" and not self.radar.timezone:
            if not (named := zone_named(zone, self.clock.timezone)):
                raise InputError(
                    f"{path} counts its times in the zone {quoted(zone)}, which is not certain. "
                    f'Add its offset, like timezone = "+10:00", to [{self.table}].'
                )
            self._stated_zones[path] = named
        starts = times if starts is None else starts
        untimed = times.isna() | starts.isna()
        if untimed.any():
            # A file that is still being written is sound as far as its times go.
            self.faults[path] = f"{path} has frames without a time. Save it again."
            return times[: untimed.argmax()], starts[: untimed.argmax()]
        return times, starts

    def _time_in_name(self, path: Path) -> Named:
        if not (named := named_time(path.name, self.radar.time_format)):
            raise InputError(
                f"{path} holds no time, and none was found in its name. Say how the name gives "
                f'it, with a line like time_format = "%d%m%y_%H%M" in [{self.table}], or narrow '
                "its file."
            )
        if imerg_interval(path.name):
            return named  # Its days, too, are those of UTC.
        end, start = named
        is_date = start is not None and end - start == DAY and end.time() == dt.time()
        seems_utc = is_utc(self.clock.zone) or SAYS_UTC.search(path.name)
        if not (self.radar.timezone or is_date or seems_utc):
            raise InputError(
                f"{path} has a time in its name, but no zone. Add a line to [{self.table}]: "
                f'timezone = "UTC", as for most radars, or timezone = "{self.clock.timezone}".'
            )
        self._timed_by_name.add(path)
        return named


def open_catalogue(
    name: str, radar: RadarSettings, clock: Clock, folder: Path | None, live: bool = False
) -> Catalogue:
    """A radar's catalogue. With newer files in `folder`, its archive need not be there."""
    side = set(radar.side_files) - set(radar.file)
    newer = [p for pattern in radar.file for p in newer_grids(pattern, folder)] if folder else []
    archive = [[p for p in grid_files(pattern) if p not in side] for pattern in radar.file]
    *older, last = (DatedFiles(paths, radar.time_format) for paths in (*archive, newer))
    catalogue = Catalogue(f"radar.{name}", radar, clock, older, last, live)
    for pattern, paths in zip(radar.file, archive, strict=True):
        if not paths and not newer:
            fault = f"holds no {FORMAT_NAMES}" if pattern.is_dir() else "is not there"
            with catalogue.skipping_faults(pattern):
                raise InputError(
                    f"[radar.{name}] file: {pattern} {fault}. Paths are relative to the study file."
                )
    return catalogue


def _are_copies(path: Path, other: Path) -> bool:
    """Whether one file is the other packed, an alias of the newest, or has the same bytes."""
    shorter, longer = sorted([path.name, other.name], key=len)
    is_packed = longer != shorter and longer.startswith(shorter)
    try:
        return is_packed or "latest" in shorter + longer or filecmp.cmp(path, other, shallow=False)
    except OSError:  # Renamed since it was listed, as when a download ends.
        return True


def _no_frames() -> pd.DataFrame:
    return pd.DataFrame({name: np.empty(0, kind) for name, kind in _COLUMNS.items()})


def in_seconds(times: list | pd.DatetimeIndex) -> np.ndarray:
    """Times as seconds, rounded, since hours that were stored as floats fall just short."""
    return (np.asarray(times, "datetime64[ms]").astype(np.int64) + 500) // 1000


def in_utc(seconds: np.ndarray, zone: dt.tzinfo) -> np.ndarray:
    local = pd.to_datetime(seconds, unit="s")
    # Of an hour that comes twice, the first is in summer time.
    is_first = local.duplicated(keep="last")
    zoned = local.tz_localize(zone, ambiguous=is_first, nonexistent="shift_forward")
    return np.asarray(zoned.as_unit("s").asi8)


def to_the_minute(seconds: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """Seconds rounded to the minute, except for frames of a very short interval."""
    return np.where(intervals > _WHOLE_MINUTES_ABOVE, nearest_minute(seconds), seconds)


def spacing(times: np.ndarray) -> int:
    """The commonest gap, to the minute, since scans drift by seconds. Zero if there is none."""
    gaps = np.diff(np.unique(times))
    gaps, counts = np.unique(to_the_minute(gaps, gaps), return_counts=True)
    return int(gaps[counts.argmax()]) if len(gaps) else 0
