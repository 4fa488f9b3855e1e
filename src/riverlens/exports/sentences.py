"""What every format says of a forecast in words."""

from collections.abc import Sequence
from itertools import chain
from typing import Literal

import pandas as pd

from riverlens.clock import ZERO, duration_words
from riverlens.common.words import capitalised
from riverlens.issuing.flags import FAR_TOO_LOW, LEARNED_FROM
from riverlens.issuing.forecast import Forecast, InputState, Notice, Span, ThresholdExceedance
from riverlens.quality.findings import UNCONFIRMED_RISE
from riverlens.verification.in_force import RISING_OVER, STEADY
from riverlens.verification.level_cautions import level_cautions
from riverlens.warning_state import Level

# A past rise that peaked below this share of the present one is no guide to it.
_SIMILAR = 0.5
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
    """With the day, unless that is the issue's or that of the time `beside` it."""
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
    return "at any time " * bool(forecast.horizon) + within_words(forecast)


def is_unconfirmed(forecast: Forecast) -> bool:
    """Whether a gauge shows a rise that nothing has borne out yet."""
    muted = any(UNCONFIRMED_RISE in one.doubt for one in forecast.warnings)
    return muted or any(UNCONFIRMED_RISE in one.why for one in forecast.inputs)


def may_be_too_low(forecast: Forecast) -> bool:
    return any(flag.startswith(FAR_TOO_LOW) for flag in forecast.forecasts[0].flags)


def why_held(forecast: Forecast, level: Level | None) -> Sequence[str]:
    """Why a level is advised that the forecast alone would no longer call for."""
    if level is None or any(w.is_warned and w.level >= level.height for w in forecast.warnings):
        return ()
    return forecast.unsettled or ["the danger has not been low for long enough"]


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
        return f"Highest forecast {within}: {forecast.target.height(forecast.peak.value)}"
    return f"No warning level is expected {within}"


def main_reason(forecast: Forecast) -> str:
    """The reason for the peak, which a later fall must not hide. With no rise, the last lead's."""
    leads = forecast.forecasts
    one = leads[-1] if forecast.peak.trend == "not rising" else max(leads, key=lambda f: f.value)
    return f"{duration_words(one.lead)} ahead: {one.reason}" if one.lead else one.reason


def level_words(forecast: Forecast, one: ThresholdExceedance) -> str:
    opening = f"{capitalised(one.name)} ({', '.join(forecast.target.amounts(one.level))}):"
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


def spill_words(forecast: Forecast) -> list[str]:
    """A sentence on the chance and time of spilling, if there is a spillway."""
    if not ((spill := forecast.spill) and (last := forecast.forecasts[-1].lake)):
        return []
    if not spill.is_above:
        return [level_words(forecast, spill)]
    still = f"{chance_words(last.spill_chance)} chance that it still is"
    return [f"The lake is spilling, with a {still} in {duration_words(forecast.horizon)}."]


def crest_words(forecast: Forecast) -> str:
    """How high and when, in one sentence."""
    peak, amount = forecast.peak, forecast.target.height(forecast.peak.value)
    if not forecast.horizon:
        return f"Simulated at {amount}."
    rating = forecast.target.rating
    guess = " The rating is extrapolated." * bool(rating and peak.value > rating.top)
    if peak.trend == "rising":
        return f"{amount} at {short_time(forecast, peak.time)}, and still rising.{guess}"
    if peak.trend == "peaking":
        return f"Peak of about {amount} {span_words(forecast, peak.span)}.{guess}"
    if trend_of(forecast) == "rising":
        return "Rising now, though the model shows no higher peak."
    is_sure = forecast.status != "degraded" and peak.sees_rain and not may_be_too_low(forecast)
    return "No rise is expected." if is_sure else "The gauges in use show no rise."


def peak_words(forecast: Forecast) -> list[str]:
    """A simulation has no peak."""
    if not forecast.horizon:
        return []
    too_low = f" {capitalised(FAR_TOO_LOW)}." * may_be_too_low(forecast)
    return [f"{crest_words(forecast)}{too_low} {band_words(forecast)}"]


def band_words(forecast: Forecast) -> str:
    band, target = forecast.peak.quantiles, forecast.target
    words = f"{target.number(band[0.05])} to {target.amount(band[0.95])}"
    if rating := target.rating:
        words += f", or {rating.number(band[0.05])} to {rating.amount(band[0.95])}"
    return f"Highest {any_time_words(forecast)}: {words} (90 % band)."


def own_reading(forecast: Forecast) -> InputState | None:
    """The target's newest reading."""
    own = next((one for one in forecast.inputs if one.series == forecast.target.name), None)
    return own if own and pd.notna(own.last_value) else None


def trend_of(forecast: Forecast) -> Literal["rising", "falling", "steady", "not seen"]:
    """That of the readings, by the rule that holds a warning up while the river is rising."""
    reading, scale = own_reading(forecast), forecast.target.scale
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
    if (own := own_reading(forecast)) is None:
        return "not measured"
    state = trend_of(forecast) if own.state == "ok" else f"and the gauge is {own.state}"
    state += " (an unverified estimate)" * forecast.target.is_estimated
    when = short_time(forecast, own.last_time)
    return f"{forecast.target.height(own.last_value)} at {when}, {state}"


def main_levels(forecast: Forecast) -> list[ThresholdExceedance]:
    """From the top down: the next level, the highest warned of, and the highest passed."""
    levels = forecast.warnings[::-1]
    warned = next((n for n, one in enumerate(levels) if one.is_warned), len(levels))
    passed = next((n for n, one in enumerate(levels) if one.is_above), None)
    return [one for n, one in enumerate(levels) if n in (warned - 1, warned, passed)]


def main_caution(forecast: Forecast) -> str:
    """The caution that matters most now. The verdict on the model never changes, so it is last."""
    flags = [flag for flag in flag_words(forecast) if flag not in forecast.overrides]

    def opening(words: str) -> list[str]:
        return [flag for flag in flags if flag.startswith(capitalised(words))]

    old = opening("the newest data") if forecast.is_current else []
    own = [f"{capitalised(one.why)}." for one in [own_reading(forecast)] if one and one.why]
    levels = level_cautions(forecast.levels, forecast.target)
    others = [flag for flag in flags if flag not in (*opening("a what-if"), *opening(LEARNED_FROM))]
    first = next(chain(old, own, levels, opening(FAR_TOO_LOW), others, forecast.cautions), "")
    is_unsaid = forecast.target.is_estimated and first not in forecast.cautions
    return "Unverified: no gauge. " * is_unsaid + first


def analogue_words(forecast: Forecast) -> list[str]:
    """The nearest past rises, unless they were far smaller than this one."""
    amount, sentences = forecast.target.amount, []
    floor = forecast.target.scale.floor
    least = floor + _SIMILAR * (max(forecast.peak.value, forecast.forecasts[0].persistence) - floor)
    for one in (one for one in forecast.analogues if not one.peak < least):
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
