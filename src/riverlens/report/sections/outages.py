"""What losing each gauge costs, and what is lost by not knowing the rain to come."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.common.words import capitalised, number_words
from riverlens.report.blocks import Block, Figure, Folded, Section, Table, Text, by_lead
from riverlens.report.drawing import OBSERVED, PERSISTENCE, axis_title, new_figure, plain
from riverlens.report.results import Results, lead_words, part_words
from riverlens.report.wording import percent


def outages_section(results: Results) -> Section | None:
    if "outages" not in results.tables:
        return None
    part = part_words(results.tables["outages"].part.iloc[0])
    method = f"Each gauge in turn is dead throughout {part}, and the models stay as they are."
    return Section("Outages", [Text(method), *by_lead(results, _at_lead), *_perfect_rain(results)])


def outage_findings(results: Results, lead: float) -> Iterator[str]:
    """The gauge that is missed most, and the cost of the target's own."""
    if "outages" not in results.tables:
        return
    rows = results.select("outages", lead_hours=lead).set_index("series")
    rows = rows[(rows.usual_rmse > 0) & rows.rmse.notna()]
    costs = rows.rmse / rows.usual_rmse
    at = "" if results.simulates else f" at {lead_words(lead)}"
    at += f" in {results.rows_words(results.tables['outages'].part.iloc[0])}"
    if len(others := costs.drop(results.target.name, errors="ignore")):
        name = others.idxmax()
        if others[name] < 1.005:
            yield f"The loss of no other single input raises the error{at}."
        else:
            beats = rows.rmse[name] < rows.persistence_rmse[name]
            verdict = (
                ""
                if results.simulates
                else f", {'still below' if beats else 'above'} persistence's"
            )
            yield (
                f"The input that is missed most is {results.series_label(name)}: without it the "
                f"error{at} is {percent(others[name] - 1)} higher{verdict}."
            )
    if results.target.name in costs:
        times = number_words(costs[results.target.name], 2)
        yield f"With the target's own gauge long dead, the error{at} is {times} times as large."


def _at_lead(results: Results, lead: float) -> Iterator[Block]:
    yield Text(" ".join(outage_findings(results, lead)))
    rows = results.select("outages", lead_hours=lead).sort_values("rmse", ascending=False)
    others = rows[(rows.series != results.target.name) & rows.rmse.notna()]
    if len(others):
        caption = f"The error at {lead_words(lead)} without each input other than the target."
        yield Figure(_errors(results, others), caption.replace(" at 0 h", ""))
    header = [
        "Dead gauge",
        f"RMSE {results.target.unit}",
        "With it",
        "Persistence",
        "In the 90 % band",
        "No forecast",
    ]
    cells = [
        [
            capitalised(results.series_label(row.series)),
            *map(number_words, (row.rmse, row.usual_rmse, row.persistence_rmse)),
            percent(row.coverage),
            f"{row.rows_without_forecast:,} times",
        ]
        for row in rows.itertuples()
    ]
    note = Text("Persistence keeps the target's gauge in every row.", "note")
    yield Folded("The numbers, with the target's own gauge", [Table(header, cells), note])


def _errors(results: Results, rows: pd.DataFrame) -> go.Figure:
    labels = [plain(f"Without {results.series_label(name)}") for name in rows.series]
    places = np.arange(len(rows))
    figure = new_figure(
        110 + 28 * len(rows),
        xaxis={"title": axis_title("RMSE", results.target.unit), "rangemode": "tozero"},
        yaxis={"tickvals": places, "ticktext": labels, "autorange": "reversed", "zeroline": False},
    )
    colours = [results.colour(name) for name in rows.series]
    figure.add_bar(x=rows.rmse, y=places, orientation="h", marker_color=colours, showlegend=False)
    for column, name, colour in (
        ("usual_rmse", "With every gauge", OBSERVED),
        ("persistence_rmse", "Persistence", PERSISTENCE),
    ):
        marker = {"symbol": "line-ns", "size": 22, "line": {"color": colour, "width": 2}}
        figure.add_scatter(x=rows[column], y=places, name=name, mode="markers", marker=marker)
    return figure


def _perfect_rain(results: Results) -> Iterator[Block]:
    if "perfect_rain" not in results.tables:
        return
    caveat = (
        "This is not forecast skill. The last column uses the rain that fell after each issue "
        "time, which nobody knew. It shows how well rain scenarios are turned into flow."
    )
    rows = [
        [
            lead_words(row.lead_hours),
            *map(number_words, (row.real_rmse, row.rmse_if_rain_were_known)),
        ]
        for row in results.tables["perfect_rain"].itertuples()
    ]
    table = Table(["Lead", "Real RMSE, test period", "If the rain had been known"], rows)
    yield Folded("Hindsight, not skill: with perfect future rain", [Text(caveat, "alert"), table])
