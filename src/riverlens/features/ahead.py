"""Features from weather forecasts, the only ones that speak of the time after the issue."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from riverlens.clock import Clock
from riverlens.features.feature import Feature, alone
from riverlens.features.gauge import Gauge

_MOST_WINDOWS = 8


def ahead_features(
    gauges: Mapping[str, Gauge],
    leads: Sequence[pd.Timedelta],
    clock: Clock,
    wetness: Feature | None,
) -> Iterator[Feature]:
    """Sums or means up to each lead, and up to half of it, since rain takes time to arrive."""
    counts = sorted({max(clock.steps(lead) // parts, 1) for lead in leads for parts in (1, 2)})
    if len(counts) > _MOST_WINDOWS:
        counts = np.unique(np.geomspace(counts[0], counts[-1], _MOST_WINDOWS).round()).tolist()
    for name, gauge in gauges.items():
        for count in counts if gauge.forecasts else ():
            yield Feature(alone(name), "ahead", int(count) * clock.step)
            if wetness and gauge.forecasts == "rain":
                yield Feature(alone(name), "ahead", int(count) * clock.step, wetness=wetness)
