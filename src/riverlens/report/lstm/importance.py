"""Which series an LSTM rests on, by each attribution."""

from collections.abc import Iterator

from riverlens.report.blocks import Block, Figure, Section, Text, by_lead
from riverlens.report.drawing import series_parts, stacked_shares
from riverlens.report.lstm.wording import METHODS
from riverlens.report.results import Results, part_words
from riverlens.report.wording import importance_words


def attribution_shares_section(results: Results) -> Section | None:
    if "training" not in results.tables or results.tables["importance"].empty:
        return None
    what = "the simulated value" if results.simulates else "the change from the last known value"
    note = (
        f"Shares of the absolute attribution for {what}, over the whole window, in "
        f"{part_words(results.tables['importance'].part.iloc[0])}. The baseline has every input at "
        "its mean. Saliency says what the model would respond to, and the others what it did."
    )
    return Section("Importance", [*by_lead(results, _at_lead), Text(note, "note")])


def _at_lead(results: Results, lead: float) -> Iterator[Block]:
    rows = results.select("importance", lead_hours=lead).replace(
        {"method": {"shap": "gradient_shap"}}
    )
    if len(rows):
        shares = rows.groupby(["method", "series"]).share.sum().unstack()
        shares = shares.loc[[method for method in METHODS if method in shares.index]]
        figure = stacked_shares(
            shares, (METHODS[m].name for m in shares.index), series_parts(results)
        )
        yield from map(Text, importance_words(results, lead))
        yield Figure(figure, "Each series' share by each method.")
