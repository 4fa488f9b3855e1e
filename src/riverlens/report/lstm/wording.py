"""Steps of influence in figures and words, for one run, many catchments or runs side by side."""

import calendar
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.clock import DAY
from riverlens.common.words import number_words
from riverlens.report.drawing import new_figure, plain
from riverlens.study import Study
from riverlens.study.attributions import ATTRIBUTIONS


class Look(NamedTuple):
    name: str
    colour: str


METHODS = {name: Look(method.title, method.colour) for name, method in ATTRIBUTIONS.items()}
# With fewer days than three a month, a seasonal curve is mostly the luck of the draw.
DAYS_FOR_A_CURVE = 36
CELL = "#009E73"
_MOST_POINTS = 1500
_MONTH_STARTS = pd.date_range("2001-01-01", periods=12, freq="MS").day_of_year.to_numpy()


def thinned(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.iloc[:: len(rows) // _MOST_POINTS + 1]


def series_words(study: Study, name: str) -> str:
    """The label of a series that may be no model's gauge, such as a probe."""
    return study.every_series[name].label or name.replace("_", " ")


def method_words(method: str) -> str:
    """A method's name as it stands inside a sentence."""
    name = METHODS[method].name
    return name if method == "gradient_shap" else name.lower()


def steps_words(steps: float, step: pd.Timedelta) -> str:
    count = f"{steps:,.0f}"
    return f"{count} {steps_unit(step).removesuffix('s') if count == '1' else steps_unit(step)}"


def steps_unit(step: pd.Timedelta) -> str:
    return "days" if step == DAY else "steps"


def steps_axis(step: pd.Timedelta) -> dict[str, str]:
    return {"title": f"{steps_unit(step).title()} of influence", "rangemode": "tozero"}


def season_words(curve: pd.DataFrame, step: pd.Timedelta) -> str:
    """Where a seasonal curve is lowest and highest."""

    def at(row: int) -> str:
        month = calendar.month_name[np.searchsorted(_MONTH_STARTS, curve.day_of_year[row], "right")]
        return f"{steps_words(curve.steps[row], step)} in {month}"

    return f"from {at(int(curve.steps.idxmin()))} to {at(int(curve.steps.idxmax()))}"


def season_figure(curves: Iterable[tuple[Look, pd.DataFrame]], step: pd.Timedelta) -> go.Figure:
    months = {"tickvals": _MONTH_STARTS, "ticktext": calendar.month_abbr[1:], "range": [1, 366]}
    figure = new_figure(360, xaxis=months, yaxis=steps_axis(step), showlegend=True)
    for look, curve in curves:
        figure.add_scatter(
            x=curve.day_of_year.to_numpy(),
            y=curve.steps.to_numpy(np.float32),
            name=plain(look.name),
            mode="lines",
            line={"color": look.colour, "width": 2},
            yhoverformat=".0f",
        )
    return figure


def correlation_words(value: float) -> str:
    return f"{value:z.2f}" if np.isfinite(value) else number_words(value)
