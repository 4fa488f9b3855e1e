"""The figures and the colours that several sections share."""

import html
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from riverlens.common.words import capitalised
from riverlens.features import Gauge
from riverlens.report.results import Results

NEUTRAL = "#5b7f95"
DIVERGING = [[0, "#2166ac"], [0.5, "#ffffff"], [1, "#b2182b"]]
METHOD_NAMES = {
    "shap": "SHAP",
    "permutation": "Permutation",
    "impurity": "Impurity",
    "tornado": "Tornado",
}
OBSERVED, FORECAST, PERSISTENCE, RAIN = "#1a1a1a", "#D55E00", "#8a8a8a", "#3d8fc6"
BAND, SHADE = "rgba(213,94,0,0.18)", "rgba(0,0,0,0.05)"
_AXIS = {"gridcolor": "#ececec", "zerolinecolor": "#bbb", "automargin": True, "linecolor": "#bbb"}
_LOOK = go.layout.Template(
    layout={
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#222"},
        "margin": {"l": 10, "r": 10, "t": 36, "b": 10},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "xaxis": _AXIS,
        "yaxis": _AXIS | {"ticklabelstandoff": 5},
    }
)


def categories(labels: Iterable[str]) -> list[str]:
    """Labels for an axis, on which Plotly would merge two that read the same."""
    seen: Counter[str] = Counter()
    distinct = []
    for label in labels:
        distinct.append(plain(label) + "\u200b" * seen[label])
        seen[label] += 1
    return distinct


def feature_column(results: Results, names: Iterable[str], column: str = "label") -> list[str]:
    features = results.tables["features"]
    known = dict(zip(features.feature, features[column], strict=True))
    return [known[name] for name in names]


def stacked_shares(
    shares: pd.DataFrame, labels: Iterable[str], parts: dict[str, tuple[str, str]]
) -> go.Figure:
    """A horizontal bar for each row. `parts` has a name and a colour for each column."""
    figure = new_figure(
        130 + 28 * len(shares),
        barmode="stack",
        xaxis={"title": "Share (%)"},
        yaxis={"autorange": "reversed", "type": "category"},
        legend={"traceorder": "normal"},
        showlegend=True,
    )
    rows = categories(labels)
    bars = [
        {"type": "bar", "orientation": "h", "xhoverformat": ".1f", "name": plain(name)}
        | {"x": 100 * shares[key].fillna(0).to_numpy(), "y": rows, "marker": {"color": colour}}
        for key, (name, colour) in parts.items()
        if key in shares
    ]
    return figure.add_traces(bars)


def series_parts(results: Results) -> dict[str, tuple[str, str]]:
    return {name: (results.series_label(name), results.colour(name)) for name in results.gauges}


def methods_side_by_side(
    shares: pd.DataFrame, labels: Iterable[str], colours: Sequence[str] | str = NEUTRAL
) -> go.Figure:
    """A panel of bars for each method in the columns, all on one scale."""
    methods, rows = [name for name in METHOD_NAMES if name in shares], categories(labels)
    span = [0, 105 * shares.max(axis=None) or 1]
    axes = {
        f"xaxis{number}": {"title": f"{METHOD_NAMES[method]} (%)", "range": span}
        for number, method in enumerate(methods, 1)
    }
    figure = new_figure(
        100 + 24 * len(shares),
        grid={"rows": 1, "columns": len(methods), "xgap": 0.1},
        yaxis={"autorange": "reversed", "type": "category"},
        showlegend=False,
        meta=panels(len(methods), 70 + 30 * len(shares)),
        **axes,
    )
    bars = [
        {"type": "bar", "orientation": "h", "xhoverformat": ".1f", "name": METHOD_NAMES[method]}
        | {"x": 100 * shares[method].to_numpy(), "y": rows, "marker": {"color": colours}}
        | {"xaxis": f"x{number}"}
        for number, method in enumerate(methods, 1)
    ]
    return figure.add_traces(bars)


