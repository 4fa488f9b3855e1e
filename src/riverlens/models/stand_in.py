"""Forecasts from the other gauges alone, for when the target's own has gone silent."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from riverlens.clock import ZERO, Clock
from riverlens.features import FeatureSet, Inputs, memory_steps
from riverlens.forest import ForestSettings
from riverlens.models.lstm import ByLead, Lstm, LstmLead
from riverlens.models.predictor import Predictor, Predictors, predict_leads
from riverlens.models.recipe import Recipe

# Its error is mostly what the other gauges cannot know, which more trees or rows would not mend.
_FOREST = ForestSettings(n_estimators=10, max_features=0.2, min_samples_leaf=10)
_MOST_ROWS = 3000


@dataclass(frozen=True)
class StandIn:
    """A model for each lead, and one for `now`, that see nothing of the target.

    What the latter got wrong at the target's last reading corrects the others, and fades away over
    `memory` steps.
    """

    now: Predictor
    models: Predictors
    step: pd.Timedelta
    memory: int
    target: int  # its column in `Inputs.ages`

    @classmethod
    def fit(
        cls,
        recipe: Recipe,
        inputs: Inputs,
        observed: Mapping[pd.Timedelta, np.ndarray],
        learns: np.ndarray,
        clock: Clock,
    ) -> Self:
        """`observed` has the target at each lead, and at lead zero."""
        feature_set = recipe.feature_set
        blind = replace(
            recipe,
            forest=_FOREST,
            feature_set=replace(feature_set, simulates=True),
            columns=feature_set.columns_without_target(),
        )
        models = {}
        for lead, values in observed.items():
            rows = evenly(np.flatnonzero(learns & ~np.isnan(values)), _MOST_ROWS)
            models[lead] = blind.fit(inputs[rows], values[rows])
        now = models.pop(ZERO)
        return cls(now, models, clock.step, memory_steps(clock), feature_set.target_column)

    @classmethod
    def of_lstm(cls, lstm: Lstm, feature_set: FeatureSet, clock: Clock) -> Self:
        """An LSTM is its own backup, since it has learned with the target hidden."""
        blind = replace(lstm, blind=True)
        now = LstmLead(blind, ZERO)
        return cls(now, blind.models, clock.step, memory_steps(clock), feature_set.target_column)

    def predict(self, inputs: Inputs, rows: np.ndarray) -> ByLead:
        """At some rows of the inputs, which also hold the row of each one's last reading."""
        return self._corrected(self.models, inputs, rows)

    def present(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """An estimate of the reading that is missing."""
        return self._corrected({ZERO: self.now}, inputs, rows)[ZERO]

    def _corrected(self, models: Predictors, inputs: Inputs, rows: np.ndarray) -> ByLead:
        scale, ages, missed = self.now.scale, inputs.ages[rows, self.target], np.zeros(len(rows))
        places = inputs.past.ends
        read_at = places[rows] - ages
        if (remembered := (ages < self.memory) & np.isin(read_at, places)).any():
            readings, which = np.unique(read_at[remembered], return_inverse=True)
            then = inputs[places.searchsorted(readings)]
            errors = scale.forward(then.last_known) - scale.forward(self.now.predict(then))
            missed[remembered] = errors[which]
        corrected = {}
        for lead, values in predict_leads(models, inputs[rows]).items():
            weights = (1 - (ages + lead // self.step) / self.memory).clip(min=0) ** 2
            values = scale.back(scale.forward(values) + weights * missed)
            # The plain forest works on the flow itself, where a correction can pass zero.
            corrected[lead] = values if scale.floor else values.clip(min=0)
        return corrected


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """At most this many of the rows, spread over all of them and over the hours of the day."""
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]
