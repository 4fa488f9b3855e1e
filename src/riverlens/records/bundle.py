"""What reading a study's files gives."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from riverlens.clock import Clock
from riverlens.records.outlook import Outlook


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
class Records:
    """A study's series on one clock.

    `values` has a float64 column for each series and a gapless, zone-aware index of instants.
    Missing is NaN. Rain is the depth that fell in the step. A weather forecast is in `outlooks`,
    and its column has what it last said of each step beforehand. `feed_faults` says why a series'
    live feed could not be read.
    """

    values: pd.DataFrame
    clock: Clock
    units: dict[str, str]
    notes: tuple[Note, ...] = ()
    outlooks: dict[str, Outlook] = field(default_factory=dict)
    feed_faults: dict[str, str] = field(default_factory=dict)
