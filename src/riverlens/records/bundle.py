"""What reading a study's files gives."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from riverlens.clock import Clock, duration_words
from riverlens.errors import InputError
from riverlens.records.outlook import Outlook
from riverlens.records.plan import Plan

if TYPE_CHECKING:
    from riverlens.records.stage import GaugeRating


class RowError(InputError):
    """A fault in one row of a table, which a forecast can leave out."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = int(row)


class ConflictError(InputError):
    """Two readings for one time. `conflict` names them, without the advice."""

    def __init__(self, message: str, conflict: str = "") -> None:
        super().__init__(message)
        self.conflict = conflict


@dataclass(frozen=True)
class Note:
    """Something that reading changed (masked) or found doubtful (suspect), or a fact to know."""

    series: str
    action: Literal["masked", "suspect", "info"]
    reason: str
    count: int = 0
    first: pd.Timestamp | None = None
    last: pd.Timestamp | None = None


@dataclass(frozen=True)
class Detail:
    """Something finer than a radar's basin mean: a pixel, or a measure of its rain objects.

    `place` is a pixel's row and column in the basin, or a band's number. `per_mm` is its value
    under an even millimetre of rain, if it grows in step with the rain. A class of storm has the
    hours and km2 that divide the classes as its `cutoffs`.
    """

    key: str
    kind: Literal["object", "track", "class", "dbz", "pixel"]
    words: str
    unit: str
    place: tuple[int, ...] = ()
    per_mm: float = 0.0
    cutoffs: tuple[float, ...] = ()


@dataclass(frozen=True)
class Details:
    """`values` has a column for each key, over the instants whose grids were read."""

    about: tuple[Detail, ...]
    values: pd.DataFrame


@dataclass(frozen=True)
class Records:
    """A study's series on one clock.

    `values` has a float64 column for each series and a gapless, zone-aware index of instants.
    Missing is NaN. Rain is the depth that fell in the step. A weather forecast is in `outlooks`,
    and its column has what it last said of each step beforehand. `feed_faults` says why a series'
    live feed could not be read, and `feed_ends` how far a feed that was only tried would carry it.
    `file_faults` has a sentence on each row or archive file that a forecast went without.
    A series that is known ahead has its `Plan` among the `outlooks`.
    A radar's basin mean and bands are among the `values`, and `bands` has the latter in words. Its
    `details` are kept apart, since they are no gauges.
    """

    values: pd.DataFrame
    clock: Clock
    units: dict[str, str]
    notes: tuple[Note, ...] = ()
    outlooks: dict[str, Outlook | Plan] = field(default_factory=dict)
    feed_faults: dict[str, str] = field(default_factory=dict)
    details: dict[str, Details] = field(default_factory=dict)
    bands: dict[str, str] = field(default_factory=dict)
    feed_ends: dict[str, pd.Timestamp | None] = field(default_factory=dict)
    file_faults: tuple[str, ...] = ()
    kept: dict[str, int] = field(default_factory=dict)  # Readings, before they were put in steps.
    rating: "GaugeRating | None" = None  # The target's, once `with_rating` has found it.
    # The times of each series' readings that a person has given, which quality control accepts.
    vouched: dict[str, list[pd.Timestamp]] = field(default_factory=dict)
    # Where many issue times use these values, quality control keeps its work here.
    screenings: dict[Any, Any] | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        series = ", ".join(f"{name} ({self.units[name] or '?'})" for name in self.values)
        return (
            f"<Records: {len(self.values):,} steps of {duration_words(self.clock.step)}; {series}>"
        )
