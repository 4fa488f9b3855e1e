"""The page of a replay: successive forecasts over what happened, and the hours that they gained."""

from collections.abc import Iterator, Mapping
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
from riverlens.report.blocks import AtStep, Block, Figure, Folded, Points, Section, Table, Text
from riverlens.report.drawing import FORECAST, line, plain, wall_clock
from riverlens.report.page import Page
from riverlens.report.results import lead_words
from riverlens.scores import bias_words

_LEVEL, _FAINT, _WARNED = "#00598c", "rgba(213,94,0,0.3)", "rgba(230,159,0,0.13)"
_WORST_FIRST = {"miss": 0, "false alarm": 1, "hit": 2}


def replay_findings(sites: Mapping[str, SiteReplay]) -> list[str]:
    return [
        f"{one.notices[0].title}: " * (len(sites) > 1) + finding
        for one in sites.values()
        for finding in (*_limits(one), *_findings(one))
    ]


def replay_page(title: str, sites: Mapping[str, SiteReplay]) -> Page:
    leader = max(sites.values(), key=lambda one: len(one.notices))
    times, words = [notice.issue_time for notice in leader.notices], leader.clock.label_words
    sections = [
        Section(one.notices[0].title if site else "Forecasts", list(_site(one, times)))
        for site, one in sites.items()
    ]
    if len(sites) > 1:
        sections.insert(0, Section("Hours gained", list(_overview(sites))))
    subtitle = (
        f"{count_words(len(times), 'issue time')} from {words(times[0])} to {words(times[-1])}, "
        f"each from what was known then. Times are in {leader.clock.timezone}."
    )
    # The page opens at the first warning.
    warned = [
        a.level and n.issue_time
        for s in sites.values()
        for n, a in zip(s.notices, s.alerts, strict=True)
    ]
    opening = pd.DatetimeIndex(times).searchsorted(min(filter(None, warned), default=times[0]))
    return Page(
        f"Replay: {title}", subtitle, sections, steps=[*map(words, times)], chosen_step=int(opening)
    )


def _overview(sites: Mapping[str, SiteReplay]) -> Iterator[Block]:
    rows = [
        (_WORST_FIRST[row.outcome], [one.notices[0].title, _crossing_words(one, row)])
        for one in sites.values()
        for row in one.crossings.itertuples()
    ]
    rows += [
        (-1, [one.notices[0].title, limit]) for one in sites.values() for limit in _limits(one)
    ]
    rows += [
        (len(_WORST_FIRST), [one.notices[0].title, words])
        for one in sites.values()
        for words in _later_crossings(one)
    ]
    if not rows:
        yield Text("No warning level was passed or warned of.")
        return
    yield Table(["Site", "Worst first"], [row for _, row in sorted(rows, key=lambda r: r[0])], 2)


def _limits(one: SiteReplay) -> Iterator[str]:
    if one.notices[0].target.is_estimated:
        yield "Unverified: no gauge. The river shown here is the model's own estimate."
    seen = sum(LEARNED_FROM in forecast.forecasts[0].flags for forecast in one.forecasts)
    if seen:
        yield (
            f"The model learned from {seen} of these {len(one.notices)} times, so the replay "
            "flatters it. For a fair one, set the test period to start before them."
        )
    if silent := len(one.notices) - len(one.forecasts):
        yield f"At {silent} of {len(one.notices)} times, no forecast could be issued."


def _findings(one: SiteReplay) -> Iterator[str]:
    rows = sorted(one.crossings.itertuples(), key=lambda row: _WORST_FIRST[row.outcome])
    yield from (_crossing_words(one, row) for row in rows)
    yield from _later_crossings(one)
    yield from _peak_words(one)
    if doubted := sum(forecast.status != "ok" for forecast in one.forecasts):
        yield f"At {doubted} of {len(one.notices)} times, an input was overdue or in doubt."


def _crossing_words(one: SiteReplay, row: Any) -> str:
    target, when = one.notices[0].target, one.clock.label_words(row.time)
    level = f"{row.level} level ({', '.join(target.amounts(row.threshold))})"
    if row.outcome == "false alarm":
        return (
            f"The warning of the {level} at {when} was false: "
            f"the river reached {target.height(row.peak)}."
        )
    if row.outcome == "miss":
        return f"The {level} was passed at {when} with no warning."
    gained = "at least " * bool(row.is_from_start) + lead_words(row.hours_gained)
    first = one.clock.label_words(row.time - row.hours_gained * HOUR)
    return f"The {level} was passed at {when}, with {gained} of warning, from {first}."


