"""The pieces of a page. The template escapes all their text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import plotly.graph_objects as go

from riverlens.report.results import Results


@dataclass(frozen=True)
class Text:
    text: str
    style: str = ""  # "note" for small print, "alert" and "verdict" for what must be read


@dataclass(frozen=True)
class Points:
    items: Sequence[str]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1  # how many of the first columns are words, aligned to the left


@dataclass(frozen=True)
class Figure:
    figure: go.Figure
    caption: str


@dataclass(frozen=True)
class Folded:
    """Detail that opens on a click."""

    summary: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class AtLead:
    """Shown while the reader has this lead chosen."""

    lead_hours: float
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class AtStep:
    """Shown while the page's slider is at this step."""

    step: int
    blocks: Sequence["Block"]


Block = Text | Points | Heading | Table | Figure | Folded | AtLead | AtStep


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def tabulate(rows: Sequence[Mapping[str, str]], text_columns: int = 1) -> Table:
    """A table from rows that each give their cells by heading."""
    header = list(dict.fromkeys(heading for row in rows for heading in row))
    return Table(header, [[row.get(key, "") for key in header] for row in rows], text_columns)


def by_lead(results: Results, make: Callable[[Results, float], Iterable[Block]]) -> list[Block]:
    """The blocks that `make` gives at each drawn lead, for the lead buttons to switch."""
    return [AtLead(lead, list(make(results, lead))) for lead in results.drawn_leads]
