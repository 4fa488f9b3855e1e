"""JSON and XML, WaterML among it: the longest list of timed records becomes a table.

What stands above the records, such as a station or a unit, is repeated in columns of its own.
"""

import fnmatch
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import pandas as pd

from riverlens.common.files import TEXT
from riverlens.errors import InputError, suggest
from riverlens.records.limits import LARGEST_DOCUMENT_BYTES, MOST_CELLS, MOST_COLUMNS, refuse_above
from riverlens.records.request import Request, quoted
from riverlens.records.tables import headings
from riverlens.records.tables.columns import value_columns
from riverlens.records.tables.headings import plain, split_unit
from riverlens.records.tables.table import Column, Content, Table, is_number, parsing
from riverlens.records.times.stamps import looks_like_time

Record = dict[str, str]


class RecordList(NamedTuple):
    """One list of a document: the fields above it, its records, and those as they are written."""

    above: Record
    records: list[Record]
    items: list[Any]


Lists = dict[str, list[RecordList]]  # By their path of names.

_OWN_VALUE = frozenset({"value", "@id", "#text"})
_VAGUE = re.compile(r"(?i)id|code|name|identification|units?|uom")
_WRAPPER = re.compile(r"(?i)properties|header|attributes|\w*tvp\w*")
_SKIPPED = frozenset({"geometry", "bbox", "@context", "timeZoneInfo"})
_JSON = re.compile(r'(?!\[\d+[-/.])\s*(?:\[\s*)*(?:\{\s*["}]|\[\s*["\d\]])')
# A bulletin has some lines of heading before its XML.
_XML = re.compile(r"\s*<(?:[?!]|[\w:]+(?:>\s*<|\s+[\w:]+=))|[^<]{1,200}<\?xml")


def recognises(content: Content) -> bool:
    return bool(_JSON.match(content.head) or _XML.match(content.head))


def read(content: Content, request: Request) -> Table:
    is_xml = not _JSON.match(content.head) and request.settings.format != "json"
    name = "XML" if is_xml else "JSON"
    lists: Lists = defaultdict(list)
    refuse_above(LARGEST_DOCUMENT_BYTES, len(content.data), content.source, f"bytes of {name}")
    with parsing(content.source, name):
        document = _from_xml(content) if is_xml else _from_json(content)
        _collect([document] if isinstance(document, dict) else document, "", {}, lists)
    parts = _choose(lists, f"{content.source} is {name}", request)
    if fields := request.settings.fields:
        parts = [
            RecordList(
                above, [{key: _at(item, fields[key]) for key in fields} for item in items], items
            )
            for above, _, items in parts
        ]
    table = _table(parts, content.source)
    if not is_xml and re.search(rb'"rel": *"next"|"next": *"http', content.data):
        return replace(table, notes=("the file is one page of several; list the others in file",))
    return table


def elements(content: Content) -> Iterator[tuple[str, Element]]:
    """Each element of an XML file as it closes, and its name without the namespace."""
    from defusedxml import ElementTree

    refuse_above(LARGEST_DOCUMENT_BYTES, len(content.data), content.source, "bytes of XML")
    if re.search(r"(?i)<!doctype html|<html|<pre>", content.head[:500]):
        raise InputError(
            f"{content.source} is a web page. Download it again or, if it holds a table as plain "
            'text, set format = "csv".'
        )
    if "<!DOCTYPE" in content.head:
        raise InputError(
            f"{content.source} has a DOCTYPE, whose entities are never expanded. Remove it."
        )
    document = io.BytesIO(content.data[max(content.data.find(b"<?xml", 0, 300), 0) :])
    for _, element in ElementTree.iterparse(document, forbid_dtd=True):
        yield element.tag.rpartition("}")[2], element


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
        elif node.keys() & {"href", "title"} or node.keys() == {"code"}:
            node = _vocabulary_term(tag, node)
        elif not node or "nil" in node:
            node = ""
        done.append((tag, node))
        element.clear()
    return done[0][1]


def _vocabulary_term(tag: str, attributes: dict[str, str]) -> dict[str, str]:
    """An element that only points to a term, as its code and any title."""
    term = re.split("[/#=]", attributes.get("href", ""))[-1]
    if tag == "uom" or not term:
        return {"#text": attributes.get("code") or attributes.get("title", term)}
    title = {"name": attributes["title"]} if "title" in attributes else {}
    return {"#text": attributes.get("code") or term} | title


