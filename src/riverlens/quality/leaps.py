"""The rate-of-change, spike and range tests: readings that leap from the last sound one.

Each reading is set against the last that was accepted. One that leaps is suspect, and those after
it decide: a river that has really risen stays up, since it can only drain slowly.
"""

import re
from dataclasses import replace

import numpy as np

from riverlens.clock import DAY, HOUR
from riverlens.numerics.regressions import nonnegative_fit
from riverlens.numerics.windows import shifted, window_max
from riverlens.quality.limits import TAIL, Limits, quantile
from riverlens.quality.surroundings import Surroundings
from riverlens.quality.verdicts import Fault, State, Verdicts
from riverlens.study.series import RIVER_KINDS

# No lasting fault is remembered for longer, so a forecast need not look further back.
LONGEST_FAULT = 365 * DAY
_LEAST_NOISE, _LEAST_RISE = 0.02, 4.0
# A rise of this many times its limit is kept from the model until it is confirmed.
_WILD = 3.0
# In heights: far under the lowest reading of training, and a fall that no drought explains.
_UNDER_RANGE, _GROSS = -0.15, 0.15
# In heights: far above the record, and a flood at another gauge that makes that believable.
_FAR_ABOVE, _BORNE_OUT = 2.0, 0.7
# ML/d, cfs, l/s, m3/h and m3/d for m3/s; cm, mm and feet for m; a slipped decimal point.
_UNIT_FACTORS = {"flow": (10, 35.31, 86.4, 100, 1000, 3600, 86400), "level": (3.281, 10, 100, 1000)}
# In the logarithm of a ratio, which the river's own movement blurs.
_LOOSEST = 0.5
_FULL_SCALE = re.compile(r"9{2,}(\.9+)?")
_MOST_SPIKE_READINGS = 3


def learn_leaps(name: str, around: Surroundings) -> Limits:
    limits = around.limits[name]
    heights = limits.height(around.readings[name])
    before = shifted(heights, 1)
    rows = ~np.isnan(change := heights - before)
    change, size, bounce = (
        change[rows],
        np.abs(change[rows]),
        (shifted(heights, -1) - heights)[rows],
    )
    columns = np.array(around.predictors(name))[:, rows].T
    usual = np.minimum(size, quantile(size, 1 - TAIL))
    weights = nonnegative_fit(columns, usual, np.ones(len(size)))
    tick = float(limits.height(limits.low + limits.resolution))
    noise = max(_LEAST_NOISE, min(2 * tick, 0.1), quantile(size, 0.8))
    is_river = limits.kind in RIVER_KINDS
    excess = ((change if is_river else size) - noise) / (columns @ weights + 1e-4)
    # A reading that drops out and comes back says nothing of how the river drains.
    is_fall = ~(bounce > -change / 2)
    share = quantile(
        ((-change - noise / 2) / (np.fmax(before[rows], 0) + noise))[is_fall], 1 - TAIL
    )
    least = min(0.15 * (around.clock.step / HOUR) ** 0.45, 0.65)
    return replace(
        limits,
        noise=noise,
        weights=tuple(weights.tolist()),
        rise=max(quantile(excess, 1 - TAIL / 2) * (1 if is_river else 3), _LEAST_RISE),
        fall=max(min(2 * share, (1 + share) / 2), least),
        steep=max(quantile(change, 1 - TAIL), _LEAST_NOISE / 4),
    )


def check_leaps(name: str, around: Surroundings, verdicts: Verdicts) -> None:
    """Flat lines must have been checked before."""
    if not np.isnan(around.readings[name]).all():
        _Leaps(name, around, verdicts).check()


