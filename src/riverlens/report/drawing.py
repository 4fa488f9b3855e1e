"""The figures and the colours that several sections share."""

import html
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.clock import Clock, duration_words
from riverlens.common.words import capitalised
from riverlens.features import Gauge
from riverlens.numerics.sampling import sample_by_activity
from riverlens.report.results import Results

NEUTRAL = "#5b7f95"
DIVERGING = [[0, "#2166ac"], [0.5, "#ffffff"], [1, "#b2182b"]]
OBSERVED = "#1a1a1a"
FORECAST = "#D55E00"
PERSISTENCE = "#8a8a8a"
RAIN = "#3d8fc6"
BAND = "rgba(213,94,0,0.18)"
SHADE = "rgba(0,0,0,0.05)"
DASHED = {"color": PERSISTENCE, "dash": "dash", "width": 1}
DOTTED = {"color": PERSISTENCE, "dash": "dot"}
DIAGONAL = {"color": PERSISTENCE, "width": 1}
MOST_IN_A_CLOUD = 1500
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

# Traces as plain dicts are far quicker to make than Plotly's own. Their usual type is a scatter.
Trace = dict[str, Any]
Times = Iterable[pd.Timestamp]


class Panel(NamedTuple):
    """One cell of a `panel_grid`."""

    traces: Sequence[Trace]
    xaxis: dict[str, Any]
    yaxis: dict[str, Any]
    title: str = ""


def new_figure(height: int = 360, x: Any = None, y: Any = None, **layout: Any) -> go.Figure:
    """An empty figure in the report's look. `x` and `y` are the titles of its axes."""
    titles = {axis: title for axis, title in (("xaxis_title", x), ("yaxis_title", y)) if title}
    return go.Figure(layout={"template": _LOOK, "height": height, **layout, **titles})


def rows_figure(height: int, x: Any = None, **layout: Any) -> go.Figure:
    """An empty figure whose y axis lists categories from the top down."""
    return new_figure(height, x, yaxis={"autorange": "reversed", "type": "category"}, **layout)


def error_by_lead_figure(unit: str) -> go.Figure:
    rmse = axis_title("RMSE", unit)
    return new_figure(320, "Lead (h)", rmse, xaxis_rangemode="tozero", yaxis_rangemode="tozero")


def panel_grid(
    panels: Sequence[Panel], across: int, height: int, y_title: str = "", **layout: Any
) -> go.Figure:
    """Panels in rows of this `height`. The first of each row gets the `y_title`."""
    across = min(len(panels), across)
    rows = math.ceil(len(panels) / across)
    traces: list[Trace] = []
    titles = []
    for place, panel in enumerate(panels):
        number = place + 1 if place else ""
        layout[f"xaxis{number}"] = panel.xaxis
        layout[f"yaxis{number}"] = {"title": "" if place % across else y_title} | panel.yaxis
        if "scaleanchor" in panel.yaxis:
            layout[f"yaxis{number}"]["scaleanchor"] = f"x{number}"
        traces += [{"xaxis": f"x{number}", "yaxis": f"y{number}"} | t for t in panel.traces]
        above = {"xref": f"x{number} domain", "yref": f"y{number} domain", "x": 0.5, "y": 1}
        if panel.title:
            titles.append(above | {"text": panel.title, "showarrow": False, "yanchor": "bottom"})
    grid = {"rows": rows, "columns": across, "pattern": "independent", "ygap": 90 / height}
    meta = {"panels": len(panels), "height": height}  # A phone sets them above each other.
    figure = new_figure(rows * height + 40, grid=grid, annotations=titles, meta=meta, **layout)
    return figure.add_traces(traces)


def scatter_panels(
    observed: pd.Series, forecasts: pd.DataFrame, colours: Mapping[str, str], unit: str
) -> go.Figure:
    """A panel of forecasts against observations for each column that has a colour."""
    x = observed.to_numpy(np.float32)
    ends = [observed.min(), observed.max()]
    perfect = {"x": ends, "y": ends, "mode": "lines", "line": DIAGONAL, "hoverinfo": "skip"}
    panels = []
    for name, colour in colours.items():
        y = forecasts[name].to_numpy(np.float32)
        # A false alarm is as worth seeing as a flood.
        height = np.fmax(x, y) - x.min()
        drawn, _ = sample_by_activity(np.square(height, dtype=float), MOST_IN_A_CLOUD, 0)
        marker = {"color": colour, "size": 4, "opacity": 0.6}
        cloud = {"x": x[drawn], "y": y[drawn], "mode": "markers", "marker": marker, "name": ""}
        xaxis = {"title": axis_title("observed", unit)}
        panels.append(Panel([perfect, cloud], xaxis, {}, plain(name)))
    return panel_grid(panels, 3, 340, axis_title("forecast", unit), showlegend=False)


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


