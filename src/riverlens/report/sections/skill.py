"""Skill by lead and by fold, and the whole hindcast against the observations."""

from collections.abc import Iterator

import pandas as pd
import plotly.graph_objects as go

from riverlens.common.words import capitalised, number_words
from riverlens.report import drawing
from riverlens.report.blocks import Block, Figure, Folded, Heading, Section, Text, by_lead, tabulate
from riverlens.report.drawing import FORECAST, PERSISTENCE, line
from riverlens.report.results import Results, at_words, lead_words, part_words
from riverlens.report.wording import (
    interval_words,
    metric_words,
    metrics_beside,
    percent,
    score_words,
    skill_words,
)
from riverlens.scores import SCORES
from riverlens.verification import POOLED

# Floods keep every point of a long line, and quiet spells give way.
_MOST_IN_A_LINE = 12_000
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
        span = " to ".join(map(results.clock.label_words, _span(results, part)))
        blocks += [Heading(f"{capitalised(part_words(part))}, {span}"), *_part(results, part)]
    if "outside_forecasts" in results.tables:
        blocks += [Heading("Other models' forecasts"), *_outside(results)]
    return Section("Skill", [*blocks, Folded("Each fold", by_lead(results, _folds))])


def _span(results: Results, part: str) -> pd.Series:
    return results.periods.loc[part, ["first", "last"]]


def _error_by_lead(results: Results) -> go.Figure:
    figure = drawing.error_by_lead_figure(results.target.unit)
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
    rows = []
    for lead in results.leads:
        cells = {"Lead": lead_words(lead)}
        cells["Persistence index"] = score_words(ours.persistence_index[lead])
        for metric in _METRICS[1:]:
            both = metrics_beside(metric, ours[metric][lead], theirs[metric][lead])
            cells[_metric_title(results, metric)] = both
        if "climatology" in results.tables["scores"]:
            usual = results.scores(part, "climatology").rmse[lead]
            cells["RMSE of climatology"] = number_words(usual)
        rows.append(cells)
    yield tabulate(rows)
    notes = results.select("scores", part=part, fold=POOLED)
    notes = notes[notes.note != ""]
    undefined = dict.fromkeys(f"{SCORES[n.metric].label}: {n.note}" for n in notes.itertuples())
    unissued = results.periods.rows_without_forecast[part]
    missed = [f"At {unissued:,} times too little was known to forecast."] if unissued else []
    legend = "Persistence's own scores are in brackets. A positive bias is too high."
    yield Text(" ".join([legend, *undefined, *missed]), "note")
    ratings = [
        {
            "Lead": lead_words(row.lead_hours),
            "Moriasi": f"{row.moriasi} ({row.persistence_moriasi})",
            "Ritter": f"{row.ritter} ({row.persistence_ritter})",
            "RMSE over persistence's": score_words(ours.rmse_ratio[row.lead_hours]),
            "Its 95 % interval": interval_words(row),
        }
        for row in results.select("verdicts", part=part, fold=POOLED).itertuples()
    ]
    caveat = "The ratings were made for simulations, and persistence often earns the best of them."
    yield Folded("Ratings and intervals", [tabulate(ratings, 3), Text(caveat, "note")])


def _outside(results: Results) -> Iterator[Block]:
    rows = [
        {
            "Forecast": results.series_label(row.series),
            "Lead": lead_words(row.lead_hours),
            "Weight": percent(row.weight),
            "Times": number_words(row.slope),
            "Plus": results.target.amount(row.intercept),
            "Present miss kept": percent(row.carry),
        }
        for row in results.tables["outside_forecasts"].itertuples()
    ]
    yield tabulate(rows, 2)
    note = "The scores are of the blend. Importance, effects and checks are of the run's own model."
    yield Text(note, "note")


def _folds(results: Results, lead: float) -> Iterator[Block]:
    number = results.target.number
    rows = []
    for row in results.select("verdicts", lead, part="validation").itertuples():
        if row.fold == POOLED:
            continue
        scores = results.select("scores", lead, part="validation", fold=row.fold)
        value = scores.set_index("metric").value
        rows.append(
            {
                f"Fold{at_words(lead)}": str(row.fold),
                "Observed": f"{number(value.observed_min)} to {number(value.observed_max)}",
                **{_metric_title(results, m): metric_words(m, value[m]) for m in _METRICS},
                "Moriasi": row.moriasi,
                "Ritter": row.ritter,
            }
        )
    yield tabulate(rows)


def _metric_title(results: Results, metric: str) -> str:
    score = SCORES[metric]
    return drawing.with_unit(score.label, results.target.unit if score.has_unit else "")


def hydrograph_section(results: Results) -> Section:
    return Section("Hydrograph", by_lead(results, _hindcast))


def _hindcast(results: Results, lead: float) -> Iterator[Block]:
    ahead = f" {lead_words(lead)} ahead" if lead else ""
    yield Figure(
        _hydrograph(results, lead),
        f"Observations and the hindcast{ahead}, each from a model that had not seen that stretch. "
        "Drag to zoom, double-click to go back. In a long record, quiet spells are thinned.",
    )
    part = results.parts[0]
    rows = results.select("hindcast", lead, part=part)
    forecasts = pd.DataFrame({"Model": rows.forecast, "Persistence": rows.persistence})
    colours = {"Model": FORECAST, "Persistence": PERSISTENCE}
    yield Figure(
        drawing.scatter_panels(rows.observed, forecasts, colours, results.target.unit),
        f"The hindcast{ahead} against the observations in {part_words(part)}, thinned when low.",
    )


def _hydrograph(results: Results, lead: float) -> go.Figure:
    record = results.record.join(results.hindcast(lead).forecast)
    shown = record[_is_drawn(record.observed)]
    traces = [
        line(shown.index, shown.forecast, "Hindcast", FORECAST, width=1.2),
        line(shown.index, shown.observed, "Observed", drawing.OBSERVED, width=1.2),
    ]
    rain = _heaviest(record.rain) if "rain" in record else None
    figure = drawing.river_figure(rain, results.clock, results.target, traces, [390])
    if "test" in results.parts:
        figure.add_vrect(
            *drawing.wall_clock(_span(results, "test")),
            fillcolor=drawing.SHADE,
            line_width=0,
            label={"text": "test period", "textposition": "top left"},
            row=1 if rain is None else 2,
            col=1,
        )
    return figure


def _heaviest(rain: pd.Series) -> pd.Series:
    """The wettest steps, each after a dry one, so that a stepped line draws them as bars."""
    heavy = rain.where(rain.rank(method="first", ascending=False) <= _MOST_IN_A_LINE / 2).fillna(0)
    return heavy[(heavy > 0) | (heavy.shift(-1, fill_value=1) > 0)]


def _is_drawn(river: pd.Series) -> pd.Series:
    """A mask of the fastest changes with their neighbours, and an even comb over the rest."""
    change = river.interpolate().diff().abs().fillna(0)
    nearby = change.rolling(7, center=True, min_periods=1).max()
    keep = nearby.rank(method="first", ascending=False) <= 0.75 * _MOST_IN_A_LINE
    keep.iloc[:: max(4 * len(keep) // _MOST_IN_A_LINE, 1)] = True
    return keep | (len(keep) <= _MOST_IN_A_LINE)
