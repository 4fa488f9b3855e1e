"""Tab-delimited RDB files of the US Geological Survey, daily or instantaneous."""

import re

import pandas as pd

from riverlens.errors import InputError
from riverlens.records.conventions import PUBLISHERS
from riverlens.records.formats import delimited
from riverlens.records.request import Request
from riverlens.records.tables.header import NoTableError
from riverlens.records.tables.table import Content, Table, as_text
from riverlens.records.times.zone_names import HOURS, fixed_zone


def recognises(content: Content) -> bool:
    return re.search(r"(?m)^agency_cd\tsite_no\t", content.head) is not None


def read(content: Content, request: Request) -> Table:
    text = re.sub(r"(?m)^(?:#.*|\d+s\t\d+s\t.*)", "", content.text)
    blocks = []
    lines_before = 0
    # Each site has its own header, with its own columns.
    for block in re.split(r"(?m)^(?=agency_cd\t)", text):
        if block.startswith("agency_cd") and "\n" in block.strip():
            part = delimited.read(Content(content.source, block.encode()), request)
            cells = part.cells.set_axis(part.names, axis="columns")
            cells.index += lines_before
            blocks.append(cells.loc[:, ~cells.columns.duplicated()])
        lines_before += block.count("\n")
    if not blocks:
        raise NoTableError(content.source)
    cells = pd.concat(blocks)
    if "datetime" not in cells:
        raise InputError(f'{content.source} has no column "datetime". Download a time series.')
    if "tz_cd" in cells:
        offsets = {
            name: fixed_zone(hours) for name, hours in (HOURS | PUBLISHERS["zones"]["usgs"]).items()
        }
        cells["datetime"] = as_text(cells["datetime"]) + as_text(cells["tz_cd"]).replace(offsets)
    return Table.from_frame(content.source, cells, cells.index)
