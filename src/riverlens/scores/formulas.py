"""The scores' formulas. Each is called as `score(observed, forecast, persistence=None)`.

All scores share their rows: those with an observation and, if it is given, a persistence value.
A missing forecast in such a row is a miss and is never dropped. It is scored as persistence, which
is what the user was left with; without persistence the score is NaN.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from riverlens.errors import InputError

# Log NSE's offset, as a share of the mean observation, so that it scales with the unit.
LOG_OFFSET = 0.01
# Below this share of the values' size, a spread or a sum is rounding error.
ROUNDING = 1e-12


class ScoreFunction(Protocol):
    def __call__(
        self, observed: ArrayLike, forecast: ArrayLike, persistence: ArrayLike | None = None
    ) -> float: ...


class Rows(NamedTuple):
    observed: np.ndarray
    forecast: np.ndarray
    persistence: np.ndarray


def shared_rows(observed: ArrayLike, forecast: ArrayLike, persistence: ArrayLike | None) -> Rows:
    """The rows that count, with persistence standing in for each missed forecast."""
    last_known = np.full(np.shape(observed), np.nan) if persistence is None else persistence
    rows = Rows(*(np.asarray(values, float) for values in (observed, forecast, last_known)))
    for name, values in rows._asdict().items():
        if values.shape != (rows.observed.size,):
            raise InputError(
                f"{name} has shape {values.shape}, and there are {rows.observed.size} "
                "observations. Give flat sequences of the same length."
            )
    counts = np.isfinite(rows.observed) & (persistence is None or np.isfinite(rows.persistence))
    issued = np.where(np.isfinite(rows.forecast), rows.forecast, rows.persistence)
    return Rows(rows.observed[counts], issued[counts], rows.persistence[counts])


def _score(formula: Callable[[Rows], float]) -> ScoreFunction:
    """Give a formula the common signature and the common rows."""

    def score(
        observed: ArrayLike, forecast: ArrayLike, persistence: ArrayLike | None = None
    ) -> float:
        rows = shared_rows(observed, forecast, persistence)
        return float(formula(rows)) if rows.observed.size else math.nan

    # Not functools.wraps, which would advertise the formula's signature.
    for attribute in ("__name__", "__qualname__", "__doc__"):
        setattr(score, attribute, getattr(formula, attribute))
    return score


def _root_mean_square(values: np.ndarray) -> float:
    return math.sqrt(np.mean(values**2))


def _divide(numerator: float, denominator: float, values: np.ndarray) -> float:
    """A quotient, or NaN if the denominator is nothing beside the values that it came from."""
    is_sound = abs(denominator) > ROUNDING * np.abs(values).max()
    return numerator / denominator if is_sound else math.nan


def _error_ratio(observed: np.ndarray, forecast: np.ndarray, reference: np.ndarray) -> float:
    errors = _root_mean_square(forecast - observed), _root_mean_square(reference - observed)
    return _divide(*errors, observed)


def _efficiency(observed: np.ndarray, forecast: np.ndarray) -> float:
    return 1 - _error_ratio(observed, forecast, observed.mean()) ** 2


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    covariance = float(np.mean((first - first.mean()) * (second - second.mean())))
    return _divide(_divide(covariance, first.std(), first), second.std(), second)


@_score
def persistence_index(rows: Rows) -> float:
    """1 - sum((forecast - observed)^2) / sum((persistence - observed)^2). 0 is no gain."""
    return 1 - _error_ratio(*rows) ** 2


@_score
def rmse_ratio(rows: Rows) -> float:
    """The forecast's RMSE over persistence's. Below 1 is a gain."""
    return _error_ratio(*rows)


@_score
def nse(rows: Rows) -> float:
    """Nash-Sutcliffe: 1 - sum((forecast - observed)^2) / sum((observed - mean(observed))^2)."""
    return _efficiency(rows.observed, rows.forecast)


@_score
def log_nse(rows: Rows) -> float:
    """NSE of ln(value + mean(observed) / 100). A forecast below zero counts as zero."""
    offset = LOG_OFFSET * rows.observed.mean()
    if offset <= 0 or rows.observed.min() < 0:
        return math.nan
    return _efficiency(np.log1p(rows.observed / offset), np.log1p(rows.forecast.clip(0) / offset))


@_score
def kge(rows: Rows) -> float:
    """Kling-Gupta: 1 - sqrt((r - 1)^2 + (ratio of deviations - 1)^2 + (ratio of means - 1)^2)."""
    observed, forecast, _ = rows
    parts = (
        _correlation(observed, forecast),
        _divide(forecast.std(), observed.std(), observed),
        _divide(forecast.mean(), observed.mean(), observed),
    )
    return 1 - math.dist(parts, (1, 1, 1))


@_score
def rmse(rows: Rows) -> float:
    """sqrt(mean((forecast - observed)^2))."""
    return _root_mean_square(rows.forecast - rows.observed)


@_score
def mae(rows: Rows) -> float:
    """mean(|forecast - observed|)."""
    return np.abs(rows.forecast - rows.observed).mean()


@_score
def r2_pearson(rows: Rows) -> float:
    """The square of Pearson's correlation, which is blind to bias."""
    return _correlation(rows.observed, rows.forecast) ** 2


@_score
def bias(rows: Rows) -> float:
    """100 sum(forecast - observed) / |sum(observed)|. Positive is too high, also below a datum."""
    error = (rows.forecast - rows.observed).mean()
    return 100 * _divide(error, abs(rows.observed.mean()), rows.observed)


def pinball_loss(observed: ArrayLike, forecast: ArrayLike, quantile: float) -> float:
    """mean(max(q e, (q - 1) e)), for a forecast of the quantile q and e = observed - forecast."""
    if not 0 <= quantile <= 1:
        raise InputError(f"{quantile} is no quantile. Give a share between 0 and 1, like 0.95.")
    rows = shared_rows(observed, forecast, None)
    errors = rows.observed - rows.forecast
    losses = np.maximum(quantile * errors, (quantile - 1) * errors)
    return float(losses.mean()) if losses.size else math.nan


def ensemble_crps(observed: ArrayLike, members: ArrayLike) -> np.ndarray:
    """The continuous ranked probability score of each forecast, whose members are the last axis.

    It is mean(|x - observed|) - mean(|x - x'|) / 2, which for one member is the absolute error.
    """
    errors = np.sort(members, axis=-1) - np.asarray(observed, float)[..., None]
    levels = (np.arange(errors.shape[-1]) + 0.5) / errors.shape[-1]
    return np.asarray(2 * np.mean(errors * ((errors > 0) - levels), axis=-1))
