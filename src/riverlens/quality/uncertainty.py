"""What the gauges' states mean for a warning."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from riverlens.clock import HOUR
from riverlens.numerics.windows import run_lengths
from riverlens.quality.surroundings import Surroundings
from riverlens.quality.verdicts import Fault, Verdicts

# Whatever a gauge missed before this has reached the other gauges by now.
_HIDDEN = 6 * HOUR


@dataclass(frozen=True)
class QualityFlags:
    """What the gauges' states mean for the forecast at each of some issue times.

    Attributes
    ----------
    is_unconfirmed
        Whether the forecast uses a rise or a burst of rain that nothing has borne out yet.
    is_newly_wrong
        Whether some gauge's newest reading is the first in a row to be left out.
    age
        The steps since the last issue time before the present flags were raised, or 0 if there are
        none or they are hours old.
    """

    is_unconfirmed: np.ndarray
    is_newly_wrong: np.ndarray
    age: np.ndarray

    @classmethod
    def none(cls, count: int) -> Self:
        is_unconfirmed, is_wrong = np.zeros((2, count), bool)
        return cls(is_unconfirmed, is_wrong, np.zeros(count, np.int32))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.is_unconfirmed[rows], self.is_newly_wrong[rows], self.age[rows])


def is_warned(
    chance: np.ndarray,
    called_before: np.ndarray,
    quality_flags: QualityFlags,
    warn_at: float,
    *,
    is_severe: bool,
) -> np.ndarray:
    """Whether a level is warned of, given whether that was called for before the flags.

    A doubt lowers no warning. A severe one is raised neither by an unconfirmed reading, nor by the
    width that a single wrong one adds to the band, which leaves the median where it is.
    """
    is_muted = quality_flags.is_unconfirmed | (quality_flags.is_newly_wrong & (chance <= 0.5))
    is_called = (chance >= warn_at) & ~(is_muted & (quality_flags.age > 0) & is_severe)
    return np.asarray(is_called | (called_before & (quality_flags.age > 0)))


def severe_levels(levels: Mapping[str, float]) -> list[str]:
    """The names of the warning levels, without the lowest if there are several."""
    rising = sorted(levels, key=levels.__getitem__)
    return rising[1:] or rising


def find_quality_flags(around: Surroundings, verdicts: Mapping[str, Verdicts]) -> QualityFlags:
    """The flags at every step. `around` has the readings that were used on arrival."""
    quality_flags = QualityFlags.none(around.count)
    recent = around.steps(_HIDDEN, 2)
    for name in (*around.rivers, *around.rain_gauges):
        gauge = verdicts[name]
        ages = run_lengths(np.isnan(around.readings[name]) | (gauge.state > 0))
        np.maximum(quality_flags.age, ages * (ages <= recent), out=quality_flags.age)
        is_left_out = run_lengths((gauge.state > 0) & ~gauge.first) == 1
        quality_flags.is_newly_wrong[is_left_out & (ages == 1)] = True
        is_leap = np.isin(gauge.fault, (Fault.RISE, Fault.BURST))
        onset = np.minimum(np.arange(around.count) - run_lengths(is_leap) + 1, around.count - 1)
        quality_flags.is_unconfirmed[is_leap & gauge.first[onset]] = True
    return quality_flags
