"""The model's error, as whole paths from cross-validation, sized by what is known at issue.

On the target's scale, trace k at a node is

    dry + z(k) * size + runoff(k) * (1 + z(k) * share)

`dry` is the forecast without further rain, and `runoff` what the trace's rain adds. `z` is a path
of standardised errors, which is 1 at its 95 % quantile and -1 at its 5 % quantile. `size` is linear
in the predictors. It and `share` are fitted for each side by quantile regression, to the errors
that remain when the rain and the inflows that followed are known.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from riverlens.features import FeatureSet, Inputs
from riverlens.numerics.regressions import TINY, fit_quantile, weighted_quantiles
from riverlens.postprocess.traces import LEVELS, TRACES, lattice
from riverlens.study.series import RIVER_KINDS

# Each predictor's coefficient before any error is seen.
PRIORS = {
    "constant": 0.1,
    "height": 0.3,
    "change": 0.2,
    "rise": 0.3,
    "pace": 0.7,
    "held rain": 0.3,
    "disagreement": 0.3,
    "recent rain": 0.3,
    "forecast rain": 0.1,
    "runoff": 0.35,
}
PRIOR_WEIGHT = 0.02
# The quantile that is fitted for the band's edge. New floods err a little more than the folds did.
FITTED_LEVEL = 0.96
# A gauge's loss always shows in the band, even if the folds did as well without it.
LEAST_INFLATION = 1.15
# Of a trace's runoff, no error takes away more than all but this share.
_LEAST_RUNOFF = 0.05
_PACE_STEPS = 3
# Brings the predictors that are no movement to about the size of one.
_SMALL = 0.1
_NORMAL_95 = 1.645
_GOLDEN = (5**0.5 - 1) / 2


class ErrorSample(NamedTuple):
    """Out-of-fold errors as rows by nodes, with their predictors on a last axis.

    The `weights` are zero where nothing was observed.
    """

    predictors: np.ndarray
    errors: np.ndarray
    weights: np.ndarray


def error_predictors(
    feature_set: FeatureSet,
    inputs: Inputs,
    steps: np.ndarray,
    forecasts: Sequence[np.ndarray],
    step: pd.Timedelta,
) -> np.ndarray:
    """The predictors but the runoff, as rows by nodes by predictors. None is negative.

    `forecasts` are on the scale: the river now, the centre, the dry forecast, that if the soil held
    back none of the rain that has fallen, and the water balance's own.
    """
    now, centre, dry, sealed, balance = forecasts
    is_read = ~np.isnan(inputs.last_known[:, None])
    pace, rain, ahead = _volatility(feature_set, inputs, step)
    age = inputs.ages[:, [feature_set.target_column]]
    columns = (
        np.array(_SMALL),
        _SMALL * np.abs(now),
        np.abs(dry - now),
        (centre - now).clip(min=0),
        is_read * pace * np.sqrt(steps + age),
        sealed - dry,
        np.abs(balance - centre),
        _SMALL * np.sqrt(rain),
        _SMALL * np.sqrt(ahead),
    )
    return np.stack(np.broadcast_arrays(*columns), axis=2)


def _volatility(feature_set: FeatureSet, inputs: Inputs, step: pd.Timedelta) -> np.ndarray:
    """Columns of the target's pace, the recent rain and the forecast rain."""
    weights = np.zeros((3, len(feature_set.volatility)))
    for column, feature in enumerate(feature_set.volatility):
        kind = feature_set.gauges[feature.series].kind
        is_target = feature.series == feature_set.target and kind in RIVER_KINDS
        steps = feature.window / step
        if feature.looks_ahead:
            weights[2, column] = 1
        elif kind == "rain" and feature.take == "sum":
            weights[1, column] = 1
        elif is_target and feature.take == "change" and steps <= _PACE_STEPS:
            weights[0, column] = 1 / steps
    weights /= np.count_nonzero(weights, axis=1, keepdims=True).clip(min=1)
    found = weights @ np.abs(inputs.volatility).T
    found[2] += inputs.spread.sum(axis=1)
    return np.asarray(found[:, :, None])


