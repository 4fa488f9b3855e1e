"""Climatology: the river does what it did in the same calendar month of training."""

from typing import NamedTuple, Self

import numpy as np

from riverlens.dataset import Dataset
from riverlens.postprocess.traces import LEVELS
from riverlens.scores import ensemble_crps
from riverlens.splits import Fold


class Climatology(NamedTuple):
    """At each row of a record, the mean of its month, and the CRPS of that month's values."""

    mean: np.ndarray
    crps: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset, fold: Fold) -> Self:
        """For the rows that a fold forecasts. A month that its training lacks gets all of that."""
        observed = dataset.target.to_numpy()
        months = dataset.clock.label(dataset.target.index).month.to_numpy()
        learns = fold.train & dataset.eligible & ~np.isnan(observed)
        issued, ahead = np.flatnonzero(fold.validation), dataset.clock.steps(dataset.horizon)
        valid = np.arange(issued[0], min(issued[-1] + ahead + 1, len(months)))
        mean, crps = np.full((2, len(months)), np.nan)
        for month in np.unique(months[valid]):
            own, rows = learns & (months == month), valid[months[valid] == month]
            values = observed[own if own.any() else learns]
            mean[rows] = values.mean()
            crps[rows] = ensemble_crps(observed[rows], np.quantile(values, LEVELS))
        return cls(mean, crps)
