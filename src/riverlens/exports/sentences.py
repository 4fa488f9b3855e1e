"""What every format says of a forecast in words."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Literal

import pandas as pd

from riverlens.clock import ZERO, duration_words
from riverlens.common.words import capitalised
from riverlens.issuing.flags import FAR_TOO_LOW, LEARNED_FROM
from riverlens.issuing.forecast import (
    Forecast,
    InputState,
    LeadForecast,
    Notice,
    Span,
    ThresholdExceedance,
)
from riverlens.quality.findings import UNCONFIRMED_RISE
from riverlens.verification.in_force import RISING_OVER, STEADY
from riverlens.verification.level_cautions import level_cautions
from riverlens.warning_state import Level

# A past rise that peaked below this share of the present one is no guide to it.
_SIMILAR = 0.5
# Only above this chance is a level called likely or expected.
LIKELY = 0.5
_MODELS = {
    "verified": "the model as fitted before its test period",
    "refitted": "the model as refitted on the whole record",
    "untested": "an untested model",
    "unverified": "an unverified model",
}


def model_words(forecast: Forecast) -> str:
    """Which model answered. How far it is verified is for the cautions to say."""
    return _MODELS[forecast.model]


def chance_words(chance: float) -> str:
    return "<1 %" if chance < 0.01 else ">99 %" if chance > 0.99 else f"{100 * chance:.0f} %"


def short_time(notice: Notice, label: pd.Timestamp, beside: pd.Timestamp | None = None) -> str:
    """A time with its day, unless that is the issue's or that of the time `beside` it."""
    if notice.clock.dated or abs((label - notice.issue_time).days) >= 6:
        return notice.clock.label_words(label)
    is_same_day = label.date() == (beside or notice.issue_time).date()
    return f"{label:%H:%M}" if is_same_day else f"{label:%a %H:%M}"


def span_words(notice: Notice, span: Span) -> str:
    if span.after == notice.issue_time:
        return f"by {short_time(notice, span.by)}"
    return f"between {short_time(notice, span.after)} and {short_time(notice, span.by, span.after)}"


def within_words(forecast: Forecast) -> str:
    return f"within {duration_words(forecast.horizon)}" if forecast.horizon else "at that time"


def any_time_words(forecast: Forecast) -> str:
    return f"at any time {within_words(forecast)}" if forecast.horizon else "at that time"


def top_warning(notice: Notice) -> ThresholdExceedance | None:
    """The outlook for the highest level that is warned of."""
    levels = notice.warnings if isinstance(notice, Forecast) else ()
    return next((level for level in reversed(levels) if level.is_warned), None)


def is_expected(level: ThresholdExceedance) -> bool:
    """Whether the forecast passes the level, and so do most traces. A few high ones lift it."""
    return level.expected is not None and level.chance > LIKELY


def crossing_words(notice: Notice, level: ThresholdExceedance) -> str:
    """When the level is expected to be passed, or else when it may be."""
    span = level.expected or level.earliest
    word = "expected" if is_expected(level) else "possible"
    return f"{word} {span_words(notice, span)}" if span else ""


def gauge_faults(forecasts: Iterable[Forecast]) -> list[str]:
    """Why gauges are in doubt. A site below one repeats its reason, which is given only once."""
    whys = dict.fromkeys(gauge.why for each in forecasts for gauge in each.inputs if gauge.why)
    return [why for why in whys if not any(why.endswith(f": {cause}") for cause in whys)]


def is_unconfirmed(forecast: Forecast) -> bool:
    """Whether a gauge shows a rise that nothing has borne out yet."""
    muted = any(UNCONFIRMED_RISE in level.doubt for level in forecast.warnings)
    return muted or any(UNCONFIRMED_RISE in gauge.why for gauge in forecast.inputs)


def may_be_too_low(forecast: Forecast) -> bool:
    return any(flag.startswith(FAR_TOO_LOW) for flag in forecast.forecasts[0].flags)


def why_held(forecast: Forecast, level: Level | None) -> Sequence[str]:
    """Why a level is advised that the forecast alone would no longer call for."""
    if level is None or any(w.is_warned and w.level >= level.height for w in forecast.warnings):
        return ()
    return forecast.unsettled or ["the danger has not been low for long enough"]


