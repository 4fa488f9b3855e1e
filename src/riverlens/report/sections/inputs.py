"""The model's inputs: what was read, what comes from upstream, and what losing each costs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.clock import duration_words
from riverlens.common.words import amount_words, capitalised, number_words
from riverlens.report import drawing
from riverlens.report.blocks import Block, Figure, Folded, Section, Text, by_lead, tabulate
from riverlens.report.results import Results, at_words, lead_words, part_words
from riverlens.report.wording import percent

INFLOW_NOTE = Text(
    "Both are fitted to the training period. A gauge also stands for the ungauged streams that "
    "rise with it, so the shares need not add up to 100 %.",
    "note",
)
_NO_COST = 1.005  # a factor on the error that rounds to no change


def data_section(results: Results) -> Section:
    def span(row: pd.Series) -> dict[str, str]:
        ends = {"First": row.first, "Last": row.last}
        return {end: "" if pd.isna(t) else results.clock.label_words(t) for end, t in ends.items()}

    coverage = [
        {
            "Series": results.series_label(row.series),
            **span(row),
            "Present (%)": f"{100 * row.share_present:.1f}",
            "Gaps": f"{row.gaps:,}",
            "Longest gap": duration_words(row.longest_gap) if row.gaps else "",
        }
        for row in results.tables["coverage"].itertuples()
    ]
    notes = [
        {"Series": results.series_label(row.series), "Action": row.action, "Why": row.reason}
        | span(row)
        for row in results.tables["data_notes"].itertuples()
    ]
    timeline = Figure(_timeline(results), "When each series has readings.")
    masked = tabulate(notes, 3) if notes else Text("No value was masked or found doubtful.")
    return Section("Data", [timeline, tabulate(coverage, 3), masked])


def _timeline(results: Results) -> go.Figure:
    series = results.tables["coverage_timeline"].groupby("series", sort=False)
    height = 80 + 26 * len(series)
    figure = drawing.rows_figure(height, xaxis_type="date", showlegend=False, barmode="overlay")
    for name, stretches in series:
        starts = drawing.wall_clock(stretches.start)
        figure.add_bar(
            base=starts,
            x=np.maximum(drawing.wall_clock(stretches.end) - starts, 1),
            y=[drawing.plain(results.series_label(name))] * len(stretches),
            orientation="h",
            marker={"color": results.colour(name), "line_width": 0},
            hoverinfo="y",
        )
    return figure


def routing_section(results: Results) -> Section | None:
    if "routing" not in results.tables:
        return None
    part = results.tables["routing_scores"].part.iloc[-1]
    errors = [
        {
            "Lead": lead_words(row.lead_hours),
            f"RMSE in {part_words(part)}": amount_words(row.rmse, results.target.unit),
            "Without routing": amount_words(row.rmse_alone, results.target.unit),
        }
        for row in results.select("routing_scores", part=part).itertuples()
    ]
    inflows = [inflow_cells(row) for row in results.tables["routing"].itertuples()]
    method = Text(
        f"The {results.kind.label} is blended with the flow from upstream, measured and forecast, "
        "routed down. All scores here are of the blend, and any explanations of the model alone."
    )
    return Section("Routing", [method, tabulate(errors), tabulate(inflows), INFLOW_NOTE])


def inflow_cells(inflow: pd.Series) -> dict[str, str]:
    hours = inflow.travel_hours
    return {
        "From": capitalised(inflow.label),
        "Mean travel time": "-" if np.isnan(hours) else f"{hours:.0f} h",
        "Share of its flow": percent(inflow.share),
    }


def outages_section(results: Results) -> Section | None:
    if "outages" not in results.tables:
        return None
    part = part_words(results.tables["outages"].part.iloc[0])
    method = f"Each gauge in turn is dead throughout {part}, and the models stay as they are."
    return Section("Outages", [Text(method), *by_lead(results, _outages), *_perfect_rain(results)])


def outage_findings(results: Results, lead: float) -> Iterator[str]:
    """Sentences on the gauge that is missed most, and on the loss of the target's own."""
    if (rows := results.select("outages", lead)).empty:
        return
    where = f"{at_words(lead)} in {results.rows_words(rows.part.iloc[0])}"
    rows = rows[(rows.usual_rmse > 0) & rows.rmse.notna()].set_index("series")
    costs = rows.rmse / rows.usual_rmse
    others = costs.drop(results.target.name, errors="ignore")
    if others.max() < _NO_COST:
        yield f"The loss of no other single input raises the error{where}."
    elif len(others):
        name = others.idxmax()
        side = "still below" if rows.rmse[name] < rows.persistence_rmse[name] else "above"
        verdict = f", {side} persistence's" if lead else ""
        yield (
            f"The input that is missed most is {results.series_label(name)}: without it the "
            f"error{where} is {percent(others[name] - 1)} higher{verdict}."
        )
    if results.target.name in costs:
        times = number_words(costs[results.target.name], 2)
        yield f"With the target's own gauge long dead, the error{where} is {times} times as large."


def _outages(results: Results, lead: float) -> Iterator[Block]:
    yield Text(" ".join(outage_findings(results, lead)))
    rows = results.select("outages", lead).sort_values("rmse", ascending=False)
    others = rows[(rows.series != results.target.name) & rows.rmse.notna()]
    if len(others):
        caption = f"The error{at_words(lead)} without each input other than the target."
        yield Figure(_outage_figure(results, others), caption)
    cells = [
        {
            "Dead gauge": capitalised(results.series_label(row.series)),
            drawing.with_unit("RMSE", results.target.unit): number_words(row.rmse),
            "With it": number_words(row.usual_rmse),
            "Persistence": number_words(row.persistence_rmse),
            "In the 90 % band": percent(row.coverage),
            "No forecast": f"{row.rows_without_forecast:,} times",
        }
        for row in rows.itertuples()
    ]
    note = Text("Persistence keeps the target's gauge in every row.", "note")
    yield Folded("The numbers, with the target's own gauge", [tabulate(cells), note])


def _outage_figure(results: Results, rows: pd.DataFrame) -> go.Figure:
    labels = drawing.categories(f"Without {results.series_label(name)}" for name in rows.series)
    colours = [results.colour(name) for name in rows.series]
    title = drawing.axis_title("RMSE", results.target.unit)
    figure = drawing.rows_figure(110 + 28 * len(rows), title)
    figure.add_bar(x=rows.rmse, y=labels, orientation="h", marker_color=colours, showlegend=False)
    for errors, name, colour in (
        (rows.usual_rmse, "With every gauge", drawing.OBSERVED),
        (rows.persistence_rmse, "Persistence", drawing.PERSISTENCE),
    ):
        marker = {"symbol": "line-ns", "size": 22, "line": {"color": colour, "width": 2}}
        figure.add_scatter(x=errors, y=labels, name=name, mode="markers", marker=marker)
    return figure


def _perfect_rain(results: Results) -> Iterator[Block]:
    if "perfect_rain" not in results.tables:
        return
    caveat = Text(
        "This is not forecast skill. The last column uses the rain that fell after each issue "
        "time, which nobody knew. It shows how well rain scenarios are turned into flow.",
        "alert",
    )
    rows = [
        {
            "Lead": lead_words(row.lead_hours),
            "Real RMSE, test period": number_words(row.real_rmse),
            "If the rain had been known": number_words(row.rmse_if_rain_were_known),
        }
        for row in results.tables["perfect_rain"].itertuples()
    ]
    yield Folded("Hindsight, not skill: with perfect future rain", [caveat, tabulate(rows)])