def _later_crossings(one: SiteReplay) -> Iterator[str]:
    """Those that the figure shows after the last issue time, and that are neither hit nor miss."""
    last, words = one.notices[-1], one.clock.label_words
    river = one.river.ffill().loc[last.issue_time : _last_valid(one)]
    heights = [last.levels.get(alert.level or "", -np.inf) for alert in one.alerts]
    for name, level in last.levels.items():
        above = river > level
        if above.any() and not above.iloc[:2].any():
            start = max((n + 1 for n, height in enumerate(heights) if height < level), default=0)
            warning = (
                f"It had been warned of since {words(one.notices[start].issue_time)}."
                if start < len(heights)
                else "It had not been warned of by then."
            )
            both = ", ".join(last.target.amounts(level))
            passed = f"({both}) was passed at {words(above.idxmax())}"
            yield f"The {name} level {passed}, after the last forecast. {warning}"


def _peak_words(one: SiteReplay) -> Iterator[str]:
    river = one.river.loc[one.notices[0].issue_time : _last_valid(one)].dropna()
    if river.empty:
        yield "The river was not measured in this span."
        return
    target, time, peak = one.notices[-1].target, river.idxmax(), river.max()
    height = peak - target.scale.floor
    errors = {
        lead.lead / HOUR: 100 * (lead.value - peak) / height
        for forecast in one.forecasts
        for lead in forecast.forecasts
        if lead.valid_time == time and height > 0
    }
    said = [
        bias_words(errors[lead]) + f" {lead_words(lead)} ahead" * bool(lead)
        for lead in (leads_to_draw(errors)[::-1] if errors else ())
    ]
    highest = f"The river was highest at {one.clock.label_words(time)}, at {target.height(peak)}."
    if time in (one.notices[0].issue_time, _last_valid(one)):
        highest += " That is an end of the span, and may not be the peak."
    elif time + one.clock.step not in river.index:
        highest += " Its readings break off there, so the peak may be higher."
    yield highest + f" The forecast for that time was {list_words(said)}." * bool(said)


def _last_valid(one: SiteReplay) -> pd.Timestamp:
    return one.notices[-1].issue_time + max(one.leads, default=0 * HOUR)


def _site(one: SiteReplay, times: list[pd.Timestamp]) -> Iterator[Block]:
    yield from (Text(limit, "alert") for limit in _limits(one))
    yield Points(list(_findings(one)))
    # A site with longer steps keeps its last forecast until the next.
    own = pd.DatetimeIndex([notice.issue_time for notice in one.notices])
    places = (own.searchsorted(times, side="right") - 1).clip(min=0)
    if one.forecasts:
        caption = (
            "Thin lines: every forecast. Thick, in its 90 % band: the one that the slider has "
            "chosen. Shaded: a warning stood, and darker for a higher level."
        )
        yield Figure(_figure(one, places), caption)
    for step, place in enumerate(places):
        yield AtStep(step, list(_issue(one, one.notices[place], one.alerts[place])))
    if changes := list(_changes(one)):
        yield Folded("Messages and gauges, change by change", [Table(["Time", "What"], changes, 2)])
    if one.forecasts:
        yield Text(f"Cautions: {' '.join(one.forecasts[0].cautions)}", "note")


def _message_words(alert: Alert) -> str:
    if alert.type == "Cancel":
        return "Cancel: all clear"
    return f"{alert.type}: " + (
        f"warning of the {alert.level} level" if alert.level else "no warning"
    )


def _issue(one: SiteReplay, notice: Forecast | NoForecast, alert: Alert) -> Iterator[Block]:
    message = f"Message at {one.clock.label_words(notice.issue_time)}. {_message_words(alert)}."
    if isinstance(notice, NoForecast):
        yield Text(f"{message} {notice.words}", "alert")
        return
    yield Text(f"{message} {sentences.headline(notice)}.", "alert" if alert.level else "verdict")
    levels = [sentences.level_words(notice, level) for level in notice.warnings]
    yield Points([*levels, sentences.main_reason(notice), *sentences.flag_words(notice)])
    number, unit = notice.target.number, f" ({notice.unit})" * bool(notice.unit)
    rows = [
        [
            duration_words(lead.lead),
            number(lead.value),
            f"{number(lead.quantiles[0.05])} to {number(lead.quantiles[0.95])}",
            "" if np.isnan(seen := one.river.get(lead.valid_time, np.nan)) else number(seen),
        ]
        for lead in notice.forecasts
    ]
    yield Table(["Lead", *(name + unit for name in ("Forecast", "90 % band", "Observed"))], rows)


