"""The report of one run: its findings in words, and its sections in order."""

from collections.abc import Callable, Iterator

from riverlens.clock import duration_words
from riverlens.report.blocks import Points, Section, Text
from riverlens.report.lstm.importance import attribution_shares_section
from riverlens.report.lstm.influence import influence_findings, influence_section
from riverlens.report.lstm.probes import probe_findings, probes_section
from riverlens.report.lstm.training import (
    ceiling_findings,
    ceiling_section,
    training_findings,
    training_section,
)
from riverlens.report.page import Page
from riverlens.report.results import Finished, Results, lead_words
from riverlens.report.sections.data import data_section
from riverlens.report.sections.effects import effects_section
from riverlens.report.sections.floods import floods_section
from riverlens.report.sections.hydrograph import hydrograph_section
from riverlens.report.sections.importance import importance_section
from riverlens.report.sections.lags import lags_section
from riverlens.report.sections.local import local_section
from riverlens.report.sections.outages import hindsight_alerts, outage_findings, outages_section
from riverlens.report.sections.selection import selection_section
from riverlens.report.sections.skill import skill_section
from riverlens.report.sections.storms import storms_section
from riverlens.report.sections.trust import trust_section
from riverlens.report.sections.tuning import tuning_section
from riverlens.report.sections.warnings import band_findings, warning_findings, warnings_section
from riverlens.report.ungauged_report import is_ungauged, ungauged_findings, ungauged_sections
from riverlens.report.wording import (
    flood_size_words,
    importance_words,
    largest_flood_words,
    skill_words,
)
from riverlens.words import capitalised

# A section gives None when the run has nothing for it.
SECTIONS: tuple[Callable[[Results], Section | None], ...] = (
    skill_section,
    hydrograph_section,
    floods_section,
    ceiling_section,
    storms_section,
    warnings_section,
    outages_section,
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
    data_section,
)


def findings(run: Finished) -> list[str]:
    """What a reader with one minute should know, the most important first."""
    results = Results(run)
    if is_ungauged(results):
        return ungauged_findings(results)
    part, lead = results.parts[0], results.main_lead
    sentences = [
        *alerts(results),
        *(
            skill_words(results, each)
            for each in results.parts
            if each == part or _loses(results, each)
        ),
        *([flood_size_words(results)] if results.parts[0] == "test" else []),
        *largest_flood_words(results, part, lead),
        *importance_words(results, lead),
    ]
    for make in (training_findings, influence_findings, probe_findings, ceiling_findings):
        sentences += make(results)
    for make in (band_findings, warning_findings, outage_findings):
        sentences += make(results)
    return sentences


def _loses(results: Results, part: str) -> bool:
    """A defeat by persistence belongs in the findings, whichever part leads."""
    return not results.simulates and bool((results.scores(part).rmse_ratio > 1).any())


def alerts(results: Results) -> Iterator[str]:
    """What limits the worth of everything else in the report."""
    yield from hindsight_alerts(results)
    if results.periods.peak["train"] <= results.target.scale.floor:
        yield "The target never varies in training, so the model has learned nothing."
    if "test" not in results.parts:
        yield "There is no test period, so all skill below comes from the folds."
    elif results.parts[0] != "test":
        yield (
            "The test period holds no flood, so it leaves the model not verified on floods: "
            f"go by the folds. {flood_size_words(results)}"
        )
    if results.parts[0] == "validation" and (results.study.selection or results.study.tuning):
        yield "The folds also chose the features or the settings, so their skill is too hopeful."
    elif results.parts[0] == "validation" and "folds" in results.kind.words:
        yield results.kind.words["folds"]


def report_page(run: Finished) -> Page:
    results = Results(run)
    subtitle = (
        f"{capitalised(results.target.label)}, {'simulated' if results.simulates else 'forecast'} "
        f"every {duration_words(results.clock.step)} by the {results.kind.label}. "
        f"Times are in {results.study.timezone}."
    )
    if is_ungauged(results):
        return Page(results.study.title, subtitle, ungauged_sections(results))
    warned = list(alerts(results))
    summary = [Text(alert, "alert") for alert in warned]
    opening = Section("Findings", [*summary, Points(findings(run)[len(warned) :])])
    sections = [opening, *filter(None, (make(results) for make in SECTIONS))]
    leads = {lead: lead_words(lead) for lead in results.drawn_leads}
    return Page(results.study.title, subtitle, sections, leads, results.main_lead)
