"""Where an effect starts and where it levels off."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riverlens.errors import InputError

_POINTS = 101
_LEAST_FIT = 0.85  # of the curve's variance, below which no ramp describes it
# A flat stretch counts if it takes up this share of the range.
_LEAST_FOOT, _LEAST_PLATEAU = 0.05, 0.25


class Thresholds(NamedTuple):
    """The shape of an effect curve. `starts` and `saturates` are NaN without such a corner."""

    shape: Literal["rises", "falls", "irregular", "flat"]
    starts: float
    saturates: float
    change: float  # from the lowest value to the highest; for an irregular curve, its whole span


def effect_thresholds(values: ArrayLike, effects: ArrayLike) -> Thresholds:
    """The corners of the ramp (flat, sloping, flat) that fits an effect curve best.

    Parameters
    ----------
    values, effects
        The curve's points, as from `partial_dependence` or `accumulated_local_effects`.

    Returns
    -------
    Thresholds
        The curve's `shape`, where it `starts` and `saturates`, and its `change`.
    """
    x, y = np.asarray(values, float), np.asarray(effects, float)
    if x.ndim != 1 or x.shape != y.shape or not len(x) or not np.isfinite([x, y]).all():
        raise InputError("values and effects must be two lists of finite numbers, of one length.")
    order = np.argsort(x)
    x, y = x[order], y[order]
    if x[0] == x[-1] or np.ptp(y) <= 1e-12 * np.abs(y).max():
        return Thresholds("flat", math.nan, math.nan, 0.0)

    along = np.linspace(0, 1, _POINTS)
    curve = np.interp(x[0] + along * np.ptp(x), x, y)
    curve -= curve.mean()
    feet, tops = (along[::2][ends] for ends in np.triu_indices(len(along[::2]), 1))
    ramps = ((along - feet[:, None]) / (tops - feet)[:, None]).clip(0, 1)
    ramps -= ramps.mean(axis=1, keepdims=True)
    matches = ramps @ curve / np.linalg.norm(ramps, axis=1)
    best = np.argmax(np.abs(matches))
    if matches[best] ** 2 <= _LEAST_FIT * (curve @ curve):
        change = float(y[-1] - y[0])
        if abs(change) >= _LEAST_FIT * np.abs(np.diff(y)).sum():  # a staircase
            return Thresholds("rises" if change > 0 else "falls", math.nan, math.nan, change)
        return Thresholds("irregular", math.nan, math.nan, float(np.ptp(y)))
    foot, top = x[0] + np.ptp(x) * np.array([feet[best], tops[best]])
    return Thresholds(
        "rises" if matches[best] > 0 else "falls",
        float(foot) if feet[best] >= _LEAST_FOOT else math.nan,
        float(top) if tops[best] <= 1 - _LEAST_PLATEAU else math.nan,
        float(y[-1] - y[0]),
    )
