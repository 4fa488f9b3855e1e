"""Which series and features the model rests on, by several methods."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.features.groups import PIXEL_GROUP
from riverlens.report.blocks import Block, Figure, Folded, Points, Section, Text, by_lead
from riverlens.report.drawing import (
    NEUTRAL,
    axis_title,
    categories,
    feature_column,
    methods_side_by_side,
    new_figure,
    plain,
    series_parts,
    signed_map,
    stacked_shares,
    target_title,
)
from riverlens.report.results import Results, lead_words, part_words
from riverlens.report.wording import importance_words, percent

_SYMBOLS = {"rain": "circle", "flow": "triangle-down", "level": "triangle-down"}
_TOP = 10
_SLOTS = 100  # across a beeswarm
_GROUPINGS = {
    "series": "By station. A feature of several gauges is shared among them.",
    "kind": 'By kind of feature. "Recent" means within {recent} of the issue time.',
    "accumulation": "The features of rain, by the time over which they add it up.",
}


def station_map(results: Results, lead: float) -> Iterator[Block]:
    if "stations" not in results.tables:
        return
    stations = results.tables["stations"]
    rows = results.select("importance_groups", lead_hours=lead, method="shap", by="series")
    shares = rows.set_index("group").share.reindex(stations.series, fill_value=0.0).to_numpy()
    stations = stations.assign(share=shares).sort_values("share", ascending=False)
    kinds = [results.study.series[name].kind for name in stations.series]
    reach = max(stations.east_km.max() - stations.east_km.min(), 1.0)
    figure = new_figure(
        480,
        xaxis={
            "title": "East (km)",
            "range": [stations.east_km.min() - reach / 3, stations.east_km.max() + reach / 3],
        },
        yaxis={"title": "North (km)", "scaleanchor": "x"},
    )
    figure.add_scatter(
        x=stations.east_km.to_numpy(),
        y=stations.north_km.to_numpy(),
        mode="markers+text",
        text=[
            plain(f"{results.series_label(row.series)} ({percent(row.share)})")
            for row in stations.itertuples()
        ],
        # A rain gauge and a river gauge often share a site.
        textposition=["top center" if kind == "rain" else "bottom center" for kind in kinds],
        customdata=stations[["latitude", "longitude"]].to_numpy(),
        hovertemplate="%{text}<br>%{customdata[0]:.4f}, %{customdata[1]:.4f}<extra></extra>",
        cliponaxis=False,
        marker={
            "size": (7 + 60 * stations.share**0.5).to_numpy(),
            "symbol": [_SYMBOLS.get(kind, "square") for kind in kinds],
            "color": [results.colour(name) for name in stations.series],
            "opacity": 0.8,
        },
    )
    yield Figure(figure, "The stations, sized by their share. Triangles are river gauges.")


def importance_section(results: Results) -> Section | None:
    if results.study.target.reservoir:
        return _lake_section(results)
    if "importance_groups" not in results.tables:
        return None
    part = part_words(results.select("importance", method="shap").part.iloc[0])
    note = f"Shares of the mean absolute contribution in {part}."
    if results.explains_change:
        note += (
            " The model starts from the last known value, so they describe the change from there."
        )
    note += " They say what the model uses, which among similar gauges need not be the cause."
    blocks = [
        Text(note),
        Figure(_by_series(results), "Each series' share at each lead."),
        *by_lead(results, _at_lead),
        Folded("What each method explains", [Points(list(_method_words(results, part)))]),
    ]
    return Section("Importance", blocks)


def _lake_section(results: Results) -> Section | None:
    if (rows := results.tables["importance"]).empty:
        return None
    shares = rows.pivot(index="lead_hours", columns="series", values="share")
    figure = stacked_shares(shares, map(lead_words, shares.index), series_parts(results))
    caption = (
        f"Each series' share of the change of level without a plan, in "
        f"{part_words(rows.part.iloc[0])}. The level's own share is spill and loss."
    )
    return Section("Importance", [Figure(figure, caption)])


def _method_words(results: Results, part: str) -> Iterator[str]:
    trees, shap = results.kind.words.get("trees"), results.kind.words["shap"]
    rows = "the training rows that it did not draw"
    yield f"SHAP: the mean size of a feature's contribution, {shap}. The whole model, in {part}."
    if trees:
        yield (
            f"Permutation: how much a tree's squared error grows, on "
            f"{rows if results.study.model.bootstrap else 'its own training rows'}, when the "
            f"feature is shuffled. {trees}."
        )
        yield f"Impurity: the training error that the splits on the feature removed. {trees}."
    else:
        yield "Permutation: how much the training error grows when the feature is shuffled."
    yield (
        "Tornado: how far the output moves as the feature goes from its lowest to its highest "
        f"value in {part}, with all others at their means. The whole model, on a row that may "
        "never occur."
    )


def _by_series(results: Results) -> go.Figure:
    rows = results.select("importance_groups", method="shap", by="series")
    shares = rows.pivot(index="lead_hours", columns="group", values="share")
    return stacked_shares(shares, map(lead_words, shares.index), series_parts(results))


def _at_lead(results: Results, lead: float) -> Iterator[Block]:
    yield from map(Text, importance_words(results, lead))
    rows = results.select("importance", lead_hours=lead)
    labels = _labels(results)
    rows = rows.assign(feature=rows.feature.map(_pools(results, labels)))
    shares = rows.groupby(["feature", "method"]).share.sum().unstack()
    leading = shares.rank(ascending=False, method="first").min(axis="columns") <= _TOP
    shares = shares[leading].sort_values("shap", ascending=False)
    owners = rows.groupby("feature").series.agg(["first", "nunique"]).loc[shares.index]
    colours = [results.colour(name) if n == 1 else NEUTRAL for name, n in owners.to_numpy()]
    yield Figure(
        methods_side_by_side(shares, labels[shares.index], colours),
        f"Every feature that some method puts in its first {_TOP}. Colours are those of the "
        "series above, and grey-blue marks a feature of several.",
    )
    if "beeswarm" in results.tables and len(swarm := results.select("beeswarm", lead_hours=lead)):
        caption = "A dot for each of some explained rows, of which most are of a moving river."
        yield Folded("Beeswarm of SHAP values", [Figure(_beeswarm(results, swarm), caption)])
    yield from station_map(results, lead)
    yield Folded("By station, by kind and by accumulation window", list(_groups(results, lead)))
    caption = "The output as each feature goes from its mean to its lowest and its highest value."
    yield Folded("Tornado diagram", [Figure(_tornado(results, lead), caption)])
    caption = "Pearson's correlation among the most important features and the target."
    yield Folded("Correlation matrix", [Figure(_correlations(results, lead), caption)])


def _labels(results: Results) -> pd.Series:
    """By feature. A radar's pixels of one lag share theirs."""
    features = results.tables["features"].set_index("feature")
    pixels = features[features.group == PIXEL_GROUP]
    pooled = [
        f"{results.series_label(series)}, all pixels, {label.rpartition(', ')[2]}"
        for series, label in zip(pixels.series, pixels.label, strict=True)
    ]
    return pd.Series(pooled, pixels.index, object).combine_first(features.label)


