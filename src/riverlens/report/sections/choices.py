"""What feature selection and tuning chose, and whether the gain is more than noise."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby

import pandas as pd
import plotly.graph_objects as go

from riverlens.common.words import amount_words, capitalised, list_words, number_words
from riverlens.report import drawing
from riverlens.report.blocks import (
    Block,
    Figure,
    Folded,
    Heading,
    Section,
    Table,
    Text,
    by_lead,
    tabulate,
)
from riverlens.report.drawing import FORECAST, OBSERVED, Panel, Trace, axis_title, panel_grid
from riverlens.report.results import Results, at_words
from riverlens.report.wording import interval_words, score_words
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
_RING = {"symbol": "circle-open", "size": 14, "color": OBSERVED, "line_width": 2}  # on the choice
_FEATURES_LISTED = 100
_DOT = {"color": OBSERVED, "size": 6}
_MODELS = {
    "selected": "Selected features",
    "all": "All features",
    "tuned": "Tuned",
    "untuned": "Untuned, as in [model]",
    "default": "Default settings",
    "baseline": "Plain forest of 10 trees",
    "persistence": "Persistence",
}


def selection_section(results: Results) -> Section | None:
    if "selection_curve" not in results.tables:
        return None
    kept = results.select("selection_curve", chosen=True).set_index("lead_hours").n_features
    counts = [f"{kept[lead]:,}{at_words(lead)}" for lead in results.drawn_leads]
    candidates = results.tables["selection_curve"].n_features.max()
    finding = f"Of {candidates:,} candidate features, elimination keeps {list_words(counts)}."
    if "selection_test" in results.tables:
        against = _contrast_words(results, "selection_test", "all")
        finding += f" In the test period, against all features, the error (RMSE) is {against}."
    blocks = [Text(finding), _fold_caveat(results, "the features"), *by_lead(results, _selection)]
    return Section("Feature selection", blocks)


def _selection(results: Results, lead: float) -> Iterator[Block]:
    curve = results.select("selection_curve", lead)
    chosen = curve[curve.chosen].iloc[0]
    whole = curve.iloc[0]
    unit = results.target.unit
    yield Text(
        f"The folds' mean RMSE{at_words(lead)} is {amount_words(chosen.rmse, unit)} with "
        f"the {chosen.n_features:,} kept, {amount_words(whole.rmse, unit)} with all, and "
        f"{amount_words(whole.persistence, unit)} for persistence."
    )
    if curve.passed_over[curve.rmse.idxmin()]:
        yield Text(
            "A set with a lower mean was passed over: it does worse than all features on the last "
            "fold, which learns from the most rows. Set cautious = false to go by the mean alone."
        )
    caption = "The error as the least important features are dropped, from right to left."
    yield Figure(_elimination_curve(curve, unit), caption)
    features = results.select("selection_features", lead, selected=True)
    rows = [[str(row.rank), capitalised(row.label)] for row in features.itertuples()]
    summary = "The kept features" if len(rows) <= _FEATURES_LISTED else "The first kept features"
    table = Table(["Rank", "Feature"], rows[:_FEATURES_LISTED], 2)
    yield Folded(f"{summary}, the last to be dropped first", [table])
    yield from _contrast_table(results, "selection_test", lead)


def _elimination_curve(curve: pd.DataFrame, unit: str) -> go.Figure:
    ticks = [digit * 10**power for power in range(5) for digit in (1, 2, 5)]
    title = axis_title("mean RMSE of the folds", unit)
    figure = drawing.new_figure(360, "Features", title, xaxis_type="log", xaxis_tickvals=ticks)
    mode = "lines+markers" if len(curve) <= 40 else "lines"
    figure.add_scatter(
        x=curve.n_features, y=curve.rmse, name="Model", mode=mode, line_color=FORECAST
    )
    # Far from the curve, persistence would flatten it. The sentence above gives its value.
    is_near = 0.8 * curve.rmse.min() <= curve.persistence.iloc[0] <= 1.25 * curve.rmse.max()
    figure.add_scatter(
        x=curve.n_features,
        y=curve.persistence,
        name="Persistence",
        mode="lines",
        line_color=drawing.PERSISTENCE,
        visible=True if is_near else "legendonly",
    )
    kept = curve[curve.chosen]
    return figure.add_scatter(
        x=kept.n_features, y=kept.rmse, name="Kept", mode="markers", marker=_RING
    )


def _fold_caveat(results: Results, what: str) -> Text:
    opening = f"The folds chose {what}, so their scores, here and under Skill, are optimistic."
    if "test" not in results.parts:
        return Text(f"{opening} There is no test period to show if the gain is real.", "alert")
    return Text(f"{opening} The test period had no part in the choice.", "note")


def _contrast_words(results: Results, table: str, model: str) -> str:
    """How the error compares with one model's at each lead: "4 % lower at 3 h and ..."."""
    rows = results.select(table, model=model).set_index("lead_hours")
    return list_words([_difference(rows.loc[at]) + at_words(at) for at in results.drawn_leads])


