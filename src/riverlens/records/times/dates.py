"""Dates in the usual spellings, with the order of day and month settled by the whole column."""

import datetime as dt
import re
from collections.abc import Sequence

import numpy as np

from riverlens.records.headings import plain

YEARS = range(1700, 2201)
NO_TIME = np.datetime64("NaT", "s")

_MONTH_STARTS = (
    "jan|ene|gen", "feb|fev", "mar|mrz|mrt|maa", "apr|abr|avr", "may|mai|mei|mag", "jun|juin|giu",
    "jul|juil|lug", "aug|ago|aou", "sep|set", "oct|okt|out|ott", "nov", "dec|dez|dic",
)  # fmt: skip
_MONTH = re.compile("|".join(f"({starts})" for starts in _MONTH_STARTS))
_FILLER = re.compile(
    r"(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|st|nd|rd|th|de|[年月日]"
)

Fields = tuple[str, str, str]


class AmbiguousOrderError(ValueError):
    """The dates can be read in two orders. It holds one of them and both readings."""

    def __init__(self, text: str, readings: dict[str, dt.date]) -> None:
        super().__init__(text)
        self.text, self.readings = text, readings


def date_fields(text: str) -> tuple[Fields, str | None] | None:
    """A date's three numbers, and their order ("dmy") if the spelling alone settles it."""
    if compact := re.fullmatch(r"([12]\d{3})(\d\d)(\d\d)", text):
        return (compact[1], compact[2], compact[3]), "ymd"
    if len(text) > 40 or re.fullmatch(r"[-+\d]*[ ,.]?\d*[ ,.]?\d*[eE][-+]?\d+", text):
        return None
    words = [w for w in re.findall(r"[0-9]+|[^\W\d]+", plain(text)) if not _FILLER.fullmatch(w)]
    if len(words) != 3:
        return None
    order = None
    for position, word in enumerate(words):
        if not word.isdigit():
            if order or position == 2 or not (month := _MONTH.match(word)):
                return None
            words[position], order = str(month.lastindex), "dmy" if position else "mdy"
    sizes = [len(word) for word in words]
    if sizes[0] == 4 and max(sizes[1:]) <= 2:
        order = "ymd"
    elif max(sizes[:2]) > 2 or sizes[2] not in (2, 4):
        return None
    return (words[0], words[1], words[2]), order


def month_named(text: str) -> int | None:
    """The number of the month that a word like "Mar" or "März" is."""
    month = _MONTH.match(word := plain(text))
    return month.lastindex if month and word.isalpha() and len(word) <= 10 else None


def parse_dates(texts: Sequence[str], order: str | None = None) -> np.ndarray:
    """The midnight of each distinct text, or NaT. `order` settles dates like 03/04/2021."""
    parsed = [date_fields(text) for text in texts]
    unsettled = {text: p[0] for text, p in zip(texts, parsed, strict=True) if p and not p[1]}
    if unsettled and not order:
        order = _evident_order(unsettled)
    dates = [p and _date(p[0], p[1] or order or "") for p in parsed]
    return np.array(dates, "datetime64[D]").astype("datetime64[s]")


def _evident_order(dates: dict[str, Fields]) -> str:
    readings = {
        order: {text: date for text, fields in dates.items() if (date := _date(fields, order))}
        for order in ("dmy", "mdy", "ymd")
    }
    most = max(map(len, readings.values()))
    fitting = {order: read for order, read in readings.items() if len(read) == most}
    if not most:
        return "dmy"
    if all("." in text for text in dates) and "dmy" in fitting:
        fitting.pop("mdy", None)  # Nobody who puts the month first writes dots.
    spans = {order: max(read.values()) - min(read.values()) for order, read in fitting.items()}
    if (
        len(fitting) > 1
        and "ymd" in fitting
        and spans["ymd"] >= min(span for order, span in spans.items() if order != "ymd")
    ):
        del fitting["ymd"]  # Read as years, the days of a month would scatter over decades.
    (order, read), *others = fitting.items()
    for other, other_read in others:
        for text, date in read.items():
            if other_read.get(text, date) != date:
                raise AmbiguousOrderError(text, {order: date, other: other_read[text]})
    return order


def _date(fields: Fields, order: str) -> dt.date | None:
    year, month, day = (fields[order.index(part)] for part in "ymd")
    try:
        number = int(year)
        if len(year) == 2:  # Records lie in the past.
            number += 2000 if 2000 + number <= dt.date.today().year + 1 else 1900
        return dt.date(number, int(month), int(day)) if number in YEARS else None
    except ValueError:
        return None


def dates_from_parts(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Midnights from columns of numbers, with NaT where they make no date."""
    sound = (year >= YEARS.start) & (year < YEARS.stop) & (month >= 1) & (month <= 12)
    sound &= (day >= 1) & (day <= 31) & (year % 1 + month % 1 + day % 1 == 0)
    months = np.where(sound, (year - 1970) * 12 + month - 1, 0).astype(int).astype("datetime64[M]")
    dates = months.astype("datetime64[D]") + np.where(sound, day - 1, 0).astype(int)
    sound &= dates.astype("datetime64[M]") == months
    return np.where(sound, dates.astype("datetime64[s]"), NO_TIME)


def time_of_day(hour: np.ndarray, minute: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Durations since midnight, with NaT where a clock shows no such time. 24:00 is one."""
    seconds = np.round(hour * 3600 + minute * 60 + second)
    sound = (seconds >= 0) & (seconds <= 86_400) & (minute < 60) & (second < 61)
    return np.where(sound, seconds, np.nan).astype("timedelta64[s]")
