"""What a gauge's training record shows it to be capable of."""

from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.study import Kind

Values = TypeVar("Values", float, np.ndarray)

# Extremes are taken this far in, so that a few faults in the training record do not set them.
TAIL = 0.001
# Heavy rain is a quantile of the wet steps, or at least a depth that grows with the step's length.
_HEAVY_QUANTILE, _HEAVY_HOUR_MM, _DURATION_POWER = 0.99, 6, 0.4
# A gauge's tick is a low quantile of its changes, and a flow of a few ticks is a trickle.
_TICK_QUANTILE, _TRICKLE_TICKS = 0.02, 10


@dataclass(frozen=True)
class Limits:
    """One gauge's limits. Movements are in heights: 0 at `low`, 1 at `high`, on the root of a flow.

    Attributes
    ----------
    delay
        The steps from a reading's stamp to its arrival.
    is_witness
        Whether it may speak for or against other gauges. A simulation's target must not.
    is_radar
        A radar may be doubted, but nothing of it is left out, since its pixels would stay.
    low, high
        Nearly the lowest and the highest reading. For rain, `high` is a heavy step's depth.
    noise
        A movement in one step that is too small to matter.
    resolution
        The smallest difference between readings, in their unit.
    base
        The reading at or below which it may rest for ever: a dry bed, a trickle or a shut gate.
    weights
        Of `Surroundings.predictors`, in the expected size of a step's movement.
    rise
        How many times that expectation a rise may be, beside the noise.
    fall
        The share of its height that the river can lose in a step.
    steep
        The rise in a step that only the steepest floods reach.
    rest
        The expected movement that may go by while the reading stays the same. For rain, the mm
        that other gauges may catch in a day while this one stays dry.
    repeats
        The equal depths in a row that show a rain gauge to be stuck.
    sudden
        The depth after which rain hardly ever stops from one step to the next.
    response
        The rise for a mm of heavy rain on a wet catchment.
    lag
        The dry steps after which the river no longer speeds up. 0 if it does so without rain.
    """

    kind: Kind
    delay: int = 0
    is_witness: bool = True
    is_radar: bool = False
    low: float = 0.0
    high: float = 1.0
    root: bool = False
    noise: float = 0.0
    resolution: float = 0.0
    base: float = 0.0
    weights: tuple[float, ...] = ()
    rise: float = 0.0
    fall: float = 0.0
    steep: float = 0.0
    rest: float = 0.0
    repeats: int = 0
    sudden: float = 0.0
    response: float = 0.0
    lag: int = 0

    def with_range(self, readings: np.ndarray, step: pd.Timedelta) -> Self:
        """The range, which all other limits are measured in."""
        present = readings[~np.isnan(readings)]
        if self.kind == "rain":
            least = _HEAVY_HOUR_MM * (step / HOUR) ** _DURATION_POWER
            return replace(self, high=max(quantile(present[present > 0], _HEAVY_QUANTILE), least))
        low, high = quantile(present, TAIL), quantile(present, 1 - TAIL)
        changes = np.abs(np.diff(present))
        resolution = quantile(changes[changes > 0], _TICK_QUANTILE)
        root = self.kind == "flow" and low >= 0
        base = max(low, _TRICKLE_TICKS * resolution) if root else low
        low = 0.0 if root else low
        high = high if high > low else low + 1
        return replace(self, low=low, high=high, root=root, resolution=resolution, base=base)

    def height(self, readings: Values) -> Values:
        share = (readings - self.low) / (self.high - self.low)
        return np.sqrt(np.maximum(share, 0)) if self.root else share


def quantile(values: np.ndarray, level: float) -> float:
    """A quantile of the values that are there, or 0 if none is."""
    present = values[~np.isnan(values)]
    return float(np.quantile(present, level)) if len(present) else 0.0
