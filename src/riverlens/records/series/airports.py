"""Airports' hourly reports of rain, and the special ones between them."""

import re

import numpy as np

from riverlens.records.headings import plain
from riverlens.records.readings import OPENING, Readings, most_common
from riverlens.records.request import Request
from riverlens.records.table import Column

_HOUR = 3600
_AIRPORT_HEADINGS = re.compile("p01[im]|hourly ?precip(?:itation)?|precip accum one hour.*")


def routine_reports(readings: Readings, heading: Column, request: Request) -> np.ndarray | None:
    """Which readings are an airport's hourly reports, if special ones lie between them.

    A special report holds the rain since the last routine one, which the next one holds too.
    """
    settings, instants = request.settings, readings.instants
    is_stated = settings.reset == "hourly"
    is_otherwise = settings.tips or settings.cumulative is not None or settings.reset
    if (is_otherwise and not is_stated) or readings.dated:
        return None
    is_named = is_stated or _AIRPORT_HEADINGS.fullmatch(plain(heading.name))
    if readings.spacing and not is_named:
        return None
    present = readings.present()
    opening = np.unique(present.instants[:OPENING])
    if len(opening) < 3:
        return None
    phases, hours = opening % _HOUR, len(np.unique(opening // _HOUR))
    # Between reports, some stations also send readings every five minutes.
    off_five = phases[phases % 300 != 0]
    phase = most_common(off_five if is_named and len(off_five) > hours / 2 else phases)[0]
    count, others = (phases == phase).sum(), phases[phases != phase]
    is_hourly = count >= max(3, 0.7 * hours)
    recurs = (others == most_common(others)[0]).sum() > max(2, count / 3)
    if not (is_stated or (is_hourly and (not recurs or (is_named and phase % 300)))):
        return None
    routine = instants % _HOUR == phase
    if not is_named:
        is_usual = phase > 45 * 60 and len(others) and _are_included(present, phase, OPENING) != 0
        if not is_usual and _are_included(present, phase, None) > 1:
            fault = f"{readings.source}: the hourly readings seem to include those between them."
            raise request.refusal(fault, 'reset = "hourly" (or cumulative = false)')
        if not is_usual:
            return None
    # A station may move its report to another minute.
    last = np.maximum.accumulate(np.where(routine, instants, instants[0]))
    is_habit = np.isin(instants - _HOUR, instants) & np.isin(instants - 2 * _HOUR, instants)
    routine |= is_habit & (instants - last > 2 * _HOUR) & (instants % 300 != 0)
    request.note("info", "special reports, which the hour's total includes", instants[~routine])
    return None if routine.all() else routine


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
