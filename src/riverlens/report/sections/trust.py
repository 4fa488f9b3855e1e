"""Can the explanations be trusted? Physical checks, agreement, stability and whole gauges."""

from collections.abc import Iterator

import pandas as pd

from riverlens.common.words import amount_words, capitalised, list_words, number_words
from riverlens.report.blocks import Block, Figure, Folded, Points, Section, Table, Text, by_lead
from riverlens.report.drawing import (
    METHOD_NAMES,
    PERSISTENCE,
    axis_title,
    categories,
    new_figure,
    series_parts,
    stacked_shares,
)
from riverlens.report.results import Results, lead_words, part_words
from riverlens.report.wording import percent

# Two sets of shares overlap by the sum of the smaller of each pair.
_CLOSE = 0.75
_FIRM_RANKS = 0.7
_NEEDLESS = 1.01  # an error that grows by no more than this factor has not grown
_SUBJECTS = {"methods": "the methods", "folds": "the folds' models", "seeds": "other seeds"}


def trust_section(results: Results) -> Section | None:
    if "agreement" not in results.tables:
        has_checks = "physical_checks" in results.tables
        return Section("Physical checks", list(_checks(results))) if has_checks else None
    return Section(
        "Can the explanations be trusted?", [*_checks(results), *by_lead(results, _at_lead)]
    )


def _checks(results: Results) -> Iterator[Block]:
    if "physical_checks" not in results.tables:
        yield Text("No physical check applies: they need rain, or a second river gauge.")
        return
    checks = results.tables["physical_checks"]
    failed = checks.check[~checks.passed].nunique()
    if failed:
        text = (
            f"The model fails {failed} of {checks.check.nunique()} physical checks at some lead. "
            "Where it does, its explanations describe the model and not the river, and a forecast "
            "in such conditions needs a second look."
        )
    yield Text(text, "alert") if failed else Text("The model passes every physical check.")
    drawn = checks[checks.lead_hours.isin(results.drawn_leads)]
    rows = [
        [str(check), percent(own.required.iloc[0])]
        + [f"{'pass' if row.passed else 'FAIL'}, {percent(row.share)}" for row in own.itertuples()]
        for check, own in drawn.groupby("check", sort=False)
    ]
    leads = ["Result"] if results.simulates else map(lead_words, results.drawn_leads)
    yield Table(["Physical check", "Needed", *leads], rows)
    yield Text(
        "Percentages are of the cases tried: real days from the record, with one thing changed. "
        "A storm is added just before the issue time, and no river gauge shows it yet.",
        "note",
    )


def _at_lead(results: Results, lead: float) -> Iterator[Block]:
    agreement = results.select("agreement", lead_hours=lead)
    losses = results.select("gauge_permutation", lead_hours=lead)
    losses = losses.sort_values("shuffled_rmse", ascending=False)
    if agreement.series_overlap.any():
        groups = agreement.groupby("across", sort=False)
        words = [_agreement_words(str(across), rows) for across, rows in groups]
        yield Points([*words, *_loss_words(results, losses)])
    yield _loss_figure(results, losses)

    rows = results.select("stability", lead_hours=lead)
    shares = rows.pivot(index="model", columns="series", values="share").loc[rows.model.unique()]
    figure = stacked_shares(shares, map(capitalised, shares.index), series_parts(results))
    caption = "SHAP shares of models that were fitted on other rows or seeds, on the same rows."
    if not results.study.explain.seeds:
        caption += " Set seeds in [explain] to add other seeds."
    yield Folded("Agreement and stability in detail", [_pairs(agreement), Figure(figure, caption)])


def _agreement_words(across: str, rows: pd.DataFrame) -> str:
    overlap, ranks = rows.series_overlap.min(), rows.rank_correlation.min()
    series = "hold" if overlap >= _CLOSE else "do not hold"
    features = "holds" if ranks >= _FIRM_RANKS else "does not hold"
    return (
        f"Across {_SUBJECTS[across]}, the series' shares {series} (they overlap by "
        f"{percent(overlap)} at worst), and the order of single features {features} "
        f"(rank correlation {number_words(ranks, 2)} at worst)."
    )


def _loss_words(results: Results, losses: pd.DataFrame) -> Iterator[str]:
    needless = losses.shuffled_rmse <= _NEEDLESS * losses.rmse
    if not needless.iloc[0]:
        first = losses.iloc[0]
        yield (
            f"Shuffling all of {results.series_label(first.series)} at once hurts most: the error "
            f"goes from {number_words(first.rmse)} to "
            f"{amount_words(first.shuffled_rmse, results.target.unit)}."
        )
    if needless.any():
        names = list_words([results.series_label(name) for name in losses.series[needless]])
        yield f"The model does as well with {names} shuffled, one at a time."


def _loss_figure(results: Results, losses: pd.DataFrame) -> Figure:
    usual = losses.rmse.iloc[0]
    mark = {"type": "line", "x0": usual, "x1": usual, "y0": 0, "y1": 1, "yref": "paper"}
    figure = new_figure(
        110 + 26 * len(losses),
        xaxis={"title": axis_title("RMSE with the series shuffled", results.target.unit)},
        yaxis={"autorange": "reversed", "type": "category"},
        shapes=[mark | {"line": {"color": PERSISTENCE, "dash": "dot"}}],
    )
    figure.add_bar(
        x=losses.shuffled_rmse.to_numpy(),
        y=categories(map(results.series_label, losses.series)),
        orientation="h",
        marker_color=[results.colour(name) for name in losses.series],
        xhoverformat=".3~r",
    )
    caption = (
        f"The whole model's error in {part_words(losses.part.iloc[0])} when a gauge's record comes "
        "from another time, so that no lag can stand in for another. Dotted: the usual error."
    )
    if results.explains_change:
        caption += " The last known value is kept."
    return Figure(figure, caption)


def _pairs(agreement: pd.DataFrame) -> Table:
    rows = [
        [
            " and ".join(METHOD_NAMES.get(name, name) for name in (row.first, row.second)),
            number_words(row.rank_correlation, 2),
            percent(row.shared_top),
            percent(row.series_overlap),
            "same" if row.same_leading_series else "differs",
        ]
        for row in agreement.itertuples()
    ]
    header = ["Pair", "Rank correlation", "First ten shared", "Series overlap", "Leading series"]
    return Table(header, rows)
