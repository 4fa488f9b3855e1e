"""Whether the bands hold what they promise, and how the warnings did, crossing by crossing."""

from collections.abc import Iterator
from itertools import cycle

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
    Text,
    by_lead,
    tabulate,
)
from riverlens.report.drawing import DIAGONAL, DOTTED, FORECAST, level_line, new_figure, plain
from riverlens.report.results import Results, at_words, lead_words, part_words
from riverlens.report.wording import percent

# With fewer crossings than this, a ratio says more about luck than about the model.
_FEW_FLOODS = 10
_MOST_EVENTS_LISTED = 40
_LEVEL_COLOURS = ("#E69F00", "#D55E00", "#882255", "#332288")
_SITUATIONS = {
    "all": "All",
    "high": "Highest 5 %",
    "rising": "Rising limbs",
    "largest rises": "Largest 1 % of observed rises",
}


def warnings_section(results: Results) -> Section:
    if "warning_scores" not in results.tables:
        advice = "Add warnings = { minor = ... } to [target] to have warnings verified here too."
        return Section("Bands", [*_bands(results), Text(advice, "note")])
    return Section("Warnings", [*_warnings(results), Heading("The 90 % band"), *_bands(results)])


def warning_findings(results: Results) -> Iterator[str]:
    """A sentence for each level, with every miss and false alarm of the folds and the test."""
    if "warning_scores" not in results.tables:
        return
    where = list_words([part_words(part) for part in sorted(results.parts, reverse=True)])
    for name in results.study.target.levels:
        events = results.select("warning_events", level=name)
        scores = results.select("warning_scores", level=name)
        hits, misses, false = scores[["hits", "misses", "false_alarms"]].sum().astype(int)
        threshold = scores.threshold.iloc[0]
        level = f"the {name} level ({results.target.amount(threshold)})"
        alarms = count_words(false, "false alarm") if false else "no false alarms"
        if threshold < results.target.scale.floor:
            yield f"The river was always above {level}. Is it on another datum, or in another unit?"
        elif not hits + misses:
            yield f"In {where} the river never passed {level}, with {alarms}."
        else:
            times = "once" if hits + misses == 1 else f"{hits + misses:,} times"
            gained = events.hours_gained.median() if hits and not results.simulates else 0
            median = "a median of " if hits > 1 else ""
            ahead = f" ({median}{lead_words(gained)} ahead)" if gained else ""
            yield (
                f"In {where} the river passed {level} {times}: {hits} warned of{ahead}, "
                f"{misses} missed, and {alarms}."
            )


def band_findings(results: Results, lead: float) -> Iterator[str]:
    """A sentence on the band's coverage. That on the floods' rises matters most."""
    floods = results.select("floods", lead)
    part = results.parts[0]
    share = results.select("bands", lead, part=part, situation="all").coverage.iloc[0]
    held = f"{percent(share)} of all readings in {results.rows_words(part)}"
    if rows := floods.rise_rows.sum():
        rises = f"on the rises of {count_words(len(floods), 'flood')}"
        held = f"{floods.rise_in_band.sum():,} of {rows:,} readings {rises}, and {held}"
    yield f"The 90 % band{at_words(lead)} held {held}."


def _beside(ours: float, persistence: float) -> str:
    return f"{number_words(ours, 2)} ({number_words(persistence, 2)})"


def _bands(results: Results) -> Iterator[Block]:
    yield from by_lead(results, lambda _, lead: map(Text, band_findings(results, lead)))
    for part in sorted(results.parts):
        rows = []
        for lead, situations in results.select("bands", part=part).groupby("lead_hours"):
            cells = {"Lead": lead_words(lead)}
            for row in situations.itertuples():
                name = _SITUATIONS[row.situation]
                cells[f"{name}: held"] = f"{percent(row.coverage)} of {row.rows:,}"
                cells[f"{name}: loss"] = _beside(row.pinball, row.persistence_pinball)
            rows.append(cells)
        table = tabulate(rows)
        if part == "test":
            yield from (Text(f"In {results.rows_words(part)}:"), table)
        else:
            caveat = Text("The traces draw on these rows' errors, so they are no test.", "note")
            yield Folded("In the folds", [table, caveat])
    unit = f", in {results.target.unit}" if results.target.unit else ""
    yield Text(
        f"The loss is the pinball loss of the 5, 50 and 95 % quantiles{unit}, with persistence's "
        "in brackets. Rows are high or rising by their forecast. The largest rises are chosen by "
        "their outcome, so even a sound band holds fewer of them.",
        "note",
    )
    if "ranks" in results.tables:
        yield from by_lead(results, _ranks)


