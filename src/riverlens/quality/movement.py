"""How far a gauge may move between two readings, and whether a leap is a change of unit.

Movements are in heights, as `Limits` defines them.
"""

from dataclasses import replace

import numpy as np

from riverlens.clock import DAY, HOUR
from riverlens.numerics.regressions import nonnegative_fit
from riverlens.numerics.windows import shifted
from riverlens.quality.limits import TAIL, Limits, quantile
from riverlens.quality.surroundings import Surroundings
from riverlens.study.series import RIVER_KINDS

# In heights: far under the lowest reading of training, and far above the highest.
FAR_BELOW, FAR_ABOVE = -0.15, 2.0
# The noise is this quantile of the steps' sizes, or two ticks of the gauge up to a limit.
_NOISE_QUANTILE, _LEAST_NOISE, _MOST_TICKS = 0.8, 0.02, 0.1
# A rise may be at least so many times its expected size. What is no river gets more room.
_LEAST_RISE, _NO_RIVER = 4.0, 3
# Any river may lose this share of its height in an hour, and more in a longer step, up to a limit.
_HOURLY_FALL, _FALL_POWER, _LONG_STEP_FALL = 0.15, 0.45, 0.65
# A flash flood rises within so many readings. It may fall by a multiple of the rise that two of
# them confirm, by a share of its whole rise, and by a share of its height.
_FLASH_READINGS = 3
_FLASH_CONFIRMED, _FLASH_RISE, _FLASH_HEIGHT = 3, 0.7, 0.6
# Rain may lift a river by so many times its usual response.
_STRONGEST_RESPONSE = 3
# Within a step this long a whole flood may come and go, and take this share of the height along.
_LONG_STEP, _WHOLE_FLOOD = 6 * HOUR, 0.95
# Across a longer gap, or one that saw so many mm in a day, the river may have done anything.
LONG_GAP, _WET_DAY_MM = 7 * DAY, 10.0

# ML/d, cfs, l/s, m3/h and m3/d for m3/s; cm, mm and feet for m; a slipped decimal point.
_UNIT_FACTORS = {"flow": (10, 35.31, 86.4, 100, 1000, 3600, 86400), "level": (3.281, 10, 100, 1000)}
# One flood can match a small factor by chance. Within a long step, two can match a middling one.
_SMALL_FACTOR, _MIDDLING_FACTOR = 30, 100
# The river's own movement blurs the logarithm of a ratio. These are the most blur that leaves a
# small factor clear, a larger one, and one that leads far above the record or that is shared.
_SMALL_BLUR, _LARGE_BLUR, _MOST_BLUR = 0.06, 0.15, 0.5
# The blur is a least one, the gauge's rounding up to a limit, and a multiple of the trend's bends.
_LEAST_BLUR, _MOST_ROUNDING, _BENDS = 0.02, 0.03, 1.5
_TREND_STEPS = 4


def learn_movement(name: str, around: Surroundings) -> Limits:
    """The gauge's limits, with those of its noise, rises and falls."""
    limits = around.limits[name]
    is_river = limits.kind in RIVER_KINDS
    heights = limits.height(around.readings[name])
    before = shifted(heights, 1)
    rows = ~np.isnan(heights - before)
    change = (heights - before)[rows]
    size = np.abs(change)

    predictors = np.array(around.predictors(name))[:, rows].T
    usual = np.minimum(size, quantile(size, 1 - TAIL))
    weights = nonnegative_fit(predictors, usual, np.ones(len(size)))
    tick = float(limits.height(limits.low + limits.resolution))
    noise = max(_LEAST_NOISE, min(2 * tick, _MOST_TICKS), quantile(size, _NOISE_QUANTILE))
    excess = ((change if is_river else size) - noise) / (predictors @ weights + 1e-4)

    # A reading that drops out and comes back says nothing of how the river drains.
    comes_back = (shifted(heights, -1) - heights)[rows] > -change / 2
    lost = (-change - noise / 2) / (np.fmax(before[rows], 0) + noise)
    fall = quantile(lost[~comes_back], 1 - TAIL)
    least_fall = min(_HOURLY_FALL * (around.clock.step / HOUR) ** _FALL_POWER, _LONG_STEP_FALL)
    return replace(
        limits,
        noise=noise,
        weights=tuple(weights.tolist()),
        rise=max(quantile(excess, 1 - TAIL / 2) * (1 if is_river else _NO_RIVER), _LEAST_RISE),
        fall=max(min(2 * fall, (1 + fall) / 2), least_fall),
        steep=max(quantile(change, 1 - TAIL), _LEAST_NOISE / 4),
    )


