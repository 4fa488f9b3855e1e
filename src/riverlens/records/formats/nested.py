"""JSON and XML, WaterML among it: the longest list of timed records becomes a table.

What stands above the records, such as a station or a unit, is repeated in columns of its own.
"""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

import pandas as pd

from riverlens.errors import InputError, suggest
from riverlens.files import TEXT
from riverlens.records import headings
from riverlens.records.columns import value_columns
from riverlens.records.decimals import is_number
from riverlens.records.headings import plain, split_unit
from riverlens.records.limits import LARGEST_DOCUMENT_BYTES, MOST_CELLS, MOST_COLUMNS, refuse_above
from riverlens.records.request import Request, quoted
from riverlens.records.table import Column, Content, Table, parsing
from riverlens.records.times.stamps import looks_like_time

Record = dict[str, str]
# Under each path of names: runs of records, each with the fields above it.
Lists = dict[str, list[tuple[Record, list[Record]]]]

_OWN_VALUE = frozenset({"value", "@id", "#text"})
_VAGUE = re.compile(r"(?i)id|code|name|identification|units?|uom")
_WRAPPER = re.compile(r"(?i)properties|header|attributes|\w*tvp\w*")
_SKIPPED = frozenset({"geometry", "bbox", "@context", "timeZoneInfo"})
_JSON = re.compile(rb'\s*(?:\[\s*)*(?:\{\s*["}]|\[\s*["\d\]])')
_XML = re.compile(rb"\s*<(?:[?!]|[\w:]+(?:>\s*<|\s+[\w:]+=))")


def recognises(content: Content) -> bool:
    start = content.head.lstrip(b"\xef\xbb\xbf\xff\xfe")
    return bool(_XML.match(start) or (_JSON.match(start) and not re.match(rb"\[\d+[-/.]", start)))


def read(content: Content, request: Request) -> Table:
    is_xml = content.head.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"<")
    name = "XML" if is_xml else "JSON"
    lists: Lists = defaultdict(list)
    refuse_above(LARGEST_DOCUMENT_BYTES, content.size, content.source, f"bytes of {name}")
    with parsing(content.source, name):
        document = _from_xml(content) if is_xml else _from_json(content, request)
        _collect([document] if isinstance(document, dict) else document, "", {}, lists)
    timed = {path: runs for path, runs in lists.items() if _is_timed(runs, False)} or {
        path: runs for path, runs in lists.items() if _is_timed(runs, True)
    }
    if not timed:
        raise InputError(
            f"{content.source} is {name} without a list of records that each have a time and a "
            "number, and no other kind is read. Export the readings as CSV."
        )
    table = _table(timed[_choose(timed, content.source, request)], content.source)
    if not is_xml and re.search(rb'"rel": *"next"|"next": *"http', content.data):
        return replace(table, notes=("the file is one page of several; list the others in file",))
    return table


def elements(content: Content) -> Iterator[tuple[str, Element]]:
    """Each element of an XML file as it closes, and its name without the namespace."""
    from defusedxml import DefusedXmlException, ElementTree

    refuse_above(LARGEST_DOCUMENT_BYTES, content.size, content.source, "bytes of XML")
    if re.search(rb"(?i)<!doctype html|<html", content.head[:500]):
        raise InputError(f"{content.source} is a web page, not readings. Download it again.")
    try:
        for _, element in ElementTree.iterparse(io.BytesIO(content.data), forbid_dtd=True):
            yield element.tag.rpartition("}")[2], element
    except DefusedXmlException:
        raise InputError(
            f"{content.source} has a DOCTYPE, whose entities are never expanded. Remove it."
        ) from None


