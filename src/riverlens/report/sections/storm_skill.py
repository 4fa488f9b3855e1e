"""Skill by the class of the storm that a forecast followed."""

from collections.abc import Iterator

import pandas as pd

from riverlens.clock import duration_words
from riverlens.report.blocks import Block, Folded, Table, Text
from riverlens.report.maps import CatchmentMap
from riverlens.report.results import Results, lead_words, part_words
from riverlens.report.sections.storm_replay import CLASS_WORDS
from riverlens.report.wording import metric_words
from riverlens.words import capitalised, number_words

_LEAST_STORMS_TO_RANK = 3


def skill_by_class(chart: CatchmentMap, results: Results, lead: float) -> Iterator[Block]:
    rmse = f"RMSE ({results.target.unit})".removesuffix(" ()")
    header = [
        "Storm",
        "Storms",
        "Forecasts",
        "Highest",
        "RMSE over persistence's",
        rmse,
        "NSE",
        "KGE",
    ]
    for part in results.parts:
        classes = chart.select("storm_skill", part=part, lead_hours=lead)
        if classes.empty:
            continue
        rows = [
            [
                capitalised(CLASS_WORDS[row.storm_class]),
                f"{row.storms:,}",
                f"{row.rows:,}",
                results.target.number(row.observed_max),
                metric_words("rmse_ratio", row.rmse_ratio),
                *(
                    f"{metric_words(metric, row[metric])} "
                    f"({metric_words(metric, row[f'persistence_{metric}'])})"
                    for metric in ("rmse", "nse", "kge")
                ),
            ]
            for _, row in classes.iterrows()
        ]
        blocks: list[Block] = [
            Text(_skill_words(results, classes, part, lead)),
            Table(header, rows),
        ]
        is_first = part == results.parts[0]
        yield from blocks if is_first else [Folded(f"In {part_words(part)}", blocks)]


def _skill_words(results: Results, classes: pd.DataFrame, part: str, lead: float) -> str:
    where = f"In {part_words(part)}" + f", at {lead_words(lead)}" * (not results.simulates)
    ranked = classes[classes.storms >= _LEAST_STORMS_TO_RANK].dropna(subset="rmse_ratio")
    if len(ranked) < 2:
        return f"{where}, there were too few storms to set one class against another."
    best, worst = (ranked.sort_values("rmse_ratio").iloc[end] for end in (0, -1))
    return (
        f"{where}, the error runs from {100 * best.rmse_ratio:.0f} % of persistence's after "
        f"{CLASS_WORDS[best.storm_class]} storms to {100 * worst.rmse_ratio:.0f} % after "
        f"{CLASS_WORDS[worst.storm_class]} ones."
    )


def classes_note(results: Results, chart: CatchmentMap) -> Text:
    facts = chart.facts
    window = duration_words(results.study.radar[facts.radar].tracks.window)
    return Text(
        f"A storm is long-lasting from {lead_words(facts.long_after_hours)}, and extensive from "
        f"{number_words(facts.extensive_from_km2)} km2. A forecast counts under the largest storm "
        f"of the {window} before its issue, as far as it was known then. Persistence's scores are "
        "in brackets.",
        "note",
    )
