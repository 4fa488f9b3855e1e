"""Text tables: CSV, TSV and columns set apart by spaces."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from riverlens.files import TEXT
from riverlens.records.conventions import Conventions
from riverlens.records.decimals import is_number
from riverlens.records.formats import large
from riverlens.records.header import (
    OPENING_ROWS,
    Header,
    NoTableError,
    find_header,
    is_data,
    might_be_data,
    spread,
)
from riverlens.records.limits import MOST_CELLS, MOST_COLUMNS, refuse_above
from riverlens.records.request import Request
from riverlens.records.table import Content, Table, parsing
from riverlens.records.times.stamps import CLOCK

_SEPARATORS = ("\t", ";", "|", ",", " ")
# A Campbell logger stamps a day's values with the midnight that ends it, and writes the largest
# number that it can hold for a sensor beyond its range.
_CAMPBELL = Conventions(stamp="end", missing=(7999, 6999))
_OPENING_CHARACTERS = 2_000_000
# Between fields, spaces count except within quotes or before a bracketed unit.
_SPACES = re.compile(r'("[^"\n]*")|(?<![ \t])[ \t]++(?![(\[])')


def recognises(content: Content) -> bool:
    return True


def read(content: Content, request: Request) -> Table:
    settings = request.settings
    is_usual = not (settings.encoding or settings.decimal or settings.time_format)
    if is_usual and content.size >= large.SMALLEST_BYTES and (table := _read_large(content)):
        return table
    return from_text(content.text(settings.encoding), content.source)


def _read_large(content: Content) -> Table | None:
    lines = content.start.decode("utf-8-sig", "replace").split("\n")[:-1][:OPENING_ROWS]
    if not lines or any(re.search("[\ufffd\0]|\r.", line) for line in lines):
        return None
    if (separator := find_separator(lines)) not in ",\t|":
        return None
    try:
        rows, header = _opening(lines, separator, content.source)
    except NoTableError:
        return None
    first = header.first_data_row
    if len(header.names) != len(rows[first]):
        return None
    refuse_above(
        MOST_CELLS, content.size // len(lines[first]) * len(rows[first]), content.source, "cells"
    )
    if (cells := large.read_cells(content, rows[first:], first, separator)) is None:
        return None
    return _table(content.source, header, cells, rows)


def _opening(lines: list[str], separator: str, source: str) -> tuple[list[list[str]], Header]:
    refuse_above(MOST_COLUMNS, max(line.count(separator) for line in lines), source, "columns")
    rows = [split(line, separator) for line in lines]
    return rows, find_header(rows, source)


def _table(source: str, header: Header, cells: pd.DataFrame, rows: list[list[str]]) -> Table:
    table = Table(source, header.columns(cells.shape[1]), cells, preamble=header.preamble)
    return replace(table, conventions=_CAMPBELL) if rows[0][:1] == ["TOA5"] else table


def split(line: str, separator: str) -> list[str]:
    """One line's trimmed cells."""
    if separator == " ":
        line, separator = _tabulate(line), "\t"
    cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def find_separator(lines: Sequence[str]) -> str:
    sample = spread([line[:2000] for line in lines if re.search(r"\d", line)])

    def fitness(separator: str) -> float:
        rows = [split(line, separator) for line in sample]
        score = sum(1 if is_data(row) else 0.1 * might_be_data(row) for row in rows)
        # A space parts the date from the time in any table, so spaces must win clearly.
        return score / 2 if separator == " " else score

    return max(_SEPARATORS, key=fitness)


def from_text(text: str, source: str, lines_before: int = 0) -> Table:
    lines = text[:_OPENING_CHARACTERS].split("\n", OPENING_ROWS)[:OPENING_ROWS]
    separator = find_separator(lines)
    rows, header = _opening(lines, separator, source)
    first = header.first_data_row
    body = text[sum(len(line) + 1 for line in lines[:first]) :]
    width = Counter(len(row) for row in rows[first:] if len(row) > 1).most_common(1)[0][0]
    if spaced := separator == " ":
        if len(header.names) == width - 1 and any(map(CLOCK.fullmatch, rows[first])):
            # One heading stands over both the date and the time.
            body, width = re.sub(r"(?<=\d)[ \t]+(?=\d\d?:\d\d)", "T", body), width - 1
        body, separator = _tabulate(body), "\t"
    named = len(header.names) or width
    first_row = lines_before + first + 1
    line_count = body.count("\n") + (not body.endswith("\n"))
    refuse_above(MOST_CELLS, line_count * width, source, "cells")
    cells, odd = _parse(body, separator, width, source, first_row)
    misaligned: list[int] = []
    if len(cells) + len(odd) < line_count:
        body, misaligned = _without_open_quotes(body, separator, first_row)
        cells, odd = _parse(body, separator, width, source, first_row)

    # A number beyond the last heading, or a field lost between spaces, shifts the whole row.
    misaligned += [
        number
        for number, row in odd.items()
        if any(map(is_number, row[named : named + 1])) or (spaced and len(row) < width)
    ]
    if width > named:
        misaligned += list(cells.index[cells[named].str.fullmatch(r"\s*[-+]?[\d.,]+\s*")])
    last = first_row + len(cells) + len(odd) - 1
    if not text.endswith("\n") and len(odd.get(last, [""] * width)) < width:
        odd[last] = odd[last][:-1]  # The file was read while its last field was being written.
    if odd:
        size = max(width, min(named, max(map(len, odd.values()))))
        fitted = [(row + [""] * size)[:size] for row in odd.values()]
        cells = pd.concat([cells, pd.DataFrame(fitted, list(odd), dtype=TEXT)]).sort_index()
    if spaced:
        header = replace(header, preamble=[[line] for line in lines[:first]])
    table = _table(source, header, cells, rows)
    return replace(table, semicolons=separator == ";", misaligned=tuple(misaligned))


def _tabulate(text: str) -> str:
    if not re.search(r'["(\[#]', text):
        return "\n".join("\t".join(line.split()) for line in text.split("\n"))
    trimmed = re.sub(r"(?m)^[ \t]*(?:#[ \t]+)?|(?<![ \t])[ \t]++$", "", text)
    return _SPACES.sub(lambda match: match[1] or "\t", trimmed)


def _parse(
    body: str, separator: str, width: int, source: str, first_row: int
) -> tuple[pd.DataFrame, dict[int, list[str]]]:
    """The rows of the usual width as text, and the others by their number."""
    odd: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[first_row + row.number - 1] = split(row.text.replace("\n", "\0"), separator)
        return "skip"

    names = [str(position) for position in range(width)]
    with parsing(source, "a table"):
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body.encode(errors="replace")),
            # One thread, because only then does pyarrow know the number of an odd row.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                ignore_empty_lines=False,
                newlines_in_values='"' in body,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    numbers = pd.RangeIndex(first_row, first_row + len(table) + len(odd))
    index = pd.Index(np.delete(numbers, np.array(list(odd)) - first_row)) if odd else numbers
    return table.to_pandas().set_axis(range(width), axis="columns").set_axis(index), odd


def _without_open_quotes(body: str, separator: str, first_row: int) -> tuple[str, list[int]]:
    """A remark may run over lines, but a quote left open swallows readings. Also gives its rows."""
    lines, opened, mended = body.split("\n"), None, []
    for number, line in enumerate(lines):
        if opened is not None and is_data(split(line, separator)):
            lines[opened] = lines[opened].replace('"', "")
            mended.append(first_row + opened)
            opened = None
        if line.count('"') % 2:
            opened = number if opened is None else None
    return "\n".join(lines), mended
