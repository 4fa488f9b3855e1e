"""Calibrate the conceptual model for its forecasts, by Levenberg-Marquardt from the priors.

The loss is the mean logarithm of each lead's squared error, so leads count alike, plus the priors.
Errors are taken twice: of forecasts that must guess the rain ahead, and of forecasts that are given
the rain that followed, which is what teaches the response to it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from riverlens.features.start import NOTHING_BORROWED, Borrowed
from riverlens.models.conceptual import kernel
from riverlens.models.conceptual.kernel import Parameters, Paths, Windows
from riverlens.models.conceptual.parameters import Catchment, decode, prior

# The priors' weight with a year of record. It falls with the root of the record's length.
PRIOR_WEIGHT = 0.03
HINDSIGHT_WEIGHT = 0.3
_TRIES, _LEAST_GAIN, _LONGEST_STRIDE, _NUDGE = 6, 2e-3, 1.5, 1e-4
# Vectors are rounded to this, so that a change of unit does not show in their last digits.
_GRID = 2.0**-10


class Grid(NamedTuple):
    """The `edges` of the past blocks and the `nodes` ahead, in steps, and the steps of a day."""

    edges: np.ndarray
    nodes: np.ndarray
    day: float

    @classmethod
    def of(cls, window: int, leads: list[int], day: float) -> "Grid":
        """Single steps near the issue time, and then blocks that grow with their distance."""
        edges, nodes = [0], [0]
        while edges[-1] < window:
            edges.append(min(edges[-1] + max(edges[-1] // 4, 1), window))
        while nodes[-1] < max(leads):
            nodes.append(min(nodes[-1] + max(nodes[-1] // 8, 1), max(leads)))
        return cls(np.array(edges, np.int64), np.union1d(nodes, leads).astype(np.int64), day)


class Sample(NamedTuple):
    """Issue times to learn from. `observed` is by the `leads`, which are places among the nodes.

    `weights` is zero where nothing was observed. `rain` is what followed, and `upstream` what was
    known of the flows to come, both from node to node.
    """

    past: Windows
    rain: np.ndarray
    upstream: np.ndarray
    leads: np.ndarray
    observed: np.ndarray
    weights: np.ndarray
    years: float


def simulate(
    p: Parameters,
    paths: Paths,
    past: Windows,
    grid: Grid,
    rain: np.ndarray | None = None,
    upstream: np.ndarray | None = None,
    *,
    updates: bool = True,
) -> np.ndarray:
    """The flow, nodes by rows. By default the usual rain follows, and upstream flows hold."""
    if rain is None:
        rain = kernel.expected_rain(p, paths, past.rain, *grid)
    if upstream is None:
        upstream = past.upstream[:, :1] * np.diff(grid.nodes)[:, None]
    return kernel.forecast(p, paths, past, grid.edges, grid.nodes, rain, upstream, updates)


def calibrate(
    catchment: Catchment,
    grid: Grid,
    sample: Sample,
    rounds: int = 10,
    *,
    updates: bool = True,
    borrowed: Borrowed = NOTHING_BORROWED,
) -> np.ndarray:
    """The most probable vector of parameters, for `decode`."""
    centre, spread = prior(catchment, updates=updates)
    root_weights = np.sqrt(sample.weights)
    observed = _transformed(sample.observed)
    past, upstream = sample.past, sample.upstream
    rains = [None, sample.rain] if len(catchment.zones) and updates else [None]
    shares = [1 - HINDSIGHT_WEIGHT, HINDSIGHT_WEIGHT] if len(rains) > 1 else [1.0]

    def errors(vector: np.ndarray) -> np.ndarray:
        p, paths = decode(vector, catchment)
        flows = (simulate(p, paths, past, grid, r, upstream, updates=updates) for r in rains)
        return np.vstack([(_transformed(f[sample.leads]) - observed) * root_weights for f in flows])

    weights = np.repeat(shares, len(observed)) / len(observed)
    penalty = borrowed.penalty(PRIOR_WEIGHT / np.sqrt(sample.years))
    return most_probable(errors, weights, borrowed.centre(centre), spread, penalty, rounds)


def _transformed(flow: np.ndarray) -> np.ndarray:
    """The square-root transform, under which the largest flood does not decide everything."""
    return np.sqrt(flow + 1e-3)


def most_probable(
    errors_of: Callable[[np.ndarray], np.ndarray],
    weights: np.ndarray,
    centre: np.ndarray,
    spread: np.ndarray,
    penalty: float,
    rounds: int,
) -> np.ndarray:
    """The vector with the least weights @ log(sum of each row of errors^2) + penalty * x @ x.

    x has its standard scores under the prior. Reweighting the rows in each round makes that least
    squares, which SciPy's solvers cannot do.
    """
    free = np.flatnonzero(spread)

    def vector(x: np.ndarray) -> np.ndarray:
        whole = centre.copy()
        whole[free] += spread[free] * x
        return whole

    def squares(residuals: np.ndarray) -> np.ndarray:
        return np.asarray(np.square(residuals).sum(axis=1) + 1e-12)

    def loss(x: np.ndarray, residuals: np.ndarray) -> float:
        return float(weights @ np.log(squares(residuals)) + penalty * x @ x)

    if not len(free):
        return centre
    x = np.zeros(len(free))
    identity = np.eye(len(free))
    damping = 0.02
    residuals = errors_of(centre)
    for _ in range(rounds):
        scale = np.sqrt(weights / squares(residuals))[:, None]
        nudged = (errors_of(vector(x + _NUDGE * axis)) for axis in identity)
        jacobian = np.array([((errors - residuals) * scale).ravel() for errors in nudged]) / _NUDGE
        normal = jacobian @ jacobian.T + penalty * identity
        gradient = jacobian @ (residuals * scale).ravel() + penalty * x
        for _ in range(_TRIES):
            stride = np.linalg.solve(normal + damping * identity, gradient)
            tried = x - stride.clip(-_LONGEST_STRIDE, _LONGEST_STRIDE)
            errors = errors_of(vector(tried))
            gain = loss(x, residuals) - loss(tried, errors)
            if gain > 0:
                x = tried
                residuals = errors
                damping /= 4
                break
            damping = 5 * damping + 1e-3
        if gain < _LEAST_GAIN:
            break
    return vector(np.rint(x / _GRID) * _GRID)
