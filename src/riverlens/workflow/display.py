"""How results show themselves in a console and in a notebook."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

from riverlens.clock import HOUR, parse_duration
from riverlens.exports.templating import bulletin_html
from riverlens.exports.terminal import forecast_summary
from riverlens.issuing import Forecast, NoForecast
from riverlens.issuing.explanation import Explanation

if TYPE_CHECKING:
    from riverlens.report.page import Page


class Reported(ABC):
    """A result with a report. A notebook shows its findings."""

    @abstractmethod
    def _page(self) -> "Page": ...

    @cached_property
    def _shown(self) -> "Page":
        """Kept, since a notebook asks for one section after another."""
        return self._page()

    def report(self) -> str:
        """The report, as one page of HTML that works offline."""
        return self._page().html()

    def show(self, section: str | None = None, *, lead: str | None = None) -> "Page":
        """The report for a notebook, or one section like "Floods", at one lead like "3h".

        The result's `figures` are Plotly's, to show alone or to restyle.
        """
        page = self._shown
        page = page if lead is None else page.at_lead(parse_duration(lead) / HOUR)
        return page if section is None else page.only(section)

    def _repr_html_(self) -> str:
        return self._shown.opening()._repr_html_()


def _bulletin_in_a_cell(notice: Forecast | NoForecast) -> str:
    from riverlens.report.notebook import framed

    return framed(bulletin_html(notice))


class ShownForecast(Forecast):
    """Prints as the command's table, and shows in a notebook as the bulletin."""

    __repr__ = forecast_summary
    _repr_html_ = _bulletin_in_a_cell


class ShownNoForecast(NoForecast):
    """Prints as the command's message, and shows in a notebook as the bulletin."""

    __repr__ = forecast_summary
    _repr_html_ = _bulletin_in_a_cell


class ShownExplanation(Explanation):
    """Prints as the command's text."""

    def __repr__(self) -> str:
        from riverlens.exports.explanation import explanation_text

        return explanation_text(self)
