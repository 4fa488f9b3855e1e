"""Find the table among a file's first rows: where its data begin, and its columns' names."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from riverlens.errors import InputError
from riverlens.records.decimals import is_number
from riverlens.records.headings import names_time, split_unit
from riverlens.records.table import Column
from riverlens.records.times.stamps import looks_like_time
from riverlens.records.units import is_unit

OPENING_ROWS = 1000
_MOST_HEADER_ROWS = 8

Row = Sequence[str]
Item = TypeVar("Item")


class NoTableError(InputError):
    def __init__(self, source: str) -> None:
        super().__init__(
            f"{source} has no rows with a time and a number among its first {OPENING_ROWS:,}. "
            "Check that it is the right file, and that the export finished."
        )


@dataclass(frozen=True)
class Header:
    first_data_row: int  # Counted from 0.
    names: Row
    below: Sequence[Row]
    above: Sequence[Row]

    def columns(self, width: int) -> tuple[Column, ...]:
        return tuple(self._column(position) for position in range(width))

    def _column(self, position: int) -> Column:
        def cells(rows: Sequence[Row]) -> list[str]:
            return [row[position] for row in rows if position < len(row) and row[position]]

        name, below, above = "".join(cells([self.names])), cells(self.below), cells(self.above)
        units = (cell.strip("()[] ") for cell in below)
        unit = split_unit(name)[1] or next(filter(is_unit, units), None)
        name = name or "".join(below[:1])
        return Column(name, (*above, *below, *(f"{group} {name}" for group in above)), unit=unit)


def spread(items: Sequence[Item], count: int = 40) -> Sequence[Item]:
    """An even sample, so that neither a long preamble nor a long footer decides anything."""
    return items[:: len(items) // count + 1]


def is_data(row: Row) -> bool:
    return len(row) > 1 and (any(map(looks_like_time, row)) or sum(map(is_number, row)) > 1)


def might_be_data(row: Row) -> bool:
    """A number, beside what may be a time that only time_format can explain."""
    return any(map(is_number, row)) and sum(any(map(str.isdigit, cell)) for cell in row) > 1


def find_header(rows: Sequence[Row], source: str) -> Header:
    """The header of the table in these trimmed rows."""
    first = _first_data_row(rows, source)
    block: list[Row] = []
    for row in reversed(rows[:first]):
        # A title or a blank line ends the header. Units may fill a single cell below it.
        if sum(map(bool, row)) < 2 and any(_name_count(other) > 1 for other in block):
            break
        if any(row) and len(block) < _MOST_HEADER_ROWS:
            block.insert(0, row)
    width = max(map(_filled_width, rows[first : first + 20]))
    candidates = [n for n, row in enumerate(block) if sum(map(bool, row)) > 1 or len(row) >= width]
    if not candidates:
        return Header(first, (), (), ())
    best = max(candidates, key=lambda n: (any(map(names_time, block[n])), _name_count(block[n]), n))
    return Header(first, block[best], block[best + 1 :], block[:best])


def _filled_width(row: Row) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def _name_count(row: Row) -> int:
    return len({cell for cell in row if cell.strip("-=") and not is_unit(cell.strip("()[] "))})


def _first_data_row(rows: Sequence[Row], source: str) -> int:
    filled = spread([row for row in rows if any(row)])
    certain = list(filter(is_data, filled))
    if not (sample := certain or list(filter(might_be_data, filled))):
        raise NoTableError(source)
    spelt = sum(any(map(looks_like_time, row)) for row in sample) > len(sample) / 2
    marks: Callable[[str], bool] = looks_like_time if spelt else is_number
    firsts = (next((n for n, cell in enumerate(row) if marks(cell)), None) for row in sample[::-1])
    anchor = Counter(n for n in firsts if n is not None).most_common(1)[0][0]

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
    return first
