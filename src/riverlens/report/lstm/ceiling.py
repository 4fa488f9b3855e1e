"""The highest value that an LSTM can give."""

from collections.abc import Iterator

from riverlens.report.blocks import Block, Section, Table, Text
from riverlens.report.results import Results, lead_words


def ceiling_section(results: Results) -> Section | None:
    if "ceiling" not in results.tables:
        return None
    table, target = results.tables["ceiling"], results.target
    why = (
        "The network's output is bounded, however much it rains, and it flattens well below the "
        "bound. It is likely to fall short of a flood beyond those that it learned from. "
        "A forecast that nears the bound is flagged."
    )
    blocks: list[Block] = [Text(" ".join([*ceiling_findings(results), why]))]
    if results.simulates:
        return Section("The network's ceiling", blocks)
    header = [
        "Lead",
        f"Ceiling from the mean, {target.amount(table.start.iloc[0])}",
        f"From the record, {target.amount(table.highest_in_training.iloc[0])}",
        "Highest forecast made",
    ]
    columns = table[["ceiling", "ceiling_from_highest", "highest_output"]].to_numpy()
    rows = [
        [lead_words(lead), *map(target.amount, values)]
        for lead, values in zip(table.lead_hours, columns, strict=True)
    ]
    return Section("The network's ceiling", [*blocks, Table(header, rows)])


def ceiling_findings(results: Results) -> Iterator[str]:
    if "ceiling" not in results.tables:
        return
    (row,) = results.select("ceiling", lead_hours=results.main_lead).itertuples()
    amount = results.target.amount
    if results.simulates:
        versus = "though" if row.highest_observed > row.ceiling else "and"
        yield (
            f"The network can never give more than {amount(row.ceiling)}, {versus} the river has "
            f"reached {amount(row.highest_observed)}. The most that it gave was "
            f"{amount(row.highest_output)}."
        )
    else:
        yield (
            f"At {lead_words(row.lead_hours)} the network can never forecast more than "
            f"{amount(row.ceiling)} from a river at its mean of {amount(row.start)}, or "
            f"{amount(row.ceiling_from_highest)} from its highest in training, "
            f"{amount(row.highest_in_training)}."
        )
