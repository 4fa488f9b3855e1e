"""Readings that are not used: missing-value codes, bad flags, and what cannot be.

Each rule looks at a reading and at most at those before it, never at a later one.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riverlens.common.files import TEXT
from riverlens.records.request import Request, quoted
from riverlens.records.series.readings import Readings
from riverlens.records.tables import headings
from riverlens.records.tables.columns import find_column, headed, value_columns
from riverlens.records.tables.headings import plain
from riverlens.records.tables.table import Table, as_text
from riverlens.records.times.time_columns import read_times

LOW_CODES = (
    -999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999, -6999, -7999, -32767, -32768
)  # fmt: skip
_SMALL_CODES = (-99, -99.9, -99.99)  # A heat flux, of kind "other", can really be this.
_HIGH_CODES = (999.9, 7999, 9999, 9999.9, 99999, 999999, 32767, 65535)
_RAIN_CODE = 999
_BAD_WORDS = {"missing", "bad", "invalid", "rejected", "unusable"}
_DOUBTFUL_WORDS = {"suspect", "doubtful", "poor", "questionable", "douteuse", "accumulated"}

_ALWAYS_POSSIBLE_MM = 8
_ABSURD = 1e9
# A level without a unit may be in the smallest.
_IN_A_METRE = {"m": 1, "ft": 3.3, "dm": 10, "in": 40, "cm": 100, "mm": 1000, None: 1000}
# By kind and unit: a little beyond anything measured on Earth.
_POSSIBLE = {
    ("flow", "m3/s"): (0, 400_000),
    ("flow", "cfs"): (0, 14_000_000),
    ("flow", "l/s"): (0, 400_000_000),
    ("flow", "ML/d"): (0, 35_000_000),
    ("flow", "mm/h"): (0, 500),
    ("flow", "mm/d"): (0, 2000),
    ("flow", None): (0, _ABSURD - 2),
    **{("level", unit): (-500 * size, 7000 * size) for unit, size in _IN_A_METRE.items()},
    ("temperature", "°C"): (-90, 70),
    ("temperature", None): (-130, 345),
    ("soil_moisture", None): (0, _ABSURD - 1),
    ("other", None): (-np.inf, np.inf),
}


def mask(readings: Readings, bad: np.ndarray, reason: str, request: Request) -> Readings:
    """The readings without the bad ones, which are noted."""
    if not bad.any():
        return readings
    request.note("masked", reason, readings.instants[bad & ~np.isnan(readings.values)])
    return replace(readings, values=np.where(bad, np.nan, readings.values))


def mask_codes(readings: Readings, request: Request) -> Readings:
    settings = request.settings
    values = readings.values
    given = [
        float(code)
        for code in settings.missing
        if re.fullmatch(r"[-+]?[0-9]+\.?[0-9]*(?:e[-+]?[0-9]+)?", code)
    ]
    lowest, highest = readings.extremes()
    if not given and lowest > max(_SMALL_CODES) and highest < _RAIN_CODE:
        return readings
    small = () if settings.kind == "other" else _SMALL_CODES
    coded = np.isin(values, [*given, *LOW_CODES, *small, np.inf, -np.inf])
    if highest >= _RAIN_CODE and settings.kind != "other" and not settings.valid:
        high = np.isin(values, _HIGH_CODES + ((_RAIN_CODE,) if settings.kind == "rain" else ()))
        # A river or a running total may really pass through 9999, but does not leap to it.
        before = pd.Series(np.where(high | coded, np.nan, values)).ffill().to_numpy()
        coded |= high & ~(before > values / 2)
    codes = ", ".join(f"{code:g}" for code in np.unique(values[coded])[:6])
    return mask(readings, coded, f"missing-value code {codes}", request)


def mask_flagged(
    readings: Readings, table: Table, column: int, positions: np.ndarray, request: Request
) -> Readings:
    quality = request.settings.quality
    if quality and quality.column is not None:
        flag_column = find_column(table, quality.column, request, "quality.column")
    elif (found := _flag_column(table, column, request)) is not None:
        flag_column = found
    elif quality:
        fault = f"{table.place(column)} has no column of flags beside it."
        raise request.refusal(fault, "quality.column = ...")
    else:
        return readings
    which, distinct = pd.factorize(as_text(table.cells[flag_column].iloc[positions]))
    flags = pd.Series(distinct, dtype=TEXT).str.lower().str.replace(r"\.0+$", "", regex=True)
    codes = pd.to_numeric(flags, errors="coerce")
    if quality and (quality.keep or quality.reject or quality.max is not None):
        bad = _hold_any(flags, [flag.lower() for flag in quality.reject])
        if quality.keep:
            bad |= ~flags.isin([flag.lower() for flag in quality.keep])
        worst = quality.max
    else:
        bad = _hold_any(flags, _BAD_WORDS.union(table.bad_flags))
        worst = table.worst_flag
    if worst is not None:
        bad |= codes > worst
    doubtful = _hold_any(flags, _DOUBTFUL_WORDS.union(table.doubtful_flags)) & ~bad

    def reason(chosen: pd.Series) -> str:
        return f"quality flag {', '.join(map(quoted, distinct[chosen.to_numpy()][:8]))}"

    listed = doubtful.to_numpy()[which] & ~np.isnan(readings.values)
    request.note("suspect", reason(doubtful), readings.instants[listed])
    return mask(readings, bad.to_numpy()[which], reason(bad), request)


def _hold_any(flags: pd.Series, listed: Collection[str]) -> pd.Series:
    """One cell may hold several flags, as in "A:e" or "ESTIMATED,ICE"."""
    return flags.map(lambda flag: not {flag, *plain(flag).split()}.isdisjoint(listed)).astype(bool)


def _flag_column(table: Table, column: int, request: Request) -> int | None:
    """The flags named after the values, else those to their right with no values between."""
    if table.flags:
        return table.flags[0]
    flags = headed(table, headings.FLAG)
    name = plain(table.names[column])
    named = [n for n in flags if plain(table.names[n]).rpartition(" ")[0] == name]
    if named or not (right := [n for n in flags if n > column]):
        return next(iter(named), None)
    values = value_columns(table, read_times(table, request)[0])
    others = {plain(table.names[n]) for n in values if n != column}
    is_anothers = plain(table.names[right[0]]).rpartition(" ")[0] in others - {""}
    return None if is_anothers or any(column < n < right[0] for n in values) else right[0]


def greatest_rain(hours: Any) -> Any:
    """Jennings' envelope of the world's greatest falls: 422 mm in an hour, 1,900 in a day."""
    return 422 * hours**0.475


def mask_impossible(readings: Readings, request: Request) -> Readings:
    """Rain must already be in mm."""
    kind = request.settings.kind
    values = readings.values
    lowest: float
    highest: float | np.ndarray
    if request.settings.valid:
        lowest, highest = request.settings.valid
    elif kind == "rain":
        lowest = 0
        highest = np.inf
        if readings.extremes()[1] > _ALWAYS_POSSIBLE_MM:
            highest = greatest_rain(np.where(readings.steps > 0, readings.steps / 3600, 24))
    else:
        in_any_unit = _POSSIBLE.get((kind, None), (1 - _ABSURD, _ABSURD - 1))
        lowest, highest = _POSSIBLE.get((kind, readings.unit), in_any_unit)
    low = f"negative {kind}" if lowest == 0 else f"below {lowest:g}"
    readings = mask(readings, values < lowest, f"{low} (set valid to allow it)", request)
    return mask(readings, values > highest, "impossibly high (set valid to allow it)", request)
