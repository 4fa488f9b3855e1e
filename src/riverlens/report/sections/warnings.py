"""Whether the bands hold what they promise, and how the warnings did, crossing by crossing."""

from collections.abc import Iterator

import pandas as pd
import plotly.graph_objects as go

from riverlens.common.words import amount_words, capitalised, count_words, list_words, number_words
from riverlens.report.blocks import (
    Block,
    Figure,
    Folded,
    Heading,
    Points,
    Section,
    Table,
    Text,
    by_lead,
)
from riverlens.report.drawing import FORECAST, PERSISTENCE, new_figure, plain
from riverlens.report.results import Results, lead_words, part_words
from riverlens.report.wording import percent

# With fewer crossings than this, a ratio says more about luck than about the model.
_FEW_FLOODS = 10
_MOST_EVENTS_LISTED = 40
_LEVEL_COLOURS = ("#E69F00", "#D55E00", "#882255", "#332288")
_OUTCOMES = ("hit", "miss", "false alarm")
_SITUATIONS = {
    "all": "All",
    "high": "Highest 5 %",
    "rising": "Rising limbs",
    "largest rises": "Largest 1 % of observed rises",
}


def warnings_section(results: Results) -> Section | None:
    blocks: list[Block] = [*_bands(results)]
    if "warning_scores" not in results.tables:
        advice = "Add warnings = { minor = ... } to [target] to have warnings verified here too."
        return Section("Bands", [*blocks, Text(advice, "note")])
    return Section("Warnings", [*_warnings(results), Heading("The 90 % band"), *blocks])


def warning_findings(results: Results) -> Iterator[str]:
    """A sentence for each level, with every miss and false alarm of the folds and the test."""
    if "warning_scores" not in results.tables:
        return
    where = list_words([part_words(part) for part in sorted(results.parts, reverse=True)])
    for name in results.study.target.levels:
        events = results.select("warning_events", level=name)
        hits, misses, false = (int((events.outcome == kind).sum()) for kind in _OUTCOMES)
        threshold = results.select("warning_scores", level=name).threshold.iloc[0]
        level, alarms = (
            f"the {name} level ({results.target.amount(threshold)})",
            _counted(false, "false alarm"),
        )
        if threshold < results.target.scale.floor:
            yield f"The river was always above {level}. Is it on another datum, or in another unit?"
            continue
        if not hits + misses:
            yield f"In {where} the river never passed {level}, with {alarms}."
            continue
        times = "once" if hits + misses == 1 else f"{hits + misses:,} times"
        median = events.hours_gained.median() if hits and not results.simulates else None
        ahead = f"{'a median of ' * (hits > 1)}{lead_words(median)} ahead" if median else ""
        yield (
            f"In {where} the river passed {level} {times}: {hits} "
            f"warned of{f' ({ahead})' * bool(ahead)}, {misses} missed, and {alarms}."
        )


def band_findings(results: Results, lead: float) -> Iterator[str]:
    """The share on the floods' rises is the one that matters, so it comes first."""
    floods, part = results.select("floods", lead_hours=lead), results.parts[0]
    share = results.select("bands", part=part, lead_hours=lead, situation="all").coverage.iloc[0]
    held = f"{percent(share)} of all readings in {results.rows_words(part)}"
    if rows := floods.rise_rows.sum():
        rises = f"on the rises of {count_words(len(floods), 'flood')}"
        held = f"{floods.rise_in_band.sum():,} of {rows:,} readings {rises}, and {held}"
    yield f"The 90 % band{f' at {lead_words(lead)}' * bool(lead)} held {held}."


def _beside(ours: float, persistence: float) -> str:
    return f"{number_words(ours, 2)} ({number_words(persistence, 2)})"


def _counted(count: int, noun: str) -> str:
    return count_words(count, noun) if count else f"no {noun}s"


def _bands(results: Results) -> Iterator[Block]:
    yield from by_lead(results, lambda _, lead: map(Text, band_findings(results, lead)))
    shown = [_SITUATIONS[name] for name in results.tables["bands"].situation.unique()]
    header = [
        "Lead",
        *(f"{name}: {what}" for name in shown for what in ("held", "loss")),
    ]
    for part in sorted(results.parts):
        rows = [
            [
                lead_words(lead),
                *(
                    cell
                    for row in group.itertuples()
                    for cell in (
                        f"{percent(row.coverage)} of {row.rows:,}",
                        _beside(row.pinball, row.persistence_pinball),
                    )
                ),
            ]
            for lead, group in results.select("bands", part=part).groupby("lead_hours")
        ]
        table = Table(header, rows)
        if part == "test":
            yield from (Text(f"In {results.rows_words(part)}:"), table)
        else:
            caveat = Text("The bands were calibrated on these rows, so they are no test.", "note")
            yield Folded("In the folds", [table, caveat])
    unit = f", in {results.target.unit}" if results.target.unit else ""
    yield Text(
        f"The loss is the pinball loss of the 5, 50 and 95 % quantiles{unit}, with persistence's "
        "in brackets. Rows are high or rising by their forecast, never by their outcome.",
        "note",
    )
    if "ranks" in results.tables:
        yield from by_lead(results, _ranks)