def _difference(row: pd.Series) -> str:
    """A difference is claimed only if its whole interval is one."""
    if math.isnan(row.rmse_ratio):
        return "not comparable"
    percent = 100 * (row.rmse_ratio - 1)
    if abs(percent) < 0.05:
        return "the same"
    if row.rmse_ratio_high < 1 or row.rmse_ratio_low > 1:
        return f"{number_words(abs(percent), 2)} % {'higher' if percent > 0 else 'lower'}"
    return f"not clearly different ({percent:+.1f} %)"


def _contrast_table(results: Results, table: str, lead: float) -> Iterator[Block]:
    """The choice, in the first row, against its alternatives on the test period."""
    rows = [
        {
            "Model": _MODELS[row.model],
            "RMSE": amount_words(row.rmse, results.target.unit),
            "NSE": number_words(row.nse),
            "Bias (%)": number_words(row.bias, 2),
            "First row's RMSE over this": score_words(row.rmse_ratio) if number else "",
            "Its 95 % interval": interval_words(row) if number else "",
        }
        for number, row in enumerate(results.select(table, lead).itertuples())
    ]
    if rows:
        yield Heading(f"The test period{at_words(lead)}")
        yield tabulate(rows)
        yield Text(
            "The interval is a block bootstrap. If it holds 1, the gap may be chance.", "note"
        )


def _curves(rows: pd.DataFrame, score_title: str, untuned: float) -> go.Figure:
    """A panel for each setting, all on one scale, so that a steeper curve matters more."""
    panels: list[Panel] = []

    def trace(rows: pd.DataFrame, name: str, mode: str, **style: object) -> Trace:
        points = {"x": list(rows.value), "y": rows.score, "yhoverformat": ".4~r"}
        return points | {"name": name, "mode": mode, "showlegend": not panels, **style}

    for name, group in rows.groupby("parameter", sort=False):
        traces = [
            trace(group, "Score", "lines+markers", line_color=FORECAST, marker_size=5),
            trace(group.assign(score=untuned), "Untuned", "lines", line=drawing.DASHED),
        ]
        if "best" in group:
            traces.append(trace(group[group.near_optimal], "Near-optimal", "markers", marker=_DOT))
            traces.append(trace(group[group.best], "Best", "markers", marker=_RING))
        panels.append(Panel(traces, _setting_axis(name), {"matches": "y"} if panels else {}))
    return panel_grid(panels, 4, 280, score_title)


def _surfaces(rows: pd.DataFrame, title: str, perfect: float, order: pd.DataFrame) -> go.Figure:
    """A map for each pair of settings. `order` lists each setting's values from small to large."""
    panels = []
    for names, group in rows.groupby(["x_parameter", "y_parameter"], sort=False):
        x, y = (list(order.value[order.parameter == name]) for name in names)
        z = group.pivot(index="y", columns="x", values="score").reindex(index=y, columns=x)
        heatmap = {"type": "heatmap", "x": x, "y": y, "z": z.to_numpy(), "coloraxis": "coloraxis"}
        heatmap |= {"name": "", "zhoverformat": ".4~r", "hoverongaps": False}
        best = group[group.best]
        mark = {"x": best.x, "y": best.y, "name": "Best", "mode": "markers", "marker": _RING}
        xaxis, yaxis = (
            _setting_axis(name) | {"range": [-0.5, len(values) - 0.5]}
            for name, values in zip(names, (x, y), strict=True)
        )
        panels.append(Panel([heatmap, mark], xaxis, yaxis))
    colours = {
        "colorscale": "Viridis_r" if rows.score.mean() > perfect else "Viridis",
        "colorbar": drawing.colour_bar(title),
    }
    return panel_grid(panels, 3, 350, coloraxis=colours, showlegend=False, grid_xgap=0.3)


