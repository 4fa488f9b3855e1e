"""Learn how far a backup may be relied on, by ageing the target's readings in the folds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import ZERO
from riverlens.dataset import Dataset
from riverlens.models.base import predict_leads
from riverlens.postprocess.backup import Fallback
from riverlens.postprocess.correction import ErrorCorrection, Estimates, fit_weights, learning_ages
from riverlens.postprocess.hindcast import FoldModel
from riverlens.sampling import sample_by_activity

_ROWS, _LEAST_ROWS = 3000, 500


def with_reliance(dataset: Dataset, shifts: list[FoldModel], rows: int | None) -> list[FoldModel]:
    """Every shift's backup with the weights of the folds, which are the first shifts."""
    folds = [(one.validation, one.stand_in) for one in shifts[: len(dataset.folds)] if one.stand_in]
    if not folds:
        return shifts
    reliance = _learn(dataset, folds, max(rows or _ROWS, _LEAST_ROWS))
    return [
        replace(one, stand_in=one.stand_in and replace(one.stand_in, reliance=reliance))
        for one in shifts
    ]


def _learn(
    dataset: Dataset, folds: Sequence[tuple[np.ndarray, Fallback]], size: int
) -> ErrorCorrection:
    inputs, gauge, memory = dataset.inputs, dataset.feature_set.target_gauge, folds[0][1].memory
    rows = np.flatnonzero(
        np.any([validation for validation, _ in folds], axis=0) & dataset.can_issue
    )
    heights = gauge.scale.forward(inputs.last_known[rows]).clip(min=0)
    chosen, stands_for = sample_by_activity(heights**2, size, 0)
    rows, ages = rows[chosen], learning_ages(memory)
    read_at = (rows - ages[:, None]).clip(min=0)
    is_usable = (rows >= ages[:, None]) & ~dataset.in_test[read_at]
    readings = np.where(is_usable, inputs.last_known[read_at], np.nan)

    observed = {lead: dataset.observed(lead)[rows] for lead in dataset.leads}
    observed[ZERO] = dataset.target.to_numpy()[rows]
    estimates: dict[pd.Timedelta, np.ndarray] = {lead: np.zeros(len(rows)) for lead in observed}
    then = readings.copy()
    for validation, stand_in in folds:
        if not (own := validation[rows]).any():
            continue
        models = {**stand_in.models, ZERO: stand_in.now}
        for lead, values in predict_leads(models, inputs[rows[own]]).items():
            estimates[lead][own] = values
        remembered = np.ix_(ages < memory, own)
        needed, which = np.unique(read_at[remembered], return_inverse=True)
        then[remembered] = stand_in.now.predict(inputs[needed])[which].reshape(-1, own.sum())

    def weights_at(lead: pd.Timedelta, place: int) -> np.ndarray:
        evidence = Estimates(readings[place], then[place], estimates[lead])
        return fit_weights(gauge.scale, ages[place] / memory, evidence, observed[lead], stands_for)

    weights = {lead: np.array([weights_at(lead, n) for n in range(len(ages))]) for lead in observed}
    held = gauge.max_age // dataset.clock.step
    return ErrorCorrection(gauge.scale, held, min(max(held, 2), memory), ages, weights)
