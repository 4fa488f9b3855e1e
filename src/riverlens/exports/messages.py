"""The short message that tells a person of a change in the warning, or of a loss of forecasts."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from riverlens.common.words import capitalised, list_words, printable, shortened
from riverlens.exports.sentences import headline, level_words, peak_words
from riverlens.exports.wording import Wording
from riverlens.issuing import Forecast, NoForecast
from riverlens.issuing.freshness import age_words, is_stale
from riverlens.warning_state import Held, Level, Rules, WarningState, is_above

_MOST_SINGLY = 3
# A short message is cut at its end, so a long name must leave room for the news.
_LONGEST_PLACE = 70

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
        """With its levels as they now are, since an edit or a rating may have moved them."""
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
    """`tone` is one of Apprise's types. One that `is_routine` changes no warning or draft.

    A service that cannot take all of it gets the `short` text alone, if there is one.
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
    place = shortened(printable(notice.title), _LONGEST_PLACE)
    news, tone = _news(before, now)
    lines = [printable(decided)] * bool(decided)
    if now.draft:
        news, tone = f"{_draft_news(now, before)}. {capitalised(_in_force(before, now))}", "warning"
        lines.append("Read it with: riverlens desk RUN status")
    if now.outdated:
        lines.append("Read newer words for the public with: riverlens desk RUN status")
    if now.level and now.questions > before.questions:
        why = notice.unsettled if isinstance(notice, Forecast) else ["there is no forecast"]
        lines += [f"It cannot end by itself, since {list_words(why[:3])}."] * bool(why)
        lines.append("If the danger is over, clear it with: riverlens desk RUN set none")
    when = notice.clock.label_words(notice.issue_time)
    if isinstance(notice, NoForecast):
        lines += [notice.words, f"As of {when}."]
    else:
        is_old = notice.age is not None and is_stale(notice.age, notice.duty, notice.clock)
        lines += [
            *["Forecasts are back."] * (not before.has_forecast and "are back" not in news),
            f"{headline(notice)}.",
            *(level_words(notice, one) for one in notice.warnings if _is_of(one.name, now)),
            *peak_words(notice),
            *notice.overrides,
            *["Not all gauges are sound."] * (notice.status == "degraded"),
            f"From the data up to {when}" + (f", {age_words(notice.age)} ago." if is_old else "."),
        ]
    same = now._replace(has_forecast=before.has_forecast, reminders=0, outdated="")
    is_routine = not same.is_news_after(before)
    return Message(f"{place}: {news}", "\n".join(lines), tone, is_routine)


def _is_of(name: str, standing: Standing) -> bool:
    levels = standing.level, standing.draft and standing.draft.level
    return any(level and level.name == name for level in levels)


def draft_words(level: Level | None) -> str:
    return f"{level.name} flood warning" if level else "all-clear"


def _draft_news(now: Standing, before: Standing) -> str:
    still = "still " * (now.draft == before.draft)
    return f"{draft_words(now.draft.level if now.draft else None)} {still}awaits approval"


def _in_force(before: Standing, now: Standing) -> str:
    """Beside a draft: any other news, or else what stands meanwhile."""
    if now._replace(draft=None).is_news_after(before._replace(draft=None)):
        return _news(before._replace(draft=None), now)[0]
    return f"in force: {now.level.name if now.level else 'none'}"


def public_message(wording: Wording) -> Message:
    """Every language in turn. An SMS has room for the first only."""
    first, body = wording.texts[0], "\n\n".join(text.body for text in wording.texts)
    return Message(first.headline, body, "warning" if wording.level else "success", short=first.sms)


def _news(before: Standing, now: Standing) -> tuple[str, Tone]:
    """Each says what is in force, since it may be the only one that arrives."""
    was, level = (one.level.name if one.level else None for one in (before, now))
    stands = "" if level is None else f", and the {level} warning stands"
    if level is None and was is not None:
        return f"{was} warning cleared" + ", and no forecast" * (not now.has_forecast), "success"
    if now.level == before.level and now.rises > before.rises:
        return f"new rise{stands}", "warning"
    if now.level == before.level and now.questions > before.questions:
        return f"should the {level} warning still stand?", "warning"
    if now.level == before.level and now.drops(before):
        return f"the draft is dropped{stands}" + ", and no forecast" * (
            not now.has_forecast
        ), "info"
    is_as_before = (now.level, now.has_forecast) == (before.level, before.has_forecast)
    if now.calls_for_words(before) and is_as_before:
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
    """A basin's silence is one piece of news, and so are its reminders. Warnings go singly."""
    left = dict(waiting)
    bundles = []
    for tone, what in _BUNDLES.items():
        own = {key: one for key, one in waiting if one.is_routine and one.tone == tone}
        if len(own) > _MOST_SINGLY:
            first, *_ = messages = [left.pop(key) for key in own]
            body = "\n".join([*(one.title for one in messages), f"The first: {first.body}"])
            bundles.append((list(own), Message(f"{what} at {len(own)} places", body, first.tone)))
    yield from (([key], one) for key, one in left.items())
    yield from bundles
