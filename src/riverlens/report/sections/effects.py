"""How the output responds: to each leading feature, to a storm, and to each gauge over time."""

from collections.abc import Iterator
from textwrap import wrap
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from riverlens.common.words import amount_words, capitalised, list_words, number_words
from riverlens.report import drawing
from riverlens.report.blocks import Block, Figure, Heading, Points, Section, Text, by_lead
from riverlens.report.drawing import Panel, Trace, axis_title, feature_column
from riverlens.report.results import Results, lead_words

# With fewer of the rows than this beyond it, a plateau may be the end of the data.
_SPARSE = 0.02
_LEAST_DENSITY = 1e-5  # just under the foot of the log scale
_DENSITY_AXIS = {"visible": False, "type": "log", "range": [-4, 8]}
# By the `finding` of a series that has no travel time.
_UNTIMED = {
    "latest reading": "For {}, the latest reading counts most at every lead, which shows no "
    "travel time.",
    "chance": "The model answers to {}, but the record shows no link with the river beyond chance.",
    "unclear": "The response to {} is too faint or too mixed to time.",
}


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
    rows = results.select("storm_response", lead)
    found = results.select("wetness_thresholds", lead).iloc[0]
    storm, before = (lead_words(rows[key].iloc[0]) for key in ("storm_hours", "antecedent_hours"))
    typical = rows[rows.rain == found.rain]
    unit = results.target.unit
    ends = [
        f"by {'+' if row.added > 0 else ''}{amount_words(row.added, unit)} after "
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

    figure = drawing.new_figure(
        x=f"Rain in the {before} before the storm (mm)",
        y=axis_title(f"added to {_output(results)}", unit),
        yaxis_rangemode="tozero",
        legend_title=f"Storm in {storm}",
    )
    depths = rows.groupby("rain")
    colours = sample_colorscale("Blues", np.linspace(0.35, 1, len(depths)))
    for (depth, curve), colour in zip(depths, colours, strict=True):
        points = _points(curve.antecedent_rain, curve.added)
        figure.add_scatter(**points, name=f"{number_words(depth, 2)} mm", line_color=colour)
    yield Figure(
        figure,
        "A made-up storm is added at every rain gauge on real days, and the whole model is asked "
        "again, with all other readings as they were. Points are medians. The heaviest storm is "
        "twice the heaviest in training.",
    )


def _travel_words(results: Results) -> str:
    def names(rows: pd.DataFrame) -> str:
        return list_words([results.series_label(name) for name in rows.series])

    table = results.tables["travel_times"]
    sentences = []
    timed = table[table.finding == "peak"].groupby("travel_hours")
    if times := [f"{lead_words(hours)} after {names(rows)}" for hours, rows in timed]:
        sentences.append(
            f"In the model, the river responds most {'; '.join(times)}. That reads as travel "
            "time, and is no finer than the features' lags."
        )
    for finding, sentence in _UNTIMED.items():
        if len(rows := table[table.finding == finding]):
            sentences.append(sentence.format(names(rows)))
    if "p_value" not in table:
        sentences.append("This run is too old to have had these tested against chance.")
    return " ".join(sentences)


def _lag_map(results: Results, lead: float) -> Iterator[Block]:
    rows = results.select("lag_response", lead)
    table = rows.pivot(index="series", columns="travel_hours", values="strength")
    table = table.loc[rows.series.unique()]
    figure = drawing.signed_map(
        table,
        table.columns.to_numpy(),
        map(results.series_label, table.index),
        "Response",
        130 + 30 * len(table),
        title="From the reading to the valid time (h)",
    )
    caption = "The response to one raised reading, relative to the strongest gauge of its kind."
    if not results.simulates:
        caption += " It fades, or turns blue, once the river's own readings show that water."
    yield Figure(figure, caption)


def _curves(results: Results, lead: float) -> Iterator[Block]:
    found = results.select("effect_thresholds", lead)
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
    yield Figure(_curve_figure(results, results.select("effects", lead), found), caption)


def _threshold_words(results: Results, row: Any) -> str:
    what = capitalised(row.label)
    size = amount_words(abs(row.change), results.target.unit)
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
        if row.share_beyond < _SPARSE:
            text += ", perhaps only for want of data"
    return f"{text}."


def _curve_figure(results: Results, curves: pd.DataFrame, found: pd.DataFrame) -> go.Figure:
    panels = []
    density_axes: dict[str, Any] = {}
    series = feature_column(results, found.feature, "series")
    for number, (row, name) in enumerate(zip(found.itertuples(), series, strict=True), 1):
        rows = curves[curves.feature == row.feature]
        ale, pdp = (rows[rows.method == method] for method in ("ale", "partial dependence"))
        # The density lies on a hidden axis, which is numbered after those of the panels.
        hidden = len(found) + number
        density_axes[f"yaxis{hidden}"] = _DENSITY_AXIS | {"overlaying": f"y{number}"}
        density = _points(pdp.value, pdp.density.clip(lower=_LEAST_DENSITY))
        density |= {"name": "Share of rows", "yaxis": f"y{hidden}", "fill": "tozeroy"}
        traces = [
            density | {"fillcolor": "rgba(0,0,0,0.1)", "line": {"width": 0, "shape": "hvh"}},
            _points(pdp.value, pdp.centred) | {"name": "PDP", "line": drawing.DOTTED},
            _points(ale.value, ale.effect) | {"name": "ALE", "line_color": results.colour(name)},
        ]
        lines = wrap(drawing.with_unit(capitalised(row.label), row.unit), 42)
        xaxis = {"title": "<br>".join(map(drawing.plain, lines)), "title_font_size": 12}
        panels.append(Panel(traces, xaxis, {}))
    title = axis_title("effect", results.target.unit)
    figure = drawing.panel_grid(panels, 3, 250, title, showlegend=False, **density_axes)
    return figure.update_traces(mode="lines")


def _points(x: pd.Series, y: pd.Series) -> Trace:
    return {"x": x.to_numpy(), "y": y.to_numpy(np.float32), "yhoverformat": ".3~r"}
