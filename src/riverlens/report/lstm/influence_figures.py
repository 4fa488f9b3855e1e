"""The figures of the section on steps of influence."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from riverlens.clock import DAY
from riverlens.report import drawing
from riverlens.report.drawing import axis_title, line, new_figure, wall_clock
from riverlens.report.lstm.wording import (
    DAYS_FOR_A_CURVE,
    METHODS,
    season_figure,
    series_words,
    steps_axis,
)
from riverlens.report.results import Results
from riverlens.words import capitalised

_MOST_POINTS = 1500
CELL = "#009E73"


def thinned(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.iloc[:: len(rows) // _MOST_POINTS + 1]


def seasons_by_method(results: Results, series: str) -> go.Figure:
    curves = results.select("influence_seasons", series=series)
    enough = curves[curves.days >= DAYS_FOR_A_CURVE].groupby("method", sort=False)
    figure = season_figure([(METHODS[str(m)], own) for m, own in enough], results.clock.step)
    for method in curves.method[curves.days < DAYS_FOR_A_CURVE].unique():
        rows, look = results.select("influence", series=series, method=method), METHODS[method]
        days, marker = rows.time.dt.day_of_year, {"color": look.colour, "size": 7}
        figure.add_scatter(x=days, y=rows.steps, name=look.name, mode="markers", marker=marker)
    return figure


def through_time(results: Results, series: str) -> go.Figure:
    figure = new_figure(320, xaxis={"type": "date"}, yaxis=steps_axis(results.clock.step))
    methods = results.select("influence", series=series).groupby("method", sort=False)
    for method, rows in methods:
        drawn, look = thinned(rows), METHODS[str(method)]
        trace = line(drawn.time, drawn.steps, look.name, look.colour, width=1)
        if 2 * len(rows) < methods.size().max():
            trace.update(mode="markers", marker={"color": look.colour, "size": 4})
        figure.add_trace(trace)
    return figure.update_layout(showlegend=True)


def lag_map(results: Results, series: str) -> go.Figure:
    rows = results.select("attribution_map", series=series)
    shares = rows.pivot(index="lag_steps", columns="time", values="share")
    unit = "days" if results.clock.step == DAY else "steps"
    figure = new_figure(400, xaxis={"type": "date"}, yaxis={"title": f"Lag ({unit})"})
    ticks = {"tickvals": [-4, -3, -2, -1, 0], "ticktext": ["0.01", "0.1", "1", "10", "100"]}
    return figure.add_heatmap(
        x=wall_clock(pd.DatetimeIndex(shares.columns)),
        y0=(shares.index[1] - 1) / 2,
        dy=shares.index[1],
        z=np.log10(shares.to_numpy(np.float32).clip(min=1e-4)),
        zmin=-4,
        zmax=0,
        colorscale="YlGnBu",
        colorbar={"title": {"text": "Share (%)", "side": "right"}, "thickness": 12} | ticks,
        hovertemplate="%{x}<br>Lag %{y:.0f}<extra></extra>",
    )


def two_years(results: Results, series: str, method: str, years: list[int]) -> go.Figure:
    probes = results.tables.get("probes")
    figure = new_figure(420 + 170 * (probes is not None), legend={"y": 1.06})
    make_subplots(
        2 + (probes is not None),
        2,
        figure=figure,
        shared_xaxes=True,
        shared_yaxes=True,
        row_heights=[1, 2] + [2] * (probes is not None),
        column_titles=[f"Dry: {years[0]}", f"Wet: {years[1]}"],
        horizontal_spacing=0.03,
        vertical_spacing=0.04,
    )
    influence = results.select("influence", series=series, method=method)
    panels = [
        (1, results.tables["hydrograph"], "rain", "Rain", drawing.RAIN),
        (2, influence, "steps", *METHODS[method]),
    ]
    if probes is not None:
        probe = probes.iloc[0]
        store, label = (
            results.select("probe_series", series=probe.series),
            series_words(results.study, probe.series),
        )
        panels += [(3, store, "observed", capitalised(label), drawing.OBSERVED)]
        panels += [(3, store, "best_cell", "Best cell", CELL)]
        figure.update_yaxes(title=axis_title("store", probe.unit), row=3, col=1)
    for column, year in enumerate(years, 1):
        for row, table, values, name, colour in panels:
            own = table[table.time.dt.year == year]
            trace = line(own.time, own[values], name, colour, width=0.8 if row == 1 else 1.6)
            if row == 1:
                trace.update(fill="tozeroy", fillcolor=colour, line_shape="vh")
            figure.add_trace(trace.update(showlegend=column == 1), row, column)
    figure.update_yaxes(title="Rain (mm)", autorange="reversed", row=1, col=1)
    figure.update_yaxes(**steps_axis(results.clock.step), row=2, col=1)
    return figure.update_xaxes(type="date", tickformat="%b")


def at_peaks(results: Results, series: str, probe: str) -> go.Figure:
    rows, step = (
        results.select("influence_at_peaks", series=series, probe=probe),
        results.clock.step,
    )
    across = {"title": f"{'Days' if step == DAY else 'Steps'} after the peak"}
    figure, look = (
        new_figure(320, xaxis=across, yaxis=steps_axis(step)),
        METHODS[rows.method.iloc[0]],
    )
    edge = {"x": rows.offset_steps, "mode": "lines", "line_width": 0, "showlegend": False}
    figure.add_scatter(y=rows.low, hoverinfo="skip", **edge)
    figure.add_scatter(
        y=rows.high, fill="tonexty", fillcolor=drawing.SHADE, hoverinfo="skip", **edge
    )
    figure.add_scatter(x=rows.offset_steps, y=rows.steps, name=look.name, line_color=look.colour)
    usual = {"color": drawing.PERSISTENCE, "dash": "dot"}
    name = "Usual for the season"
    figure.add_scatter(x=rows.offset_steps, y=rows.usual_steps, name=name, mode="lines", line=usual)
    return figure.update_layout(legend_traceorder="normal")
