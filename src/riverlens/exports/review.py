"""The verification of a log, as plain text."""

from collections.abc import Mapping

import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.exports.terminal import join_paragraphs
from riverlens.words import aligned, number_words

_TITLES = {
    "live": "Issued live",
    "replay": "Issued for a past time, which the model may have learned from",
}


def review_text(tables: Mapping[str, pd.DataFrame], unit: str) -> str:
    paragraphs = []
    for part, issued, failed in tables["counts"].itertuples(index=False):
        own = {name: table[table.part == part] for name, table in tables.items()}
        waiting = own["issued"].observed.isna().sum()
        opening = (
            f"{_TITLES[part]}: {issued:,} forecasts, and {failed:,} times none. "
            f"{waiting:,} of their {len(own['issued']):,} values have no observation."
        )
        paragraphs += [[opening], _skill_lines(own, unit), _warning_lines(own)]
    return join_paragraphs(*paragraphs)


def _skill_lines(tables: Mapping[str, pd.DataFrame], unit: str) -> list[str]:
    if not len(scores := tables.get("scores", pd.DataFrame())):
        return []
    errors = scores[scores.metric == "rmse"].set_index("lead_hours")
    rows = [["Lead", "Judged", f"RMSE {unit}".strip(), "Persistence's", "In the 90 % band"]]
    rows += [
        [
            duration_words(band.lead_hours * HOUR),
            f"{band.rows:,}",
            *(number_words(errors[column][band.lead_hours]) for column in ("value", "persistence")),
            f"{100 * band.coverage:.0f} %",
        ]
        for band in tables["bands"].query("situation == 'all'").itertuples()
    ]
    return aligned(rows, ">>>>>")


def _warning_lines(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    if "warning_scores" not in tables:
        return []
    rows = [["Level", "Floods", "Warned of", "False alarms", "Median warning (h)", "Brier"]]
    rows += [
        [
            row.level,
            *map(
                number_words,
                (row.events, row.hits, row.false_alarms, row.median_hours_gained, row.brier),
            ),
        ]
        for row in tables["warning_scores"].itertuples()
    ]
    return aligned(rows, "<>>>>>")
