"""Grids that hold running totals, and what each frame adds to them."""

import numpy as np
import pandas as pd

from riverlens.radar.grids.habits import Habits
from riverlens.records.conventions import running_parts
from riverlens.records.series.rain import looks_cumulative

_RISES_TO_BELIEVE = 24
_ROUNDING_MM = 0.02


def looks_running(depths: np.ndarray) -> bool:
    """Whether one cell's frames rise, and rest or only fall to start again, as no rain does."""
    depths = depths[~np.isnan(depths)]
    changes = np.diff(depths)[depths[:-1] > 0]
    rises, falls = (changes > 0).sum(), (changes < 0).sum()
    is_steady = falls and rises >= max(_RISES_TO_BELIEVE, 10 * falls)
    return bool(is_steady or looks_cumulative(depths, tips=False))


def as_parts(frames: pd.DataFrame, habits: Habits, cumulative: bool | None) -> pd.DataFrame:
    """Running totals, each over the `interval` that it adds, and with the frame that it adds to.

    That is at `path_before` and `position_before`, which is -1 if there is none. Other frames
    stay as they are.
    """
    ends = frames.end.to_numpy()
    starts = ends - frames.interval.to_numpy()
    has_bounds = (np.diff(starts)[frames.is_stated.to_numpy()[1:]] == 0).any()
    if cumulative is False or not (habits.restarts or has_bounds or cumulative):
        return frames
    if habits.restarts:
        starts = habits.restarts.last_before(ends)
    elif not has_bounds:
        starts = np.zeros_like(ends)
    goes_on, seconds = running_parts(starts, ends)
    parts = frames.assign(
        interval=seconds,
        is_stated=True,
        path_before=np.roll(frames.path.to_numpy(), 1),
        position_before=np.where(goes_on, np.roll(frames.position, 1), -1),
    )
    return parts[seconds > 0]


def added(totals: np.ndarray, before: np.ndarray, may_restart: bool) -> np.ndarray:
    """What frames of running totals add. With `may_restart`, one that falls has started anew."""
    changes = totals - before
    if may_restart:
        wet = (before > _ROUNDING_MM) & ~np.isnan(changes)
        # A total never falls, and heavy rain may hide its new start in many of the cells.
        restarts = 4 * (changes < -_ROUNDING_MM).sum(axis=(1, 2)) > wet.sum(axis=(1, 2))
        changes[restarts] = totals[restarts]
    changes[(changes < 0) & (changes >= -_ROUNDING_MM)] = 0
    return changes
