"""One series being read: its settings, the words of its messages, and the notes taken."""

import datetime as dt
import json
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from riverlens.clock import parse_zone, standard_time
from riverlens.errors import InputError
from riverlens.records.bundle import Note
from riverlens.study import SeriesSettings

# While reading, an instant is an int64 count of seconds since 1970 in UTC.
SECONDS_A_DAY = 86_400


def as_timestamp(seconds: int) -> pd.Timestamp:
    return pd.Timestamp(int(seconds), unit="s", tz="UTC").as_unit("us")


def as_duration(seconds: int) -> pd.Timedelta:
    return pd.Timedelta(seconds=int(seconds))


def as_seconds(duration: dt.timedelta | None) -> int:
    return int(duration.total_seconds()) if duration else 0


def standard_offset(timezone: str) -> int:
    """A zone's seconds east of UTC, without daylight saving."""
    return as_seconds(standard_time(parse_zone(timezone)).utcoffset(None))


def quoted(text: object) -> str:
    """Text from a file, safe to print and to paste into a study."""
    return json.dumps(str(text)[:120], ensure_ascii=False)


@dataclass
class Request:
    name: str
    settings: SeriesSettings
    timezone: str = "UTC"
    until: int | None = None
    step: int | None = None  # The study's own, if it sets one.
    shares_file: bool = False  # If so, a column is never taken merely for being the only one.
    is_timed: bool = True  # The rows of a rating are not.
    usual_time_format: str | None = None  # For a feed, that of its archive.
    notes: list[Note] = field(default_factory=list)

    @property
    def column(self) -> int | str:
        """The heading or the number of the series' column, which by default has its name."""
        return self.name if self.settings.column is None else self.settings.column

    def with_settings(self, **changes: object) -> Self:
        """A request with some other settings, whose notes go to this one."""
        return replace(self, settings=self.settings.model_copy(update=changes))

    def add(self, line: str) -> str:
        """The sentence that tells which line mends the study."""
        return f"Add {line} to [series.{self.name}]."

    def refusal(self, fault: str, line: str) -> InputError:
        return InputError(f"{fault} {self.add(line)}")

    def tell(self, reason: str, action: Literal["suspect", "info"] = "info") -> None:
        """Note something about the whole series, once."""
        if (note := Note(self.name, action, reason)) not in self.notes:
            self.notes.append(note)

    def note(
        self, action: Literal["masked", "suspect", "info"], reason: str, instants: np.ndarray
    ) -> None:
        """Note something about some readings, if there are any."""
        if len(instants):
            first, last = as_timestamp(instants.min()), as_timestamp(instants.max())
            self.notes.append(Note(self.name, action, reason, len(instants), first, last))
