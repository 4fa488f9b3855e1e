"""A model and its bands for every lead, and what else a forecast on duty needs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverlens.events import EventRule
from riverlens.features import Inputs
from riverlens.models.bands import Bands
from riverlens.models.experience import Experience
from riverlens.models.model import Model
from riverlens.models.rain_response import RainResponse
from riverlens.models.stand_in import StandIn


@dataclass(frozen=True)
class Backup:
    """What answers while the target's own gauge is dead."""

    stand_in: StandIn
    bands: dict[pd.Timedelta, Bands]
    peak_bands: Bands


@dataclass(frozen=True)
class Forecaster:
    """`learned` holds the first and last issue time of each stretch that it learned from.

    `highest` is the target's highest value there. `floods_only` is set if only floods trained it.
    `peak_bands` are those of the highest value at any step up to the longest lead.
    """

    models: dict[pd.Timedelta, Model]
    bands: dict[pd.Timedelta, Bands]
    highest: float
    learned: tuple[tuple[pd.Timestamp, pd.Timestamp], ...]
    floods_only: EventRule | None
    flood_level: float
    peak_bands: Bands
    backup: Backup | None
    experience: Experience
    responses: dict[pd.Timedelta, RainResponse]

    def has_seen(self, instant: pd.Timestamp) -> bool:
        return any(first <= instant <= last for first, last in self.learned)

    def on_backup(self) -> "Forecaster":
        """With the backup's models and bands in place of the usual ones, if it has any."""
        if (backup := self.backup) is None:
            return self
        models = backup.stand_in.models
        return replace(self, models=models, bands=backup.bands, peak_bands=backup.peak_bands)


def ensemble_doubt(model: Model, inputs: Inputs) -> np.ndarray:
    """How far the forecast moves, in the target's unit, with the spread of a weather ensemble."""
    if not inputs.spread.any():
        return np.zeros(len(inputs))
    wetter = inputs.X.copy()
    wetter[:, -inputs.spread.shape[1] :] += inputs.spread
    low, high = model.predict(inputs), model.predict(replace(inputs, X=wetter))
    return np.abs(high - low)
