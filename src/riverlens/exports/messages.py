"""The short message that tells a person of a change in the warning, or of a loss of forecasts."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from riverlens.common.words import capitalised, list_words, printable
from riverlens.exports.sentences import headline, level_words, peak_words
from riverlens.exports.wording import Wording, place_name
from riverlens.issuing import Forecast, NoForecast
from riverlens.issuing.freshness import age_words, is_stale
from riverlens.warning_state import Held, Level, Rules, WarningState, is_above

_MOST_SINGLY = 3

Tone = Literal["info", "success", "warning", "failure"]

_BUNDLES: dict[Tone, str] = {
    "warning": "The desk needs an answer",
    "failure": "No forecast",
    "info": "Forecasts are back",
}


class Standing(NamedTuple):
    """What a recipient knows of a place. Until the first message, that all is well.

    The public knows only the `level`, and its `wording` by the code of that. Staff know the code
    of words in force that are `outdated`.
    """

    level: Level | None = None
    has_forecast: bool = True
    rises: int = 0
    questions: int = 0
    draft: Held | None = None
    reminders: int = 0
    wording: str = ""
    outdated: str = ""

    @classmethod
    def of(cls, warning: WarningState) -> "Standing":
        draft = warning.draft and Held(warning.draft.level)
        counts = warning.rises, warning.questions
        return cls(warning.level, warning.has_forecast, *counts, draft, warning.reminders)

    def under(self, rules: Rules) -> "Standing":
        """A copy with the levels as they now are. An edit or a rating may have moved them."""
        draft = self.draft and Held(rules.successor(self.draft.level))
        return self._replace(level=rules.successor(self.level), draft=draft)

    def is_news_after(self, before: "Standing") -> bool:
        has_changed = (self.level, self.has_forecast) != (before.level, before.has_forecast)
        has_grown = self.rises > before.rises or self.questions > before.questions
        calls = self.calls_for_approval(before) or self.calls_for_words(before)
        return has_changed or has_grown or calls or self.drops(before)

    def calls_for_words(self, before: "Standing") -> bool:
        return self.outdated not in ("", before.outdated)

    def drops(self, before: "Standing") -> bool:
        """Whether a draft that would have raised the warning is gone."""
        return bool(before.draft and not self.draft and is_above(before.draft.level, self.level))

    def calls_for_approval(self, before: "Standing") -> bool:
        return bool(self.draft) and (
            self.draft != before.draft or self.reminders > before.reminders
        )


class Message(NamedTuple):
    """A message to send. `tone` is one of Apprise's types.

    One that `is_routine` changes no warning or draft. A service that cannot take all of it gets the
    `short` text alone, if there is one.
    """

    title: str
    body: str
    tone: Tone
    is_routine: bool = False
    short: str = ""


def message_of(
    notice: Forecast | NoForecast, before: Standing, now: Standing, decided: str = ""
) -> Message:
    """The message that takes a recipient from what it knew `before` to what holds `now`."""
    news, tone = _news(before, now)
    lines = [printable(decided)] if decided else []
    if now.draft:
        waits = "still awaits" if now.draft == before.draft else "awaits"
        meanwhile = capitalised(_in_force(before, now))
        news = f"{draft_words(now.draft.level)} {waits} approval. {meanwhile}"
        tone = "warning"
        lines.append("Read it with: riverlens desk RUN status")
    if now.outdated:
        lines.append("Read newer words for the public with: riverlens desk RUN status")
    if now.level and now.questions > before.questions:
        why = notice.unsettled if isinstance(notice, Forecast) else ["there is no forecast"]
        if why:
            lines.append(f"It cannot end by itself, since {list_words(why[:3])}.")
        lines.append("If the danger is over, clear it with: riverlens desk RUN set none")
    if isinstance(notice, Forecast) and not before.has_forecast and "are back" not in news:
        lines.append("Forecasts are back.")
    lines += _outlook_lines(notice, now)
    same = now._replace(has_forecast=before.has_forecast, reminders=0, outdated="")
    is_routine = not same.is_news_after(before)
    return Message(f"{place_name(notice)}: {news}", "\n".join(lines), tone, is_routine)


def _outlook_lines(notice: Forecast | NoForecast, now: Standing) -> Iterator[str]:
    when = notice.clock.label_words(notice.issue_time)
    if isinstance(notice, NoForecast):
        yield from (notice.words, f"As of {when}.")
        return
    names = [level.name for level in (now.level, now.draft and now.draft.level) if level]
    yield f"{headline(notice)}."
    yield from (level_words(notice, level) for level in notice.warnings if level.name in names)
    yield from peak_words(notice) + notice.overrides
    if notice.status == "degraded":
        yield "Not all gauges are sound."
    is_old = notice.age is not None and is_stale(notice.age, notice.duty, notice.clock)
    yield f"From the data up to {when}" + (f", {age_words(notice.age)} ago." if is_old else ".")


def draft_words(level: Level | None) -> str:
    return f"{level.name} flood warning" if level else "all-clear"


def _in_force(before: Standing, now: Standing) -> str:
    """The words beside a draft: any other news, or else what stands meanwhile."""
    if now._replace(draft=None).is_news_after(before._replace(draft=None)):
        return _news(before._replace(draft=None), now)[0]
    return f"in force: {now.level.name if now.level else 'none'}"


def public_message(wording: Wording) -> Message:
    """The public's message, in every language in turn. An SMS has room for the first only."""
    first = wording.texts[0]
    body = "\n\n".join(text.body for text in wording.texts)
    return Message(first.headline, body, "warning" if wording.level else "success", short=first.sms)


