"""Apply what `publishers.toml` knows of some publishers' files, which are ordinary tables."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from riverlens.records.conventions import PUBLISHERS, Conventions
from riverlens.records.request import Request
from riverlens.records.tables.headings import plain
from riverlens.records.tables.table import Column, Table

Entry = Mapping[str, Any]  # The top of publishers.toml explains its keys.

_COLUMN_LISTS = ("time_columns", "values", "keys", "flags")
_TABLE_FACTS = ("bad_flags", "doubtful_flags", "worst_flag", "year_start")
_CELLS_TO_JUDGE = 200


def candidates(head: str, wanted: str | None) -> list[Entry]:
    """The publishers that a file's first lines do not rule out."""
    return [
        entry
        for entry in PUBLISHERS["publisher"]
        if entry.get("format", "") == wanted or re.search(entry.get("text", ""), head, re.I | re.M)
    ]


def with_layout(request: Request, entries: Iterable[Entry]) -> Request:
    """The request, with the publishers' layout wherever the study gives none."""
    layout = (pair for entry in entries for pair in entry.get("layout", {}).items())
    unset = {key: _fact(value) for key, value in layout if not getattr(request.settings, key)}
    return request.with_settings(**unset)


def describe(table: Table, entries: Iterable[Entry]) -> Table:
    """The table with what is known of it by each publisher whose headings and cells it has."""
    places = {_key(name): n for n, name in reversed(list(enumerate(table.names)))}

    def found(names: Iterable[str]) -> tuple[int, ...]:
        return tuple(places[key] for key in map(_key, names) if key in places)

    def is_of(entry: Entry) -> bool:
        headings = entry.get("headings", ())
        if len(found(headings)) < len(headings) or found(entry.get("lacks", ())):
            return False
        return all(
            re.fullmatch(pattern, cell)
            for name, pattern in entry.get("cells", {}).items()
            for cell in table.sample(places[_key(name)], _CELLS_TO_JUDGE)
        )

    for entry in list(filter(is_of, entries)):
        facts: dict[str, Any] = {key: found(entry[key]) for key in _COLUMN_LISTS if key in entry}
        facts |= {key: entry[key] for key in _TABLE_FACTS if key in entry}
        coded = [
            (n, partial(_coded, codes, Column("")))
            for name, codes in entry.get("codes", {}).items()
            for n in found([name])
        ]
        conventions = Conventions(**_fact(entry.get("conventions", {})))
        table = replace(
            table,
            columns=tuple(_coded(entry.get("columns", {}), c, c.name) for c in table.columns),
            conventions=table.conventions.over(conventions),
            row_facts=(*table.row_facts, *coded),
            **facts,
        )
    return table


def _coded(codes: Entry | str, column: Column, name: str) -> Column:
    """The column with the facts of each pattern that this name or one of its aliases matches."""
    for pattern, facts in (PUBLISHERS["codes"][codes] if isinstance(codes, str) else codes).items():
        matches = (re.fullmatch(pattern, text, re.I) for text in (name, *column.aliases))
        if match := next(filter(None, matches), None):
            column = column.joined(Column("", **_fact(facts, match)))
    return column


def _fact(given: Any, match: re.Match[str] | None = None) -> Any:
    """A value of the table with tuples for lists, and with the groups that its text cites."""
    if isinstance(given, dict):
        return {key: _fact(value, match) for key, value in given.items()}
    if isinstance(given, list):
        return tuple(_fact(value, match) for value in given)
    return match.expand(given) if match and isinstance(given, str) else given


def _key(heading: str) -> str:
    return plain(heading).replace(" ", "")
