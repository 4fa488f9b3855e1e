"""A choice against its alternatives on the test period, as selection and tuning both show it."""

import math
from collections.abc import Iterator, Mapping

import pandas as pd

from riverlens.common.words import amount_words, list_words, number_words
from riverlens.report.blocks import Block, Heading, Table, Text
from riverlens.report.drawing import OBSERVED
from riverlens.report.results import Results, lead_words

# Marks what was chosen.
RING = {"symbol": "circle-open", "size": 14, "color": OBSERVED, "line_width": 2}


def contrast_words(results: Results, table: str, model: str) -> str:
    """How the error compares with one model's at each lead: "4 % lower at 3 h and ..."."""
    rows = results.select(table, model=model).set_index("lead_hours")
    return list_words(
        [_verdict(rows.loc[lead]) + at_words(results, lead) for lead in results.drawn_leads]
    )


def at_words(results: Results, lead: float) -> str:
    return "" if results.simulates else f" at {lead_words(lead)}"


def fold_caveat(results: Results, what: str) -> Text:
    """Scores on the rows that a choice was made on flatter it."""
    opening = f"The folds chose {what}, so their scores, here and under Skill, are optimistic."
    if "test" not in results.parts:
        return Text(f"{opening} There is no test period to show if the gain is real.", "alert")
    return Text(f"{opening} The test period had no part in the choice.", "note")


def contrast_blocks(
    results: Results, table: str, lead: float, names: Mapping[str, str]
) -> Iterator[Block]:
    """`names` has each model's name for people."""
    if table not in results.tables:
        return
    rows = list(results.select(table, lead_hours=lead).itertuples())
    cells = [
        [
            names.get(row.model, "Persistence"),
            amount_words(row.rmse, results.target.unit),
            number_words(row.nse),
            number_words(row.bias, 2),
            *(["", ""] if row is rows[0] else [_ratio(row.rmse_ratio), _interval(row)]),
        ]
        for row in rows
    ]
    ratio = "First row's RMSE over this"
    yield Heading(f"The test period{at_words(results, lead)}")
    yield Table(["Model", "RMSE", "NSE", "Bias (%)", ratio, "Its 95 % interval"], cells)
    yield Text("The interval is a block bootstrap. If it holds 1, the gap may be chance.", "note")


def _verdict(row: pd.Series) -> str:
    """A difference is claimed only if its whole interval is one."""
    if math.isnan(row.rmse_ratio):
        return "not comparable"
    percent = 100 * (row.rmse_ratio - 1)
    if abs(percent) < 0.05:
        return "the same"
    if row.rmse_ratio_high < 1 or row.rmse_ratio_low > 1:
        return f"{number_words(abs(percent), 2)} % {'higher' if percent > 0 else 'lower'}"
    return f"not clearly different ({percent:+.1f} %)"


def _ratio(value: float) -> str:
    return f"{value:.3f}" if math.isfinite(value) else "n/a"


def _interval(row: pd.Series) -> str:
    return f"{_ratio(row.rmse_ratio_low)} to {_ratio(row.rmse_ratio_high)}"