def _ranks(results: Results, lead: float) -> Iterator[Block]:
    part, unit = results.parts[0], results.target.unit
    ours, theirs = (results.scores(part, column).crps[lead] for column in ("value", "persistence"))
    ranks = results.select("ranks", part=part, lead_hours=lead)
    even = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 0.1, "y1": 0.1}
    figure = new_figure(
        240,
        xaxis={"title": "Tenth of the traces, from the lowest", "dtick": 1},
        yaxis={"title": "Share of readings", "tickformat": ".0%"},
        shapes=[even | {"line": {"color": PERSISTENCE, "dash": "dot"}}],
    )
    figure.add_bar(x=ranks.bin.to_numpy(), y=ranks.share.to_numpy(), marker_color=FORECAST)
    yield Text(
        f"In {part_words(part)} the traces' CRPS is {amount_words(ours, unit)}, against "
        f"{amount_words(theirs, unit)} for persistence."
    )
    yield Figure(figure, "Rank histogram. Reliable traces are level; a U shape is too narrow.")


def _warnings(results: Results) -> Iterator[Block]:
    yield Points(list(warning_findings(results)))
    scores = pd.concat(results.select("warning_scores", part=part) for part in results.parts)
    header = ["Level", "Where", "Times passed", "Warned of", "Missed", "False alarms", "Detection"]
    header += ["False alarm ratio", "CSI", "Median warning (h)", "Brier (persistence's)"]
    rows = [
        [
            row.level,
            part_words(row.part),
            *map(str, (row.events, row.hits, row.misses, row.false_alarms)),
            *map(percent, (row.detection, row.false_alarm_ratio, row.csi)),
            number_words(row.median_hours_gained),
            _beside(row.brier, row.persistence_brier),
        ]
        for row in scores.itertuples()
    ]
    yield Table(header, rows, 2)
    few = " So few cases make these ratios uncertain." * bool(scores.events.min() < _FEW_FLOODS)
    within = "" if results.simulates else f" within {lead_words(results.leads[-1])}"
    yield Text(
        f"A warning is a chance of {percent(results.study.duty.warn_at)} or more of passing "
        f"the level{within}. The Brier score counts only times with the river still below it. The "
        f"chances were calibrated on the folds.{few}",
        "note",
    )
    if len(results.tables["warning_reliability"]):
        caption = "Reliability. Chances that mean what they say lie on the diagonal. Larger dots"
        yield Figure(_reliability(results), f"{caption} stand for more issue times.")
    events = results.tables["warning_events"].nlargest(_MOST_EVENTS_LISTED, "peak")
    if len(events):
        listed = [
            [
                results.clock.label_words(row.time),
                row.level,
                row.outcome,
                results.target.amount(row.peak),
                number_words(row.hours_gained),
            ]
            for row in events.sort_values("time").itertuples()
        ]
        header = ["Passed, or warned", "Level", "Outcome", "Highest", "Warning (h)"]
        yield Folded("The highest crossings and false alarms", [Table(header, listed, 3)])


def _reliability(results: Results) -> go.Figure:
    axis = {"range": [-0.04, 1.04], "tickformat": ".0%"}
    figure = new_figure(
        380,
        xaxis=axis | {"title": "Chance given"},
        yaxis=axis | {"title": "Times that the level was passed"},
    )
    diagonal = {"color": PERSISTENCE, "width": 1}
    figure.add_scatter(x=[0, 1], y=[0, 1], mode="lines", line=diagonal, showlegend=False)
    for number, name in enumerate(results.study.target.levels):
        for part, dash in zip(results.parts, ("solid", "dot"), strict=False):
            rows = results.select("warning_reliability", part=part, level=name)
            figure.add_scatter(
                x=rows.chance,
                y=rows.frequency,
                name=plain(f"{capitalised(name)}, {part_words(part).removeprefix('the ')}"),
                text=[f"{count:,} times" for count in rows.rows],
                mode="lines+markers",
                marker={"size": (3 + rows.rows**0.5).clip(upper=18)},
                line={"color": _LEVEL_COLOURS[number % len(_LEVEL_COLOURS)], "dash": dash},
            )
    return figure