def _ranks(results: Results, lead: float) -> Iterator[Block]:
    part = results.parts[0]
    ours, theirs = (
        amount_words(results.scores(part, column).crps[lead], results.target.unit)
        for column in ("value", "persistence")
    )
    ranks = results.select("ranks", lead, part=part)
    figure = new_figure(
        240,
        "Tenth of the traces, from the lowest",
        "Share of readings",
        xaxis_dtick=1,
        yaxis_tickformat=".0%",
        shapes=[level_line(0.1, DOTTED)],
    )
    yield Text(f"In {part_words(part)} the traces' CRPS is {ours}, and persistence's {theirs}.")
    yield Figure(
        figure.add_bar(x=ranks.bin, y=ranks.share, marker_color=FORECAST),
        "Rank histogram. Reliable traces give level bars. A U means that they lie too close "
        "together, a hump too far apart, and taller bars on the right that they run too low.",
    )


def _warnings(results: Results) -> Iterator[Block]:
    yield Points(list(warning_findings(results)))
    scores = pd.concat(results.select("warning_scores", part=part) for part in results.parts)
    rows = [
        {
            "Level": row.level,
            "Where": part_words(row.part),
            "Times passed": str(row.events),
            "Warned of": str(row.hits),
            "Missed": str(row.misses),
            "False alarms": str(row.false_alarms),
            "Detection": percent(row.detection),
            "False alarm ratio": percent(row.false_alarm_ratio),
            "CSI": percent(row.csi),
            "Median warning (h)": number_words(row.median_hours_gained),
            "Brier (persistence's)": _beside(row.brier, row.persistence_brier),
        }
        for row in scores.itertuples()
    ]
    yield tabulate(rows, 2)
    few = " So few cases make these ratios uncertain." if scores.events.min() < _FEW_FLOODS else ""
    within = "" if results.simulates else f" within {lead_words(results.leads[-1])}"
    yield Text(
        f"A warning starts at a chance of {percent(results.study.duty.warn_at)} of passing the "
        f"level{within}. The Brier score counts only times with the river still below it. The "
        f"chances draw on the folds' errors.{few}",
        "note",
    )
    if len(results.tables["warning_reliability"]):
        yield Figure(
            _reliability(results),
            "Reliability. Chances that mean what they say lie on the diagonal. Larger dots stand "
            "for more issue times.",
        )
    events = results.tables["warning_events"].nlargest(_MOST_EVENTS_LISTED, "peak")
    rows = [
        {
            "Passed, or warned": results.clock.label_words(row.time),
            "Level": row.level,
            "Outcome": row.outcome,
            "Highest": results.target.amount(row.peak),
            "Warning (h)": number_words(row.hours_gained),
        }
        for row in events.sort_values("time").itertuples()
    ]
    if rows:
        yield Folded("The highest crossings and false alarms", [tabulate(rows, 3)])


def _reliability(results: Results) -> go.Figure:
    axis = {"range": [-0.04, 1.04], "tickformat": ".0%"}
    figure = new_figure(380, "Chance given", "Share that came true", xaxis=axis, yaxis=axis)
    figure.add_scatter(x=[0, 1], y=[0, 1], mode="lines", line=DIAGONAL, showlegend=False)
    for name, colour in zip(results.study.target.levels, cycle(_LEVEL_COLOURS)):
        for part, dash in zip(results.parts, ("solid", "dot"), strict=False):
            rows = results.select("warning_reliability", part=part, level=name)
            figure.add_scatter(
                x=rows.chance,
                y=rows.frequency,
                name=plain(f"{capitalised(name)}, {part_words(part).removeprefix('the ')}"),
                text=[f"{count:,} times" for count in rows.rows],
                mode="lines+markers",
                marker={"size": (3 + rows.rows**0.5).clip(upper=18)},
                line={"color": colour, "dash": dash},
            )
    return figure
