"""Series that are known ahead, such as a tide table or a dam's planned release."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

# In seconds. The second bridges a table of high and low waters, and no missing tide.
_LONGEST_HOLD, _LONGEST_LINE = 31 * 86_400, 9 * 3600


@dataclass(frozen=True)
class Plan:
    """A value for every step from the Unix time `start`, future ones included."""

    start: int
    step: int
    values: np.ndarray

    @classmethod
    def filled(cls, start: int, step: int, values: np.ndarray, *, holds: bool) -> Self:
        """Between its rows a release `holds`, and anything else goes in a straight line."""
        given, is_given = pd.Series(values), ~np.isnan(values)
        fill = given.ffill if holds else given.interpolate
        last_rows = np.cumsum(is_given)
        gaps = step * np.bincount(last_rows)[last_rows]
        is_bridged = is_given | (gaps <= (_LONGEST_HOLD if holds else _LONGEST_LINE))
        return cls(start, step, np.where(is_bridged, fill(limit_area="inside"), np.nan))

    @cached_property
    def end(self) -> int:
        """The time of the last value."""
        return self.start + self.step * int(np.flatnonzero(~np.isnan(self.values)).max(initial=-1))

    def at(self, times: np.ndarray) -> np.ndarray:
        """Past its end, the last value holds."""
        places = (np.minimum(times, self.end) - self.start) // self.step
        return np.where(places >= 0, self.values[places.clip(min=0)], np.nan)

    def replaced(self, after: int, values: np.ndarray) -> Self:
        """With other values in the steps after a time, but for those that are NaN."""
        start = min(self.start, after)
        times = np.arange(start, after + self.step * (len(values) + 1), self.step)
        changed = self.at(times)
        np.copyto(changed[-len(values) :], values, where=~np.isnan(values))
        return type(self)(start, self.step, changed)
