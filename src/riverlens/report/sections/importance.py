"""Which series and features the model rests on."""

from collections.abc import Iterator

import pandas as pd
import plotly.graph_objects as go

from riverlens.report.blocks import Block, Figure, Section, Text, by_lead
from riverlens.report.drawing import new_figure, plain
from riverlens.report.results import Results, lead_words, part_words
from riverlens.report.wording import importance_words

_FEATURES_DRAWN = 15


def importance_section(results: Results) -> Section:
    part = results.tables["importance"].part.iloc[0]
    note = f"Shares of the mean absolute contribution in {part_words(part)}."
    if results.study.model.type == "hybrid" and not results.simulates:
        note += (
            " The hybrid starts from the last known value, so they describe the change from there."
        )
    note += " They say what the model uses, which among similar gauges need not be the cause."
    by_series = Figure(_by_series(results), "Each series' share at each lead.")
    return Section("Importance", [Text(note), by_series, *by_lead(results, _at_lead)])


def _stacked_shares(results: Results, shares: pd.DataFrame, labels: list[str]) -> go.Figure:
    """A horizontal bar for each row of `shares`, whose columns are series."""
    figure = new_figure(
        130 + 28 * len(shares),
        barmode="stack",
        xaxis={"title": "Share (%)"},
        yaxis={"autorange": "reversed", "type": "category"},
        legend={"traceorder": "normal"},
        showlegend=True,
    )
    for name in (name for name in results.gauges if name in shares):
        figure.add_bar(
            x=100 * shares[name].fillna(0).to_numpy(),
            y=[plain(label) for label in labels],
            orientation="h",
            name=plain(results.series_label(name)),
            marker_color=results.colour(name),
            xhoverformat=".1f",
        )
    return figure


def _by_series(results: Results) -> go.Figure:
    rows = results.select("importance", method="shap")
    shares = rows.pivot_table("share", "lead_hours", "series", "sum")
    return _stacked_shares(results, shares, [lead_words(lead) for lead in shares.index])


def _at_lead(results: Results, lead: float) -> Iterator[Block]:
    rows = results.select("importance", method="shap", lead_hours=lead)
    top = rows.groupby("feature").share.sum().nlargest(_FEATURES_DRAWN).index
    shares = rows[rows.feature.isin(top)].pivot_table("share", "feature", "series", "sum").loc[top]
    labels = results.tables["features"].set_index("feature").label[top]
    yield from map(Text, importance_words(results, lead))
    caption = f"The features that count most at {lead_words(lead)}, coloured by their series."
    yield Figure(_stacked_shares(results, shares, list(labels)), caption)
