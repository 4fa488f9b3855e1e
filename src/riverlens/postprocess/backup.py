"""Forecasts from the other gauges alone, for when the target's own has gone silent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from riverlens.clock import ZERO
from riverlens.dataset import Dataset
from riverlens.features import Inputs, memory_steps
from riverlens.models.base import Attribution, ByLead, FoldModel, Leads, Model
from riverlens.numerics.sampling import sample_by_activity
from riverlens.postprocess.correction import ErrorCorrection, Estimates, fit_weights, learning_ages

_ROWS, _LEAST_ROWS = 3000, 500


class LastObservation(NamedTuple):
    """The target's last reading for each of some rows, and its age in steps."""

    ages: np.ndarray
    readings: np.ndarray


@dataclass(frozen=True)
class Fallback:
    """Turns the estimates of a model `without_target` into forecasts, by error correction.

    The estimate at the target's last reading counts for `memory` steps.
    """

    memory: int
    target: int  # its column in `Inputs.ages`
    correction: ErrorCorrection

    @classmethod
    def fit(cls, dataset: Dataset, folds: Sequence[FoldModel], max_rows: int | None) -> Self:
        """Learn the correction by ageing the target's readings in the folds."""
        inputs, gauge = dataset.inputs, dataset.feature_set.target_gauge
        memory, size = memory_steps(dataset.clock), max(max_rows or _ROWS, _LEAST_ROWS)
        rows = np.flatnonzero(
            np.any([fold.validation for fold in folds], axis=0) & dataset.can_issue
        )
        heights = gauge.scale.forward(inputs.last_known[rows]).clip(min=0)
        chosen, stands_for = sample_by_activity(heights**2, size, 0)
        rows, ages = rows[chosen], learning_ages(memory)
        read_at = (rows - ages[:, None]).clip(min=0)
        is_usable = (rows >= ages[:, None]) & ~dataset.in_test[read_at]
        readings = np.where(is_usable, inputs.last_known[read_at], np.nan)

        observed = {lead: dataset.observed(lead)[rows] for lead in dataset.leads}
        observed[ZERO] = dataset.target.to_numpy()[rows]
        estimates: ByLead = {lead: np.zeros(len(rows)) for lead in observed}
        then = readings.copy()
        for validation, model in folds:
            in_fold = validation[rows]
            if not in_fold.any():
                continue
            blind, remembered = model.without_target(), np.ix_(ages < memory, in_fold)
            for lead, values in blind.predict(inputs[rows[in_fold]], list(observed)).items():
                estimates[lead][in_fold] = values
            then[remembered] = _present_at(blind, inputs, read_at[remembered])

        def weights_at(lead: pd.Timedelta, place: int) -> np.ndarray:
            known, memories = (readings[place], then[place], estimates[lead]), ages[place] / memory
            return fit_weights(gauge.scale, memories, Estimates(*known), observed[lead], stands_for)

        places, held = range(len(ages)), gauge.max_age // dataset.clock.step
        weights = {lead: np.array([weights_at(lead, n) for n in places]) for lead in observed}
        correction = ErrorCorrection(gauge.scale, held, min(max(held, 2), memory), ages, weights)
        return cls(memory, dataset.feature_set.target_column, correction)

    def last_observation(self, inputs: Inputs, rows: np.ndarray) -> LastObservation:
        """The target's last reading at some rows. It is NaN if its row is not in the inputs."""
        ages = inputs.ages[rows, self.target]
        earlier, found = _rows_before(inputs, rows, ages)
        return LastObservation(ages, np.where(found, inputs.last_known[earlier], np.nan))

    def predict(
        self, model: Model, inputs: Inputs, rows: np.ndarray, last: LastObservation, leads: Leads
    ) -> ByLead:
        """The forecasts at some rows of the inputs.

        The inputs also hold the rows of each one's last reading, within the memory, and of the
        last forecast that the `model` itself made from it.
        """
        correction, scale = self.correction, self.correction.scale
        values = self._corrected(model, inputs, rows, last, leads)
        handed, found = _rows_before(inputs, rows, last.ages - correction.held)
        shares = correction.main_share(last.ages)
        recent = found & (shares > 0) & ~np.isnan(inputs.last_known[handed])
        if recent.any():
            handed, which = np.unique(handed[recent], return_inverse=True)
            last = self.last_observation(inputs, handed)
            estimated = self._corrected(model, inputs, handed, last, leads)
            for lead, theirs in model.predict(inputs[handed], leads).items():
                values[lead][recent] += (
                    shares[recent] * (scale.forward(theirs) - estimated[lead])[which]
                )
        return {lead: scale.back(each) for lead, each in values.items()}

    def present(
        self, model: Model, inputs: Inputs, rows: np.ndarray, last: LastObservation
    ) -> np.ndarray:
        """An estimate of the reading that is missing."""
        return self.correction.scale.back(self._corrected(model, inputs, rows, last, [ZERO])[ZERO])

    def attribute(self, blind: Attribution, estimate: np.ndarray, value: np.ndarray) -> Attribution:
        """Move the attribution of one row's `estimate` to its corrected `value`.

        What the last reading still tells is the backup's anchor, and so part of the base. Where it
        holds the estimate down towards the floor, the contributions shrink alike.
        """
        share, floor = 1.0, self.correction.scale.floor
        if self.correction.shrinks and estimate[0] > max(value[0], floor):
            share = max(value[0] - floor, 0) / (estimate[0] - floor)
        return Attribution(value - share * (estimate - blind.base), share * blind.contributions)

    def _corrected(
        self, model: Model, inputs: Inputs, rows: np.ndarray, last: LastObservation, leads: Leads
    ) -> ByLead:
        """The forecasts on the scale. A reading beyond the memory is its own estimate."""
        blind, then, corrected = model.without_target(), last.readings.copy(), {}
        earlier, found = _rows_before(inputs, rows, last.ages)
        remembered = found & (last.ages < self.memory)
        if remembered.any():
            then[remembered] = _present_at(blind, inputs, earlier[remembered])
        for lead, values in blind.predict(inputs[rows], leads).items():
            moved = self.correction.apply(lead, last.ages, Estimates(last.readings, then, values))
            corrected[lead] = np.where(
                np.isnan(moved), self.correction.scale.forward(values), moved
            )
        return corrected


def _present_at(blind: Model, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    """The estimates of the target itself at an array of rows, many of which are the same."""
    needed, which = np.unique(rows, return_inverse=True)
    return blind.predict(inputs[needed], [ZERO])[ZERO][which].reshape(rows.shape)


def _rows_before(
    inputs: Inputs, rows: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that lie these steps before some others, and whether each is there."""
    places = inputs.rows
    earlier = places.searchsorted(places[rows] - steps).clip(max=len(places) - 1)
    return earlier, places[earlier] == places[rows] - steps
