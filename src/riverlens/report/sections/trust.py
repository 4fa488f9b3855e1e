from riverlens.report.blocks import Section
from riverlens.report.results import Results


def trust_section(results: Results) -> Section | None:
    return None
