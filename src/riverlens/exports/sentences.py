"""What every format says of a forecast in words."""

import pandas as pd

from riverlens.clock import ZERO, duration_words
from riverlens.issuing.flags import FAR_TOO_LOW
from riverlens.issuing.forecast import Forecast, Notice, Span, ThresholdExceedance
from riverlens.quality.findings import UNCONFIRMED_RISE
from riverlens.words import capitalised

_MODELS = {
    "verified": "the model as fitted before its test period",
    "refitted": "the model as refitted on the whole record",
    "untested": "an untested model",
}


def model_words(forecast: Forecast) -> str:
    """Which model answered. How far it is verified is for the cautions to say."""
    return _MODELS[forecast.model]


def chance_words(chance: float) -> str:
    return "<1 %" if chance < 0.01 else ">99 %" if chance > 0.99 else f"{100 * chance:.0f} %"


def short_time(notice: Notice, label: pd.Timestamp) -> str:
    """Without the date, if that is the issue's."""
    is_today = not notice.clock.dated and label.date() == notice.issue_time.date()
    return f"{label:%H:%M}" if is_today else notice.clock.label_words(label)


def span_words(notice: Notice, span: Span) -> str:
    if span.after == notice.issue_time:
        return f"by {short_time(notice, span.by)}"
    return f"between {short_time(notice, span.after)} and {short_time(notice, span.by)}"


def within_words(forecast: Forecast) -> str:
    return f"within {duration_words(forecast.horizon)}" if forecast.horizon else "at that time"


def any_time_words(forecast: Forecast) -> str:
    return "at any time " * bool(forecast.horizon) + within_words(forecast)


def is_unconfirmed(forecast: Forecast) -> bool:
    """Whether a gauge shows a rise that nothing has borne out yet."""
    muted = any(UNCONFIRMED_RISE in one.doubt for one in forecast.warnings)
    return muted or any(UNCONFIRMED_RISE in one.why for one in forecast.inputs)


def headline(forecast: Forecast) -> str:
    """The highest level that is warned of, or that none is. Doubt is never left for later."""
    within, warned = within_words(forecast), [one for one in forecast.warnings if one.is_warned]
    doubt = "Unconfirmed rise. " * is_unconfirmed(forecast)
    if warned and (top := warned[-1]).is_above:
        return f"{doubt}Above the {top.name} level"
    if warned:
        likely = "likely" if top.chance > 0.5 and not doubt else "possible"
        return f"{doubt}{capitalised(top.name)} level {likely} {within}"
    if doubt:
        return "Unconfirmed rise: a flood, or a faulty gauge"
    if not forecast.is_target_sound and forecast.warnings:
        return "The river is not seen, so a flood cannot be ruled out"
    if not forecast.warnings:
        return f"Highest forecast {within}: {forecast.target.amount(forecast.peak.value)}"
    return f"No warning level is expected {within}"


def main_reason(forecast: Forecast) -> str:
    """The reason for the peak, which a later fall must not hide. With no rise, the last lead's."""
    leads = forecast.forecasts
    one = leads[-1] if forecast.peak.trend == "not rising" else max(leads, key=lambda f: f.value)
    return f"{duration_words(one.lead)} ahead: {one.reason}" if one.lead else one.reason


def level_words(forecast: Forecast, one: ThresholdExceedance) -> str:
    opening = f"{capitalised(one.name)} ({forecast.target.amount(one.level)}):"
    if one.is_above:
        last = forecast.forecasts[-1]
        still = f"{chance_words(last.exceedance[one.name])} chance that it still is"
        return f"{opening} the river is above it, with a {still} in {duration_words(last.lead)}."
    words = f"{opening} {chance_words(one.chance)} chance {any_time_words(forecast)}"
    if one.earliest and one.earliest != one.expected and forecast.horizon:
        words += f"; at the earliest {span_words(forecast, one.earliest)}"
    if one.expected and forecast.horizon:
        words += f"; expected {span_words(forecast, one.expected)}"
    return f"{words}. {one.doubt}".rstrip()


def peak_words(forecast: Forecast) -> list[str]:
    """A simulation has no peak."""
    if not forecast.horizon:
        return []
    peak, target = forecast.peak, forecast.target
    low, high = target.number(peak.quantiles[0.05]), target.amount(peak.quantiles[0.95])
    is_open = any(flag.startswith(FAR_TOO_LOW) for flag in forecast.forecasts[0].flags)
    opening = {
        "not rising": "No rise is expected."
        if forecast.status != "degraded" and peak.sees_rain and not is_open
        else "The gauges in use show no rise.",
        "rising": f"Still rising at {short_time(forecast, peak.time)}: the peak may come later.",
        "peaking": f"Peak of about {target.amount(peak.value)} {span_words(forecast, peak.span)}.",
    }[peak.trend] + f" {capitalised(FAR_TOO_LOW)}." * is_open
    return [f"{opening} Highest {any_time_words(forecast)}: {low} to {high} (90 % band)."]


def analogue_words(forecast: Forecast) -> list[str]:
    amount, sentences = forecast.target.amount, []
    for one in forecast.analogues:
        wait = one.peak_time - one.time
        when = f"{duration_words(abs(wait))} {'later' if wait > ZERO else 'earlier'}"
        sentences.append(
            f"{forecast.clock.label_words(one.time)}: from {amount(one.value)}, at most "
            f"{amount(one.highest_within_horizon)} {within_words(forecast)}. "
            f"That rise peaked at {amount(one.peak)}, {when if wait else 'just then'}."
        )
    return sentences


def flag_words(forecast: Forecast) -> list[str]:
    """Each flag once, with its leads unless it holds for all."""
    leads: dict[str, list[str]] = {}
    for one in forecast.forecasts:
        for flag in one.flags:
            leads.setdefault(flag, []).append(duration_words(one.lead))
    every = [duration_words(one.lead) for one in forecast.forecasts]

    def when(at: list[str]) -> str:
        is_unbroken = len(at) > 3 and every.index(at[-1]) - every.index(at[0]) < len(at)
        return f"from {at[0]} to {at[-1]}" if is_unbroken else f"at {', '.join(at)}"

    return [
        capitalised(flag) + ("." if len(at) == len(every) else f", {when(at)}.")
        for flag, at in leads.items()
    ]
