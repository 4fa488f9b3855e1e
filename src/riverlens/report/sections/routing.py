"""What a site of a basin gets from upstream."""

import numpy as np
import pandas as pd

from riverlens.common.words import capitalised, number_words
from riverlens.report.blocks import Section, Table, Text
from riverlens.report.results import Results, lead_words, part_words
from riverlens.report.wording import percent

INFLOW_HEADER = ["From", "Mean travel time", "Share of its flow"]
INFLOW_NOTE = Text(
    "Both are fitted to the training period. A gauge also stands for the ungauged streams that "
    "rise with it, so the shares need not add up to 100 %.",
    "note",
)


def inflow_cells(inflows: pd.DataFrame) -> list[list[str]]:
    return [
        [
            capitalised(row.label),
            "-" if np.isnan(row.travel_hours) else f"{row.travel_hours:.0f} h",
            percent(row.share),
        ]
        for row in inflows.itertuples()
    ]


def routing_section(results: Results) -> Section | None:
    if "routing" not in results.tables:
        return None
    scores = results.tables["routing_scores"]
    part, unit = scores.part.iloc[-1], results.target.unit
    rows = [
        [
            lead_words(row.lead_hours),
            *(f"{number_words(e)} {unit}" for e in (row.rmse, row.rmse_alone)),
        ]
        for row in scores[scores.part == part].itertuples()
    ]
    method = (
        f"The {results.kind.label} is blended with the flow from upstream, measured and forecast, "
        "routed down. All scores here are of the blend, and any explanations of the model alone."
    )
    return Section(
        "Routing",
        [
            Text(method),
            Table(["Lead", f"RMSE in {part_words(part)}", "Without routing"], rows),
            Table(INFLOW_HEADER, inflow_cells(results.tables["routing"])),
            INFLOW_NOTE,
        ],
    )
