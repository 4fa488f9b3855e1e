"""Many catchments' results as the overview sees them, and its figures."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.common.words import some_words
from riverlens.numerics.sampling import leads_to_draw
from riverlens.report.blocks import Block, Figure, Folded
from riverlens.report.drawing import FORECAST, PERSISTENCE, RAIN, new_figure, plain
from riverlens.study import Study
from riverlens.verification.regional import attribute_column

Tables = Mapping[str, pd.DataFrame]

_MOST_NAMED = 5
_MOST_LABELLED = 60
_MOST_ATTRIBUTES_DRAWN = 12
# One catchment that fails badly must not flatten all the others.
_LOWEST_NSE_DRAWN = -0.5
_GROUPS = {"fitted": ("Learned from", FORECAST), "held out": ("Held out", RAIN)}


class Overview:
    """A region's tables, for the part that is judged and the score that ranks catchments."""

    def __init__(self, study: Study, tables: Tables) -> None:
        self.simulates = not study.target.leads
        self.catchments = tables["catchments"].set_index("catchment")
        self.part = "test" if (tables["summary"].part == "test").any() else "validation"
        self.summary = tables["summary"].query("part == @self.part").set_index("lead_hours")
        self.drawn_leads = leads_to_draw(self.summary.index)
        self.metric = "nse" if self.simulates else "rmse_ratio"
        self.metric_title = "NSE" if self.simulates else "RMSE over persistence's"
        self.holds_out = bool(self.having("held out"))
        self._rows = tables["overview"].query("part == @self.part")

    def at(self, lead: float) -> pd.DataFrame:
        """The scores at a lead by catchment, the best first."""
        rows = self._rows[self._rows.lead_hours == lead].set_index("catchment")
        rows = rows.assign(status=self.catchments.status)
        return rows.sort_values(self.metric, ascending=not self.simulates, kind="stable")

    def title(self, catchment: str) -> str:
        name = self.catchments["name"][catchment]
        return f"{name} ({catchment})" if name else catchment

    def some(self, ids: Iterable[str]) -> str:
        return some_words([*map(self.title, ids)], _MOST_NAMED)

    def having(self, status: str) -> list[str]:
        return list(self.catchments.index[self.catchments.status == status])

    def worst_first(self, lead: float, condition: str) -> list[str]:
        return list(self.at(lead).query(condition).index[::-1])


def skill_figures(view: Overview, lead: float, attributes: tuple[str, ...]) -> Iterator[Block]:
    rows = view.at(lead).dropna(subset=view.metric)
    described = view.catchments.loc[rows.index]
    yield _ranking(view, rows)
    if len(rows) > 2:
        caption = "The share of catchments whose score is at or below each value."
        yield Figure(_distribution(view, rows), caption)
    if len(described.dropna(subset=["latitude", "longitude"])) > 1:
        squares = " Squares were held out." if view.holds_out else ""
        yield Figure(
            _map(view, rows, described), f"The gauges where they lie. Darker is better.{squares}"
        )
    numeric = described.select_dtypes("number")
    drawn = [name for name in attributes if attribute_column(name) in numeric]
    figures = [
        Figure(
            _against(view, rows, numeric[attribute_column(name)], name),
            f"Skill against the attribute {name}.",
        )
        for name in drawn[:_MOST_ATTRIBUTES_DRAWN]
    ]
    yield from [Folded("Skill against the attributes", figures)] if len(figures) > 3 else figures


