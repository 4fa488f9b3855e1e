"""Forecasts from the other gauges alone, for when the target's own has gone silent."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from riverlens.clock import ZERO, Clock
from riverlens.features import Inputs, memory_steps
from riverlens.forest import ForestSettings
from riverlens.models.model import Model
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

    now: Model
    models: dict[pd.Timedelta, Model]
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

    def predict(self, inputs: Inputs, rows: np.ndarray) -> dict[pd.Timedelta, np.ndarray]:
        return {lead: self._corrected(lead, inputs, rows) for lead in self.models}

    def present(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return self._corrected(ZERO, inputs, rows)

    def in_long_outage(self, inputs: Inputs) -> dict[pd.Timedelta, np.ndarray]:
        return {lead: model.predict(inputs) for lead, model in self.models.items()}

    def _corrected(self, lead: pd.Timedelta, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """At some rows of an unbroken stretch of inputs, which reaches `memory` steps back."""
        scale, ages = self.now.blend.scale, inputs.ages[rows, self.target]
        scaled = scale.forward((self.models[lead] if lead else self.now).predict(inputs[rows]))
        weights = (1 - (ages + lead // self.step) / self.memory).clip(min=0) ** 2
        if (corrected := (weights > 0) & (ages <= rows)).any():
            then = inputs[(rows - ages)[corrected]]
            missed = scale.forward(then.last_known) - scale.forward(self.now.predict(then))
            scaled[corrected] += weights[corrected] * missed
        values = scale.back(scaled)
        # The plain forest works on the flow itself, where a correction can pass zero.
        return values if scale.floor else values.clip(min=0)


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """At most this many of the rows, spread over all of them and over the hours of the day."""
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]
