"""Delft-FEWS PI-XML time series, as a long table with a row for each event."""

import io
import re
from xml.etree.ElementTree import Element

import pandas as pd

from riverlens.errors import InputError
from riverlens.records.conventions import Conventions
from riverlens.records.header import NoTableError
from riverlens.records.limits import LARGEST_XML_BYTES, refuse_above
from riverlens.records.request import Request
from riverlens.records.table import Content, Table, parsing

_KEYS = ("locationId", "parameterId", "qualifierId", "ensembleMemberIndex", "units")


def recognises(content: Content) -> bool:
    return re.search(rb"<(?:\w+:)?TimeSeries[\s>]", content.head) is not None


def read(content: Content, request: Request) -> Table:
    from defusedxml import DefusedXmlException, ElementTree

    refuse_above(LARGEST_XML_BYTES, content.size, content.source, "bytes of XML")
    rows: list[tuple[str, ...]] = []
    zone, offset = None, ""
    with parsing(content.source, "PI-XML"):
        try:
            for _, element in ElementTree.iterparse(io.BytesIO(content.data), forbid_dtd=True):
                tag, text = element.tag.rpartition("}")[2], (element.text or "").strip()
                if tag == "timeZone" and text:
                    minutes = round(float(text) * 60)
                    offset = f"{'+-'[minutes < 0]}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
                elif tag == "daylightSavingObservingTimeZone":
                    zone = text
                elif tag == "series":
                    rows += _events(element, offset)
                    element.clear()
        except DefusedXmlException:
            raise InputError(
                f"{content.source} has a DOCTYPE, whose entities are never expanded. Remove it."
            ) from None
    if not rows:
        raise NoTableError(content.source)
    return Table.from_frame(
        content.source,
        pd.DataFrame(rows, columns=["time", *_KEYS, "value", "flag"], dtype="str"),
        time_columns=(0,),
        conventions=Conventions(timezone=zone, stamp="end"),
        bad_flags=frozenset("6789"),
        doubtful_flags=frozenset("345"),
    )


def _events(series: Element, offset: str) -> list[tuple[str, ...]]:
    def header(name: str) -> str:
        return " ".join((e.text or "").strip() for e in series.iterfind(f"{{*}}header/{{*}}{name}"))

    keys, missing = [header(name) for name in _KEYS], float(header("missVal") or "nan")
    rows = []
    for event in series.iterfind("{*}event"):
        value = event.get("value", "")
        if re.fullmatch(r"[-+]?\d+\.?\d*(?:[eE][-+]?\d+)?", value) and float(value) == missing:
            value = ""
        time = f"{event.get('date')}T{event.get('time', '00:00:00')}{offset}"
        rows.append((time, *keys, value, event.get("flag", "")))
    return rows
