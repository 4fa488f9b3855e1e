"""Peaks that belong to different floods."""

import bisect

import numpy as np
import pandas as pd

from riverlens.events.rule import EventRule, step_hours
from riverlens.events.wetspro import flow_components

# Late in a recession nearly all flow is baseflow, and any ripple would pass WETSPRO's test.
HIGHEST_TROUGH = 0.75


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
