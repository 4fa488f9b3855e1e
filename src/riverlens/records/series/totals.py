"""Running totals of rain to what fell in each step, through resets and dips.

Each rule looks at a reading and at most at those before it.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import parse_zone
from riverlens.records.conventions import Restarts
from riverlens.records.headings import plain
from riverlens.records.readings import Readings, gaps_before
from riverlens.records.request import SECONDS_A_DAY, Request
from riverlens.records.table import Column
from riverlens.records.times.stamps import on_the_wall

_HOUR = 3600
_SINCE = re.compile(r"(?:since|seit|depuis|desde|sinds) (?:las )?(\d\d?)")
_USUAL_MM_AN_HOUR = 10  # What a total may well show at its first reading after a reset.
_READINGS_OF_A_DIP = 3


def increments(
    totals: Readings, heading: Column, scale: float, zone: str, request: Request
) -> Readings:
    """What was added since the last reading. A fall by half is a reset; a smaller one is noise."""
    if not len(values := totals.values):
        return totals
    instants, before = totals.instants, np.r_[np.nan, values[:-1]]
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
    values, before = totals.values, np.r_[np.nan, totals.values[:-1]]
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
    old, leap = values[first - 1], np.diff(values, prepend=np.nan)
    is_back = falls[last] & (values >= old) & (leap >= old / 2)
    is_soon = (count - last <= _READINGS_OF_A_DIP) & (values <= 1.25 * old) & (old > usual / 5)
    return is_back & (is_soon | ((old > 3 * usual) & ((values <= 1.05 * old) | (leap > 5 * usual))))
