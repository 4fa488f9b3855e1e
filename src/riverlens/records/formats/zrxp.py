"""WISKI's exchange format ZRXP: blocks of readings, each under a header of its own."""

import re

import pandas as pd

from riverlens.common.files import TEXT
from riverlens.records.conventions import PUBLISHERS
from riverlens.records.request import Request
from riverlens.records.tables.header import NoTableError
from riverlens.records.tables.table import Content, Table

_FIELDS = PUBLISHERS["zrxp"]
_USUAL_LAYOUT = "(timestamp,value,status)"
_FIELD = re.compile(rf"(?:#|\|\*\||;\*;) *({'|'.join(_FIELDS)}|LAYOUT)(.*?)(?=\|\*\||;\*;|$)", re.M)


def recognises(content: Content) -> bool:
    return bool(re.search(r"(?m)^#[A-Z].*(?:\|\*\||;\*;)", content.head[:2000]))


def read(content: Content, request: Request) -> Table:
    blocks = []
    row = 1
    for header, body in re.findall(
        r"((?:^[ \t]*(?:#.*)?\n)*+)((?:^[^#\n].*\n?|^\n)*+)", content.text, re.M
    ):
        row += header.count("\n")
        stated = {key: value.strip() for key, value in _FIELD.findall(header)}
        names = re.findall(r"\w+", (stated.pop("LAYOUT", "") or _USUAL_LAYOUT).lower())
        lines = pd.Series(body.split("\n"), dtype=TEXT).str.strip()
        lines = lines.set_axis(lines.index + row)[(lines != "").to_numpy()]
        row += body.count("\n")
        if len(lines) and {"timestamp", "value"} <= set(names):
            cells = lines.str.split(n=len(names) - 1, expand=True)
            cells[0] = cells[0].where(cells[0].str.len() < 8, cells[0].str.ljust(14, "0"))
            facts = {_FIELDS[key]: value for key, value in ({"RINVAL": "-777"} | stated).items()}
            blocks.append(cells.set_axis(names[: cells.shape[1]], axis="columns").assign(**facts))
    if not blocks or "value" not in (cells := pd.concat(blocks)):
        raise NoTableError(content.source)
    return Table.from_frame(content.source, cells.astype(TEXT), cells.index)
