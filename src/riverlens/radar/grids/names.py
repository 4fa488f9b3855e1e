"""The grid files that a study names, and the times in their names."""

import datetime as dt
import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from operator import itemgetter
from pathlib import Path

import pandas as pd

from riverlens.clock import DAY
from riverlens.radar.grids.formats import FRAME_SUFFIXES, SUFFIXES, is_zarr
from riverlens.records.conventions import Conventions

_SIDE_SUFFIXES = (".xml", ".ovr", ".tfw", ".prj", ".md5", ".txt", ".tmp", ".part", ".idx")
_RADOLAN = re.compile(r"raa01-\w+-(\d{10})-")
# Digits with a unit, as in "_05min" or "_10km", describe the product and are no part of the time.
_GAP = r"[-_.](?!\d\d(?!Z|UTC)[A-Za-z])"
_YEAR_FIRST = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)"
    r"(?:(?:[-_.T ](?!24h|\d\d(?:km|min|deg)))?(\d\d)"
    rf"(?:(?:[:h]|{_GAP})?(\d\d)(?:(?::|{_GAP})?(\d\d))?)?)?(?!\d)"
)
SAYS_UTC = re.compile(r"\dZ|UTC|GMT", re.IGNORECASE)
_PERIOD = re.compile(
    r"(?<![\d.])(\d{1,3})[ _-]?(h|hrs?|hours?|hourly|min|minutes?|days?)(?![a-z\d])"
    r"|\b(hourly|daily)",
    re.IGNORECASE,
)
_PERIOD_SECONDS = {"m": 60, "h": 3600, "d": 86_400}
_DIRECTIVES = {"%Y": r"\d{4}", "%j": r"\d{3}", "%b": "[A-Za-z]{3}", "%B": "[A-Za-z]+"}

# The stamp, and the start of the interval if the name gives that too.
Named = tuple[dt.datetime, dt.datetime | None]
_IMERG = re.compile(r"3IMERG\w*\.(\d{8})-S(\d{6})-E(\d{6})")
_IMERG_DURATION = re.compile(r"\.(\d+)(min|hr|day)\.")
_IMERG_MONTHLY = re.compile(r"3B-MO|\.1?month\.")
_IMERG_MISSING = (29999, 9999)  # The second is in older versions.


class DatedFiles:
    """Files in the order of the times in their names, so that most need never be opened."""

    def __init__(self, paths: list[Path], time_format: str | None) -> None:
        named = [(named_time(path.name, time_format), path) for path in paths]
        dated = sorted(((time[0], path) for time, path in named if time), key=itemgetter(0))
        self._times = pd.DatetimeIndex([time for time, _ in dated], tz="UTC")
        self._dated = [path for _, path in dated]
        self._undated = [path for time, path in named if not time]
        # A name may give the first or the last time in its file. Lone frames cost nothing to
        # list, and it takes some to tell their spacing.
        self._spare = 24 if paths and is_one_frame(paths[0]) else 2

    def ignore_names(self) -> None:
        """Treat all files as undated: their names give something else, like when they were made."""
        self._undated += self._dated
        self._dated = []
        self._times = self._times[:0]

    def near(self, first: pd.Timestamp, last: pd.Timestamp) -> list[Path]:
        """The files that may hold frames of a span, in whichever zone they were named."""
        low, high = self._times.searchsorted([first - DAY, last + DAY])
        return self._undated + self._dated[max(low - self._spare, 0) : high + self._spare]


def is_one_frame(path: Path) -> bool:
    return path.suffix.lower() in FRAME_SUFFIXES


def grid_files(pattern: Path) -> list[Path]:
    """A file or store, the grids in a folder and below it, or what a glob matches."""
    with suppress(OSError):
        if pattern.is_file():
            return [pattern]
    names = glob.glob(str(pattern).replace("[", "[[]"), recursive=True)  # noqa: PTH207
    found: list[Path] = []
    for path in map(Path, names):
        if path.is_dir():
            found += _in_folder(path)
        elif path.suffix.lower() not in _SIDE_SUFFIXES:
            found.append(path)
    return sorted(set(found), key=str)


