"""One module for each format, with `recognises(content)` and `read(content, request) -> Table`."""

import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from riverlens.errors import InputError, suggest
from riverlens.records.formats import nwp, published, wide
from riverlens.records.formats.sources import load, unpacked
from riverlens.records.request import Request
from riverlens.records.tables import declarations
from riverlens.records.tables.table import Content, Table, as_text

# Each format's name in a study, and its module. The first that recognises a file reads it.
_BINARY = {"excel": "workbook", "parquet": "parquet", "netcdf": "netcdf"}
FORMATS = _BINARY | {
    "fews": "fews",
    "json": "nested",
    "xml": "nested",
    "zrxp": "zrxp",
    "dwd": "dwd",
    "usgs": "usgs",
    **dict.fromkeys(("csv", "ghcn", "grdc", "camels-us"), "delimited"),
}


def read_table(path: Path, request: Request) -> Table:
    """The table in a file, whichever format it has."""
    return parse_table(load(path), request)


def parse_table(content: Content, request: Request) -> Table:
    content = unpacked(content, request)
    if (wanted := request.settings.format) and wanted not in FORMATS:
        raise InputError(
            f'[series.{request.name}] format: "{wanted}" is unknown. {suggest(wanted, FORMATS)}'
        )
    if request.settings.issue_column is not None and nwp.recognises(content):
        return nwp.read(content, request)
    modules = {name: import_module(f"{__name__}.{module}") for name, module in FORMATS.items()}
    name = wanted or next(name for name in modules if modules[name].recognises(content))
    publishers = published.candidates("" if name in _BINARY else content.head, wanted)
    table = modules[name].read(content, published.with_layout(request, publishers))
    if marks := request.settings.marks:
        table = _without_marks(table, marks)
    return declarations.describe(published.describe(wide.stack(table, request), publishers))


def _without_marks(table: Table, marks: tuple[str, ...]) -> Table:
    signs = f"(?:{'|'.join(map(re.escape, marks))}| )*"
    marked = rf"^{signs}([-+]?[\d.,](?:[ ']?[\d.,])*){signs}$"
    cells = table.cells.apply(lambda cells: as_text(cells).str.replace(marked, r"\1", regex=True))
    return replace(table, cells=cells)
