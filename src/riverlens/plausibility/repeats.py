"""Rain of a long period that is written at each of its steps, whole or in equal parts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.clock import DAY
from riverlens.records.series.readings import most_common
from riverlens.records.timeline import runs

_FEWEST_SPELLS, _FEWEST_DEPTHS = 5, 3
_SHORTEST_STEPS = 3
_MOST_OF_THE_RAIN = 0.8
# Wet days average 3 to 25 mm the world over. Shorter periods hold less, by about the square root.
_WETTEST_MEAN_DAY = 40


@dataclass(frozen=True)
class Repeat:
    """`is_total` if each step has the period's whole depth, and not its share."""

    period: pd.Timedelta
    is_total: bool


def find_repeat(rain: np.ndarray, step: pd.Timedelta) -> Repeat | None:
    """Real rain hardly ever holds one depth for hours, let alone as long in each storm."""
    starts, stops = runs((rain[1:] == rain[:-1]) & (rain[1:] > 0))
    depths, lengths = rain[starts], stops - starts + 1
    long = lengths >= _SHORTEST_STEPS
    if long.sum() < _FEWEST_SPELLS or len(np.unique(depths[long])) < _FEWEST_DEPTHS:
        return None
    steps = most_common(lengths[long])[0]
    # A day on which the clocks change is an hour off, and averaging blurs a period's first step.
    off = np.minimum(lengths % steps, -lengths % steps)
    fits = long & (off <= steps // 12)
    if (depths * lengths)[fits].sum() < _MOST_OF_THE_RAIN * np.nansum(rain):
        return None
    if (DAY / step) % (steps + 1) == 0 and (DAY / step) % steps:
        steps += 1
    period = steps * step
    mean_depth = np.average(depths[fits], weights=lengths[fits]) * steps
    return Repeat(period, bool(mean_depth > _WETTEST_MEAN_DAY * (period / DAY) ** 0.5))
