"""What a source declares about its numbers. Tables, NetCDF series and grids share it.

What publishers leave to their documentation is kept as data, in `publishers.toml`.
"""

import tomllib
from dataclasses import dataclass, fields, replace
from importlib.resources import files
from typing import Literal, Self

import numpy as np

from riverlens.records.request import SECONDS_A_DAY
from riverlens.records.series.readings import most_common

PUBLISHERS, SPELLINGS = (
    tomllib.loads(files(__package__).joinpath(name).read_text("utf-8"))
    for name in ("publishers.toml", "spellings.toml")
)


@dataclass(frozen=True)
class Restarts:
    """When a running total starts again: every `period` seconds, `offset` past midnight."""

    offset: int = 0
    period: int = SECONDS_A_DAY

    def last_before(self, times: np.ndarray) -> np.ndarray:
        """The start of the total that each time belongs to. A total stamped on one closes it."""
        return times - (times - self.offset - 1) % self.period - 1


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """A source's unit, clock, codes and way of adding up. What it leaves unsaid is None or empty.

    Durations are in seconds. Codes and limits are in the source's own unit.
    """

    unit: str | None = None  # May hold a factor, as in "0.1 mm".
    timezone: str | None = None
    stamp: Literal["start", "middle", "end"] | None = None  # Where in its interval a time lies.
    period: int | None = None  # What each value covers, if not simply the time between stamps.
    day_start: int | None = None  # When the day of a date begins.
    missing: tuple[float, ...] = ()
    zero: tuple[float, ...] = ()  # Codes for a trace, or for no echo.
    valid: tuple[float, float] | None = None
    restarts: Restarts | None = None  # Set for a running total, on the clock of `timezone`.

    def over(self, general: "Conventions") -> Self:
        """These conventions, with the more general ones wherever these are silent."""
        names = (field.name for field in fields(Conventions))
        silent = [name for name in names if getattr(self, name) in (None, ())]
        return replace(self, **{name: getattr(general, name) for name in silent})

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Values of any shape, with 0 for the codes of nothing and NaN for those of no reading."""
        decoded = values
        if self.valid:
            decoded = np.where((values < self.valid[0]) | (values > self.valid[1]), np.nan, decoded)
        for codes, meaning in ((self.missing, np.nan), (self.zero, 0)):
            if codes:
                # In the values' own precision, since -99.9 as float32 is not -99.9.
                kind = values.dtype if values.dtype.kind == "f" else float
                decoded = np.where(np.isin(values, np.array(codes, kind)), meaning, decoded)
        return decoded


def running_parts(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For totals in order of time: which go on from the one before, and the seconds each adds.

    That is 0 after a gap, since the rain fell at an unknown time.
    """
    goes_on = np.r_[False, starts[1:] == starts[:-1]][: len(ends)]
    seconds = ends - np.where(goes_on, np.roll(ends, 1), starts)
    usual = most_common(np.diff(ends))[0] or seconds
    return goes_on, np.where(seconds <= usual, seconds, 0)


def following_on(ends: np.ndarray, lengths: np.ndarray, anchor: int) -> np.ndarray:
    """Which of some overlapping totals lie end to end, and nearest before `anchor`."""
    early = (anchor - ends) % lengths
    chosen = np.zeros(len(ends), bool)
    for length in np.unique(lengths):
        alike = lengths == length
        chosen |= alike & (early == early[alike].min())
    return chosen