class Movement:
    """A gauge's readings without the gaps. A *place* counts those, and `rows` has each one's step.

    An *anchor* is the place of the earlier reading that another is set against.
    """

    def __init__(self, name: str, around: Surroundings) -> None:
        self.around = around
        self.limits = limits = around.limits[name]
        self.is_river = limits.kind in RIVER_KINDS
        self.others = [other for other in around.rivers if other != name]
        self.day = around.steps(DAY, 2)
        self.rows = np.flatnonzero(~np.isnan(around.readings[name]))
        self.values = around.readings[name][self.rows]
        self.heights = heights = limits.height(self.values)
        self.pace = np.append(0, np.diff(heights) / np.diff(self.rows))
        self.rain_rise = limits.response * around.rain_sums[-1][self.rows]

        # What came up within a few steps can go down as fast. One step alone may be a spike.
        start = shifted(heights, _FLASH_READINGS)
        confirmed = np.fmax(np.minimum(shifted(heights, 1), heights) - start, 0)
        self._flash = np.fmin(_FLASH_CONFIRMED * confirmed, _FLASH_RISE * (heights - start))
        from_itself, from_outside = around.expected(name)
        self._from_itself = limits.rise * from_itself
        self._from_outside = np.cumsum(limits.rise * from_outside)
        self._rise_of_others = around.rise_of_others(name, 2)[self.rows] * self.is_river
        self._has_long_steps = around.clock.step >= _LONG_STEP
        self._within_step = _STRONGEST_RESPONSE * self.rain_rise * self._has_long_steps

    def rise(self, anchor: np.ndarray | int, place: np.ndarray | int) -> np.ndarray:
        """The rise between readings over its limit. Another gauge's leap bears it out."""
        first, last = self.rows[anchor], self.rows[place]
        gap = last - first
        outside = self._from_outside[last] - self._from_outside[first]
        expected = self._from_itself[first + 1] * gap + outside
        borne_out = 2 * np.maximum(self.pace[anchor] * gap, self._rise_of_others[place])
        limit = self.limits.noise * np.sqrt(gap) + np.maximum(expected, borne_out)
        limit += self._within_step[place]
        change = self.heights[place] - self.heights[anchor]
        return np.asarray((change if self.is_river else np.abs(change)) / limit)

    def fall(self, anchor: np.ndarray | int, place: np.ndarray | int) -> np.ndarray:
        """The fall between readings over its limit."""
        gap = self.rows[place] - self.rows[anchor]
        height = np.maximum(self.heights[anchor], 0)
        drained = height * (1 - max(1 - self.limits.fall, 0) ** gap)
        flash = np.minimum(self._flash[anchor], _FLASH_HEIGHT * height)
        whole_flood = np.minimum(self._within_step[anchor], _WHOLE_FLOOD * height)
        limit = np.maximum.reduce([drained, flash, whole_flood])
        limit += np.minimum(self.limits.noise * np.sqrt(gap), -FAR_BELOW)
        return np.asarray(self.is_river * (self.heights[anchor] - self.heights[place]) / limit)

    def may_have_flooded(self, anchor: int, place: int) -> bool:
        """Whether a flood or a new season may hide in the gap, so that no height is a leap."""
        first, last = self.rows[anchor], self.rows[place]
        is_wet = self.around.rain_sums[-1][first : last + 1].max() >= _WET_DAY_MM
        is_long = last - first > self.around.steps(LONG_GAP)
        return not self._is_close(anchor, place) and bool(is_wet or is_long)

    def _is_close(self, anchor: int, place: int) -> bool:
        return bool(self.rows[place] - self.rows[anchor] <= max(self.day // 4, 1))

    def unit_factor(self, anchor: int, place: int) -> float:
        """The factor between two units that would explain a leap, up or down, or else 0."""
        start, end = self.values[anchor], self.values[place]
        if min(start, end) <= 0 or place - anchor > 1 or self.may_have_flooded(anchor, place):
            return 0.0
        is_far_above = self.heights[place] > FAR_ABOVE
        if not (is_far_above or self._is_close(anchor, place)):
            return 0.0
        # To take a flood for a change of unit is the worse mistake, so rain gets the benefit.
        leap = self.heights[place] - self.heights[anchor]
        if 0 < leap < _STRONGEST_RESPONSE * self.rain_rise[place]:
            return self._shared_factor(place)
        trend, blur = self._trend(anchor)
        ratio = abs(np.log(end / start) - trend)
        blur_of_large = _MOST_BLUR if is_far_above else _LARGE_BLUR
        for factor in _UNIT_FACTORS.get(self.limits.kind, ()):
            most_blur = _SMALL_BLUR if factor < _SMALL_FACTOR else blur_of_large
            if abs(ratio - np.log(factor)) < blur <= most_blur:
                return factor
        return self._shared_factor(place)

    def keeps_its_trend(self, anchor: int, place: int) -> bool:
        """Whether the river goes on after a leap as it did before, as if only rescaled."""
        leapt, following = self.values[place : place + 2]
        trend, blur = self._trend(anchor)
        blur = _MOST_BLUR if self._shared_factor(place) else blur
        return bool(following > 0 and abs(np.log(following / leapt) - trend) <= blur)

    def _shared_factor(self, place: int) -> float:
        """A large factor by which another gauge leaps too, or else 0."""
        row = self.rows[place]
        rise = self.heights[place] - self.heights[place - 1]
        may_have_rained = not self.limits.response or rise < self._within_step[place]
        may_be_flood = self._has_long_steps and rise > 0 and may_have_rained
        least = _MIDDLING_FACTOR if may_be_flood else _SMALL_FACTOR
        readings = [self.around.readings[other] for other in self.others]
        ratio = np.log(self.values[place] / self.values[place - 1])
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.log([other[row] / other[row - 1] for other in readings])
        for factor in _UNIT_FACTORS.get(self.limits.kind, ()):
            misses = np.abs(np.append(ratio, ratios) - np.sign(ratio) * np.log(factor))
            if factor > least and misses[0] < _MOST_BLUR and (misses[1:] < _MOST_BLUR).any():
                return factor
        return 0.0

    def _trend(self, anchor: int) -> tuple[float, float]:
        """The next change in the logarithm if the river goes on as it was, and its blur."""
        recent = self.values[max(anchor - _TREND_STEPS, 0) : anchor + 1]
        if len(recent) < 3 or recent.min() <= 0:
            return 0.0, 0.0
        changes = np.diff(np.log(recent))
        rounding = min(self.limits.resolution / recent[-1], _MOST_ROUNDING)
        return changes[-1], _LEAST_BLUR + rounding + _BENDS * np.abs(np.diff(changes)).max()
