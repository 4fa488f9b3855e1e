"""A model and its bands for every lead."""

from dataclasses import dataclass

import pandas as pd

from riverlens.events import EventRule
from riverlens.models.bands import Bands
from riverlens.models.model import Model


@dataclass(frozen=True)
class Forecaster:
    """`learned` holds the first and last issue time of each stretch that it learned from.

    `highest` is the target's highest value there. `floods_only` is set if only floods trained it.
    """

    models: dict[pd.Timedelta, Model]
    bands: dict[pd.Timedelta, Bands]
    highest: float
    learned: tuple[tuple[pd.Timestamp, pd.Timestamp], ...]
    floods_only: EventRule | None

    def has_seen(self, instant: pd.Timestamp) -> bool:
        return any(first <= instant <= last for first, last in self.learned)
