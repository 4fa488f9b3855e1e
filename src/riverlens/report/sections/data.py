"""What was read: coverage, gaps, and what was masked or found doubtful."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.clock import duration_words
from riverlens.report.blocks import Block, Figure, Section, Table, Text
from riverlens.report.drawing import new_figure, plain, wall_clock
from riverlens.report.results import Results


def data_section(results: Results) -> Section:
    def when(label: pd.Timestamp) -> str:
        return "" if pd.isna(label) else results.clock.label_words(label)

    coverage = [
        [
            results.series_label(row.series),
            when(row.first),
            when(row.last),
            f"{100 * row.share_present:.1f}",
            f"{row.gaps:,}",
            duration_words(row.longest_gap) if row.gaps else "",
        ]
        for row in results.tables["coverage"].itertuples()
    ]
    notes = [
        [results.series_label(row.series), row.action, row.reason, when(row.first), when(row.last)]
        for row in results.tables["data_notes"].itertuples()
    ]
    blocks: list[Block] = [
        Figure(_timeline(results), "When each series has readings."),
        Table(["Series", "First", "Last", "Present (%)", "Gaps", "Longest gap"], coverage, 3),
        Table(["Series", "Action", "Why", "First", "Last"], notes, 3)
        if notes
        else Text("No value was masked or found doubtful."),
    ]
    return Section("Data", blocks)


def _timeline(results: Results) -> go.Figure:
    stretches = results.tables["coverage_timeline"]
    figure = new_figure(
        80 + 26 * stretches.series.nunique(),
        xaxis={"type": "date"},
        yaxis={"autorange": "reversed", "type": "category"},
        showlegend=False,
        barmode="overlay",
    )
    for name, own in stretches.groupby("series", sort=False):
        starts, ends = wall_clock(own.start), wall_clock(own.end)
        figure.add_bar(
            base=starts,
            x=np.maximum(ends - starts, 1),
            y=[plain(results.series_label(str(name)))] * len(own),
            orientation="h",
            marker={"color": results.colour(str(name)), "line_width": 0},
            hoverinfo="y",
        )
    return figure
