"""Sections to one page of HTML that needs no network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from typing import Self

import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from riverlens.common.words import list_words
from riverlens.errors import InputError, suggest
from riverlens.report.blocks import AtLead, Block, Figure, Folded, Section, Text
from riverlens.report.notebook import framed
from riverlens.report.terms import with_terms


@dataclass(frozen=True, repr=False, eq=False)
class Page:
    """A report, or a part of one.

    `leads` names the buttons that switch the `AtLead` blocks, and `steps` the places of the slider
    that switches the `AtStep` blocks.
    """

    title: str
    subtitle: str
    sections: Sequence[Section]
    leads: dict[float, str] = field(default_factory=dict)
    chosen_lead: float | None = None
    steps: Sequence[str] = ()
    chosen_step: int = 0

    @property
    def titles(self) -> list[str]:
        return [section.title for section in self.sections]

    @property
    def figures(self) -> list[go.Figure]:
        """Copies of the figures of the chosen lead, from the top down."""
        return [
            go.Figure(block.figure)
            for block in self._blocks([self.chosen_lead])
            if isinstance(block, Figure)
        ]

    def only(self, title: str) -> Self:
        sections = [part for part in self.sections if part.title.lower() == str(title).lower()]
        if not sections:
            advice = suggest(str(title), self.titles)
            raise InputError(f'This report has no section "{title}". {advice}')
        page = replace(self, sections=sections)
        has_leads = any(isinstance(block, AtLead) for block in page._blocks([]))
        return page if has_leads else replace(page, leads={})

    def at_lead(self, hours: float) -> Self:
        if hours not in self.leads:
            drawn = list_words([words for lead, words in self.leads.items() if lead])
            advice = f"It draws {drawn}." if drawn else "Leave out the lead."
            raise InputError(f"This report has no figures for that lead. {advice}")
        return replace(self, leads={hours: self.leads[hours]}, chosen_lead=hours)

    def opening(self, count: int = 1) -> Self:
        """The first sections, and the way to the others."""
        *first, last = self.sections[:count]
        way = Text(f'.show("TITLE") gives a section: {", ".join(self.titles[count:])}.', "note")
        return replace(self, sections=[*first, Section(last.title, [*last.blocks, way])], leads={})

    def html(self) -> str:
        has_figures = any(isinstance(block, Figure) for block in self._blocks(list(self.leads)))
        script = Markup(drawing_script() if has_figures else "")
        shown = vars(self) | {"sections": with_terms(self.sections), "plotly": script}
        return templates().get_template("page.html").render(**shown)

    def _blocks(self, leads: Sequence[float | None]) -> Iterator[Block]:
        """Every block, with those inside folds and inside these leads."""

        def walk(parent: Section | Folded | AtLead) -> Iterator[Block]:
            for block in parent.blocks:
                yield block
                if isinstance(block, Folded) or (
                    isinstance(block, AtLead) and block.lead_hours in leads
                ):
                    yield from walk(block)

        return chain.from_iterable(map(walk, self.sections))

    def __repr__(self) -> str:
        return f'<Page "{self.title}": {", ".join(self.titles)}>'

    def _repr_html_(self) -> str:
        return framed(self.html())


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("riverlens.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["figure_json"] = _figure_json
    return environment


@cache
def drawing_script() -> str:
    return get_plotlyjs()


def with_script_linked(page: str, address: str) -> str:
    """The page without its own copy of `drawing_script`, which is most of its size."""
    return page.replace(f"<script>{drawing_script()}<", f'<script src="{address}"><', 1)


def with_script_inline(page: str, address: str) -> str:
    """The inverse of `with_script_linked`."""
    return page.replace(f'<script src="{address}"><', f"<script>{drawing_script()}<", 1)


def _figure_json(block: Figure) -> Markup:
    # With no "<" left, nothing in the data can end the script element that holds it.
    return Markup(to_json_plotly(block.figure.to_dict()).replace("<", "\\u003c"))
