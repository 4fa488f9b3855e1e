"""What is particular to ECMWF's reanalyses among NetCDF files.

ERA5's `tp` is the hour's precipitation. ERA5-Land's adds up from 00 UTC, so that the value
stamped 00 UTC is the whole day before. The files do not say which they hold, but the values do.
"""

from dataclasses import replace

import numpy as np

from riverlens.records.readings import gaps_before, usual_step
from riverlens.records.request import SECONDS_A_DAY
from riverlens.records.table import Table
from riverlens.study import Kind

_KINDS: dict[str, Kind] = {"tp": "rain", "t2m": "temperature", "swvl1": "soil_moisture"}
_PACKING_NOISE = 1e-5  # In metres.
_WET_STEPS_TO_JUDGE = 200
_TAKEN_APART = "tp adds up from 00 UTC, and was taken apart into steps"
_MIDNIGHTS = (
    "tp was read as the rain of each date. If these are the 00 UTC values of hourly ERA5-Land, "
    'each holds the day before: add stamp = "end"'
)


def describe(table: Table) -> Table:
    known = {c.name: replace(c, kind=_KINDS[c.name]) for c in table.columns if c.name in _KINDS}
    if "tp" not in known or known["tp"].unit != "m" or not table.cells[0].is_unique:
        return table.describe(known)
    cells, position = table.cells.sort_values(0), table.names.index("tp")
    instants = cells[0].to_numpy("datetime64[s]").astype(np.int64)
    depths = cells[position].to_numpy(float)
    remark: str | None = None
    if not (instants % SECONDS_A_DAY).any():
        remark = _MIDNIGHTS
    elif _adds_up(instants, depths):
        depths, remark = _take_apart(instants, depths), _TAKEN_APART
    cells[position] = np.where(depths > -_PACKING_NOISE, depths.clip(min=0), depths)
    return table.describe(known | {"tp": replace(known["tp"], remark=remark)}, cells=cells)


def _same_day(instants: np.ndarray) -> np.ndarray:
    days = (instants - 1) // SECONDS_A_DAY
    return np.r_[False, days[1:] == days[:-1]]


def _adds_up(instants: np.ndarray, depths: np.ndarray) -> bool:
    after_rain = _same_day(instants) & (np.roll(depths, 1) > 2 * _PACKING_NOISE)
    changes = np.diff(depths, prepend=0)[after_rain][:_WET_STEPS_TO_JUDGE]
    return not (changes < -_PACKING_NOISE).any()


def _take_apart(instants: np.ndarray, totals: np.ndarray) -> np.ndarray:
    same_day = _same_day(instants)
    covered = np.where(same_day, gaps_before(instants), (instants - 1) % SECONDS_A_DAY + 1)
    depths = np.where(same_day, np.diff(totals, prepend=0), totals).clip(min=0)
    return np.where(covered == (usual_step(instants) or SECONDS_A_DAY), depths, np.nan)
