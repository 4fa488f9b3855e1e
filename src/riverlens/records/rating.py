"""A rating, which gives the flow at each level of a gauge and the reverse, and its table."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.records.formats import read_table
from riverlens.records.request import Request, quoted
from riverlens.records.series.masking import LOW_CODES
from riverlens.records.tables.columns import (
    DECIMAL,
    find_column,
    holds_numbers,
    likely_kind,
    unit_column,
)
from riverlens.records.tables.headings import REMARK, core, fits, plain
from riverlens.records.tables.table import Column, Table, as_text, column_numbers, is_number
from riverlens.records.units import USUAL_UNITS, is_unit, known_unit, measure_of, standard_spelling
from riverlens.study import Kind, SeriesSettings
from riverlens.study.series import LayoutSettings, RatingSettings

_RARER_UNIT = re.compile(r"(?i:(?<![a-z])(?:ft|feet|cm|l/s|ml/d)\b|cfs)|(?:Ft|Feet|Cm)\b")
_OFFSET = "(?:offset|ctf|pzf|(?:zero|cease to) flow(?: [a-z]+)?)"
_SHIFT = r"shift(?: ?[(\[]\w+[)\]])?"
_SCALE = re.compile(r"(?:expansion|interpolation|scal\w+|type|method)\W+(log|linear)")
_KINDS: tuple[Kind, ...] = ("level", "flow")
_CUSTOMARY_UNITS = {"ft", "in", "cfs", "kcfs"}


@dataclass(frozen=True)
class Rating:
    """A table's points, joined by segments that go on from its ends, so no flood is cut off.

    A segment with an offset is straight in log(flow) against log(level - offset). `offsets` has
    one for each segment, and NaN for those that are straight lines.
    """

    levels: np.ndarray
    flows: np.ndarray
    level_unit: str
    flow_unit: str
    offsets: np.ndarray | float = np.nan

    def flow_at(self, levels: np.ndarray) -> np.ndarray:
        return _along(levels, self.levels, self.flows, self.offsets, 0).clip(min=0)

    def level_at(self, flows: np.ndarray) -> np.ndarray:
        return _along(flows, self.flows, self.levels, 0, self.offsets)


def _along(
    x: np.ndarray,
    known_x: np.ndarray,
    known_y: np.ndarray,
    origin_x: np.ndarray | float,
    origin_y: np.ndarray | float,
) -> np.ndarray:
    """y as a power of x from each segment's origin, or on a straight line where it has none."""
    segments = np.broadcast_arrays(
        known_x[:-1], known_x[1:], known_y[:-1], known_y[1:], origin_x, origin_y
    )
    # Several levels may have no flow. The river starts to run at the highest of them.
    rising = np.array(segments)[:, np.diff(known_x) > 0]
    left, right, low, high, x0, y0 = rising[:, np.searchsorted(rising[0, 1:], x, "right")]
    with np.errstate(divide="ignore", invalid="ignore"):
        power = np.log((high - y0) / (low - y0)) / np.log((right - x0) / (left - x0))
        curve = y0 + (low - y0) * (np.maximum(x - x0, 0) / (left - x0)) ** power
    line = low + (high - low) * (x - left) / (right - left)
    return np.where((left > x0) & (low > y0), curve, line)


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
        cells = ", ".join(map(quoted, table.names))
        fault = f"{table.source}: {cells} may be a mistyped first row."
        raise request.refusal(f"{fault} Correct it, unless these are headings.", "flow = ...")
    if across and given.flow is None:
        level = 0
        flow = across[0]
        points = _grid_points(table, across, request)
    else:
        level, flow = _columns(table, given, request)
        points = _points(table, level, flow, request)
        _refuse_two_ratings(table, points.dropna().drop_duplicates().level, (level, flow))
    _refuse_shift(table)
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


def _refuse_two_ratings(table: Table, levels: pd.Series, columns: Collection[int]) -> None:
    """Points of two curves that happen to rise together would pass for one, with kinks."""
    labels = {"its levels start again": (levels.diff() < 0).cumsum()}
    for n, name in enumerate(table.names):
        cells = as_text(table.cells[n])
        is_remark = REMARK.fullmatch(plain(name)) or any(map(DECIMAL.fullmatch, table.sample(n)))
        if n not in columns and not is_remark:
            labels[f"column {table.label(n)} parts its rows"] = cells[cells != ""]
    for sign, label in labels.items():
        curves = levels.groupby(label).agg(["min", "max", "size"]).sort_values("min")
        if curves["size"].min() > 2 and (curves["min"] < curves["max"].shift()).any():
            raise InputError(
                f"{table.source} seems to hold two ratings for the same levels, since {sign}. "
                "Keep only the rows of the one that is in force."
            )


def _refuse_shift(table: Table) -> None:
    """Agencies differ in a shift's sign. A table with a column of shifts has applied them."""
    rows = [*table.preamble, *table.cells.apply(as_text).to_numpy()]
    if "shift" not in map(core, table.names) and any(_stated(rows, _SHIFT)):
        raise InputError(
            f"{table.source} states a shift, which is not applied. Correct its levels by the "
            "shift, so that they are the gauge's readings, and delete that line."
        )


def _stated(rows: Iterable[Iterable[str]], key: str) -> list[float]:
    """The numbers that follow a key in some rows, as in "Offset: 0.3" or "OFFSET2=0.3"."""
    text = " ".join(map(" ".join, rows)).lower()
    numbers = re.findall(rf"\b{key}(?: ?#? ?\d)?\W*?[=: ][ \"+]*(-?[\d.,]*\d(?:e.\d+)?)", text)
    return [float(number.replace(",", ".")) for number in numbers]


def _with_kind(table: Table, position: int) -> Column:
    """Here, a heading like "m" is a unit, and a unit tells what its column holds."""
    column = table.columns[position]
    units = unit_column(table, position)
    unit = column.name if is_unit(column.name) else column.unit
    if not unit and units is not None:
        unit = " or ".join(table.distinct(units))
    by_unit = (kind for kind in _KINDS if fits(unit or "", kind))
    return replace(column, unit=unit, kind=likely_kind(column) or next(by_unit, None))


def _columns(table: Table, given: RatingSettings, request: Request) -> tuple[int, int]:
    """The columns of levels and of flows. Of just two, the levels come first unless headed."""
    numbers = [n for n in table.cells if holds_numbers(table, n)]
    chosen = {}
    for kind, wanted in (("level", given.level), ("flow", given.flow)):
        if wanted is not None:
            chosen[kind] = find_column(table, wanted, request, kind)
        elif len(suited := [n for n in numbers if table.columns[n].kind == kind]) == 1:
            chosen[kind] = suited[0]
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
    for column, numbers, other in ((level, levels, flows), (flow, flows, levels)):
        lost = as_text(table.cells[column])[np.isnan(numbers) & ~np.isnan(other)]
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
    if given.offset is not None:
        return given.offset
    scale = given.interpolation or "".join(
        _SCALE.findall(" ".join(map(" ".join, table.preamble)).lower())[:1]
    )
    offsets = _stated(table.preamble, _OFFSET)
    if not scale and any(offsets):
        fault = f"{table.source} gives a level of zero flow, but no scale between its points."
        raise request.refusal(fault, 'interpolation = "log" (or "linear")')
    if scale != "log":
        return np.nan
    offsets = offsets or [0]
    breakpoints = _stated(table.preamble, "breakpoint")
    if len(offsets) != len(breakpoints) + 1:
        raise InputError(f"{table.source} has no breakpoint between its offsets. Set offset.")
    return np.take(offsets, np.searchsorted(breakpoints, levels[:-1], "right"))
