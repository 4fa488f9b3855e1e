from riverlens.report.blocks import Section
from riverlens.report.results import Results


def tuning_section(results: Results) -> Section | None:
    return None
