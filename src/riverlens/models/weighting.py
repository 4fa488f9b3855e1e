"""The weight of one forecast in a blend with another, from their out-of-fold errors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from riverlens.clock import DAY, Clock

# The standard deviation of a weight about its prior.
PRIOR_SPREAD = 0.13
# Errors within this time of each other count as those of one storm.
_STORM = 5 * DAY


class Trial(NamedTuple):
    """At some weighted rows, one forecast's errors, and how far another one differs from it."""

    rows: np.ndarray
    weights: np.ndarray
    errors: np.ndarray
    differences: np.ndarray


def blend_weight(trials: Sequence[Trial], train: np.ndarray, prior: float, clock: Clock) -> float:
    """The other forecast's weight of least squared error at the rows that a model may `train` on.

    It is shrunk towards the `prior` by its standard error, which is that of a jackknife over
    storms. So a weight that rests on one flood moves little.
    """
    if not trials:
        return round(prior, 3)
    rows, weights, errors, differences = map(np.concatenate, zip(*trials, strict=True))
    usable = train[rows] & ~np.isnan(errors + differences)
    storms, pulls = rows[usable] // clock.steps_to_cover(_STORM), (weights * differences)[usable]
    along, squares = (
        np.bincount(storms, pulls * values[usable]) for values in (errors, differences)
    )
    along, squares = along[squares > 0], squares[squares > 0]
    if len(squares) < 2 or squares.max() > (1 - 1e-9) * squares.sum():
        return round(prior, 3)
    left_out = (along.sum() - along) / (squares.sum() - squares)
    variance = (len(left_out) - 1) * left_out.var()
    learned = PRIOR_SPREAD**2 / (PRIOR_SPREAD**2 + variance)
    return round(float(np.clip(prior + learned * (along.sum() / squares.sum() - prior), 0, 1)), 3)
