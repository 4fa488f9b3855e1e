"""The page of a replay: successive forecasts over what happened, and the hours that they gained."""

from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from riverlens.clock import HOUR, duration_words
from riverlens.common.words import capitalised, count_words, list_words
from riverlens.exports import sentences
from riverlens.issuing import Forecast, NoForecast
from riverlens.issuing.alerts import Alert
from riverlens.issuing.flags import LEARNED_FROM
from riverlens.issuing.replay import SiteReplay
from riverlens.numerics.sampling import leads_to_draw
from riverlens.records.timeline import runs
from riverlens.report import drawing
from riverlens.report.blocks import (
    AtStep,
    Block,
    Figure,
    Folded,
    Points,
    Section,
    Table,
    Text,
    tabulate,
)
from riverlens.report.drawing import FORECAST, wall_clock
from riverlens.report.page import Page
from riverlens.report.results import lead_words
from riverlens.scores import bias_words

_LEVEL = "#00598c"
_FAINT = "rgba(213,94,0,0.3)"
_WARNED = "rgba(230,159,0,0.13)"


def replay_findings(sites: Mapping[str, SiteReplay]) -> list[str]:
    return [
        f"{site.first.title}: {finding}" if len(sites) > 1 else finding
        for site in sites.values()
        for finding in (*_limits(site), *_findings(site))
    ]


def replay_page(title: str, sites: Mapping[str, SiteReplay]) -> Page:
    finest = max(sites.values(), key=lambda site: len(site.notices))
    times = finest.issue_times
    steps = [finest.clock.label_words(time) for time in times]
    sections = [
        Section(site.first.title if key else "Forecasts", list(_site(site, times)))
        for key, site in sites.items()
    ]
    if len(sites) > 1:
        sections.insert(0, Section("Hours gained", [_overview(sites)]))
    subtitle = (
        f"{count_words(len(times), 'issue time')} from {steps[0]} to {steps[-1]}, "
        f"each from what was known then. Times are in {finest.clock.timezone}."
    )
    # The page opens at the first warning.
    warned = (time for site in sites.values() for time in site.in_force.dropna().index)
    opening = int(times.searchsorted(min(warned, default=times[0])))
    return Page(f"Replay: {title}", subtitle, sections, steps=steps, chosen_step=opening)


def _overview(sites: Mapping[str, SiteReplay]) -> Block:
    ranked = []
    for site in sites.values():
        said = [(-1, limit) for limit in _limits(site)] + list(_crossings(site))
        ranked += [(rank, [site.first.title, words]) for rank, words in said]
    if not ranked:
        return Text("No warning level was passed or warned of.")
    return Table(["Site", "Worst first"], [row for _, row in sorted(ranked, key=itemgetter(0))], 2)


def _limits(site: SiteReplay) -> Iterator[str]:
    if site.first.target.is_estimated:
        yield "Unverified: no gauge. The river shown here is the model's own estimate."
    seen = sum(LEARNED_FROM in forecast.forecasts[0].flags for forecast in site.forecasts)
    if seen:
        yield (
            f"The model learned from {seen} of these {len(site.notices)} times, so the replay "
            "flatters it. For a fair one, set the test period to start before them."
        )
    if silent := len(site.notices) - len(site.forecasts):
        yield f"At {silent} of {len(site.notices)} times, no forecast could be issued."


def _findings(site: SiteReplay) -> Iterator[str]:
    yield from (words for _, words in sorted(_crossings(site), key=itemgetter(0)))
    yield from _peak_words(site)
    if doubted := sum(forecast.status != "ok" for forecast in site.forecasts):
        yield f"At {doubted} of {len(site.notices)} times, an input was overdue or in doubt."