def share_bars(shares: pd.Series, rows: list[str], name: str, colour: Any) -> Trace:
    """Horizontal bars, in per cent."""
    style = {"type": "bar", "orientation": "h", "xhoverformat": ".1f", "marker_color": colour}
    return style | {"x": 100 * shares.fillna(0).to_numpy(), "y": rows, "name": plain(name)}


def stacked_shares(
    shares: pd.DataFrame, labels: Iterable[str], parts: dict[str, tuple[str, str]]
) -> go.Figure:
    """A horizontal bar for each row. `parts` has a name and a colour for each column."""
    height = 130 + 28 * len(shares)
    figure = rows_figure(
        height, "Share (%)", barmode="stack", legend_traceorder="normal", showlegend=True
    )
    rows = categories(labels)
    return figure.add_traces(
        [share_bars(shares[key], rows, *part) for key, part in parts.items() if key in shares]
    )


def series_parts(results: Results) -> dict[str, tuple[str, str]]:
    return {name: (results.series_label(name), results.colour(name)) for name in results.gauges}


def signed_map(
    table: pd.DataFrame, across: Any, labels: Iterable[str], bar: str, height: int, **xaxis: Any
) -> go.Figure:
    """A heat map of rows by columns, red above zero and blue below."""
    largest = float(table.abs().fillna(0).max(axis=None)) or 1.0
    figure = rows_figure(
        height, xaxis=xaxis, xaxis_showgrid=False, yaxis_showgrid=False, yaxis_dtick=1
    )
    return figure.add_heatmap(
        z=table.to_numpy(np.float32),
        x=across,
        y=categories(labels),
        zmin=-largest,
        zmax=largest,
        colorscale=DIVERGING,
        colorbar=colour_bar(bar),
        xgap=1,
        ygap=1,
        hovertemplate="%{y}<br>%{x}<br>%{z:.3~r}<extra></extra>",
    )


def colour_bar(title: str) -> dict[str, Any]:
    return {"title": {"text": plain(title), "side": "right"}, "thickness": 12}


def plain(text: str) -> str:
    """Users' text for a figure, where Plotly would otherwise read tags and links in it."""
    return html.escape(text, quote=False)


def with_unit(what: str, unit: str) -> str:
    return f"{what} ({unit})" if unit else what


def axis_title(what: str, unit: str) -> str:
    return plain(with_unit(capitalised(what), unit))


def target_title(gauge: Gauge) -> str:
    return axis_title(
        gauge.kind.replace("_", " ") if gauge.kind != "other" else gauge.label, gauge.unit
    )


def river_figure(
    rain: pd.Series | None, clock: Clock, target: Gauge, traces: Sequence[Any], heights: list[int]
) -> go.Figure:
    """The `traces` of a hydrograph, under any hyetograph. Further `heights` add panels below."""
    row = 1 if rain is None else 2
    figure = go.Figure(_empty_panels(*heights) if rain is None else _empty_panels(110, *heights))
    if rain is not None:
        title = f"Rain (mm<br>in {duration_words(clock.step)})"
        figure.add_trace(hyetograph(rain), 1, 1)
        figure.update_yaxes(title=title, autorange="reversed", row=1)
    return figure.add_traces(traces, row, 1).update_yaxes(title=target_title(target), row=row)


@cache
def _empty_panels(*heights: int) -> go.Figure:
    # Left to make its own figure, Plotly would first validate its large default template.
    figure = new_figure(sum(heights), hovermode="x unified")
    figure.set_subplots(
        len(heights), 1, shared_xaxes=True, row_heights=list(heights), vertical_spacing=0.03
    )
    return figure.update_xaxes(type="date")


def wall_clock(times: Times) -> np.ndarray:
    """Times as milliseconds on the study's wall clock, which a date axis takes as numbers."""
    local = pd.DatetimeIndex(times).tz_localize(None)
    return np.asarray(local.as_unit("ms").asi8, float)


def line(times: Times, values: Any, name: str, colour: str, **style: Any) -> go.Scatter:
    return go.Scatter(
        x=wall_clock(times),
        y=np.asarray(values, np.float32),
        name=plain(name),
        mode="lines",
        line={"color": colour, "width": 1.6} | style,
        yhoverformat=".4~r",
    )


def band(times: Times, low: Any, high: Any) -> list[go.Scatter]:
    """The 90 % band. It is only for stretches without gaps, at which a fill is drawn askew."""
    lower, upper = (line(times, edge, "90 % band", BAND, width=0) for edge in (low, high))
    return [lower.update(showlegend=False), upper.update(fill="tonexty", fillcolor=BAND)]


def hyetograph(rain: pd.Series) -> go.Scatter:
    """The catchment's rain as a filled line, which stays quick where bars do not."""
    trace = line(rain.index, rain, "Catchment rain", RAIN, width=0.8, shape="vh")
    return trace.update(fill="tozeroy", fillcolor=RAIN)


def level_line(height: float, style: dict[str, Any]) -> dict[str, Any]:
    """The shape of a horizontal line across the whole figure."""
    return {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": height,
        "y1": height,
        "line": style,
    }