def signed_map(
    table: pd.DataFrame, across: Any, labels: Iterable[str], title: str, **layout: Any
) -> go.Figure:
    """Rows by columns, red above zero and blue below."""
    largest = float(np.abs(np.nan_to_num(table.to_numpy(float))).max()) or 1.0
    figure = new_figure(
        layout.pop("height", 130 + 22 * len(table)),
        yaxis={"autorange": "reversed", "type": "category", "showgrid": False, "dtick": 1},
        **layout,
    )
    return figure.add_heatmap(
        z=table.to_numpy(np.float32),
        x=across,
        y=categories(labels),
        zmin=-largest,
        zmax=largest,
        colorscale=DIVERGING,
        colorbar={"title": {"text": plain(title), "side": "right"}, "thickness": 12},
        xgap=1,
        ygap=1,
        hovertemplate="%{y}<br>%{x}<br>%{z:.3~r}<extra></extra>",
    )


def plain(text: str) -> str:
    """Users' text for a figure, where Plotly would otherwise read tags and links in it."""
    return html.escape(text, quote=False)


def axis_title(what: str, unit: str) -> str:
    return plain(capitalised(what) + (f" ({unit})" if unit else ""))


def target_title(gauge: Gauge) -> str:
    return axis_title(
        gauge.kind.replace("_", " ") if gauge.kind != "other" else gauge.label, gauge.unit
    )


def new_figure(height: int = 360, **layout: Any) -> go.Figure:
    return go.Figure(layout={"template": _LOOK, "height": height, **layout})


def panels(count: int, height: int) -> dict[str, int]:
    """A figure's `meta`, with which a phone sets its first panels above each other."""
    return {"panels": count, "height": height}


def stacked_panels(heights: list[int]) -> go.Figure:
    """Panels above each other that share a time axis."""
    return go.Figure(_empty_panels(tuple(heights)))


@cache
def _empty_panels(heights: tuple[int, ...]) -> go.Figure:
    # Left to make its own figure, Plotly would first validate its large default template.
    figure = new_figure(sum(heights), hovermode="x unified")
    spacing = {"row_heights": list(heights), "vertical_spacing": 0.03}
    make_subplots(len(heights), 1, shared_xaxes=True, figure=figure, **spacing)
    return figure.update_xaxes(type="date")


def wall_clock(times: pd.Series | pd.DatetimeIndex) -> np.ndarray:
    """Times as milliseconds on the study's wall clock, which a date axis takes as numbers."""
    local = pd.DatetimeIndex(times).tz_localize(None)
    return np.asarray(local.as_unit("ms").asi8, float)


def line(
    times: pd.Series | pd.DatetimeIndex, values: Any, name: str, colour: str, **style: Any
) -> go.Scatter:
    return go.Scatter(
        x=wall_clock(times),
        y=np.asarray(values, np.float32),
        name=plain(name),
        mode="lines",
        line={"color": colour, "width": 1.6} | style,
        yhoverformat=".4~r",
    )


def band(times: pd.Series | pd.DatetimeIndex, low: Any, high: Any) -> list[go.Scatter]:
    """Only for stretches without gaps, across which a fill would be drawn askew."""
    lower, upper = (line(times, edge, "90 % band", BAND, width=0) for edge in (low, high))
    return [lower.update(showlegend=False), upper.update(fill="tonexty", fillcolor=BAND)]


def add_hyetograph(figure: go.Figure, rain: pd.Series, step_words: str) -> None:
    """Rain hanging from the top of the first panel. A filled line stays quick where bars do not."""
    trace = line(rain.index, rain, "Catchment rain", RAIN, width=0.8, shape="vh")
    figure.add_trace(trace.update(fill="tozeroy", fillcolor=RAIN), 1, 1)
    figure.update_yaxes(title=f"Rain (mm<br>in {step_words})", autorange="reversed", row=1, col=1)
