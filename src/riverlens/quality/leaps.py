"""The rate-of-change, spike and range tests: readings that leap from the last sound one.

Each reading is set against the last that was accepted. One that leaps is suspect, and those after
it decide: a river that has really risen stays up, since it can only drain slowly.
"""

import re

import numpy as np

from riverlens.clock import DAY
from riverlens.numerics.windows import window_max
from riverlens.quality.movement import FAR_ABOVE, FAR_BELOW, Movement
from riverlens.quality.surroundings import Surroundings
from riverlens.quality.verdicts import Fault, State, Verdicts

# No lasting fault is remembered for longer, so a forecast need not look further back.
LONGEST_FAULT = 365 * DAY
# After so many days, a new datum is taken as the gauge's own.
_NEW_DATUM_DAYS = 10
# A reading that changes by this ratio is looked at, whatever the other gauges do.
_ODD_RATIO = 3
# A unit is back after a jump by this power of its factor, or within this ratio of the old reading.
_UNIT_BACK_POWER, _UNIT_BACK_RATIO = 0.6, 1.5
# A rise of this many times its limit is kept from the model until it is confirmed.
_WILD = 3.0
# A logger's code for a failure: its full scale, or a reading that repeats at such a height.
_FULL_SCALE, _CODE_HEIGHT = re.compile(r"9{2,}(\.9+)?"), 10
_MOST_SPIKE_READINGS = 3
# In shares of a leap: how near a gauge comes to be back where it was, and how little it moves to
# be calm, or to be on a plateau from one reading to the next.
_BACK, _CALM, _PLATEAU = 0.2, 0.1, 0.03
# A rise was a spike if less than this share of it is left, or half that if it could have drained.
_SPIKE_LEFT = 0.3
# The height at another gauge that makes a reading far above the record believable.
_BORNE_OUT = 0.7
# A gross fall, which no drought explains: in heights, and over its limit.
_GROSS_DROP, _GROSS_EXCESS = 0.15, 1.3
# The shares of a drop that a gauge must regain: in a jump, in one after it read far below the
# record, or else gradually.
_JUMP_BACK, _JUMP_FROM_BELOW, _CLIMB_BACK = 0.5, 0.7, 0.8
# A jump back may take so many readings, and a fall so many times the last pace is still usual.
_JUMP_READINGS, _USUAL_PACES = 3, 3


def check_leaps(name: str, around: Surroundings, verdicts: Verdicts) -> None:
    """Flat lines must have been checked before."""
    if not np.isnan(around.readings[name]).all():
        _LeapTest(name, around, verdicts).run()