def _ranking(view: Overview, rows: pd.DataFrame) -> Figure:
    ranks = pd.Series(np.arange(1, len(rows) + 1), rows.index)
    figure = _against(view, rows, ranks, "Catchments, the best first")
    labels = [plain(key) for key in rows.index]
    figure.update_xaxes(tickvals=ranks, ticktext=labels, showgrid=False, tickfont_size=10)
    figure.update_xaxes(showticklabels=len(rows) <= _MOST_LABELLED)
    if not view.simulates:
        above = rows.rmse_ratio_high - rows.rmse_ratio
        below = rows.rmse_ratio - rows.rmse_ratio_low
        bars = {"array": above, "arrayminus": below, "width": 0, "thickness": 1}
        caption = "Each catchment's error, with its 95 % interval. Below 1 beats persistence."
        return Figure(figure.update_traces(error_y=bars), caption)
    marker = {"color": PERSISTENCE, "symbol": "x-thin-open"}
    figure.add_scatter(
        x=ranks, y=rows.persistence_nse, mode="markers", marker=marker, name="Persistence"
    )
    return Figure(figure, "Each catchment's NSE. The crosses are persistence's.")


def _groups(view: Overview, rows: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    for status, group in rows.groupby("status"):
        name, colour = _GROUPS[str(status)]
        yield name if view.holds_out else "Model", colour, group


def _nse_range(view: Overview, rows: pd.DataFrame) -> list[float] | None:
    is_cut = view.simulates and rows.nse.min() < _LOWEST_NSE_DRAWN < rows.nse.median()
    return [_LOWEST_NSE_DRAWN, 1] if is_cut else None


def _against(view: Overview, rows: pd.DataFrame, x: pd.Series, title: str) -> go.Figure:
    y_axis = {"title": view.metric_title, "range": _nse_range(view, rows)}
    figure = new_figure(300, xaxis_title=plain(title), yaxis=y_axis, showlegend=view.holds_out)
    for name, colour, group in _groups(view, rows):
        figure.add_scatter(
            x=x[group.index],
            y=group[view.metric],
            name=name,
            mode="markers",
            marker={"color": colour, "size": 8},
            text=[plain(view.title(key)) for key in group.index],
            hovertemplate="%{text}: %{y:.3f}<extra></extra>",
        )
    if not view.simulates:
        look = {"color": PERSISTENCE, "dash": "dot"}
        figure.add_hline(1, line=look, annotation_text="Persistence")
    return figure


def _distribution(view: Overview, rows: pd.DataFrame) -> go.Figure:
    figure = new_figure(
        320,
        xaxis={"title": view.metric_title, "range": _nse_range(view, rows)},
        yaxis={"title": "Share of catchments", "tickformat": ".0%", "range": [0, 1.02]},
    )
    curves = [(name, colour, group[view.metric]) for name, colour, group in _groups(view, rows)]
    if view.simulates:
        curves.append(("Persistence", PERSISTENCE, rows.persistence_nse.dropna()))
    for name, colour, scores in curves:
        ordered = scores.sort_values().to_numpy()
        figure.add_scatter(
            x=np.append(ordered[:1], ordered),
            y=np.linspace(0, 1, len(ordered) + 1),
            name=name,
            mode="lines",
            line={"color": colour, "shape": "hv"},
        )
    return figure


def _map(view: Overview, rows: pd.DataFrame, described: pd.DataFrame) -> go.Figure:
    stretch = 1 / max(np.cos(np.radians(described.latitude.mean())), 0.1)
    north = {"title": "Latitude (°)", "scaleanchor": "x", "scaleratio": stretch}
    limits = _nse_range(view, rows)
    marker = {
        "color": rows[view.metric],
        "size": 12,
        "symbol": np.where(rows.status == "held out", "square", "circle"),
        "line": {"color": "#555", "width": 0.5},
        "colorscale": "Viridis",
        "reversescale": view.simulates,
        "colorbar": {"title": {"text": view.metric_title, "side": "right"}},
    }
    return new_figure(520, xaxis_title="Longitude (°)", yaxis=north).add_scatter(
        x=described.longitude,
        y=described.latitude,
        mode="markers",
        marker=marker | ({"cmin": 0, "cmax": 1} if limits else {}),
        text=[plain(view.title(key)) for key in rows.index],
        hovertemplate="%{text}: %{marker.color:.3f}<extra></extra>",
    )
