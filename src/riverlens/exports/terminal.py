"""Forecasts and explanations as plain text for a terminal or a mail from cron."""

from collections.abc import Sequence

from riverlens.clock import HOUR, duration_words
from riverlens.issuing import Explanation, Forecast, LeadForecast
from riverlens.words import amount_words, capitalised, number_words

_FEATURES_SHOWN = 8


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """Rows in columns. `sides` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in rows]


def forecast_table(forecast: Forecast) -> str:
    number = forecast.target.number
    levels = [f"{name} ({number(level)})" for name, level in forecast.levels.items()]
    rows = [["Lead", "Valid", "Forecast", "90 % band", *levels]]
    rows += [
        [
            duration_words(one.lead),
            forecast.clock.label_words(one.valid_time),
            number(one.value),
            f"{number(one.quantiles[0.05])} to {number(one.quantiles[0.95])}",
            *map(_chance_words, one.exceedance.values()),
        ]
        for one in forecast.forecasts
    ]
    reasons = [[f"{duration_words(one.lead)}:", one.reason] for one in forecast.forecasts]
    table = aligned(rows, "><>>" + ">" * len(levels))
    return _paragraphs(_heading(forecast), table, aligned(reasons, "><"), _flags(forecast))


def explanation_text(explanation: Explanation) -> str:
    """For each lead, the way from the base to the forecast, and the features that did most."""
    forecast, features = explanation.forecast, explanation.features
    paragraphs = []
    for one in forecast.forecasts:
        own = features[features.lead_hours == one.lead / HOUR].head(_FEATURES_SHOWN)
        rows = [["Feature", "Value", "Contribution"]]
        rows += [
            [row.label, amount_words(row.value, row.unit), _signed(row.contribution)]
            for row in own.itertuples()
        ]
        valid = forecast.clock.label_words(one.valid_time)
        title = f"{duration_words(one.lead)} ahead, for {valid}. {one.reason}"
        paragraphs.append([title, *_indented(_sum_of_parts(forecast, one))])
        paragraphs.append(_indented(aligned(rows, "<>>")))
    return _paragraphs(_heading(forecast), *paragraphs, _flags(forecast))


def _sum_of_parts(forecast: Forecast, one: LeadForecast) -> list[str]:
    parts = sorted(one.contributions.items(), key=lambda part: -abs(part[1]))
    rows = [["base", forecast.target.number(one.base)]]
    rows += [[forecast.gauges[name].label, _signed(part)] for name, part in parts]
    return aligned([*rows, ["forecast", forecast.target.number(one.value)]], "<>")


def _heading(forecast: Forecast) -> list[str]:
    target, issued = forecast.target, forecast.issue_time
    title = f"{forecast.title}: {target.label}" + (f", in {target.unit}" if target.unit else "")
    when = f"Issued {forecast.clock.label_words(issued)} ({issued.tzname()})"
    last_known = forecast.forecasts[0].persistence
    return [
        title,
        f"{when} by the {forecast.model} model. Last known: {target.amount(last_known)}.",
    ]


def _flags(forecast: Forecast) -> list[str]:
    leads: dict[str, list[str]] = {}
    for one in forecast.forecasts:
        for flag in one.flags:
            leads.setdefault(flag, []).append(duration_words(one.lead))
    return [
        f"! {capitalised(flag)}"
        + ("." if len(at) == len(forecast.forecasts) else f", at {', '.join(at)}.")
        for flag, at in leads.items()
    ]


def _chance_words(chance: float) -> str:
    return "<1 %" if chance < 0.01 else ">99 %" if chance > 0.99 else f"{100 * chance:.0f} %"


def _signed(value: float) -> str:
    return "+" * (value > 0) + number_words(value)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _paragraphs(*paragraphs: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"
