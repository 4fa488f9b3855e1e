"""What the rain and the other gauges say about how one gauge may move."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, Clock
from riverlens.numerics.windows import held, mean_of, run_lengths, shifted, window_max, window_sum
from riverlens.quality.limits import Limits
from riverlens.study.series import RIVER_KINDS

# The columns of `predictors` that come from the gauge's own movement.
_FROM_ITSELF = 2


class Surroundings:
    """The gauges together. `readings` are by the step of their arrival."""

    def __init__(
        self,
        readings: Mapping[str, np.ndarray],
        limits: Mapping[str, Limits],
        clock: Clock,
        count: int,
    ) -> None:
        self.readings, self.limits, self.clock = readings, limits, clock
        witnesses = [name for name in limits if limits[name].is_witness]
        self.rivers = [name for name in witnesses if limits[name].kind in RIVER_KINDS]
        self.rain_gauges = [name for name in witnesses if limits[name].kind == "rain"]
        self.count = count
        self._heights: dict[str, np.ndarray] = {}
        self._expected: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._leaders: dict[tuple[int, bool], tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def steps(self, duration: pd.Timedelta, least: int = 1) -> int:
        """The steps that cover a duration, or the `least` number."""
        return max(self.clock.steps_to_cover(duration), least)

    def heights(self, name: str) -> np.ndarray:
        """A gauge's heights, with the last one held through gaps of up to a day."""
        if name not in self._heights:
            heights = self.limits[name].height(self.readings[name])
            if (missing := np.isnan(heights)).any():
                heights = held(heights, run_lengths(missing), self.steps(DAY, 2))
            self._heights[name] = heights
        return self._heights[name]

    def rise(self, name: str, steps: int, *, confirmed: bool = False) -> np.ndarray:
        """The rise over some steps. A `confirmed` one shows in two readings, as no spike does."""
        now = self.heights(name)
        then = shifted(now, steps)
        if confirmed:
            now, then = np.minimum(now, shifted(now, 1)), np.maximum(then, shifted(then, 1))
        return np.fmax(now - then, 0)

    def rise_of_others(self, name: str, steps: int, *, confirmed: bool = False) -> np.ndarray:
        """The largest rise at any other river gauge."""
        if (steps, confirmed) not in self._leaders:
            # With the two largest, many gauges cost one pass and not one for each.
            best, second, leader = np.zeros((3, self.count))
            for place, other in enumerate(self.rivers):
                rise = self.rise(other, steps, confirmed=confirmed)
                second = np.maximum(second, np.minimum(best, rise))
                leader[rise > best] = place
                best = np.maximum(best, rise)
            self._leaders[steps, confirmed] = best, second, leader
        best, second, leader = self._leaders[steps, confirmed]
        if name not in self.rivers:
            return best
        return np.where(leader == self.rivers.index(name), second, best)

    def other_rain(self, without: str | None) -> list[np.ndarray]:
        """The depths at the other rain gauges, after one that never reports."""
        others = (self.readings[name] for name in self.rain_gauges if name != without)
        return [np.full(self.count, np.nan), *others]

    def reporting(self, without: str | None = None) -> np.ndarray:
        """How many rain gauges report in each step."""
        return np.asarray(np.sum(~np.isnan(self.other_rain(without)), axis=0))

    def mean_rain(self, without: str | None = None) -> np.ndarray:
        """The mean of the gauges that report, or NaN."""
        return mean_of(self.other_rain(without), self.count)

    @cached_property
    def rain(self) -> np.ndarray:
        return self.mean_rain()

    @cached_property
    def rain_sums(self) -> list[np.ndarray]:
        """The rain over two steps, some hours and a day."""
        # A wrong depth must not make every river seem due to rise.
        most = 2 * max((self.limits[name].high for name in self.rain_gauges), default=0)
        rain = np.fmin(np.nan_to_num(self.rain), most)
        spans = 2, self.steps(6 * HOUR, 3), self.steps(DAY, 6)
        return [window_sum(rain, steps) for steps in spans]

    def predictors(self, name: str) -> list[np.ndarray]:
        """Signs of movement in each step that do not use the gauge's reading in that step."""
        heights = self.heights(name)
        moved = shifted(np.nan_to_num(np.abs(heights - shifted(heights, 1))), 1, 0)
        itself = [moved, window_max(moved, self.steps(3 * HOUR, 3))]
        if self.limits[name].kind not in RIVER_KINDS:
            return [*itself, np.ones(self.count)]
        height = np.fmax(shifted(heights, 1), 0)
        wetness = np.fmin(height, 1)
        others = [
            np.fmin(self.rise_of_others(name, steps, confirmed=True), 1)
            for steps in (3, self.steps(12 * HOUR, 6))
        ]
        rain = self.rain_sums
        return [*itself, height, *others, *rain, *(wetness * depth for depth in rain)]

    def expected(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The size of each step's movement: the part from the gauge's own past, and the rest."""
        if name not in self._expected:
            terms = zip(self.limits[name].weights, self.predictors(name), strict=True)
            parts = [weight * column for weight, column in terms]
            self._expected[name] = (
                np.asarray(sum(parts[:_FROM_ITSELF])),
                np.asarray(sum(parts[_FROM_ITSELF:])),
            )
        return self._expected[name]