@dataclass(frozen=True)
class ErrorPaths:
    """`paths` are the standardised errors, as nodes by traces.

    `coefficients` are by case, side (below, above), node and predictor. The first case has all
    gauges, and each other one is an outage. `outages` has each gauge's share in each outage.
    """

    paths: np.ndarray
    coefficients: np.ndarray
    outages: np.ndarray

    @classmethod
    def fit(cls, sample: ErrorSample, gauges: int) -> Self:
        coefficients = _coefficients(sample, np.array([*PRIORS.values()]))
        below, above = np.einsum("rnp,snp->srn", sample.predictors, coefficients)
        standard = sample.errors / np.where(sample.errors > 0, above, below)
        return cls(_paths(standard, sample.weights), coefficients[None], np.zeros((gauges, 0)))

    @classmethod
    def of_simulation(cls, simulated: np.ndarray, observed: np.ndarray, gauges: int) -> Self:
        """Errors that follow the simulated value alone. Both are on the scale."""
        predictors = np.zeros((len(simulated), 1, len(PRIORS)))
        predictors[:, 0, :2] = _SMALL * np.column_stack(
            [np.ones(len(simulated)), np.abs(simulated)]
        )
        errors = (observed - simulated)[:, None]
        found = cls.fit(ErrorSample(predictors, errors, np.ones(errors.shape)), gauges)
        return replace(found, coefficients=found.coefficients * predictors.any(axis=(0, 1)))

    @classmethod
    def of_bias(cls, estimated: np.ndarray, observed: np.ndarray) -> Self:
        """Errors that grow with the estimate, and are too large for the priors to bear on them."""
        shares = ((observed - estimated) / (1 + estimated))[:, None]
        edges = np.maximum(np.quantile(shares, [1 - FITTED_LEVEL, FITTED_LEVEL]) * [-1, 1], TINY)
        coefficients = np.zeros((1, 2, 1, len(PRIORS)))
        coefficients[..., :2] = edges[:, None, None] / _SMALL
        standard = shares / np.where(shares > 0, edges[1], edges[0])
        return cls(_paths(standard, np.ones(standard.shape)), coefficients, np.zeros((0, 0)))

    def refitted(self, sample: ErrorSample) -> np.ndarray:
        """The coefficients for the errors of a run without some gauges."""
        return _coefficients(sample, np.maximum(self.coefficients[0], [*PRIORS.values()]))

    def in_proportion(self, share: float) -> np.ndarray:
        """The coefficients for further errors whose RMSE is a share of the height on the scale."""
        found = self.coefficients[0].copy()
        found[:, :, :2] += _NORMAL_95 * share / _SMALL
        return found

    def with_bias(self, bias: "ErrorPaths") -> Self:
        """These errors and those `of_bias`, which last throughout each trace."""
        found, names = self.coefficients[:1].copy(), list(PRIORS)
        found += bias.coefficients
        # They grow with the river, so with its rise and its runoff as with its height.
        share = _SMALL * bias.coefficients[..., [names.index("height")]]
        found[..., [names.index("rise"), names.index("runoff")]] += share
        paths = np.repeat(bias.paths, len(self.paths), axis=0)
        return replace(self, paths=paths, coefficients=found, outages=self.outages[:, :0])

    def with_outage(self, gauges: Sequence[int], coefficients: np.ndarray) -> Self:
        shares = np.isin(np.arange(len(self.outages)), gauges) / len(gauges)
        return replace(
            self,
            coefficients=np.vstack([self.coefficients, coefficients[None]]),
            outages=np.column_stack([self.outages, shares]),
        )

    def sizes(self, predictors: np.ndarray, lost: np.ndarray) -> np.ndarray:
        """The errors' sizes, as sides by rows by nodes. `lost` is 0 to 1, by row and gauge.

        What several outages add to the usual size adds up as variances do.
        """

        def of_case(case: int | np.integer, rows: np.ndarray | slice) -> np.ndarray:
            return np.einsum("rnp,snp->srn", predictors[rows], self.coefficients[case, :, :, :-1])

        usual, shares = of_case(0, slice(None)), lost @ self.outages
        squares = usual**2
        for outage in np.flatnonzero(shares.any(axis=0)):
            rows = np.flatnonzero(shares[:, outage])
            without = np.maximum(of_case(1 + outage, rows), LEAST_INFLATION * usual[:, rows])
            squares[:, rows] += shares[rows, outage, None] ** 2 * (without**2 - usual[:, rows] ** 2)
        return np.sqrt(squares)

    @property
    def runoff_factors(self) -> np.ndarray:
        """Factors on the runoff, as nodes by traces. All are positive: more rain lowers none."""
        below, above = self.coefficients[0, :, :, -1:]
        return (1 + self.paths * np.where(self.paths > 0, above, below)).clip(min=_LEAST_RUNOFF)


def _coefficients(sample: ErrorSample, prior: np.ndarray) -> np.ndarray:
    predictors = np.ascontiguousarray(sample.predictors.swapaxes(0, 1))
    priors = np.broadcast_to(prior, (2, len(predictors), predictors.shape[2]))
    weights, found = sample.weights.T, []
    for errors, side_prior in zip((-sample.errors.T, sample.errors.T), priors, strict=True):
        found.append(
            fit_quantile(predictors, errors, weights, FITTED_LEVEL, side_prior, PRIOR_WEIGHT)
        )
    return np.array(found)


def _paths(standard: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Paths with the ranks of real ones and, at each node, the quantiles of all.

    That is the Schaake shuffle. The forecast itself stays between the 25 and 95 % quantiles.
    """
    row_weights = weights.min(axis=1) + TINY * weights.sum(axis=1)
    order = np.argsort(standard.mean(axis=1).round(6), kind="stable")
    shares = np.cumsum(row_weights[order]) / (row_weights.sum() + TINY)
    chosen = order[shares.searchsorted(LEVELS).clip(max=len(order) - 1)]
    ranks = standard[chosen].round(6).argsort(axis=0, kind="stable").argsort(axis=0)
    lowest = np.where(LEVELS >= 0.95, 1, -np.inf)
    highest = np.where(LEVELS <= 0.05, -1, np.where(LEVELS <= 0.25, 0, np.inf))
    paths = np.empty((standard.shape[1], TRACES))
    for node, (errors, at_node) in enumerate(zip(standard.T, weights.T, strict=True)):
        quantiles = np.sort(
            weighted_quantiles(errors, LEVELS, at_node + TINY).clip(lowest, highest)
        )
        paths[node] = quantiles[ranks[:, node]]
    return paths[:, lattice(_GOLDEN)]
