"""Rank scored combinations: the best, those nearly as good, and views through the optimum."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from riverlens.scores import SCORES
from riverlens.tuning.grids import Combination

# Surfaces are made for the pairs among this many settings, those that matter most.
_SURFACE_SETTINGS = 3


@dataclass(frozen=True)
class Ranking:
    """A search's results. `scores` and `effort` are combinations by folds."""

    changes: Sequence[Combination]
    scores: np.ndarray
    effort: np.ndarray
    objective: str
    tolerance: float = 0.0

    def __getitem__(self, part: slice) -> "Ranking":
        arrays = self.scores[part], self.effort[part]
        return Ranking(self.changes[part], *arrays, self.objective, self.tolerance)

    @cached_property
    def _counted(self) -> np.ndarray:
        defined = ~np.isnan(self.scores).all(axis=0)
        counted = self.scores[:, defined] if defined.any() else self.scores
        return np.abs(counted) if self.objective == "bias" else counted  # or signs would cancel

    @cached_property
    def score(self) -> np.ndarray:
        return self._counted.mean(axis=1)

    @cached_property
    def loss(self) -> np.ndarray:
        """The mean distance from a perfect score."""
        distance = np.abs(self._counted - SCORES[self.objective].perfect).mean(axis=1)
        return np.where(np.isnan(distance), np.inf, distance)

    @cached_property
    def work(self) -> np.ndarray:
        return self.effort.sum(axis=1)

    @cached_property
    def best(self) -> int:
        """The combination with the least loss and, of equals, the least work to fit."""
        return int(np.lexsort((self.work, self.loss))[0])

    @cached_property
    def near_optimal(self) -> np.ndarray:
        return np.isfinite(self.loss) & (self.loss <= self.loss.min() * (1 + self.tolerance))

    @cached_property
    def cheapest(self) -> int:
        """The near-optimal combination that is least work to fit."""
        return int(np.lexsort((self.loss, self.work, ~self.near_optimal))[0])

    def score_columns(self) -> pd.DataFrame:
        """`score`, `score_std`, `rank`, and each fold's own score."""
        rank = pd.Series(self.loss).rank(method="min").astype("int64")
        whole = {"score": self.score, "score_std": self._counted.std(axis=1), "rank": rank}
        return pd.DataFrame(whole | {f"fold_{n}": s for n, s in enumerate(self.scores.T, 1)})

    @cached_property
    def spelt(self) -> pd.DataFrame:
        """The combinations as a study file spells them."""
        return pd.DataFrame([{k: spelling(v) for k, v in c.items()} for c in self.changes])

    def slices(self, *, through_best: bool) -> pd.DataFrame:
        """The score along each setting that varies. See `_view`."""
        rows = [
            (name, self.spelt[name][i], self.score[i], self.near_optimal[i], i == self.best)
            for name in self._varied
            for i in self._view([name], through_best)
        ]
        return pd.DataFrame(rows, columns=["parameter", "value", "score", "near_optimal", "best"])

    def surfaces(self, *, through_best: bool) -> pd.DataFrame:
        """The score over pairs of the settings that matter most. See `_view`."""

        def spread(name: str) -> float:
            losses = self.loss[self._view([name], through_best)]
            return float(np.ptp(losses)) if np.isfinite(losses).all() else np.inf

        chosen = sorted(self._varied, key=spread, reverse=True)[:_SURFACE_SETTINGS]
        rows = [
            (x, y, self.spelt[x][i], self.spelt[y][i], self.score[i], i == self.best)
            for x, y in combinations([name for name in self._varied if name in chosen], 2)
            for i in self._view([x, y], through_best)
        ]
        return pd.DataFrame(rows, columns=["x_parameter", "y_parameter", "x", "y", "score", "best"])

    @property
    def _varied(self) -> list[str]:
        return [name for name in self.spelt if self.spelt[name].nunique() > 1]

    def _view(self, names: list[str], through_best: bool) -> list[int]:
        """A combination for each value of these settings, in the order of the values.

        The other settings are those of the best. A random sample has few such combinations, so
        without `through_best` they are those of the best that has the value.
        """
        spelt = self.spelt
        if through_best:
            others = spelt.drop(columns=names)
            spelt = spelt[(others == others.iloc[self.best]).all(axis=1)]
        by_merit = spelt.index[np.lexsort((self.work[spelt.index], self.loss[spelt.index]))]
        kept = spelt.loc[by_merit].drop_duplicates(names).index
        return sorted(kept, key=lambda i: [value_order(self.changes[i][name]) for name in names])


def spelling(value: Any) -> str:
    return str(value).lower()


def value_order(value: Any) -> tuple[int, float]:
    """Words first, then shares and counts from small to large, then no limit."""
    if value is None or isinstance(value, str):
        return (3 if value is None else 0), 0.0
    return (1 if isinstance(value, float) else 2), float(value)
