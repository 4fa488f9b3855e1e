"""Which interval each scan belongs to, and how much of it the scan stands for."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, MINUTE, format_duration, nearest_minute
from riverlens.errors import InputError
from riverlens.radar.scans.options import Options
from riverlens.radar.scans.reading import Radar, Scan

MOST_INTERVALS = 5_000_000
# A scan may always stand for the first of these, and never for more than the second.
_SHORT_GAP_S, _LONGEST_GAP_S = 300, 900
_SCANS_THAT_SET_THE_PACE = 101
_PACES_MIN = (1, 2, 3, 4, 5, 6, 10, 12, 15)
# Antennas keep their time only to within seconds.
_JITTER = 0.02


@dataclass(frozen=True, slots=True)
class ScheduledScan:
    """A scan, the place of its frame on the time axis, and the share of that frame it covers."""

    frame: int
    share: float
    radar: Radar
    copies: list[Scan]


@dataclass(frozen=True, eq=False)
class Schedule:
    """The output's frames, with `ends` in seconds since 1970. With no interval, snapshots."""

    interval: pd.Timedelta | None
    ends: np.ndarray
    turns: list[ScheduledScan]


def is_enough(share: np.ndarray, min_coverage: float) -> np.ndarray:
    return (share > 0) & (share >= min_coverage - _JITTER)


def plan(radars: dict[Radar, list[list[Scan]]], options: Options) -> Schedule:
    """The frames to write: hours if one is covered, else the scans' own pace, else snapshots."""
    times = {
        radar: np.array([int(copies[0].header.time.timestamp()) for copies in scans])
        for radar, scans in radars.items()
    }
    lasts = next(iter(radars.values()))[0][0].header.lasts
    if lasts:
        interval = options.interval or lasts
        if interval % lasts:
            raise InputError(
                f'--interval "{format_duration(interval)}" is no multiple of the composites\' own '
                f'"{format_duration(lasts)}". Leave it out.'
            )
        return _intervals(radars, times, interval, lasts)
    pace = max(_pace(seconds) for seconds in times.values())
    if options.interval:
        if pace and options.interval < pace:
            raise InputError(
                f'--interval "{format_duration(options.interval)}" is shorter than the time '
                f'between scans. Use "{format_duration(pace)}" or more.'
            )
        return _intervals(radars, times, options.interval)
    if pace:
        for interval in (HOUR, pace):
            schedule = _intervals(radars, times, interval)
            covered: defaultdict[tuple[int, Radar], float] = defaultdict(float)
            for turn in schedule.turns:
                covered[turn.frame, turn.radar] += turn.share
            if is_enough(np.array(max(covered.values())), options.min_coverage):
                return schedule
    ends = np.unique(nearest_minute(np.concatenate(list(times.values()))))
    turns = [
        ScheduledScan(int(frame), 1.0, radar, copies)
        for radar, scans in radars.items()
        for frame, copies in zip(
            ends.searchsorted(nearest_minute(times[radar])), scans, strict=True
        )
    ]
    return Schedule(None, ends, sorted(turns, key=lambda turn: turn.frame))


def _pace(times: np.ndarray) -> pd.Timedelta:
    """The shortest round interval that holds a scan, or zero if scans are too far apart."""
    gap = np.quantile(np.diff(times), 0.5, method="lower") if len(times) > 1 else np.inf
    return next((minutes for minutes in _PACES_MIN if 60 * minutes >= 0.95 * gap), 0) * MINUTE


def _seconds_covered(times: np.ndarray) -> np.ndarray:
    """The time since the scan before, but no more than is usual then: an outage is not covered."""
    if len(times) == 1:
        return np.array([_SHORT_GAP_S])
    gaps = pd.Series(np.diff(times))
    around = gaps.rolling(_SCANS_THAT_SET_THE_PACE, center=True, min_periods=1)
    usual = around.quantile(0.5, interpolation="lower").to_numpy()
    longest = np.clip(usual, _SHORT_GAP_S, _LONGEST_GAP_S)
    return np.minimum(np.r_[usual[0], gaps], np.r_[longest[0], longest])


def _intervals(
    radars: dict[Radar, list[list[Scan]]],
    times: dict[Radar, np.ndarray],
    interval: pd.Timedelta,
    lasts: pd.Timedelta | None = None,
) -> Schedule:
    step = int(interval.total_seconds())
    # RADOLAN's hours end at ten to.
    origin = int(next(iter(times.values()))[0] % lasts.total_seconds()) if lasts else 0
    numbers = {
        radar: -((origin - nearest_minute(seconds)) // step) for radar, seconds in times.items()
    }
    first = min(frames[0] for frames in numbers.values())
    last = max(frames[-1] for frames in numbers.values())
    turns = []
    for radar, scans in radars.items():
        covered = [lasts.total_seconds()] * len(scans) if lasts else _seconds_covered(times[radar])
        turns += [
            ScheduledScan(int(number - first), min(float(seconds) / step, 1.0), radar, copies)
            for number, seconds, copies in zip(numbers[radar], covered, scans, strict=True)
        ]
    turns.sort(key=lambda turn: turn.frame)
    if last - first >= MOST_INTERVALS:
        raise InputError(
            f"From {turns[0].copies[0].source} to {turns[-1].copies[0].source} there are over "
            f"{MOST_INTERVALS:,} intervals, which is the limit. Check those two scans' times."
        )
    return Schedule(interval, origin + step * np.arange(first, last + 1), turns)
