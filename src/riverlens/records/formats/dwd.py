"""Station files of the Deutscher Wetterdienst's Climate Data Center."""

import re

from riverlens.records.conventions import Conventions
from riverlens.records.formats import delimited
from riverlens.records.request import Request
from riverlens.records.table import Column, Content, Table, as_text
from riverlens.study import Kind

# Names, new and old; the unit; and the kind, for the columns that a series takes by default.
_ELEMENTS: tuple[tuple[str, str, Kind | None], ...] = (
    ("RSK R1 RS RWS_10 RS_01 RS_05 NIEDERSCHLAGSHOEHE", "mm", "rain"),
    ("TMK TT_TU TT_10 LUFTTEMPERATUR", "°C", "temperature"),
    ("TXK LUFTTEMPERATUR_MAXIMUM", "°C", None),
    ("TNK LUFTTEMPERATUR_MINIMUM", "°C", None),
    ("SHK_TAG SH_TAG SCHNEEHOEHE", "cm", None),
)
_RAIN_DAY = (
    "DWD's daily rain runs to about 06 UTC of the next day. To keep those hours out of a forecast "
    'issued at midnight, add day_start = "6h" and timezone = "UTC"'
)


def recognises(content: Content) -> bool:
    return re.search(rb"(?i)STATIONS_ID; *MESS_DATUM *;", content.head[:200]) is not None


def read(content: Content, request: Request) -> Table:
    table = delimited.read(content, request)
    times = as_text(table.cells[min(1, len(table.columns) - 1)]).str.replace(":", "")
    digits = len(times.iloc[0])
    cells = table.cells.copy()
    cells[1] = times
    if digits == len("202104031350"):
        # Files of minutes are in Central European Time before 2000.
        zones = (times < "2000").map({True: "+01:00", False: "Z"}).astype("str")
        cells[1] = times.str[:8] + "T" + times.str[8:] + zones
    remark = _RAIN_DAY if digits == len("20210403") else None
    known = {
        name: Column(
            name, tuple(names.split()), kind, remark if kind == "rain" else None, unit=unit
        )
        for names, unit, kind in _ELEMENTS
        for name in names.split()
    }
    return table.describe(
        known, cells=cells, time_columns=(1,), conventions=Conventions(timezone="UTC")
    )
