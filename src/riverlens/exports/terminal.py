"""A forecast as plain text for a terminal or a mail from cron."""

from riverlens.clock import duration_words
from riverlens.exports.sentences import (
    analogue_words,
    chance_words,
    flag_words,
    level_words,
    peak_words,
)
from riverlens.issuing.forecast import Forecast, NoForecast
from riverlens.words import aligned


def forecast_table(forecast: Forecast | NoForecast) -> str:
    if isinstance(forecast, NoForecast):
        return join_paragraphs([f"{forecast.title}: {forecast.target.label}", forecast.words])
    number = forecast.target.number
    levels = [f"{name} ({number(level)})" for name, level in forecast.levels.items()]
    rows = [["Lead", "Valid", "Forecast", "90 % band", *levels]]
    rows += [
        [
            duration_words(one.lead),
            forecast.clock.label_words(one.valid_time),
            number(one.value),
            f"{number(one.quantiles[0.05])} to {number(one.quantiles[0.95])}",
            *map(chance_words, one.exceedance.values()),
        ]
        for one in forecast.forecasts
    ]
    reasons = [[f"{duration_words(one.lead)}:", one.reason] for one in forecast.forecasts]
    table = aligned(rows, "><>>" + ">" * len(levels))
    outlook = [*(level_words(forecast, one) for one in forecast.warnings), *peak_words(forecast)]
    similar = [f"  {line}" for line in analogue_words(forecast)]
    return join_paragraphs(
        heading_lines(forecast),
        table,
        outlook,
        aligned(reasons, "><"),
        ["The most similar past floods:", *similar] if similar else [],
        flag_lines(forecast),
    )


def heading_lines(forecast: Forecast) -> list[str]:
    target, issued = forecast.target, forecast.issue_time
    title = f"{forecast.title}: {target.label}" + (f", in {target.unit}" if target.unit else "")
    when = f"Issued {forecast.clock.label_words(issued)} ({issued.tzname()})"
    last_known = forecast.forecasts[0].persistence
    return [
        f"WHAT IF, with {forecast.scenario.words}. {title}" if forecast.scenario else title,
        f"{when} by the {forecast.model} model. Last known: {target.amount(last_known)}.",
    ]


def flag_lines(forecast: Forecast) -> list[str]:
    return [f"! {flag}" for flag in flag_words(forecast)]


def join_paragraphs(*paragraphs: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"
