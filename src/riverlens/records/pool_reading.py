"""From a reservoir's tables of storage and spill to a `LevelPool`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.records.formats import read_table
from riverlens.records.level_pool import Curve, LevelPool
from riverlens.records.request import Request, quoted
from riverlens.records.tables.columns import holds_numbers, likely_kind
from riverlens.records.tables.table import Table, column_numbers
from riverlens.records.units import convert, measure_of
from riverlens.study import SeriesSettings
from riverlens.study.reservoir import ReservoirSettings

# In m3. To a dam's operator "Mm3" is a million of them, and not a cubic megametre.
_VOLUMES = {
    r"m3": 1.0,
    r"ml|megalit(re|er)s?|dam3|(1000|103|10\^3|1e3|thousand)m3": 1e3,
    r"gl|hm3|mcm|(m|mio\.?|million|106|10\^6|1e6)m3": 1e6,
    r"km3": 1e9,
    r"af|ac(re)?-?f(ee|oo)?t": 1233.48183754752,
}
# A table may end short of the record by this share of its own height.
_SLACK = 0.05


def read_pool(settings: ReservoirSettings, record: pd.Series, unit: str) -> LevelPool:
    """The pool of a reservoir's tables, in the `unit` of the `record`, which they must cover."""
    storage = _read_curve(settings.storage, "volume", unit)
    _require_cover(settings.storage, storage, record, unit, storage.levels[0])
    if (lowest := storage.values[0]) > 0:
        # Most tables begin at the lowest level in use, and the water under it can still leave.
        depth = lowest * np.diff(storage.levels[:2]) / np.diff(storage.values[:2])
        levels = np.append(storage.levels[0] - depth, storage.levels)
        storage = Curve.of(levels, np.append(0, storage.values))
    if settings.spillway is None:
        return LevelPool(storage)
    spillway = _read_curve(settings.spillway, "flow", unit)
    _require_cover(settings.spillway, spillway, record, unit, -np.inf)
    height = storage.levels[-1] - storage.levels[0]
    if not storage.levels[0] <= spillway.levels[0] <= storage.levels[-1] + height:
        raise InputError(
            f"{settings.spillway}: the crest, at {spillway.levels[0]:g} {unit}, lies outside the "
            f"lake of {settings.storage.name}. Give both tables the same datum and unit."
        )
    return LevelPool(storage, spillway)


def _read_curve(path: Path, what: str, unit: str) -> Curve:
    request = Request("reservoir", SeriesSettings.model_construct(kind="other"), is_timed=False)
    table = read_table(path, request)
    level, other = _columns(table, what)
    points = pd.DataFrame(
        {
            name: column_numbers(table, column, table.every_row, request)[0]
            for name, column in (("level", level), (what, other))
        },
        table.cells.index,
    ).dropna(how="all")
    if unread := [*table.misaligned, *points.index[points.isna().any(axis="columns")]]:
        raise InputError(f"{table.source}, row {unread[0]}: give one level and one {what}.")
    points = points.drop_duplicates().sort_values("level", kind="stable")
    rises = points[what].diff()
    is_wrong = (points.level.diff() <= 0) | (rises < 0) | (points[what] < 0)
    if is_wrong.any():
        raise InputError(
            f"{table.source}, row {points.index[is_wrong][0]}: each level needs one {what}, which "
            "is not negative and rises with the level. Correct this row, or the one before."
        )
    # Of the levels with one value, the highest counts: a spillway starts to run there.
    points = points.drop_duplicates(what, keep="last")
    if len(points) < 2:
        raise InputError(f"{table.source} needs two levels with different {what}s. Add rows.")
    if what == "flow" and points.flow.iloc[0] > 0:
        raise InputError(
            f"{table.source}, row {points.index[0]}: the lowest level already spills. "
            "Add a row with the crest's level and a flow of 0."
        )
    levels = points.level.to_numpy() * _size(table, level, "level", unit)
    return Curve.of(levels, points[what].to_numpy() * _size(table, other, what, "m3/s"))


def _columns(table: Table, what: str) -> tuple[int, int]:
    """The columns of the levels and of `what`. The levels come first, unless headed."""
    numbers = [n for n in range(len(table.columns)) if holds_numbers(table, n)]
    levels = [
        n
        for n in numbers
        if measure_of(_unit(table, n)) == "length" or likely_kind(table.columns[n]) == "level"
    ]
    level = levels[:1] or numbers[:1]
    others = [n for n in numbers if n not in level]
    if len(others) > 1 and what == "volume":
        others = [n for n in others if _volume_size(_unit(table, n))]
    if len(others) != 1:
        raise InputError(
            f"{table.source} has the columns {', '.join(map(quoted, table.names))}. "
            f"Keep two columns of numbers: the level and the {what}."
        )
    return level[0], others[0]


def _unit(table: Table, column: int) -> str:
    bracketed = re.search(r"[(\[](.+)[)\]]\s*$", table.names[column])
    return bracketed[1] if bracketed else table.columns[column].unit or ""


def _volume_size(unit: str) -> float | None:
    plain = re.sub(r"[\s*]", "", unit.lower()).replace("³", "3").replace("m^3", "m3")
    return next((size for form, size in _VOLUMES.items() if re.fullmatch(form, plain)), None)


def _size(table: Table, column: int, what: str, wanted: str) -> float:
    """One of the column's unit, in m3 for a volume and else in the `wanted` unit."""
    unit = _unit(table, column)
    try:
        size = _volume_size(unit) if what == "volume" else convert(np.ones(1), unit, wanted)[0]
    except InputError:
        size = None
    if not size:
        fault = f"{quoted(unit)} is no unit of {what}" if unit else "it states no unit"
        usual = {"volume": '(m3)", "volume (ML)" or "volume (hm3)'}.get(what, f"({wanted})")
        raise InputError(
            f"{table.source}, column {quoted(table.names[column] or column + 1)}: {fault}. "
            f'Head it like "{what} {usual}".'
        )
    return float(size)


def _require_cover(path: Path, curve: Curve, record: pd.Series, unit: str, bottom: float) -> None:
    # One faulty reading is no reason to refuse a table.
    steady = record.dropna().rolling(3).median()
    first, last = curve.levels[0], curve.levels[-1]
    slack = _SLACK * (last - first)
    for reading in (steady.max(), steady.min()):
        if reading > last + slack or reading < bottom - slack:
            raise InputError(
                f"{path} has levels from {first:g} to {last:g} {unit}, and the lake stood at "
                f"{reading:g} {unit} on {record.index[record == reading][0]:%Y-%m-%d}. Extend the "
                "table to that level, or correct its unit or datum."
            )
