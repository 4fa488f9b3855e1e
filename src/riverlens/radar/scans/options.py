"""The choices behind a conversion."""

import math
from dataclasses import dataclass

import pandas as pd

from riverlens.clock import DAY, MINUTE, ZERO, format_duration
from riverlens.errors import InputError, suggest

BANDS = ("S", "C", "X")


@dataclass(frozen=True)
class Options:
    """The checked options of `scans_to_rain`. None leaves the choice to the scans."""

    interval: pd.Timedelta | None = None
    zr: tuple[float, float] = (200.0, 1.6)
    band: str | None = None
    cell_size: float | None = None
    min_coverage: float = 0.75
    elevation: float | None = None
    radar: str | None = None
    site: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        step = self.interval
        if step is not None and (step == ZERO or step % MINUTE or (DAY % step and step % DAY)):
            raise InputError(
                f'--interval "{format_duration(step)}" does not divide a day into whole minutes. '
                'Use one like "5min", "1h" or "1d".'
            )
        if not (10 <= self.zr[0] <= 5000 and 1 <= self.zr[1] <= 3):
            raise InputError(
                "--zr takes A, from 10 to 5000, and then B, from 1 to 3, of Z = A R^B. "
                "Write it like --zr 204 1.57."
            )
        if self.band not in (None, *BANDS):
            raise InputError(f'--band "{self.band}" is unknown. {suggest(str(self.band), BANDS)}')
        _check_range("--cell-size", self.cell_size, 10, 20_000, "It is in metres, like 500.")
        _check_range("--min-coverage", self.min_coverage, 0, 1, "It is a share, like 0.75.")
        _check_range("--elevation", self.elevation, -5, 45, "It is in degrees, like 1.5.")
        if self.site is not None and not is_on_earth(self.site):
            raise InputError("--site takes longitude and latitude in degrees: --site 8.004 47.874.")


def is_on_earth(site: tuple[float, float]) -> bool:
    """Whether a site is a real place. A radar that was never told its own writes 0, 0."""
    return -180 <= site[0] <= 360 and abs(site[1]) <= 90 and math.hypot(*site) > 0


def _check_range(name: str, value: float | None, low: float, high: float, hint: str) -> None:
    if value is not None and not low <= value <= high:
        raise InputError(f"{name} {value:g} is not between {low:,} and {high:,}. {hint}")
