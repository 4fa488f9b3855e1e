"""One module for each format, with `recognises(content)` and `read(content, request) -> Table`."""

from importlib import import_module
from pathlib import Path

from riverlens.errors import InputError, suggest
from riverlens.records import declarations
from riverlens.records.formats import nwp, published, wide
from riverlens.records.request import Request
from riverlens.records.sources import load, unpacked
from riverlens.records.table import Content, Table

# Each format's name in a study, and its module. The first that recognises a file reads it.
FORMATS = {
    "excel": "workbook",
    "parquet": "parquet",
    "netcdf": "netcdf",
    "fews": "fews",
    "json": "nested",
    "xml": "nested",
    "zrxp": "zrxp",
    "ghcn": "ghcn",
    "grdc": "grdc",
    "dwd": "dwd",
    "usgs": "usgs",
    "camels-us": "camels_us",
    "csv": "delimited",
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
    modules = (import_module(f"{__name__}.{FORMATS[n]}") for n in ([wanted] if wanted else FORMATS))
    module = next(module for module in modules if wanted or module.recognises(content))
    return declarations.describe(
        published.describe(wide.stack(module.read(content, request), request))
    )
