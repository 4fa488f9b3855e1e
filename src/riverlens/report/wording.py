"""Words that the findings, the sections and the pages about several runs share."""

import math
from collections.abc import Iterator, Sequence

from riverlens.common.words import list_words, number_words
from riverlens.report.results import Results, lead_words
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


def skill_words(results: Results, part: str, leads: Sequence[float]) -> str:
    scores, where = results.scores(part), f"In {results.rows_words(part)}"
    if results.simulates:
        nse, reference = scores.nse.iloc[0], results.scores(part, "persistence").nse.iloc[0]
        return (
            f"{where} the simulation has an NSE of {number_words(nse, 2)} and a KGE of "
            f"{number_words(scores.kge.iloc[0], 2)}. Persistence, which knows the value one step "
            f"earlier, has an NSE of {number_words(reference, 2)}."
        )
    ratios = error_ratios(results.tables)
    ratios = ratios[(ratios.part == part) & ratios.lead_hours.isin(leads)]
    clauses = {
        reference: [
            f"{_gain_words(row.ratio, row.is_clear)} at {lead_words(row.lead_hours)}"
            for row in rows.itertuples()
        ]
        for reference, rows in ratios.groupby("reference", sort=False)
    }
    return " ".join(
        f"{where}, against {_REFERENCE_WORDS[reference]}, the error (RMSE) is {list_words(own)}."
        for reference, own in clauses.items()
    )


def _gain_words(ratio: float, is_clear: bool) -> str:
    """A gain is claimed only if its whole interval is one."""
    if math.isnan(ratio):
        return "not comparable"
    if ratio >= 1:
        return f"{100 * (ratio - 1):,.0f} % higher" if ratio >= 1.005 else "no lower"
    gain = f"{100 * (1 - ratio):.0f} %"
    return f"{gain} lower" if is_clear else f"not clearly lower ({gain})"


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


def importance_words(
    results: Results, lead: float, *, only_with_floods: bool = False
) -> Iterator[str]:
    rows = results.select("importance", method="shap", lead_hours=lead)
    shares = rows.groupby("series").share.sum().nlargest(3)
    if shares.any() and (results.flood_count(rows.part.iloc[0]) or not only_with_floods):
        at = "" if results.simulates else f" at {lead_words(lead)}"
        parts = [
            f"{results.series_label(name)} ({percent(share)}"
            f"{', perhaps by chance' * (name in results.by_chance)})"
            for name, share in shares.items()
        ]
        what = "the forecast change" if results.explains_change else "the model"
        where = results.rows_words(rows.part.iloc[0])
        yield f"Over all of {where}, {what}{at} rests most on {list_words(parts)}."