class _Leaps:
    """Places count the readings that are there, and `rows` has the step of each."""

    def __init__(self, name: str, around: Surroundings, verdicts: Verdicts) -> None:
        self.limits, self.verdicts = around.limits[name], verdicts
        self.is_river = self.limits.kind in RIVER_KINDS
        self.rows = np.flatnonzero(~np.isnan(around.readings[name]))
        self.values = around.readings[name][self.rows]
        self.heights = self.limits.height(self.values)
        self.day, self.longest = around.steps(DAY, 2), around.steps(LONGEST_FAULT)
        self.moved = np.append(0, np.diff(self.heights) / np.diff(self.rows))
        # What came up within a few steps can go down as fast. One step alone may be a spike.
        earlier = shifted(self.heights, 1)
        self.flashy = np.fmax(3 * (np.minimum(earlier, self.heights) - shifted(earlier, 2)), 0)
        self.flashy = np.fmin(self.flashy, 0.7 * (self.heights - shifted(earlier, 2))).clip(min=0)
        own, outside = around.expected(name)
        self.own, self.outside = self.limits.rise * own, np.cumsum(self.limits.rise * outside)
        self.support = around.rise_of_others(name, 2)[self.rows] * self.is_river
        self.runoff = self.limits.response * around.rain_sums[-1]
        # Within a long step, a whole flood may come and go.
        self.has_long_steps = around.clock.step >= 6 * HOUR
        self.within_step = 3 * self.runoff * self.has_long_steps
        self.others = [around.readings[other] for other in around.rivers if other != name]
        self.other_heights = [around.heights(other) for other in around.rivers if other != name]
        self.step_up = (0, 0.0)  # The place and size of the last step onto a plateau.

    def check(self) -> None:
        later = np.arange(1, len(self.rows))
        is_odd = (self._rise(later - 1, later) > 1) | (self._fall(later - 1, later) > 1)
        # A feed that changes its unit makes all gauges leap, and so bear each other out.
        low, high = np.sort([self.values[:-1], self.values[1:]], axis=0)
        is_odd |= (high > 3 * low) & (np.abs(np.diff(self.heights)) > self.limits.noise)
        is_sound = np.append(self.heights >= _UNDER_RANGE, True) | (not self.is_river)
        anchor = done = int(is_sound.argmax())
        self.verdicts.withhold(self.rows[:done], Fault.RANGE)
        for place in later[is_odd].tolist():
            if place <= done:
                continue
            anchor = place - 1
            while place < len(self.rows) and anchor != (done := place):
                anchor, place = self._judge(anchor, place)
            done = place

    def _rise(self, anchor: np.ndarray | int, place: np.ndarray | int) -> np.ndarray:
        """The rise between readings over its limit. Another gauge's leap bears it out."""
        first, last = self.rows[anchor], self.rows[place]
        gap, change = last - first, self.heights[place] - self.heights[anchor]
        expected = self.own[first + 1] * gap + self.outside[last] - self.outside[first]
        borne_out = 2 * np.maximum(self.moved[anchor] * gap, self.support[place])
        limit = self.limits.noise * np.sqrt(gap) + np.maximum(expected, borne_out)
        limit += self.within_step[last]
        return np.asarray((change if self.is_river else np.abs(change)) / limit)

    def _fall(self, anchor: np.ndarray | int, place: np.ndarray | int) -> np.ndarray:
        """The fall between readings over its limit."""
        gap, height = self.rows[place] - self.rows[anchor], np.maximum(self.heights[anchor], 0)
        drained = height * (1 - max(1 - self.limits.fall, 0) ** gap)
        drained = np.maximum(drained, np.minimum(self.flashy[anchor], 0.6 * height))
        drained = np.maximum(
            drained, np.minimum(self.within_step[self.rows[anchor]], 0.95 * height)
        )
        slack = np.minimum(self.limits.noise * np.sqrt(gap), -_UNDER_RANGE)
        fall = self.heights[anchor] - self.heights[place]
        return np.asarray(self.is_river * fall / (drained + slack))

    def _factor(self, anchor: int, place: int) -> float:
        """The factor between two units that would explain a leap, up or down, or else 0."""
        start, end = self.values[anchor], self.values[place]
        # Over a longer gap, any ratio may come about.
        is_close = self.rows[place] - self.rows[anchor] <= max(self.day // 4, 1)
        if min(start, end) <= 0 or place - anchor > 1 or not (is_close or self.heights[place] > 2):
            return 0.0
        # To take a flood for a change of unit is the worse mistake, so rain gets the benefit.
        if 0 < self.heights[place] - self.heights[anchor] < 3 * self.runoff[self.rows[place]]:
            return self._shared_factor(place)
        trend, tolerance = self._drift(anchor)
        ratio = abs(np.log(end / start) - trend)
        for known in _UNIT_FACTORS.get(self.limits.kind, ()):
            # A flash flood may match by chance, unless it would be far above any record.
            loosest = 0.06 if known < 30 else _LOOSEST if self.heights[place] > 2 else 0.15
            if abs(ratio - np.log(known)) < tolerance <= loosest:
                return known
        return self._shared_factor(place)

    def _shared_factor(self, place: int) -> float:
        """A large factor by which another gauge leaps too.

        A flood does that to two at once only within a long step, up to a hundredfold, and by rain.
        """
        row, rise = self.rows[place], self.heights[place] - self.heights[place - 1]
        may_have_rained = not self.limits.response or rise < self.within_step[row]
        least = 100 if self.has_long_steps and rise > 0 and may_have_rained else 30
        pairs = [readings[row - 1 : row + 1] for readings in self.others]
        with np.errstate(divide="ignore", invalid="ignore"):
            own, *others = (
                np.log(new / old) for old, new in (self.values[place - 1 : place + 1], *pairs)
            )
        for known in _UNIT_FACTORS.get(self.limits.kind, ()):
            is_near = np.abs(np.array([own, *others]) - np.sign(own) * np.log(known)) < _LOOSEST
            if known > least and is_near[0] and is_near[1:].any():
                return known
        return 0.0

    def _drift(self, anchor: int) -> tuple[float, float]:
        """The next change in the logarithm if the river goes on as it was, and its tolerance."""
        recent = self.values[max(anchor - 4, 0) : anchor + 1]
        if len(recent) < 3 or recent.min() <= 0:
            return 0.0, 0.0
        changes = np.diff(np.log(recent))
        rounding = min(self.limits.resolution / recent[-1], 0.03)
        return changes[-1], 0.02 + rounding + 1.5 * np.abs(np.diff(changes)).max()

    def _judge(self, anchor: int, place: int) -> tuple[int, int]:
        """The last accepted reading and the next to judge, or the same place twice if accepted."""
        rise, fall = float(self._rise(anchor, place)), float(self._fall(anchor, place))
        factor = self._factor(anchor, place)
        if (max(rise, fall) <= 1 and not factor) or self._blames_earlier(anchor, place):
            return place, place
        is_fall = self.is_river and self.heights[place] < self.heights[anchor]
        if factor and (end := self._change_of_unit(anchor, place, factor)):
            return anchor, end
        if is_fall:
            return self._after_fall(anchor, place, fall)
        # A dry creek answers a cloudburst out of all proportion to its habits.
        is_rain_fed = self.heights[place] - self.heights[anchor] < self.runoff[self.rows[place]]
        is_wild = (rise > _WILD and not is_rain_fed) or factor > 0
        return self._after_rise(anchor, place, is_wild=is_wild)

    def _blames_earlier(self, anchor: int, place: int) -> bool:
        """Whether this reading is the sound one, since it returns to where the gauge was."""
        verdicts, rows, heights = self.verdicts, self.rows, self.heights
        if anchor != place - 1:
            return False
        if verdicts.fault[rows[anchor]] in (Fault.FROZEN, Fault.CLIPPED):
            start = anchor - _first(self.values[anchor::-1] != self.values[anchor]) + 1
            verdicts.reject(rows[start + 1 : place], rows[place], Fault.FROZEN)
            return bool(max(self._rise(start, place), self._fall(start, place)) <= 1)
        leap = heights[place] - heights[anchor]
        # A river that drops to nothing has drowned its gauge, wherever it began.
        if self.values[place] == 0 and self.is_river:
            return False
        for before in range(anchor - 1, max(anchor - 1 - _MOST_SPIKE_READINGS, -1), -1):
            between = heights[before + 1 : place]
            is_back = abs(heights[place] - heights[before]) < 0.2 * abs(leap)
            if is_back and np.ptp(between) < 0.1 * abs(leap) and verdicts.last[rows[before]]:
                fault = Fault.SPIKE if leap < 0 else Fault.DROP_OUT
                verdicts.reject(rows[before + 1 : place], rows[place], fault)
                return True
        stepped, size = self.step_up
        return rows[place] - rows[stepped] < 10 * self.day and abs(leap + size) < 0.2 * size

    def _change_of_unit(self, anchor: int, place: int, factor: float) -> int:
        """Reject readings for as long as they stay in another unit. Give the end, or 0 if none."""
        values = self.values[place : self._reach(place, self.longest)]
        if len(values) < 2 or not values[1] > 0:
            return 0
        trend, tolerance = self._drift(anchor)
        tolerance = _LOOSEST if self._shared_factor(place) else tolerance
        if abs(np.log(values[1] / values[0]) - trend) > tolerance:
            return 0
        way = 1 if values[0] > self.values[anchor] else -1
        with np.errstate(divide="ignore", invalid="ignore"):
            is_back = (values[1:] / values[:-1]) ** way < factor**-0.6
            is_back |= (values[1:] / self.values[anchor]) ** way < 1.5
        end = place + 1 + _first(is_back)
        self.verdicts.withhold(
            self.rows[place], Fault.RISE if way > 0 else Fault.FALL, State.SUSPECT
        )
        self.verdicts.withhold(self.rows[place + 1 : end], Fault.UNIT)
        self.verdicts.cause[self.rows[place]] = Fault.UNIT
        return end

    def _after_rise(self, anchor: int, place: int, *, is_wild: bool) -> tuple[int, int]:
        verdicts, rows, heights, after = self.verdicts, self.rows, self.heights, place + 1
        is_code = bool(_FULL_SCALE.fullmatch(f"{self.values[place]:.8g}"))
        if is_wild or is_code:
            verdicts.withhold(rows[place], Fault.RISE, State.SUSPECT)
        else:
            # If the gauge then falls silent, a flood may have taken it, so the doubt is short.
            until = min(rows[after : after + 1].min(initial=rows[place] + 2), rows[place] + 2)
            verdicts.flag(slice(rows[place], until), Fault.RISE)
        if after == len(rows):
            return anchor, after
        if self.values[after] == self.values[place] and (is_code or heights[place] > 10):
            end = after + _first(self.values[after:] != self.values[place])
            verdicts.withhold(rows[after:end], Fault.SPIKE)
            verdicts.cause[rows[place]] = Fault.SPIKE
            return anchor, end
        leap = heights[place] - heights[anchor]
        left = (heights[after] - heights[anchor]) / (leap or np.inf)
        could_drain = self.is_river and self._fall(place, after) <= 1
        # A river that was rising, and now is not, has had its crest in between.
        is_crest = not is_wild and left < 0 and self.moved[anchor] > self.limits.noise
        is_spike = left < (0.15 if could_drain else 0.3) and not is_crest
        if is_spike and self._fall(anchor, after) <= 1:
            verdicts.reject(rows[place], rows[after], Fault.SPIKE)
            return anchor, after
        is_plateau = is_wild and abs(left - 1) < 0.03
        if is_plateau and (end := self._lone_plateau(anchor, place)):
            return anchor, end
        # If the next is the same, it serves as well, and can still be rejected as frozen.
        if not verdicts.first[rows[place]] and self.values[after] != self.values[place]:
            verdicts.confirm(rows[place], rows[after])
        if self._fall(place, after) > 1:
            return place, after
        if is_plateau:
            # A gate that opens looks the same, so the readings are used, and may raise a warning.
            self.step_up = place, leap
            calm = (
                np.abs(heights[after : self._reach(place, self.day)] - heights[place]) < leap / 10
            )
            verdicts.flag(rows[after : after + _first(~calm)], Fault.DATUM)
        return after, after

    def _lone_plateau(self, anchor: int, place: int) -> int:
        """Reject a plateau far above the record that no other river gauge bears out.

        It is used for a day after the last sound reading, since a dam may have opened. Gives the
        place of the first reading that has come down again, or 0 if there is no such plateau.
        """
        if not self.others or self.heights[place] < _FAR_ABOVE:
            return 0
        rows, span = self.rows, slice(place, self._reach(place, self.longest))
        halfway = (self.heights[anchor] + self.heights[place]) / 2
        end = place + _first(self.heights[span] < halfway)
        decided = max(self._reach(anchor, self.day), place + 1)
        if decided >= end:
            return 0
        meanwhile = slice(rows[place], rows[decided] + 1)
        is_borne_out = any((one[meanwhile] > _BORNE_OUT).any() for one in self.other_heights)
        # A flood may have killed a gauge, so only one that goes on reporting speaks against it.
        lately = slice((meanwhile.start + meanwhile.stop) // 2, meanwhile.stop)
        if is_borne_out or all(np.isnan(readings[lately]).all() for readings in self.others):
            return 0
        self.verdicts.flag(rows[place + 1 : decided], Fault.DATUM)
        self.verdicts.reject(rows[place + 1 : decided], rows[decided], Fault.DATUM)
        self.verdicts.withhold(rows[decided:end], Fault.DATUM)
        return end

    def _after_fall(self, anchor: int, place: int, excess: float) -> tuple[int, int]:
        verdicts, rows = self.verdicts, self.rows
        span = slice(place, self._reach(place, self.longest))
        heights, values, ages = self.heights[span], self.values[span], rows[span] - rows[place]
        drop = self.heights[anchor] - heights[0]
        is_gross, is_under = drop > _GROSS and excess > 1.3, heights < _UNDER_RANGE
        is_dead = np.logical_and.accumulate(values == values[0]) & (is_gross or values[0] == 0)
        # While it reads under the river's bed at times, no flood makes it right: it must jump back.
        last_under = np.maximum.accumulate(np.where(is_under, ages, -np.inf))
        is_proven = ages - last_under <= 10 * self.day
        jump = heights + window_max(-heights, 3)
        is_back = jump > drop * np.where(is_proven, 0.7, 0.5)
        is_back |= (heights > heights[0] + 0.8 * drop) & (~is_proven | (ages < self.day))
        is_back |= np.append(False, is_dead[:-1] & ~is_dead[1:] & (ages[:-1] > 0))
        back = _first(is_back & ~is_under)
        is_wrong = is_proven | (is_dead & is_gross) | ((is_dead | is_gross) & (ages < self.day))
        end = max(min(back, _first(~is_wrong)), 1)

        fault = Fault.RANGE if is_under[0] and values[0] else Fault.DROP_OUT
        is_plain = is_under[0] or (is_gross and values[0] == 0)
        if is_plain:
            verdicts.withhold(rows[place], fault)
        else:
            verdicts.withhold(rows[place], Fault.FALL, State.SUSPECT)
        # The mean of the step in which a logger dies is part river and part fault.
        usual = self.limits.noise + 3 * abs(self.moved[max(anchor - 1, 0)])
        if is_plain and anchor == place - 1 and self.moved[anchor] < -usual:
            verdicts.reject(rows[anchor], rows[place], fault)
        lasting = rows[place + 1 : place + end]
        verdicts.withhold(lasting, Fault.DATUM)
        verdicts.withhold(lasting[is_dead[1:end]], fault)
        verdicts.withhold(lasting[(is_under & ~is_dead)[1:end]], Fault.RANGE)

        if end == back or (end == 1 and self._fall(place, place + 1) > 1):
            verdicts.cause[rows[place]] = fault
            return anchor, place + end
        if is_gross:
            # The gauge may have a new datum. It is used again, but is no ground for an all-clear.
            until = min(back, _first(ages > 10 * self.day))
            verdicts.flag(rows[place + end : place + until], Fault.DATUM)
            verdicts.withhold(rows[place + end : place + back][is_proven[end:back]], Fault.DATUM)
            end = max(end, int(np.flatnonzero(is_proven[:back]).max(initial=-1)) + 1)
        elif end == 1:
            verdicts.confirm(rows[place], rows[place + 1])
            return place, place + 1
        return place + end, place + end

    def _reach(self, place: int, steps: int) -> int:
        """The first place that lies more than some steps after another."""
        return int(np.searchsorted(self.rows, self.rows[place] + steps, "right"))


def _first(marks: np.ndarray) -> int:
    """The place of the first mark, or the count if there is none."""
    return int(marks.argmax()) if marks.any() else len(marks)
