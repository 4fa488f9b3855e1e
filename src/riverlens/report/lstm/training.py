"""How the networks were trained, and the highest value that they can give."""

from collections.abc import Iterator, Mapping

import pandas as pd
import plotly.graph_objects as go

from riverlens.common.words import capitalised, list_words, number_words
from riverlens.report.blocks import Block, Figure, Heading, Section, Table, Text
from riverlens.report.drawing import FORECAST, PERSISTENCE, new_figure
from riverlens.report.results import Results, lead_words
from riverlens.study import Study

_OUTCOME = ("validation_loss", "kept_update", "chosen")


def ceiling_section(results: Results) -> Section | None:
    if "ceiling" not in results.tables:
        return None
    table = results.tables["ceiling"]
    target = results.target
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


def training_section(results: Results) -> Section | None:
    return networks_section(results.study, results.tables)


def networks_section(study: Study, tables: Mapping[str, pd.DataFrame]) -> Section | None:
    """The section on training, for one river or for the overview of many."""
    if "training" not in tables:
        return None
    curves = tables["training"][tables["training"].model == "verified"]
    caption = (
        "Each network's loss, the squared error over the variance of what it is to give. Dots mark "
        "the weights that were kept. The training loss is measured with dropout on."
    )
    blocks: list[Block] = [
        Text(" ".join([*_membership(tables), *_findings(study, tables["training"], curves)])),
        Figure(_loss_curves(curves), caption),
    ]
    if "training_grid" in tables:
        blocks += [Heading("Grid search"), *_grid(tables["training_grid"])]
    return Section("Training", blocks)


def _membership(tables: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    """What one catchment of a region had to do with its model."""
    if "training_set" in tables:
        (row,) = tables["training_set"].itertuples()
        part = "this one among them" if row.learned_from else "but never this one's flow"
        yield f"The networks are regional: they learned from {row.catchments} catchments, {part}."


def training_findings(results: Results) -> Iterator[str]:
    return _membership(results.tables)


def _findings(study: Study, table: pd.DataFrame, curves: pd.DataFrame) -> Iterator[str]:
    kept = curves[curves.kept]
    first = kept["update"].min()
    last = kept["update"].max()
    updates = f"{first:,}" if first == last else f"{first:,} to {last:,}"
    model = (
        "one network, as it was"
        if len(kept) == 1
        else f"the mean of {len(kept)} networks, as they were"
    )
    yield f"The model is {model} after {updates} updates."
    if not study.split.validation and len(kept) > 1:
        yield (
            "They took turns to leave out an eighth of the training period. So each fold is "
            "scored on fewer networks than the test, and the folds' losses differ with their years."
        )
    refits = table[table.model == "refitted"]
    if len(refits):
        more = refits["update"].max()
        yield f"For duty, training went on with all the data for up to {more:,} updates."


def _loss_curves(curves: pd.DataFrame) -> go.Figure:
    figure = new_figure(
        340,
        xaxis={"title": "Updates", "rangemode": "tozero"},
        yaxis={"title": "Loss", "rangemode": "tozero"},
    )
    for member, curve in curves.groupby("member"):
        for column, name, colour in (
            ("train_loss", "Training", PERSISTENCE),
            ("validation_loss", "Validation", FORECAST),
        ):
            figure.add_scatter(
                x=curve["update"],
                y=curve[column],
                name=name,
                legendgroup=name,
                showlegend=member == 1,
                mode="lines+markers",
                line={"color": colour, "width": 1.4},
                marker={"size": 9 * (curve.kept & (name == "Validation")), "opacity": 1},
                hovertemplate=f"Network {member}: %{{y:.3f}}<extra></extra>",
            )
    return figure


def _grid(grid: pd.DataFrame) -> Iterator[Block]:
    keys = [key for key in grid if key not in _OUTCOME]
    best = grid[grid.chosen].iloc[0]
    yield Text(
        f"Of {len(grid)} combinations, {list_words([f'{key} = {best[key]:g}' for key in keys])} "
        f"validated best. The losses run from {number_words(best.validation_loss)} to "
        f"{number_words(grid.validation_loss.max())}."
    )
    rows = [
        [
            *(f"{row[key]:g}" for key in keys),
            number_words(row.validation_loss),
            f"{row.kept_update:,}",
        ]
        for _, row in grid.sort_values("validation_loss").iterrows()
    ]
    titles = [capitalised(key.replace("_", " ")) for key in keys]
    yield Table([*titles, "Validation loss", "Updates kept"], rows, 0)
    yield Text("Each was trained once, so a small difference may be chance.", "note")
