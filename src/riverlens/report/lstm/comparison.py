"""LSTMs side by side: how far back each looks, and what its best cell holds."""

from collections.abc import Iterator, Mapping

import pandas as pd

from riverlens.common.words import capitalised, list_words
from riverlens.report import drawing
from riverlens.report.blocks import Block, Figure, Table, Text
from riverlens.report.drawing import axis_title, line, new_figure
from riverlens.report.lstm.probes import MEANS
from riverlens.report.lstm.wording import (
    DAYS_FOR_A_CURVE,
    METHODS,
    Look,
    correlation_words,
    method_words,
    season_figure,
    season_words,
    thinned,
)
from riverlens.study.attributions import densest_method


def insight_findings(
    influence: pd.DataFrame, probes: pd.DataFrame, step: pd.Timedelta
) -> Iterator[str]:
    for run, curve in _curves(influence):
        yield (
            f"In {run}, by {method_words(curve.method.iloc[0])}, the influence of "
            f"{curve.label.iloc[0]} ranges {season_words(curve, step)}."
        )
    if probes.empty:
        return
    for row in probes[probes.probe == "best_cell"].itertuples():
        yield (
            f"In {row.run}, the best cell ({_cell_words(row)}) follows {row.label} with a "
            f"correlation of {correlation_words(row.correlation)} on {MEANS[row.means_of]} "
            f"({correlation_words(row.anomaly_correlation)} on anomalies)."
        )


def _curves(influence: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each run's seasonal curve, by one method if they have one in common."""
    if influence.empty:
        return
    runs = influence.groupby("method").run.transform("nunique")
    common = densest_method(influence[runs == runs.max()])
    for run, rows in influence.groupby("run", sort=False):
        method = common if (rows.method == common).any() else densest_method(rows)
        yield str(run), rows[rows.method == method]


def _cell_words(row: pd.Series) -> str:
    return f"number {row.cell:.0f} of member {row.member:.0f}"


def influence_blocks(
    influence: pd.DataFrame, colours: Mapping[str, str], step: pd.Timedelta
) -> Iterator[Block]:
    curves = [(Look(run, colours[run]), curve) for run, curve in _curves(influence)]
    used = list_words(list(dict.fromkeys(method_words(c.method.iloc[0]) for _, c in curves)))
    caption = f"The smoothed mean by day of the year, by {used}."
    yield Figure(season_figure(curves, step), caption)
    for run, of_run in influence.groupby("run", sort=False):
        methods = of_run[of_run.days >= DAYS_FOR_A_CURVE].groupby("method", sort=False)
        if methods.ngroups > 1:
            figure = season_figure([(METHODS[str(name)], rows) for name, rows in methods], step)
            caption = f"{run}: {of_run.label.iloc[0]}, by each method with enough days for a curve."
            yield Figure(figure, caption)
    yield Text("Each run's curves are from the period that it explains.", "note")


def probe_blocks(
    probes: pd.DataFrame, means: pd.DataFrame, colours: Mapping[str, str]
) -> Iterator[Block]:
    best, linear = (probes[probes.probe == kind] for kind in ("best_cell", "linear"))
    rows = [
        [
            *(row.run, row.label, capitalised(_cell_words(row))),
            *map(correlation_words, (row.correlation, row.anomaly_correlation, of_all)),
        ]
        for row, of_all in zip(best.itertuples(), linear.correlation, strict=True)
    ]
    yield Table(
        ["Run", "Store", "Best cell", "Correlation", "On anomalies", "Linear probe"], rows, 3
    )
    for first in best.drop_duplicates("series").itertuples():
        up = {"title": axis_title(first.label, first.unit)}
        figure = new_figure(340, xaxis={"type": "date"}, yaxis=up)
        for run, whole in means[means.series == first.series].groupby("run", sort=False):
            drawn = thinned(whole)
            if not figure.data:
                name = capitalised(first.label)
                figure.add_trace(
                    line(drawn.time, drawn.observed, name, drawing.OBSERVED, width=2.2)
                )
            figure.add_trace(line(drawn.time, drawn.best_cell, str(run), colours[str(run)]))
        yield Figure(figure, "Each run's best cell, scaled to the store's unit.")
    yield Text("Each run is judged on its own period. Its report has the controls.", "note")
