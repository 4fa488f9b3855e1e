"""Where each flood starts and ends."""

import itertools

import numpy as np
import pandas as pd

from riverlens.events.peaks import independent_peaks
from riverlens.events.rule import EventRule, step_hours

# A limb ends once it is within this share of its height from its lowest point.
RISING_FOOT = 0.02
FALLING_FOOT = 0.05


def find_events(flow: pd.Series, rule: EventRule) -> pd.DataFrame:
    """Find the floods of a record, as independent peaks over a threshold.

    Parameters
    ----------
    flow, rule
        A series on a regular index with a zone, and what `learn_event_rule` gave.

    Returns
    -------
    pandas.DataFrame
        A row for each flood, in time order: `start`, `peak_time`, `end` and `peak`. A window
        includes both its ends, and no two windows share an instant.
    """
    positions = _given_windows(flow, rule) if rule.windows else _found_windows(flow, rule)
    starts, peaks, ends = np.array(positions, int).reshape(-1, 3).T
    return pd.DataFrame(
        {
            "start": flow.index[starts],
            "peak_time": flow.index[peaks],
            "end": flow.index[ends],
            "peak": flow.to_numpy(float)[peaks],
        }
    )


def _given_windows(flow: pd.Series, rule: EventRule) -> list[tuple[int, int, int]]:
    """The user's windows, without those in which no flow is known."""
    step_hours(flow)
    windows = []
    for start, end in rule.windows:
        first = flow.index.searchsorted(pd.Timestamp(start))
        inside = flow.iloc[first : flow.index.searchsorted(pd.Timestamp(end), side="right")]
        if inside.notna().any():
            windows.append((first, first + inside.argmax(), first + len(inside) - 1))
    return windows


def _found_windows(flow: pd.Series, rule: EventRule) -> list[tuple[int, int, int]]:
    step = step_hours(flow)
    values = flow.to_numpy(float)
    peaks = independent_peaks(flow, rule, rule.threshold)
    troughs = [a + np.nanargmin(values[a:b]) for a, b in itertools.pairwise(peaks)]

    def limb_steps(to_trough: np.ndarray, fixed_hours: float | None, foot: float) -> int:
        if fixed_hours is not None:
            return int(round(fixed_hours / step, 6))
        limb = to_trough[: int(rule.longest_limb_hours / step) + 1]
        lowest = np.nanmin(limb)
        return int(np.argmax(limb <= lowest + foot * (limb[0] - lowest)))

    starts, ends = [], []
    limits = itertools.pairwise([0, *troughs, len(values) - 1])
    for peak, (first, last) in zip(peaks, limits, strict=False):
        rise = limb_steps(values[first : peak + 1][::-1], rule.before_hours, RISING_FOOT)
        fall = limb_steps(values[peak : last + 1], rule.after_hours, FALLING_FOOT)
        starts.append(max(peak - rise, 0))
        ends.append(min(peak + fall, len(values) - 1))
    # Windows that overlap meet as near the trough as they can. It belongs to the earlier flood.
    for earlier, trough in enumerate(troughs):
        if ends[earlier] >= starts[earlier + 1]:
            ends[earlier] = np.clip(trough, starts[earlier + 1] - 1, ends[earlier])
            starts[earlier + 1] = ends[earlier] + 1
    return list(zip(starts, peaks, ends, strict=True))
