"""From a table of levels and flows, in columns or as a grid, to a `Rating`."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.records.columns import find_column, holds_numbers, likely_kind, unit_column
from riverlens.records.decimals import column_numbers, is_number
from riverlens.records.formats import read_table
from riverlens.records.headings import fits
from riverlens.records.rating import Rating
from riverlens.records.request import Request, quoted
from riverlens.records.series.masking import LOW_CODES
from riverlens.records.table import Column, Table, as_text
from riverlens.records.units import USUAL_UNITS, is_unit, known_unit, measure_of, standard_spelling
from riverlens.study import Kind, SeriesSettings
from riverlens.study.series import LayoutSettings, RatingSettings

_RARER_UNIT = re.compile(r"(?i:(?<![a-z])(?:ft|feet|cm|l/s|ml/d)\b|cfs)|(?:Ft|Feet|Cm)\b")
_OFFSET = "(?:offset|ctf|pzf|(?:zero|cease to) flow(?: [a-z]+)?)"
_SCALE = re.compile(r"(?:expansion|interpolation|scal\w+|type|method)\W+(log|linear)")
_KINDS: tuple[Kind, ...] = ("level", "flow")
_CUSTOMARY_UNITS = {"ft", "in", "cfs", "kcfs"}


def read_rating(
    rating: RatingSettings | Path, series: str = "NAME", series_units: Collection[str] = ()
) -> Rating:
    """A series' rating. One that states no unit is in m and m3/s, unless the series has others."""
    given = RatingSettings(file=rating) if isinstance(rating, Path) else rating
    layout = {key: getattr(given, key) for key in LayoutSettings.model_fields}
    request = Request(f"{series}.rating", SeriesSettings.model_construct(kind="other", **layout))
    request.is_timed = False
    table = read_table(given.file, request)
    table = replace(table, columns=tuple(_with_kind(table, n) for n in table.cells))
    across = [n for n, name in enumerate(table.names) if is_number(name)]
    if len(across) == 1 and given.flow is None:
        fault = (
            f"{table.source}: {', '.join(map(quoted, table.names))} may be a mistyped first row."
        )
        raise request.refusal(f"{fault} Correct it, unless these are headings.", "flow = ...")
    if across and given.flow is None:
        level, flow = 0, across[0]
        points = _grid_points(table, across, request)
    else:
        level, flow = _columns(table, given, request)
        points = _points(table, level, flow, request)
    points = points.dropna().drop_duplicates().sort_values("level")
    backwards = (points.level.diff() <= 0) | (points.flow.diff() < 0) | points.flow.isin(LOW_CODES)
    if bad_rows := [*table.misaligned, *points.index[backwards]]:
        raise InputError(
            f"{table.source}, row {bad_rows[0]}: a rating needs one flow for each level, rising "
            "with it. Correct it, or set widths if its columns are aligned by spaces."
        )
    if points.flow.nunique() < 2:
        raise InputError(f"{table.source}: a rating needs two levels with different flows.")
    stated = (
        standard_spelling(given.level_unit or table.columns[level].unit or ""),
        standard_spelling(given.flow_unit or table.columns[flow].unit or ""),
    )
    # A unit may be named where it is not read, as in "StageFt" or in a footnote.
    mentioned = _RARER_UNIT.findall(" ".join([*table.names, *as_text(table.cells[0])]))
    others = set(map(standard_spelling, [*stated, *series_units, *mentioned]))
    level_unit = _unit("level", stated[0], others, table, request)
    flow_unit = _unit("flow", stated[1], others, table, request)
    levels, flows = points.level.to_numpy(), points.flow.to_numpy()
    return Rating(levels, flows, level_unit, flow_unit, _offsets(table, given, levels, request))


def _with_kind(table: Table, position: int) -> Column:
    """Here, a heading like "m" is a unit, and a unit tells what its column holds."""
    column, units = table.columns[position], unit_column(table, position)
    unit = column.name if is_unit(column.name) else column.unit
    if not unit and units is not None:
        unit = " or ".join(table.distinct(units))
    by_unit = (kind for kind in _KINDS if fits(unit or "", kind))
    return replace(column, unit=unit, kind=likely_kind(column) or next(by_unit, None))


