"""Cells to numbers, exactly, whichever decimal mark they have."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from riverlens.common.files import TEXT
from riverlens.records.bundle import RowError
from riverlens.records.request import Request
from riverlens.records.table import BLANKS, Table, as_text, at, cast

_OTHER_GROUPING = " '\u2019"


def _number(mark: str, group: str) -> str:
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{group}{_OTHER_GROUPING}][0-9]{{3}})+|[0-9]+)"
    return rf"[-+]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"


_WITH_POINT, _WITH_COMMA = _number(".", ","), _number(",", ".")
_PLAIN_DECIMAL = re.compile(r"-?\d+([.,])(?:\d\d?|\d{4,})")
_NUMBER = re.compile(f"{_WITH_POINT}|{_WITH_COMMA}")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def column_numbers(
    table: Table, column: int, positions: np.ndarray, request: Request
) -> tuple[np.ndarray, np.ndarray]:
    """The values in some rows of a column, and which of their cells hold words."""
    cells = at(table.cells[column], positions)
    mark: str | None = request.settings.decimal
    no_words = np.zeros(len(cells), bool)
    if cells.dtype == np.float32:  # Through text, so that 0.1 does not become 0.10000000149.
        cells = as_text(cells)
    if cells.dtype.kind in "fiub":
        return np.asarray(cells.astype(float).array), no_words
    has_points = mark == "." or not (mark or table.semicolons)
    if has_points and (values := cast(cells, pa.float64())) is not None:
        return values, no_words
    text = as_text(cells)
    which, distinct = pd.factorize(text)
    spellings = pd.Series(distinct, dtype=TEXT)
    if not pc.all(pc.string_is_ascii(pa.array(spellings)), min_count=0).as_py():
        spellings = spellings.str.normalize("NFKC").str.replace("\u2212", "-")
    by_point = _read_as(spellings, _WITH_POINT, ".")
    by_comma = _read_as(spellings, _WITH_COMMA, ",")
    values = np.where(np.isnan(by_point), by_comma, by_point)
    ambiguous = (by_point < by_comma) | (by_point > by_comma)
    if ambiguous.any():
        neighbours = (cell for other in table.cells.columns[:50] for cell in table.sample(other))
        mark = mark or _evident_mark(by_point, by_comma, ambiguous, table.semicolons, neighbours)
        if mark is None:
            first = int(np.argmax(ambiguous[which]))
            row, cell = text.index[first], text.iloc[first]
            advice = request.add('decimal = "," (or ".")')
            fault = f"{table.place(column, row)}: {cell} may have decimals or thousands."
            raise RowError(f"{fault} {advice}", row)
        values[ambiguous] = (by_point if mark == "." else by_comma)[ambiguous]
    words = np.isnan(values) & ~spellings.str.lower().isin(BLANKS).to_numpy()
    return values[which], words[which]


def _evident_mark(
    by_point: np.ndarray,
    by_comma: np.ndarray,
    ambiguous: np.ndarray,
    semicolons: bool,
    neighbours: Iterable[str],
) -> str | None:
    """The mark that settles cells like "1,234", if the other cells leave no doubt."""
    points = np.sum(~np.isnan(by_point) & np.isnan(by_comma))
    commas = np.sum(np.isnan(by_point) & ~np.isnan(by_comma))
    has_hundreds = (np.abs(np.fmax(by_point, by_comma)[~ambiguous]) >= 100).any()
    point_is_smaller = np.abs(by_point[ambiguous]) < np.abs(by_comma[ambiguous])
    if points != commas:
        makes_thousands = ~point_is_smaller if points > commas else point_is_smaller
        if makes_thousands.any() and not has_hundreds:
            return None
        return "." if points > commas else ","
    marks = {found[1] for cell in neighbours if (found := _PLAIN_DECIMAL.fullmatch(cell))}
    if marks == {","} and point_is_smaller.any():
        return None  # 3.392 beside 0,2: thousands, or a column pasted from elsewhere.
    if point_is_smaller.all():
        return None if semicolons and has_hundreds else "."
    return "," if semicolons and not has_hundreds and not point_is_smaller.any() else None


def _read_as(spellings: pd.Series, pattern: str, mark: str) -> np.ndarray:
    numbers = spellings.where(spellings.str.fullmatch(pattern))
    digits = numbers.str.replace(rf"^\+|[^-+0-9eE{mark}]", "", regex=True)
    return digits.str.replace(",", ".").astype(float).to_numpy()
