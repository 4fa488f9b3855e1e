"""How far back each series matters, by correlation alone."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.common.words import list_words
from riverlens.report.blocks import Block, Figure, Folded, Section, Text
from riverlens.report.drawing import DASHED, OBSERVED, RAIN, SHADE, new_figure, plain
from riverlens.report.results import Results, lead_words

_CAPTIONS = {
    "ccf": "Correlation of the target with each series a lag earlier. Dashed: the threshold.",
    "acf": "Autocorrelation. Dashed: Bartlett's 95 % band for the target.",
    "pacf": "Partial autocorrelation. Dashed: the 95 % band for the target.",
}
_MOST_NAMED = 8
_MOST_CURVES = 400


def lags_section(results: Results) -> Section:
    table = results.tables["lags"].dropna(subset="value")
    figures: dict[str, Block] = {
        method: Figure(_correlogram(results, rows), f"{caption} Dots are the suggested lags.")
        for method, caption in _CAPTIONS.items()
        if len(rows := table[table.method == method])
    }
    advice = "To add the suggested lags, set suggested_lags in [features]."
    if results.study.features.suggested_lags:
        advice = "The model has the suggested lags."
    advice = results.kind.words.get("lags", advice)
    blocks: list[Block] = []
    if "ccf" in figures:
        blocks += [Text(_strongest(results, table[table.method == "ccf"])), figures.pop("ccf")]
    blocks.append(Text(f"These are for the training period. {advice}", "note"))
    if "pixel_lags" in results.tables:
        for radar, rows in results.tables["pixel_lags"].groupby("radar", sort=False):
            blocks += _pixel_blocks(results, radar, rows)
    return Section("Lags", [*blocks, Folded("Autocorrelation", list(figures.values()))])


def _pixel_blocks(results: Results, radar: str, rows: pd.DataFrame) -> Iterator[Block]:
    curves = rows.pivot(index="lag_hours", columns="pixel", values="value")
    curves = curves.dropna(axis="columns", how="all")
    median = curves.median(axis="columns")
    last = rows.lag_hours[rows.chosen].max()
    threshold = results.study.features.correlation_threshold
    pixels = f"the {curves.shape[1]:,} pixels of {results.gauges[radar].place}"
    if median.max() >= threshold:
        yield Text(
            f"The median of {pixels} correlates best with the target {lead_words(median.idxmax())} "
            f"later ({median.max():.2f}), and at {threshold:g} or more up to {lead_words(last)}. "
            "The model takes every lag up to there."
        )
    else:
        yield Text(
            f"The median of {pixels} never correlates with the target at {threshold:g}, so the "
            f"model takes the usual lags, up to {lead_words(last)}."
        )
    drawn = curves.iloc[:, :: curves.shape[1] // _MOST_CURVES + 1]
    figure = new_figure(320, "Lag (h)", "Correlation", showlegend=True)
    # One trace with a gap after each curve is drawn far faster than hundreds of traces.
    figure.add_scatter(
        x=np.tile(np.append(drawn.index, np.nan), drawn.shape[1]).astype("float32"),
        y=np.pad(drawn.to_numpy("float32").T, ((0, 0), (0, 1)), constant_values=np.nan).ravel(),
        name="Each pixel" if drawn.shape == curves.shape else f"{drawn.shape[1]} of the pixels",
        mode="lines",
        line={"color": RAIN, "width": 0.5},
        opacity=0.5,
        hoverinfo="skip",
    )
    figure.add_scatter(x=median.index, y=median, name="Median", mode="lines", line_color=OBSERVED)
    figure.add_hline(threshold, line=DASHED)
    figure.add_vrect(0, last, fillcolor=SHADE, line_width=0)
    yield Figure(
        figure,
        "Correlation of the target with each pixel's rain a lag earlier, in the training period. "
        "Dashed: the threshold. Shaded: the lags that the model takes.",
    )


def _strongest(results: Results, ccf: pd.DataFrame) -> str:
    best = ccf.loc[ccf.value.abs().groupby(ccf.series).idxmax()].nlargest(_MOST_NAMED, "value")
    clauses = [
        f"{results.series_label(row.series)} {lead_words(row.lag_hours)} earlier ({row.value:.2f})"
        for row in best.itertuples()
    ]
    return f"The target correlates best with {list_words(clauses)}."


def _correlogram(results: Results, rows: pd.DataFrame) -> go.Figure:
    figure = new_figure(320, "Lag (h)", "Correlation", showlegend=True)
    for name, curve in rows.groupby("series", sort=False):
        figure.add_scatter(
            x=curve.lag_hours.to_numpy("float32"),
            y=curve.value.to_numpy("float32"),
            name=plain(results.series_label(name)),
            mode="lines+markers",
            line={"color": results.colour(name), "width": 1.4},
            marker={"size": 6 * curve.suggested.to_numpy("int8"), "opacity": 1},
        )
    first = rows[rows.series == rows.series.iloc[0]]
    limits = [first.band] if rows.method.iloc[0] == "ccf" else [first.band, -first.band]
    for limit in limits:
        figure.add_scatter(
            x=first.lag_hours,
            y=limit,
            mode="lines",
            line=DASHED,
            showlegend=False,
            hoverinfo="skip",
        )
    return figure
