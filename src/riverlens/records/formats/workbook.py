"""Spreadsheets: xlsx, xls, xlsb and ods. Formulas give their saved values and are never run."""

import datetime as dt
import io
import itertools
import re
import zipfile

import pandas as pd

from riverlens.common.files import TEXT
from riverlens.errors import InputError, suggest
from riverlens.records.formats.sources import is_zip, is_zipped_workbook, refuse_large_archive
from riverlens.records.limits import MOST_SHEET_CELLS, refuse_above
from riverlens.records.request import Request, quoted
from riverlens.records.tables.header import NoTableError, find_header, opening_rows
from riverlens.records.tables.headings import names_time
from riverlens.records.tables.table import Content, Table, parsing
from riverlens.records.times.stamps import looks_like_time
from riverlens.study.series import LayoutSettings


def recognises(content: Content) -> bool:
    return content.data.startswith(b"\xd0\xcf\x11\xe0") or is_zipped_workbook(content)


def read(content: Content, request: Request) -> Table:
    from python_calamine import CalamineWorkbook

    with parsing(content.source, "a workbook"):
        if is_zip(content):
            _refuse_large_sheets(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content.data))
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in _wanted_sheets(book.sheet_names, content.source, request)
        }
    tables = {}
    for name, rows in sheets.items():
        try:
            tables[name] = _table(rows, f"{content.source}, sheet {quoted(name)}", request.settings)
        except NoTableError:
            continue
    if not tables:
        raise NoTableError(content.source)
    records = [name for name, table in tables.items() if _is_record(table)] or list(tables)
    if len(records) > 1:
        fault = f"{content.source} has tables on sheets {', '.join(map(quoted, records))}."
        raise request.refusal(fault, f"sheet = {quoted(records[0])} (or another)")
    return tables[records[0]]


def _is_record(table: Table) -> bool:
    """A sheet of notes or of stations may hold a date or some numbers, but no column of times."""
    opening = table.cells.iloc[:20].to_numpy()
    dated_rows = sum(any(map(looks_like_time, row)) for row in opening)
    return dated_rows > len(opening) / 2 > 1 or (
        len(opening) > 1 and any(map(names_time, table.names))
    )


def _wanted_sheets(names: list[str], source: str, request: Request) -> list[str]:
    if (sheet := request.settings.sheet) is None:
        return names
    if same := [name for name in names if name.strip().lower() == str(sheet).strip().lower()]:
        return same[:1]
    if isinstance(sheet, int) and 1 <= sheet <= len(names):
        return [names[sheet - 1]]
    raise InputError(f"{source} has no sheet {quoted(sheet)}. {suggest(str(sheet), names)}")


def _refuse_large_sheets(content: Content) -> None:
    """calamine holds a sheet as a full rectangle, so one far-off cell would exhaust memory."""
    with zipfile.ZipFile(io.BytesIO(content.data)) as archive:
        refuse_large_archive(archive.infolist(), content.source)
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                filled = re.findall(rb'c r="([A-Z]+)(\d+)"[^>/]*>', archive.read(name))
                letters = max({cell[0] for cell in filled}, key=lambda c: (len(c), c), default=b"")
                width = sum((letter - 64) * 26**n for n, letter in enumerate(letters[::-1]))
                height = max((int(cell[1]) for cell in filled), default=0)
                refuse_above(MOST_SHEET_CELLS, width * height, content.source, "cells on a sheet")


def _table(values: list[list], source: str, layout: LayoutSettings) -> Table:
    rows = [[_spell(value) for value in row] for row in values]
    header = find_header(rows[: opening_rows(layout)], source, layout)
    first = header.first_data_row
    _refuse_half_swapped_dates(values[first:], first, source)
    cells = pd.DataFrame(rows[first:], pd.RangeIndex(first + 1, len(rows) + 1), dtype=TEXT)
    return Table(source, header.columns(cells.shape[1]), cells, preamble=header.preamble)


def _refuse_half_swapped_dates(rows: list[list], skipped: int, source: str) -> None:
    """A spreadsheet that expects the other order swaps days up to 12, and leaves the rest text."""
    for cells in itertools.islice(zip(*rows, strict=False), 10):
        days = [cell.day for cell in cells if isinstance(cell, dt.date)]
        if days and max(days) <= 12:
            for row, cell in enumerate(cells, skipped + 1):
                text = isinstance(cell, str) and re.match(r"\s*(\d\d?)[-/.](\d\d?)[-/.]\d\d", cell)
                if text and max(map(int, text.groups())) > 12:
                    raise InputError(
                        f"{source}, row {row}: {quoted(cell)} is text among dates whose day is "
                        "never above 12, so the spreadsheet has swapped days and months. Use the "
                        "original file, or import it again with the right order of dates."
                    )


def _spell(value: object) -> str:
    """A cell as text, so that typed cells and cells stored as text take one path."""
    if isinstance(value, float):
        # A trailing zero keeps 1.234 from being mistaken for a thousand and more.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value)).removesuffix(".0")
    if isinstance(value, dt.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value).strip()