def _crossings(site: SiteReplay) -> Iterator[tuple[int, str]]:
    """A sentence on each crossing and false alarm, after a rank by which the worst come first."""
    last = site.notices[-1]
    when = site.clock.label_words

    def named(name: str) -> str:
        return f"{name} level ({', '.join(last.target.amounts(last.levels[name]))})"

    for row in site.crossings.itertuples():
        passed = f"The {named(row.level)} was passed at {when(row.time)}"
        if row.outcome == "miss":
            yield 0, f"{passed} with no warning."
        elif row.outcome == "false alarm":
            warning = f"The warning of the {named(row.level)} at {when(row.time)}"
            yield 1, f"{warning} was false: the river reached {last.target.height(row.peak)}."
        else:
            gained = ("at least " if row.is_from_start else "") + lead_words(row.hours_gained)
            start = when(row.time - row.hours_gained * HOUR)
            yield 2, f"{passed}, with {gained} of warning, from {start}."
    # The figure also shows crossings after the last issue time, which are neither hit nor miss.
    river = site.river.ffill().loc[last.issue_time : _last_valid(site)]
    for name, level in last.levels.items():
        above = river > level
        if above.any() and not above.iloc[:2].any():
            unbroken = (site.in_force >= level)[::-1].cummin()
            warning = "It had not been warned of by then."
            if unbroken.any():
                warning = f"It had been warned of since {when(unbroken.index[unbroken].min())}."
            passed = f"The {named(name)} was passed at {when(above.idxmax())}"
            yield 3, f"{passed}, after the last forecast. {warning}"


def _peak_words(site: SiteReplay) -> Iterator[str]:
    river = site.river.loc[site.first.issue_time : _last_valid(site)].dropna()
    if river.empty:
        yield "The river was not measured in this span."
        return
    target = site.notices[-1].target
    time = river.idxmax()
    peak = river[time]
    height = peak - target.scale.floor
    errors = {
        lead.lead / HOUR: 100 * (lead.value - peak) / height
        for forecast in site.forecasts
        for lead in forecast.forecasts
        if lead.valid_time == time and height > 0
    }
    highest = f"The river was highest at {site.clock.label_words(time)}, at {target.height(peak)}."
    if time in (site.first.issue_time, _last_valid(site)):
        highest += " That is an end of the span, and may not be the peak."
    elif time + site.clock.step not in river.index:
        highest += " Its readings break off there, so the peak may be higher."
    if errors:
        said = [
            bias_words(errors[lead]) + (f" {lead_words(lead)} ahead" if lead else "")
            for lead in reversed(leads_to_draw(errors))
        ]
        highest += f" The forecast for that time was {list_words(said)}."
    yield highest


def _last_valid(site: SiteReplay) -> pd.Timestamp:
    return site.notices[-1].issue_time + max(site.leads, default=0 * HOUR)


def _site(site: SiteReplay, times: pd.DatetimeIndex) -> Iterator[Block]:
    yield from (Text(limit, "alert") for limit in _limits(site))
    yield Points(list(_findings(site)))
    # A site with longer steps keeps its last forecast until the next.
    places = (site.issue_times.searchsorted(times, side="right") - 1).clip(min=0)
    if site.forecasts:
        caption = (
            "Thin lines: every forecast. Thick, in its 90 % band: the one that the slider has "
            "chosen. Shaded, up to the last forecast: a warning stood. Darker is a higher level."
        )
        yield Figure(_figure(site, places), caption)
    for step, place in enumerate(places):
        yield AtStep(step, list(_issue(site, site.notices[place], site.alerts[place])))
    if changes := list(_changes(site)):
        yield Folded("Messages and gauges, change by change", [Table(["Time", "What"], changes, 2)])
    if site.forecasts:
        yield Text(f"Cautions: {' '.join(site.forecasts[0].cautions)}", "note")


def _message_words(alert: Alert) -> str:
    """The warning in force, with CAP's type of message."""
    if alert.level:
        return f"{alert.type}: warning of the {alert.level} level"
    return "Cancel: all clear" if alert.type == "Cancel" else "No warning"


def _issue(site: SiteReplay, notice: Forecast | NoForecast, alert: Alert) -> Iterator[Block]:
    message = f"{site.clock.label_words(notice.issue_time)}. {_message_words(alert)}."
    if isinstance(notice, NoForecast):
        yield Text(f"{message} {notice.words}", "alert")
        return
    outlook = f"{sentences.headline(notice)}. {sentences.crest_words(notice)}"
    yield Text(f"{message} {outlook}", "alert" if alert.level else "verdict")
    levels = [sentences.level_words(notice, level) for level in notice.warnings]
    yield Points([*levels, sentences.main_reason(notice)])
    number = notice.target.number
    rows = []
    for lead in notice.forecasts:
        seen = site.river.get(lead.valid_time, np.nan)
        cells = {
            "Forecast": number(lead.value),
            "90 % band": sentences.lead_band_words(notice, lead),
            "Observed": "" if np.isnan(seen) else number(seen),
        }
        named = {drawing.with_unit(name, notice.unit): cell for name, cell in cells.items()}
        rows.append({"Lead": duration_words(lead.lead)} | named)
    yield tabulate(rows)
    if flags := sentences.flag_words(notice):
        yield Folded(sentences.main_caution(notice), [Points(flags)])


