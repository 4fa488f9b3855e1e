"""Figures that compare shares and effects, for the sections that explain a model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.report.drawing import new_figure, plain
from riverlens.report.results import Results

NEUTRAL = "#5b7f95"
DIVERGING = [[0, "#2166ac"], [0.5, "#ffffff"], [1, "#b2182b"]]
METHOD_NAMES = {
    "shap": "SHAP",
    "permutation": "Permutation",
    "impurity": "Impurity",
    "tornado": "Tornado",
}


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
