"""A warning in words for the public: what, where, how high, when, and what to do."""

import hashlib
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Any, Literal, NamedTuple

import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.common.files import read_text
from riverlens.common.words import capitalised, printable, shortened
from riverlens.errors import InputError
from riverlens.exports.sentences import (
    LIKELY,
    is_expected,
    is_unconfirmed,
    may_be_too_low,
    target_reading,
    top_warning,
    trend_of,
)
from riverlens.issuing.alerts import cap_time
from riverlens.issuing.forecast import Forecast, NoForecast, ThresholdExceedance
from riverlens.warning_state import Level

MOST_WORDS = 60
SMS_LENGTH = 160
_LARGEST_TEMPLATE_BYTES = 100_000
# A short message is cut at its end, so a long name must leave room for the news.
_LONGEST_PLACE = 70
# A text that is too long does without these, in this order.
_DISPENSABLE = ("comparison", "peak", "height")
_GOOD_FOR = 12 * HOUR  # words that name no time
_SAME_HEIGHT = 0.1  # A height holds until it is passed by this share.

Kind = Literal["warning", "cleared", "none", "unconfirmed", "unseen", "lost"]


class Translation(NamedTuple):
    """The words in one language."""

    language: str
    headline: str
    body: str
    sms: str
    instruction: str


@dataclass(frozen=True)
class Wording:
    """All that the public is told of a level, with CAP's terms for it.

    `fault` says why the study's template was not used. The words are good `until` an instant in
    seconds, and `up_to` a height of the river.
    """

    kind: Kind
    level: Level | None
    texts: tuple[Translation, ...]
    urgency: str = "Unknown"
    certainty: str = "Unknown"
    onset: str | None = None
    is_edited: bool = False
    fault: str = ""
    until: float | None = None
    up_to: float | None = None

    @property
    def code(self) -> str:
        """A hash of the words and of the level, which a template need not name."""
        level = self.level and self.level.name
        return hashlib.sha256(repr((self.kind, level, self.texts)).encode()).hexdigest()[:8]

    def is_overtaken(self, notice: Forecast | NoForecast, now: pd.Timestamp) -> bool:
        if self.until is not None and now.timestamp() > self.until:
            return True
        if self.up_to is None or isinstance(notice, NoForecast):
            return False
        return notice.is_target_sound and notice.forecasts[0].persistence > self.up_to

    def edited(self, bodies: Sequence[str]) -> "Wording":
        """A copy with a forecaster's words, in the order of the languages, unless empty."""
        if len(bodies) > len(self.texts):
            languages = ", ".join(text.language for text in self.texts)
            raise InputError(f"Give one text at most for each language: {languages}.")
        texts = list(self.texts)
        for number, body in enumerate(map(_on_one_line, bodies)):
            if (count := len(body.split())) > MOST_WORDS and body != texts[number].body:
                raise InputError(f"The text has {count} words. Shorten it to {MOST_WORDS}.")
            if body not in ("", texts[number].body):
                # The draft's SMS could contradict the new words.
                sms = body if len(body) <= SMS_LENGTH else f"{texts[number].headline}. {body}"
                texts[number] = texts[number]._replace(body=body, sms=shortened(sms, SMS_LENGTH))
        return replace(self, texts=tuple(texts), is_edited=tuple(texts) != self.texts)


def word_warning(notice: Forecast | NoForecast, level: Level | None) -> Wording:
    """The warning of a level, or with none, the all-clear."""
    if level is None:
        return replace(word_notice(notice, "cleared"), urgency="Past", certainty="Unlikely")
    until, up_to = _bounds(notice, level)
    wording = replace(word_notice(notice, "warning", level), until=until, up_to=up_to)
    if (outlook := _outlook(notice, level)) is None:
        return wording
    if outlook.is_above:
        seen = "Likely" if notice.target.is_estimated else "Observed"
        return replace(wording, urgency="Immediate", certainty=seen)
    certainty = "Likely" if outlook.chance > LIKELY else "Possible"
    if (earliest := outlook.earliest) is None:
        return replace(wording, urgency="Future", certainty=certainty)
    urgency = "Expected" if earliest.after - notice.issue_time < HOUR else "Future"
    onset = cap_time(notice.clock.unlabel(earliest.after))
    return replace(wording, urgency=urgency, certainty=certainty, onset=onset)


