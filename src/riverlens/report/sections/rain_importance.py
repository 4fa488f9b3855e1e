"""Where rain mattered: maps of the SHAP values of a radar's pixels and bands."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from riverlens.report.blocks import Block, Figure, Text, by_lead
from riverlens.report.drawing import new_figure
from riverlens.report.maps import NO_DATA, CatchmentMap, colour_axis
from riverlens.report.results import Results, lead_words
from riverlens.words import capitalised, number_words

_WEIGHT_COLOURS = [[0, "#ffffff"], [0.3, "#fdd49e"], [0.65, "#ef6548"], [1, "#7f0000"]]
_COMPASS = (
    *("east", "north-east", "north", "north-west"),
    *("west", "south-west", "south", "south-east"),
)


def rain_importance_blocks(results: Results, chart: CatchmentMap) -> list[Block]:
    if chart.select("rain_importance").empty:
        radar = results.study.radar[chart.facts.radar]
        has_places = radar.banding or "pixels" in radar.features
        advice = ' For a map, give it features = "bands" or "pixels".' * (not has_places)
        return [Text(f"No pixel or band of this radar has SHAP values.{advice}", "note")]
    return by_lead(results, partial(_importance_maps, chart))


def _importance_maps(chart: CatchmentMap, results: Results, lead: float) -> Iterator[Block]:
    for by, rows in chart.select("rain_importance", lead_hours=lead).groupby("by"):
        at = "" if results.simulates else f"at {lead_words(lead)}, "
        share = f"{at}the {by} hold {number_words(100 * rows.share.sum(), 2)} % of the SHAP values."
        where = _band_words(rows) if by == "bands" else _leaning_words(chart, rows)
        yield Text(f"{capitalised(share)} {where}")
        top = max(float(rows.relative.quantile(0.98)), 2.0)
        figure = new_figure(
            440,
            width=int(np.clip(380 * len(chart.east) / len(chart.north), 250, 800)) + 170,
            coloraxis=colour_axis("Weight (1 is the average)", _WEIGHT_COLOURS, top),
            plot_bgcolor=NO_DATA,
            **chart.axes(),
        )
        weights = chart.heatmap(chart.raster(rows, "relative"), "times the average")
        caption = (
            f"Mean absolute SHAP values of the {by}, per km2. Neighbours have much the same rain "
            "and stand in for each other, so read the broad pattern. After few floods, even that "
            "may be chance."
        )
        yield Figure(figure.add_traces([weights, *chart.landmarks()]), caption)


def _band_words(rows: pd.DataFrame) -> str:
    weights = rows.groupby("band").relative.median()
    return (
        f"The band that weighs most per km2, at {weights.max():.1f} times the average, is "
        f"{weights.idxmax()}."
    )


def _leaning_words(chart: CatchmentMap, rows: pd.DataFrame) -> str:
    """Which half of the catchment holds most of the weight."""
    cells = chart.cells.loc[rows.cell]
    places, area = (cells.east_km + 1j * cells.north_km).to_numpy(), cells.area_km2.to_numpy()
    ways = {
        f"The {name}ern half of the catchment": (places * np.exp(-1j * np.pi * turn / 4)).real
        for turn, name in enumerate(_COMPASS)
    }
    if chart.facts.has_outlet:
        ways = {
            "The half nearest the outlet": -abs(places),
            "The half farthest from the outlet": abs(places),
        } | ways
    held = {}
    for name, along in ways.items():
        order = np.argsort(-along)
        areas, shares = (np.append(0, v[order].cumsum()) for v in (area, rows.share.to_numpy()))
        held[name] = round(100 * np.interp(areas[-1] / 2, areas, shares) / shares[-1])
    half = max(held, key=held.__getitem__)
    if held[half] < 55:
        return "That is spread evenly between any two halves of the catchment."
    return f"{half} has {held[half]} % of that."
