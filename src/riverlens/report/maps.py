"""Rain grids as figures that need no network: kilometres on plain axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.report.drawing import OBSERVED, new_figure, panels
from riverlens.report.results import Results

# ColorBrewer's YlGnBu, from white. The stops crowd the low end, where most rain lies.
RAIN_COLOURS = [
    [0, "#ffffff"],
    [0.02, "#edf8b1"],
    [0.15, "#c7e9b4"],
    [0.3, "#7fcdbb"],
    [0.45, "#41b6c4"],
    [0.6, "#1d91c0"],
    [0.8, "#225ea8"],
    [1, "#0c2c84"],
]
NO_DATA = "#eeeeee"
_MAPS_ACROSS = 3
_PLAIN_AXIS = {"showgrid": False, "zeroline": False, "constrain": "domain"}

Trace = dict[str, Any]


class CatchmentMap:
    """One radar's cells and outline. Traces are plain dicts, which are far quicker to make."""

    def __init__(self, results: Results, radar: str) -> None:
        self._results, self._radar = results, radar
        self.facts = self.select("radars").iloc[0]
        self.cells = self.select("radar_cells").set_index("cell")
        self.east, self._columns = self._axis(self.cells.east_km)
        self.north, self._rows = self._axis(self.cells.north_km)

    def select(self, table: str, **equal: object) -> pd.DataFrame:
        """This radar's rows of a table, which are none if the run has no such table."""
        if table not in self._results.tables:
            return pd.DataFrame()
        return self._results.select(table, radar=self._radar, **equal)

    def raster(self, rows: pd.DataFrame, column: str, others: float = np.nan) -> np.ndarray:
        """A column on the map's axes. Cells of the catchment that have no row get `others`."""
        grid = np.full((len(self.north), len(self.east)), np.nan, np.float32)
        grid[self._rows, self._columns] = others
        if len(rows):
            cells = rows.cell.to_numpy()
            grid[self._rows[cells], self._columns[cells]] = rows[column]
        return grid

    def heatmap(self, values: np.ndarray, unit: str) -> Trace:
        hover = {"hovertemplate": f"%{{z:.3~r}} {unit}<extra></extra>", "hoverongaps": False}
        places = {"x": self.east, "y": self.north}
        return {"type": "heatmap", "z": values, "coloraxis": "coloraxis"} | places | hover

    def landmarks(self) -> list[Trace]:
        """The outline and the outlet."""
        traces: list[Trace] = []
        if len(outline := self.select("radar_outline")):
            points = outline[["east_km", "north_km"]].to_numpy(np.float32)
            points = np.insert(points, np.flatnonzero(np.diff(outline.ring)) + 1, np.nan, axis=0)
            style = {"mode": "lines", "line": {"color": "#555", "width": 1}, "hoverinfo": "skip"}
            traces.append({"x": points[:, 0], "y": points[:, 1]} | style)
        if self.facts.has_outlet:
            marker = {"symbol": "triangle-down", "size": 12, "color": OBSERVED}
            marker |= {"line": {"color": "white", "width": 1}}
            style = {"mode": "markers", "marker": marker, "hovertemplate": "Outlet<extra></extra>"}
            traces.append({"x": [0], "y": [0]} | style)
        return [trace | {"type": "scatter", "showlegend": False} for trace in traces]

    def axes(self, number: int = 1, *, titled: bool = True) -> dict[str, dict[str, Any]]:
        """A pair of axes on which a kilometre is as long either way."""
        origin = "the outlet" if self.facts.has_outlet else "the centre"
        x, y = (
            _PLAIN_AXIS | {"range": [km[0], km[-1]], "title": f"km {way} of {origin}" * titled}
            for km, way in ((self.east, "east"), (self.north, "north"))
        )
        suffix = str(number) * (number > 1)
        return {f"xaxis{suffix}": x, f"yaxis{suffix}": y | {"scaleanchor": f"x{suffix}"}}

    def _axis(self, km: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """Rising places and each cell's among them. Spare ones close the outlines of objects."""
        places, spacing = np.unique(km), self.facts.cell_km
        # Parts of a catchment that lie apart have empty rows or columns between them.
        spacing = np.diff(places).min() if len(places) > 1 else spacing
        steps = np.concatenate([[0], np.round(np.diff(places) / spacing).cumsum()]).astype(int)
        spacing = (places[-1] - places[0]) / steps[-1] if steps[-1] else spacing
        axis = places[0] + spacing * np.arange(-2, steps[-1] + 3)
        return axis.astype(np.float32), steps[places.searchsorted(km)] + 2


def colour_axis(title: str, colours: Sequence[Any], top: float, **bar: Any) -> dict[str, Any]:
    colourbar = {"title": {"text": title, "side": "right"}, "thickness": 12} | bar
    return {"colorscale": colours, "cmin": 0, "cmax": top, "colorbar": colourbar}


def small_maps(
    chart: CatchmentMap, maps: Sequence[tuple[str, np.ndarray]], top: float
) -> go.Figure:
    """Titled maps of rain in rows, on one scale of colour up to `top` mm."""
    across = min(len(maps), _MAPS_ACROSS)
    rows = math.ceil(len(maps) / across)
    tall = int(np.clip(290 * len(chart.north) / len(chart.east), 130, 330)) + 80
    landmarks, traces, titles = chart.landmarks(), [], []
    axes: dict[str, Any] = {}
    for number, (title, depths) in enumerate(maps, 1):
        x, y = (letter + str(number) * (number > 1) for letter in "xy")
        own = [chart.heatmap(depths, "mm"), *landmarks]
        traces += [trace | {"xaxis": x, "yaxis": y} for trace in own]
        axes |= chart.axes(number, titled=False)
        place = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0.5, "y": 1}
        titles.append({"text": title, "showarrow": False, "yanchor": "bottom"} | place)
    gaps = {"xgap": 0.15, "ygap": 75 / tall}
    figure = new_figure(
        rows * tall,
        grid={"rows": rows, "columns": across, "pattern": "independent"} | gaps,
        coloraxis=colour_axis("Rain (mm)", RAIN_COLOURS, top, len=1 / rows, y=1, yanchor="top"),
        annotations=titles,
        plot_bgcolor=NO_DATA,
        margin={"t": 46},
        meta=panels(len(maps), tall),
        **axes,
    )
    return figure.add_traces(traces)
