"""What an LSTM's cells know of a store that it never saw."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.common.words import capitalised
from riverlens.report import drawing
from riverlens.report.blocks import Block, Figure, Heading, Section, Table, Text
from riverlens.report.drawing import NEUTRAL, axis_title, line, new_figure
from riverlens.report.lstm.wording import CELL, correlation_words, series_words, thinned
from riverlens.report.results import Results, part_words

ESTIMATES = {
    "best_cell": "Best cell",
    "linear": "Linear probe on all cells",
    "seasonal_cycle": "Control: the seasonal cycle alone",
    "rain_index": "Control: a rain index",
    "untrained_best_cell": "Control: best cell, untrained",
    "untrained_linear": "Control: linear probe, untrained",
}
_RIVALS = {
    "seasonal_cycle": "The seasonal cycle",
    "rain_index": "A rain index",
    "untrained_best_cell": "An untrained network's best cell",
}
MEANS = {"month": "monthly means", "day": "daily means", "step": "single steps"}
# Smaller differences between correlations are not worth a claim.
_MARGIN = 0.02


def probes_section(results: Results) -> Section | None:
    if "probes" not in results.tables:
        return None
    note = (
        "A probe is never an input. The cell, its sign, the linear fit and each control were "
        "chosen outside the period shown. Anything seasonal correlates with a store, so go by the "
        "anomalies, from which the seasonal cycle is removed, and by the gain on the controls."
    )
    names = results.tables["probes"].series.unique()
    blocks = [block for name in names for block in _of_probe(results, name)]
    return Section("Cell states", [*blocks, Text(note, "note")])


def probe_findings(results: Results) -> Iterator[str]:
    if "probes" in results.tables:
        yield from (_finding(results, name) for name in results.tables["probes"].series.unique())


def estimates(probes: pd.DataFrame, controls: pd.DataFrame) -> pd.DataFrame:
    """The rows of both tables as one."""
    return pd.concat([probes, controls.rename(columns={"control": "probe"})], ignore_index=True)


def _scores(results: Results, name: str) -> pd.DataFrame:
    tables = (results.select(table, series=name) for table in ("probes", "probe_controls"))
    return estimates(*tables).set_index("probe")


def _finding(results: Results, name: str) -> str:
    scores = _scores(results, name)
    best = scores.loc["best_cell"]
    label = series_words(results.study, name)
    return (
        f"In {part_words(best.part)}, the best cell follows {label} with a "
        f"correlation of {correlation_words(best.correlation)} on {MEANS[best.means_of]}"
        + against_controls(scores)
    )


def against_controls(scores: pd.DataFrame) -> str:
    """The end of a sentence on the best cell. `scores` has a row for each estimate."""
    has_anomalies = scores.anomaly_correlation.notna().any()
    correlations = scores.anomaly_correlation if has_anomalies else scores.correlation
    best = correlations["best_cell"]
    rivals = correlations[correlations.index.isin(_RIVALS)].dropna()
    words = f", and {correlation_words(best)} on anomalies." if has_anomalies else "."
    if rivals.empty or np.isnan(best):
        return words
    verdict = " on anomalies" if has_anomalies else ""
    if best <= rivals.max() + _MARGIN:
        verdict += ", so this is no sign of a learned store"
    rival = _RIVALS[str(rivals.idxmax())]
    return f"{words} {rival}, its nearest rival, has {correlation_words(rivals.max())}{verdict}."


def _of_probe(results: Results, name: str) -> Iterator[Block]:
    scores = _scores(results, name)
    label = series_words(results.study, name)
    best = scores.loc["best_cell"]
    means = results.select("probe_means", series=name)
    yield Heading(capitalised(label))
    yield Text(_finding(results, name))
    columns = ["correlation", "anomaly_correlation", "step_correlation", "fit_correlation"]
    header = ["Correlation of", capitalised(MEANS[best.means_of]), "Their anomalies", "Steps"]
    rows = [[ESTIMATES[str(k)], *map(correlation_words, r)] for k, r in scores[columns].iterrows()]
    yield Table([*header, "Where it was chosen"], rows)
    caption = (
        f"The best cell is number {best.cell:.0f} of member {best.member:.0f}, scaled to the "
        "store's unit."
    )
    series = means if best.means_of == "month" else results.select("probe_series", series=name)
    yield Figure(_through_time(thinned(series), label, best.unit), caption)
    caption = "Every cell of every member, in order of its correlation. A cell's sign is arbitrary."
    yield Figure(_cells(results.select("probe_cells", series=name)), caption)
    yield from _extremes(means, best.means_of)


def _through_time(rows: pd.DataFrame, label: str, unit: str) -> go.Figure:
    figure = new_figure(320, xaxis={"type": "date"}, yaxis={"title": axis_title(label, unit)})
    return figure.add_traces(
        [
            line(rows.time, rows.observed, capitalised(label), drawing.OBSERVED, width=2.2),
            line(rows.time, rows.best_cell, "Best cell", CELL),
            line(rows.time, rows.linear, "Linear probe", drawing.FORECAST, dash="dot"),
        ]
    )


def _cells(cells: pd.DataFrame) -> go.Figure:
    cells = cells.dropna(subset="correlation").sort_values("correlation", ignore_index=True)
    up = {"title": "Correlation", "range": [-1.05, 1.05]}
    figure = new_figure(280, xaxis={"title": "Cells", "showticklabels": False}, yaxis=up, bargap=0)
    figure.add_bar(
        y=cells.correlation.to_numpy(np.float32),
        customdata=cells[["cell", "member"]].to_numpy(),
        marker={"color": NEUTRAL, "line_width": 0},
        hovertemplate="Cell %{customdata[0]} of member %{customdata[1]}: %{y:.2f}<extra></extra>",
        showlegend=False,
    )
    best = cells[cells.is_best]
    marker = {"color": CELL, "size": 10}
    name = "The cell that was chosen"
    figure.add_scatter(x=best.index, y=best.correlation, mode="markers", marker=marker, name=name)
    return figure.update_layout(showlegend=True)


def _extremes(means: pd.DataFrame, span: str) -> Iterator[Block]:
    ranked = means.sort_values("rank")
    low, high = (ranked[ranked.extreme == end] for end in ("lowest", "highest"))
    yield Text(
        f"Of {len(means):,} {span}s, the store's {len(low)} driest all lie among the best cell's "
        f"{low['rank'].max():,} driest, and its {len(high)} wettest among the cell's "
        f"{len(means) + 1 - high['rank'].min():,} wettest."
    )
    across = {"title": f"{capitalised(span)}s, from the cell's driest to its wettest"}
    figure = new_figure(300, xaxis=across, yaxis_title="Cell state")
    drawn = thinned(ranked)
    figure.add_scatter(
        x=drawn["rank"], y=drawn.state, mode="lines", line_color=CELL, name="Best cell"
    )
    for rows, name, colour in ((low, "driest", drawing.FORECAST), (high, "wettest", "#0072B2")):
        figure.add_scatter(
            x=rows["rank"],
            y=rows.state,
            mode="markers",
            marker={"color": colour, "size": 8},
            text=rows.time.dt.strftime("%Y-%m" if span == "month" else "%Y-%m-%d"),
            name=f"The store's {len(rows)} {name} {span}s",
        )
    yield Figure(figure, "The best cell's states in order, with the store's extremes marked.")
