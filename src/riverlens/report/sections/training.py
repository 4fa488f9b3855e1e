"""A section."""

from riverlens.report.blocks import Section
from riverlens.report.results import Results


def training_section(results: Results) -> Section | None:
    return None