def headline(forecast: Forecast) -> str:
    """The highest level that is warned of, or that none is. Doubt is never left for later."""
    within = within_words(forecast)
    doubt = "Unconfirmed rise. " if is_unconfirmed(forecast) else ""
    if top := top_warning(forecast):
        if top.is_above:
            return f"{doubt}Above the {top.name} level"
        likely = "likely" if top.chance > LIKELY and not doubt else "possible"
        return f"{doubt}{capitalised(top.name)} level {likely} {within}"
    if doubt:
        return "Unconfirmed rise: a flood, or a faulty gauge"
    if not forecast.is_target_sound and forecast.warnings:
        return "The river is not seen, so a flood cannot be ruled out"
    if not forecast.warnings:
        return f"Highest forecast {within}: {forecast.target.height(forecast.peak.value)}"
    return f"No warning level is expected {within}"


def main_reason(forecast: Forecast) -> str:
    """The reason for the peak, which a later fall must not hide. With no rise, the last lead's."""
    leads = forecast.forecasts
    lead = leads[-1] if forecast.peak.trend == "not rising" else highest_lead(forecast)
    return f"{duration_words(lead.lead)} ahead: {lead.reason}" if lead.lead else lead.reason


def highest_lead(forecast: Forecast) -> LeadForecast:
    return max(forecast.forecasts, key=lambda lead: lead.value)


def level_words(forecast: Forecast, level: ThresholdExceedance) -> str:
    opening = f"{capitalised(level.name)} ({', '.join(forecast.target.amounts(level.level))}):"
    if level.is_above:
        still = _still_words(forecast, forecast.forecasts[-1].exceedance[level.name])
        return f"{opening} the river is above it, {still}"
    words = f"{opening} {chance_words(level.chance)} chance {any_time_words(forecast)}"
    expected = level.expected if is_expected(level) else None
    if forecast.horizon and level.earliest and level.earliest != expected:
        words += f"; possible {span_words(forecast, level.earliest)}"
    if forecast.horizon and expected:
        words += f"; expected {span_words(forecast, expected)}"
    return f"{words}. {level.doubt}".rstrip()


def _still_words(forecast: Forecast, chance: float) -> str:
    horizon = duration_words(forecast.horizon)
    return f"with a chance of {chance_words(chance)} that it still is in {horizon}."


def spill_words(forecast: Forecast) -> list[str]:
    """A sentence on the chance and time of spilling, if there is a spillway."""
    lake = forecast.forecasts[-1].lake
    if not (forecast.spill and lake):
        return []
    if forecast.spill.is_above:
        return [f"The lake is spilling, {_still_words(forecast, lake.spill_chance)}"]
    return [level_words(forecast, forecast.spill)]


def crest_words(forecast: Forecast) -> str:
    """How high and when, in one sentence."""
    peak = forecast.peak
    amount = forecast.target.height(peak.value)
    if not forecast.horizon:
        return f"Simulated at {amount}."
    rating = forecast.target.rating
    guess = " The rating is extrapolated." if rating and peak.value > rating.top else ""
    if peak.trend == "rising":
        return f"{amount} at {short_time(forecast, peak.time)}, and still rising.{guess}"
    if peak.trend == "peaking":
        return f"Peak of about {amount} {span_words(forecast, peak.span)}.{guess}"
    if trend_of(forecast) == "rising":
        return "Rising now, though the model shows no higher peak."
    is_sure = forecast.status != "degraded" and peak.sees_rain and not may_be_too_low(forecast)
    return "No rise is expected." if is_sure else "The gauges in use show no rise."


def peak_words(forecast: Forecast) -> list[str]:
    """The crest and its band, which a simulation does not have."""
    if not forecast.horizon:
        return []
    too_low = f" {capitalised(FAR_TOO_LOW)}." if may_be_too_low(forecast) else ""
    return [f"{crest_words(forecast)}{too_low} {band_words(forecast)}"]


def band_words(forecast: Forecast) -> str:
    band = forecast.peak.quantiles
    target = forecast.target
    words = f"{target.number(band[0.05])} to {target.amount(band[0.95])}"
    if rating := target.rating:
        words += f", or {rating.number(band[0.05])} to {rating.amount(band[0.95])}"
    return f"Highest {any_time_words(forecast)}: {words} (90 % band)."


def lead_band_words(forecast: Forecast, lead: LeadForecast) -> str:
    number = forecast.target.number
    return f"{number(lead.quantiles[0.05])} to {number(lead.quantiles[0.95])}"


