"""Forecasts from the other gauges alone, for when the target's own has gone silent."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from riverlens.clock import ZERO, Clock
from riverlens.features import FeatureSet, Inputs, memory_steps
from riverlens.forest import ForestSettings
from riverlens.models.base import Predictor, Predictors, predict_leads
from riverlens.models.lstm.model import ByLead, Lstm, LstmLead
from riverlens.models.trees.config import TreeConfig
from riverlens.postprocess.correction import ErrorCorrection, Estimates
from riverlens.sampling import evenly

# Its error is mostly what the other gauges cannot know, which more trees or rows would not mend.
_FOREST = ForestSettings(n_estimators=10, max_features=0.2, min_samples_leaf=10)
_MOST_ROWS = 3000


class LastObservation(NamedTuple):
    """The target's last reading for each of some rows, and its age in steps."""

    ages: np.ndarray
    readings: np.ndarray


@dataclass(frozen=True)
class Fallback:
    """A model for each lead, and one for `now`, that see nothing of the target.

    `reliance` weighs their estimates against the target's last reading. Without it they count in
    full, and what `now` got wrong at that reading corrects them, fading over `memory` steps.
    """

    now: Predictor
    models: Predictors
    step: pd.Timedelta
    memory: int
    target: int  # its column in `Inputs.ages`
    reliance: ErrorCorrection | None = None

    @classmethod
    def fit(
        cls,
        config: TreeConfig,
        inputs: Inputs,
        observed: Mapping[pd.Timedelta, np.ndarray],
        train_mask: np.ndarray,
        clock: Clock,
    ) -> Self:
        """`observed` has the target at each lead, and at lead zero."""
        feature_set = config.feature_set
        blind = replace(
            config,
            forest=_FOREST,
            feature_set=replace(feature_set, simulates=True),
            columns=feature_set.columns_without_target(),
        )
        models = {}
        for lead, values in observed.items():
            rows = evenly(np.flatnonzero(train_mask & ~np.isnan(values)), _MOST_ROWS)
            models[lead] = blind.fit(inputs[rows], values[rows])
        now = models.pop(ZERO)
        return cls(now, models, clock.step, memory_steps(clock), feature_set.target_column)

    @classmethod
    def of_lstm(cls, lstm: Lstm, feature_set: FeatureSet, clock: Clock) -> Self:
        """An LSTM is its own backup, since it has learned with the target hidden."""
        blind = replace(lstm, blind=True)
        now = LstmLead(blind, ZERO)
        return cls(now, blind.models, clock.step, memory_steps(clock), feature_set.target_column)

    def silence(self, inputs: Inputs, rows: np.ndarray) -> LastObservation:
        """A reading whose row is not among the inputs is NaN."""
        ages = inputs.ages[rows, self.target]
        earlier, found = _rows_before(inputs, rows, ages)
        return LastObservation(ages, np.where(found, inputs.last_known[earlier], np.nan))

    def predict(
        self, inputs: Inputs, rows: np.ndarray, silence: LastObservation, main: Predictors
    ) -> ByLead:
        """At some rows of the inputs. Those also hold the rows of each one's last reading, within
        the memory, and of the last forecast that the `main` models made from it.
        """
        if (reliance := self.reliance) is None:
            return self._faded(self.models, inputs, rows, silence)
        scale, values = reliance.scale, self._weighed(reliance, self.models, inputs, rows, silence)
        handed, found = _rows_before(inputs, rows, silence.ages - reliance.held)
        shares = reliance.main_share(silence.ages)
        if (recent := found & (shares > 0) & ~np.isnan(inputs.last_known[handed])).any():
            handed, which = np.unique(handed[recent], return_inverse=True)
            own = self._weighed(reliance, self.models, inputs, handed, self.silence(inputs, handed))
            for lead, theirs in predict_leads(main, inputs[handed]).items():
                values[lead][recent] += shares[recent] * (scale.forward(theirs) - own[lead])[which]
        return {lead: scale.back(each) for lead, each in values.items()}

    def present(self, inputs: Inputs, rows: np.ndarray, silence: LastObservation) -> np.ndarray:
        """An estimate of the reading that is missing."""
        models = {ZERO: self.now}
        if (reliance := self.reliance) is None:
            return self._faded(models, inputs, rows, silence)[ZERO]
        return reliance.scale.back(self._weighed(reliance, models, inputs, rows, silence)[ZERO])

    def _estimates_then(
        self, inputs: Inputs, rows: np.ndarray, silence: LastObservation
    ) -> np.ndarray:
        """Of the last readings. One that is beyond the memory stands for itself."""
        earlier, found = _rows_before(inputs, rows, silence.ages)
        then = silence.readings.copy()
        if (remembered := found & (silence.ages < self.memory)).any():
            needed, which = np.unique(earlier[remembered], return_inverse=True)
            then[remembered] = self.now.predict(inputs[needed])[which]
        return then

    def _weighed(
        self,
        reliance: ErrorCorrection,
        models: Predictors,
        inputs: Inputs,
        rows: np.ndarray,
        silence: LastObservation,
    ) -> ByLead:
        then, weighed = self._estimates_then(inputs, rows, silence), {}
        for lead, values in predict_leads(models, inputs[rows]).items():
            own = reliance.weigh(lead, silence.ages, Estimates(silence.readings, then, values))
            weighed[lead] = np.where(np.isnan(own), reliance.scale.forward(values), own)
        return weighed

    def _faded(
        self, models: Predictors, inputs: Inputs, rows: np.ndarray, silence: LastObservation
    ) -> ByLead:
        scale, then, faded = self.now.scale, self._estimates_then(inputs, rows, silence), {}
        missed = np.nan_to_num(scale.forward(silence.readings) - scale.forward(then))
        for lead, values in predict_leads(models, inputs[rows]).items():
            weights = (1 - (silence.ages + lead // self.step) / self.memory).clip(min=0) ** 2
            values = scale.back(scale.forward(values) + weights * missed)
            # The plain forest works on the flow itself, where a correction can pass zero.
            faded[lead] = values if scale.floor else values.clip(min=0)
        return faded


def _rows_before(
    inputs: Inputs, rows: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that lie these steps before some others, and whether each is there."""
    places = inputs.rows
    earlier = places.searchsorted(places[rows] - steps).clip(max=len(places) - 1)
    return earlier, places[earlier] == places[rows] - steps
