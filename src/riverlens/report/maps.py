"""Rain grids as figures that need no network: kilometres on plain axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.report.drawing import OBSERVED, Panel, Trace, colour_bar, panel_grid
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
HALO = {"color": "white", "width": 1}
_PLAIN_AXIS = {"showgrid": False, "zeroline": False, "constrain": "domain"}


class CatchmentMap:
    """One radar's cells and outline."""

    def __init__(self, results: Results, radar: str) -> None:
        self.results = results
        self._radar = radar
        self.facts = self.select("radars").iloc[0]
        self.cells = self.select("radar_cells").set_index("cell")
        self.east, self._columns = self._axis(self.cells.east_km)
        self.north, self._rows = self._axis(self.cells.north_km)

    def select(self, table: str, **equal: Any) -> pd.DataFrame:
        """This radar's rows of a table."""
        return self.results.select(table, radar=self._radar, **equal)

    def raster(self, rows: pd.DataFrame, column: str, others: float = np.nan) -> np.ndarray:
        """A column on the map's axes. Cells of the catchment that have no row get `others`."""
        grid = np.full((len(self.north), len(self.east)), np.nan, np.float32)
        grid[self._rows, self._columns] = others
        if len(rows):
            cells = rows.cell.to_numpy()
            grid[self._rows[cells], self._columns[cells]] = rows[column]
        return grid

    def heatmap(self, values: np.ndarray, unit: str) -> Trace:
        return {
            "type": "heatmap",
            "x": self.east,
            "y": self.north,
            "z": values,
            "coloraxis": "coloraxis",
            "hovertemplate": f"%{{z:.3~r}} {unit}<extra></extra>",
            "hoverongaps": False,
        }

    def landmarks(self) -> list[Trace]:
        """The outline and the outlet."""
        traces: list[Trace] = []
        if len(outline := self.select("radar_outline")):
            points = outline[["east_km", "north_km"]].to_numpy(np.float32)
            x, y = np.insert(points, np.flatnonzero(np.diff(outline.ring)) + 1, np.nan, axis=0).T
            pen = {"color": "#555", "width": 1}
            traces.append({"x": x, "y": y, "mode": "lines", "line": pen, "hoverinfo": "skip"})
        if self.facts.has_outlet:
            marker = {"symbol": "triangle-down", "size": 12, "color": OBSERVED, "line": HALO}
            traces.append(
                {"x": [0], "y": [0], "marker": marker, "hovertemplate": "Outlet<extra></extra>"}
            )
        return [trace | {"showlegend": False} for trace in traces]

    def axes(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """An x and a y axis on which a kilometre is as long either way."""
        origin = "the outlet" if self.facts.has_outlet else "the centre"
        x, y = (
            _PLAIN_AXIS | {"range": [km[0], km[-1]], "title": f"km {way} of {origin}"}
            for km, way in ((self.east, "east"), (self.north, "north"))
        )
        return x, y | {"scaleanchor": "x"}

    def _axis(self, km: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """Rising places and each cell's among them. Spare ones close the outlines of objects."""
        places = np.unique(km)
        # Parts of a catchment that lie apart have empty rows or columns between them.
        spacing = np.diff(places).min() if len(places) > 1 else self.facts.cell_km
        steps = np.concatenate([[0], np.round(np.diff(places) / spacing).cumsum()]).astype(int)
        spacing = (places[-1] - places[0]) / steps[-1] if steps[-1] else spacing
        axis = places[0] + spacing * np.arange(-2, steps[-1] + 3)
        return axis.astype(np.float32), steps[places.searchsorted(km)] + 2


def colour_axis(title: str, colours: Sequence[Any], top: float, **bar: Any) -> dict[str, Any]:
    return {"colorscale": colours, "cmin": 0, "cmax": top, "colorbar": colour_bar(title) | bar}


def small_maps(
    chart: CatchmentMap, maps: Sequence[tuple[str, np.ndarray]], top: float
) -> go.Figure:
    """Titled maps of rain in rows, on one scale of colour up to `top` mm."""
    tall = int(np.clip(290 * len(chart.north) / len(chart.east), 130, 330)) + 80
    x, y = (axis | {"title": ""} for axis in chart.axes())
    landmarks = chart.landmarks()
    panels = [Panel([chart.heatmap(rain, "mm"), *landmarks], x, y, title) for title, rain in maps]
    colours = colour_axis(
        "Rain (mm)", RAIN_COLOURS, top, lenmode="pixels", len=tall - 40, y=1, yanchor="top"
    )
    return panel_grid(panels, 3, tall, coloraxis=colours, plot_bgcolor=NO_DATA, margin_t=46)
