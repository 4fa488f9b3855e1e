"""A run's findings in words: the verdict, the evidence against the model, and each lead's facts."""

from collections.abc import Iterator

from riverlens.report.blocks import AtLead, Block, Heading, Points, Section, Text
from riverlens.report.lstm.influence import influence_findings
from riverlens.report.lstm.probes import probe_findings
from riverlens.report.lstm.training import ceiling_findings, training_findings
from riverlens.report.results import Results, lead_words
from riverlens.report.sections.floods import flood_findings, unjudged_findings
from riverlens.report.sections.outages import outage_findings
from riverlens.report.sections.warnings import band_findings, warning_findings
from riverlens.report.wording import flood_size_words, importance_words, skill_words


def all_findings(results: Results) -> list[str]:
    """Those of the main lead stand for all."""
    lead = results.main_lead
    return [_verdict(results), *_evidence(results), *_at(results, lead), *_others(results)]


def findings_section(results: Results) -> Section:
    blocks: list[Block] = [Text(_verdict(results), "verdict")]
    if evidence := list(_evidence(results)):
        blocks += [Heading("The worst evidence"), Points(evidence)]
    for lead in results.drawn_leads:
        title = "The simulation" if results.simulates else f"{lead_words(lead)} ahead"
        blocks.append(AtLead(lead, [Heading(title), Points(list(_at(results, lead)))]))
    if others := list(_others(results)):
        blocks += [Heading("Also"), Points(others)]
    return Section("Findings", blocks)


def _verdict(results: Results) -> str:
    return str(results.tables["cautions"].text.iloc[0])


def _evidence(results: Results) -> Iterator[str]:
    yield from results.select("cautions", kind="evidence").text
    yield from unjudged_findings(results)
    yield from warning_findings(results)
    if results.parts[0] == "validation" and (results.study.selection or results.study.tuning):
        yield "The folds also chose the features or the settings, so their skill is too hopeful."


def _at(results: Results, lead: float) -> Iterator[str]:
    yield from flood_findings(results, lead)
    yield " ".join(skill_words(results, part, [lead]) for part in results.parts)
    yield from band_findings(results, lead)
    yield from importance_words(results, lead, only_with_floods=True)
    yield from outage_findings(results, lead)


def _others(results: Results) -> Iterator[str]:
    if "test" in results.parts:
        yield flood_size_words(results)
    if results.parts[0] == "validation" and "folds" in results.kind.words:
        yield results.kind.words["folds"]
    for make in (training_findings, influence_findings, probe_findings, ceiling_findings):
        yield from make(results)
