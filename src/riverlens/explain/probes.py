"""Read a measured store, such as soil moisture, from an LSTM's cell states.

Every choice is made on the rows that `learns` marks, and never on those that judge it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

_PENALTIES = 10.0 ** np.arange(-4, 1.5)  # for each row, on standardised states
_FOLDS = 4
_HARMONICS = 3
# Means are taken over the longest of these that gives each part enough of them.
_SPANS = {"month": "datetime64[M]", "day": "datetime64[D]", "step": "datetime64[s]"}
LEAST_MEANS = 12
_DAYS_FOR_A_CYCLE = 700


def correlations(columns: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Pearson's, of each column with `other`. It is missing where either does not vary."""
    first, second = (each - each.mean(axis=0) for each in (columns.astype(float), other))
    sizes = np.linalg.norm(first, axis=0), np.linalg.norm(second)
    # What rounding leaves of a constant is no variation.
    varies = (sizes[0] > 1e-6 * np.abs(columns).max(axis=0)) & (np.ptp(other) > 0)
    return np.divide(
        second @ first, sizes[0] * sizes[1], np.full(len(varies), np.nan), where=varies
    )


@dataclass(frozen=True)
class Probe:
    """A store's `observed` values at some wall-clock `times`. Rows that do not learn judge."""

    times: np.ndarray
    observed: np.ndarray
    learns: np.ndarray

    @cached_property
    def span(self) -> str:
        """What correlations are between the means of: each month, day or step."""
        for name, unit in _SPANS.items():
            parts = self.times[self.learns], self.times[~self.learns]
            if min(len(np.unique(part.astype(unit))) for part in parts) >= LEAST_MEANS:
                return name
        return "step"

    def means(self, values: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
        """Of each column, over each `span` of some rows."""
        spans = self.times[rows].astype(_SPANS[self.span]).astype("datetime64[s]")
        return pd.DataFrame(values[rows]).groupby(spans).mean()

    def agreement(
        self, columns: np.ndarray, rows: np.ndarray, *, on_anomalies: bool = False
    ) -> np.ndarray:
        """Each column's correlation with the store, on means. Anomalies lack the seasonal cycle."""
        both = np.column_stack([columns, self.observed])
        means = self.means(both - self.cycle(both) if on_anomalies else both, rows).to_numpy()
        return correlations(means[:, :-1], means[:, -1])

    @cached_property
    def knows_seasons(self) -> bool:
        """With less than two years, the seasons cannot be told from that year's weather."""
        return bool(np.ptp(self.times[self.learns]) >= np.timedelta64(_DAYS_FOR_A_CYCLE, "D"))

    def cycle(self, values: np.ndarray) -> np.ndarray:
        """What the day of the year alone says of some values: a sum of a few harmonics."""
        years = (self.times - np.datetime64(0, "s")) / np.timedelta64(1, "D") / 365.2425
        angles = 2 * np.pi * np.outer(years, np.arange(1, _HARMONICS + 1))
        waves = np.column_stack([np.ones(len(years)), np.sin(angles), np.cos(angles)])
        return waves @ np.linalg.lstsq(waves[self.learns], values[self.learns])[0]

    def best_column(self, columns: np.ndarray) -> tuple[int, np.ndarray]:
        """The one that follows the store best, either way up, and it in the store's unit."""
        fits = np.nan_to_num(self.agreement(columns, self.learns))
        best = int(np.abs(fits).argmax())
        own, wanted = self.means(np.c_[columns[:, best], self.observed], self.learns).to_numpy().T
        slope = fits[best] * wanted.std() / (own.std() or 1)
        return best, wanted.mean() + slope * (columns[:, best] - own.mean())

    def linear(self, states: np.ndarray) -> np.ndarray:
        """A ridge regression on all cells, its penalty chosen on unbroken blocks of time."""
        spread = states[self.learns].std(axis=0, dtype=float)
        X = states / np.where(spread > 1e-6, spread, np.inf)
        known, wanted = X[self.learns], self.observed[self.learns]
        errors = np.zeros(len(_PENALTIES))
        for fit, held in KFold(_FOLDS).split(known):
            # A copy of the store for each penalty, so that one fit serves them all.
            copies = np.tile(wanted[fit, None], len(_PENALTIES))
            guesses = Ridge(_PENALTIES * len(fit)).fit(known[fit], copies).predict(known[held])
            errors += ((guesses - wanted[held, None]) ** 2).sum(axis=0)
        return Ridge(_PENALTIES[errors.argmin()] * len(known)).fit(known, wanted).predict(X)


def rain_indices(rain: np.ndarray, rows: np.ndarray, window: int) -> np.ndarray:
    """Antecedent rain at some rows: a column for each of a range of memories up to the window."""
    filled = pd.Series(rain).fillna(0.0)
    memories = np.geomspace(max(window / 100, 1), window, 12)
    return np.column_stack([filled.ewm(alpha=1 / m).mean().to_numpy()[rows] for m in memories])
