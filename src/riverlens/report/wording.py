"""Words that the findings, the sections and the pages about several runs share."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from riverlens.common.words import list_words, number_words
from riverlens.report.results import Results, at_words
from riverlens.scores import SCORES
from riverlens.verification.fitness import error_ratios

_REFERENCE_WORDS = {
    "persistence": "persistence",
    "climatology": "climatology, the monthly mean, which beats persistence",
}


def percent(share: float) -> str:
    return "n/a" if math.isnan(share) else f"{100 * share:.0f} %"


def score_words(value: float, decimals: int = 3) -> str:
    """With fixed decimals, so that a column of scores lines up."""
    return f"{value:z.{decimals}f}" if abs(value) < 100 else number_words(value)


def metric_words(metric: str, value: float) -> str:
    if SCORES[metric].has_unit:
        return number_words(value)
    return score_words(value, 1 if metric == "bias" else 3)


def metrics_beside(metric: str, model: float, persistence: float) -> str:
    """A score, with persistence's in brackets."""
    return f"{metric_words(metric, model)} ({metric_words(metric, persistence)})"


def interval_words(row: Any) -> str:
    """The limits of a row's ratio of errors."""
    return f"{score_words(row.rmse_ratio_low)} to {score_words(row.rmse_ratio_high)}"


def day_words(time: pd.Timestamp) -> str:
    return f"{time.day} {time:%B %Y}"


def skill_words(results: Results, part: str, leads: Sequence[float]) -> str:
    where = f"In {results.rows_words(part)}"
    if results.simulates:
        scores = results.scores(part).iloc[0]
        reference = results.scores(part, "persistence").iloc[0]
        return (
            f"{where} the simulation has an NSE of {number_words(scores.nse, 2)} and a KGE of "
            f"{number_words(scores.kge, 2)}. Persistence, which knows the value one step "
            f"earlier, has an NSE of {number_words(reference.nse, 2)}."
        )
    ratios = error_ratios(results.tables)
    ratios = ratios[(ratios.part == part) & ratios.lead_hours.isin(leads)]
    sentences = []
    for reference, rows in ratios.groupby("reference", sort=False):
        gains = [
            _gain_words(row.ratio, row.is_clear) + at_words(row.lead_hours)
            for row in rows.itertuples()
        ]
        against = _REFERENCE_WORDS[reference]
        sentences.append(f"{where}, against {against}, the error (RMSE) is {list_words(gains)}.")
    return " ".join(sentences)


def _gain_words(ratio: float, is_clear: bool) -> str:
    """A gain is claimed only if its whole interval is one."""
    if math.isnan(ratio):
        return "not comparable"
    if ratio >= 1:
        return f"{100 * (ratio - 1):,.0f} % higher" if ratio >= 1.005 else "no lower"
    gain = f"{100 * (1 - ratio):.0f} %"
    return f"{gain} lower" if is_clear else f"not clearly lower ({gain})"


def importance_words(results: Results, lead: float) -> Iterator[str]:
    """A sentence on the three series with the largest SHAP shares, if any has one."""
    rows = results.select("importance", lead, method="shap")
    shares = rows.groupby("series").share.sum().nlargest(3)
    if shares.any():
        chance = dict.fromkeys(results.by_chance, ", perhaps by chance")
        parts = [
            f"{results.series_label(name)} ({percent(share)}{chance.get(name, '')})"
            for name, share in shares.items()
        ]
        what = "the forecast change" if results.explains_change else "the model"
        where = results.rows_words(rows.part.iloc[0])
        yield f"Over all of {where}, {what}{at_words(lead)} rests most on {list_words(parts)}."
