"""The report of one run: its findings in words, and its sections in order."""

from collections.abc import Callable

from riverlens.clock import duration_words
from riverlens.common.words import capitalised
from riverlens.report.blocks import Section
from riverlens.report.lstm.influence import attribution_shares_section, influence_section
from riverlens.report.lstm.probes import probes_section
from riverlens.report.lstm.training import (
    ceiling_section,
    training_section,
)
from riverlens.report.page import Page
from riverlens.report.results import Finished, Results, lead_words
from riverlens.report.sections.data import data_section
from riverlens.report.sections.effects import effects_section
from riverlens.report.sections.findings import all_findings, findings_section
from riverlens.report.sections.floods import floods_section
from riverlens.report.sections.hydrograph import hydrograph_section
from riverlens.report.sections.importance import importance_section
from riverlens.report.sections.lags import lags_section
from riverlens.report.sections.local import local_section
from riverlens.report.sections.outages import outages_section
from riverlens.report.sections.routing import routing_section
from riverlens.report.sections.selection import selection_section
from riverlens.report.sections.skill import skill_section
from riverlens.report.sections.storms import storms_section
from riverlens.report.sections.trust import trust_section
from riverlens.report.sections.tuning import tuning_section
from riverlens.report.sections.warnings import warnings_section
from riverlens.report.ungauged_report import is_ungauged, ungauged_findings, ungauged_sections

# What a newcomer needs comes first, and the papers' methods after it.
# A section gives None when the run has nothing for it.
SECTIONS: tuple[Callable[[Results], Section | None], ...] = (
    findings_section,
    floods_section,
    warnings_section,
    skill_section,
    hydrograph_section,
    ceiling_section,
    storms_section,
    routing_section,
    outages_section,
    data_section,
    importance_section,
    attribution_shares_section,
    influence_section,
    probes_section,
    effects_section,
    local_section,
    trust_section,
    selection_section,
    tuning_section,
    training_section,
    lags_section,
)


def findings(run: Finished) -> list[str]:
    """What a reader with one minute should know, the most important first."""
    results = Results(run)
    return ungauged_findings(results) if is_ungauged(results) else all_findings(results)


def report_page(run: Finished) -> Page:
    results = Results(run)
    subtitle = (
        f"{capitalised(results.target.label)}, {'simulated' if results.simulates else 'forecast'} "
        f"every {duration_words(results.clock.step)} by the {results.kind.label}. "
        f"Times are in {results.study.timezone}."
    )
    if is_ungauged(results):
        return Page(results.study.title, subtitle, ungauged_sections(results))
    sections = list(filter(None, (make(results) for make in SECTIONS)))
    leads = {lead: lead_words(lead) for lead in results.drawn_leads}
    return Page(results.study.title, subtitle, sections, leads, results.main_lead)