def _columns(table: Table, given: RatingSettings, request: Request) -> tuple[int, int]:
    """The columns of levels and of flows. Of just two, the levels come first unless headed."""
    numbers = [n for n in range(len(table.columns)) if holds_numbers(table, n)]
    chosen = {}
    for kind, wanted in (("level", given.level), ("flow", given.flow)):
        if wanted is not None:
            chosen[kind] = find_column(table, wanted, request, kind)
        elif len(own := [n for n in numbers if table.columns[n].kind == kind]) == 1:
            chosen[kind] = own[0]
    unnamed = [kind for kind in _KINDS if kind not in chosen]
    others = [n for n in numbers if n not in chosen.values()]
    if unnamed and len(others) != len(unnamed):
        listed = ", ".join(quoted(table.names[n] or n + 1) for n in numbers)
        fault = f"{table.source} has numbers under {listed}, which do not make one rating."
        raise request.refusal(fault, " and ".join(f"{kind} = ..." for kind in unnamed))
    chosen.update(zip(unnamed, others, strict=False))
    return chosen["level"], chosen["flow"]


def _points(table: Table, level: int, flow: int, request: Request) -> pd.DataFrame:
    levels, _ = column_numbers(table, level, table.every_row, request)
    flows, _ = column_numbers(table, flow, table.every_row, request)
    for column, own, other in ((level, levels, flows), (flow, flows, levels)):
        lost = as_text(table.cells[column])[np.isnan(own) & ~np.isnan(other)]
        if len(lost := lost[lost.str.contains(r"\d")]):
            fault = f"{table.place(column, lost.index[0])}: {quoted(lost.iloc[0])} is no number."
            raise request.refusal(fault, 'marks = ["*"] (or yours)')
    return pd.DataFrame({"level": levels, "flow": flows}, table.cells.index)


def _grid_points(table: Table, across: list[int], request: Request) -> pd.DataFrame:
    """Each heading is added to its row's level. It may count a smaller unit, as 0 to 9 do."""
    parts = [_points(table, 0, n, request) for n in across]
    added = np.array([float(table.names[n].replace(",", ".")) for n in across])
    down = parts[0].level.dropna().diff().abs().median()
    power = np.log10(down / (2 * added[-1] - added[-2] - added[0]))
    if not np.isclose(power, np.round(power)):
        fault = f"{table.source} has numbers for headings, which do not fill the steps of a grid."
        raise request.refusal(fault, "level = 1 and flow = 2 (or yours)")
    for part, amount in zip(parts, added * 10 ** np.round(power), strict=True):
        part["level"] = (part.level + amount).round(9)
    return pd.concat(parts)


def _unit(kind: Kind, stated: str, others: set[str], table: Table, request: Request) -> str:
    usual = USUAL_UNITS[kind]
    # Units above the table may have been given to both columns, as "ft or cfs".
    named = filter(known_unit, stated.split(" or "))
    if len(suited := [unit for unit in named if fits(unit, kind) or not is_unit(unit)]) == 1:
        return standard_spelling(suited[0])
    rivals = {unit for unit in others if measure_of(unit) == measure_of(usual)} - {usual}
    if stated:
        fault = f"{table.source} has {kind}s in {quoted(stated)}, which is no unit of {kind}."
    elif rivals := rivals or others & _CUSTOMARY_UNITS:
        fault = f"{table.source} states no unit of {kind}, and beside {min(rivals)} none is sure."
    else:
        return usual
    raise request.refusal(fault, f'the unit of its {kind}s, like {kind}_unit = "{usual}",')


def _offsets(
    table: Table, given: RatingSettings, levels: np.ndarray, request: Request
) -> np.ndarray | float:
    """Each segment's offset. USGS's header numbers several, and the levels at which they change."""
    header = " ".join(map(" ".join, table.preamble)).lower()

    def stated(key: str) -> list[float]:
        numbers = re.findall(rf"\b{key}(?: ?#? ?\d)?\W*?[=: ][ \"]*(-?[\d.,]*\d(?:e.\d+)?)", header)
        return [float(number.replace(",", ".")) for number in numbers]

    if given.offset is not None:
        return given.offset
    scale = given.interpolation or "".join(_SCALE.findall(header)[:1])
    if not scale and any(stated(_OFFSET)):
        fault = f"{table.source} gives a level of zero flow, but no scale between its points."
        raise request.refusal(fault, 'interpolation = "log" (or "linear")')
    if scale != "log":
        return np.nan
    offsets, breakpoints = stated(_OFFSET) or [0], stated("breakpoint")
    if len(offsets) != len(breakpoints) + 1:
        raise InputError(f"{table.source} has no breakpoint between its offsets. Set offset.")
    return np.take(offsets, np.searchsorted(breakpoints, levels[:-1], "right"))
