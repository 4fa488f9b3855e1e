"""What reading a study's files gives."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from riverlens.clock import Clock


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
    Missing is NaN. Rain is the depth that fell in the step.
    """

    values: pd.DataFrame
    clock: Clock
    units: dict[str, str]
    notes: tuple[Note, ...] = ()
