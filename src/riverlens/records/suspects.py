"""Values that are doubtful but possible. They are listed, with hindsight, and never changed."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from riverlens.clock import DAY, duration_words
from riverlens.records.bundle import Note
from riverlens.records.timeline import runs
from riverlens.study import SeriesSettings

_MOST_LISTED = 5
_FEWEST_STUCK_STEPS = 12
_USUAL_REST_RANK = 20
_DRIZZLE_MM = 0.5
_POURING_MM = 25
_SPIKE_RATIO = 10

Stretch = tuple[int, int, str]


def find_suspects(
    values: pd.DataFrame, step: pd.Timedelta, settings: Mapping[str, SeriesSettings]
) -> list[Note]:
    """The few worst stretches of each kind in each series that was read from a file."""
    measured = {name: values[name].to_numpy() for name in values if not settings[name].mean_of}
    gauges = [name for name in measured if settings[name].kind == "rain"]
    notes = []
    for name, series in measured.items():
        if name in gauges:
            others = [measured[other] for other in gauges if other != name]
            found = [*_stuck_rain(series, step), *_silent(series, others)]
        elif settings[name].kind != "other":
            found = [*_stuck(series, step), *_spikes(series)]
        else:
            found = []
        notes += [
            Note(name, "suspect", reason, int(stop - start), *values.index[[start, stop - 1]])
            for start, stop, reason in sorted(found)
        ]
    return notes


def _worst(scores: np.ndarray, least: float) -> np.ndarray:
    enough = np.flatnonzero(scores >= least)
    return enough[np.argsort(-scores[enough], kind="stable")[:_MOST_LISTED]]


def _unchanged(
    series: np.ndarray, doubtful: np.ndarray, steps: int, step: pd.Timedelta
) -> Iterator[Stretch]:
    starts, stops = runs((series[1:] == series[:-1]) & doubtful[1:])
    for run in _worst(stops - starts + 1, steps):
        start, stop = starts[run], stops[run] + 1
        yield start, stop, f"stuck at {series[start]:g} for {duration_words((stop - start) * step)}"


def _stuck(series: np.ndarray, step: pd.Timedelta) -> Iterator[Stretch]:
    """At low water a sound gauge rests for days, so there a rest must be an unusual one."""
    steps = max(_FEWEST_STUCK_STEPS, DAY // step)
    starts, stops = runs((series[1:] == series[:-1]) & (series[1:] != 0))
    if (stops - starts + 1 >= steps).any():
        low = series < np.nanmedian(series)
        usual = np.sort(stops - starts)[-_USUAL_REST_RANK : -_USUAL_REST_RANK + 1].sum()
        yield from _unchanged(series, ~low & (series != 0), max(steps, 2 * usual), step)
        yield from _unchanged(series, low & (series != 0), max(steps, 4 * usual), step)


def _stuck_rain(series: np.ndarray, step: pd.Timedelta) -> Iterator[Stretch]:
    return _unchanged(series, series > _DRIZZLE_MM, _FEWEST_STUCK_STEPS, step)


def _spikes(series: np.ndarray) -> Iterator[Stretch]:
    """One value far from both neighbours. A flash flood rises as fast, but it recedes."""
    sample = series[:: len(series) // 20_000 + 1]
    if np.isnan(sample).all():
        return
    low, high = np.nanquantile(sample, [0.05, 0.95])
    least = max(2 * (high - low), np.finfo(float).tiny)
    # A leap of twice the usual range ends well outside it.
    outside = np.flatnonzero((series > high + least / 4) | (series < low - least / 4))
    places = np.union1d(outside, outside + 1)
    places = places[(places > 0) & (places < len(series) - 1)]
    before, value, after = series[places - 1], series[places], series[places + 1]
    leaps = np.maximum(value - np.maximum(before, after), np.minimum(before, after) - value)
    # Upwards, a spike must also dwarf how far its neighbours stand above low water.
    standing = np.where(value > before, np.maximum(before, after) - low, 0)
    leaps[leaps <= _SPIKE_RATIO * np.maximum(np.abs(after - before), standing)] = 0
    for n in _worst(leaps, least):
        place = int(places[n])
        yield place, place + 1, f"a spike from {before[n]:g} to {value[n]:g} and back"


def _silent(series: np.ndarray, others: list[np.ndarray]) -> Iterator[Stretch]:
    """Dry spells in which most of the other gauges caught a lot."""
    if not others:
        return
    starts, stops = runs(series == 0)
    totals = (np.r_[0, np.nancumsum(other)] for other in others)
    caught = np.median([total[stops] - total[starts] for total in totals], axis=0)
    for run in _worst(caught, _POURING_MM):
        yield starts[run], stops[run], f"dry while the other gauges caught {caught[run]:.0f} mm"
