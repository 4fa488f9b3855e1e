"""The largest floods, with what each gauge added to the forecast, and every flood's errors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.clock import HOUR, duration_words
from riverlens.common.words import capitalised, count_words, list_words, number_words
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
from riverlens.report.wording import percent, score_words
from riverlens.scores import bias_words
from riverlens.verification.cautions import flood_name, peak_error_words
from riverlens.verification.fitness import PEAKS, TOLERANCE
from riverlens.verification.floods import flood_level, floods_among, largest_floods

_MOST_NAMED = 3
_MOST_LISTED = 25


def floods_section(results: Results) -> Section:
    level = results.target.amount(flood_level(results.tables["periods"]))
    where = list_words([results.rows_words(part) for part in results.parts])
    opening = f"A flood is an independent peak above {level}. The model was checked on {where}."
    blocks: list[Block] = [Text(" ".join([opening, *unjudged_findings(results)]))]
    if len(results.tables["floods"]):
        blocks += _by_lead_table(results)
    return Section("Floods", [*blocks, *by_lead(results, _at_lead)])


def flood_findings(results: Results, lead: float) -> Iterator[str]:
    """On the largest flood, and on the largest of the test period."""
    floods = results.select("floods", lead_hours=lead)
    chosen = pd.concat([floods.head(1), floods[floods.part == "test"].head(1)]).drop_duplicates()
    for number, flood in enumerate(chosen.itertuples()):
        name = flood_name(flood, results.target, results.clock)
        which = "test period's largest" if number else "largest"
        yield f"In the {which} flood ({name}), {_how_it_went(results, flood)}"
        if not number:
            yield from _cause_words(results, flood)


def unjudged_findings(results: Results) -> Iterator[str]:
    """Only a model that had learned from it could forecast a flood before the first fold."""
    floods = floods_among(results.tables["events"], results.tables["periods"])
    if len(floods) and not (results.tables["floods"].peak >= floods.peak.max()).any():
        flood = floods.loc[floods.peak.idxmax()]
        yield (
            f"The record's largest flood, {results.target.amount(flood.peak)} at "
            f"{results.clock.label_words(flood.peak_time)}, lies outside the folds and the test "
            "period, so the model was not checked on it."
        )


def _how_it_went(results: Results, flood: Any) -> str:
    words = f"{peak_error_words(flood, results.target)}."
    if flood.peak_in_gap:
        words += " The gauge failed there, so the true peak may be higher."
    if flood.rise_rows:
        readings = count_words(flood.rise_rows, "reading")
        words += f" The 90 % band held {flood.rise_in_band} of {readings} on its rise."
    return words


def _cause_words(results: Results, flood: Any) -> Iterator[str]:
    """The gauges that lifted the forecasts of its rise, and the hours in which one did so most."""
    if "flood_contributions" not in results.tables or not flood.rise_rows:
        return
    rows = results.select(
        "flood_contributions", peak_time=flood.peak_time, lead_hours=flood.lead_hours
    )
    rows = rows[rows.valid_time.between(flood.rise_start, flood.peak_time)]
    pushes = rows.groupby("series").contribution.sum()
    if not (pushes > 0).any():
        yield from ["The model saw no cause for that rise in any gauge."] * bool(len(rows))
        return
    shares = (pushes[pushes > 0] / pushes[pushes > 0].sum()).nlargest(_MOST_NAMED)
    named = [f"{results.series_label(name)} ({percent(share)})" for name, share in shares.items()]
    name = next((name for name in shares.index if name != results.target.name), shares.index[0])
    own = rows[rows.series == name].set_index("valid_time").sort_index()
    strong = own.index[own.contribution >= own.contribution.max() / 2]
    first, last = (
        results.clock.label_words(time - flood.lead_hours * HOUR) for time in strong[[0, -1]]
    )
    yield (
        "On balance, the model expected the river to fall. "
        * bool(pushes.sum() <= 0)
        + f"What the model foresaw of that rise came from {list_words(named)}. "
        f"{capitalised(results.series_label(name))} counted most in the forecasts issued "
        f"{f'at {first}' if first == last else f'from {first} to {last}'}"
        f"{_reading_words(results, name, own.loc[strong[0] : strong[-1]])}."
    )


def _reading_words(results: Results, name: str, rows: pd.DataFrame) -> str:
    """Nothing for a run of format 2, which kept no readings."""
    readings = rows.reading.dropna() if "reading" in rows and name in results.gauges else ()
    if not len(readings):
        return ""
    gauge, readings = results.gauges[name], np.asarray(readings)
    if gauge.kind == "rain":
        return f", while {gauge.amount(readings.sum())} fell" * bool(readings.sum() > 0)
    first, last = gauge.number(readings[0]), gauge.amount(readings[-1])
    return f", while it went from {first} to {last}" if len(readings) > 1 else f", at {last}"


def _by_lead_table(results: Results) -> Iterator[Block]:
    rows = []
    for row in results.tables["fitness"].itertuples():
        own = results.select("floods", lead_hours=row.lead_hours)
        ours, theirs = (
            (own.rise_rows * own[f"{n}rise_rmse"] ** 2).sum() for n in ("", "persistence_")
        )
        rows.append(
            [
                lead_words(row.lead_hours),
                f"peaks up to {results.target.amount(row.up_to)}" if row.use == PEAKS else row.use,
                f"{row.peaks_met} of {row.floods}",
                _error_words(own.iloc[0]) if len(own) else "",
                score_words((ours / theirs) ** 0.5, 2) if theirs else "n/a",
                f"{own.rise_in_band.sum():,} of {own.rise_rows.sum():,}",
            ]
        )
    header = ["Lead", "Use", f"Peaks within {TOLERANCE} %", "Largest peak"]
    yield Table([*header, "Rises: RMSE over persistence's", "Rises: in the 90 % band"], rows, 2)
    floor = results.target.scale.floor
    height = f" Per cents are of its height above {results.target.amount(floor)}." * bool(floor)
    yield Text(f"A peak is set against the forecast for its own time.{height}", "note")


def _error_words(flood: Any) -> str:
    return "no forecast" if pd.isna(flood.error_percent) else bias_words(flood.error_percent)


def _at_lead(results: Results, lead: float) -> Iterator[Block]:
    floods = results.select("floods", lead_hours=lead)
    events = results.select("event_scores", lead_hours=lead).drop_duplicates("peak_time")
    explained = pd.DataFrame(columns=["peak_time"])
    if "flood_contributions" in results.tables:
        explained = results.select("flood_contributions", lead_hours=lead)
    base = "about the last known value" if results.explains_change else "the model's usual output"
    caption = f"Below: what each series added to the base, which is {base}. Times are valid times."
    for event in largest_floods(events, floods).itertuples():
        yield Heading(f"{event.peak_time.day} {event.peak_time:%B %Y}, in {part_words(event.part)}")
        yield Text(_story(results, event, floods[floods.peak_time == event.peak_time]))
        if len(own := explained[explained.peak_time == event.peak_time]):
            yield Figure(_with_contributions(results, lead, own), caption)
        else:
            first, last = event.start - 5 * results.clock.step, event.end + 5 * results.clock.step
            yield Figure(_flood_figure(results, lead, first, last, []), "Times are valid times.")
    if len(floods):
        listed = events.set_index("peak_time").loc[floods.peak_time].reset_index()
        listed = listed.assign(error_percent=floods.error_percent.to_numpy())
        yield Folded(
            f"Errors of the largest floods at {lead_words(lead)}", list(_errors(results, listed))
        )


def _story(results: Results, event: Any, as_flood: pd.DataFrame) -> str:
    if as_flood.empty:
        return f"This rise, to {results.target.amount(event.peak)}, was no flood."
    flood, hours = next(as_flood.itertuples()), event.timing_error_hours
    name = flood_name(flood, results.target, results.clock)
    sentences = [f"In this flood ({name}), {_how_it_went(results, flood)}"]
    if abs(hours) > 0:
        when = f"{lead_words(abs(hours))} {'after' if hours > 0 else 'before'} the peak"
        sentences.append(
            f"The highest forecast, {results.target.amount(event.forecast_peak)}, was for {when}."
        )
    return " ".join([*sentences, *_cause_words(results, flood)])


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
    # A wide band runs off the top, or it would flatten the flood.
    heights = pd.concat([record.observed, hindcast.forecast])
    low, high = heights.min(), heights.max()
    size = (high - low) or results.target.scale.span
    limits = [low - size / 20, high + size / 3]
    return figure.update_yaxes(title=target_title(results.target), range=limits, row=row, col=1)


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
            results.target.amount(flood.peak),
            _error_words(flood),
            *("missed" if flood.missed else _beside_persistence(flood, error) for error in errors),
        ]
        for _, flood in floods.head(_MOST_LISTED).iterrows()
    ]
    header = ["Peak time", "In", "Peak", "Forecast for that time", "Highest forecast (%)"]
    header += ["Its timing (h)", "Volume (%)"]
    yield Table(header, rows, 2)
    yield Text(
        f"{len(floods)} floods were judged, and {floods.missed.sum()} of them missed for want of "
        "data. Positive is too high, or late. Persistence's errors are in brackets: a forecast "
        "that only follows the river also reaches the peak's height, a lead too late.",
        "note",
    )


def _beside_persistence(flood: pd.Series, error: str) -> str:
    ours, theirs = (number_words(round(flood[key], 1)) for key in (error, f"persistence_{error}"))
    return f"{ours} ({theirs})"
