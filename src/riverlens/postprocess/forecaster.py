"""A model and its bands for every lead, and what else a forecast on duty needs."""

from dataclasses import dataclass, replace

import pandas as pd

from riverlens.events import EventRule
from riverlens.models.base import Predictors, lstm_behind
from riverlens.models.lstm.model import Lstm
from riverlens.models.trees.model import LeadModel
from riverlens.postprocess.analogues import Experience
from riverlens.postprocess.backup import Fallback
from riverlens.postprocess.intervals import PredictionIntervals
from riverlens.postprocess.rain_response import RainResponse


@dataclass(frozen=True)
class Backup:
    """What answers while the target's own gauge is dead."""

    stand_in: Fallback
    bands: dict[pd.Timedelta, PredictionIntervals]
    peak_bands: PredictionIntervals


@dataclass(frozen=True)
class Forecaster:
    """`learned` holds the first and last issue time of each stretch that it learned from.

    `highest` is the target's highest value there. `floods_only` is set if only floods trained it.
    `peak_bands` are those of the highest value at any step up to the longest lead.
    """

    models: Predictors
    bands: dict[pd.Timedelta, PredictionIntervals]
    highest: float
    learned: tuple[tuple[pd.Timestamp, pd.Timestamp], ...]
    floods_only: EventRule | None
    flood_level: float
    peak_bands: PredictionIntervals
    backup: Backup | None
    experience: Experience
    responses: dict[pd.Timedelta, RainResponse]

    @property
    def lstm(self) -> Lstm | None:
        return lstm_behind(self.models)

    @property
    def forests(self) -> dict[pd.Timedelta, LeadModel]:
        """The models, for what only trees allow. An LSTM has none."""
        return {lead: model for lead, model in self.models.items() if isinstance(model, LeadModel)}

    def has_seen(self, instant: pd.Timestamp) -> bool:
        return any(first <= instant <= last for first, last in self.learned)

    def on_backup(self) -> "Forecaster":
        """With the backup's models and bands in place of the usual ones, if it has any."""
        if (backup := self.backup) is None:
            return self
        models = backup.stand_in.models
        return replace(self, models=models, bands=backup.bands, peak_bands=backup.peak_bands)
