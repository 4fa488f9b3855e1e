"""A storm and its objects beside the hydrograph, with a slider for the time."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.clock import duration_words
from riverlens.common.words import number_words
from riverlens.report.drawing import (
    FORECAST,
    OBSERVED,
    Trace,
    hyetograph,
    line,
    new_figure,
    target_title,
)
from riverlens.report.maps import HALO, NO_DATA, RAIN_COLOURS, CatchmentMap, colour_axis
from riverlens.report.results import Results, lead_words

CLASS_WORDS = {
    "local_short": "local and short",
    "local_long": "local and long-lasting",
    "extensive_short": "extensive and short",
    "extensive_long": "extensive and long-lasting",
    "none": "no rain",
}
_OBJECTS = "#c51b7d"
_MOVING = [0, 1, 2]  # the traces that a frame replaces: rain, edges and centres
_STILL_KM_H = 0.05
# The map goes above the hydrograph.
_ON_A_PHONE = {
    "narrow": {
        "height": 860,
        "margin": {"t": 100},
        "title": {"y": 0.98},
        "xaxis": {"domain": [0, 1]},
        "yaxis": {"domain": [0.56, 1]},
        "xaxis2": {"domain": [0, 1]},
        "yaxis2": {"domain": [0, 0.27]},
        "yaxis3": {"domain": [0.3, 0.4]},
        "legend": {"x": 0, "y": 0.41},
        "coloraxis": {"colorbar": {"x": 1.02, "y": 0.78, "len": 0.44}},
    }
}


def replay_figure(results: Results, chart: CatchmentMap, flood: pd.Series) -> go.Figure:
    """The animation of one flood's storm, which opens at the frame with the most rain."""
    steps = chart.select("storm_steps", flood=flood.flood)
    cells, centres = (
        chart.select(table, flood=flood.flood) for table in ("storm_frames", "storm_objects")
    )
    frames: list[dict[str, Any]] = [
        {
            "name": str(step.frame),
            "data": _moving(chart, step, _of_frame(cells, step), _of_frame(centres, step)),
            "traces": _MOVING,
            "layout": {"title": {"text": _step_words(results, step)}, "shapes": _shapes(step.time)},
        }
        for _, step in steps.iterrows()
    ]
    opening = int(steps.volume_m3.fillna(0).argmax())
    step_words = duration_words(results.clock.step)
    top = float(np.nan_to_num(cells.rain_mm.quantile(0.998))) if len(cells) else 0.0
    xaxis, yaxis = chart.axes()
    figure = new_figure(
        560,
        title={"font_size": 14, "x": 0.01, "y": 0.96, "yanchor": "top"},
        margin={"t": 80, "b": 130},
        xaxis=xaxis | {"domain": [0, 0.4]},
        yaxis=yaxis,
        xaxis2={"domain": [0.59, 1], "anchor": "y2", "type": "date"},
        yaxis2={"domain": [0, 0.72], "anchor": "x2", "title": target_title(results.target)},
        yaxis3={"domain": [0.76, 1], "anchor": "x2", "title": "Rain (mm)", "autorange": "reversed"},
        coloraxis=colour_axis(f"Rain (mm in {step_words})", RAIN_COLOURS, top or 1, x=0.405),
        plot_bgcolor="rgba(0,0,0,0)",
        legend_x=0.59,
        meta=_ON_A_PHONE,
        **_controls([results.clock.label_words(time) for time in steps.time], opening),
    )
    figure.add_traces(_styled(chart, frames[opening]["data"]))
    figure.add_traces([*chart.landmarks(), *_hydrograph(results, flood)])
    figure.frames = frames
    return figure.update_layout(frames[opening]["layout"])


def _of_frame(rows: pd.DataFrame, step: pd.Series) -> pd.DataFrame:
    return rows[rows.frame == step.frame] if len(rows) else rows


def _moving(
    chart: CatchmentMap, step: pd.Series, cells: pd.DataFrame, centres: pd.DataFrame
) -> list[Trace]:
    rain = chart.raster(cells, "rain_mm", np.nan if step.storm_class == "missing" else 0)
    in_object = (chart.raster(cells, "object") > 0).astype(np.uint8)
    measures = centres.reindex(columns=["east_km", "north_km", "area_km2", "volume_m3"])
    east, north, area, volume = measures.to_numpy().T
    words = [
        f"{number_words(km2)} km2, {number_words(m3)} m3"
        for km2, m3 in zip(area, volume, strict=True)
    ]
    return [
        {"type": "heatmap", "z": rain},
        {"type": "contour", "z": in_object},
        {"type": "scatter", "x": east.tolist(), "y": north.tolist(), "text": words},
    ]


