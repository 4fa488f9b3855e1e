"""Durations, zones and the rules of time, decided once.

Inside the package every time is an *instant*: the zone-aware end of a value's interval, which is
the earliest moment at which the value can be known. People see *labels*. The two are the same
unless the record is dated: a date covers its day, is known at the day's end, and is still
labelled with that date.
"""

import datetime as dt
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from riverlens.errors import InputError, suggest

Times = TypeVar("Times", pd.Timestamp, pd.DatetimeIndex)

ZERO = pd.Timedelta(0)
MINUTE = pd.Timedelta(minutes=1)
HOUR = pd.Timedelta(hours=1)
DAY = pd.Timedelta(days=1)
LONGEST_DURATION = 3660 * DAY

_SECONDS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}


def parse_duration(text: object) -> pd.Timedelta:
    """Read "30min", "3h" or "2d". A bare number is refused, since it could be a count of rows."""
    if isinstance(text, dt.timedelta):
        seconds = text.total_seconds()
    else:
        match = re.fullmatch(r"\s*([-+]?\d+(?:\.\d+)?)\s*([a-z]+)\s*", str(text).lower())
        if not match or match[2] not in _SECONDS:
            raise InputError(f'{text!r} is no duration. Write it like "30min", "3h" or "2d".')
        seconds = float(match[1]) * _SECONDS[match[2]]
    if seconds < 0:
        raise InputError(f"{text!r} is negative, which would look into the future. Drop the sign.")
    if seconds > LONGEST_DURATION.total_seconds():
        raise InputError(f"{text!r} is too long. The limit is {format_duration(LONGEST_DURATION)}.")
    return pd.Timedelta(seconds=round(seconds))


def nearest_minute(seconds: np.ndarray) -> np.ndarray:
    """Loggers and radars drift: what is due at 13:00 and stamped 13:00:06 closes that hour."""
    return (seconds + 30) // 60 * 60


def format_duration(duration: pd.Timedelta, space: str = "") -> str:
    """The shortest exact spelling, in hours up to two days: "90min", "24h", "7d"."""
    seconds = round(duration.total_seconds())
    if seconds > 2 * 86400 and seconds % 86400 == 0:
        return f"{seconds // 86400}{space}d"
    size, unit = next(u for u in ((3600, "h"), (60, "min"), (1, "s")) if seconds % u[0] == 0)
    return f"{seconds // size}{space}{unit}"


def duration_words(duration: pd.Timedelta) -> str:
    """A duration for a sentence: "90 min", "5 h 30 min", "60 h", "5 days 3 h", "25 days".

    Whole hours are exact up to 16 days, so that no two leads read the same.
    """
    seconds = round(duration.total_seconds())
    if seconds <= 2 * 3600 or (seconds % 60 and duration < DAY):
        return format_duration(duration, " ")
    if duration > 16 * DAY:
        return f"{round(duration / DAY):,} days"
    if duration > 4 * DAY or (duration > 2 * DAY and not seconds % 86400):
        days, hours = divmod(round(duration / HOUR), 24)
        return f"{days} days {hours} h" if hours else f"{days} days"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if minutes else f"{hours} h"


def parse_zone(text: str) -> dt.tzinfo:
    """Read an offset ("+10:00", "UTC-5") or a zone name ("Europe/Madrid")."""
    spelling = text.strip().upper()
    if spelling in ("UTC", "GMT", "Z"):
        return dt.UTC
    if offset := re.fullmatch(r"(?:UTC|GMT)?\s*([-+])(0?\d|1[0-4])(?::?([0-5]\d))?", spelling):
        size = dt.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return dt.timezone(size if offset[1] == "+" else -size)
    try:
        return ZoneInfo(text.strip())
    except (KeyError, ValueError, OSError):
        names = {name.upper(): name for name in available_timezones()}
    if spelling in names:
        return ZoneInfo(names[spelling])
    nearest = suggest(text, names.values())
    raise InputError(
        f'"{text}" is no time zone. Give an offset such as "+10:00" or a name such as '
        f'"Europe/Madrid". {nearest if nearest.startswith("Did") else ""}'.strip()
    )


def standard_time(zone: dt.tzinfo) -> dt.tzinfo:
    """The zone without daylight saving, in which every day has 24 hours."""
    return dt.timezone(min(_offsets(zone)))


def is_utc(zone: dt.tzinfo) -> bool:
    return not any(_offsets(zone))


def _offsets(zone: dt.tzinfo) -> list[dt.timedelta]:
    times = (dt.datetime(2020, month, 15, tzinfo=zone) for month in (1, 7))
    return [time.utcoffset() or dt.timedelta() for time in times]


