"""The report of one run: its findings in words, and its sections in order."""

from collections.abc import Callable, Iterator

from riverlens.clock import duration_words
from riverlens.common.words import capitalised
from riverlens.report.blocks import AtLead, Block, Heading, Points, Section, Text
from riverlens.report.lstm.influence import (
    attribution_shares_section,
    influence_findings,
    influence_section,
)
from riverlens.report.lstm.probes import probe_findings, probes_section
from riverlens.report.lstm.training import (
    ceiling_findings,
    ceiling_section,
    training_findings,
    training_section,
)
from riverlens.report.page import Page
from riverlens.report.results import Finished, Results, lead_words
from riverlens.report.sections.choices import selection_section, tuning_section
from riverlens.report.sections.effects import effects_section
from riverlens.report.sections.floods import flood_findings, floods_section, unjudged_findings
from riverlens.report.sections.importance import importance_section, trust_section
from riverlens.report.sections.inputs import (
    data_section,
    outage_findings,
    outages_section,
    routing_section,
)
from riverlens.report.sections.lags import lags_section
from riverlens.report.sections.local import local_section
from riverlens.report.sections.skill import hydrograph_section, skill_section
from riverlens.report.sections.storms import storms_section
from riverlens.report.sections.warnings import band_findings, warning_findings, warnings_section
from riverlens.report.ungauged_report import is_ungauged, ungauged_findings, ungauged_sections
from riverlens.report.wording import importance_words, skill_words

# After the findings, what a newcomer needs comes first, and the papers' methods last.
# A section gives None when the run has nothing for it.
SECTIONS: tuple[Callable[[Results], Section | None], ...] = (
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
    if is_ungauged(results):
        return ungauged_findings(results)
    return [
        _verdict(results),
        *_evidence(results),
        *warning_findings(results),
        *_at_lead(results, results.main_lead),
        *_others(results),
    ]


def report_page(run: Finished) -> Page:
    results = Results(run)
    subtitle = (
        f"{capitalised(results.target.label)}, {'simulated' if results.simulates else 'forecast'} "
        f"every {duration_words(results.clock.step)} by the {results.kind.label}. "
        f"Times are in {results.study.timezone}."
    )
    if is_ungauged(results):
        return Page(results.study.title, subtitle, ungauged_sections(results))
    sections = [_findings_section(results), *filter(None, (make(results) for make in SECTIONS))]
    leads = {lead: lead_words(lead) for lead in results.drawn_leads}
    return Page(results.study.title, subtitle, sections, leads, results.main_lead)


def _findings_section(results: Results) -> Section:
    def listed(title: str, sentences: Iterator[str]) -> list[Block]:
        points = list(sentences)
        return [Heading(title), Points(points)] if points else []

    blocks = [
        Text(_verdict(results), "verdict"),
        *listed("The worst evidence", _evidence(results)),
        *listed("Warning levels", warning_findings(results)),
    ]
    for lead in results.drawn_leads:
        title = f"{lead_words(lead)} ahead" if lead else "The simulation"
        blocks.append(AtLead(lead, listed(title, _at_lead(results, lead))))
    return Section("Findings", blocks + listed("Also", _others(results)))


def _verdict(results: Results) -> str:
    return str(results.tables["cautions"].text.iloc[0])


def _evidence(results: Results) -> Iterator[str]:
    yield from results.select("cautions", kind="evidence").text
    yield from unjudged_findings(results)
    if results.parts[0] == "validation" and (results.study.selection or results.study.tuning):
        yield "The folds also chose the features or the settings, so their skill is too hopeful."


def _at_lead(results: Results, lead: float) -> Iterator[str]:
    yield from flood_findings(results, lead)
    yield " ".join(skill_words(results, part, [lead]) for part in results.parts)
    yield from band_findings(results, lead)
    # Shares from quiet rows say little.
    if any(map(results.flood_count, results.select("importance", lead, method="shap").part[:1])):
        yield from importance_words(results, lead)
    yield from outage_findings(results, lead)


def _others(results: Results) -> Iterator[str]:
    if "test" in results.parts:
        yield _flood_size_words(results)
    if results.parts[0] == "validation" and "folds" in results.kind.words:
        yield results.kind.words["folds"]
    for make in (training_findings, influence_findings, probe_findings, ceiling_findings):
        yield from make(results)


def _flood_size_words(results: Results) -> str:
    test, train = results.periods.peak[["test", "train"]]
    amount = results.target.amount
    floor = results.target.scale.floor
    opening = f"The highest value of the test period, {amount(test)}, is"
    if train <= floor:
        return f"{opening} to be set against {amount(train)} in training."
    ratio = (test - floor) / (train - floor)
    size = f"{ratio:.1f} times" if ratio >= 1.05 else f"{100 * ratio:.0f} % of"
    height = f", in height above {amount(floor)}" if floor else ""
    return f"{opening} {size} the highest in training, {amount(train)}{height}."
