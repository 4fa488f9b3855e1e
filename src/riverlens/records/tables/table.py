"""What every format gives: cells under headings, and those cells as text or as exact numbers."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from riverlens.common.files import TEXT, decode
from riverlens.errors import InputError
from riverlens.records.bundle import RowError
from riverlens.records.conventions import Conventions
from riverlens.records.request import Request, quoted
from riverlens.study import Kind

_HEAD_CHARACTERS = 50_000
_CELLS_TO_TRY = 100
BLANKS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "---", ".", "missing")

Cells = TypeVar("Cells", np.ndarray, pd.Series)
_OTHER_GROUPING = " '\u2019"


@dataclass(frozen=True)
class Content:
    """The bytes of a file, of an answer, or of one member of an archive."""

    source: str
    data: bytes
    encoding: str | None = None

    @cached_property
    def text(self) -> str:
        """The content as text, with one kind of line end."""
        text = decode(self.data, self.source, self.encoding)
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    @cached_property
    def head(self) -> str:
        """The start of the text, to recognise its format by."""
        return self.text[:_HEAD_CHARACTERS]


@dataclass(frozen=True)
class Column(Conventions):
    """A heading, and what the file declares about the values below it."""

    name: str
    aliases: tuple[str, ...] = ()
    kind: Kind | None = None  # Set only where the format says so; its unit is then certain too.
    remark: str | None = None  # About its times, for those who have set no stamp or day_start.
    caution: str | None = None  # A warning for whoever reads it.
    may_run: bool = False  # ERA5's tp, which is a running total in some products.

    def joined(self, other: "Column") -> Self:
        """This column, with what `other` knows and it does not."""
        kind, remark = self.kind or other.kind, self.remark or other.remark
        aliases = (*self.aliases, *(a for a in other.aliases if a not in self.aliases))
        return replace(self.over(other), aliases=aliases, kind=kind, remark=remark)


@dataclass(frozen=True, eq=False)
class Table:
    """`cells` has a column for each of `columns`, by position, and the file's row numbers."""

    source: str
    columns: tuple[Column, ...]
    cells: pd.DataFrame
    time_columns: tuple[int, ...] = ()
    conventions: Conventions = field(default_factory=Conventions)  # Those of all its columns.
    # Where the format settles them, the columns of readings, of stations' ids, and of flags.
    values: tuple[int, ...] = ()
    keys: tuple[int, ...] = ()
    flags: tuple[int, ...] = ()
    # Columns whose cells tell about their row's value, such as a parameter's code.
    row_facts: tuple[tuple[int, Callable[[str], Column]], ...] = ()
    preamble: Sequence[Sequence[str]] = ()  # The rows above the readings, but for the headings.
    notes: tuple[str, ...] = ()  # Cautions about the whole file.
    is_stacked: bool = False  # Whether the file has a column for each day or hour.
    as_written: "Table | None" = None  # Before stacking, if its columns may as well be gauges.
    semicolons: bool = False
    misaligned: tuple[int, ...] = ()  # Rows whose cells may lie under the wrong headings.
    short_rows: tuple[int, ...] = ()  # Rows that lack a cell, and do not show which.
    bad_flags: Sequence[str] = ()
    doubtful_flags: Sequence[str] = ()
    worst_flag: int | None = None  # The highest code of a reading that may be used.
    year_start: int | None = None  # The month in which its column of years turns.
    depends_on: tuple[str, ...] = ()  # Settings that shaped it, beside those for opening any file.
    # Work that all of a file's series share, by the settings that it depends on.
    shared: dict[object, Any] = field(default_factory=dict, init=False)

    @classmethod
    def from_frame(
        cls, source: str, frame: pd.DataFrame, rows: pd.Index | None = None, **facts: Any
    ) -> Self:
        """A table from columns that already have names and types. `rows` are the file's numbers."""
        columns = tuple(Column(str(name)) for name in frame.columns)
        cells = frame.set_axis(range(len(columns)), axis="columns")
        rows = pd.RangeIndex(1, len(frame) + 1) if rows is None else rows
        return cls(source, columns, cells.set_axis(rows), **facts)

    @cached_property
    def every_row(self) -> np.ndarray:
        return np.arange(len(self.cells), dtype=np.int32)

    @cached_property
    def row_numbers(self) -> np.ndarray:
        index = self.cells.index
        return (
            self.every_row + index.start if isinstance(index, pd.RangeIndex) else index.to_numpy()
        )

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def declared(self, column: int, positions: np.ndarray | None = None) -> Column:
        """A column with its own conventions, then those of these rows, then the table's."""
        heading = self.columns[column]
        if positions is not None and column in (self.values or [column]):
            for n, describe in self.row_facts:
                heading = heading.joined(describe("/".join(self.distinct(n, positions)[:3])))
        return heading.over(self.conventions)

    def distinct(self, column: int, positions: np.ndarray | None = None) -> list[str]:
        """The different things that a column holds, in these rows or in all."""
        cells = self.cells[column] if positions is None else at(self.cells[column], positions)
        return [text for text in as_text(pd.Series(cells.unique())).unique() if text]

    def place(self, column: int, row: int | None = None) -> str:
        """Where a cell is, for a message."""
        name = self.columns[column].name
        heading = f'column "{name[:60]}"' if name else f"column {column + 1}"
        return f"{self.source}, {heading}" + ("" if row is None else f", row {row}")

    def label(self, column: int) -> str:
        """How a study names a column: by its quoted heading, or else by its number."""
        return quoted(self.names[column]) if self.names[column] else str(column + 1)

    def is_shifted(self, column: int, positions: np.ndarray) -> np.ndarray:
        """In which of these rows the column may hold another's cell."""
        rows = at(self.row_numbers, positions)
        is_short = np.isin(rows, self.short_rows)
        is_short[is_short] = self.is_filled(column, positions[is_short])
        return is_short | np.isin(rows, self.misaligned)

    def is_filled(self, column: int, positions: np.ndarray) -> np.ndarray:
        """Which of these rows have something in the column."""
        cells = self.cells[column].iloc[positions if len(positions) else slice(0)]
        if cells.dtype.kind in "fiub":
            return cells.notna().to_numpy()
        return ~as_text(cells).str.lower().isin(BLANKS).to_numpy()

    def sample(self, column: int, count: int = 40) -> list[str]:
        """Some of a column's first cells that are not blank."""
        if (key := ("sample", column, count)) not in self.shared:
            for rows in (2 * count, len(self.cells)):
                text = as_text(self.cells[column].iloc[:rows])
                if len(filled := text[text != ""]) >= count:
                    break
            self.shared[key] = filled.iloc[:count].tolist()
        return self.shared[key]