class _LeapTest(Movement):
    """A walk through the readings. Each judgement gives the next anchor, and the place to judge.

    When those two are the same, that reading is accepted and the leap is over.
    """

    def __init__(self, name: str, around: Surroundings, verdicts: Verdicts) -> None:
        super().__init__(name, around)
        self.verdicts = verdicts
        self.longest = around.steps(LONGEST_FAULT)
        self.last_step_up = (0, 0.0)  # The place and size of the last step onto a plateau.

    def run(self) -> None:
        later = np.arange(1, len(self.rows))
        is_odd = self._is_leap(later - 1, later)
        # A feed that changes its unit makes all gauges leap, and so bear each other out.
        low, high = np.sort([self.values[:-1], self.values[1:]], axis=0)
        is_odd |= (high > _ODD_RATIO * low) & (np.abs(np.diff(self.heights)) > self.limits.noise)
        place = _first(self.heights >= FAR_BELOW) if self.is_river else 0
        self.verdicts.withhold(self.rows[:place], Fault.RANGE)
        for odd in later[is_odd].tolist():
            if odd > place:
                anchor, place = odd - 1, odd
                while anchor != place < len(self.rows):
                    anchor, place = self._judge(anchor, place)

    def _is_leap(self, anchor: np.ndarray | int, place: np.ndarray | int) -> np.ndarray:
        return (self.rise(anchor, place) > 1) | (self.fall(anchor, place) > 1)

    def _judge(self, anchor: int, place: int) -> tuple[int, int]:
        factor = self.unit_factor(anchor, place)
        if not (factor or self._is_leap(anchor, place)) or self._blames_earlier(anchor, place):
            return place, place
        if factor and (end := self._change_of_unit(anchor, place, factor)):
            return anchor, end
        leap = self.heights[place] - self.heights[anchor]
        if self.is_river and leap < 0:
            return self._after_fall(anchor, place)
        # A dry creek answers a cloudburst out of all proportion to its habits.
        is_rain_fed = leap < self.rain_rise[place]
        is_wild = factor > 0 or (self.rise(anchor, place) > _WILD and not is_rain_fed)
        return self._after_rise(anchor, place, is_wild=bool(is_wild))

    def _blames_earlier(self, anchor: int, place: int) -> bool:
        """Whether this reading is the sound one, since it returns to where the gauge was."""
        verdicts, rows, heights = self.verdicts, self.rows, self.heights
        if anchor != place - 1:
            return False
        if verdicts.fault[rows[anchor]] in (Fault.FROZEN, Fault.CLIPPED):
            start = place - _first(self.values[anchor::-1] != self.values[anchor])
            verdicts.reject(rows[start + 1 : place], rows[place], Fault.FROZEN)
            return not self._is_leap(start, place)
        # A river that drops to nothing has drowned its gauge, wherever it began.
        if self.values[place] == 0 and self.is_river:
            return False
        leap = heights[place] - heights[anchor]
        for before in reversed(range(max(anchor - _MOST_SPIKE_READINGS, 0), anchor)):
            is_back = abs(heights[place] - heights[before]) < _BACK * abs(leap)
            was_calm = np.ptp(heights[before + 1 : place]) < _CALM * abs(leap)
            if is_back and was_calm and verdicts.last[rows[before]]:
                fault = Fault.SPIKE if leap < 0 else Fault.DROP_OUT
                verdicts.reject(rows[before + 1 : place], rows[place], fault)
                return True
        stepped, size = self.last_step_up
        is_recent = rows[place] - rows[stepped] < _NEW_DATUM_DAYS * self.day
        return bool(is_recent and abs(leap + size) < _BACK * size)

    def _change_of_unit(self, anchor: int, place: int, factor: float) -> int:
        """Reject readings for as long as they stay in another unit. Give the end, or 0 if none."""
        values = self.values[place : self._reach(place, self.longest)]
        if len(values) < 2 or not self.keeps_its_trend(anchor, place):
            return 0
        way = 1 if values[0] > self.values[anchor] else -1
        with np.errstate(divide="ignore", invalid="ignore"):
            is_back = (values[1:] / values[:-1]) ** way < factor**-_UNIT_BACK_POWER
            is_back |= (values[1:] / self.values[anchor]) ** way < _UNIT_BACK_RATIO
        end = place + 1 + _first(is_back)
        row = self.rows[place]
        self.verdicts.withhold(row, Fault.RISE if way > 0 else Fault.FALL, State.SUSPECT)
        self.verdicts.withhold(self.rows[place + 1 : end], Fault.UNIT)
        self.verdicts.cause[row] = Fault.UNIT
        return end

    def _after_rise(self, anchor: int, place: int, *, is_wild: bool) -> tuple[int, int]:
        """A rise is suspect until the next reading shows a code, a spike, a plateau or a flood."""
        verdicts, rows, values = self.verdicts, self.rows, self.values
        row, after = rows[place], place + 1
        is_code = bool(_FULL_SCALE.fullmatch(f"{values[place]:.8g}"))
        if is_wild or is_code:
            verdicts.withhold(row, Fault.RISE, State.SUSPECT)
        else:
            # If the gauge then falls silent, a flood may have taken it, so the doubt is short.
            until = rows[after : after + 1].min(initial=row + 2)
            verdicts.flag(slice(row, until), Fault.RISE)
        if after == len(rows):
            return anchor, after
        repeats = values[after] == values[place]
        if repeats and (is_code or self.heights[place] > _CODE_HEIGHT):
            end = after + _first(values[after:] != values[place])
            verdicts.withhold(rows[after:end], Fault.SPIKE)
            verdicts.cause[row] = Fault.SPIKE
            return anchor, end

        leap, kept = self.heights[[place, after]] - self.heights[anchor]
        left = kept / (leap or np.inf)
        # A river that was rising, and now is not, has had its crest in between.
        is_crest = not is_wild and left < 0 and self.pace[anchor] > self.limits.noise
        if not is_crest and self._was_spike(anchor, place, left):
            verdicts.reject(row, rows[after], Fault.SPIKE)
            return anchor, after
        is_plateau = is_wild and abs(left - 1) < _PLATEAU
        if is_plateau and (end := self._lone_plateau(anchor, place)):
            return anchor, end
        # If the next is the same, it serves as well, and can still be rejected as frozen.
        if not verdicts.first[row] and not repeats:
            verdicts.confirm(row, rows[after])
        if self.fall(place, after) > 1:
            return place, after
        if is_plateau:
            # A gate that opens looks the same, so the readings are used, and may raise a warning.
            self.last_step_up = place, leap
            moves = np.abs(self.heights[after : self._reach(place, self.day)] - self.heights[place])
            verdicts.flag(rows[after : after + _first(moves >= _CALM * leap)], Fault.DATUM)
        return after, after

    def _was_spike(self, anchor: int, place: int, left: float) -> bool:
        """Whether the next reading, with a share of the rise `left`, is back on the old course."""
        could_drain = self.is_river and self.fall(place, place + 1) <= 1
        least = _SPIKE_LEFT / 2 if could_drain else _SPIKE_LEFT
        return bool(left < least and self.fall(anchor, place + 1) <= 1)

    def _lone_plateau(self, anchor: int, place: int) -> int:
        """Reject a plateau far above the record that no other river gauge bears out.

        It is used for a day after the last sound reading, since a dam may have opened. Gives the
        place of the first reading that has come down again, or 0 if there is no such plateau.
        """
        rows, heights, around = self.rows, self.heights, self.around
        if heights[place] < FAR_ABOVE:
            return 0
        halfway = (heights[anchor] + heights[place]) / 2
        end = place + _first(heights[place : self._reach(place, self.longest)] < halfway)
        if self.may_have_flooded(anchor, place):
            # A flood that came while the gauge was silent is believed as soon as it moves.
            end = place + _first(self.values[place:end] != self.values[place])
        decided = max(self._reach(anchor, self.day), place + 1)
        if decided >= end:
            return 0
        start, stop = rows[place], rows[decided] + 1
        is_borne_out = any((around.heights(n)[start:stop] > _BORNE_OUT).any() for n in self.others)
        # A flood may have killed a gauge, so only one that goes on reporting speaks against it.
        lately = slice((start + stop) // 2, stop)
        if is_borne_out or all(np.isnan(around.readings[n][lately]).all() for n in self.others):
            return 0
        self.verdicts.flag(rows[place + 1 : decided], Fault.DATUM)
        self.verdicts.reject(rows[place + 1 : decided], rows[decided], Fault.DATUM)
        self.verdicts.withhold(rows[decided:end], Fault.DATUM)
        return end

    def _after_fall(self, anchor: int, place: int) -> tuple[int, int]:
        """A fall is left out until the gauge comes back, or its new range has lasted."""
        verdicts, row = self.verdicts, self.rows[place]
        span = slice(place, self._reach(place, self.longest))
        rows, heights, values = self.rows[span], self.heights[span], self.values[span]
        ages = rows - row
        drop = self.heights[anchor] - heights[0]
        is_gross = drop > _GROSS_DROP and self.fall(anchor, place) > _GROSS_EXCESS
        is_dead = np.logical_and.accumulate(values == values[0]) & (is_gross or values[0] == 0)
        is_under = heights < FAR_BELOW
        # While it reads under the river's bed at times, no flood makes it right: it must jump back.
        last_under = np.maximum.accumulate(np.where(is_under, ages, -np.inf))
        is_proven = ages - last_under <= _NEW_DATUM_DAYS * self.day
        is_first_day = ages < self.day

        jump = heights + window_max(-heights, _JUMP_READINGS)
        jumps_back = jump > drop * np.where(is_proven, _JUMP_FROM_BELOW, _JUMP_BACK)
        climbs_back = (heights > heights[0] + _CLIMB_BACK * drop) & (~is_proven | is_first_day)
        revives = np.append(False, is_dead[:-1] & ~is_dead[1:] & (ages[:-1] > 0))
        back = _first((jumps_back | climbs_back | revives) & ~is_under)
        is_wrong = is_proven | (is_dead & is_gross) | ((is_dead | is_gross) & is_first_day)
        end = max(min(back, _first(~is_wrong)), 1)

        fault = Fault.RANGE if is_under[0] and values[0] else Fault.DROP_OUT
        if is_under[0] or (is_gross and values[0] == 0):
            self._reject_at_once(anchor, place, fault)
        else:
            verdicts.withhold(row, Fault.FALL, State.SUSPECT)
        verdicts.withhold(rows[1:end], Fault.DATUM)
        verdicts.withhold(rows[1:end][is_dead[1:end]], fault)
        verdicts.withhold(rows[1:end][(is_under & ~is_dead)[1:end]], Fault.RANGE)

        if end == back or (end == 1 and self.fall(place, place + 1) > 1):
            verdicts.cause[row] = fault
            return anchor, place + end
        if is_gross:
            # The gauge may have a new datum. It is used again, but is no ground for an all-clear.
            until = min(back, _first(ages > _NEW_DATUM_DAYS * self.day))
            verdicts.flag(rows[end:until], Fault.DATUM)
            verdicts.withhold(rows[end:back][is_proven[end:back]], Fault.DATUM)
            end = max(end, int(np.flatnonzero(is_proven[:back]).max(initial=-1)) + 1)
        elif end == 1:
            verdicts.confirm(row, rows[1])
            return place, place + 1
        return place + end, place + end

    def _reject_at_once(self, anchor: int, place: int, fault: Fault) -> None:
        """Reject a plain fault, and the step before if a dying logger spoilt that one's mean."""
        self.verdicts.withhold(self.rows[place], fault)
        usual = self.limits.noise + _USUAL_PACES * abs(self.pace[max(anchor - 1, 0)])
        if anchor == place - 1 and self.pace[anchor] < -usual:
            self.verdicts.reject(self.rows[anchor], self.rows[place], fault)

    def _reach(self, place: int, steps: int) -> int:
        """The first place that lies more than some steps after another."""
        return int(np.searchsorted(self.rows, self.rows[place] + steps, "right"))


def _first(marks: np.ndarray) -> int:
    """The place of the first mark, or the count if there is none."""
    return int(marks.argmax()) if marks.any() else len(marks)
