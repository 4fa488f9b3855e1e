"""Scores along one forest setting at a time, and over two."""

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from riverlens.report.drawing import FORECAST, OBSERVED, PERSISTENCE, new_figure
from riverlens.report.sections.contrast import RING

SETTING_LABELS = {
    "n_estimators": "trees",
    "criterion": "split criterion",
    "max_features": "features tried at a split",
    "max_depth": "depth",
    "min_samples_split": "rows needed to split",
    "min_samples_leaf": "rows needed in a leaf",
    "min_weight_fraction_leaf": "weight needed in a leaf",
    "max_leaf_nodes": "leaves",
    "min_impurity_decrease": "least gain of a split",
    "bootstrap": "bootstrap",
    "max_samples": "rows drawn for a tree",
}
_DASHED = {"color": PERSISTENCE, "dash": "dash", "width": 1}
_DOT = {"color": OBSERVED, "size": 6}


def curves(rows: pd.DataFrame, score_title: str, untuned: float) -> go.Figure:
    """A panel for each setting, all on one scale, so that a steeper curve matters more."""
    groups = list(rows.groupby("parameter", sort=False))
    columns = min(len(groups), 4)
    figure = _panels(-(-len(groups) // columns), columns, 270, shared_yaxes="all")
    for place, (name, group) in enumerate(groups):
        cell = {"row": place // columns + 1, "col": place % columns + 1}
        traces = [
            _trace(group, "Score", mode="lines+markers", line_color=FORECAST, marker_size=5),
            _trace(group.assign(score=untuned), "Untuned", mode="lines", line=_DASHED),
        ]
        if "best" in group:
            traces += [
                _trace(group[group.near_optimal], "Near-optimal", mode="markers", marker=_DOT),
                _trace(group[group.best], "Best", mode="markers", marker=RING),
            ]
        for trace in traces:
            figure.add_trace(trace.update(showlegend=place == 0), **cell)
        figure.update_xaxes(_setting_axis(str(name)), **cell)
    return figure.update_yaxes(title=score_title, col=1)


def surfaces(
    rows: pd.DataFrame, score_title: str, perfect: float, order: pd.DataFrame
) -> go.Figure:
    """A map for each pair of settings. `order` lists each setting's values from small to large."""
    groups = list(rows.groupby(["x_parameter", "y_parameter"], sort=False))
    figure = _panels(1, len(groups), 340, horizontal_spacing=0.1)
    for column, (names, group) in enumerate(groups, 1):
        x, y = (list(order.value[order.parameter == name]) for name in names)
        z = group.pivot(index="y", columns="x", values="score").reindex(index=y, columns=x)
        heatmap = go.Heatmap(x=x, y=y, z=z.to_numpy(), coloraxis="coloraxis", name="")
        best = group[group.best]
        mark = go.Scatter(x=best.x, y=best.y, name="Best", mode="markers", marker=RING)
        figure.add_trace(heatmap.update(zhoverformat=".4~r", hoverongaps=False), 1, column)
        figure.add_trace(mark.update(showlegend=False), 1, column)
        figure.update_xaxes(_setting_axis(names[0]), range=[-0.5, len(x) - 0.5], col=column)
        figure.update_yaxes(_setting_axis(names[1]), range=[-0.5, len(y) - 0.5], col=column)
    is_falling = rows.score.mean() > perfect
    colours = {"colorscale": "Viridis", "reversescale": bool(is_falling)}
    bar = {"title": {"text": score_title, "side": "right"}, "thickness": 14}
    return figure.update_layout(coloraxis=colours | {"colorbar": bar})


def _panels(rows: int, columns: int, height: int, **options: object) -> go.Figure:
    figure = new_figure(height * rows + 50)
    return make_subplots(rows, columns, figure=figure, vertical_spacing=0.5 / rows, **options)


def _trace(rows: pd.DataFrame, name: str, **style: object) -> go.Scatter:
    return go.Scatter(x=list(rows.value), y=rows.score, name=name, yhoverformat=".4~r", **style)


def _setting_axis(name: str) -> dict[str, object]:
    """Values are evenly spaced, since "none" and "sqrt" have no place among numbers."""
    title = f"{SETTING_LABELS[name].capitalize()}<br><sub>{name}</sub>"
    return {"title": {"text": title, "standoff": 6}, "type": "category", "showgrid": False}
