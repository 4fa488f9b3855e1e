"""Which series and features the model rests on, and whether those explanations can be trusted."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.common.words import amount_words, capitalised, list_words, number_words
from riverlens.features.groups import PIXEL_GROUP
from riverlens.report import drawing
from riverlens.report.blocks import (
    Block,
    Figure,
    Folded,
    Points,
    Section,
    Table,
    Text,
    by_lead,
    tabulate,
)
from riverlens.report.drawing import NEUTRAL, axis_title, categories, feature_column, rows_figure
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
_METHODS = {
    "shap": "SHAP",
    "permutation": "Permutation",
    "impurity": "Impurity",
    "tornado": "Tornado",
}
# Two sets of shares overlap by the sum of the smaller of each pair.
_CLOSE = 0.75
_FIRM_RANKS = 0.7
_NEEDLESS = 1.01  # an error that grows by no more than this factor has not grown
_SUBJECTS = {"methods": "the methods", "folds": "the folds' models", "seeds": "other seeds"}


def _station_map(results: Results, lead: float) -> Iterator[Block]:
    if "stations" not in results.tables:
        return
    stations = results.tables["stations"]
    rows = results.select("importance_groups", lead, method="shap", by="series")
    shares = rows.set_index("group").share.reindex(stations.series, fill_value=0.0).to_numpy()
    stations = stations.assign(share=shares).sort_values("share", ascending=False)
    kinds = [results.study.series[name].kind for name in stations.series]
    west, east = stations.east_km.agg(["min", "max"])
    room = max(east - west, 1.0) / 3
    figure = drawing.new_figure(
        480,
        "East (km)",
        "North (km)",
        xaxis_range=[west - room, east + room],
        yaxis_scaleanchor="x",
    )
    figure.add_scatter(
        x=stations.east_km,
        y=stations.north_km,
        mode="markers+text",
        text=[
            drawing.plain(f"{results.series_label(row.series)} ({percent(row.share)})")
            for row in stations.itertuples()
        ],
        # A rain gauge and a river gauge often share a site.
        textposition=["top center" if kind == "rain" else "bottom center" for kind in kinds],
        customdata=stations[["latitude", "longitude"]].to_numpy(),
        hovertemplate="%{text}<br>%{customdata[0]:.4f}, %{customdata[1]:.4f}<extra></extra>",
        cliponaxis=False,
        marker={
            "size": 7 + 60 * stations.share**0.5,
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
    rows = results.select("importance_groups", method="shap", by="series")
    shares = rows.pivot(index="lead_hours", columns="group", values="share")
    blocks = [
        Text(note),
        Figure(_by_series(results, shares), "Each series' share at each lead."),
        *by_lead(results, _at_lead),
        Folded("What each method explains", [Points(list(_method_words(results, part)))]),
    ]
    return Section("Importance", blocks)


def _lake_section(results: Results) -> Section | None:
    if (rows := results.tables["importance"]).empty:
        return None
    shares = rows.pivot(index="lead_hours", columns="series", values="share")
    figure = _by_series(results, shares)
    caption = (
        f"Each series' share of the change of level without a plan, in "
        f"{part_words(rows.part.iloc[0])}. The level's own share is spill and loss."
    )
    return Section("Importance", [Figure(figure, caption)])


def _method_words(results: Results, part: str) -> Iterator[str]:
    shap = results.kind.words["shap"]
    yield f"SHAP: the mean size of a feature's contribution, {shap}. The whole model, in {part}."
    if trees := results.kind.words.get("trees"):
        rows = "its own training rows"
        if results.study.model.bootstrap:
            rows = "the training rows that it did not draw"
        yield (
            f"Permutation: how much a tree's squared error grows, on {rows}, when the feature is "
            f"shuffled. {trees}."
        )
        yield f"Impurity: the training error that the splits on the feature removed. {trees}."
    else:
        yield "Permutation: how much the training error grows when the feature is shuffled."
    yield (
        "Tornado: how far the output moves as the feature goes from its lowest to its highest "
        f"value in {part}, with all others at their means. The whole model, on a row that may "
        "never occur."
    )


def _by_series(results: Results, shares: pd.DataFrame) -> go.Figure:
    leads = map(lead_words, shares.index)
    return drawing.stacked_shares(shares, leads, drawing.series_parts(results))


def _at_lead(results: Results, lead: float) -> Iterator[Block]:
    yield from map(Text, importance_words(results, lead))
    features = _pooled_features(results)
    rows = results.select("importance", lead)
    rows = rows.assign(feature=rows.feature.map(features.pool))
    shares = rows.groupby(["feature", "method"]).share.sum().unstack()
    leading = shares.rank(ascending=False, method="first").min(axis="columns") <= _TOP
    shares = shares[leading].sort_values("shap", ascending=False)
    owners = rows.groupby("feature").series.agg(["first", "nunique"]).loc[shares.index]
    colours = [results.colour(name) if n == 1 else NEUTRAL for name, n in owners.to_numpy()]
    yield Figure(
        _methods_side_by_side(shares, features.label[shares.index], colours),
        f"Every feature that some method puts in its first {_TOP}. Colours are those of the "
        "series above, and grey-blue marks a feature of several.",
    )
    if len(swarm := results.select("beeswarm", lead)):
        caption = "A dot for each of some explained rows, of which most are of a moving river."
        yield Folded("Beeswarm of SHAP values", [Figure(_beeswarm(results, swarm), caption)])
    yield from _station_map(results, lead)
    yield Folded("By station, by kind and by accumulation window", list(_groups(results, lead)))
    caption = "The output as each feature goes from its mean to its lowest and its highest value."
    yield Folded("Tornado diagram", [Figure(_tornado(results, lead), caption)])
    caption = "Pearson's correlation among the most important features and the target."
    yield Folded("Correlation matrix", [Figure(_correlations(results, lead), caption)])


def _pooled_features(results: Results) -> pd.DataFrame:
    """Each feature's `label`, and the first of its `pool`.

    A radar's pixels of one lag are pooled, since one by one they would all be slivers.
    """
    features = results.tables["features"].set_index("feature", drop=False)
    pixels = features[features.group == PIXEL_GROUP]
    labels = [
        f"{results.series_label(row.series)}, all pixels, {row.label.rpartition(', ')[2]}"
        for row in pixels.itertuples()
    ]
    pooled = pd.DataFrame({"label": labels}, pixels.index, dtype=object)
    pooled["pool"] = pixels.feature.groupby(pooled.label).transform("first")
    return pooled.combine_first(features[["label"]].assign(pool=features.index))


def _methods_side_by_side(
    shares: pd.DataFrame, labels: Iterable[str], colours: list[str] | str = NEUTRAL
) -> go.Figure:
    """A panel of bars for each method in the columns, all on one scale and one y axis."""
    methods = [method for method in _METHODS if method in shares]
    rows = categories(labels)
    span = [0, 105 * shares.max(axis=None) or 1]
    axes: dict[str, Any] = {}
    bars = []
    for number, method in enumerate(methods, 1):
        axes[f"xaxis{number}"] = {"title": f"{_METHODS[method]} (%)", "range": span}
        trace = drawing.share_bars(shares[method], rows, _METHODS[method], colours)
        bars.append(trace | {"xaxis": f"x{number}"})
    return rows_figure(
        100 + 24 * len(shares),
        grid={"rows": 1, "columns": len(methods), "xgap": 0.1},
        showlegend=False,
        meta={"panels": len(methods), "height": 70 + 30 * len(shares)},
        **axes,
    ).add_traces(bars)


def _groups(results: Results, lead: float) -> Iterator[Block]:
    recent = lead_words(results.tables["features"].recent_hours.iloc[0])
    for by, caption in _GROUPINGS.items():
        rows = results.select("importance_groups", lead, by=by)
        if rows.empty:
            continue
        shares = rows.pivot(index="group", columns="method", values="share")
        shares = shares.loc[rows.group.unique()]
        if by == "series":
            shares = shares.nlargest(3 * _TOP, "shap")
            colours = [results.colour(name) for name in shares.index]
            figure = _methods_side_by_side(shares, map(results.series_label, shares.index), colours)
        else:
            figure = _methods_side_by_side(shares, shares.index)
        yield Figure(figure, caption.format(recent=recent))


def _beeswarm(results: Results, rows: pd.DataFrame) -> go.Figure:
    places, names = pd.factorize(rows.feature)
    # Dots that would overlap go to either side of their line in turn.
    slots = (_SLOTS * rows.contribution / (np.ptp(rows.contribution) or 1)).round()
    turns = rows.groupby([rows.feature, slots]).cumcount()
    offsets = (turns + 1) // 2 * (-1) ** turns
    offsets = 0.4 * offsets / offsets.abs().groupby(places).transform("max").clip(lower=5)
    labels = categories(feature_column(results, names))
    figure = drawing.new_figure(
        130 + 34 * len(names),
        axis_title("contribution", results.target.unit),
        yaxis={"autorange": "reversed", "zeroline": False, "ticktext": labels},
        yaxis_tickvals=list(range(len(names))),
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
    rows = results.select("tornado", lead).nlargest(2 * _TOP, "span")
    title = drawing.target_title(results.target)
    figure = rows_figure(130 + 22 * len(rows), title, barmode="overlay")
    for end, colour in (("lowest", "#2166ac"), ("highest", "#b2182b")):
        figure.add_bar(
            x=rows[f"at_{end}"] - rows.centre,
            base=rows.centre.to_numpy(),
            y=categories(feature_column(results, rows.feature)),
            orientation="h",
            name=f"At its {end}",
            marker={"color": colour, "opacity": 0.75},
        )
    return figure


def _correlations(results: Results, lead: float) -> go.Figure:
    rows = results.select("feature_correlations", lead)
    order = rows.feature.unique()
    matrix = rows.pivot(index="feature", columns="other", values="correlation")
    target = f"{results.target.label}, to be {'simulated' if results.simulates else 'forecast'}"
    # Numbers stand for the labels along the top, where they would not fit.
    labels = [*feature_column(results, order[:-1]), target]
    numbers = [str(number) for number in range(1, len(order) + 1)]
    return drawing.signed_map(
        matrix.loc[order, order],
        numbers,
        [f"{label}  {number}" for label, number in zip(labels, numbers, strict=True)],
        "Correlation",
        100 + 18 * len(order),
        type="category",
        side="top",
        tickangle=0,
    )


def trust_section(results: Results) -> Section | None:
    if "agreement" not in results.tables:
        has_checks = "physical_checks" in results.tables
        return Section("Physical checks", list(_checks(results))) if has_checks else None
    return Section(
        "Can the explanations be trusted?", [*_checks(results), *by_lead(results, _agreement)]
    )


def _checks(results: Results) -> Iterator[Block]:
    if "physical_checks" not in results.tables:
        yield Text("No physical check applies: they need rain, or a second river gauge.")
        return
    checks = results.tables["physical_checks"]
    if failed := checks.check[~checks.passed].nunique():
        yield Text(
            f"The model fails {failed} of {checks.check.nunique()} physical checks at some lead. "
            "Where it does, its explanations describe the model and not the river, and a forecast "
            "in such conditions needs a second look.",
            "alert",
        )
    else:
        yield Text("The model passes every physical check.")
    rows: dict[str, dict[str, str]] = {}
    for row in checks[checks.lead_hours.isin(results.drawn_leads)].itertuples():
        cells = {"Physical check": row.check, "Needed": percent(row.required)}
        heading = lead_words(row.lead_hours) if row.lead_hours else "Result"
        cells[heading] = f"{'pass' if row.passed else 'FAIL'}, {percent(row.share)}"
        rows.setdefault(row.check, {}).update(cells)
    yield tabulate(list(rows.values()))
    yield Text(
        "Percentages are of the cases tried: real days from the record, with one thing changed. "
        "A storm is added just before the issue time, and no river gauge shows it yet.",
        "note",
    )


def _agreement(results: Results, lead: float) -> Iterator[Block]:
    agreement = results.select("agreement", lead)
    losses = results.select("gauge_permutation", lead)
    losses = losses.sort_values("shuffled_rmse", ascending=False)
    if agreement.series_overlap.any():
        groups = agreement.groupby("across", sort=False)
        words = [_agreement_words(across, rows) for across, rows in groups]
        yield Points([*words, *_loss_words(results, losses)])
    yield _loss_figure(results, losses)

    rows = results.select("stability", lead)
    shares = rows.pivot(index="model", columns="series", values="share").loc[rows.model.unique()]
    figure = drawing.stacked_shares(
        shares, map(capitalised, shares.index), drawing.series_parts(results)
    )
    caption = "SHAP shares of models that were fitted on other rows or seeds, on the same rows."
    if not results.study.explain.seeds:
        caption += " Set seeds in [explain] to add other seeds."
    yield Folded("Agreement and stability in detail", [_pairs(agreement), Figure(figure, caption)])


def _agreement_words(across: str, rows: pd.DataFrame) -> str:
    overlap = rows.series_overlap.min()
    ranks = rows.rank_correlation.min()
    series = "hold" if overlap >= _CLOSE else "do not hold"
    features = "holds" if ranks >= _FIRM_RANKS else "does not hold"
    return (
        f"Across {_SUBJECTS[across]}, the series' shares {series} (they overlap by "
        f"{percent(overlap)} at worst), and the order of single features {features} "
        f"(rank correlation {number_words(ranks, 2)} at worst)."
    )


def _loss_words(results: Results, losses: pd.DataFrame) -> Iterator[str]:
    needless = losses.shuffled_rmse <= _NEEDLESS * losses.rmse
    if not needless.iloc[0]:
        first = losses.iloc[0]
        yield (
            f"Shuffling all of {results.series_label(first.series)} at once hurts most: the error "
            f"goes from {number_words(first.rmse)} to "
            f"{amount_words(first.shuffled_rmse, results.target.unit)}."
        )
    if needless.any():
        names = list_words([results.series_label(name) for name in losses.series[needless]])
        yield f"The model does as well with {names} shuffled, one at a time."


def _loss_figure(results: Results, losses: pd.DataFrame) -> Figure:
    title = axis_title("RMSE with the series shuffled", results.target.unit)
    figure = rows_figure(110 + 26 * len(losses), title)
    figure.add_bar(
        x=losses.shuffled_rmse,
        y=categories(map(results.series_label, losses.series)),
        orientation="h",
        marker_color=[results.colour(name) for name in losses.series],
        xhoverformat=".3~r",
    )
    figure.add_vline(losses.rmse.iloc[0], line=drawing.DOTTED)
    caption = (
        f"The whole model's error in {part_words(losses.part.iloc[0])} when a gauge's record comes "
        "from another time, so that no lag can stand in for another. Dotted: the usual error."
    )
    if results.explains_change:
        caption += " The last known value is kept."
    return Figure(figure, caption)


def _pairs(agreement: pd.DataFrame) -> Table:
    rows = [
        {
            "Pair": " and ".join(_METHODS.get(name, name) for name in (row.first, row.second)),
            "Rank correlation": number_words(row.rank_correlation, 2),
            "First ten shared": percent(row.shared_top),
            "Series overlap": percent(row.series_overlap),
            "Leading series": "same" if row.same_leading_series else "differs",
        }
        for row in agreement.itertuples()
    ]
    return tabulate(rows)
