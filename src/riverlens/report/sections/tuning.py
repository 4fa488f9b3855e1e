"""What tuning chose, how much each setting matters, and whether the gain is more than noise."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from riverlens.common.words import amount_words, capitalised, list_words, number_words
from riverlens.report.blocks import Block, Figure, Heading, Section, Table, Text, by_lead
from riverlens.report.drawing import FORECAST, OBSERVED, PERSISTENCE, axis_title, new_figure
from riverlens.report.results import Results
from riverlens.report.sections.contrast import (
    RING,
    at_words,
    contrast_blocks,
    contrast_words,
    fold_caveat,
)
from riverlens.scores import SCORES, Score
from riverlens.study.tuning import TuningSettings

SETTING_LABELS = {
    "n_estimators": "trees",
    "criterion": "split criterion",
    "max_features": "features tried at a split",
    "max_depth": "depth",
    "min_samples_split": "rows needed to split",
    "min_samples_leaf": "rows needed in a leaf",
    "min_weight_fraction_leaf": "weight needed in a leaf",
    "max_leaf_nodes": "leaves",
    "min_impurity_decrease": "least gain of a split",
    "bootstrap": "bootstrap",
    "max_samples": "rows drawn for a tree",
}
_DASHED = {"color": PERSISTENCE, "dash": "dash", "width": 1}
_DOT = {"color": OBSERVED, "size": 6}
_MODELS = {
    "tuned": "Tuned",
    "untuned": "Untuned, as in [model]",
    "default": "Default settings",
    "baseline": "Plain forest of 10 trees",
}


def curves(rows: pd.DataFrame, score_title: str, untuned: float) -> go.Figure:
    """A panel for each setting, all on one scale, so that a steeper curve matters more."""
    groups = list(rows.groupby("parameter", sort=False))
    columns = min(len(groups), 4)
    figure = _panels(-(-len(groups) // columns), columns, 270, shared_yaxes="all")
    for place, (name, group) in enumerate(groups):
        cell = {"row": place // columns + 1, "col": place % columns + 1}
        traces = [
            _trace(group, "Score", mode="lines+markers", line_color=FORECAST, marker_size=5),
            _trace(group.assign(score=untuned), "Untuned", mode="lines", line=_DASHED),
        ]
        if "best" in group:
            traces += [
                _trace(group[group.near_optimal], "Near-optimal", mode="markers", marker=_DOT),
                _trace(group[group.best], "Best", mode="markers", marker=RING),
            ]
        for trace in traces:
            figure.add_trace(trace.update(showlegend=place == 0), **cell)
        figure.update_xaxes(_setting_axis(str(name)), **cell)
    return figure.update_yaxes(title=score_title, col=1)


def surfaces(
    rows: pd.DataFrame, score_title: str, perfect: float, order: pd.DataFrame
) -> go.Figure:
    """A map for each pair of settings. `order` lists each setting's values from small to large."""
    groups = list(rows.groupby(["x_parameter", "y_parameter"], sort=False))
    figure = _panels(1, len(groups), 340, horizontal_spacing=0.1)
    for column, (names, group) in enumerate(groups, 1):
        x, y = (list(order.value[order.parameter == name]) for name in names)
        z = group.pivot(index="y", columns="x", values="score").reindex(index=y, columns=x)
        heatmap = go.Heatmap(x=x, y=y, z=z.to_numpy(), coloraxis="coloraxis", name="")
        best = group[group.best]
        mark = go.Scatter(x=best.x, y=best.y, name="Best", mode="markers", marker=RING)
        figure.add_trace(heatmap.update(zhoverformat=".4~r", hoverongaps=False), 1, column)
        figure.add_trace(mark.update(showlegend=False), 1, column)
        figure.update_xaxes(_setting_axis(names[0]), range=[-0.5, len(x) - 0.5], col=column)
        figure.update_yaxes(_setting_axis(names[1]), range=[-0.5, len(y) - 0.5], col=column)
    is_falling = rows.score.mean() > perfect
    colours = {"colorscale": "Viridis", "reversescale": bool(is_falling)}
    bar = {"title": {"text": score_title, "side": "right"}, "thickness": 14}
    return figure.update_layout(coloraxis=colours | {"colorbar": bar})


def _panels(rows: int, columns: int, height: int, **options: object) -> go.Figure:
    figure = new_figure(height * rows + 50)
    return make_subplots(rows, columns, figure=figure, vertical_spacing=0.5 / rows, **options)


def _trace(rows: pd.DataFrame, name: str, **style: object) -> go.Scatter:
    return go.Scatter(x=list(rows.value), y=rows.score, name=name, yhoverformat=".4~r", **style)


def _setting_axis(name: str) -> dict[str, object]:
    """Values are evenly spaced, since "none" and "sqrt" have no place among numbers."""
    title = f"{SETTING_LABELS[name].capitalize()}<br><sub>{name}</sub>"
    return {"title": {"text": title, "standoff": 6}, "type": "category", "showgrid": False}


