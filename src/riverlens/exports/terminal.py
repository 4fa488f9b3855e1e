"""A forecast as plain text for a terminal or a mail from cron."""

from collections.abc import Sequence

from riverlens.clock import duration_words
from riverlens.issuing import Forecast
from riverlens.words import capitalised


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
    return join_paragraphs(
        heading_lines(forecast), table, aligned(reasons, "><"), flag_lines(forecast)
    )


def heading_lines(forecast: Forecast) -> list[str]:
    target, issued = forecast.target, forecast.issue_time
    title = f"{forecast.title}: {target.label}" + (f", in {target.unit}" if target.unit else "")
    when = f"Issued {forecast.clock.label_words(issued)} ({issued.tzname()})"
    last_known = forecast.forecasts[0].persistence
    return [
        title,
        f"{when} by the {forecast.model} model. Last known: {target.amount(last_known)}.",
    ]


def flag_lines(forecast: Forecast) -> list[str]:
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


def join_paragraphs(*paragraphs: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"