def _styled(chart: CatchmentMap, moving: list[Trace]) -> list[Trace]:
    rain, edges, centres = moving
    quiet = {"showlegend": False, "hoverinfo": "skip"}
    levels = {"start": 0.5, "end": 0.5, "size": 1, "coloring": "none"}
    pen = {"color": _OBJECTS, "width": 1.5, "smoothing": 0}
    marker = {"symbol": "x", "size": 10, "color": _OBJECTS, "line": HALO}
    return [
        chart.heatmap(rain["z"], "mm"),
        edges | quiet | {"x": chart.east, "y": chart.north, "contours": levels, "line": pen},
        centres | quiet | {"mode": "markers", "marker": marker, "hoverinfo": "text"},
    ]


def _shapes(time: pd.Timestamp) -> list[dict[str, Any]]:
    """The map's backdrop, and the cursor on the hydrograph."""
    box = {"type": "rect", "xref": "x domain", "yref": "y domain", "x0": 0, "x1": 1}
    box |= {"fillcolor": NO_DATA, "line_width": 0, "layer": "below"}
    now = f"{time:%Y-%m-%d %H:%M:%S}"
    pen = {"color": _OBJECTS, "width": 1.5, "dash": "dot"}
    cursor = {"type": "line", "xref": "x2", "yref": "y2 domain", "x0": now, "x1": now, "line": pen}
    return [{**shape, "y0": 0, "y1": 1} for shape in (box, cursor)]


def _hydrograph(results: Results, flood: pd.Series) -> list[go.Scatter]:
    margin = max((flood["last"] - flood["first"]) / 4, 4 * results.clock.step)
    record = results.record.loc[flood["first"] - margin : flood["last"] + 2 * margin]
    lead = results.main_lead
    forecast = results.hindcast(lead).forecast.reindex(record.index)
    traces = [line(record.index, record.observed, "Observed", OBSERVED, width=2).update(yaxis="y2")]
    if forecast.count():
        name = f"Hindcast, {lead_words(lead)} ahead" if lead else "Simulated"
        traces.append(line(record.index, forecast, name, FORECAST).update(yaxis="y2"))
    if "rain" in record:
        traces.append(hyetograph(record.rain).update(yaxis="y3", showlegend=False))
    return [trace.update(xaxis="x2") for trace in traces]


def _controls(labels: list[str], opening: int) -> dict[str, Any]:
    def show(frames: list[str | None] | None, milliseconds: int = 0) -> dict[str, Any]:
        timing = {"frame": {"duration": milliseconds}, "transition": {"duration": 0}}
        options = timing | {"mode": "immediate", "fromcurrent": frames is None}
        return {"method": "animate", "args": [frames, options]}

    steps = [show([str(number)]) | {"label": label} for number, label in enumerate(labels)]
    buttons = [show(None, 350) | {"label": "Play"}, show([None]) | {"label": "Stop"}]
    place = {"y": 0, "yanchor": "top", "xanchor": "left", "pad_t": 65}
    slider = {"steps": steps, "active": opening, "x": 0.17, "len": 0.8, "font_size": 11}
    menu = {"type": "buttons", "direction": "right", "buttons": buttons, "showactive": False}
    return {
        "sliders": [slider | place | {"currentvalue_visible": False}],
        "updatemenus": [menu | place | {"x": 0}],
    }


def _step_words(results: Results, step: pd.Series) -> str:
    when = f"<b>{results.clock.label_words(step.time)}</b>"
    if step.storm_class in ("missing", "none"):
        return f"{when}: no {'radar data' if step.storm_class == 'missing' else 'rain object'}<br> "
    where = f", {step.distance_km:.0f} km from the outlet" if pd.notna(step.distance_km) else ""
    storm = [CLASS_WORDS[step.storm_class], f"followed for {lead_words(step.duration_hours)}"]
    if abs(step.speed_km_h) >= _STILL_KM_H:
        way = "nearing" if step.speed_km_h > 0 else "leaving"
        storm.append(f"{way} the outlet at {abs(step.speed_km_h):.1f} km/h")
    return f"{when}: rain on {number_words(step.area_km2)} km2{where}<br>Storm: {', '.join(storm)}"