def newer_grids(pattern: Path, folder: Path) -> list[Path]:
    """The namesakes in a folder of newer files, there or in a subfolder of the same name."""
    places = [folder / pattern.name, folder / pattern.parent.name / pattern.name]
    if found := next(filter(None, map(grid_files, places)), None):
        return found
    # New frames have new names, so those of a folder are known by their type.
    suffixes = {path.suffix for path in grid_files(pattern) if path != pattern and pattern.is_dir()}
    loose = (path for path in folder.glob("*") if path.suffix in suffixes and _is_grid(path.name))
    return sorted(path for path in loose if named_time(path.name))


def seeming_periods(text: str) -> set[int]:
    """The durations in a name or a description, in seconds."""
    return {
        int(count or 1) * _PERIOD_SECONDS[(unit or word)[0].lower()]
        for count, unit, word in _PERIOD.findall(text)
    }


def _in_folder(folder: Path) -> Iterator[Path]:
    for place, inner, names in os.walk(folder):
        if is_zarr(Path(place)):
            inner.clear()
            yield Path(place)
        else:
            inner[:] = [name for name in inner if not name.startswith(".")]
            yield from (Path(place, name) for name in names if _is_grid(name))


def _is_grid(name: str) -> bool:
    name = name.lower()
    is_radolan = name.startswith("raa01-") and not name.endswith(_SIDE_SUFFIXES)
    return is_radolan or (name.endswith(SUFFIXES) and not name.startswith("."))


def named_time(name: str, time_format: str | None = None) -> Named | None:
    """The time in a file's name. A date covers its day, and two times bound an interval."""
    try:
        if interval := imerg_interval(name):
            return interval
        if time_format:
            return _as_formatted(name, time_format)
        if radolan := _RADOLAN.match(name):
            return dt.datetime.strptime(radolan[1], "%y%m%d%H%M"), None
        found = _YEAR_FIRST.findall(name)
        digits = ("".join(part or "00" for part in parts) for parts in found)
        times = [dt.datetime.fromisoformat(f"{text[:8]}T{text[8:]}") for text in digits]
    except ValueError:
        return None
    if not 0 < len(times) <= 2 or times[-1] < times[0]:
        return None
    if times[0] == times[-1] and not found[0][3]:
        return times[0] + dt.timedelta(days=1), times[0]
    return times[-1], times[0] if times[0] < times[-1] else None


def _as_formatted(name: str, time_format: str) -> Named | None:
    if not (found := _as_pattern(time_format).search(name)):
        return None
    time = dt.datetime.strptime(found[0], time_format).replace(tzinfo=None)
    return (time, None) if "%H" in time_format else (time + dt.timedelta(days=1), time)


@cache
def _as_pattern(time_format: str) -> re.Pattern[str]:
    parts = re.findall(r"%.|.", time_format)
    pattern = (_DIRECTIVES.get(p, r"\d\d") if len(p) > 1 else re.escape(p) for p in parts)
    return re.compile(rf"(?<!\d){''.join(pattern)}")


def imerg_interval(name: str) -> tuple[dt.datetime, dt.datetime] | None:
    """An IMERG file's end and start in UTC. A longer total is named for its last half hour."""
    if not (found := _IMERG.search(name)):
        return None
    start, last = (dt.datetime.fromisoformat(f"{found[1]}T{time}") for time in found.groups()[1:])
    end = last + dt.timedelta(seconds=1)
    if _IMERG_MONTHLY.search(name):
        return start + pd.offsets.MonthBegin(), start.replace(day=1)
    if duration := _IMERG_DURATION.search(name):
        start = end - pd.Timedelta(int(duration[1]), duration[2])
    return end, start


def imerg_conventions(name: str) -> Conventions:
    """What an IMERG GeoTIFF's name says of its unit and codes, since the file says nothing."""
    if not _IMERG.search(name):
        return Conventions()
    unit = None
    if not (_IMERG_MONTHLY.search(name) or "Percent" in name or ".num" in name):
        is_total = ".accum." in name or _IMERG_DURATION.search(name)
        unit = "0.1 mm/h" if ".rate." in name else "0.1 mm" if is_total else None
    return Conventions(unit=unit, missing=_IMERG_MISSING)
