"""All that LIME keeps of the training data: each feature's bins, and how often each occurs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from riverlens.explain.explainer import require_count

MISSING = -1


@dataclass(frozen=True)
class Bins:
    """For each feature. Bins are closed on the right, and what their shares lack is missing."""

    edges: list[np.ndarray]
    shares: list[np.ndarray]

    @classmethod
    def learn(cls, X: np.ndarray, count: int) -> Self:
        """Quantiles, or equal widths where ties leave a single bin: the rule of R's lime."""
        require_count("bins", count, 2)
        edges, shares = [], []
        for column in X.T:
            x = column[~np.isnan(column)]
            own = np.unique(np.quantile(x, np.linspace(0, 1, count + 1))) if len(x) else np.zeros(1)
            if len(own) < 3:
                own = np.linspace(own[0], own[-1], count + 1 if len(own) == 2 else 2)
            edges.append(own)
            shares.append(np.bincount(np.searchsorted(own[1:-1], x), None, len(own) - 1) / len(X))
        return cls(edges, shares)

    def place(self, X: np.ndarray) -> np.ndarray:
        """Each cell's bin. The lowest and the highest are open to values beyond training."""
        found = [np.searchsorted(own[1:-1], x) for own, x in zip(self.edges, X.T, strict=True)]
        return np.where(np.isnan(X), MISSING, np.transpose(found)).astype(np.int16)

    def bounds(self, column: int, place: int) -> tuple[float, float]:
        """A bin's edges in training."""
        edges = self.edges[column]
        return (np.nan, np.nan) if place == MISSING else (edges[place], edges[place + 1])

    def draw(self, n_rows: int, seed: int) -> np.ndarray:
        """Each feature on its own: a bin by its share, then any value within it."""
        chances = np.random.default_rng(seed).random((len(self.edges), n_rows))
        for row, edges, shares in zip(chances, self.edges, self.shares, strict=True):
            row[:] = np.interp(row, np.append(0, np.cumsum(shares)), edges, right=np.nan)
        return np.ascontiguousarray(chances.T)

    def to_table(self, names: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "feature": np.repeat(names, [len(shares) for shares in self.shares]),
                "low": np.concatenate([edges[:-1] for edges in self.edges]),
                "high": np.concatenate([edges[1:] for edges in self.edges]),
                "share": np.concatenate(self.shares),
            }
        )

    @classmethod
    def from_table(cls, table: pd.DataFrame, names: Sequence[str]) -> Self:
        places = table.groupby("feature").indices
        low, high, share = (table[key].to_numpy() for key in ("low", "high", "share"))
        rows = [places[name] for name in names]
        return cls(
            [np.append(low[own[0]], high[own]) for own in rows], [share[own] for own in rows]
        )