def _pools(results: Results, labels: pd.Series) -> pd.Series:
    """The feature that stands for each. One by one, thousands of pixels would all be slivers."""
    features = results.tables["features"].set_index("feature", drop=False)
    firsts = features.feature.groupby(labels).transform("first")
    return firsts.where(features.group == PIXEL_GROUP, features.feature)


def _groups(results: Results, lead: float) -> Iterator[Block]:
    recent = lead_words(results.tables["features"].recent_hours.iloc[0])
    for by, caption in _GROUPINGS.items():
        rows = results.select("importance_groups", lead_hours=lead, by=by)
        if rows.empty:
            continue
        shares = rows.pivot(index="group", columns="method", values="share")
        shares = shares.loc[rows.group.unique()]
        if by == "series":
            shares = shares.nlargest(3 * _TOP, "shap")
            colours = [results.colour(name) for name in shares.index]
            figure = methods_side_by_side(shares, map(results.series_label, shares.index), colours)
        else:
            figure = methods_side_by_side(shares, shares.index)
        yield Figure(figure, caption.format(recent=recent))


def _beeswarm(results: Results, rows: pd.DataFrame) -> go.Figure:
    places, names = pd.factorize(rows.feature)
    # Dots that would overlap go to either side of their line in turn.
    slots = (_SLOTS * rows.contribution / (np.ptp(rows.contribution) or 1)).round()
    turns = rows.groupby([rows.feature, slots]).cumcount()
    offsets = (turns + 1) // 2 * (-1) ** turns
    offsets = 0.4 * offsets / offsets.abs().groupby(places).transform("max").clip(lower=5)
    labels = {
        "tickvals": list(range(len(names))),
        "ticktext": categories(feature_column(results, names)),
    }
    figure = new_figure(
        130 + 34 * len(names),
        xaxis={"title": axis_title("contribution", results.target.unit), "zeroline": True},
        yaxis={"autorange": "reversed", "zeroline": False} | labels,
    )
    key = {"title": "Value", "tickvals": [0, 1], "ticktext": ["low", "high"], "thickness": 10}
    ranks = rows.groupby("feature").model_value.rank(pct=True)
    marker = {"size": 4, "colorscale": "Bluered", "cmin": 0, "cmax": 1, "colorbar": key}
    return figure.add_scatter(
        x=rows.contribution.to_numpy(np.float32),
        y=(places + offsets).to_numpy(np.float32),
        mode="markers",
        marker=marker | {"color": ranks.to_numpy(np.float32)},
        hovertemplate="%{x:.3~r}<extra></extra>",
    )


def _tornado(results: Results, lead: float) -> go.Figure:
    rows = results.select("tornado", lead_hours=lead).nlargest(2 * _TOP, "span")
    figure = new_figure(
        130 + 22 * len(rows),
        barmode="overlay",
        xaxis={"title": target_title(results.target)},
        yaxis={"autorange": "reversed", "type": "category"},
    )
    for end, colour in (("lowest", "#2166ac"), ("highest", "#b2182b")):
        figure.add_bar(
            x=(rows[f"at_{end}"] - rows.centre).to_numpy(),
            base=rows.centre.to_numpy(),
            y=categories(feature_column(results, rows.feature)),
            orientation="h",
            name=f"At its {end}",
            marker={"color": colour, "opacity": 0.75},
        )
    return figure


def _correlations(results: Results, lead: float) -> go.Figure:
    rows = results.select("feature_correlations", lead_hours=lead)
    order = rows.feature.unique()
    matrix: pd.DataFrame = rows.pivot(index="feature", columns="other", values="correlation")
    target = f"{results.target.label}, to be {'simulated' if results.simulates else 'forecast'}"
    # Numbers stand for the labels along the top, where they would not fit.
    labels = [*feature_column(results, order[:-1]), target]
    numbers = [str(number) for number in range(1, len(order) + 1)]
    return signed_map(
        matrix.loc[order, order],
        numbers,
        [f"{label}  {number}" for label, number in zip(labels, numbers, strict=True)],
        "Correlation",
        height=100 + 18 * len(order),
        xaxis={"type": "category", "side": "top", "showgrid": False, "tickangle": 0},
    )
