"""Skill by lead and by fold, beside persistence and climatology."""

from collections.abc import Iterator

import plotly.graph_objects as go

from riverlens.common.words import capitalised, number_words
from riverlens.report.blocks import Block, Figure, Folded, Heading, Section, Table, Text, by_lead
from riverlens.report.drawing import FORECAST, PERSISTENCE, axis_title, new_figure
from riverlens.report.results import Results, lead_words, part_words
from riverlens.report.wording import metric_words, percent, skill_words
from riverlens.scores import SCORES
from riverlens.verification import POOLED

_METRICS = ("persistence_index", "nse", "log_nse", "kge", "rmse", "mae", "r2_pearson", "bias")
_CLIMATOLOGY = "#009E73"


def skill_section(results: Results) -> Section:
    blocks: list[Block] = []
    if len(results.leads) > 1:
        caption = (
            "The error at each lead. Lower is better, but the verdict also asks for the peaks."
        )
        blocks.append(Figure(_error_by_lead(results), caption))
    for part in results.parts:
        period, words = results.periods.loc[part], results.clock.label_words
        span = f"{words(period['first'])} to {words(period['last'])}"
        blocks += [Heading(f"{capitalised(part_words(part))}, {span}"), *_part(results, part)]
    if "outside_forecasts" in results.tables:
        blocks += [Heading("Other models' forecasts"), *_outside(results)]
    return Section("Skill", [*blocks, Folded("Each fold", by_lead(results, _folds))])


def _error_by_lead(results: Results) -> go.Figure:
    figure = new_figure(
        320,
        xaxis={"title": "Lead (h)", "rangemode": "tozero"},
        yaxis={"title": axis_title("RMSE", results.target.unit), "rangemode": "tozero"},
    )
    lines = [("value", "Model", FORECAST), ("persistence", "Persistence", PERSISTENCE)]
    # At short leads its error is so large that it would flatten the others.
    if "climatology" in set(results.tables["verdicts"].get("reference", ())):
        lines.append(("climatology", "Climatology", _CLIMATOLOGY))
    for part, dash in zip(results.parts, ("solid", "dot"), strict=False):
        for column, name, colour in lines:
            errors = results.scores(part, column).rmse
            figure.add_scatter(
                x=errors.index,
                y=errors,
                name=f"{name}, {part_words(part).removeprefix('the ')}",
                mode="lines+markers",
                line={"color": colour, "dash": dash},
                visible=True if part == results.parts[0] else "legendonly",
            )
    return figure


def _part(results: Results, part: str) -> Iterator[Block]:
    yield Text(skill_words(results, part, results.drawn_leads))
    ours, theirs = results.scores(part), results.scores(part, "persistence")
    verdicts = results.verdicts(part)
    rows = [
        [
            lead_words(lead),
            metric_words("persistence_index", ours.persistence_index[lead]),
            *(
                f"{metric_words(m, ours[m][lead])} ({metric_words(m, theirs[m][lead])})"
                for m in _METRICS[1:]
            ),
        ]
        for lead in results.leads
    ]
    titles = ["Lead", *(_metric_title(results, metric) for metric in _METRICS)]
    if "climatology" in results.tables["scores"]:
        usual = results.scores(part, "climatology").rmse
        rows = [[*row, metric_words("rmse", error)] for row, error in zip(rows, usual, strict=True)]
        titles.append("RMSE of climatology")
    yield Table(titles, rows)
    notes = results.select("scores", part=part, fold=POOLED)
    notes = notes[notes.note != ""]
    undefined = dict.fromkeys(f"{SCORES[n.metric].label}: {n.note}" for n in notes.itertuples())
    unissued = results.periods.rows_without_forecast[part]
    missed = [f"At {unissued:,} times too little was known to forecast."] if unissued else []
    legend = "Persistence's own scores are in brackets. A positive bias is too high."
    yield Text(" ".join([legend, *undefined, *missed]), "note")
    ratings = [
        [
            lead_words(lead),
            f"{verdict.moriasi} ({verdict.persistence_moriasi})",
            f"{verdict.ritter} ({verdict.persistence_ritter})",
            metric_words("rmse_ratio", ours.rmse_ratio[lead]),
            " to ".join(
                metric_words("rmse_ratio", verdict[f"rmse_ratio_{end}"]) for end in ("low", "high")
            ),
        ]
        for lead, verdict in verdicts.iterrows()
    ]
    header = ["Lead", "Moriasi", "Ritter", "RMSE over persistence's", "Its 95 % interval"]
    caveat = "The ratings were made for simulations, and persistence often earns the best of them."
    yield Folded("Ratings and intervals", [Table(header, ratings, 3), Text(caveat, "note")])


def _outside(results: Results) -> Iterator[Block]:
    rows = [
        [
            *(results.series_label(row.series), lead_words(row.lead_hours), percent(row.weight)),
            *(number_words(row.slope), results.target.amount(row.intercept), percent(row.carry)),
        ]
        for row in results.tables["outside_forecasts"].itertuples()
    ]
    yield Table(["Forecast", "Lead", "Weight", "Times", "Plus", "Present miss kept"], rows, 2)
    note = "The scores are of the blend. Importance, effects and checks are of the run's own model."
    yield Text(note, "note")


def _folds(results: Results, lead: float) -> Iterator[Block]:
    scores = results.select("scores", part="validation", lead_hours=lead)
    scores = scores[scores.fold != POOLED]
    verdicts = results.select("verdicts", part="validation", lead_hours=lead).set_index("fold")
    number, rows = results.target.number, []
    for fold, group in scores.groupby("fold", sort=False):
        value = group.set_index("metric").value
        observed = f"{number(value.observed_min)} to {number(value.observed_max)}"
        rated = [verdicts.moriasi[fold], verdicts.ritter[fold]]
        rows.append([str(fold), observed, *(metric_words(m, value[m]) for m in _METRICS), *rated])
    titles = [_metric_title(results, metric) for metric in _METRICS]
    yield Table([f"Fold, at {lead_words(lead)}", "Observed", *titles, "Moriasi", "Ritter"], rows)


def _metric_title(results: Results, metric: str) -> str:
    score, unit = SCORES[metric], results.target.unit
    return f"{score.label} ({unit})" if score.has_unit and unit else score.label
