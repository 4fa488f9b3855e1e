"""A rating: the flow at each level of a gauge, and the level at each flow."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Rating:
    """A table's points, joined by segments that go on from its ends, so no flood is cut off.

    A segment with an offset is straight in log(flow) against log(level - offset). `offsets` has
    one for each segment, and NaN for those that are straight lines.
    """

    levels: np.ndarray
    flows: np.ndarray
    level_unit: str
    flow_unit: str
    offsets: np.ndarray | float = np.nan

    def flow_at(self, levels: np.ndarray) -> np.ndarray:
        return _along(levels, self.levels, self.flows, self.offsets, 0).clip(min=0)

    def level_at(self, flows: np.ndarray) -> np.ndarray:
        return _along(flows, self.flows, self.levels, 0, self.offsets)


def _along(
    x: np.ndarray,
    known_x: np.ndarray,
    known_y: np.ndarray,
    origin_x: np.ndarray | float,
    origin_y: np.ndarray | float,
) -> np.ndarray:
    """y as a power of x from each segment's origin, or on a straight line where it has none."""
    segments = np.broadcast_arrays(
        known_x[:-1], known_x[1:], known_y[:-1], known_y[1:], origin_x, origin_y
    )
    # Several levels may have no flow. The river starts to run at the highest of them.
    rising = np.array(segments)[:, np.diff(known_x) > 0]
    left, right, low, high, x0, y0 = rising[:, np.searchsorted(rising[0, 1:], x, "right")]
    with np.errstate(divide="ignore", invalid="ignore"):
        power = np.log((high - y0) / (low - y0)) / np.log((right - x0) / (left - x0))
        curve = y0 + (low - y0) * (np.maximum(x - x0, 0) / (left - x0)) ** power
    line = low + (high - low) * (x - left) / (right - left)
    return np.where((left > x0) & (low > y0), curve, line)
