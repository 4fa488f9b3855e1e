"""A model and its bands for every lead, and what else a forecast on duty needs."""

from dataclasses import dataclass, replace

import pandas as pd

from riverlens.events import EventRule
from riverlens.models.base import Model
from riverlens.postprocess.analogues import TrainingSummary
from riverlens.postprocess.backup import Fallback
from riverlens.postprocess.intervals import PredictionIntervals
from riverlens.postprocess.rain_response import RainResponse
from riverlens.postprocess.weather.stage import Weather


@dataclass(frozen=True)
class Backup:
    """What answers while the target's own gauge is dead."""

    fallback: Fallback
    bands: dict[pd.Timedelta, PredictionIntervals]
    peak_bands: PredictionIntervals


@dataclass(frozen=True)
class Forecaster:
    """A model with its bands, its backup, and what it learned from.

    `learned` holds the first and last issue time of each stretch that it learned from.
    `highest` is the target's highest value there. `floods_only` is set if only floods trained it.
    `peak_bands` are those of the highest value at any step up to the longest lead.
    """

    model: Model
    bands: dict[pd.Timedelta, PredictionIntervals]
    highest: float
    learned: tuple[tuple[pd.Timestamp, pd.Timestamp], ...]
    floods_only: EventRule | None
    flood_level: float
    peak_bands: PredictionIntervals
    backup: Backup | None
    training: TrainingSummary
    responses: dict[pd.Timedelta, RainResponse]
    weather: Weather | None = None

    @property
    def leads(self) -> list[pd.Timedelta]:
        return list(self.bands)

    def has_seen(self, instant: pd.Timestamp) -> bool:
        return any(first <= instant <= last for first, last in self.learned)

    def on_backup(self) -> "Forecaster":
        """With the backup's model and bands in place of the usual ones, if it has any."""
        if (backup := self.backup) is None:
            return self
        model = self.model.without_target()
        return replace(self, model=model, bands=backup.bands, peak_bands=backup.peak_bands)
