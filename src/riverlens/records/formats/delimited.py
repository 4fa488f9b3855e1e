"""Text tables: CSV, TSV, columns set apart by spaces, and columns of fixed widths."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from statistics import mode

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from riverlens.common.files import TEXT
from riverlens.records.limits import MOST_CELLS, MOST_COLUMNS, refuse_above
from riverlens.records.request import Request, quoted
from riverlens.records.tables.header import (
    NoTableError,
    TableHeader,
    find_header,
    has_slid,
    is_data,
    might_be_data,
    opening_rows,
    spread,
)
from riverlens.records.tables.headings import DATED
from riverlens.records.tables.table import Content, Table, is_number, parsing
from riverlens.records.times.stamps import CLOCK

Separator = str | tuple[int, ...]  # What parts the cells, or their widths.

_SEPARATORS = ("\t", ";", "|", ",", " ")
_OPENING_CHARACTERS = 2_000_000
# Between fields, spaces count except within quotes or before a bracketed unit.
_SPACES = re.compile(r'("[^"\n]*")|(?<![ \t])[ \t]++(?![(\[])')
_QUOTED_ROW = re.compile(r'(?m)^"((?:[^"\n]|"")*+)"[,;\t]*$')


def recognises(content: Content) -> bool:
    return True


def split(line: str, separator: Separator) -> list[str]:
    """One line's trimmed cells."""
    line, delimiter = _delimited(line[:100_000], separator)
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def find_separator(lines: Sequence[str]) -> str:
    sample = spread([line[:2000] for line in lines if re.search(r"\d", line)])

    def fitness(separator: str) -> float:
        rows = [split(line, separator) for line in sample]
        if separator != " ":
            return sum(1 if is_data(row) else 0.1 * might_be_data(row) for row in rows)
        # A space parts the date from the time in any table, so spaces must win clearly.
        return sum(0.5 if is_data(row) else 0.05 for row in rows if might_be_data(row))

    return max(_SEPARATORS, key=fitness)


