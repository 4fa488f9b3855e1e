"""The short message that tells a person of a change in the warning, or of a loss of forecasts."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from riverlens.exports.sentences import headline, level_words, peak_words
from riverlens.issuing import Forecast, NoForecast
from riverlens.words import printable

_MOST_SINGLY = 3


class Standing(NamedTuple):
    """What a recipient knows of a place. Until the first message, that all is well."""

    level: str | None = None
    has_forecast: bool = True


class Message(NamedTuple):
    """`tone` is one of Apprise's types."""

    title: str
    body: str
    tone: Literal["info", "success", "warning", "failure"]


def message_of(notice: Forecast | NoForecast, before: Standing, level: str | None) -> Message:
    """From what was said `before` to the `level` that is now in force."""
    place, when = printable(notice.title), notice.clock.label_words(notice.issue_time)
    stands = "" if level is None else f", and the {level} warning stands"
    if isinstance(notice, NoForecast):
        return Message(f"{place}: no forecast{stands}", f"{notice.words}\nAs of {when}.", "failure")

    heights = notice.levels
    lines = [] if before.has_forecast else ["Forecasts are back."]
    if level == before.level:
        message = Message(f"forecasts are back{stands}", "", "info")
        lines = []
    elif level is None:
        message = Message(f"{before.level} warning cleared", "", "success")
    elif before.level is None or before.level not in heights:
        message = Message(f"{level} flood warning", "", "warning")
    else:
        way = "raised" if heights[level] > heights[before.level] else "lowered"
        message = Message(f"warning {way} from {before.level} to {level}", "", "warning")
    lines += [
        f"{headline(notice)}.",
        *(level_words(notice, one) for one in notice.warnings if one.name == level),
        *peak_words(notice),
        *(["Not all gauges are sound."] if notice.status == "degraded" else []),
        f"From the data up to {when}.",
    ]
    return Message(f"{place}: {message.title}", "\n".join(lines), message.tone)


def bundled(waiting: Sequence[tuple[int, Message]]) -> Iterator[tuple[list[int], Message]]:
    """One dead service silences a whole basin, which is one piece of news. Warnings go singly."""
    for tone, group in groupby(waiting, lambda pair: pair[1].tone):
        numbers, messages = zip(*group, strict=True)
        if tone in ("failure", "info") and len(messages) > _MOST_SINGLY:
            what = "No forecast" if tone == "failure" else "Forecasts are back"
            lines = [*(one.title for one in messages), f"The first: {messages[0].body}"]
            yield list(numbers), Message(f"{what} at {len(numbers)} places", "\n".join(lines), tone)
        else:
            yield from (([number], one) for number, one in zip(numbers, messages, strict=True))
