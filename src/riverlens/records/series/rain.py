"""Rain as it is logged (depths, rates, tips or running totals) to depths in mm.

Each rule on running totals looks at a reading and at most at those before it.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import parse_zone
from riverlens.common.files import TEXT
from riverlens.records.conventions import Restarts
from riverlens.records.request import SECONDS_A_DAY, Request
from riverlens.records.series.masking import mask
from riverlens.records.series.readings import (
    OPENING,
    Readings,
    gaps_before,
    is_irregular,
    most_common,
)
from riverlens.records.tables.columns import headed
from riverlens.records.tables.headings import PERIOD, plain
from riverlens.records.tables.table import Column, Table, as_text
from riverlens.records.times.stamps import on_the_wall
from riverlens.records.units import rain_scale

_MOST_JUDGED = 200_000
_TRACE = r"t|tr\.?|traces?|traza|tracce|spur(?:en)?|sp|ip|inap\w*|< ?0[.,]\d+"
_GATHERING = r"acc?um\w*\.?|cumul\w*"  # In place of a reading that the next one includes.
_HOUR = 3600
_AIRPORT_HEADINGS = re.compile("p01[im]|hourly ?precip(?:itation)?|precip accum one hour.*")
_SINCE = re.compile(r"(?:since|seit|depuis|desde|sinds) (?:las )?(\d\d?)")
_USUAL_MM_AN_HOUR = 10  # What a total may well show at its first reading after a reset.
_READINGS_OF_A_DIP = 3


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
    instants = present.instants[:OPENING]
    inner = present.values[1:OPENING][:-1]
    if readings.dated or (len(inner) and (inner > 0).mean() <= 0.5):
        return False
    off_the_minute = (instants % 60 != 0).any()
    return is_irregular(instants) or (
        counts_tips(heading) and bool(off_the_minute or not len(inner))
    )


def looks_cumulative(values: np.ndarray, tips: bool) -> bool:
    """Rain stops as often as it starts. A total rises, rests, and only rarely falls."""
    before = values[:_MOST_JUDGED][:-1]
    after = values[1:_MOST_JUDGED]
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


def increments(
    totals: Readings, heading: Column, scale: float, zone: str, request: Request
) -> Readings:
    """What was added since the last reading. A fall by half is a reset; a smaller one is noise."""
    if not len(values := totals.values):
        return totals
    instants = totals.instants
    before = np.r_[np.nan, values[:-1]]
    hours = np.where(totals.steps > 0, totals.steps, _HOUR) / _HOUR
    usual = _USUAL_MM_AN_HOUR / scale * np.sqrt(hours)
    fell = (values <= before / 2) & (before > 0)
    wall = on_the_wall(instants, parse_zone(zone))
    due = _due_resets(totals, fell, usual, heading, wall, request)
    reset = fell | due
    rebound = _rebounds(values, fell & ~due, reset, usual)
    highest = pd.Series(values).groupby(reset.cumsum()).cummax().to_numpy()
    # Rounding removes what subtracting two large totals leaves in the last digits.
    added = np.where(reset, values, np.diff(highest, prepend=np.nan)).round(9)
    most = np.fmax.accumulate(np.where(reset | rebound, 0, added))
    unsound = rebound | (reset & ~due & (values > np.fmax(usual, most)))
    request.note(
        "info", "the running total starts again", instants[reset & ~unsound & (before > 0)]
    )
    request.note("masked", "the running total dips, or is back from a dip", instants[unsound])
    reason = 'the running total sinks; taken as dry (if it starts again, add reset = "HH:MM")'
    request.note("suspect", reason, instants[values < highest])
    if totals.tips:
        added[0] = 0
        return replace(totals, values=np.where(unsound, 0, added))
    late = gaps_before(instants) > 1.5 * totals.steps
    reason = "the running total rose during a gap, at an unknown time"
    request.note("masked", reason, instants[late & (added > 0)])
    return replace(totals, values=np.where(late | unsound, np.nan, added))


def _due_resets(
    totals: Readings,
    fell: np.ndarray,
    usual: np.ndarray,
    heading: Column,
    wall: np.ndarray,
    request: Request,
) -> np.ndarray:
    """The first readings after a daily reset, which rain can hide: as stated, or as seen before."""
    values = totals.values
    before = np.r_[np.nan, totals.values[:-1]]
    stated = heading.restarts
    if request.settings.reset:
        hour, minute = map(int, request.settings.reset.split(":"))
        stated = Restarts(hour * _HOUR + minute * 60)
    since = _SINCE.search(plain(heading.name))
    starts = (stated or Restarts(int(since[1]) * _HOUR if since else 0)).last_before(wall)
    is_first = np.diff(starts, prepend=starts[0]) > 0
    # Some loggers show the new day's total on the stroke, and others the old one's.
    is_open = ~np.roll(fell, 1)
    if stated:
        return is_first & is_open
    is_open &= totals.steps < SECONDS_A_DAY
    dropped = is_first & is_open & (values < 0.95 * before) & (values <= usual)
    fell = fell | dropped
    # Whether the total fell at this time of day on the last two days that show if it did.
    verdicts = pd.Series(np.where(fell, 1, np.where((values == before) & (values > 0), 0, np.nan)))
    minute = wall % SECONDS_A_DAY // 60
    both = verdicts * verdicts.dropna().groupby(minute[verdicts.notna()]).shift(fill_value=0)
    is_habit = both.groupby(minute).shift().groupby(minute).ffill().to_numpy() == 1
    return dropped | (is_habit & is_open & (values != before))


def _rebounds(
    values: np.ndarray, falls: np.ndarray, resets: np.ndarray, usual: np.ndarray
) -> np.ndarray:
    """Where a total that fell leaps back to where it was, which no rain explains."""
    count = np.arange(len(values))
    last = np.maximum.accumulate(np.where(resets, count, 0))
    # A dip may deepen before it ends.
    first = np.maximum.accumulate(np.where(resets & ~np.roll(falls, 1), count, 0))
    old = values[first - 1]
    leap = np.diff(values, prepend=np.nan)
    is_back = falls[last] & (values >= old) & (leap >= old / 2)
    is_soon = (count - last <= _READINGS_OF_A_DIP) & (values <= 1.25 * old) & (old > usual / 5)
    return is_back & (is_soon | ((old > 3 * usual) & ((values <= 1.05 * old) | (leap > 5 * usual))))