def _bounds(notice: Forecast | NoForecast, level: Level) -> tuple[float, float]:
    """The last time that a warning names, and a little above its greatest height."""
    times = []
    height = level.height
    if isinstance(notice, Forecast) and (outlook := _outlook(notice, level)):
        if outlook.is_above:
            height = notice.forecasts[0].persistence
        elif span := outlook.expected or outlook.earliest:
            times.append(span.by)
        if _peaks_above(notice, height):
            height = notice.peak.value
            times.append(notice.peak.time)
    issued = notice.clock.unlabel(notice.issue_time)
    until = max(map(notice.clock.unlabel, times), default=issued + _GOOD_FOR)
    return until.timestamp(), height + _SAME_HEIGHT * abs(height - notice.target.scale.floor)


def _peaks_above(forecast: Forecast, height: float) -> bool:
    """Whether to name the peak. One below the level would read as a contradiction."""
    peak = forecast.peak
    return bool(forecast.horizon) and peak.trend != "not rising" and peak.value > height


def place_name(notice: Forecast | NoForecast) -> str:
    return shortened(printable(notice.title), _LONGEST_PLACE)


def word_outlook(notice: Forecast | NoForecast) -> Wording:
    """What is said while nothing is warned of. Doubt is never worded as calm."""
    if isinstance(notice, NoForecast):
        return word_notice(notice, "lost")
    if is_unconfirmed(notice) or not notice.is_target_sound:
        return word_notice(notice, "unconfirmed" if is_unconfirmed(notice) else "unseen")
    is_calm = notice.warnings and not top_warning(notice)
    return replace(word_notice(notice, "none"), certainty="Unlikely" if is_calm else "Unknown")


def word_notice(notice: Forecast | NoForecast, kind: Kind, level: Level | None = None) -> Wording:
    """The words in each language. Built-in ones stand in for a faulty template."""
    texts = []
    fault = ""
    for language in notice.duty.languages:
        phrases = _phrases().get(language.partition("-")[0], _phrases()["en"])
        facts = _facts(notice, level, language, phrases)
        text = _built_in(kind, facts, phrases)
        if (file := notice.duty.template) and kind in ("warning", "cleared"):
            try:
                text = _rendered(read_text(file, _LARGEST_TEMPLATE_BYTES), facts, text)
            except Exception as error:
                fault = f"{file.name} is not in use, so the words are the built-in ones: {error}"
        texts.append(text)
    return Wording(kind, level, tuple(texts), fault=fault)


@cache
def _phrases() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files(__package__).joinpath("phrases.toml").read_text(encoding="utf-8"))


def _outlook(notice: Forecast | NoForecast, level: Level) -> ThresholdExceedance | None:
    outlooks = notice.warnings if isinstance(notice, Forecast) else ()
    return next((outlook for outlook in outlooks if outlook.name == level.name), None)


def _facts(
    notice: Forecast | NoForecast, level: Level | None, language: str, phrases: dict[str, Any]
) -> dict[str, str]:
    """What phrases and templates may name. Whatever does not apply is empty."""
    names = "level threshold state reading crossing peak peak_time trend"
    facts = dict.fromkeys(f"{names} comparison flood flood_height open impact action".split(), "")
    facts |= {"language": language, "place": place_name(notice)}
    if notice.target.is_estimated:
        facts["place"] += f" ({phrases['unverified']})"
    if level is None:
        return facts
    say = _Locale(notice, language)
    facts |= {
        "level": phrases["levels"].get(level.name.casefold(), level.name),
        "threshold": say.amount(level.height),
        "state": "held",
        "impact": _in_language(notice.impacts.get(level.name), language),
        "action": _in_language(notice.duty.cap.instruction, language) or phrases["action"],
    }
    if isinstance(notice, Forecast) and (outlook := _outlook(notice, level)):
        facts |= _river_facts(notice, outlook, level.height, say)
        is_ebbing = notice.peak.trend == "not rising" and trend_of(notice) in ("falling", "steady")
        if may_be_too_low(notice) and not is_ebbing:
            facts["open"] = phrases["open"]
    return facts


