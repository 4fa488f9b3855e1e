"""Rising limb, peak and falling limb."""

import numpy as np
import pandas as pd

PHASES = ("rising limb", "peak", "falling limb")
# The peak lasts while the flow stays within this share of the flood's height from the top.
CREST = 0.1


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
        codes[inside] = np.select([is_rising, is_falling], [0, 2], default=1)
    phases = pd.Categorical.from_codes(codes, PHASES, ordered=True)
    return pd.Series(phases, flow.index, name="phase")
