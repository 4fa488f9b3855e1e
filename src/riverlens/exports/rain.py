"""What the bulletin and the terminal say of rain, and how they stay short with many leads."""

from collections.abc import Sequence

from riverlens.clock import DAY, HOUR, duration_words
from riverlens.common.words import aligned, amount_words, capitalised
from riverlens.issuing.forecast import Forecast, LeadForecast
from riverlens.issuing.rainfall import RainNeeded

MOST_LEADS = 12
_EVERY_HOURS = (0.5, 1, 2, 3, 6, 12, 24, 48, 168)


def main_leads(forecast: Forecast) -> Sequence[LeadForecast]:
    """Of many: those at round hours, with the first, the highest and the last."""
    leads = forecast.forecasts
    if len(leads) <= MOST_LEADS:
        return leads
    every = next((n * HOUR for n in _EVERY_HOURS if 8 * n * HOUR >= forecast.horizon), 30 * DAY)
    kept = leads[0], max(leads, key=lambda one: one.value), leads[-1]
    return [one for one in leads if one in kept or not one.lead % every]


def rain_words(forecast: Forecast) -> list[str]:
    """The rain that has fallen, and that which is forecast."""
    rain, issued, step = forecast.rainfall, forecast.issue_time, forecast.clock.step
    recent, sentences = rain.fallen[-forecast.clock.steps_to_cover(DAY) :], []
    if recent.count():
        depth = "at least " * bool(recent.isna().any()) + _mm(recent.sum())
        sentences.append(f"Rain fallen: {depth} in the last {duration_words(len(recent) * step)}.")
    if len(rain.ahead):
        reach = duration_words(rain.ahead.index[-1] - issued)
        sentences.append(f"Rain forecast: {_mm(rain.ahead['mean'].sum())} in the next {reach}.")
    return sentences


def needed_rows(forecast: Forecast) -> list[list[str]]:
    """A heading, a row for each level that the river is below, and one of the forecast rain."""
    rain, above = forecast.rainfall, {one.name for one in forecast.warnings if one.is_above}
    hours = list(dict.fromkeys(one.hours for one in rain.needed))
    rows = [
        [capitalised(level.name), *(_needed(one) for one in rain.needed if one.name == level.name)]
        for level in reversed(forecast.warnings)
        if level.name not in above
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


def _needed(one: RainNeeded) -> str:
    return "out of reach" if one.mm is None else _mm(one.mm) if one.mm else "no more"


def _mm(depth: float) -> str:
    return amount_words(round(float(depth), 1 if depth < 10 else 0), "mm")