def _river_facts(
    forecast: Forecast, outlook: ThresholdExceedance, height: float, say: "_Locale"
) -> dict[str, str]:
    """The facts on a level of this `height`: the reading or crossing, the peak and a past flood."""
    facts = {}
    if outlook.is_above:
        height = forecast.forecasts[0].persistence
        reading = target_reading(forecast)
        is_old = reading is not None and reading.state in ("overdue", "rejected")
        facts = {"state": "last_above" if is_old else "above", "reading": say.amount(height)}
    elif span := outlook.expected or outlook.earliest:
        state = "expected" if is_expected(outlook) else "possible"
        facts = {"state": state, "crossing": say.time(span.by)}
    if _peaks_above(forecast, height):
        peak = forecast.peak
        height = peak.value
        facts |= {"trend": peak.trend, "peak": say.amount(height), "peak_time": say.time(peak.time)}
    elif not outlook.is_above:
        return facts
    if forecast.floods:
        name, then = min(forecast.floods.items(), key=lambda flood: abs(flood[1] - height))
        way = "higher" if height > then else "lower"
        facts |= {"comparison": way, "flood": name, "flood_height": say.amount(then)}
    elif height > forecast.record:
        facts |= {"comparison": "record", "flood_height": say.amount(forecast.record)}
    return facts


def _built_in(kind: Kind, facts: dict[str, str], phrases: dict[str, Any]) -> Translation:
    def say(key: str) -> str:
        return str(phrases[key].format(**facts, Level=capitalised(facts["level"]))) if key else ""

    parts = {
        "headline": f"{say(kind)}.",
        "height": say(facts["state"]),
        "peak": say(facts["trend"]),
        "comparison": say(facts["comparison"]),
        "open": facts["open"],
        "impact": facts["impact"],
        "action": say("after") if kind == "cleared" else facts["action"],
    }
    for key in _DISPENSABLE:
        if len(" ".join(parts.values()).split()) > MOST_WORDS:
            del parts[key]
    if (excess := len(" ".join(parts.values()).split()) - MOST_WORDS) > 0:
        longest = max(("impact", "action"), key=lambda key: len(parts[key].split()))
        parts[longest] = " ".join(parts[longest].split()[:-excess]) + "..."
    body = sms = _on_one_line(" ".join(parts.values()))
    if kind == "warning":
        is_open = facts["trend"] == "rising" or facts["open"]
        peak = "short_open" if is_open else "short_peak"
        heights = say(peak if facts["peak"] else facts["state"]), ""
        short = (_on_one_line(f"{say(kind)}. {part} {say('short_action')}") for part in heights)
        sms = next((text for text in short if len(text) <= SMS_LENGTH), sms)
    return Translation(
        facts["language"], say(kind), body, shortened(sms, SMS_LENGTH), facts["action"]
    )


def _rendered(template: str, facts: dict[str, str], usual: Translation) -> Translation:
    """What the template prints is the body. It may also set `headline` and `sms`."""
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    sandbox = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
    module = sandbox.from_string(template).make_module(facts)
    if not (body := _on_one_line(str(module))):
        return usual
    headline = _on_one_line(str(getattr(module, "headline", usual.headline)))
    sms = shortened(_on_one_line(str(getattr(module, "sms", usual.sms))), SMS_LENGTH)
    return usual._replace(headline=headline, body=body, sms=sms)


def _on_one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _in_language(given: str | Mapping[str, str] | None, language: str) -> str:
    if isinstance(given, Mapping):
        return given.get(language) or given.get(language.partition("-")[0], "")
    return given or ""


class _Locale:
    """Amounts and times as a language writes them."""

    def __init__(self, notice: Forecast | NoForecast, language: str) -> None:
        from babel import Locale

        self._notice = notice
        rating = notice.target.rating
        # People are warned in metres.
        self._scale = rating if rating and rating.gives == "stage" else notice.target
        try:
            self._locale = Locale.parse(language, sep="-")
        except Exception:  # Babel has several errors for a language that it lacks.
            self._locale = Locale("en")

    def amount(self, value: float) -> str:
        from babel.numbers import format_decimal

        # Without thousands' marks, which a reader of another language takes for decimal ones.
        rounded = self._scale.number(value).replace(",", "")
        number = format_decimal(rounded, "0.######", self._locale)
        return f"{number} {self._scale.unit}".strip()

    def time(self, label: pd.Timestamp) -> str:
        from babel.dates import format_datetime, format_skeleton

        wall = label.tz_localize(None).to_pydatetime()
        if self._notice.clock.dated or label - self._notice.issue_time >= 6 * DAY:
            return format_skeleton("MMMMd", wall, locale=self._locale)
        return format_datetime(wall, "EEEE HH:mm", locale=self._locale)
