"""Estimate recession constants from the slope of ln(flow) while the river falls."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

# A stretch still counts as falling if gauge noise lifts it by this factor.
WOBBLE = 1.03
FEWEST_STRETCHES = 5


class _Recession(NamedTuple):
    flow_quantiles: tuple[float, float]
    span_hours: float
    constant_quantile: float
    fallback_hours: float


# Each component rules the recessions at its own height. Spans are in time, so that the estimates
# hardly depend on the step. Overland flow takes a steep quantile, since a rounded crest is slow.
_BASEFLOW = _Recession((0.2, 0.6), 72, 0.5, 500)
_INTERFLOW = _Recession((0.7, 0.95), 12, 0.5, 60)
_OVERLAND = _Recession((0.97, 1.0), 3, 0.25, 5)


def recession_hours(height: pd.Series, step_hours: float) -> list[float]:
    """The constants of baseflow, interflow and overland flow, slowest first.

    A stretch that falls from a to b in the time T has the constant T / ln(a / b).
    """
    flowing = height.where(height > 0)
    kinds = _BASEFLOW, _INTERFLOW, _OVERLAND
    return sorted((_estimate(flowing, step_hours, kind) for kind in kinds), reverse=True)


def _estimate(height: pd.Series, step_hours: float, kind: _Recession) -> float:
    steps = math.ceil(kind.span_hours / step_hours)
    first, stretch = height.shift(steps), height.rolling(steps + 1)
    is_falling = (
        (height < first) & (stretch.max() <= WOBBLE * first) & (height <= WOBBLE * stretch.min())
    )
    falls = (first / height)[is_falling & first.between(*height.quantile(kind.flow_quantiles))]
    if len(falls) < FEWEST_STRETCHES:
        return max(kind.fallback_hours, step_hours)
    return float(np.quantile(steps * step_hours / np.log(falls), kind.constant_quantile))
