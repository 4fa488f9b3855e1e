"""How the output responds: to each leading feature, to a storm, and to each gauge over time."""

from collections.abc import Iterator
from textwrap import wrap
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from riverlens.common.words import amount_words, capitalised, list_words, number_words
from riverlens.report.blocks import Block, Figure, Heading, Points, Section, Text, by_lead
from riverlens.report.drawing import (
    PERSISTENCE,
    axis_title,
    feature_column,
    new_figure,
    panels,
    plain,
    signed_map,
)
from riverlens.report.results import Results, lead_words

_ACROSS = 3
# With fewer of the rows than this beyond it, a plateau may be the end of the data.
_SPARSE = 0.02
_LEAST_DENSITY = 1e-5  # just under the foot of the log scale


def effects_section(results: Results) -> Section | None:
    blocks: list[Block] = []
    if "storm_response" in results.tables:
        blocks += [Heading("Rain against wetness"), *by_lead(results, _storms)]
    if "travel_times" in results.tables:
        blocks += [Heading("Influence by gauge and lag"), Text(_travel_words(results))]
        blocks += by_lead(results, _lag_map)
    if "effects" in results.tables:
        blocks += [Heading("One feature at a time"), *by_lead(results, _curves)]
    return Section("Effects", blocks) if blocks else None


def _output(results: Results) -> str:
    return "the simulation" if results.simulates else "the forecast"


def _storms(results: Results, lead: float) -> Iterator[Block]:
    rows = results.select("storm_response", lead_hours=lead)
    found = results.select("wetness_thresholds", lead_hours=lead).iloc[0]
    storm, before = (lead_words(rows[key].iloc[0]) for key in ("storm_hours", "antecedent_hours"))
    typical, unit = rows[rows.rain == found.rain], results.target.unit
    ends = [
        f"by {'+' * (row.added > 0)}{amount_words(row.added, unit)} after "
        f"{number_words(row.antecedent_rain, 2)} mm"
        for row in typical.iloc[sorted({0, len(typical) - 1})].itertuples()
    ]
    text = (
        f"A storm of {number_words(found.rain, 2)} mm in {storm} changes {_output(results)} "
        f"{list_words(ends)} in the {before} before."
    )
    if found["shape"] == "rises" and not np.isnan(found.saturates):
        text += f" Beyond about {number_words(found.saturates, 2)} mm, more wetness changes little."
    yield Text(text)

    figure = new_figure(
        xaxis={"title": f"Rain in the {before} before the storm (mm)"},
        yaxis={"title": axis_title(f"added to {_output(results)}", unit), "rangemode": "tozero"},
        legend={"title": f"Storm in {storm}"},
    )
    depths = rows.groupby("rain")
    colours = sample_colorscale("Blues", np.linspace(0.35, 1, len(depths)))
    for (depth, own), colour in zip(depths, colours, strict=True):
        x, y = own.antecedent_rain.to_numpy(), own.added.to_numpy()
        name = f"{number_words(depth, 2)} mm"
        figure.add_scatter(x=x, y=y, name=name, line_color=colour, yhoverformat=".3~r")
    yield Figure(
        figure,
        "A made-up storm is added at every rain gauge on real days, and the whole model is asked "
        "again, with all other readings as they were. Points are medians. The heaviest storm is "
        "twice the heaviest in training.",
    )


def _travel_words(results: Results) -> str:
    rows = results.tables["travel_times"].sort_values("travel_hours")
    timed, latest, unclear, chance = (
        rows[rows.finding == finding] for finding in ("peak", "latest reading", "unclear", "chance")
    )
    times = [
        f"{lead_words(row.travel_hours)} after {results.series_label(row.series)}"
        for row in timed.itertuples()
    ]
    sentences = {
        "In the model, the river responds most {}. That reads as travel time, and is no finer than "
        "the features' lags.": times,
        "For {}, the latest reading counts most at every lead, which shows no travel time.": [
            *map(results.series_label, latest.series)
        ],
        "The model answers to {}, but the record shows no link with the river beyond chance.": [
            *map(results.series_label, chance.series)
        ],
        "The response to {} is too faint or too mixed to time.": [
            *map(results.series_label, unclear.series)
        ],
    }
    said = [text.format(list_words(items)) for text, items in sentences.items() if items]
    untested = "This run is too old to have had these tested against chance."
    return " ".join(said + [untested] * ("p_value" not in rows))


