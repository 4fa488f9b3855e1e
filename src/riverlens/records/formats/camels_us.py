"""The forcing and streamflow files of CAMELS-US."""

import re
from dataclasses import replace

from riverlens.records.formats import delimited
from riverlens.records.request import Request
from riverlens.records.table import Column, Content, Table

_FORCING = re.compile(rb"(?i)\nYear\s+Mnth\s+Day\s+Hr\s")
_STREAMFLOW = re.compile(rb"\d{8} \d{4} \d\d \d\d +-?\d+\.\d+ [A-Z]")
_STREAMFLOW_HEADINGS = "station year month day streamflow flag\n"


def recognises(content: Content) -> bool:
    return bool(_FORCING.search(content.head[:200]) or _STREAMFLOW.match(content.head))


def read(content: Content, request: Request) -> Table:
    text = content.text(request.settings.encoding).replace("\t", " ")
    if _STREAMFLOW.match(content.head):
        table = delimited.from_text(_STREAMFLOW_HEADINGS + text, content.source, lines_before=-1)
        return table.describe({"streamflow": Column("streamflow", unit="cfs", kind="flow")})
    table = delimited.from_text(text, content.source)
    rain = {c.name: replace(c, kind="rain") for c in table.columns if "prcp" in c.name.lower()}
    # Hr is always 12, but the values are the whole day's.
    return table.describe(rain, time_columns=(0, 1, 2)[: len(table.columns)])
