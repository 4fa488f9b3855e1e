"""An explanation as plain text."""

from riverlens.clock import HOUR, duration_words
from riverlens.exports.terminal import aligned, flag_lines, heading_lines, join_paragraphs
from riverlens.issuing import Forecast, LeadForecast
from riverlens.issuing.explanation import Explanation
from riverlens.words import amount_words, number_words

_FEATURES_SHOWN = 8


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
    return join_paragraphs(heading_lines(forecast), *paragraphs, flag_lines(forecast))


def _sum_of_parts(forecast: Forecast, one: LeadForecast) -> list[str]:
    parts = sorted(one.contributions.items(), key=lambda part: -abs(part[1]))
    rows = [["base", forecast.target.number(one.base)]]
    rows += [[forecast.gauges[name].label, _signed(part)] for name, part in parts]
    return aligned([*rows, ["forecast", forecast.target.number(one.value)]], "<>")


def _signed(value: float) -> str:
    return "+" * (value > 0) + number_words(value)


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
