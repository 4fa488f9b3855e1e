"""Dates and stamps in their usual spellings: from cells, and to instants.

A stamp is a time on the wall with any written offset. The whole column settles whether the day or
the month comes first.
"""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from riverlens.clock import parse_zone
from riverlens.common.files import TEXT
from riverlens.errors import InputError
from riverlens.records.request import SECONDS_A_DAY, as_seconds, standard_offset
from riverlens.records.tables.headings import plain
from riverlens.records.tables.table import as_text, at, cast, is_number
from riverlens.records.times.zone_names import HOURS, IN_DOUBT, fixed_zone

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
_ZONE_NAMES = {name: fixed_zone(HOURS[name]) or "" for name in HOURS if name not in IN_DOUBT}
_NAMES = "|".join(sorted(_ZONE_NAMES, key=len, reverse=True))
_ZONE = rf"(?P<zone>(?:UTC|GMT)? ?[-+]\d\d?(?::?\d\d)?|Z|{_NAMES})?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp]\.? ?[Mm]\.?)?"
CLOCK = re.compile(_CLOCK)
_SPELLINGS = (
    rf"^(?:(?P<date>.*?)[T_ ,:]+)??(?P<clock>{_CLOCK}) ?{_ZONE}(?P<rest>.*)$",
    r"^(?P<date>\d{8}|\d+[-/.]\w+[-/.]\d+|\d\d?[A-Za-z]{3}\d{4})[T_ ]+"
    rf"(?P<clock>\d\d?(?:[.h]?\d\d){{0,2}}h?(?: ?[AaPp][Mm])?){_ZONE}(?P<rest>)$",
    r"^(?P<date>.*)(?P<clock>)(?P<zone>)(?P<rest>)$",
)
_SERIAL_DAYS = (10_000, 80_000)  # A spreadsheet's day numbers from 1927 to 2119.


class AmbiguousOrderError(ValueError):
    """The dates can be read in two orders. It holds one of them and both readings."""

    def __init__(self, text: str, readings: dict[str, dt.date]) -> None:
        super().__init__(text)
        self.text = text
        self.readings = readings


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
            words[position] = str(month.lastindex)
            order = "dmy" if position else "mdy"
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


@dataclass(frozen=True)
class Stamps:
    wall: np.ndarray  # datetime64[s], and NaT where a cell is no time.
    offsets: np.ndarray | None = None  # Seconds east of UTC, and NaN where none is written.
    has_clock: bool = True

    @property
    def has_offsets(self) -> bool:
        return self.offsets is not None and not np.isnan(self.offsets).all()

    def take(self, positions: np.ndarray) -> Self:
        offsets = None if self.offsets is None else at(self.offsets, positions)
        return type(self)(at(self.wall, positions), offsets, self.has_clock)


@lru_cache(maxsize=1000)
def looks_like_time(cell: str) -> bool:
    """Whether a cell spells a date, with or without a time. A bare number might be anything."""
    if not 6 <= len(cell) <= 60 or is_number(cell):
        return False
    parts = next(filter(None, (re.match(pattern, cell, re.DOTALL) for pattern in _SPELLINGS)))
    return date_fields(((parts["date"] or "") + parts["rest"]).strip()) is not None


def shows_time_of_day(cells: list[str]) -> bool:
    """Whether any cell shows a time other than midnight, which spreadsheets add to bare dates."""
    return any(re.search("[1-9]", clock[0]) for cell in cells if (clock := CLOCK.search(cell)))


def parse_stamps(cells: pd.Series, time_format: str | None = None) -> Stamps:
    if cells.dtype.kind == "M":
        times = pd.DatetimeIndex(cells, copy=False)
        wall = times if times.tz is None else times.tz_localize(None)
        offsets = None if times.tz is None else (wall - times.tz_convert(None)).total_seconds()
        stamps = Stamps(_whole_seconds(wall), None if offsets is None else offsets.to_numpy())
    elif time_format:
        stamps = _from_format(as_text(cells), time_format)
    else:
        stamps = _from_text(cells)
    first, end = np.array([str(YEARS.start), str(YEARS.stop)], "datetime64[s]")
    if not (sound := (stamps.wall >= first) & (stamps.wall < end)).all():
        return replace(stamps, wall=np.where(sound, stamps.wall, NO_TIME))
    return stamps


