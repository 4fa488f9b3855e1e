"""Apply what `publishers.toml` knows of some publishers' files, which are ordinary tables."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.resources import files
from typing import Any

from riverlens.records.conventions import Conventions
from riverlens.records.headings import plain
from riverlens.records.request import Request
from riverlens.records.table import Column, Table

# By a pattern for a name, the fields of `Column` that it settles. Text may cite its groups.
Codes = Mapping[str, Mapping[str, Any]]

_CELLS_TO_JUDGE = 200


@dataclass(frozen=True)
class Publisher:
    """One entry of the table. Headings are matched whatever their case, spaces and signs."""

    source: str
    # A file is known by all of these that are given.
    text: str = ""  # A pattern in its first lines, which a study's `format` may stand in for.
    format: str = ""
    headings: Iterable[str] = ()
    lacks: Iterable[str] = ()
    cells: Mapping[str, str] = field(default_factory=dict)  # A pattern for each in a column.
    # What is known of it. The others are as in `Table`.
    layout: Mapping[str, Any] = field(default_factory=dict)  # Defaults for a study's settings.
    columns: Codes | str = field(default_factory=dict)  # Or the name of a list of codes.
    codes: Mapping[str, str] = field(default_factory=dict)  # The list that a column's cells are of.
    conventions: Mapping[str, Any] = field(default_factory=dict)
    time: Iterable[str] = ()
    values: Iterable[str] = ()
    keys: Iterable[str] = ()
    flags: Iterable[str] = ()
    bad_flags: Iterable[str] = ()
    doubtful_flags: Iterable[str] = ()
    worst_flag: int | None = None
    year_start: int | None = None


@cache
def _known() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("publishers.toml").read_text("utf-8"))


def candidates(head: str, wanted: str | None) -> list[Publisher]:
    """The publishers that a file's first lines do not rule out."""
    every = (Publisher(**entry) for entry in _known()["publisher"])
    return [one for one in every if one.format == wanted or re.search(one.text, head, re.I | re.M)]


def with_layout(request: Request, publishers: Iterable[Publisher]) -> Request:
    """The request, with the publishers' layout wherever the study gives none."""
    layout = {key: value for one in publishers for key, value in _frozen(one.layout).items()}
    unset = {key: layout[key] for key in layout if getattr(request.settings, key) in (None, ())}
    return replace(request, settings=request.settings.model_copy(update=unset))


def describe(table: Table, publishers: Iterable[Publisher]) -> Table:
    """The table with what is known of it by each publisher whose headings and cells it has."""
    places = {_key(name): n for n, name in reversed(list(enumerate(table.names)))}

    def is_of(publisher: Publisher) -> bool:
        return (
            all(_key(name) in places for name in publisher.headings)
            and not any(_key(name) in places for name in publisher.lacks)
            and all(
                re.fullmatch(pattern, cell)
                for name, pattern in publisher.cells.items()
                for cell in table.sample(places[_key(name)], _CELLS_TO_JUDGE)
            )
        )

    for publisher in list(filter(is_of, publishers)):
        table = _apply(publisher, table, places)
    return table


def _apply(publisher: Publisher, table: Table, places: Mapping[str, int]) -> Table:
    def found(names: Iterable[str]) -> tuple[int, ...]:
        return tuple(places[key] for key in map(_key, names) if key in places)

    facts = {
        n: partial(_coded, codes, Column(""))
        for name, codes in publisher.codes.items()
        for n in found([name])
    }
    return replace(
        table,
        columns=tuple(_coded(publisher.columns, column, column.name) for column in table.columns),
        conventions=table.conventions.over(Conventions(**_frozen(publisher.conventions))),
        time_columns=table.time_columns or found(publisher.time),
        values=found(publisher.values) or table.values,
        keys=found(publisher.keys) or table.keys,
        flags=found(publisher.flags) or table.flags,
        row_facts=(*table.row_facts, *facts.items()),
        bad_flags=table.bad_flags.union(publisher.bad_flags),
        doubtful_flags=table.doubtful_flags.union(publisher.doubtful_flags),
        worst_flag=publisher.worst_flag or table.worst_flag,
        year_start=publisher.year_start or table.year_start,
    )


def _coded(codes: Codes | str, column: Column, name: str) -> Column:
    """The column with the facts of each pattern that this name or one of its aliases matches."""
    for pattern, facts in (_known()["codes"][codes] if isinstance(codes, str) else codes).items():
        matches = (re.fullmatch(pattern, one, re.I) for one in (name, *column.aliases))
        if match := next(filter(None, matches), None):
            known = Column("", **_frozen(facts))
            aliases = tuple(map(match.expand, known.aliases))
            unit = known.unit and match.expand(known.unit)
            column = column.joined(replace(known, aliases=aliases, unit=unit))
    return column


def _key(heading: str) -> str:
    return plain(heading).replace(" ", "")


def _frozen(facts: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(one) if isinstance(one, list) else one for key, one in facts.items()}