def _from_json(content: Content) -> Any:
    """One document, or one on each line. Numbers stay as they are written."""
    decoder = json.JSONDecoder(parse_float=_decimal, parse_int=str, parse_constant=str)
    text = content.text
    documents = []
    end = 0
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
            _collect(children, path + name, above | record, lists)
    lists[path].append(RecordList(above, records, items))


def _numbered(row: Any, above: Record) -> dict[str, Any]:
    """A record that is a bare list, under the names given above it, as by KiWIS."""
    if not isinstance(row, list):
        return {}
    unnamed = ["value"] if len(row) == 2 else map(str, range(2, len(row) + 1))
    names = above["columns"].split(",") if "columns" in above else ["time", *unnamed]
    return dict(zip(names, row, strict=False))


def _flatten(node: dict[str, Any], path: str, record: Record, inner: list[Any]) -> None:
    """Put an object's fields into `record`, and its lists of records into `inner`."""
    if rows := _as_rows(node):
        inner.append((path or "/", rows))
        node = {k: v for k, v in node.items() if k not in rows[0] and not _is_time(k)}
    parent = path.rpartition("/")[2]
    for key, value in node.items():
        if key in _SKIPPED:
            continue
        if isinstance(value, dict):
            _flatten(value, f"{path}/{key}", record, inner)
        elif isinstance(value, list) and value and isinstance(value[0], dict | list):
            inner.append((f"{path}/{key}", value))
            if len(value) == 1 and isinstance(value[0], dict) and not _has_list_or_time(value[0]):
                _flatten(value[0], key, record, [])
        else:
            record[_field_name(key, parent, record)] = _as_cell(value)


def _field_name(key: str, parent: str, record: Record) -> str:
    """A field's heading. One that says too little takes in the name of what encloses it."""
    if parent and not _WRAPPER.fullmatch(parent):
        if key in _OWN_VALUE:
            return parent
        if parent.lower().endswith("units"):  # Open-Meteo lists them apart.
            return f"{key} unit"
        if _VAGUE.fullmatch(key) or key in record or parent.endswith("Date"):
            return f"{parent} {key}"
    return "value" if key == "#text" else key


def _as_cell(value: Any) -> str:
    if not isinstance(value, list):
        return "" if value is None else str(value)
    listed = ",".join(map(str, value[:MOST_COLUMNS]))
    # So that [9, 1] does not pass for the number 9,1.
    return f"[{listed}]" if len(value) > 1 and is_number(listed) else listed


def _has_list_or_time(node: dict[str, Any]) -> bool:
    return any(isinstance(v, list) or (isinstance(v, str) and _is_time(v)) for v in node.values())


def _as_rows(node: dict[str, Any]) -> list[dict[str, Any]]:
    """The records of an object that holds columns: as lists, or as objects with times for keys."""
    if node and all(map(looks_like_time, node)):
        return [{"time": t} | (v if isinstance(v, dict) else {"value": v}) for t, v in node.items()]
    first = next(iter(node.values()), None)
    if isinstance(first, dict) and first and _is_time(next(iter(first))):
        columns = {key: value for key, value in node.items() if isinstance(value, dict)}
        return [{"time": time} | {k: c.get(time) for k, c in columns.items()} for time in first]
    return _zipped({key: value for key, value in node.items() if isinstance(value, list) and value})


