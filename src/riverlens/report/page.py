"""Sections to one page of HTML that needs no network."""

from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from riverlens.report.blocks import Figure, Section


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


def render_page(
    title: str,
    subtitle: str,
    sections: Sequence[Section],
    leads: dict[float, str] | None = None,
    chosen_lead: float | None = None,
) -> str:
    """`leads` names the buttons that switch between the `AtLead` blocks."""
    return (
        templates()
        .get_template("page.html")
        .render(
            title=title,
            subtitle=subtitle,
            sections=sections,
            leads=leads or {},
            chosen_lead=chosen_lead,
            plotly=Markup(drawing_script()),
        )
    )


@cache
def drawing_script() -> str:
    return get_plotlyjs()


def with_script_linked(page: str, address: str) -> str:
    """The page without its own copy of `drawing_script`, which is most of its size."""
    return page.replace(f"<script>{drawing_script()}<", f'<script src="{address}"><', 1)


def _figure_json(block: Figure) -> Markup:
    # With no "<" left, nothing in the data can end the script element that holds it.
    return Markup(to_json_plotly(block.figure.to_dict()).replace("<", "\\u003c"))
