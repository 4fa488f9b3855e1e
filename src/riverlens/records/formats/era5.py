"""What is particular to ECMWF's reanalyses, as series and as grids.

ERA5's `tp` is the hour's precipitation. ERA5-Land's adds up from 00 UTC, so that the value
stamped 00 UTC is the whole day before. The files do not say which they hold, but the values do.
"""

import re
from dataclasses import replace
from pathlib import PurePath
from typing import Literal

import numpy as np

from riverlens.clock import duration_words
from riverlens.records.conventions import Restarts, running_parts
from riverlens.records.request import SECONDS_A_DAY, Request, as_duration, as_seconds
from riverlens.records.series.readings import Readings, usual_step
from riverlens.study import Kind

KINDS: dict[str, Kind] = {"tp": "rain", "t2m": "temperature", "swvl1": "soil_moisture"}
_DAILY = Restarts()
_NEVER = Restarts(offset=-(10**10), period=10**11)
VERSIONS = "expver"  # Final and provisional values, which never overlap, lie along this.
PACKING_NOISE = 1e-5  # In metres.
TAKEN_APART = "tp is a running total, as in ERA5-Land, and was taken apart into steps"
MIDNIGHTS = (
    "tp was read as the rain of each date. If these are the 00 UTC values of hourly ERA5-Land, "
    'each holds the day before: add stamp = "end"'
)
_UNSURE = (
    "has too little rain to tell ERA5 from ERA5-Land, and was read as ERA5. If tp adds up from "
    "00 UTC, add cumulative = true; if not, cumulative = false"
)
_LAND = re.compile(r"era-?5[-_ ]?l(?:and|\b|_)|(?<![a-z])e5l", re.IGNORECASE)
# Hours of rain never repeat to the last digit, and seldom grow this many times without a fall.
_RESTS_TO_BELIEVE = 2
_STEPS_TO_BELIEVE = 12
_STEPS_TO_JUDGE = 200
_SAME = 1e-7


# What a record's values show: when its totals start again, or that they are no running totals.
Evidence = Restarts | Literal["hourly", "too little", "dry"]


def metres_in_tp(name: str, unit: str) -> float | None:
    """The size of its unit, if a variable is ECMWF's total precipitation."""
    return {"m": 1.0, "mm": 0.001}.get(unit) if name in ("tp", "total_precipitation") else None


def are_midnights(times: np.ndarray) -> bool:
    return not (times % SECONDS_A_DAY).any()


def judge(times: np.ndarray, metres: np.ndarray) -> Evidence:
    """From values as (time, place), at rising times."""
    changes = np.diff(metres, axis=0)
    is_wet = (metres[:-1] > 2 * PACKING_NOISE) & ~np.isnan(changes)
    # The wettest place stands for the rest, whose steps would be no fresh evidence.
    place = is_wet.sum(axis=0).argmax()
    is_wet, changes = is_wet[:, place], changes[:, place]
    same_day = np.diff(_DAILY.last_before(times)) == 0
    within, across = (changes[is_wet & days][:_STEPS_TO_JUDGE] for days in (same_day, ~same_day))
    rests = np.abs(within) < _SAME
    rests_across = (np.abs(across) < _SAME).any()
    if (within < -PACKING_NOISE).any() or (rests.all() and rests_across):
        return "hourly"
    if rests.sum() < _RESTS_TO_BELIEVE and len(within) < _STEPS_TO_BELIEVE:
        return "too little" if is_wet.any() else "dry"
    # A forecast's total goes on through midnight.
    goes_on = (across > -PACKING_NOISE).all() and (rests_across or len(across) > 1)
    return _NEVER if goes_on else _DAILY


def in_steps(readings: Readings, request: Request) -> Readings:
    """A series of `tp` in mm, as the rain of each step."""
    if not (readings.may_run and len(readings.values)) or request.settings.kind != "rain":
        return readings
    times = readings.instants - as_seconds(request.settings.shift)
    evidence = judge(times, readings.values[:, None] / 1000)
    name = PurePath(readings.source).name
    restarts, caution = settle(evidence, request.settings.cumulative, name, times)
    if caution:
        request.tell(caution, "suspect")
    if restarts is None:
        return replace(readings, may_run=False)
    request.tell(TAKEN_APART)
    goes_on, seconds = running_parts(restarts.last_before(times), times)
    added = np.where(goes_on, np.diff(readings.values, prepend=0).clip(min=0), readings.values)
    return replace(readings, values=added, may_run=False).take(seconds > 0)


def settle(
    evidence: Evidence, cumulative: bool | None, file_name: str, times: np.ndarray
) -> tuple[Restarts | None, str | None]:
    """When `tp` starts again if it is a running total, and any warning. The study's word holds."""
    if isinstance(evidence, Restarts) and cumulative is not False:
        return evidence, None
    is_open = cumulative is None and evidence != "hourly"
    if cumulative or (is_open and _LAND.search(file_name)):
        return _DAILY, None
    if is_open and evidence == "too little":
        return None, _UNSURE
    if (step := usual_step(times)) <= 3600:
        return None, None
    return None, (
        f"ERA5's tp covers 1 h, not the {duration_words(as_duration(step))} between these stamps, "
        "so the rain of the other hours is left out. Download every hour, unless these are sums "
        "or ERA5's ensemble"
    )
