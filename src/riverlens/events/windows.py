"""Find floods: their independent peaks, their windows and their phases.

The test of independence reads Willems (2009) as follows, and is not checked against his program.
The time between floods runs from peak to peak. The trough is measured against the lower peak, and
a peak's height is the flow itself, not its rise from the trough.
"""

import bisect
import itertools

import numpy as np
import pandas as pd

from riverlens.events.rule import EventRule, step_hours
from riverlens.events.wetspro import flow_components

# Late in a recession nearly all flow is baseflow, and any ripple would pass WETSPRO's test.
HIGHEST_TROUGH = 0.75
PHASES = ("rising limb", "peak", "falling limb")
# The peak lasts while the flow stays within this share of the flood's height from the top.
CREST = 0.1
# A limb ends once it is within this share of its height from its lowest point.
RISING_FOOT = 0.02
FALLING_FOOT = 0.05


def independent_peaks(flow: pd.Series, rule: EventRule, above: float) -> np.ndarray:
    """The positions of the independent peaks that are higher than `above`, in time order.

    Peaks are tried from the highest down, each against those kept on either side of it. So lowering
    the threshold only ever adds peaks.
    """
    step = step_hours(flow)
    values = flow.to_numpy(float)
    known = np.flatnonzero(~np.isnan(values))
    if not (values > above).any():
        return known[:0]
    quick = values - flow_components(flow, rule)["baseflow"].to_numpy()
    heights = np.nan_to_num(values - rule.datum, nan=np.inf)

    def is_independent(peak: int, higher: int) -> bool:
        if abs(peak - higher) * step <= rule.separation_hours:
            return False
        first, last = sorted((peak, higher))
        trough = first + heights[first:last].argmin()
        return (
            quick[trough] < rule.trough_ratio * heights[peak]
            and heights[trough] < HIGHEST_TROUGH * heights[peak]
        )

    peaks: list[int] = []
    # A gap that outlasts a flood may hide a trough, so the stretches on either side are apart.
    long_gaps = np.flatnonzero(np.diff(known) * step > rule.longest_limb_hours)
    for stretch in np.split(known, long_gaps + 1):
        kept: list[int] = []
        for peak in stretch[_crests(values[stretch], above)].tolist():
            place = bisect.bisect(kept, peak)
            if all(is_independent(peak, other) for other in kept[max(place - 1, 0) : place + 1]):
                kept.insert(place, peak)
        # A recession with no known rise is no flood, nor is a rise that has yet to peak.
        peaks += [peak for peak in kept if peak not in (stretch[0], known[-1])]
    return np.array(peaks, int)


def _crests(values: np.ndarray, above: float) -> np.ndarray:
    """Local maxima, ends included, from the highest down. A flat top counts at its start."""
    changes = np.flatnonzero(np.diff(values, prepend=-np.inf))
    levels = values[changes]
    is_crest = (np.diff(levels, prepend=-np.inf) > 0) & (np.diff(levels, append=-np.inf) < 0)
    crests = changes[is_crest & (levels > above)]
    return crests[np.argsort(-values[crests], kind="stable")]


def flood_phases(flow: pd.Series, events: pd.DataFrame) -> pd.Series:
    """Divide floods into their rising limb, peak and falling limb.

    Parameters
    ----------
    flow, events
        A series, and the floods that `find_events` found in it.

    Returns
    -------
    pandas.Series
        Each instant's phase, as a category that is missing outside the floods.
    """
    codes = np.full(len(flow), -1)
    for event in events.itertuples():
        inside = flow.index.slice_indexer(event.start, event.end)
        flood = flow.iloc[inside]
        lower = flood.index[flood < event.peak - CREST * (event.peak - flood.min())]
        is_rising = flood.index <= lower[lower < event.peak_time].max()
        is_falling = flood.index >= lower[lower > event.peak_time].min()
        rising, peak, falling = range(len(PHASES))
        codes[inside] = np.select([is_rising, is_falling], [rising, falling], default=peak)
    phases = pd.Categorical.from_codes(codes, PHASES, ordered=True)
    return pd.Series(phases, flow.index, name="phase")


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
