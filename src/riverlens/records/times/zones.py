"""Stamps on the wall to instants, through changes of the clocks."""

import datetime as dt

import numpy as np
import pandas as pd

from riverlens.records.request import SECONDS_A_DAY, standard_offset
from riverlens.records.times.stamps import Stamps


def localize(stamps: Stamps, zone: dt.tzinfo) -> tuple[np.ndarray, np.ndarray]:
    """Instants, and which of the stamps the clocks skipped."""
    wall = stamps.wall.view(np.int64)
    skipped = np.zeros(len(wall), bool)
    if (offset := zone.utcoffset(None)) is not None:
        instants = wall - int(offset.total_seconds()) if offset else wall
    else:
        times = pd.DatetimeIndex(stamps.wall)
        early, late = (
            times.tz_localize(zone, ambiguous=np.full(len(wall), first), nonexistent="NaT").asi8
            for first in (True, False)
        )
        skipped = early == pd.NaT.value
        instants = np.where(skipped, wall - standard_offset(str(zone)), np.minimum(early, late))
        twice = np.flatnonzero(early != late)
        second = twice[_is_second_pass(wall[twice])]
        instants[second] = np.maximum(early, late)[second]
    if stamps.offsets is None:
        return instants, skipped
    written = ~np.isnan(stamps.offsets)
    return np.where(written, wall - stamps.offsets, instants).astype(np.int64), skipped & ~written


def on_the_wall(instants: np.ndarray, zone: dt.tzinfo) -> np.ndarray:
    """What a zone's clocks show at these instants, in seconds."""
    times = pd.DatetimeIndex(instants.view("datetime64[s]"), tz="UTC")
    return times.tz_convert(zone).tz_localize(None).asi8


def _is_second_pass(wall: np.ndarray) -> np.ndarray:
    """In the hour that comes twice, a stamp is the later one once the clock has gone back."""
    stamps = pd.Series(wall)
    night = (stamps + SECONDS_A_DAY // 2) // SECONDS_A_DAY
    gone_back = (stamps.groupby(night).diff() < 0).groupby(night).cummax()
    return (gone_back | stamps.duplicated()).to_numpy(bool)
