"""How much rain falls in a year, and how much of it the river carries."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.clock import DAY, ZERO, duration_words
from riverlens.errors import InputError
from riverlens.records import Records
from riverlens.records.units import convert
from riverlens.study import Study

YEAR = 365.25 * DAY
_SEASONS = 150 * DAY  # A shorter record says little of a year.


@dataclass(frozen=True)
class Balance:
    """The mm of rain or of runoff in the time that has readings.

    A river's `share` is of the rain gauges' mean, over the steps that have both.
    """

    series: str
    is_rain: bool
    total: float
    duration: pd.Timedelta
    share: float | None = None

    @property
    def yearly(self) -> float:
        return self.total * (YEAR / self.duration)

    @property
    def days(self) -> str:
        """The duration in words."""
        count = round(self.duration / DAY)
        return f"{count:,} days" if count > 2 else duration_words(self.duration)

    @property
    def is_long(self) -> bool:
        return bool(self.duration >= _SEASONS)


def rain_names(study: Study, records: Records) -> list[str]:
    """The observed rain: gauges, their means, and each radar's mean over the basin."""
    gauges = [n for n, s in study.series.items() if s.kind == "rain" and s.issue_column is None]
    return [name for name in (*gauges, *study.radar) if name in records.values]


def water_balance(study: Study, records: Records, unsound: tuple[str, ...] = ()) -> list[Balance]:
    """The totals of all rain, and of each flow that can be a depth. No share has `unsound` rain."""
    values, step = records.values, records.clock.step
    names = rain_names(study, records)
    found = [Balance(n, True, values[n].sum(), values[n].count() * step) for n in names]
    rain = values[[name for name in names if name not in unsound]].mean(axis="columns")
    for name, settings in study.series.items():
        is_river = settings.kind == "flow" and settings.issue_column is None
        if is_river and (size := _mm_a_step(records.units[name], settings.area, step)):
            runoff = values[name] * size
            fallen = rain[runoff.notna()].sum()
            share = runoff[rain.notna()].sum() / fallen if fallen else None
            found.append(Balance(name, False, runoff.sum(), runoff.count() * step, share))
    return [balance for balance in found if balance.duration > ZERO]


def _mm_a_step(unit: str, area: float | None, step: pd.Timedelta) -> float | None:
    if not unit or (area is None and not unit.startswith(("mm", "in"))):
        return None
    try:
        if unit in ("mm", "in"):
            return float(convert(np.ones(1), unit, "mm")[0])
        return float(convert(np.ones(1), unit, "mm/d", area)[0] * (step / DAY))
    except InputError:  # A study may work in a unit that nothing converts.
        return None
