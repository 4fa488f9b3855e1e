"""Words that the findings, the sections and the pages about several runs share."""

import math
from collections.abc import Iterator

import pandas as pd

from riverlens.report.results import Results, lead_words, part_words
from riverlens.scores import SCORES, bias_words
from riverlens.words import capitalised, list_words, number_words


def percent(share: float) -> str:
    return "n/a" if math.isnan(share) else f"{100 * share:.0f} %"


def score_words(value: float, decimals: int = 3) -> str:
    """With fixed decimals, so that a column of scores lines up."""
    return f"{value:z.{decimals}f}" if abs(value) < 100 else number_words(value)


def metric_words(metric: str, value: float) -> str:
    if SCORES[metric].has_unit:
        return number_words(value)
    return score_words(value, 1 if metric == "bias" else 3)


def skill_words(results: Results, part: str) -> str:
    scores, where = results.scores(part), f"In {part_words(part)}"
    if results.simulates:
        nse, reference = scores.nse.iloc[0], results.scores(part, "persistence").nse.iloc[0]
        return (
            f"{where} the simulation has an NSE of {number_words(nse, 2)} and a KGE of "
            f"{number_words(scores.kge.iloc[0], 2)}. Persistence, which knows the value one step "
            f"earlier, has an NSE of {number_words(reference, 2)}."
        )
    verdicts = results.verdicts(part)
    clauses = [
        f"{_against_persistence(scores.rmse_ratio[lead], verdicts.loc[lead])} at {lead_words(lead)}"
        for lead in results.drawn_leads
    ]
    return f"{where}, against persistence, the error (RMSE) is {list_words(clauses)}."


def _against_persistence(ratio: float, verdict: pd.Series) -> str:
    """A gain is claimed only if its whole interval is one."""
    if math.isnan(ratio):
        return "not comparable"
    if ratio >= 1:
        return f"{100 * (ratio - 1):,.0f} % higher" if ratio >= 1.005 else "no lower"
    gain = f"{100 * (1 - ratio):.0f} %"
    return f"{gain} lower" if verdict.rmse_ratio_high < 1 else f"not clearly lower ({gain})"


def flood_size_words(results: Results) -> str:
    test, train = results.periods.peak["test"], results.periods.peak["train"]
    amount, floor = results.target.amount, results.target.scale.floor
    opening = f"The highest value of the test period, {amount(test)}, is"
    if train <= floor:
        return f"{opening} to be set against {amount(train)} in training."
    ratio = (test - floor) / (train - floor)
    size = f"{ratio:.1f} times" if ratio >= 1.05 else f"{100 * ratio:.0f} % of"
    height = f", in height above {amount(floor)}" if floor else ""
    return f"{opening} {size} the highest in training, {amount(train)}{height}."


def largest_flood_words(results: Results, part: str, lead: float) -> Iterator[str]:
    floods = results.select("event_scores", part=part, lead_hours=lead)
    if len(floods):
        flood = floods.loc[floods.peak.idxmax()]
        yield f"The largest flood of {part_words(part)}, {flood_words(results, flood)}"


def flood_words(results: Results, flood: pd.Series) -> str:
    """Its size and time, and how one lead's forecast did."""
    what = f"{results.target.amount(flood.peak)} at {results.clock.label_words(flood.peak_time)}"
    if flood.peak_in_gap:
        return f"at least {what}, has no known peak: the gauge failed there."
    if flood.missed:
        return f"{what}, was missed: no forecast could be issued for its peak."
    hours = flood.timing_error_hours
    timing = f"{lead_words(abs(hours))} {'late' if hours > 0 else 'early'}" if hours else "on time"
    how = "simulated" if results.simulates else f"forecast {lead_words(flood.lead_hours)} ahead"
    return f"{what}, was {how} with its peak {bias_words(flood.peak_error_percent)} and {timing}."


def importance_words(results: Results, lead: float) -> Iterator[str]:
    rows = results.select("importance", method="shap", lead_hours=lead)
    shares = rows.groupby("series").share.sum().nlargest(3)
    if shares.any():
        at = "" if results.simulates else f"at {lead_words(lead)}, "
        parts = [f"{results.series_label(name)} ({100 * s:.0f} %)" for name, s in shares.items()]
        what = "the forecast change" if results.explains_change else "the model"
        yield capitalised(f"{at}{what} rests most on {list_words(parts)}.")