def _news(before: Standing, now: Standing) -> tuple[str, Tone]:
    """A title, which says what is in force since it may be the only one that arrives."""
    was, level = (known.level.name if known.level else None for known in (before, now))
    stands = "" if level is None else f", and the {level} warning stands"
    lost = "" if now.has_forecast else ", and no forecast"
    if level is None and was is not None:
        return f"{was} warning cleared{lost}", "success"
    if now.level == before.level:
        if now.rises > before.rises:
            return f"new rise{stands}", "warning"
        if now.questions > before.questions:
            return f"should the {level} warning still stand?", "warning"
        if now.drops(before):
            return f"the draft is dropped{stands}{lost}", "info"
        if now.calls_for_words(before) and now.has_forecast == before.has_forecast:
            return f"the words of the {level} warning are out of date", "warning"
    if not now.has_forecast:
        return f"no forecast{stands}", "failure"
    if now.level == before.level:
        return f"forecasts are back{stands}", "info"
    if was is None:
        return f"{level} flood warning", "warning"
    way = "raised" if is_above(now.level, before.level) else "lowered"
    return f"warning {way} from {was} to {level}", "warning"


def failure_message(name: str, fault: str) -> Message:
    """The message that tells the staff of a recipient that keeps failing."""
    body = f"{name}: {fault}\nPass on its warnings another way."
    return Message("A recipient is not getting flood messages", body, "failure")


def bundled(waiting: Sequence[tuple[str, Message]]) -> Iterator[tuple[list[str], Message]]:
    """The messages to send, with their keys. Warnings go singly, and much routine news as one."""
    left = dict(waiting)
    bundles = []
    for tone, what in _BUNDLES.items():
        keys = [key for key, message in waiting if message.is_routine and message.tone == tone]
        if len(keys) > _MOST_SINGLY:
            messages = [left.pop(key) for key in keys]
            titles = "\n".join(message.title for message in messages)
            body = f"{titles}\nThe first: {messages[0].body}"
            bundles.append((keys, Message(f"{what} at {len(keys)} places", body, tone)))
    yield from (([key], message) for key, message in left.items())
    yield from bundles