class ForecastFields(Table):
    """A weather model's grids, as cells of `issued, member, valid, start, value`.

    A value's `start` is NaN where the file does not state it.
    """

    @property
    def rows(self) -> pd.DataFrame:
        """The cells under those names, with all times in seconds."""
        rows = self.cells.set_axis(["issued", "member", "valid", "start", "value"], axis="columns")
        return rows.assign(valid=rows.valid.astype("M8[s]").astype(np.int64))


def at(column: Cells, positions: np.ndarray) -> Cells:
    """The entries at positions that run one way. Taking every row costs nothing."""
    if len(positions) == len(column) and not positions[:1].any():
        return column
    return column.take(positions)


def as_text(cells: pd.Series) -> pd.Series:
    """Cells as trimmed text, with "" for the empty ones."""
    if cells.dtype.kind == "f":  # So that the id or the flag 2.0 is "2".
        cells = pd.Series(pa.array(cells).cast(pa.string()), index=cells.index, dtype=TEXT)
    return cells.astype(TEXT).fillna("").str.strip(' \t"\xa0\0\x1a')


def cast(cells: pd.Series, kind: pa.DataType) -> np.ndarray | None:
    """Cells of text as numbers or times, if all are spelt as Arrow spells them. It is fast."""
    opening = as_text(cells.iloc[:_CELLS_TO_TRY]).replace("", None)
    with suppress(pa.ArrowInvalid):
        pa.array(opening).cast(kind)  # Arrow would go through all cells before it failed.
        is_trimmed = opening.equals(cells.iloc[:_CELLS_TO_TRY])
        text = pa.array(cells if is_trimmed else as_text(cells).replace("", None))
        # Arrow's own array would be read-only, and so be copied once more.
        return np.concatenate(pa.chunked_array(text).cast(kind).chunks or [text.cast(kind)])
    return None


@contextmanager
def parsing(source: str, format_name: str) -> Iterator[None]:
    """Turn a library's failure on a damaged file, whichever type it has, into one message."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a Rust library is no Exception.
        reason = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(
            f"{source} cannot be read as {format_name}: {reason}. Download or save it again."
        ) from None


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
