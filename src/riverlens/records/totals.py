"""Totals whose intervals are known, and run on from one start or overlap. Times are in seconds."""

import numpy as np

from riverlens.records.readings import most_common


def running_parts(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For totals in order of time: which go on from the one before, and the seconds each adds.

    That is 0 after a gap, since the rain fell at an unknown time.
    """
    goes_on = np.r_[False, starts[1:] == starts[:-1]][: len(ends)]
    seconds = ends - np.where(goes_on, np.roll(ends, 1), starts)
    usual = most_common(np.diff(ends))[0] or seconds
    return goes_on, np.where(seconds <= usual, seconds, 0)


def following_on(ends: np.ndarray, lengths: np.ndarray, anchor: int) -> np.ndarray:
    """Which of some overlapping totals lie end to end, and nearest before `anchor`."""
    early = (anchor - ends) % lengths
    chosen = np.zeros(len(ends), bool)
    for length in np.unique(lengths):
        alike = lengths == length
        chosen |= alike & (early == early[alike].min())
    return chosen