def _from_xml(content: Content) -> Any:
    """The document as JSON would hold it."""
    done: list[tuple[str, Any]] = []
    for tag, element in elements(content):
        node: Any = {key.rpartition("}")[2]: value for key, value in element.attrib.items()}
        if count := len(element):
            children = defaultdict(list)
            for name, child in done[-count:]:
                children[name].append(child)
            node |= {
                k: v if len(v) > 1 or k in ("point", "observationMember") else v[0]
                for k, v in children.items()
            }
            del done[-count:]
        elif text := (element.text or "").strip():
            node = node | {"#text": text} if node else text
        elif node.keys() & {"href", "title"} or node.keys() == {"code"}:  # A term of a vocabulary.
            term = re.split("[/#=]", node.get("href", ""))[-1]
            is_worded = tag == "uom" or not term
            node = {
                "#text": node.get("code") or (node.get("title", term) if is_worded else term)
            } | ({"name": node["title"]} if "title" in node and not is_worded else {})
        elif not node or "nil" in node:
            node = ""
        done.append((tag, node))
        element.clear()
    return done[0][1]


def _from_json(content: Content, request: Request) -> Any:
    """One document, or one on each line. Numbers stay as they are written."""
    decoder = json.JSONDecoder(parse_float=_decimal, parse_int=str, parse_constant=str)
    text, documents, end = content.text(request.settings.encoding), [], 0
    while start := re.compile(r"\S").search(text, end):
        document, end = decoder.raw_decode(text, start.start())
        documents.append(document)
    return documents[0] if len(documents) == 1 else documents


def _decimal(text: str) -> str:
    """A further zero keeps 1.234 from being mistaken for a thousand and more."""
    return text + "0" if text[-4:-3] == "." and text[-3:].isdigit() else text


def _collect(items: list[Any], path: str, above: Record, lists: Lists) -> None:
    records = []
    for item in items:
        record: Record = {}
        inner: list[tuple[str, list[Any]]] = []
        _flatten(item if isinstance(item, dict) else _numbered(item, above), "", record, inner)
        records.append(record)
        for name, children in inner:
            _collect(children, f"{path}/{name}", above | record, lists)
    lists[path].append((above, records))


def _numbered(row: Any, above: Record) -> dict[str, Any]:
    """A record that is a bare list, under the names given above it, as by KiWIS."""
    names = above.get("columns", "time,value").split(",")
    return dict(zip(names, row, strict=False)) if isinstance(row, list) else {}


def _flatten(node: dict[str, Any], parent: str, record: Record, inner: list[Any]) -> None:
    """Put an object's fields into `record`, and its lists of records into `inner`."""
    if rows := _as_rows(node):
        inner.append((parent, rows))
        node = {k: v for k, v in node.items() if k not in rows[0]} if len(node) < 999 else {}
    for key, value in node.items():
        if key in _SKIPPED:
            continue
        name = key
        if parent and not _WRAPPER.fullmatch(parent):
            if key in _OWN_VALUE:
                name = parent
            elif parent.lower().endswith("units"):  # Open-Meteo lists them apart.
                name = f"{key} unit"
            elif _VAGUE.fullmatch(key) or key in record or parent.endswith("Date"):
                name = f"{parent} {key}"
        if isinstance(value, dict):
            _flatten(value, key, record, inner)
        elif not isinstance(value, list):
            record["value" if name == "#text" else name] = "" if value is None else str(value)
        elif value and isinstance(value[0], dict | list):
            inner.append((key, value))
            if len(value) == 1 and isinstance(value[0], dict) and not _has_list_or_time(value[0]):
                _flatten(value[0], key, record, [])
        else:
            record[name] = ",".join(map(str, value[:MOST_COLUMNS]))


def _has_list_or_time(node: dict[str, Any]) -> bool:
    return any(isinstance(v, list) or (isinstance(v, str) and _is_time(v)) for v in node.values())


