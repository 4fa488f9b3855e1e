from riverlens.report.blocks import Section
from riverlens.report.results import Results


def outages_section(results: Results) -> Section | None:
    return None
