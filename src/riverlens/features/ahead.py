"""Features from weather forecasts, the only ones that speak of the time after the issue."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from riverlens.clock import Clock
from riverlens.features.feature import Feature, alone
from riverlens.features.gauge import Gauge

_MOST_WINDOWS = 12


def ahead_features(
    gauges: Mapping[str, Gauge],
    leads: Sequence[pd.Timedelta],
    clock: Clock,
    wetness: Feature | None,
) -> Iterator[Feature]:
    """Sums or means over ever longer windows up to the horizon, since timing matters too."""
    horizon = max(map(clock.steps, leads), default=1)
    # Closer together at first, for the short leads.
    spaced = np.linspace(1, horizon**0.5, _MOST_WINDOWS) ** 2
    counts = range(1, horizon + 1) if horizon <= _MOST_WINDOWS else np.unique(spaced.round())
    for name, gauge in gauges.items():
        for count in counts if gauge.forecasts else ():
            yield Feature(alone(name), "ahead", int(count) * clock.step)
            if wetness and gauge.forecasts == "rain":
                yield Feature(alone(name), "ahead", int(count) * clock.step, wetness=wetness)