def tuning_section(results: Results) -> Section | None:
    settings = results.study.tuning
    if settings is None or "tuning_grid" not in results.tables:
        return None
    tried = len(results.select("tuning_grid", lead_hours=results.main_lead))
    finding = (
        f"{tried:,} {'combination was' if tried == 1 else 'combinations were'} tried"
        f"{', drawn at random,' if settings.draws == tried else ''} and judged by the folds' mean "
        f"{_objective(settings).label}."
    )
    if "tuning_test" in results.tables:
        against = partial(contrast_words, results, "tuning_test")
        finding += (
            " In the test period, against the default settings, the tuned model's error (RMSE) is "
            f"{against('default')}. Against a plain forest of 10 trees it is {against('baseline')}."
            f" Against persistence it is {against('persistence')}."
        )
    details = by_lead(results, partial(_at_lead, settings))
    return Section("Tuning", [Text(finding), fold_caveat(results, "the settings"), *details])


def _objective(settings: TuningSettings) -> Score:
    score = SCORES[settings.objective]
    return replace(score, label="absolute bias (%)") if settings.objective == "bias" else score


def _at_lead(settings: TuningSettings, results: Results, lead: float) -> Iterator[Block]:
    score = _objective(settings)
    choices = results.select("tuning_choices", lead_hours=lead).set_index("choice")
    if pd.isna(choices.score["best"]):
        reason = f"{score.label} has no value, because {score.undefined_when}."
        yield Text(f"The forest{at_words(results, lead)} stays untuned. {reason}", "alert")
        return
    unit = results.target.unit if score.has_unit else ""
    title, untuned = axis_title(score.label, unit), choices.score["untuned"]
    slices, maps, sensitivity = (
        results.select(name, lead_hours=lead) if name in results.tables else pd.DataFrame()
        for name in ("tuning_slices", "tuning_surfaces", "tuning_sensitivity")
    )
    yield Heading(f"The choice{at_words(results, lead)}")
    yield Text(_choice_words(settings, choices, results.select("tuning_grid", lead_hours=lead)))
    if choices.loss["untuned"] < choices.loss["best"]:
        yield Text("The untuned settings beat the whole grid on the folds. Widen it.", "alert")
    yield _choice_table(choices, slices, score.label, unit)
    is_sample = settings.draws == len(results.select("tuning_grid", lead_hours=lead))
    others = "the best drawn with them" if is_sample else "at their best"
    if len(slices):
        caption = f"The score at each setting's values. The other settings are {others}."
        yield Figure(curves(slices, title, untuned), caption)
    if len(maps):
        caption = f"The score over pairs of settings: brighter is better. The others are {others}."
        yield Figure(surfaces(maps, title, score.perfect, slices), caption)
    if len(sensitivity):
        yield Heading(f"One setting at a time{at_words(results, lead)}")
        yield Text(_sensitivity_words(sensitivity, score.label, unit))
        caption = "The score as one setting varies. The others are those of the untuned model."
        yield Figure(curves(sensitivity, title, untuned), caption)
    yield from contrast_blocks(results, "tuning_test", lead, _MODELS)


def _choice_words(settings: TuningSettings, choices: pd.DataFrame, grid: pd.DataFrame) -> str:
    near = (
        f"Near-optimal, with an error within {100 * settings.tolerance:g} % of the best: "
        f"{grid.near_optimal.sum():,} of {len(grid):,}."
    )
    saving = "The best is also the cheapest of them."
    if (work := choices.work["cheapest"]) < 1:
        percent = number_words(100 * work, 2)
        saving = f"The cheapest of them takes {percent} % of the best one's work to fit."
    outcome = f"The model uses the {settings.use}."
    if choices.used["untuned"]:
        outcome = (
            f"The model stays untuned, because the {settings.use} does worse on the last fold, "
            "which learns from the most rows. Set cautious = false to go by the mean alone."
        )
    return f"{near} {saving} {outcome}"


def _choice_table(choices: pd.DataFrame, slices: pd.DataFrame, label: str, unit: str) -> Table:
    near = (
        {name: _range_words(rows) for name, rows in slices.groupby("parameter")}
        if len(slices)
        else {}
    )
    rows = [
        [f"{capitalised(SETTING_LABELS[name])} ({name})", near.get(name, ""), *choices[name]]
        for name in choices
        if name in SETTING_LABELS
    ]
    scores = [f"{number_words(score, 4)} {unit}".strip() for score in choices.score]
    rows.append([f"Mean {label} of the folds", "", *scores])
    rows.append(["Work to fit", "", *(f"{number_words(100 * w, 2)} %" for w in choices.work)])
    return Table(["", "Near-optimal values", *map(capitalised, choices.index)], rows, 2)


def _range_words(rows: pd.DataFrame) -> str:
    """Runs of near-optimal values: "6, 36 to 48"."""
    runs = [
        [row.value for row in run]
        for is_near, run in groupby(rows.itertuples(), lambda row: row.near_optimal)
        if is_near
    ]
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs)


def _sensitivity_words(rows: pd.DataFrame, label: str, unit: str) -> str:
    scores = rows.groupby("parameter").score
    spreads = (scores.max() - scores.min()).nlargest(3)
    parts = [f"{SETTING_LABELS[name]} ({amount_words(s, unit)})" for name, s in spreads.items()]
    return f"Over the values tried, {label} changes most with {list_words(parts)}."
