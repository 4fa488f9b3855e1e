"""A run's findings, in words."""

from collections.abc import Iterator

from riverlens.report.lstm.ceiling import ceiling_findings
from riverlens.report.lstm.influence import influence_findings
from riverlens.report.lstm.probes import probe_findings
from riverlens.report.lstm.training import training_findings
from riverlens.report.results import Finished, Results
from riverlens.report.sections.outages import hindsight_alerts, outage_findings
from riverlens.report.sections.warnings import band_findings, warning_findings
from riverlens.report.ungauged_report import is_ungauged, ungauged_findings
from riverlens.report.wording import (
    flood_size_words,
    importance_words,
    largest_flood_words,
    skill_words,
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
