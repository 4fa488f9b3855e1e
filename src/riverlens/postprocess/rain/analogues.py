"""The rain to come when no forecast tells of it: what followed similar moments in training."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from riverlens.numerics.regressions import TINY, nonnegative_fit
from riverlens.postprocess.traces import LEVELS

# Each class holds half of the moments that are left, until the wettest has so many.
_SMALLEST_CLASS = 60


@dataclass(frozen=True)
class RainAnalogues:
    """Moments are classed by an index of their recent rain: `weights` times the sums' roots.

    `paths` are by class, span ahead and trace, from the driest trace to the wettest. `centres` has
    each class's mean index, and `usual` that of all moments.
    """

    weights: np.ndarray
    centres: np.ndarray
    usual: float
    paths: np.ndarray

    @classmethod
    def fit(cls, recent: np.ndarray, followed: np.ndarray, spans: np.ndarray) -> Self:
        """Learn from the `recent` sums of some moments, and what `followed` in `spans` of steps."""
        # The mean of the running total, in which early rain counts for more.
        wetness = np.sqrt(followed.cumsum(axis=1) @ spans / spans.sum()).round(9)
        everyone = np.ones(len(recent))
        weights = nonnegative_fit(np.column_stack([np.sqrt(recent), everyone]), wetness, everyone)
        index = (np.sqrt(recent) @ weights[:-1]).round(9)
        left = [len(index)]
        while left[-1] > 2 * _SMALLEST_CLASS:
            left.append(left[-1] // 2)
        edges = np.unique(np.sort(index)[len(index) - np.array(left)])
        classes = edges.searchsorted(index, "right") - 1
        centres, paths = [], []
        for number in range(len(edges)):
            moments = np.flatnonzero(classes == number)
            moments = moments[np.argsort(wetness[moments], kind="stable")]
            centres.append(index[moments].mean())
            paths.append(followed[moments[(LEVELS * len(moments)).astype(int)]].T)
        return cls(weights[:-1], np.array(centres), float(index.mean()), np.array(paths))

    def draw(self, recent: np.ndarray, is_unseen: np.ndarray) -> np.ndarray:
        """The mm as rows by spans by traces. Rain that `is_unseen` is not taken for none."""
        index = np.maximum(np.sqrt(recent) @ self.weights, is_unseen * self.usual)
        shares = [np.interp(index, self.centres, basis) for basis in np.eye(len(self.centres))]
        beyond = np.maximum(index / (self.centres[-1] + TINY), 1)
        return np.tensordot((beyond * shares).T, self.paths, 1)
