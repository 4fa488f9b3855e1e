"""Frames' stamps as whole seconds: their spacing, their drift and their zone."""

import datetime as dt

import numpy as np
import pandas as pd

from riverlens.clock import nearest_minute

# Frames that are further apart than this keep to whole minutes, give or take a scan's drift.
_WHOLE_MINUTES_ABOVE = 180


def in_seconds(times: list | pd.DatetimeIndex) -> np.ndarray:
    """Rounded, since hours that were stored as floats fall just short of their mark."""
    return (np.asarray(times, "datetime64[ms]").astype(np.int64) + 500) // 1000


def in_utc(seconds: np.ndarray, zone: dt.tzinfo) -> np.ndarray:
    local = pd.to_datetime(seconds, unit="s")
    # Of an hour that comes twice, the first is in summer time.
    is_first = local.duplicated(keep="last")
    zoned = local.tz_localize(zone, ambiguous=is_first, nonexistent="shift_forward")
    return np.asarray(zoned.as_unit("s").asi8)


def to_the_minute(seconds: np.ndarray, intervals: np.ndarray) -> np.ndarray:
    """Frames of a very short interval keep their seconds."""
    return np.where(intervals > _WHOLE_MINUTES_ABOVE, nearest_minute(seconds), seconds)


def spacing(times: np.ndarray) -> int:
    """The commonest gap, to the minute, since scans drift by seconds. Zero if there is none."""
    gaps = np.diff(np.unique(times))
    gaps, counts = np.unique(to_the_minute(gaps, gaps), return_counts=True)
    return int(gaps[counts.argmax()]) if len(gaps) else 0
