"""Error correction: how far the backup moves from the target's last reading, by its age.

Below a river gauge the other gauges soon know better than an old reading. On a slow brook with only
rain to go by, they do not for weeks. So the weights are learned, from out-of-fold errors.
"""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from riverlens.features import Scale
from riverlens.numerics.regressions import TINY, nonnegative_fit

# The ages at which weights are learned, in memories. By the last, the reading counts for nothing.
_AGES = np.array([1 / 16, 1 / 6, 0.4, 0.8, 1, 4, 16])
# Keeps the ratio of two heights finite on a dry river, on the scale where the mean is 1.
_DRY = 0.05
# Errors beyond this many mean errors count linearly, or one storm would set the weights.
_HUBER_LIMIT = 1.5
_ROUNDS = 5
# The weights that hold for lack of rows count like one row with a term of this size.
_PRIOR_SIZE = 0.1


class Estimates(NamedTuple):
    """The last `reading`, and what the other gauges made of the river `then` and make of it now."""

    reading: np.ndarray
    then: np.ndarray
    estimate: np.ndarray

    def terms(self, scale: Scale) -> np.ndarray:
        """On the scale: the estimated change, the miss at the reading, and the whole distance.

        A river that was lower than estimated is drier too, and answers less. That holds back no
        more than a rise to the mean, so a flood on a dry river still comes through.
        """
        reading, then, estimate = map(scale.forward, self)
        wetness = np.minimum((reading.clip(min=0) + _DRY) / (then.clip(min=0) + _DRY), 1) ** 2
        change = estimate - then
        change -= (1 - wetness) * np.minimum(change, 1)
        return np.column_stack([change, wetness * (then - reading), estimate - reading])


@dataclass(frozen=True)
class ErrorCorrection:
    """The learned correction of a backup's estimates by the target's last reading.

    For each lead and for zero, the `weights` of `Estimates.terms` at each of the `ages`. Ages are
    in steps. The main model answers up to the age `held`, and what it said last fades over
    `handover` steps.
    """

    scale: Scale
    held: int = 0
    handover: int = 1
    ages: np.ndarray = field(default_factory=lambda: np.empty(0))
    weights: dict[pd.Timedelta, np.ndarray] = field(default_factory=dict)

    shrinks: ClassVar[bool] = True  # whether contributions shrink with an estimate that it lowers

    def apply(self, lead: pd.Timedelta, ages: np.ndarray, estimates: Estimates) -> np.ndarray:
        """The corrected forecast, on the scale: the reading plus the weighted terms."""
        places, known = np.log(np.maximum(ages, 1)), np.log(self.ages)
        weights = np.column_stack([np.interp(places, known, term) for term in self.weights[lead].T])
        moves = (weights * estimates.terms(self.scale)).sum(axis=1)
        return np.asarray(self.scale.forward(estimates.reading) + moves)

    def main_share(self, ages: np.ndarray) -> np.ndarray:
        """What is left of the main model's last word, which fades so that there is no jump."""
        return np.asarray(1 - (ages - self.held) / self.handover).clip(0, 1)


def learning_ages(memory: int) -> np.ndarray:
    return np.unique(np.ceil(_AGES * memory).astype(int))


def fit_weights(
    scale: Scale,
    memories: float,
    estimates: Estimates,
    observed: np.ndarray,
    stands_for: np.ndarray,
) -> np.ndarray:
    """Fit the weights of one lead and age. Beyond the memory, only the whole distance counts."""
    weights = np.array([1, memories, 0.0] if memories < 1 else [0, 0, 1.0])
    reading, later = scale.forward(estimates.reading), scale.forward(observed)
    rows = ~np.isnan(reading + later)
    if memories >= _AGES[-1] or not rows.any():
        return weights
    used, change = np.flatnonzero(weights), (later - reading)[rows]
    terms = estimates.terms(scale)[np.ix_(rows, used)]
    # An error in the root of flow is a larger one in the flow when the river is high.
    worth = (stands_for * (reading + later + 0.5 if scale.root else 1))[rows]
    prior = _PRIOR_SIZE * np.eye(len(used))
    columns, target = np.vstack([terms, prior]), np.append(change, prior @ weights[used])
    pull = worth
    for _ in range(_ROUNDS):
        pulls = np.append(pull, np.full(len(used), worth.mean()))
        weights[used] = nonnegative_fit(columns, target, pulls).clip(max=1)
        errors = np.abs(change - terms @ weights[used])
        limit = _HUBER_LIMIT * np.average(errors, weights=stands_for[rows]) + TINY
        pull = worth * limit / np.maximum(errors, limit)
    return weights
