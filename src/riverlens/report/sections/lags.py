"""How far back each series matters, by correlation alone."""

import pandas as pd
import plotly.graph_objects as go

from riverlens.report.blocks import Block, Figure, Folded, Section, Text
from riverlens.report.drawing import PERSISTENCE, new_figure, plain
from riverlens.report.results import Results, lead_words
from riverlens.words import list_words

_CAPTIONS = {
    "ccf": "Correlation of the target with each series a lag earlier. Dashed: the threshold.",
    "acf": "Autocorrelation. Dashed: Bartlett's 95 % band for the target.",
    "pacf": "Partial autocorrelation. Dashed: the 95 % band for the target.",
}
_MOST_NAMED = 8


def lags_section(results: Results) -> Section:
    table = results.tables["lags"].dropna(subset="value")
    figures: dict[str, Block] = {
        method: Figure(_correlogram(results, rows), f"{caption} Dots are the suggested lags.")
        for method, caption in _CAPTIONS.items()
        if len(rows := table[table.method == method])
    }
    use = "The model has" if results.study.features.suggested_lags else "To add"
    how = "." if results.study.features.suggested_lags else ", set suggested_lags in [features]."
    advice = results.kind.words.get("lags", f"{use} the suggested lags{how}")
    blocks: list[Block] = [Text(f"These are for the training period. {advice}", "note")]
    if "ccf" in figures:
        blocks = [
            Text(_strongest(results, table[table.method == "ccf"])),
            figures.pop("ccf"),
            *blocks,
        ]
    return Section("Lags", [*blocks, Folded("Autocorrelation", list(figures.values()))])


def _strongest(results: Results, ccf: pd.DataFrame) -> str:
    best = ccf.loc[ccf.value.abs().groupby(ccf.series).idxmax()].nlargest(_MOST_NAMED, "value")
    clauses = [
        f"{results.series_label(row.series)} {lead_words(row.lag_hours)} earlier ({row.value:.2f})"
        for row in best.itertuples()
    ]
    return f"The target correlates best with {list_words(clauses)}."


def _correlogram(results: Results, rows: pd.DataFrame) -> go.Figure:
    figure = new_figure(
        320, xaxis={"title": "Lag (h)"}, yaxis={"title": "Correlation"}, showlegend=True
    )
    for name, own in rows.groupby("series", sort=False):
        figure.add_scatter(
            x=own.lag_hours.to_numpy("float32"),
            y=own.value.to_numpy("float32"),
            name=plain(results.series_label(str(name))),
            mode="lines+markers",
            line={"color": results.colour(str(name)), "width": 1.4},
            marker={"size": 6 * own.suggested.to_numpy("int8"), "opacity": 1},
        )
    first = rows[rows.series == rows.series.iloc[0]]
    for sign in (1,) if rows.method.iloc[0] == "ccf" else (1, -1):
        dashed = {"color": PERSISTENCE, "dash": "dash", "width": 1}
        figure.add_scatter(
            x=first.lag_hours,
            y=sign * first.band,
            mode="lines",
            line=dashed,
            showlegend=False,
            hoverinfo="skip",
        )
    return figure