def _changes(one: SiteReplay) -> Iterator[list[str]]:
    level, states, had_forecast = None, dict[str, str](), True
    for notice, alert in zip(one.notices, one.alerts, strict=True):
        said = [_message_words(alert)] * (alert.level != level)
        if isinstance(notice, NoForecast):
            said += [notice.words] * had_forecast
        for gauge in notice.inputs if isinstance(notice, Forecast) else ():
            if gauge.state != states.get(gauge.series, "ok"):
                said.append(gauge.why or f"{notice.gauges[gauge.series].label} is sound again")
            states[gauge.series] = gauge.state
        level, had_forecast = alert.level, alert.has_forecast
        yield from ([one.clock.label_words(notice.issue_time), capitalised(s)] for s in said)


def _path(notice: Forecast | NoForecast, level: float | None = None) -> list[list[Any]]:
    """The x and y of a forecast or of one of its quantiles, from the last reading on."""
    if isinstance(notice, NoForecast):
        return [[], []]
    leads = notice.forecasts
    points = [(one.valid_time, one.quantiles[level] if level else one.value) for one in leads]
    if notice.horizon and notice.is_target_sound:
        points.insert(0, (notice.issue_time, leads[0].persistence))
    times, values = zip(*points, strict=True)
    return [wall_clock(pd.DatetimeIndex(times)).tolist(), [float(f"{v:.7g}") for v in values]]


def _figure(one: SiteReplay, places: np.ndarray) -> go.Figure:
    first = one.notices[0]
    before = max(max(one.leads) / 2, 3 * one.clock.step)
    river = one.river.loc[first.issue_time - before : _last_valid(one)]
    paths = [[_path(notice, level) for level in (0.05, 0.95, None)] for notice in one.notices]
    x, y = ([v for path in paths for v in (*path[2][axis], None)] for axis in (0, 1))
    heights = np.array([*river, *y], float)
    low, high = np.nanmin(heights), np.nanmax(heights)
    # The axis holds still while the slider moves, so a wide band may run off its top.
    margin = (high - low) or 1.0
    figure = drawing.new_figure(
        400,
        xaxis={
            "type": "date",
            "range": wall_clock(pd.DatetimeIndex([first.issue_time - before, _last_valid(one)])),
        },
        yaxis={
            "title": drawing.target_title(first.target),
            "range": [low - margin / 20, high + margin / 4],
        },
        shapes=[*_levels(first.levels), *_warned_spans(one)],
        meta={"steps": [paths[place] for place in places]},
    )
    style = {"mode": "lines" if max(one.leads) else "markers", "type": "scatter"}
    edge = style | {
        "line": {"width": 0},
        "name": "90 % band",
        "showlegend": False,
        "x": [],
        "y": [],
    }
    faint = {"line": {"color": _FAINT, "width": 1}, "marker": {"color": _FAINT}}
    chosen = {"line": {"color": FORECAST, "width": 3}, "mode": "lines+markers", "x": [], "y": []}
    return figure.add_traces(
        [
            style | faint | {"x": x, "y": y, "name": "Every forecast", "hoverinfo": "skip"},
            line(river.index, river, "Observed", drawing.OBSERVED, width=2.4),
            edge,
            edge | {"fill": "tonexty", "fillcolor": drawing.BAND},
            style | chosen | {"name": "The chosen forecast", "yhoverformat": ".4~r"},
        ]
    )


def _levels(levels: Mapping[str, float]) -> Iterator[dict[str, Any]]:
    for name, level in levels.items():
        label = {"text": plain(name), "textposition": "start", "font": {"color": _LEVEL}}
        yield {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": level, "y1": level} | {
            "line": {"color": _LEVEL, "width": 1, "dash": "dash"},
            "label": label | {"xanchor": "left", "yanchor": "bottom"},
        }


def _warned_spans(one: SiteReplay) -> Iterator[dict[str, Any]]:
    levels, issued = one.notices[0].levels, [notice.issue_time for notice in one.notices]
    times = wall_clock(pd.DatetimeIndex([*issued, issued[-1] + one.clock.step]))
    standing = np.array([levels.get(alert.level or "", -np.inf) for alert in one.alerts])
    box = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "layer": "below", "line_width": 0}
    for level in levels.values():
        for start, end in zip(*runs(standing >= level), strict=True):
            yield box | {"x0": times[start], "x1": times[end], "fillcolor": _WARNED}