def target_reading(forecast: Forecast) -> InputState | None:
    """The target's newest reading."""
    readings = (gauge for gauge in forecast.inputs if gauge.series == forecast.target.name)
    return next((gauge for gauge in readings if pd.notna(gauge.last_value)), None)


def trend_of(forecast: Forecast) -> Literal["rising", "falling", "steady", "not seen"]:
    """The readings' trend, by the rule that holds a warning up while the river is rising."""
    reading = target_reading(forecast)
    scale = forecast.target.scale
    recent = forecast.observed.dropna().iloc[-forecast.clock.steps_to_cover(RISING_OVER) - 1 :]
    if not reading or reading.state in ("overdue", "rejected") or len(recent) < 2:
        return "not seen"
    *before, now = recent
    least = STEADY * max(now - scale.floor, scale.span)
    if now - min(before) > least and now >= before[-1]:
        return "rising"
    return "falling" if max(before) - now > least else "steady"


def now_words(forecast: Forecast) -> str:
    """The river's last reading in use, with its time."""
    if (reading := target_reading(forecast)) is None:
        return "not measured"
    state = trend_of(forecast) if reading.state == "ok" else f"and the gauge is {reading.state}"
    if forecast.target.is_estimated:
        state += " (an unverified estimate)"
    when = short_time(forecast, reading.last_time)
    return f"{forecast.target.height(reading.last_value)} at {when}, {state}"


def main_levels(forecast: Forecast) -> list[ThresholdExceedance]:
    """From the top down: the next level, the highest warned of, and the highest passed."""
    levels = forecast.warnings[::-1]
    warned = next((n for n, level in enumerate(levels) if level.is_warned), len(levels))
    passed = next((n for n, level in enumerate(levels) if level.is_above), None)
    return [level for n, level in enumerate(levels) if n in (warned - 1, warned, passed)]


def main_caution(forecast: Forecast) -> str:
    """The caution that matters most now. The verdict on the model never changes, so it is last."""
    flags = [flag for flag in flag_words(forecast) if flag not in forecast.overrides]

    def opening(words: str) -> list[str]:
        return [flag for flag in flags if flag.startswith(capitalised(words))]

    old = opening("the newest data") if forecast.is_current else []
    reading = target_reading(forecast)
    fault = [f"{capitalised(reading.why)}."] if reading and reading.why else []
    levels = level_cautions(forecast.levels, forecast.target)
    others = [flag for flag in flags if flag not in (*opening("a what-if"), *opening(LEARNED_FROM))]
    first = next(chain(old, fault, levels, opening(FAR_TOO_LOW), others, forecast.cautions), "")
    is_unsaid = forecast.target.is_estimated and first not in forecast.cautions
    return f"Unverified: no gauge. {first}" if is_unsaid else first


def analogue_words(forecast: Forecast) -> list[str]:
    """The nearest past rises, unless they were far smaller than this one."""
    amount = forecast.target.amount
    floor = forecast.target.scale.floor
    least = floor + _SIMILAR * (max(forecast.peak.value, forecast.forecasts[0].persistence) - floor)
    sentences = []
    for rise in forecast.analogues:
        if rise.peak < least:
            continue
        wait = rise.peak_time - rise.time
        when = f"{duration_words(abs(wait))} {'later' if wait > ZERO else 'earlier'}"
        sentences.append(
            f"{forecast.clock.label_words(rise.time)}: from {amount(rise.value)}, at most "
            f"{amount(rise.highest_within_horizon)} {within_words(forecast)}. "
            f"That rise peaked at {amount(rise.peak)}, {when if wait else 'just then'}."
        )
    return sentences


def flag_words(forecast: Forecast) -> list[str]:
    """Each flag once, with its leads unless it holds for all."""
    leads: dict[str, list[str]] = {}
    for lead in forecast.forecasts:
        for flag in lead.flags:
            leads.setdefault(flag, []).append(duration_words(lead.lead))
    every = [duration_words(lead.lead) for lead in forecast.forecasts]

    def when(at: list[str]) -> str:
        is_unbroken = len(at) > 3 and every.index(at[-1]) - every.index(at[0]) < len(at)
        return f"from {at[0]} to {at[-1]}" if is_unbroken else f"at {', '.join(at)}"

    return [
        capitalised(flag) + ("." if len(at) == len(every) else f", {when(at)}.")
        for flag, at in leads.items()
    ]
