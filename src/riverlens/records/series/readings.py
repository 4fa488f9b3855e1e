"""A series as it was logged, before it is put on the study's clock."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from riverlens.clock import nearest_minute

# A record's habits are judged by its first readings, so that later ones cannot change the past.
OPENING = 200
_PIECE = 50_000
NO_GAP = np.iinfo(np.int32).max
# Gaps can mimic a longer step, so one must persist before it is believed.
_REPEATS_TO_BELIEVE = 3
_REPEATS_TO_SHORTEN = 6
_REPEATS_TO_LENGTHEN = 100


@dataclass(frozen=True)
class Readings:
    """Values in order of time. A log of tips may repeat an instant, and marks a gap with NaN."""

    source: str
    instants: np.ndarray
    values: np.ndarray
    rows: np.ndarray
    steps: np.ndarray  # The seconds that each reading stands for, or 0 if that is unknown.
    unit: str = ""
    dated: bool = False
    day_start: int = 0  # When a date's day begins, in seconds after the study's midnight.
    tips: bool = False
    irregular: bool = False
    spacing: int = 0  # The seconds between readings, if known never to vary. It saves much work.
    goes_on: bool = False  # Whether the file has rows after `until`.
    may_run: bool = False  # Whether it is still open if these are ERA5-Land's running totals.

    def take(self, chosen: np.ndarray) -> Self:
        names = ("instants", "values", "rows", "steps")
        return replace(self, spacing=0, **{name: getattr(self, name)[chosen] for name in names})

    def present(self) -> Self:
        missing = np.isnan(self.values)
        return self.take(~missing) if missing.any() else self

    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest value, which rule out most faults at a glance."""
        lowest = np.fmin.reduce(self.values, initial=np.inf)
        return lowest, np.fmax.reduce(self.values, initial=-np.inf)


def even_spacing(instants: np.ndarray) -> int:
    """The seconds between rising instants if that never varies, and else 0."""
    if len(instants) < 2 or (step := instants[1] - instants[0]) <= 0:
        return 0
    # In pieces that fit the processor's cache.
    pieces = (instants[start : start + _PIECE + 1] for start in range(0, len(instants), _PIECE))
    return int(step) if all((np.diff(piece) == step).all() for piece in pieces) else 0


def each(step: int, count: int) -> np.ndarray:
    """One step for every reading, taking no memory."""
    return np.broadcast_to(np.int64(step), count)


def gaps_before(instants: np.ndarray) -> np.ndarray:
    return np.diff(instants, prepend=instants[:1] - NO_GAP)


def _without_jitter(gaps: np.ndarray) -> np.ndarray:
    """Loggers wake a second or two late, which must not turn 15 minutes into 899 seconds."""
    minutes = nearest_minute(gaps)
    return np.where(np.abs(gaps - minutes) * 25 <= minutes, minutes, gaps)


def _opening_gaps(instants: np.ndarray) -> np.ndarray:
    return _without_jitter(np.diff(np.unique(instants[:OPENING])))


def most_common(numbers: np.ndarray) -> tuple[int, float]:
    """The most common number, or the least of them, and its share."""
    distinct, counts = np.unique(numbers, return_counts=True)
    return (int(distinct[counts.argmax()]), counts.max() / len(numbers)) if len(numbers) else (0, 1)


def usual_step(instants: np.ndarray) -> int:
    """The seconds between readings at the start of a record, or 0 if there is only one."""
    gaps = _opening_gaps(instants)
    step = most_common(gaps)[0]
    # Among a handful of readings, the most common spacing may well be a gap.
    if step and not _keeps_to(step, gaps):
        return most_common(gaps[(step % gaps == 0) & (gaps < step)])[0] or step
    return step


def _keeps_to(step: int, gaps: np.ndarray) -> bool:
    """Whether a spacing is a habit: it recurs, and far more often than any whole part of it."""
    repeats = (gaps == step).sum()
    return bool(repeats >= max(_REPEATS_TO_BELIEVE, 4 * ((step % gaps == 0).sum() - repeats)))


def logged_instants(instants: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """The distinct instants that show a column's step. Masked readings count among them.

    Rows with an empty cell are gaps, unless the column is clearly logged less often than others.
    """
    present = _distinct(instants if filled.all() else instants[filled])
    gaps = _opening_gaps(present)
    return present if _keeps_to(most_common(gaps)[0], gaps) else _distinct(instants)


def _distinct(instants: np.ndarray) -> np.ndarray:
    return instants if (instants[1:] > instants[:-1]).all() else np.unique(instants)


def is_irregular(instants: np.ndarray) -> bool:
    """Whether readings come at no fixed interval. A regular record with gaps does not count."""
    gaps = _opening_gaps(instants)
    step = usual_step(instants)
    share = most_common(gaps)[1]
    if share > 0.5:
        return False
    off_step = (gaps % step != 0).mean()
    return bool(step <= 60 or off_step > 0.2 or (len(gaps) > 10 and share < 0.2))


def logging_steps(instants: np.ndarray) -> np.ndarray:
    """The step in force at each reading, judged by the readings up to it."""
    step = usual_step(instants)
    gaps = np.diff(instants)
    if (unusual := gaps != step).sum() < _REPEATS_TO_SHORTEN:
        return each(step, len(instants))
    gaps[unusual] = _without_jitter(gaps[unusual])
    starts = np.flatnonzero(np.r_[True, gaps[1:] != gaps[:-1]])
    lengths = np.diff(starts, append=len(gaps))
    changes = [0]
    values = [step]
    for run in np.flatnonzero((lengths >= _REPEATS_TO_SHORTEN) & (gaps[starts] > 0)):
        gap = gaps[starts[run]]
        needed = _REPEATS_TO_SHORTEN if gap < values[-1] else _REPEATS_TO_LENGTHEN
        if gap != values[-1] and lengths[run] >= needed:
            changes.append(starts[run] + needed)
            values.append(gap)
    return np.repeat(values, np.diff(changes, append=len(instants)))
