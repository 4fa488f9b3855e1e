"""One look for every figure."""

import html
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from riverlens.features import Gauge
from riverlens.words import capitalised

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


def stacked_panels(heights: list[int]) -> go.Figure:
    """Panels above each other that share a time axis."""
    # Left to make its own figure, Plotly would first validate its large default template.
    figure = new_figure(sum(heights), hovermode="x unified")
    spacing = {"row_heights": heights, "vertical_spacing": 0.03}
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
