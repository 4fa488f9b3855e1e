"""What the bulletin and the terminal say of rain, and how they stay short with many leads."""

from collections.abc import Sequence

from riverlens.clock import DAY, HOUR, duration_words
from riverlens.common.words import aligned, amount_words, capitalised
from riverlens.exports.sentences import highest_lead
from riverlens.issuing.forecast import Forecast, LeadForecast
from riverlens.issuing.rainfall import RainNeeded

MOST_LEADS = 12
_EVERY_HOURS = (0.5, 1, 2, 3, 6, 12, 24, 48, 168)


def main_leads(forecast: Forecast) -> Sequence[LeadForecast]:
    """The leads to show. Of many, those at round hours, and the first, highest and last."""
    leads = forecast.forecasts
    if len(leads) <= MOST_LEADS:
        return leads
    every = next((n * HOUR for n in _EVERY_HOURS if 8 * n * HOUR >= forecast.horizon), 30 * DAY)
    kept = leads[0], highest_lead(forecast), leads[-1]
    return [at for at in leads if at in kept or not at.lead % every]


def rain_words(forecast: Forecast) -> list[str]:
    """The rain that has fallen, and that which is forecast."""
    rain = forecast.rainfall
    recent = rain.fallen[-forecast.clock.steps_to_cover(DAY) :]
    sentences = []
    if recent.count():
        depth = ("at least " if recent.hasnans else "") + _mm(recent.sum())
        span = duration_words(len(recent) * forecast.clock.step)
        sentences.append(f"Rain fallen: {depth} in the last {span}.")
    if len(rain.ahead):
        reach = duration_words(rain.ahead.index[-1] - forecast.issue_time)
        sentences.append(f"Rain forecast: {_mm(rain.ahead['mean'].sum())} in the next {reach}.")
    return sentences


def needed_rows(forecast: Forecast) -> list[list[str]]:
    """A heading, a row for each level that the river is below, and one of the forecast rain."""
    rain = forecast.rainfall
    hours = list(dict.fromkeys(need.hours for need in rain.needed))
    rows = [
        [
            capitalised(level.name),
            *(_needed(need) for need in rain.needed if need.name == level.name),
        ]
        for level in reversed(forecast.warnings)
        if not level.is_above
    ]
    if not (rows and hours) or forecast.scenario:
        return []
    if len(rain.ahead):
        rows.append(
            ["Rain forecast", *(_mm(rain.forecast_within(forecast.issue_time, n)) for n in hours)]
        )
    return [["Rain needed", *(f"in {duration_words(n * HOUR)}" for n in hours)], *rows]


def needed_key(forecast: Forecast) -> str:
    within = duration_words(forecast.horizon)
    return f"Steady rain that would take the forecast to the level within {within}."


def rain_lines(forecast: Forecast) -> list[str]:
    rows = needed_rows(forecast)
    table = [*aligned(rows, "<" + ">" * (len(rows[0]) - 1)), needed_key(forecast)] if rows else []
    return [*filter(None, [" ".join(rain_words(forecast))]), *table]


def _needed(need: RainNeeded) -> str:
    return "out of reach" if need.mm is None else _mm(need.mm) if need.mm else "no more"


def _mm(depth: float) -> str:
    return amount_words(round(float(depth), 1 if depth < 10 else 0), "mm")
