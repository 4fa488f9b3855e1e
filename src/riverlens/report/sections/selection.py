"""Backward elimination: its curve, the features that it kept, and whether that helped."""

from collections.abc import Iterator

import pandas as pd
import plotly.graph_objects as go

from riverlens.common.words import amount_words, capitalised, list_words
from riverlens.report.blocks import Block, Figure, Folded, Section, Table, Text, by_lead
from riverlens.report.drawing import FORECAST, PERSISTENCE, axis_title, new_figure
from riverlens.report.results import Results
from riverlens.report.sections.contrast import (
    RING,
    at_words,
    contrast_blocks,
    contrast_words,
    fold_caveat,
)

_MODELS = {"selected": "Selected features", "all": "All features"}
_FEATURES_LISTED = 100


def selection_section(results: Results) -> Section | None:
    if "selection_curve" not in results.tables:
        return None
    kept = results.select("selection_curve", chosen=True).set_index("lead_hours").n_features
    counts = [f"{kept[lead]:,}{at_words(results, lead)}" for lead in results.drawn_leads]
    candidates = results.tables["selection_curve"].n_features.max()
    finding = f"Of {candidates:,} candidate features, elimination keeps {list_words(counts)}."
    if "selection_test" in results.tables:
        against = contrast_words(results, "selection_test", "all")
        finding += f" In the test period, against all features, the error (RMSE) is {against}."
    blocks = [Text(finding), fold_caveat(results, "the features"), *by_lead(results, _at_lead)]
    return Section("Feature selection", blocks)


def _at_lead(results: Results, lead: float) -> Iterator[Block]:
    curve = results.select("selection_curve", lead_hours=lead)
    features = results.select("selection_features", lead_hours=lead, selected=True)
    chosen, whole, unit = curve[curve.chosen].iloc[0], curve.iloc[0], results.target.unit
    yield Text(
        f"The folds' mean RMSE{at_words(results, lead)} is {amount_words(chosen.rmse, unit)} with "
        f"the {chosen.n_features:,} kept, {amount_words(whole.rmse, unit)} with all, and "
        f"{amount_words(whole.persistence, unit)} for persistence."
    )
    if curve.passed_over[curve.rmse.idxmin()]:
        yield Text(
            "A set with a lower mean was passed over: it does worse than all features on the last "
            "fold, which learns from the most rows. Set cautious = false to go by the mean alone."
        )
    caption = "The error as the least important features are dropped, from right to left."
    yield Figure(_curve(results, curve), caption)
    listed = features.head(_FEATURES_LISTED)
    rows = [[str(row.rank), capitalised(row.label)] for row in listed.itertuples()]
    summary = "The kept features" if len(listed) == len(features) else "The first kept features"
    yield Folded(f"{summary}, the last to be dropped first", [Table(["Rank", "Feature"], rows, 2)])
    yield from contrast_blocks(results, "selection_test", lead, _MODELS)


def _curve(results: Results, curve: pd.DataFrame) -> go.Figure:
    ticks = [digit * 10**power for power in range(5) for digit in (1, 2, 5)]
    figure = new_figure(
        xaxis={"title": "Features", "type": "log", "tickvals": ticks},
        yaxis={"title": axis_title("mean RMSE of the folds", results.target.unit)},
    )
    chosen, sizes = curve[curve.chosen], curve.n_features
    mode = "lines+markers" if len(curve) <= 40 else "lines"
    figure.add_scatter(x=sizes, y=curve.rmse, name="Model", mode=mode, line_color=FORECAST)
    # Far from the curve, persistence would flatten it. The sentence above gives its value.
    is_near = 0.8 * curve.rmse.min() <= curve.persistence.iloc[0] <= 1.25 * curve.rmse.max()
    figure.add_scatter(
        x=sizes,
        y=curve.persistence,
        name="Persistence",
        mode="lines",
        line_color=PERSISTENCE,
        visible=True if is_near else "legendonly",
    )
    return figure.add_scatter(
        x=chosen.n_features, y=chosen.rmse, name="Kept", mode="markers", marker=RING
    )