def _setting_axis(name: str) -> dict[str, object]:
    """Values are evenly spaced, since "none" and "sqrt" have no place among numbers."""
    title = f"{SETTING_LABELS[name].capitalize()}<br><sub>{name}</sub>"
    return {"title": {"text": title, "standoff": 6}, "type": "category", "showgrid": False}


def tuning_section(results: Results) -> Section | None:
    settings = results.study.tuning
    if settings is None or "tuning_grid" not in results.tables:
        return None
    tried = len(results.select("tuning_grid", results.main_lead))
    finding = (
        f"{tried:,} {'combination was' if tried == 1 else 'combinations were'} tried"
        f"{', drawn at random,' if settings.draws == tried else ''} and judged by the folds' mean "
        f"{_objective(settings).label}."
    )
    if "tuning_test" in results.tables:
        against = partial(_contrast_words, results, "tuning_test")
        finding += (
            " In the test period, against the default settings, the tuned model's error (RMSE) is "
            f"{against('default')}. Against a plain forest of 10 trees it is {against('baseline')}."
            f" Against persistence it is {against('persistence')}."
        )
    details = by_lead(results, partial(_tuning, settings))
    return Section("Tuning", [Text(finding), _fold_caveat(results, "the settings"), *details])


def _objective(settings: TuningSettings) -> Score:
    score = SCORES[settings.objective]
    return replace(score, label="absolute bias (%)") if settings.objective == "bias" else score


def _tuning(settings: TuningSettings, results: Results, lead: float) -> Iterator[Block]:
    score = _objective(settings)
    choices = results.select("tuning_choices", lead).set_index("choice")
    if pd.isna(choices.score["best"]):
        reason = f"{score.label} has no value, because {score.undefined_when}."
        yield Text(f"The forest{at_words(lead)} stays untuned. {reason}", "alert")
        return
    unit = results.target.unit if score.has_unit else ""
    title = axis_title(score.label, unit)
    untuned = choices.score["untuned"]
    grid = results.select("tuning_grid", lead)
    slices = results.select("tuning_slices", lead)
    yield Heading(f"The choice{at_words(lead)}")
    yield Text(_choice_words(settings, choices, grid))
    if choices.loss["untuned"] < choices.loss["best"]:
        yield Text("The untuned settings beat the whole grid on the folds. Widen it.", "alert")
    yield _choice_table(choices, slices, score.label, unit)
    others = "the best drawn with them" if settings.draws == len(grid) else "at their best"
    if len(slices):
        caption = f"The score at each setting's values. The other settings are {others}."
        yield Figure(_curves(slices, title, untuned), caption)
    if len(maps := results.select("tuning_surfaces", lead)):
        caption = f"The score over pairs of settings: brighter is better. The others are {others}."
        yield Figure(
            _surfaces(maps, drawing.with_unit(score.label, unit), score.perfect, slices), caption
        )
    if len(sensitivity := results.select("tuning_sensitivity", lead)):
        yield Heading(f"One setting at a time{at_words(lead)}")
        yield Text(_sensitivity_words(sensitivity, score.label, unit))
        caption = "The score as one setting varies. The others are those of the untuned model."
        yield Figure(_curves(sensitivity, title, untuned), caption)
    yield from _contrast_table(results, "tuning_test", lead)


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
    near = {}
    if len(slices):
        near = {name: _range_words(rows) for name, rows in slices.groupby("parameter")}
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