def _lag_map(results: Results, lead: float) -> Iterator[Block]:
    rows = results.select("lag_response", lead_hours=lead)
    table = rows.pivot(index="series", columns="travel_hours", values="strength")
    table = table.loc[rows.series.unique()]
    figure = signed_map(
        table,
        table.columns.to_numpy(),
        map(results.series_label, table.index),
        "Response",
        height=130 + 30 * len(table),
        xaxis={"title": "From the reading to the valid time (h)", "showgrid": False},
    )
    caption = "The response to one raised reading, relative to the strongest gauge of its kind."
    if not results.simulates:
        caption += " It fades, or turns blue, once the river's own readings show that water."
    yield Figure(figure, caption)


def _curves(results: Results, lead: float) -> Iterator[Block]:
    found = results.select("effect_thresholds", lead_hours=lead)
    if found.empty:
        return
    # A reading and its root have one label, since both are drawn in the reading's unit.
    named = found.label + " (feature " + found.feature + ")"
    found = found.assign(label=named.where(found.label.duplicated(keep=False), found.label))
    yield Points([_threshold_words(results, row) for row in found.itertuples()])
    caption = (
        "Solid: accumulated local effect. Dotted: partial dependence. Both are of the whole model, "
        "less their mean over the rows. Grey: the share of the explained rows, on a log scale."
    )
    if results.explains_change:
        caption += " The last known value is held."
    caption += " A near copy of a feature can take up its effect, or even reverse it."
    yield Figure(_curve_figure(results, results.select("effects", lead_hours=lead), found), caption)


def _threshold_words(results: Results, row: Any) -> str:
    what, size = capitalised(row.label), amount_words(abs(row.change), results.target.unit)
    output = "the forecast change" if results.explains_change else _output(results)
    if row.shape == "flat":
        return f"{what}: no effect."
    if feature_column(results, [row.feature], "series")[0] in results.by_chance:
        return f"{what}: moves {output} by {size} in all, perhaps by chance."
    if row.shape == "irregular":
        return f"{what}: moves {output} up and down, by {size} in all."
    text = f"{what}: {'raises' if row.shape == 'rises' else 'lowers'} {output} by {size} in all"
    if not np.isnan(row.starts):
        text += f". The effect starts near {amount_words(row.starts, row.unit)}"
    if not np.isnan(row.saturates):
        text += ". It" if np.isnan(row.starts) else " and"
        text += f" levels off near {amount_words(row.saturates, row.unit)}"
        text += ", perhaps only for want of data" * (row.share_beyond < _SPARSE)
    return f"{text}."


def _curve_figure(results: Results, curves: pd.DataFrame, found: pd.DataFrame) -> go.Figure:
    n_rows, n = -(-len(found) // _ACROSS), len(found)
    layout: dict[str, Any] = {}
    traces = []
    series = feature_column(results, found.feature, "series")
    for place, (row, name) in enumerate(zip(found.itertuples(), series, strict=True)):
        own, number = curves[curves.feature == row.feature], place + 1
        ale, mean = (own[own.method == method] for method in ("ale", "partial dependence"))
        down, across = divmod(place, _ACROSS)
        title = capitalised(row.label) + (f" ({row.unit})" if row.unit else "")
        layout[f"xaxis{number}"] = {
            "title": {"text": "<br>".join(map(plain, wrap(title, 42))), "font": {"size": 12}},
            "domain": [across / _ACROSS + 0.035 * bool(across), (across + 1) / _ACROSS - 0.015],
            "anchor": f"y{number}",
        }
        layout[f"yaxis{number}"] = {
            "title": "" if across else axis_title("effect", results.target.unit),
            "domain": [1 - (down + 0.7) / n_rows, 1 - down / n_rows],
            "anchor": f"x{number}",
        }
        layout[f"yaxis{n + number}"] = {"overlaying": f"y{number}", "visible": False}
        layout[f"yaxis{n + number}"] |= {"type": "log", "range": [-4, 8]}
        on = {"xaxis": f"x{number}", "yaxis": f"y{number}", "mode": "lines", "type": "scatter"}
        traces += [
            _points(mean.value, mean.density.clip(lower=_LEAST_DENSITY))
            | on
            | {"name": "Share of rows", "yaxis": f"y{n + number}", "fill": "tozeroy"}
            | {"fillcolor": "rgba(0,0,0,0.1)", "line": {"width": 0, "shape": "hvh"}},
            {"name": "PDP", "line": {"color": PERSISTENCE, "dash": "dot"}}
            | _points(mean.value, mean.centred)
            | on,
            {"name": "ALE", "line": {"color": results.colour(name)}}
            | _points(ale.value, ale.effect)
            | on,
        ]
    return new_figure(
        40 + 250 * n_rows, showlegend=False, meta=panels(n, 220), **layout
    ).add_traces(traces)


def _points(x: pd.Series, y: pd.Series) -> dict[str, Any]:
    return {"x": x.to_numpy(), "y": y.to_numpy(np.float32), "yhoverformat": ".3~r"}
