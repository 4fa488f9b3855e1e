"""Rain as it is logged (depths, rates, tips or running totals) to depths in mm."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.common.files import TEXT
from riverlens.records.columns import headed
from riverlens.records.headings import PERIOD, plain
from riverlens.records.readings import OPENING, Readings, gaps_before, is_irregular, most_common
from riverlens.records.request import Request
from riverlens.records.series.masking import mask
from riverlens.records.series.totals import increments
from riverlens.records.table import Column, Table, as_text
from riverlens.records.units import rain_scale

_MOST_JUDGED = 200_000
_TRACE = r"t|tr\.?|traces?|traza|tracce|spur(?:en)?|sp|ip|inap\w*|< ?0[.,]\d+"
_GATHERING = r"acc?um\w*\.?|cumul\w*"  # In place of a reading that the next one includes.
_HOUR = 3600
_AIRPORT_HEADINGS = re.compile("p01[im]|hourly ?precip(?:itation)?|precip accum one hour.*")


def counts_tips(heading: str) -> bool:
    return re.search(r"\b(?:tips?|events?)\b", plain(heading)) is not None


def is_trace(
    cells: pd.Series, values: np.ndarray, is_word: np.ndarray, request: Request
) -> np.ndarray:
    """Which cells stand for too little rain to measure."""
    codes = pd.Series(request.settings.trace, dtype=TEXT).str.lower()
    traces = np.isin(values, pd.to_numeric(codes, errors="coerce"))
    words = as_text(cells[is_word]).str.lower()
    traces[is_word] = words.str.fullmatch(_TRACE) | words.isin(codes)
    return traces


def mask_gathered(
    readings: Readings, table: Table, column: int, positions: np.ndarray, request: Request
) -> Readings:
    """Without the totals that the file shows to have been gathered for longer than the others."""
    gaps = np.flatnonzero(np.isnan(readings.values[:-1]))
    is_longer = np.zeros(len(positions), bool)
    if len(gaps):
        cells = as_text(table.cells[column].iloc[positions[gaps]])
        is_longer[gaps + 1] = cells.str.fullmatch(_GATHERING, case=False)
    for n in headed(table, PERIOD)[:1]:
        periods = pd.to_numeric(as_text(table.cells[n].iloc[positions]), errors="coerce").to_numpy()
        in_days = readings.dated and "hour" not in table.names[n].lower()
        is_longer |= periods > (1 if in_days else most_common(periods[periods > 0][:OPENING])[0])
    return mask(readings, is_longer & (readings.values > 0), "a total over several steps", request)


def is_tip_log(readings: Readings, heading: str, request: Request) -> bool:
    """Whether rows are written only when it rains: at no fixed interval, and seldom with zero."""
    if request.settings.tips is not None:
        return request.settings.tips
    present = readings.present()
    instants, inner = present.instants[:OPENING], present.values[1:OPENING][:-1]
    if readings.dated or (len(inner) and (inner > 0).mean() <= 0.5):
        return False
    off_the_minute = (instants % 60 != 0).any()
    return is_irregular(instants) or (
        counts_tips(heading) and bool(off_the_minute or not len(inner))
    )


def looks_cumulative(values: np.ndarray, tips: bool) -> bool:
    """Rain stops as often as it starts. A total rises, rests, and only rarely falls."""
    before, after = values[:_MOST_JUDGED][:-1], values[1:_MOST_JUDGED]
    rises, rests, falls = (
        (before > 0) & moved for moved in (after > before, after == before, after < before)
    )
    if tips:
        return bool(rises.sum() >= 2 and rises.sum() > 0.8 * (before > 0).sum())
    return bool(rises.sum() >= max(3, 3 * falls.sum()) and rests.sum() >= rises.sum() / 2)


def to_depths(
    readings: Readings, place: str, heading: Column, zone: str, request: Request
) -> Readings:
    unit = readings.unit
    if not unit and counts_tips(heading.name):
        raise request.refusal(f"{place} counts tips.", 'the size of one, like unit = "0.2 mm",')
    scale, period = rain_scale(unit or "mm")
    if _is_cumulative(readings, place, heading, request):
        readings = increments(readings.present(), heading, scale, zone, request)
    if period and readings.tips:
        raise request.refusal(f"{place} is a rate, but is logged like tips.", "tips = false")
    depths = readings.values if scale == 1 else readings.values * scale
    if period:
        seconds = np.minimum(readings.steps, gaps_before(readings.instants))
        depths = depths * (np.where(seconds > 0, seconds, request.step or period) / period)
    return replace(readings, values=depths, unit="mm")


def _is_cumulative(readings: Readings, place: str, heading: Column, request: Request) -> bool:
    settings = request.settings
    if readings.may_run:
        return False
    if settings.reset:
        return settings.reset != "hourly"
    if settings.cumulative is not None:
        return settings.cumulative
    if heading.kind or heading.restarts:
        return heading.restarts is not None
    values = readings.present().values
    if readings.tips and looks_cumulative(values[:OPENING], tips=True):
        request.tell("read as a running total")
        return True
    if not readings.tips and looks_cumulative(values, tips=False):
        fault = f"{place} rises and rests like a running total."
        raise request.refusal(fault, "cumulative = true (or false)")
    return False


def routine_reports(readings: Readings, heading: Column, request: Request) -> np.ndarray | None:
    """Which readings are an airport's hourly reports, if special ones lie between them.

    A special report holds the rain since the last routine one, which the next one holds too.
    """
    settings = request.settings
    is_stated = settings.reset == "hourly"
    is_otherwise = settings.tips or settings.cumulative is not None or settings.reset
    is_named = is_stated or bool(_AIRPORT_HEADINGS.fullmatch(plain(heading.name)))
    if (is_otherwise and not is_stated) or readings.dated or (readings.spacing and not is_named):
        return None
    if (phase := _routine_phase(readings.present(), is_stated, is_named, request)) is None:
        return None
    instants = readings.instants
    routine = instants % _HOUR == phase
    # A station may move its report to another minute.
    last = np.maximum.accumulate(np.where(routine, instants, instants[0]))
    is_habit = np.isin(instants - _HOUR, instants) & np.isin(instants - 2 * _HOUR, instants)
    routine |= is_habit & (instants - last > 2 * _HOUR) & (instants % 300 != 0)
    request.note("info", "special reports, which the hour's total includes", instants[~routine])
    return None if routine.all() else routine


def _routine_phase(
    present: Readings, is_stated: bool, is_named: bool, request: Request
) -> int | None:
    """The seconds past the hour of the routine reports, if the readings are an airport's."""
    opening = np.unique(present.instants[:OPENING])
    if len(opening) < 3:
        return None
    phases = opening % _HOUR
    hours = len(np.unique(opening // _HOUR))
    # Between reports, some stations also send readings every five minutes.
    off_five = phases[phases % 300 != 0]
    phase = most_common(off_five if is_named and len(off_five) > hours / 2 else phases)[0]
    others = phases[phases != phase]
    count = len(phases) - len(others)
    is_hourly = count >= max(3, 0.7 * hours)
    recurs = (others == most_common(others)[0]).sum() > max(2, count / 3)
    if not (is_stated or (is_hourly and (not recurs or (is_named and phase % 300)))):
        return None
    if is_named or (phase > 45 * 60 and len(others) and _are_included(present, phase, OPENING)):
        return phase
    if _are_included(present, phase, None) > 1:
        fault = f"{present.source}: the hourly readings seem to include those between them."
        raise request.refusal(fault, 'reset = "hourly" (or cumulative = false)')
    return None


def _are_included(readings: Readings, phase: int, count: int | None) -> float:
    """How many wet readings between the hourly ones the next reading may include.

    It is 0 if many exceed it or they come regularly, and NaN if none is wet.
    """
    instants, values = readings.instants[:count], readings.values[:count]
    is_between = instants % _HOUR != phase
    repeats = np.isin(instants[is_between] - _HOUR, instants).sum()
    if repeats > is_between.sum() / 5 or is_between.mean() > 0.75:
        return 0
    is_wet = (is_between & (values > 0))[:-1]
    rises = (np.diff(values) >= 0)[is_wet]
    return np.nan if not len(rises) else rises.sum() * (rises.mean() >= 0.9)
