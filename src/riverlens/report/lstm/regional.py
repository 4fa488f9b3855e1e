"""Steps of influence and probes over many catchments."""

from collections.abc import Iterator, Mapping

import pandas as pd
import plotly.graph_objects as go

from riverlens.clock import DAY
from riverlens.common.words import capitalised, count_words
from riverlens.report import drawing
from riverlens.report.blocks import Block, Figure, Heading, Section, Table, Text
from riverlens.report.drawing import new_figure, plain
from riverlens.report.lstm.probes import ESTIMATES, MEANS, against_controls, estimates
from riverlens.report.lstm.wording import (
    CELL,
    METHODS,
    correlation_words,
    method_words,
    season_figure,
    series_words,
    steps_words,
)
from riverlens.report.results import part_words
from riverlens.report.wording import percent
from riverlens.study import Study
from riverlens.study.attributions import densest_method

Tables = Mapping[str, pd.DataFrame]

_MOST_CURVES = 60


def insight_findings(study: Study, tables: Tables) -> list[str]:
    influence = [_reach_words(study, tables)] if "influence_summary" in tables else []
    return influence + [_probe_words(study, name, rows) for name, rows in _probes(tables)]


def insight_sections(study: Study, tables: Tables) -> list[Section]:
    sections = []
    if "influence_summary" in tables:
        sections.append(Section("Steps of influence", list(_influence(study, tables))))
    if blocks := [block for name, rows in _probes(tables) for block in _probe(study, name, rows)]:
        sections.append(Section("Cell states", blocks))
    return sections


def _step(study: Study) -> pd.Timedelta:
    """The records' step, or zero if the study does not say. The published layouts are daily."""
    is_daily = study.catchments is not None and study.catchments.layout != "plain"
    return study.step or (DAY if is_daily else pd.Timedelta(0))


def _leading(tables: Tables) -> tuple[pd.DataFrame, str]:
    """The rows of the series that leads in the most catchments, and the method to go by."""
    summary = tables["influence_summary"]
    rows = summary[summary.series == summary.drop_duplicates("catchment").series.mode()[0]]
    return rows, densest_method(rows)


def _reach_words(study: Study, tables: Tables) -> str:
    rows, method = _leading(tables)
    steps = rows.steps[rows.method == method]
    step = _step(study)
    label = series_words(study, rows.series.iloc[0])
    return (
        f"By {method_words(method)}, the influence of {label} reaches "
        f"back {steps_words(steps.median(), step)} in the median catchment, and from "
        f"{steps.min():.0f} to {steps.max():.0f} among them."
    )


def _influence(study: Study, tables: Tables) -> Iterator[Block]:
    rows, method = _leading(tables)
    seasons = tables["influence_seasons"]
    curves = seasons[(seasons.series == rows.series.iloc[0]) & (seasons.method == method)]
    median = curves.groupby("day_of_year", as_index=False).steps.median()
    figure = season_figure([(METHODS[method]._replace(name="Median"), median)], _step(study))
    for catchment, group in list(curves.groupby("catchment"))[:_MOST_CURVES]:
        faint = {"color": "rgba(0,0,0,0.2)", "width": 1}
        name = plain(str(catchment))
        figure.add_scatter(
            x=group.day_of_year, y=group.steps, name=name, line=faint, showlegend=False
        )
    yield Text(_reach_words(study, tables))
    yield Figure(
        figure.update_traces(mode="lines"), "Over the year. Each grey line is a catchment."
    )
    table = [
        [
            METHODS[str(name)].name,
            str(len(group)),
            f"{group.days.sum():,}",
            f"{group.steps.median():.0f}",
            percent(group.at_edge.mean()),
        ]
        for name, group in rows.groupby("method", sort=False)
    ]
    yield Table(["Method", "Catchments", "Times explained", "Median steps", "At the edge"], table)
    note = "Each catchment's own report has its figures."
    if rows.method.value_counts().nunique() > 1:
        note += " The costly methods explain only some: name others in [explain] catchments."
    yield Text(note, "note")


def _probes(tables: Tables) -> list[tuple[str, pd.DataFrame]]:
    if "probes" not in tables:
        return []
    rows = estimates(tables["probes"], tables["probe_controls"])
    return [(str(name), group) for name, group in rows.groupby("series", sort=False)]


def _medians(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.groupby("probe", sort=False)[["correlation", "anomaly_correlation"]].median()


def _probe_words(study: Study, name: str, rows: pd.DataFrame) -> str:
    best = rows[rows.probe == "best_cell"]
    medians = _medians(rows)
    count = count_words(len(best), "catchment")
    return (
        f"In {part_words(best.part.iloc[0])} of {count}, the best cell follows "
        f"{series_words(study, name)} with a median correlation of "
        f"{correlation_words(best.correlation.median())} on {MEANS[best.means_of.mode()[0]]}"
        + against_controls(medians)
    )


def _probe(study: Study, name: str, rows: pd.DataFrame) -> Iterator[Block]:
    yield Heading(capitalised(series_words(study, name)))
    yield Text(_probe_words(study, name, rows))
    table = [[ESTIMATES[str(k)], *map(correlation_words, r)] for k, r in _medians(rows).iterrows()]
    yield Table(["Median correlation of", "Means", "Their anomalies"], table)
    caption = "A dot for each catchment. Anomalies have the seasonal cycle removed."
    yield Figure(_spread(rows), caption)


def _spread(rows: pd.DataFrame) -> go.Figure:
    up = {"autorange": "reversed", "type": "category"}
    figure = new_figure(380, xaxis_title="Correlation", yaxis=up, scattermode="group")
    for column, name, colour in (
        ("correlation", "Means", CELL),
        ("anomaly_correlation", "Their anomalies", drawing.FORECAST),
    ):
        figure.add_scatter(
            x=rows[column],
            y=rows.probe.map(ESTIMATES),
            text=rows.catchment.map(plain),
            name=name,
            mode="markers",
            orientation="h",
            marker={"color": colour, "size": 8, "opacity": 0.7},
        )
    return figure.update_layout(scattergap=0.4)
