"""The overview of a run of many catchments."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from markupsafe import Markup

from riverlens.common.words import number_words
from riverlens.models.kinds import kind_of
from riverlens.report.blocks import AtLead, Block, Points, Section, Table, Text
from riverlens.report.lstm.regional import insight_findings, insight_sections
from riverlens.report.lstm.training import networks_section
from riverlens.report.page import Page
from riverlens.report.regional.figures import Overview, Tables, skill_figures
from riverlens.report.results import lead_words, part_words
from riverlens.report.wording import percent, score_words
from riverlens.study import Study

_LINK = Markup('<a href="{}">{}</a>')


def regional_findings(study: Study, tables: Tables) -> list[str]:
    view = Overview(study, tables)
    return [*_alerts(view), *_findings(view), *insight_findings(study, tables)]


def _alerts(view: Overview) -> Iterator[str]:
    if failed := view.having("failed"):
        count = f"{len(failed)} of {len(view.catchments)} catchments"
        yield f"{count} could not be fitted: {view.some(failed)}."
    if ungauged := view.having("ungauged"):
        check = "Set hold_out in [catchments] to measure how well that goes."
        yield (
            f"With no flow to learn from or to verify on, {view.some(ungauged)} "
            f"{'is' if len(ungauged) == 1 else 'are'} simulated from weather and attributes alone. "
            + ("Go by the held-out catchments." if view.holds_out else check)
        )
    if view.part != "test":
        yield "There is no test period, so all skill below comes from the folds."


def _findings(view: Overview) -> Iterator[str]:
    where = f"In {part_words(view.part)}"
    for lead in view.drawn_leads:
        row = view.summary.loc[lead]
        if view.simulates:
            yield (
                f"{where} the median NSE of {row.catchments} simulated catchments is "
                f"{number_words(row.median_nse, 2)}. Persistence, which knows the value one step "
                f"earlier, has {number_words(row.median_persistence_nse, 2)}."
            )
            yield from _held_out_findings(view, view.at(lead))
            if useless := view.worst_first(lead, "nse <= 0"):
                yield f"The simulation is no better than the mean flow at {view.some(useless)}."
        else:
            yield (
                f"{where}, at {lead_words(lead)}, the model clearly beats persistence in "
                f"{row.clearly_better} of {row.catchments} catchments. Its median error (RMSE) is "
                f"{score_words(row.median_rmse_ratio, 2)} times persistence's."
            )
            if worse := view.worst_first(lead, "rmse_ratio >= 1"):
                yield f"At {lead_words(lead)}, persistence is as good at {view.some(worse)}."
    rows = view.at(view.drawn_leads[0])
    if quiet := list(rows.index[~rows.holds_floods]):
        yield f"No flood falls in {part_words(view.part)} at {view.some(quiet)}."


def _held_out_findings(view: Overview, rows: pd.DataFrame) -> Iterator[str]:
    nse = rows.groupby("status").nse.agg(["median", "size"]).astype(object)
    if {"fitted", "held out"} <= set(nse.index):
        held_out, count = nse.loc["held out"]
        fitted, others = nse.loc["fitted"]
        yield (
            f"In the {count} held out, whose flow the networks never saw, it is "
            f"{number_words(held_out, 2)}, against {number_words(fitted, 2)} in the other "
            f"{others}. Expect the former of a catchment without a gauge."
        )


def overview_page(
    study: Study, tables: Tables, pages: Mapping[str, Path], waiting: int = 0
) -> Page:
    """The overview. `pages` has the path of each catchment's report; some may be `waiting`."""
    view = Overview(study, tables)
    alerts = [Text(alert, "alert") for alert in _alerts(view)]
    asked = study.catchments.attributes if study.catchments else ()
    skill = [AtLead(lead, list(skill_figures(view, lead, asked))) for lead in view.drawn_leads]
    listing = [AtLead(lead, list(_listing(view, lead, pages))) for lead in view.drawn_leads]
    sections = [
        Section(
            "Findings", [*alerts, Points([*_findings(view), *insight_findings(study, tables)])]
        ),
        Section("Skill", [*_summary(view), *skill]),
        Section("Catchments", [*_on_demand(waiting), *listing, *_unscored(view, pages)]),
        *insight_sections(study, tables),
        *filter(None, [networks_section(study, tables)]),
    ]
    noted = view.catchments.query("message != ''").sort_values("status")
    if rows := [[view.title(key), row.status, row.message] for key, row in noted.iterrows()]:
        sections.append(Section("Problems", [Table(["Catchment", "Status", "Reason"], rows, 3)]))
    subtitle = f"A {study.model.type} model for each of {len(pages)} catchments."
    if study.model.is_regional:
        subtitle = (
            f"One {kind_of(study).label}, trained on {len(view.having('fitted'))} catchments."
        )
    leads = {lead: lead_words(lead) for lead in view.drawn_leads}
    return Page(study.title, subtitle, sections, leads, view.drawn_leads[0])


def _on_demand(waiting: int) -> Iterator[Block]:
    if waiting:
        yield Text(
            f"The reports and explanations of {waiting} catchments are made when you ask for them. "
            "In this page's folder, run: riverlens report catchments/ID",
            "note",
        )


def _summary(view: Overview) -> Iterator[Block]:
    header = ["Lead", "Clearly beat persistence", "No better", "RMSE over persistence's", "NSE"]
    rows = [
        [
            lead_words(lead),
            f"{row.clearly_better} of {row.catchments}",
            str(row.no_better),
            score_words(row.median_rmse_ratio),
            f"{score_words(row.median_nse)} ({score_words(row.median_persistence_nse)})",
            score_words(row.median_kge),
            percent(row.median_band_coverage),
        ]
        for lead, row in view.summary.iterrows()
    ]
    yield Table([*header, "KGE", "90 % band held"], rows)
    yield Text(
        "Scores are medians over the catchments, with persistence's in brackets. A gain is clear "
        "if its whole 95 % interval is one.",
        "note",
    )


def _listing(view: Overview, lead: float, pages: Mapping[str, Path]) -> Iterator[Block]:
    rows = [
        [
            _link(view, key, pages) + (", held out" if row.status == "held out" else ""),
            score_words(row.rmse_ratio),
            f"{number_words(row.rmse)} ({number_words(row.persistence_rmse)}) "
            + view.catchments.unit[key],
            f"{score_words(row.nse)} ({score_words(row.persistence_nse)})",
            score_words(row.kge),
            score_words(row.bias, 1),
            percent(row.band_coverage),
        ]
        for key, row in view.at(lead).iterrows()
    ]
    scores = ["RMSE over persistence's", "RMSE", "NSE", "KGE", "Bias (%)", "90 % band held"]
    yield Text("The best first. Each name leads to that catchment's own report.")
    yield Table(["Catchment", *scores], rows)
    yield Text("Persistence's own scores are in brackets. A positive bias is too high.", "note")


def _unscored(view: Overview, pages: Mapping[str, Path]) -> Iterator[Block]:
    scored = view.at(view.drawn_leads[0]).index
    ungauged = view.having("ungauged")
    rows = [
        [
            _link(view, key, pages),
            "it has no flow in " + ("training" if key in ungauged else part_words(view.part)),
        ]
        for key in pages
        if key not in scored
    ]
    if rows:
        yield Table(["Not scored", "Because"], rows, 2)


def _link(view: Overview, catchment: str, pages: Mapping[str, Path]) -> Markup:
    return _LINK.format(quote(pages[catchment].as_posix()), view.title(catchment))