@dataclass(frozen=True)
class Clock:
    """The regular step and the zone that all of a study's series share.

    Parameters
    ----------
    step, timezone
        The time between rows, and an offset like "+10:00" or a name like "Europe/Oslo".
    dated, day_start
        Whether rows are labelled with dates, and how long after midnight such a day starts.
    """

    step: pd.Timedelta
    timezone: str = "UTC"
    dated: bool = False
    day_start: pd.Timedelta = ZERO

    @cached_property
    def zone(self) -> dt.tzinfo:
        zone = parse_zone(self.timezone)
        return standard_time(zone) if self.step >= DAY else zone

    @property
    def _label_shift(self) -> pd.Timedelta:
        return DAY + self.day_start if self.dated else ZERO

    def steps(self, duration: pd.Timedelta, what: str = "The duration") -> int:
        """How many steps a duration spans. One that is off the step is refused, not rounded."""
        count, rest = divmod(duration, self.step)
        if rest:
            nearest = (n * self.step for n in (count, count + 1) if n)
            choices = " or ".join(f'"{format_duration(choice)}"' for choice in nearest)
            raise InputError(
                f'{what} "{format_duration(duration)}" is no multiple of the step, '
                f'"{format_duration(self.step)}". Use {choices}.'
            )
        return int(count)

    def steps_to_cover(self, duration: pd.Timedelta) -> int:
        """Steps that pass before a delay is over: a value 10 minutes late misses its own hour."""
        return int(-(-duration // self.step))

    def label(self, instants: Times) -> Times:
        """Instants as people see them."""
        return instants.tz_convert(self.zone) - self._label_shift

    def label_table(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table with every column of instants as people see it."""
        times = table.select_dtypes("datetimetz")
        return table.assign(**{name: self.label(pd.DatetimeIndex(times[name])) for name in times})

    def unlabel(self, labels: Times) -> Times:
        """The instants that labels stand for."""
        return labels.tz_convert(self.zone) + self._label_shift

    def instant(self, time: str | dt.date) -> pd.Timestamp:
        """The instant that a person means by a time. A bare date means the end of that day."""
        stamp, is_date = _parse_time(time)
        if stamp.tz is None:
            local = stamp.tz_localize(self.zone, ambiguous="NaT", nonexistent="NaT")
            if local is pd.NaT:
                raise InputError(
                    f"{time} is skipped or repeated when the clocks change in {self.timezone}. "
                    f'Add its offset, as in "{stamp:%Y-%m-%dT%H:%M}+01:00".'
                )
            stamp = local
        stamp = stamp.tz_convert(self.zone)
        if self.dated and stamp == stamp.normalize():
            return self.unlabel(stamp)
        return stamp + pd.DateOffset(days=1) if is_date else stamp

    def first_instant(self, time: str | dt.date) -> pd.Timestamp:
        """The same for the start of a span, where a bare date means that day's first step."""
        instant = self.instant(time)
        is_day = _parse_time(time)[1] and self.step < DAY
        return instant - pd.DateOffset(days=1) + self.step if is_day else instant

    def days(self, instants: pd.DatetimeIndex) -> np.ndarray:
        """The calendar day, in the study's zone, that each instant is labelled with."""
        return self.label(instants).tz_localize(None).to_numpy().astype("datetime64[D]")

    def words(self, instant: pd.Timestamp) -> str:
        """An instant for a sentence or a terminal."""
        return self.label_words(self.label(instant))

    def label_words(self, label: pd.Timestamp) -> str:
        """The same for a time from a table, which is a label already."""
        return f"{label:{'%Y-%m-%d' if self.dated else '%Y-%m-%d %H:%M'}}"


def _parse_time(time: str | dt.date) -> tuple[pd.Timestamp, bool]:
    if isinstance(time, dt.date) and time is not pd.NaT:
        return pd.Timestamp(time), not isinstance(time, dt.datetime)
    text = str(time).strip()
    try:
        # Year first only: 03/04/2021 must not be guessed.
        if re.match(r"(1[7-9]|2[01])\d\d[-/.]\d{1,2}[-/.]\d{1,2}", text):
            return pd.Timestamp(text), len(text) <= len("2022-10-13")
    except ValueError:
        pass
    raise InputError(f'"{time}" is no time. Write it year first, like "2022-10-13 18:00".')


def iso_times(labels: pd.DatetimeIndex) -> pa.Array:
    """ISO 8601 text with an offset, or null, without a Python call for each row."""
    local = labels.tz_localize(None)
    which, minutes = pd.factorize((local - labels.tz_convert(None)).fillna(ZERO) // MINUTE)
    offsets = [f"{'+-'[m < 0]}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes]
    text = pa.array(local.to_numpy("datetime64[s]"), from_pandas=True).cast(pa.string())
    text = pc.binary_replace_slice(text, 10, 11, "T")
    return pc.binary_join_element_wise(text, pa.array(offsets, pa.string()).take(which), "")
