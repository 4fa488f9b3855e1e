"""Find the table among a file's first rows: where its data begin, and its columns' names."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from statistics import mode
from typing import TypeVar

from riverlens.errors import InputError
from riverlens.records.tables.headings import REMARK, names_time, plain, split_unit, unit_in_words
from riverlens.records.tables.table import Column, is_number
from riverlens.records.times.stamps import looks_like_time
from riverlens.records.units import is_unit
from riverlens.study.series import LayoutSettings

OPENING_ROWS = 1000
_MOST_HEADER_ROWS = 8
_MOST_DATED_NOTES = 40

Row = Sequence[str]
Item = TypeVar("Item")


class NoTableError(InputError):
    def __init__(self, source: str) -> None:
        super().__init__(
            f"{source} has no rows with a time and a number among its first {OPENING_ROWS:,}. "
            "Check that it is the right file, and that the export finished, or set its separator "
            "and first_row."
        )


@dataclass(frozen=True)
class TableHeader:
    first_data_row: int  # Counted from 0.
    names: Row
    below: Sequence[Row]
    above: Sequence[Row]
    preamble: Sequence[Row] = ()

    @property
    def needed_width(self) -> int:
        """The cells that a row must have. It may leave out flags and remarks at its end."""
        return _filled_width(["" if REMARK.fullmatch(plain(name)) else name for name in self.names])

    def columns(self, width: int) -> tuple[Column, ...]:
        return tuple(self._column(position) for position in range(width))

    def _column(self, position: int) -> Column:
        def cells(rows: Sequence[Row]) -> list[str]:
            return [row[position] for row in rows if position < len(row) and row[position]]

        name = "".join(cells([self.names]))
        below = cells(self.below)
        above = cells(self.above)
        units = [cell.strip("()[] ") for cell in below]
        if len(name) > 1 and is_unit(name):  # A lone letter is more often a gauge's name.
            units.append(name)
        unit = split_unit(name)[1] or next(filter(None, map(_as_unit, units)), None)
        name = name or "".join(below[:1])
        return Column(name, (*above, *below, *(f"{group} {name}" for group in above)), unit=unit)


def _as_unit(cell: str) -> str | None:
    return cell if is_unit(cell) else unit_in_words(f"({cell})") if len(cell) < 25 else None


def spread(items: Sequence[Item], count: int = 40) -> Sequence[Item]:
    """An even sample, so that neither a long preamble nor a long footer decides anything."""
    return items[:: len(items) // count + 1]


def is_data(row: Row) -> bool:
    return len(row) > 1 and (any(map(looks_like_time, row)) or sum(map(is_number, row)) > 1)


def might_be_data(row: Row) -> bool:
    """A number, beside what may be a time that only time_format can explain."""
    return any(map(is_number, row)) and sum(any(map(str.isdigit, cell)) for cell in row) > 1


def opening_rows(layout: LayoutSettings) -> int:
    """How many of a file's rows are searched for its header."""
    return OPENING_ROWS + (layout.first_row or layout.header_row or 0)


def find_header(rows: Sequence[Row], source: str, layout: LayoutSettings) -> TableHeader:
    """The header of the table in these trimmed rows, as far as the study leaves it open."""
    at = layout.header_row or 0
    first = layout.first_row - 1 if layout.first_row else at + _first_data_row(rows[at:], source)
    if not any(map(any, rows[first:])):
        raise NoTableError(source)
    if at:
        header = TableHeader(first, rows[at - 1], rows[at:first], (), rows[: at - 1])
    elif layout.header_row is None:
        header = _header_above(rows, first)
    else:
        header = TableHeader(first, (), (), (), rows[:first])
    return TableHeader(first, layout.names, (), (), header.preamble) if layout.names else header


def has_slid(header: TableHeader, rows: Sequence[Row]) -> bool:
    """Whether the rows end before the headings do, so that cells may be under the wrong ones."""
    first, *others = rows[header.first_data_row :]
    # A row of totals, or the headings on a new page, may be whole where no reading's row is.
    body = [first, *(row for row in others if not re.fullmatch(r"\D*[^\W\d]\D*", "".join(row[:1])))]
    body = body if len(body) > 1 else [first, *others]
    named = header.names[: _filled_width(header.names)]
    unfilled = len(named) - max(map(_filled_width, body))
    is_short = not all(REMARK.fullmatch(plain(name)) for name in named[max(map(len, body)) :])
    return is_short or 0 < unfilled == named[1:].count("")