def read(content: Content, request: Request) -> Table:
    text = content.text
    source = content.source
    layout = request.settings
    if layout.quoted_rows:
        text = _QUOTED_ROW.sub(lambda row: row[1].replace('""', '"'), text)
    lines = text[:_OPENING_CHARACTERS].split("\n")[: opening_rows(layout)]
    separator = layout.widths or layout.separator or find_separator(lines)
    rows = [split(line, separator) for line in lines]
    refuse_above(MOST_COLUMNS, max(map(len, rows)), source, "columns")
    header = _header(lines, rows, separator, source, request)
    first = header.first_data_row
    width = mode([len(row) for row in rows[first:] if len(row) > 1] or [1])
    is_spaced = separator == " "
    if is_spaced and len(header.names) == width - 1 and any(map(CLOCK.fullmatch, rows[first])):
        # One heading stands over both the date and the time.
        text = re.sub(r"(?<=\d)[ \t]+(?=\d\d?:\d\d)", "T", text)
        width -= 1
    if is_spaced or layout.widths:
        header = replace(header, preamble=[[line] for line in lines[:first]])
    line_length = sum(map(len, lines)) // len(lines) + 1
    refuse_above(MOST_CELLS, len(text) // line_length * width, source, "cells")
    text, delimiter = _delimited(text, separator)
    # A long file of plain ASCII is parsed where it lies, since copying it takes a tenth longer.
    is_plain = text is content.text and len(text) == len(content.data) and text.isascii()
    is_plain &= not content.encoding and b"\r" not in content.data
    data = content.data if is_plain else text.encode(errors="replace")
    with parsing(source, "a table"):
        cells, misaligned, short = _cells(data, delimiter, header, width, is_spaced)
    return Table(
        source,
        header.columns(cells.shape[1]),
        cells,
        preamble=header.preamble,
        semicolons=separator == ";",
        misaligned=tuple(misaligned),
        short_rows=() if layout.names else tuple(short),
    )


def _header(
    lines: list[str], rows: list[list[str]], separator: Separator, source: str, request: Request
) -> TableHeader:
    """The header that the rows line up with, or else a refusal with the setting that may help."""
    try:
        header = find_header(rows, source, request.settings)
    except NoTableError:
        dated = list(filter(DATED.search, lines))
        if len(dated) <= max(1, sum(map(bool, lines)) / 3):
            raise
        fault = f"{source} has dated lines, but they do not part into a time and a number."
        raise request.refusal(fault, _advice(dated[-1])) from None
    first = header.first_data_row
    if any(is_data(row) and '"' in "".join(row) for row in header.below):
        fault = f"{source}, row {first} seems to end a first row that has a line break in a cell."
        raise request.refusal(fault, "first_row = ...")
    if not request.settings.names and has_slid(header, rows):
        fault = f"{source}, row {first + 1} has fewer cells than there are headings."
        raise request.refusal(fault, _realigning(header, lines[first:], separator))
    return header


def _advice(line: str) -> str:
    """The setting that may make a row of this line."""
    if _QUOTED_ROW.match(line):
        return "quoted_rows = true"
    marks = re.findall(r'[^\w\s.:/"+-]+', line)
    likely = f"separator = {quoted(mode(marks))}" if marks else "widths = [...]"
    return f"{likely} (or header_row, first_row, marks)"


def _realigning(header: TableHeader, lines: Sequence[str], separator: Separator) -> str:
    """The setting that may put the cells of these lines under their own headings."""
    dated = list(filter(DATED.search, lines))
    if separator == " " and dated and all("  " in line for line in dated):
        filled = {sign.start() for line in dated for sign in re.finditer(r"\S", line)}
        ends = sorted(n + 1 for n in filled if n + 1 not in filled)
        return f"widths = {np.diff([0, *ends]).tolist()} (or names = [...], one for each cell)"
    columns = [column for column in header.columns(len(header.names)) if column.name]
    names = (quoted(f"{c.name} ({c.unit})" if c.unit else c.name) for c in columns)
    is_gapped = len(columns) == len(split(lines[0].rstrip("\t,; "), separator))
    return f"names = [{', '.join(names) if is_gapped else '...'}] (or yours, one for each cell)"


def _delimited(text: str, separator: Separator) -> tuple[str, str]:
    """The text with one character between its cells, and that character."""
    if isinstance(separator, tuple):
        spans = list(pairwise([0, *accumulate(separator[:-1]), None]))
        rows = ("\t".join(line[a:b] for a, b in spans) if line else "" for line in text.split("\n"))
        return "\n".join(rows), "\t"
    if len(separator.encode()) > 1:
        return text.replace(separator, "\t"), "\t"
    if separator != " ":
        return text, separator
    if not re.search(r'["(\[#]', text):
        return "\n".join("\t".join(line.split()) for line in text.split("\n")), "\t"
    trimmed = re.sub(r"(?m)^[ \t]*(?:#[ \t]+)?|(?<![ \t])[ \t]++$", "", text)
    return _SPACES.sub(lambda match: match[1] or "\t", trimmed), "\t"


def _cells(
    data: bytes, delimiter: str, header: TableHeader, width: int, is_spaced: bool
) -> tuple[pd.DataFrame, list[int], list[int]]:
    """The rows below the header by their numbers, the misaligned ones, and the short ones."""
    first = header.first_data_row
    named = len(header.names) or width
    has_quotes = data.count(b"\n", 0, data.rfind(b'"') + 1) >= first
    cells, odd = _parse(data, delimiter, first, width, has_quotes)
    shifted: list[int] = []
    if has_quotes and first + len(cells) + len(odd) <= data.count(b"\n", 0, -1):
        text, shifted = _without_open_quotes(data.decode(), delimiter, first)
        cells, odd = _parse(text.encode(), delimiter, first, width, has_quotes)
    # A number beyond the last heading, or a field lost between spaces, shifts the whole row.
    shifted += [
        number
        for number, row in odd.items()
        if any(map(is_number, row[named : named + 1])) or (is_spaced and len(row) < width)
    ]
    if width > named:
        shifted += list(cells.index[cells[named].str.fullmatch(r"\s*[-+]?[\d.,]+\s*")])
    needed = min(width, header.needed_width or width)
    short = {number for number, row in odd.items() if len(row) < needed}
    last = first + len(cells) + len(odd)
    if not data.endswith(b"\n") and last in odd and len(odd[last]) < width:
        odd[last] = odd[last][:-1]  # The file was read while its last field was being written.
        short.discard(last)
    if odd:
        size = max(width, min(named, max(map(len, odd.values()))))
        fitted = [(row + [""] * size)[:size] for row in odd.values()]
        cells = pd.concat([cells, pd.DataFrame(fitted, list(odd), dtype=TEXT)]).sort_index()
    return cells, shifted, sorted(short)


def _parse(
    data: bytes, delimiter: str, first: int, width: int, has_quotes: bool
) -> tuple[pd.DataFrame, dict[int, list[str]]]:
    """From line `first` on, the rows of the usual width as text, and the others by their number."""
    odd: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number] = split(row.text.replace("\n", "\0"), delimiter)
        return "skip"

    names = [str(position) for position in range(width)]
    table = pyarrow.csv.read_csv(
        pa.py_buffer(data),
        # One thread, because only then does pyarrow know the number of an odd row.
        pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=first, use_threads=False, block_size=1 << 24
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            ignore_empty_lines=False,
            newlines_in_values=has_quotes,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    numbers = pd.RangeIndex(first + 1, first + 1 + len(table) + len(odd))
    index = numbers.drop(list(odd)) if odd else numbers
    return table.to_pandas().set_axis(range(width), axis="columns").set_axis(index), odd


def _without_open_quotes(text: str, delimiter: str, first: int) -> tuple[str, list[int]]:
    """A remark may run over lines, but a quote left open swallows readings. Also gives its rows."""
    lines = text.split("\n")
    opened = None
    mended = []
    for number, line in enumerate(lines[first:], first):
        if opened is not None and is_data(split(line, delimiter)):
            lines[opened] = lines[opened].replace('"', "")
            mended.append(opened + 1)
            opened = None
        if line.count('"') % 2:
            opened = number if opened is None else None
    return "\n".join(lines), mended