def _changes(site: SiteReplay) -> Iterator[list[str]]:
    """The time and words of each change in the warning, or in the state of a gauge."""
    level = None
    had_forecast = True
    states: dict[str, str] = {}
    for notice, alert in zip(site.notices, site.alerts, strict=True):
        said = [] if alert.level == level else [_message_words(alert)]
        if isinstance(notice, Forecast):
            for gauge in notice.inputs:
                if gauge.state != states.get(gauge.series, "ok"):
                    said.append(gauge.why or f"{notice.gauges[gauge.series].label} is sound again")
                states[gauge.series] = gauge.state
        elif had_forecast:
            said.append(notice.words)
        level = alert.level
        had_forecast = alert.has_forecast
        yield from ([site.clock.label_words(notice.issue_time), capitalised(s)] for s in said)


def _path(notice: Forecast | NoForecast, level: float | None = None) -> list[list[Any]]:
    """The x and y of a forecast or of one of its quantiles, from the last reading on."""
    if isinstance(notice, NoForecast):
        return [[], []]
    leads = notice.forecasts
    points = [(at.valid_time, at.quantiles[level] if level else at.value) for at in leads]
    if notice.horizon and notice.is_target_sound:
        points.insert(0, (notice.issue_time, leads[0].persistence))
    times, values = zip(*points, strict=True)
    return [wall_clock(times).tolist(), [float(f"{v:.7g}") for v in values]]


def _figure(site: SiteReplay, places: np.ndarray) -> go.Figure:
    start = site.first.issue_time - max(max(site.leads) / 2, 3 * site.clock.step)
    end = _last_valid(site)
    river = site.river.loc[start:end]
    # The page's script puts these into the last three traces as the slider moves.
    paths = [[_path(notice, level) for level in (0.05, 0.95, None)] for notice in site.notices]
    x, y = ([v for *_, value in paths for v in (*value[axis], None)] for axis in (0, 1))
    low, high = pd.Series([*river, *y], dtype=float).agg(["min", "max"])
    # The axis holds still while the slider moves, so a wide band may run off its top.
    margin = (high - low) or 1.0
    figure = drawing.new_figure(
        400,
        y=drawing.target_title(site.first.target),
        xaxis={"type": "date", "range": wall_clock([start, end])},
        yaxis_range=[low - margin / 20, high + margin / 4],
        shapes=list(_shapes(site)),
        meta={"steps": [paths[place] for place in places]},
    )
    mode = "lines" if max(site.leads) else "markers"
    faint = {"line_color": _FAINT, "line_width": 1, "marker_color": _FAINT, "hoverinfo": "skip"}
    edge = {"mode": mode, "line_width": 0, "name": "90 % band", "showlegend": False}
    chosen = {"line_color": FORECAST, "line_width": 3, "mode": "lines+markers"}
    return figure.add_traces(
        [
            faint | {"x": x, "y": y, "mode": mode, "name": "Every forecast"},
            drawing.line(river.index, river, "Observed", drawing.OBSERVED, width=2.4),
            edge,
            edge | {"fill": "tonexty", "fillcolor": drawing.BAND},
            chosen | {"name": "The chosen forecast", "yhoverformat": ".4~r"},
        ]
    )


def _shapes(site: SiteReplay) -> Iterator[dict[str, Any]]:
    """Each level's line, and a shade over each span in which it was warned of."""
    times = wall_clock([*site.issue_times, site.issue_times[-1] + site.clock.step])
    box = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "layer": "below", "line_width": 0}
    label = {"textposition": "start", "xanchor": "left", "yanchor": "bottom", "font_color": _LEVEL}
    for name, level in site.first.levels.items():
        dashes = drawing.level_line(level, drawing.DASHED | {"color": _LEVEL})
        yield dashes | {"label": label | {"text": drawing.plain(name)}}
        for start, end in zip(*runs(site.in_force.to_numpy() >= level), strict=True):
            yield box | {"x0": times[start], "x1": times[end], "fillcolor": _WARNED}
