"""The whole hindcast against the observations."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.clock import duration_words
from riverlens.report.blocks import Block, Figure, Section, by_lead
from riverlens.report.drawing import (
    FORECAST,
    OBSERVED,
    PERSISTENCE,
    SHADE,
    add_hyetograph,
    axis_title,
    line,
    new_figure,
    stacked_panels,
    target_title,
    wall_clock,
)
from riverlens.report.results import Results, lead_words, part_words

# Points in one line or cloud. Floods keep every point, and quiet spells give way.
_MOST_IN_A_LINE = 12_000
_MOST_IN_A_CLOUD = 1500


def hydrograph_section(results: Results) -> Section:
    return Section("Hydrograph", by_lead(results, _at_lead))


def _at_lead(results: Results, lead: float) -> Iterator[Block]:
    ahead = "" if results.simulates else f" {lead_words(lead)} ahead"
    caption = (
        f"Observations and the hindcast{ahead}, each from a model that had not seen that stretch. "
        "Drag to zoom, double-click to go back. In a long record, quiet spells are thinned."
    )
    yield Figure(_hydrograph(results, lead), caption)
    part = results.parts[0]
    caption = (
        f"The hindcast{ahead} against the observations in {part_words(part)}, thinned when low."
    )
    yield Figure(scatter(results, results.select("hindcast", part=part, lead_hours=lead)), caption)


def _hydrograph(results: Results, lead: float) -> go.Figure:
    record = results.tables["hydrograph"].set_index("time")
    hindcast = results.select("hindcast", lead_hours=lead).set_index("valid_time")
    record = record.join(hindcast[["forecast"]])
    has_rain = "rain" in record
    figure = stacked_panels([120, 380] if has_rain else [400])
    if has_rain:
        add_hyetograph(figure, _heaviest(record.rain), duration_words(results.clock.step))
    shown = record[_eventful(record.observed.interpolate().diff().abs(), _MOST_IN_A_LINE)]
    panel = {"row": 1 + has_rain, "col": 1}
    figure.add_trace(line(shown.index, shown.forecast, "Hindcast", FORECAST, width=1.2), **panel)
    figure.add_trace(line(shown.index, shown.observed, "Observed", OBSERVED, width=1.2), **panel)
    figure.update_yaxes(title=target_title(results.target), **panel)
    if "test" in results.parts:
        first, last = wall_clock(pd.DatetimeIndex(results.periods.loc["test", ["first", "last"]]))
        label = {"text": "test period", "textposition": "top left"}
        figure.add_vrect(first, last, fillcolor=SHADE, line_width=0, label=label, **panel)
    return figure


def _heaviest(rain: pd.Series) -> pd.Series:
    """The wettest steps, each after a dry one, so that a stepped line draws them as bars."""
    heavy = rain.where(rain.rank(method="first", ascending=False) <= _MOST_IN_A_LINE / 2).fillna(0)
    return heavy[(heavy > 0) | (heavy.shift(-1, fill_value=1) > 0)]


def _eventful(activity: pd.Series, most: int) -> np.ndarray:
    """A mask of the most active rows with their neighbours, and an even comb over the rest."""
    nearby = activity.fillna(0).rolling(7, center=True, min_periods=1).max()
    keep = (nearby.rank(method="first", ascending=False) <= most * 0.75).to_numpy(copy=True)
    keep[:: max(4 * len(keep) // most, 1)] = True
    return keep | (len(keep) <= most)


def scatter(results: Results, hindcast: pd.DataFrame) -> go.Figure:
    size = hindcast[["observed", "forecast"]].max(axis="columns")
    shown = hindcast[_eventful(size - size.min(), _MOST_IN_A_CLOUD)]
    unit = results.target.unit
    figure = new_figure(
        440,
        xaxis={"title": axis_title("observed", unit), "constrain": "domain"},
        yaxis={"title": axis_title("hindcast", unit), "scaleanchor": "x", "constrain": "domain"},
    )
    for column, name, colour in (
        ("persistence", "Persistence", PERSISTENCE),
        ("forecast", "Model", FORECAST),
    ):
        figure.add_scatter(
            x=shown.observed.to_numpy(np.float32),
            y=shown[column].to_numpy(np.float32),
            name=name,
            mode="markers",
            marker={"color": colour, "size": 4, "opacity": 0.55},
        )
    ends = [hindcast.observed.min(), hindcast.observed.max()]
    perfect = {"color": OBSERVED, "width": 1}
    return figure.add_scatter(x=ends, y=ends, name="Perfect", mode="lines", line=perfect)
