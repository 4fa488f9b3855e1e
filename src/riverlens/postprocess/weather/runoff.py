"""The river's learned response to rain after the issue time, for any kind of model."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

_PATHWAYS, _SPANS, _ITERATIONS = 3, 10, 120
_PENALTY = 1e-3
# Keeps a dry river off zero, on the scale where the mean is 1.
_FLOOR = 0.1
# Errors beyond this many root mean squares count linearly: mostly rain that no gauge caught.
_HUBER = 2.0
_TINY = 1e-9


class Cases(NamedTuple):
    """A row for each: the rain by `span_sums`, the catchment's state, and the usual forecast."""

    rain: np.ndarray
    state: np.ndarray
    usual: np.ndarray  # on the target's scale

    def take(self, rows: np.ndarray) -> "Cases":
        return Cases(*(part[rows] for part in self))


def span_sums(totals: np.ndarray, steps: int) -> np.ndarray:
    """The depth in spans that lengthen back from a lead. `totals` run on from a column of zeros."""
    edges = steps + 1 - np.unique(np.geomspace(1, steps + 1, _SPANS + 1).round().astype(int))
    return (totals[:, edges[:-1]] - totals[:, edges[1:]]).clip(min=0)


@dataclass(frozen=True)
class RunoffModel:
    """Flow is that of dry weather plus the runoff of a few pathways, at one lead.

    A pathway has a unit hydrograph in `ordinates`, and a runoff coefficient between 0 and 1 that
    is a logistic function, by `gates`, of the state and of the storm's depth. So more rain never
    gives less flow, and far beyond the record the runoff grows in proportion to the rain.
    `recession` corrects the usual forecast, which allows for the rain that usually follows.
    A level is treated as the root of a flow.
    """

    limits: np.ndarray  # of each state in training: lowest, highest, mean and spread
    units: np.ndarray  # the usual size of the rain, of the error and of the runoff
    ordinates: np.ndarray
    gates: np.ndarray
    recession: np.ndarray

    @classmethod
    def fit(cls, cases: Cases, observed: np.ndarray, weights: np.ndarray) -> Self:
        """On the rain that really followed. `observed` is on the target's scale."""
        from scipy.optimize import Bounds, minimize

        weights, (rain, state, usual) = weights / weights.sum(), cases
        start = usual.clip(min=0) + _FLOOR
        wanted = (start + observed - usual).clip(min=_FLOOR / 10)
        mean = weights @ state
        sizes = rain.sum(axis=1), wanted - start, wanted**2 - start**2
        spans, states = rain.shape[1], state.shape[1]
        limits = state.min(axis=0), state.max(axis=0), mean, np.sqrt(weights @ (state - mean) ** 2)
        peaks = np.linspace(0, spans - 1, _PATHWAYS)
        first = cls(
            limits=np.array(limits),
            units=np.sqrt(np.square(sizes) @ weights) + _TINY,
            ordinates=0.2 * np.exp(-((np.arange(spans)[:, None] - peaks) ** 2) / 8),
            gates=np.repeat([[0.2]] * spans + [[0.0]] * states + [[-1.0]], _PATHWAYS, axis=1),
            recession=np.zeros(states + 1),
        )
        of_pathways = np.repeat([0.03] * spans + [0.3] * spans + [1] * states + [0.01], _PATHWAYS)
        penalties = _PENALTY * np.concatenate([of_pathways, [10] * states, [0]])
        depths, of_gates, of_state = columns = first._columns(cases)
        _, error_unit, runoff_unit = first.units

        def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
            flow, routed, share, dry = first._with(vector)._parts(columns, start)
            errors = (flow - wanted) / error_unit
            softened = np.hypot(1, errors / _HUBER)
            pull = weights * errors / (softened * error_unit * flow)
            by_routed = (pull * runoff_unit / 2)[:, None] * share
            gradients = (
                depths.T @ by_routed,
                of_gates.T @ (by_routed * routed * (1 - share)),
                (pull * dry**2 * error_unit / (start + error_unit)) @ of_state,
            )
            value = _HUBER**2 * weights @ (softened - 1) + penalties @ vector**2 / 2
            return value, np.concatenate(gradients, axis=None) + penalties * vector

        vector = np.concatenate([first.ordinates, first.gates, first.recession], axis=None)
        lowest = np.where(np.arange(len(vector)) < 2 * spans * _PATHWAYS, 0, -np.inf)
        options = {"maxiter": _ITERATIONS}
        found = minimize(loss, vector, jac=True, bounds=Bounds(lowest, np.inf), options=options)
        return first._with(found.x)

    def predict(self, cases: Cases) -> np.ndarray:
        """On the target's scale."""
        start = cases.usual.clip(min=0) + _FLOOR
        return np.asarray(cases.usual + self._parts(self._columns(cases), start)[0] - start)

    def _with(self, vector: np.ndarray) -> Self:
        ordinates, gates, recession = np.split(vector, [self.ordinates.size, -len(self.recession)])
        ordinates, gates = ordinates.reshape(-1, _PATHWAYS), gates.reshape(-1, _PATHWAYS)
        return replace(self, ordinates=ordinates, gates=gates, recession=recession)

    def _columns(self, cases: Cases) -> tuple[np.ndarray, ...]:
        """A state beyond those of training counts as the nearest one there."""
        (lowest, highest, mean, spread), depths = self.limits, cases.rain / self.units[0]
        state = (cases.state.clip(lowest, highest) - mean) / (spread + 1e-6)
        state = np.column_stack([state, np.ones(len(state))])
        soaking = np.sqrt(np.cumsum(depths[:, ::-1], axis=1) + 0.05) / 3
        return depths, np.column_stack([soaking, state]), state

    def _parts(self, columns: tuple[np.ndarray, ...], start: np.ndarray) -> tuple[np.ndarray, ...]:
        """The root of flow, each pathway's rain and coefficient, and the root of the dry flow."""
        (depths, of_gates, of_state), (_, error_unit, runoff_unit) = columns, self.units
        routed, share = depths @ self.ordinates, (1 + np.tanh(of_gates @ self.gates / 2)) / 2
        dry = start * np.exp(of_state @ self.recession * error_unit / (start + error_unit))
        return np.sqrt(dry**2 + runoff_unit * (routed * share).sum(axis=1)), routed, share, dry