def _whole_seconds(times: pd.DatetimeIndex) -> np.ndarray:
    ticks = pd.Timedelta(seconds=1) // pd.Timedelta(1, times.unit)
    seconds = times.asi8 + ticks // 2
    seconds //= ticks
    seconds[times.asi8 == pd.NaT.value] = pd.NaT.value
    return seconds.view("datetime64[s]")


def _from_format(text: pd.Series, time_format: str) -> Stamps:
    """The format first. Rows that depart from it, like 24:00, still follow its order."""
    order = "".join(re.findall("%([dmy])", re.sub("%[bB]", "%m", time_format).replace("%Y", "%y")))
    order_if_whole = order if sorted(order) == list("dmy") else None
    if re.search("%[zZ]", time_format):
        return _from_spellings(text, order_if_whole)
    try:
        times = pd.to_datetime(text, format=time_format, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(f'time_format "{time_format}" cannot be used: {error}.') from None
    wall = _whole_seconds(pd.DatetimeIndex(times))
    has_clock = bool(re.search("%[HI]", time_format))
    if not (left := np.isnat(wall)).any():
        return Stamps(wall, None, has_clock)
    others = _from_spellings(text[left], order_if_whole)
    offsets = np.full(len(wall), np.nan)
    wall[left] = others.wall
    offsets[left] = np.nan if others.offsets is None else others.offsets
    return Stamps(wall, offsets, has_clock or others.has_clock)


def _from_text(cells: pd.Series) -> Stamps:
    opening = as_text(cells.iloc[:50])
    if opening.str.fullmatch(r"\d+(?:[.,]\d+)?").sum() > (opening != "").sum() / 2:
        return _from_numbers(as_text(cells))
    if (wall := cast(cells, pa.timestamp("s"))) is None:
        return _from_spellings(as_text(cells), None)
    return Stamps(wall, None, bool((opening.str.len() > len("2021-04-03")).any()))


def _from_spellings(text: pd.Series, order: str | None) -> Stamps:
    """Dates, clock times and offsets repeat, so each distinct one is read only once."""
    strings = pa.array(text)
    parts = pc.extract_regex(strings, _SPELLINGS[0])
    for pattern in _SPELLINGS[1:]:
        if parts.null_count:
            unmatched = pc.if_else(parts.is_null(), strings, None)
            parts = pc.coalesce(parts, pc.extract_regex(unmatched, pattern))

    def distinct(*names: str) -> tuple[np.ndarray, list[str]]:
        pieces = [pd.Series(pc.struct_field(parts, name), dtype=TEXT).fillna("") for name in names]
        which, spellings = pd.factorize(sum(pieces[1:], pieces[0]))
        return which, [spelling.strip() for spelling in spellings]

    date_of, dates = distinct("date", "rest")
    clock_of, clocks = distinct("clock")
    zone_of, zones = distinct("zone")
    since_midnight = time_of_day(*np.array([_clock_fields(c) for c in clocks]).reshape(-1, 3).T)
    wall = parse_dates(dates, order)[date_of] + since_midnight[clock_of]
    if not any(zones):
        return Stamps(wall, None, any(clocks))
    offsets = np.array([_offset(zone) for zone in zones])[zone_of]
    return Stamps(np.where(np.isinf(offsets), NO_TIME, wall), offsets)


def _clock_fields(clock: str) -> tuple[float, float, float]:
    digits, half = re.split("(?= ?[ap]|$)", clock.lower(), maxsplit=1)
    if digits.isdigit():
        fields = re.findall("..", digits.zfill(len(digits) + len(digits) % 2))
    else:
        fields = re.split(":" if ":" in digits else "[.h]", digits.replace(",", "."))
    hour, minute, second = (float(field or 0) for field in [*fields, "", ""][:3])
    if half and hour <= 12:
        hour = hour % 12 + 12 * ("p" in half)
    return hour, minute, second


def _offset(zone: str) -> float:
    """Seconds east of UTC: NaN where none is written, and infinite where it is nonsense."""
    try:
        offset = parse_zone(_ZONE_NAMES.get(zone, zone)).utcoffset(None) if zone else None
    except InputError:
        return np.inf
    return np.nan if offset is None else offset.total_seconds()


def _from_numbers(text: pd.Series) -> Stamps:
    """Runs of digits like 2021040313, a spreadsheet's day numbers, or Unix time."""
    digits = text.where(text.str.fullmatch(r"[0-9]{1,14}(?:[.,][0-9]+)?"), "nan")
    numbers = (
        pa.array(digits.str.replace(",", ".")).cast(pa.float64()).to_numpy(zero_copy_only=False)
    )
    opening = numbers[~np.isnan(numbers)][:50]
    typical = np.median(opening) if len(opening) else 0
    if _SERIAL_DAYS[0] < typical < _SERIAL_DAYS[1]:
        # Serials are often saved with five decimals, which is a second or so off the minute.
        seconds = numbers * 86_400
        minutes = np.round(seconds / 60) * 60
        seconds = np.where(np.abs(seconds - minutes) < 0.9, minutes, np.round(seconds))
        wall = np.datetime64("1899-12-30", "s") + seconds.astype("timedelta64[s]")
        return Stamps(wall, None, bool((opening % 1).any()))
    size = len(str(int(typical)))
    if size in (8, 10, 12, 14):
        whole = numbers * 10.0 ** (14 - size)
        year, *rest = (whole // 10**power % 100 for power in (10, 8, 6, 4, 2, 0))
        wall = dates_from_parts(whole // 1e12 * 100 + year, *rest[:2]) + time_of_day(*rest[2:])
        wall[whole >= 1e14] = NO_TIME
        if size != 10 or np.isnat(wall[~np.isnan(numbers)][:50]).mean() < 0.2:
            return Stamps(wall, None, size > 8)
    if size in (9, 10, 13):
        seconds = np.round(numbers / (1000 if size == 13 else 1)).astype("timedelta64[s]")
        return Stamps(np.datetime64(0, "s") + seconds, np.zeros(len(text)))
    return Stamps(np.full(len(text), NO_TIME))


def localize(stamps: Stamps, zone: dt.tzinfo) -> tuple[np.ndarray, np.ndarray]:
    """Instants, and which of the stamps the clocks skipped."""
    wall = stamps.wall.view(np.int64)
    skipped = np.zeros(len(wall), bool)
    if (offset := zone.utcoffset(None)) is not None:
        instants = wall - as_seconds(offset) if offset else wall
    else:
        times = pd.DatetimeIndex(stamps.wall)
        early, late = (
            times.tz_localize(zone, ambiguous=np.full(len(wall), first), nonexistent="NaT").asi8
            for first in (True, False)
        )
        skipped = early == pd.NaT.value
        instants = np.where(skipped, wall - standard_offset(str(zone)), np.minimum(early, late))
        twice = np.flatnonzero(early != late)
        second = twice[_is_second_pass(wall[twice])]
        instants[second] = np.maximum(early, late)[second]
    if stamps.offsets is None:
        return instants, skipped
    written = ~np.isnan(stamps.offsets)
    return np.where(written, wall - stamps.offsets, instants).astype(np.int64), skipped & ~written


def on_the_wall(instants: np.ndarray, zone: dt.tzinfo) -> np.ndarray:
    """What a zone's clocks show at these instants, in seconds."""
    times = pd.DatetimeIndex(instants.view("datetime64[s]"), tz="UTC")
    return times.tz_convert(zone).tz_localize(None).asi8


def _is_second_pass(wall: np.ndarray) -> np.ndarray:
    """In the hour that comes twice, a stamp is the later one once the clock has gone back."""
    stamps = pd.Series(wall)
    night = (stamps + SECONDS_A_DAY // 2) // SECONDS_A_DAY
    gone_back = (stamps.groupby(night).diff() < 0).groupby(night).cummax()
    return (gone_back | stamps.duplicated()).to_numpy(bool)
