"""Rain as it is logged (depths, rates, tips or running totals) to depths in mm."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.records.headings import plain
from riverlens.records.readings import OPENING, Readings, gaps_before, is_irregular
from riverlens.records.request import Request
from riverlens.records.table import Column
from riverlens.records.units import rain_scale

_MOST_JUDGED = 200_000


def counts_tips(heading: str) -> bool:
    return re.search(r"\b(?:tips?|events?)\b", plain(heading)) is not None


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


def to_depths(readings: Readings, place: str, heading: Column, request: Request) -> Readings:
    unit = readings.unit
    if not unit and counts_tips(heading.name):
        raise request.refusal(f"{place} counts tips.", 'the size of one, like unit = "0.2 mm",')
    if not heading.kind and _is_cumulative(readings, place, request):
        readings = _increments(readings.present(), request)
    scale, period = rain_scale(unit or "mm")
    if period and readings.tips:
        raise request.refusal(f"{place} is a rate, but is logged like tips.", "tips = false")
    depths = readings.values if scale == 1 else readings.values * scale
    if period:
        seconds = np.minimum(readings.steps, gaps_before(readings.instants))
        depths = depths * (np.where(seconds > 0, seconds, request.step or period) / period)
    return replace(readings, values=depths, unit="mm")


def _is_cumulative(readings: Readings, place: str, request: Request) -> bool:
    if request.settings.cumulative is not None:
        return request.settings.cumulative
    values = readings.present().values
    if readings.tips and looks_cumulative(values[:OPENING], tips=True):
        request.tell("read as a running total")
        return True
    if not readings.tips and looks_cumulative(values, tips=False):
        fault = f"{place} rises and rests like a running total."
        raise request.refusal(fault, "cumulative = true (or false)")
    return False


def _increments(totals: Readings, request: Request) -> Readings:
    """What was added since the last reading. A fall by half is a reset; a smaller one is noise."""
    if not len(values := totals.values):
        return totals
    reset = np.r_[False, values[1:] <= values[:-1] / 2] & (np.roll(values, 1) > 0)
    highest = pd.Series(values).groupby(reset.cumsum()).cummax().to_numpy()
    # Rounding removes what subtracting two large totals leaves in the last digits.
    added = np.where(reset, values, np.diff(highest, prepend=np.nan)).round(9)
    request.note("info", "the running total starts again", totals.instants[reset])
    request.note(
        "suspect", "the running total sinks; taken as dry", totals.instants[values < highest]
    )
    if totals.tips:
        added[0] = 0
        return replace(totals, values=added)
    late = gaps_before(totals.instants) > 1.5 * totals.steps
    reason = "the running total rose during a gap, at an unknown time"
    request.note("masked", reason, totals.instants[late & (added > 0)])
    return replace(totals, values=np.where(late, np.nan, added))
