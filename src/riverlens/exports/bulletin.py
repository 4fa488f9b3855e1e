"""A forecast as one small page that reads on a phone, with no script and no network."""

from importlib.resources import files

import pandas as pd

from riverlens.clock import HOUR, duration_words
from riverlens.exports import fan_chart, rain, sentences
from riverlens.issuing.forecast import Forecast, InputState, NoForecast
from riverlens.issuing.freshness import age_words, is_stale
from riverlens.words import capitalised


def bulletin_html(notice: Forecast | NoForecast) -> str:
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "capitalised": capitalised,
        "chance": sentences.chance_words,
        "duration": duration_words,
        "number": notice.target.number,
    }
    template = files(__package__).joinpath("bulletin.html").read_text(encoding="utf-8")
    issued = f"{notice.clock.label_words(notice.issue_time)} ({notice.issue_time.tzname()})"
    content = _content(notice) if isinstance(notice, Forecast) else {"chart": None}
    return environment.from_string(template).render(notice=notice, issued=issued, **content) + "\n"


def _content(forecast: Forecast) -> dict[str, object]:
    warned = any(one.is_warned for one in forecast.warnings)
    # Green would promise more than an old forecast, or one from failing gauges, can.
    is_fresh = forecast.is_current and not is_stale(forecast.age, forecast.duty, forecast.clock)
    is_sure = forecast.warnings and is_fresh and forecast.status == "ok"
    return {
        "chart": fan_chart.fan_chart(forecast),
        "frame": fan_chart,
        "say": sentences,
        "rain": rain,
        "now": _now_words(forecast),
        "unit": f" ({forecast.unit})" * bool(forecast.unit),
        "tone": "plain"
        if forecast.scenario
        else "warned"
        if warned
        else "calm"
        if is_sure
        else "plain",
        "inputs": [
            (state.state != "ok", *_input_words(forecast, state)) for state in forecast.inputs
        ],
    }


def _now_words(forecast: Forecast) -> str:
    """The river's last reading in use, with its time."""
    own = next((one for one in forecast.inputs if one.series == forecast.target.name), None)
    if own is None or pd.isna(own.last_time):
        return "Not measured"
    when = sentences.short_time(forecast, own.last_time)
    doubt = f" (the gauge is {own.state})" * (own.state != "ok")
    return f"{forecast.target.amount(own.last_value)}, read at {when}{doubt}"


def _input_words(forecast: Forecast, state: InputState) -> tuple[str, str, str]:
    gauge = forecast.gauges[state.series]
    reading = "" if pd.isna(state.last_value) else gauge.amount(state.last_value)
    if state.state in ("suspect", "rejected"):
        return gauge.label, reading, state.state
    if pd.isna(state.last_time):
        return gauge.label, reading, "never read"
    return gauge.label, reading, age_words(state.age_hours * HOUR) if state.age_hours else "current"