def _zipped(lists: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """A list of times and the others of its length, as records."""
    times = next((v for v in lists.values() if isinstance(v[0], str) and _is_time(v[0])), ())
    same = {key: value for key, value in lists.items() if len(value) == len(times)}
    rows = zip(*same.values(), strict=True)
    return [dict(zip(same, row, strict=True)) for row in rows] if len(same) > 1 else []


def _is_time(text: str) -> bool:
    is_unix = headings.UNIX_TIME.fullmatch(text)
    return bool(looks_like_time(text) or headings.COMPACT_DATE.fullmatch(text) or is_unix)


def _is_timed(parts: list[RecordList], *, from_above: bool) -> bool:
    """Whether records hold readings. A station's own description is no list of them."""
    sample = [(above, record) for above, records, _ in parts[:40] for record in records[:40]]
    timed = [r for above, r in sample if any(map(_is_time, (above if from_above else r).values()))]
    numbers = (
        value
        for record in timed
        for key, value in record.items()
        if not (headings.AUXILIARY.fullmatch(plain(key)) or headings.COUNTER.fullmatch(plain(key)))
    )
    return any(is_number(value) and not _is_time(value) for value in numbers)


def _choose(lists: Lists, about: str, request: Request) -> list[RecordList]:
    """The lists that the study names, or else the only one of readings."""
    settings = request.settings
    sizes = Counter(
        {path: sum(len(part.records) for part in parts) for path, parts in lists.items()}
    )
    paths = [path for path, _ in sizes.most_common()]
    if wanted := str(settings.records or settings.sheet or ""):
        chosen = [path for path in lists if _list_name(path) == wanted]
        chosen = chosen or fnmatch.filter(lists, f"*/{wanted.strip('/')}")
        if not chosen:
            advice = suggest(wanted, map(_list_name, paths))
            raise request.refusal(
                f"{about} with no list {quoted(wanted)}. {advice}", "another records = ..."
            )
        return [part for path in chosen for part in lists[path]]
    if request.is_timed and not settings.fields:
        paths = _timed_paths(lists, sizes, about, request)
    return lists[_innermost(paths, sizes, about, request)]


def _timed_paths(lists: Lists, sizes: Counter[str], about: str, request: Request) -> list[str]:
    """The lists whose records have times, or else stand under one. The longest comes first."""
    ranked = sizes.most_common()
    for from_above in (False, True):
        if timed := [path for path, _ in ranked if _is_timed(lists[path], from_above=from_above)]:
            return timed
    fault = f"{about} without a list of records that each have a time and a number."
    longest, size = ranked[0]
    if size < 2:
        raise InputError(f"{fault} Check that it is the right file.")
    example = 'fields = { time = "NAME", value = "LIST/1" }, with paths within a record,'
    raise request.refusal(fault, f"records = {quoted(_list_name(longest))} and {example}")


def _innermost(paths: list[str], sizes: Counter[str], about: str, request: Request) -> str:
    """A list that encloses another describes it, as does a single record beside it."""
    paths = [p for p in paths if not any(other.startswith(f"{p}/") for other in paths)]
    if len(several := [quoted(path.strip("/")) for path in paths if sizes[path] > 1]) > 1:
        fault = f"{about} with records under {', '.join(several[:8])}."
        raise request.refusal(fault, f"records = {several[0]} (or another)")
    return max(paths, key=lambda path: (sizes[path], len(path)))


def _list_name(path: str) -> str:
    return path.strip("/") or "/"


def _at(node: Any, path: str) -> str:
    """The text at a path of names, and of places in lists counted from 1."""
    for step in path.split("/"):
        children = (
            {str(n): item for n, item in enumerate(node, 1)} if isinstance(node, list) else node
        )
        node = children.get(step) if isinstance(children, dict) else None
    node = node.get("#text") if isinstance(node, dict) else node
    return "" if node is None else str(node)


def _above_each_record(parts: list[RecordList]) -> pd.DataFrame:
    above = pd.DataFrame([part.above for part in parts], dtype=TEXT)
    if _is_timed(parts, from_above=False):  # Times above the records tell of the whole series.
        above = above[[n for n in above if not looks_like_time(str(above[n].iloc[0]))]]
    return above.loc[above.index.repeat([len(part.records) for part in parts])].reset_index(
        drop=True
    )


def _table(parts: list[RecordList], source: str) -> Table:
    records = [record for part in parts for record in part.records]
    width = len(set().union(*records, *(part.above for part in parts)))
    refuse_above(MOST_COLUMNS, width, source, "fields")
    refuse_above(MOST_CELLS, width * len(records), source, "cells")
    fields = pd.DataFrame(records, dtype=TEXT)
    above = _above_each_record(parts)
    # WaterML gives defaults above, and exceptions in the records.
    fields = fields.fillna(above.drop(columns="value", errors="ignore")).fillna("")
    frame = fields.join(above.drop(columns=fields.columns, errors="ignore"))
    columns = [Column(name, unit=split_unit(name)[1]) for name in frame.columns]
    table = replace(Table.from_frame(source, frame), columns=tuple(columns))
    values = tuple(n for n in value_columns(table, ()) if n < fields.shape[1])
    for n in values:  # A field above, like primaryName, may say what "primary" holds.
        naming = rf"{plain(columns[n].name)}(?: .*)? ?(?:name|identification)"
        labels = [key for key in above if re.fullmatch(naming, plain(key))]
        columns[n] = replace(columns[n], aliases=tuple(above[label].iloc[0] for label in labels))
    return replace(table, columns=tuple(columns), values=values)