def _as_rows(node: dict[str, Any]) -> list[dict[str, Any]]:
    """The records of an object that holds columns: as lists, or as objects with times for keys."""
    first = next(iter(node.values()), None)
    if isinstance(first, dict) and first and _is_time(next(iter(first))):
        columns = {key: value for key, value in node.items() if isinstance(value, dict)}
        return [{"time": time} | {k: c.get(time) for k, c in columns.items()} for time in first]
    lists = {key: value for key, value in node.items() if isinstance(value, list) and value}
    times = next((v for v in lists.values() if isinstance(v[0], str) and _is_time(v[0])), None)
    same = {key: value for key, value in lists.items() if times and len(value) == len(times)}
    if len(same) < 2:
        return []
    return [dict(zip(same, row, strict=True)) for row in zip(*same.values(), strict=True)]


def _is_time(text: str) -> bool:
    is_unix = headings.UNIX_TIME.fullmatch(text)
    return bool(looks_like_time(text) or headings.COMPACT_DATE.fullmatch(text) or is_unix)


def _is_timed(runs: list[tuple[Record, list[Record]]], from_above: bool) -> bool:
    """Whether records hold readings. A station's own description is no list of them."""
    sample = [(above, record) for above, records in runs[:40] for record in records[:40]]
    timed = [r for above, r in sample if any(map(_is_time, (above if from_above else r).values()))]
    numbers = (
        value
        for record in timed
        for key, value in record.items()
        if not (headings.AUXILIARY.fullmatch(plain(key)) or headings.COUNTER.fullmatch(plain(key)))
    )
    return any(is_number(value) and not _is_time(value) for value in numbers)


def _choose(lists: Lists, source: str, request: Request) -> str:
    sizes = {path: sum(len(records) for _, records in runs) for path, runs in lists.items()}
    # A list that encloses another describes it, as does a single record beside it.
    paths = [p for p in sizes if not any(other.startswith(f"{p}/") for other in sizes)]
    names = {p.rpartition("/")[2]: p for p in paths if sizes[p] > 1} or {"": max(paths, key=len)}
    if (sheet := request.settings.sheet) is not None:
        if sheet not in names:
            raise InputError(f"{source} has no list {quoted(sheet)}. {suggest(str(sheet), names)}")
        return names[str(sheet)]
    longest = sorted(names, key=lambda name: -sizes[names[name]])
    if len(names) > 1:
        fault = f"{source} has readings under {', '.join(map(quoted, longest[:8]))}."
        raise request.refusal(fault, f"sheet = {quoted(longest[0])} (or another)")
    return names[longest[0]]


def _table(runs: list[tuple[Record, list[Record]]], source: str) -> Table:
    records = [record for _, run in runs for record in run]
    width = len(set().union(*records, *(above for above, _ in runs)))
    refuse_above(MOST_COLUMNS, width, source, "fields")
    refuse_above(MOST_CELLS, width * len(records), source, "cells")
    own = pd.DataFrame(records, dtype=TEXT)
    above = pd.DataFrame([above for above, _ in runs], dtype=TEXT)
    if _is_timed(runs, False):  # Times above the records tell of the whole series.
        above = above[[n for n in above if not looks_like_time(str(above[n].iloc[0]))]]
    above = above.loc[above.index.repeat([len(run) for _, run in runs])].reset_index(drop=True)
    # WaterML gives defaults above, and exceptions in the records.
    own = own.fillna(above[[n for n in above if n in own and n != "value"]]).fillna("")
    frame = pd.concat([own, above[[n for n in above if n not in own]]], axis="columns")
    columns = [Column(name, unit=split_unit(name)[1]) for name in frame.columns]
    table = replace(Table.from_frame(source, frame), columns=tuple(columns))
    values = tuple(n for n in value_columns(table, ()) if n < own.shape[1])
    for n in values:  # Solinst names its channels in headers like Ch1_data_header.
        start = plain(columns[n].name) + " "
        labels = [k for k in above if plain(k).startswith(start) and k.endswith("Identification")]
        columns[n] = replace(columns[n], aliases=tuple(above[label].iloc[0] for label in labels))
    return replace(table, columns=tuple(columns), values=values)