def _header_above(rows: Sequence[Row], first: int) -> TableHeader:
    """The row that most looks like headings, with those of units and groups around it."""
    block = _block_above(rows[:first])
    width = max(map(_filled_width, rows[first : first + 20]))
    candidates = [
        n
        for n, row in enumerate(block)
        if (sum(map(bool, row)) > 1 or len(row) >= width) and not _states_a_fact(row)
    ]
    if candidates:
        best = max(candidates, key=lambda n: (_names_a_time(block[n]), _name_count(block[n]), n))
        if _names_a_time(block[best]) or not (_is_label(block[-1]) or _states_a_fact(block[-1])):
            preamble = [row for row in rows[:first] if row is not block[best]]
            return TableHeader(first, block[best], block[best + 1 :], block[:best], preamble)
    return TableHeader(first, (), (), block[-1:], rows[:first])


def _block_above(rows: Sequence[Row]) -> list[Row]:
    """The last rows, up to a title or a blank line. Units may fill one cell below the headings."""
    block: list[Row] = []
    for row in reversed(rows):
        if sum(map(bool, row)) < 2 and any(_name_count(other) > 1 for other in block):
            break
        if any(row) and len(block) < _MOST_HEADER_ROWS:
            block.insert(0, row)
    return block


def _names_a_time(cells: Iterable[str]) -> bool:
    return any(map(names_time, cells))


def _states_a_fact(row: Row) -> bool:
    """Whether a row is like "Unit:; m" or "data, last, 2020-01-12", and so no row of headings."""
    is_pair = row[0].endswith(":") and not all(cell.endswith(":") for cell in row if cell)
    is_headed = any(names_time(cell) for cell in row if cell != "data")  # Italian, but English too.
    return (is_pair or 0 < sum(map(looks_like_time, row)) < 3) and not is_headed


def _is_label(row: Row) -> bool:
    """Whether a row is like "Werte:" or "[Data]"."""
    return sum(map(bool, row)) == 1 and bool(re.fullmatch(r"\D+:|\[\D+\]", row[0]))


def _filled_width(row: Row) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def _name_count(row: Row) -> int:
    return len({cell for cell in row if cell.strip("-=") and not is_unit(cell.strip("()[] "))})


def _first_data_row(rows: Sequence[Row], source: str) -> int:
    """The place of the first row of readings. They have their times in one `anchor` column."""
    filled = spread(list(filter(any, rows)))
    certain = list(filter(is_data, filled))
    if not (sample := certain or list(filter(might_be_data, filled))):
        raise NoTableError(source)
    spelt = sum(any(map(looks_like_time, row)) for row in sample) > len(sample) / 2
    marks: Callable[[str], bool] = looks_like_time if spelt else is_number
    marked = [list(map(marks, row)) for row in reversed(sample)]
    anchor = mode(row.index(True) for row in marked if any(row))

    def is_anchored(row: Row) -> bool:
        return len(row) > max(anchor, 1) and marks(row[anchor])

    # A line like "Exported, 2024-01-31" has a time but no number.
    first = 0
    for number, row in enumerate(rows):
        if is_anchored(row):
            first = number
            if sum(map(is_number, row)) > (1 if certain and not spelt else 0):
                break
    for number in reversed(range(first)):
        if is_anchored(rows[number]):
            first = number
        elif any(rows[number]):
            break
    dated = (n for n in range(first, len(rows)) if is_anchored(rows[n]))
    return _past_dated_notes(rows, list(islice(dated, 2 * _MOST_DATED_NOTES)) or [first], anchor)


def _past_dated_notes(rows: Sequence[Row], dated: list[int], anchor: int) -> int:
    """The first of the dated rows that is no entry in a header, such as a gauge's history.

    Such entries are few, and words part them from readings that are laid out in another way.
    """

    def shape(row: Row) -> tuple[bool, int]:
        return ":" in "".join(row[anchor : anchor + 2]), _filled_width(row)

    first = dated[0]
    above = set(next(filter(any, reversed(rows[:first])), ())) - {""}
    for count, (before, after) in enumerate(pairwise(dated[: _MOST_DATED_NOTES + 1]), 1):
        between = list(filter(any, rows[before + 1 : after]))
        if (
            not between
            or count > len(dated) / 2 + 1
            or any(above and above <= set(r) for r in between)
        ):
            continue
        is_timed = any(map(_names_a_time, between[-3:]))
        differs = shape(rows[before]) != shape(rows[after])
        if _names_a_time(above):  # Only a new table may follow what is headed like one.
            starts = is_timed or (
                _is_label(between[-1]) and above != set(rows[0]) - {""} and differs
            )
        else:
            is_apart = len(between) < after - before - 1 and _name_count(between[-1]) > 1
            starts = is_timed or _is_label(between[-1]) or ((differs or is_apart) and bool(above))
        first = after if starts else first
    return first
