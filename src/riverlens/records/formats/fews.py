"""Delft-FEWS PI-XML time series, as a long table with a row for each event."""

import re
from xml.etree.ElementTree import Element

import pandas as pd

from riverlens.common.files import TEXT
from riverlens.records.conventions import PUBLISHERS, Conventions
from riverlens.records.formats.nested import elements
from riverlens.records.request import Request
from riverlens.records.tables.header import NoTableError
from riverlens.records.tables.table import Content, Table, parsing
from riverlens.records.times.zone_names import REGION_OF, fixed_zone

_KEYS = ("locationId", "parameterId", "qualifierId", "ensembleMemberIndex", "units")
ISSUED = "forecastDate"
_SUMMER_ZONES = REGION_OF | PUBLISHERS["zones"]["fews"]


def recognises(content: Content) -> bool:
    # WaterML has elements of the same name, but never as its root.
    root = re.search(r"<(?![?!])(?:\w+:)?(\w+)", re.sub(r"(?s)<!--.*?-->", "", content.head))
    return root is not None and root[1] == "TimeSeries"


def read(content: Content, request: Request) -> Table:
    rows: list[tuple[str, ...]] = []
    zone = None
    offset = ""
    with parsing(content.source, "PI-XML"):
        for tag, element in elements(content):
            text = (element.text or "").strip()
            if tag == "timeZone" and text:
                offset = fixed_zone(float(text)) or "?"
            elif tag == "daylightSavingObservingTimeZone":
                zone = _SUMMER_ZONES.get(text, text)
            elif tag == "series":
                rows += _events(element, offset)
                element.clear()
    if not rows:
        raise NoTableError(content.source)
    cells = pd.DataFrame(rows, columns=["time", *_KEYS, "value", "flag", ISSUED], dtype=TEXT)
    # What was observed often comes in the same file as the forecasts.
    is_issued = (cells[ISSUED] != "") & (request.settings.issue_column is not None)
    return Table.from_frame(
        content.source,
        cells[is_issued] if is_issued.any() else cells.drop(columns=ISSUED),
        depends_on=("issue_column",),
        time_columns=(0,),
        conventions=Conventions(timezone=zone),
    )


def _events(series: Element, offset: str) -> list[tuple[str, ...]]:
    def header(name: str) -> str:
        return " ".join((e.text or "").strip() for e in series.iterfind(f"{{*}}header/{{*}}{name}"))

    keys = [header(name) for name in _KEYS]
    missing = float(header("missVal") or "nan")

    def stamp(element: Element) -> str:
        return f"{element.get('date')}T{element.get('time', '00:00:00')}{offset}"

    issued = "".join(map(stamp, series.iterfind(f"{{*}}header/{{*}}{ISSUED}")))
    rows = []
    for event in series.iterfind("{*}event"):
        value = event.get("value", "")
        if re.fullmatch(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?", value) and float(value) == missing:
            value = ""
        rows.append((stamp(event), *keys, value, event.get("flag", ""), issued))
    return rows
