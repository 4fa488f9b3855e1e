"""The largest floods, with what each gauge added to the forecast, and every flood's errors."""

from collections.abc import Iterator

import pandas as pd
import plotly.graph_objects as go

from riverlens.clock import duration_words
from riverlens.report.blocks import Block, Figure, Folded, Heading, Section, Table, Text, by_lead
from riverlens.report.drawing import (
    FORECAST,
    OBSERVED,
    PERSISTENCE,
    add_hyetograph,
    axis_title,
    band,
    line,
    plain,
    stacked_panels,
    target_title,
    wall_clock,
)
from riverlens.report.results import Results, lead_words, part_words
from riverlens.report.wording import flood_words
from riverlens.words import number_words

_MOST_DRAWN = 2
_MOST_LISTED = 25


def floods_section(results: Results) -> Section:
    if results.tables["event_scores"].empty:
        return Section("Floods", [Text("No flood falls in the folds or in the test period.")])
    return Section("Floods", by_lead(results, _at_lead))


def _at_lead(results: Results, lead: float) -> Iterator[Block]:
    floods = results.select("event_scores", lead_hours=lead).sort_values("peak", ascending=False)
    draw = _explained if "flood_contributions" in results.tables else _largest
    yield from draw(results, lead, floods)
    yield Folded(
        f"Errors of the largest floods at {lead_words(lead)}", list(_errors(results, floods))
    )


def _introduction(results: Results, flood: pd.Series) -> Iterator[Block]:
    yield Heading(f"{flood.peak_time.day} {flood.peak_time:%B %Y}, in {part_words(flood.part)}")
    yield Text(f"This flood, {flood_words(results, flood)}")


def _largest(results: Results, lead: float, floods: pd.DataFrame) -> Iterator[Block]:
    events, margin = results.tables["events"].set_index("peak_time"), 5 * results.clock.step
    for _, flood in floods[floods.part == results.parts[0]].head(_MOST_DRAWN).iterrows():
        yield from _introduction(results, flood)
        first, last = events.start[flood.peak_time] - margin, events.end[flood.peak_time] + margin
        yield Figure(_flood_figure(results, lead, first, last, []), "Times are valid times.")


def _explained(results: Results, lead: float, floods: pd.DataFrame) -> Iterator[Block]:
    contributions = results.select("flood_contributions", lead_hours=lead)
    base = "about the last known value" if results.explains_change else "the model's usual output"
    caption = f"Below: what each series added to the base, which is {base}. Times are valid times."
    for _, flood in floods[floods.peak_time.isin(contributions.peak_time)].iterrows():
        yield from _introduction(results, flood)
        own = contributions[contributions.peak_time == flood.peak_time]
        yield Figure(_with_contributions(results, lead, own), caption)


def _flood_figure(
    results: Results, lead: float, first: pd.Timestamp, last: pd.Timestamp, below: list[int]
) -> go.Figure:
    """`below` has the heights of further panels."""
    record = results.tables["hydrograph"].set_index("time").loc[first:last]
    hindcast = results.select("hindcast", lead_hours=lead)
    hindcast = (
        hindcast[hindcast.valid_time.between(first, last)].set_index("valid_time").sort_index()
    )
    has_rain = "rain" in record
    figure = stacked_panels([110] * has_rain + [280, *below])
    if has_rain:
        add_hyetograph(figure, record.rain, duration_words(results.clock.step))
    row, times = 1 + has_rain, record.index
    with_gaps = hindcast.reindex(times)
    traces = [
        *band(hindcast.index, hindcast.q05, hindcast.q95),
        line(times, with_gaps.persistence, "Persistence", PERSISTENCE, dash="dot"),
        line(times, with_gaps.forecast, "Hindcast", FORECAST, width=2),
        line(times, record.observed, "Observed", OBSERVED, width=2),
    ]
    figure.add_traces(traces, row, 1)
    return figure.update_yaxes(title=target_title(results.target), row=row, col=1)


def _with_contributions(results: Results, lead: float, contributions: pd.DataFrame) -> go.Figure:
    first, last = contributions.valid_time.min(), contributions.valid_time.max()
    figure = _flood_figure(results, lead, first, last, [220])
    row = 1 + ("rain" in results.tables["hydrograph"])
    for name, own in contributions.groupby("series", sort=False):
        bars = go.Bar(
            x=wall_clock(own.valid_time),
            y=own.contribution.to_numpy("float32"),
            name=plain(results.series_label(str(name))),
            marker={"color": results.colour(str(name)), "line_width": 0},
            yhoverformat=".3~r",
            legend="legend2",
        )
        figure.add_trace(bars, row + 1, 1)
    figure.update_yaxes(title=axis_title("contribution", results.target.unit), row=row + 1, col=1)
    below = {"orientation": "h", "x": 0, "y": -0.09, "yanchor": "top"}
    return figure.update_layout(barmode="relative", bargap=0, legend2=below)


def _errors(results: Results, floods: pd.DataFrame) -> Iterator[Block]:
    errors = ("peak_error_percent", "timing_error_hours", "volume_error_percent")
    rows = [
        [
            results.clock.label_words(flood.peak_time),
            part_words(flood.part),
            results.target.number(flood.peak),
            *("missed" if flood.missed else _beside_persistence(flood, error) for error in errors),
        ]
        for _, flood in floods.head(_MOST_LISTED).iterrows()
    ]
    header = ["Peak time", "In", "Peak", "Peak error (%)", "Timing error (h)", "Volume error (%)"]
    yield Table(header, rows, 2)
    yield Text(
        f"{len(floods)} floods were judged, and {floods.missed.sum()} of them missed for want of "
        "data. Positive is too high, or late. Persistence's errors are in brackets.",
        "note",
    )


def _beside_persistence(flood: pd.Series, error: str) -> str:
    ours, theirs = (number_words(round(flood[key], 1)) for key in (error, f"persistence_{error}"))
    return f"{ours} ({theirs})"
