"""Runs side by side, in words and as a table."""

from collections.abc import Iterator
from typing import Protocol

import pandas as pd

from riverlens.clock import Clock
from riverlens.features import Gauge
from riverlens.report.blocks import Table
from riverlens.report.lstm.comparison import insight_findings
from riverlens.report.results import lead_words, leads_to_draw
from riverlens.report.wording import score_words
from riverlens.verification.comparing import GAINS, PERSISTENCE
from riverlens.words import aligned, number_words, printable

PART_TITLES = {"test": "Test rows", "validation": "Rows from the folds"}


class Compared(Protocol):
    @property
    def target(self) -> Gauge: ...
    @property
    def clock(self) -> Clock: ...
    @property
    def hindcast(self) -> pd.DataFrame: ...
    @property
    def scores(self) -> pd.DataFrame: ...
    @property
    def floods(self) -> pd.DataFrame: ...
    @property
    def hydrograph(self) -> pd.DataFrame: ...
    @property
    def revised(self) -> int: ...
    @property
    def influence(self) -> pd.DataFrame: ...
    @property
    def probes(self) -> pd.DataFrame: ...
    @property
    def probe_means(self) -> pd.DataFrame: ...


def comparison_text(compared: Compared) -> str:
    """The findings, and the scores of the part to go by."""
    part = shared_parts(compared)[0]
    table = comparison_table(compared, part)
    rows = [list(map(printable, row)) for row in (table.header, *table.rows)]
    lines = aligned(rows, ("<" * table.text_columns).ljust(len(table.header), ">"))
    findings = [f"- {finding}" for finding in (*cautions(compared), *comparison_findings(compared))]
    return "\n".join([part_heading(compared, part), *lines, "", *findings])


def shared_parts(compared: Compared) -> list[str]:
    return [part for part in PART_TITLES if (compared.scores.part == part).any()]


def part_heading(compared: Compared, part: str) -> str:
    times, words = (
        compared.hindcast.valid_time[compared.hindcast.part == part],
        compared.clock.label_words,
    )
    return f"{PART_TITLES[part]} that all runs share, {words(times.min())} to {words(times.max())}"


def cautions(compared: Compared) -> Iterator[str]:
    if "test" not in shared_parts(compared):
        yield (
            "No row is in the test period of every run. These are from the folds, which flatter a "
            "run whose features or settings were chosen on them."
        )
    elif not (compared.floods.part == "test").any():
        yield "No flood peaks in the shared test rows, so these scores say little about floods."
    if compared.revised:
        yield f"{compared.revised:,} rows are left out, since the runs' observations differ there."


def comparison_findings(compared: Compared) -> Iterator[str]:
    scores = compared.scores[compared.scores.part == shared_parts(compared)[0]]
    for lead in leads_to_draw(scores.lead_hours):
        runs = scores[(scores.lead_hours == lead) & (scores.run != PERSISTENCE)]
        first, ranked = runs.iloc[0], runs.sort_values("rmse", kind="stable")
        best, at = ranked.iloc[0], f"At {lead_words(lead)}" if lead else "As a simulation"
        size = f"{score_words(best.rmse_ratio, 2)} times persistence's"
        size += ", so no run beats persistence" * bool(best.rmse_ratio >= 1)
        if len(runs) == 1:
            yield f"{at}, the error (RMSE) of {best.run} is {size}."
            continue
        # Intervals are against the first run, so that is one of the two that are weighed.
        rival = ranked.iloc[1] if best.run == first.run else first
        other = rival if best.run == first.run else best
        is_clear = other.over_first_high < 1 or other.over_first_low > 1
        gap = "is beyond chance" if is_clear else "could be chance"
        verdict = f"{best.run} is the best run. Its error (RMSE) is {size}"
        yield f"{at}, {verdict}. Its gain on {rival.run} {gap}."
    yield from insight_findings(compared.influence, compared.probes, compared.clock.step)


def comparison_table(compared: Compared, part: str) -> Table:
    scores, unit = compared.scores[compared.scores.part == part], compared.target.unit
    rows = [
        [
            *(lead_words(row.lead_hours), row.run, f"{row.rows:,}", number_words(row.rmse, 4)),
            *map(score_words, (row.rmse_ratio, row.nse, row.log_nse, row.kge)),
            score_words(row.bias, 1),
            ""
            if row.run == scores.run.iloc[0]
            else ", ".join(score_words(getattr(row, f"{metric}_gain"), 0) for metric in GAINS),
            ""
            if row.run == scores.run.iloc[0]
            else "{} ({} to {})".format(
                *(
                    score_words(v, 2)
                    for v in (row.over_first, row.over_first_low, row.over_first_high)
                )
            ),
        ]
        for row in scores.itertuples()
    ]
    errors = [f"RMSE ({unit})" if unit else "RMSE", "Over persistence"]
    errors += ["NSE", "Log NSE", "KGE", "Bias (%)", "Gain in NSE, KGE, RMSE (%)"]
    return Table(["Lead", "Run", "Rows", *errors, "Over first run (95 %)"], rows, 2)
