"""The largest floods, with what each gauge added to the forecast, and every flood's errors."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from riverlens.clock import HOUR
from riverlens.common.words import capitalised, count_words, list_words, number_words
from riverlens.report import drawing
from riverlens.report.blocks import Block, Figure, Folded, Heading, Section, Text, by_lead, tabulate
from riverlens.report.drawing import line
from riverlens.report.results import Results, at_words, lead_words, part_words
from riverlens.report.wording import day_words, percent, score_words
from riverlens.scores import bias_words
from riverlens.verification.cautions import flood_name, peak_error_words
from riverlens.verification.fitness import PEAKS, TOLERANCE
from riverlens.verification.floods import flood_level, floods_among, largest_floods

_MOST_NAMED = 3
_MOST_LISTED = 25


def floods_section(results: Results) -> Section:
    level = results.target.amount(flood_level(results.periods))
    where = list_words([results.rows_words(part) for part in results.parts])
    opening = f"A flood is an independent peak above {level}. The model was checked on {where}."
    blocks: list[Block] = [Text(" ".join([opening, *unjudged_findings(results)]))]
    if len(results.tables["floods"]):
        blocks += _by_lead_table(results)
    return Section("Floods", [*blocks, *by_lead(results, _at_lead)])


def flood_findings(results: Results, lead: float) -> Iterator[str]:
    """Sentences on the largest flood, and on the largest of the test period."""
    floods = results.select("floods", lead)
    chosen = pd.concat([floods.head(1), floods[floods.part == "test"].head(1)]).drop_duplicates()
    for number, flood in enumerate(chosen.itertuples()):
        name = flood_name(flood, results.target, results.clock)
        which = "test period's largest" if number else "largest"
        yield f"In the {which} flood ({name}), {_how_it_went(results, flood)}"
        if not number:
            yield from _cause_words(results, flood)


def unjudged_findings(results: Results) -> Iterator[str]:
    """A sentence if the largest flood lies before the first fold, where no model is judged."""
    floods = floods_among(results.tables["events"], results.periods)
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
    rows = results.select("flood_contributions", flood.lead_hours, peak_time=flood.peak_time)
    if rows.empty or not flood.rise_rows:
        return
    rows = rows[rows.valid_time.between(flood.rise_start, flood.peak_time)]
    pushes = rows.groupby("series").contribution.sum()
    lifts = pushes[pushes > 0]
    if lifts.empty:
        if len(rows):
            yield "The model saw no cause for that rise in any gauge."
        return
    shares = (lifts / lifts.sum()).nlargest(_MOST_NAMED)
    named = [f"{results.series_label(name)} ({percent(share)})" for name, share in shares.items()]
    name = next((name for name in shares.index if name != results.target.name), shares.index[0])
    leading = rows[rows.series == name].set_index("valid_time").sort_index()
    strong = leading.index[leading.contribution >= leading.contribution.max() / 2]
    first, last = map(results.clock.label_words, strong[[0, -1]] - flood.lead_hours * HOUR)
    when = f"at {first}" if first == last else f"from {first} to {last}"
    rise = results.hindcast(flood.lead_hours).loc[flood.rise_start : flood.peak_time]
    is_unforeseen = flood.lead_hours and rise.forecast.sum() <= rise.persistence.sum()
    opening = "On balance, the model expected the river to fall. " if is_unforeseen else ""
    yield (
        f"{opening}What the model foresaw of that rise came from {list_words(named)}. "
        f"{capitalised(results.series_label(name))} counted most in the forecasts issued {when}"
        f"{_reading_words(results, name, leading.loc[strong[0] : strong[-1]])}."
    )


def _reading_words(results: Results, name: str, rows: pd.DataFrame) -> str:
    """A clause on what a gauge read meanwhile. A run of format 2 kept no readings."""
    gauge = results.gauges.get(name)
    readings = rows.get("reading", pd.Series()).dropna().to_numpy()
    if gauge is None or not len(readings):
        return ""
    if gauge.kind == "rain":
        return f", while {gauge.amount(readings.sum())} fell" if readings.sum() > 0 else ""
    last = gauge.amount(readings[-1])
    if len(readings) == 1:
        return f", at {last}"
    return f", while it went from {gauge.number(readings[0])} to {last}"


def _by_lead_table(results: Results) -> Iterator[Block]:
    amount = results.target.amount
    rows = []
    for row in results.tables["fitness"].itertuples():
        floods = results.select("floods", row.lead_hours)
        ours = (floods.rise_rows * floods.rise_rmse**2).sum()
        theirs = (floods.rise_rows * floods.persistence_rise_rmse**2).sum()
        ratio = score_words((ours / theirs) ** 0.5, 2) if theirs else "n/a"
        held = f"{floods.rise_in_band.sum():,} of {floods.rise_rows.sum():,}"
        rows.append(
            {
                "Lead": lead_words(row.lead_hours),
                "Use": f"peaks up to {amount(row.up_to)}" if row.use == PEAKS else row.use,
                f"Peaks within {TOLERANCE} %": f"{row.peaks_met} of {row.floods}",
                "Largest peak": _error_words(floods.iloc[0]) if len(floods) else "",
                "Rises: RMSE over persistence's": ratio,
                "Rises: in the 90 % band": held,
            }
        )
    yield tabulate(rows, 2)
    floor = results.target.scale.floor
    height = f" Per cents are of its height above {amount(floor)}." if floor else ""
    yield Text(f"A peak is set against the forecast for its own time.{height}", "note")


def _error_words(flood: Any) -> str:
    return "no forecast" if pd.isna(flood.error_percent) else bias_words(flood.error_percent)


def _at_lead(results: Results, lead: float) -> Iterator[Block]:
    floods = results.select("floods", lead)
    events = results.select("event_scores", lead).drop_duplicates("peak_time")
    for event in largest_floods(events, floods).itertuples():
        yield Heading(day_words(event.peak_time))
        yield Text(_story(results, event, floods[floods.peak_time == event.peak_time]))
        yield _flood_figure(results, lead, event)
    if len(floods):
        listed = floods[["peak_time", "error_percent"]].merge(events, on="peak_time")
        yield Folded(f"Errors of the largest floods{at_words(lead)}", [*_errors(results, listed)])


def _story(results: Results, event: Any, as_flood: pd.DataFrame) -> str:
    if as_flood.empty:
        peak = results.target.amount(event.peak)
        return f"This rise, to {peak} in {part_words(event.part)}, was no flood."
    flood = next(as_flood.itertuples())
    hours = event.timing_error_hours
    name = flood_name(flood, results.target, results.clock)
    sentences = [f"In this flood ({name}), {_how_it_went(results, flood)}"]
    if abs(hours) > 0:
        when = f"{lead_words(abs(hours))} {'after' if hours > 0 else 'before'} the peak"
        sentences.append(
            f"The highest forecast, {results.target.amount(event.forecast_peak)}, was for {when}."
        )
    return " ".join([*sentences, *_cause_words(results, flood)])


def _flood_figure(results: Results, lead: float, event: Any) -> Figure:
    """The hydrograph and its hindcast, over each series' contribution where that is known."""
    contributions = results.select("flood_contributions", lead, peak_time=event.peak_time)
    margin = 5 * results.clock.step
    span = slice(event.start - margin, event.end + margin)
    if len(contributions):
        span = slice(contributions.valid_time.min(), contributions.valid_time.max())
    record = results.record.loc[span]
    hindcast = results.hindcast(lead).loc[span]
    with_gaps = hindcast.reindex(record.index)
    traces = [
        *drawing.band(hindcast.index, hindcast.q05, hindcast.q95),
        line(record.index, with_gaps.persistence, "Persistence", drawing.PERSISTENCE, dash="dot"),
        line(record.index, with_gaps.forecast, "Hindcast", drawing.FORECAST, width=2),
        line(record.index, record.observed, "Observed", drawing.OBSERVED, width=2),
    ]
    panels = [280, 220] if len(contributions) else [280]
    figure = drawing.river_figure(record.get("rain"), results.clock, results.target, traces, panels)
    row = 2 if "rain" in record else 1
    # A wide band runs off the top, or it would flatten the flood.
    low, high = pd.concat([record.observed, hindcast.forecast]).agg(["min", "max"])
    size = (high - low) or results.target.scale.span
    figure.update_yaxes(range=[low - size / 20, high + size / 3], row=row)
    if contributions.empty:
        return Figure(figure, "Times are valid times.")
    for name, rows in contributions.groupby("series", sort=False):
        figure.add_bar(
            x=drawing.wall_clock(rows.valid_time),
            y=rows.contribution.to_numpy("float32"),
            name=drawing.plain(results.series_label(name)),
            marker={"color": results.colour(name), "line_width": 0},
            yhoverformat=".3~r",
            legend="legend2",
            row=row + 1,
            col=1,
        )
    figure.update_yaxes(title=drawing.axis_title("contribution", results.target.unit), row=row + 1)
    below = {"orientation": "h", "x": 0, "y": -0.09, "yanchor": "top"}
    base = "about the last known value" if results.explains_change else "the model's usual output"
    return Figure(
        figure.update_layout(barmode="relative", bargap=0, legend2=below),
        f"Below: what each series added to the base, which is {base}. Times are valid times.",
    )


def _errors(results: Results, floods: pd.DataFrame) -> Iterator[Block]:
    rows = [
        {
            "Peak time": results.clock.label_words(flood.peak_time),
            "In": part_words(flood.part),
            "Peak": results.target.amount(flood.peak),
            "Forecast for that time": _error_words(flood),
            "Highest forecast (%)": _beside_persistence(flood, "peak_error_percent"),
            "Its timing (h)": _beside_persistence(flood, "timing_error_hours"),
            "Volume (%)": _beside_persistence(flood, "volume_error_percent"),
        }
        for _, flood in floods.head(_MOST_LISTED).iterrows()
    ]
    yield tabulate(rows, 2)
    missed = f", and {floods.missed.sum()} missed for want of data" if floods.missed.any() else ""
    yield Text(
        f"{count_words(len(floods), 'flood')} in all{missed}. Positive is too high, or late. "
        "Persistence's errors are in brackets: a forecast that only follows the river also "
        "reaches the peak's height, a lead too late.",
        "note",
    )


def _beside_persistence(flood: pd.Series, error: str) -> str:
    ours, theirs = (number_words(round(flood[key], 1)) for key in (error, f"persistence_{error}"))
    return "missed" if flood.missed else f"{ours} ({theirs})"
