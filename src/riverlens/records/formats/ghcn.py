"""GHCN-Daily's `.dly` files: a line for each month and element, in fixed widths."""

import re

import pandas as pd

from riverlens.files import TEXT
from riverlens.records.request import Request
from riverlens.records.table import Content, Table


def recognises(content: Content) -> bool:
    return re.match(rb"[A-Z]{2}[\w-]{9}\d{6}\w{4}(?:[ \d-]{4}\d.{3}){28}", content.head) is not None


def read(content: Content, request: Request) -> Table:
    lines = pd.Series(content.text(request.settings.encoding).splitlines(), dtype=TEXT)
    fields = {"station": (0, 11), "year": (11, 15), "month": (15, 17), "element": (17, 21)}
    for day, start in enumerate(range(21, 269, 8), 1):
        fields |= {f"value{day}": (start, start + 5), f"flag{day}": (start + 6, start + 7)}
    cells = {name: lines.str.slice(*span) for name, span in fields.items()}
    return Table.from_frame(content.source, pd.DataFrame(cells))
