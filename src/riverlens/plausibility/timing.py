"""Clocks, checked by the one thing that is sure: a river rises after the rain, never before.

Rain on the channel lifts a gauge a little within the hour, even where the flood takes days. So the
river's response to rain, once freed of the rain's own persistence, starts sharply at lag 0.

The advised shift puts the start of that response at lag 0. It is too small for a river that takes
hours to stir. Rain that is all stamped early is never found, since it looks like a slow river.
"""

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.lags import covariances

# Lags are in steps of an hour or more. Those far before the rain show the size of the noise.
_LAGS = 96
_NOISE = slice(3, _LAGS - 40)
_SOUGHT_HOURS, _FEWEST_SOUGHT = 30, 3
_RIDGE = 0.1
_PARTS = 3
_CLEAR_PEAK, _CLEAR_ONSET, _CLEAR_PART = 8, 5, 4  # In standard deviations of the noise.
_FEWEST_STEPS, _FEWEST_WET = 1000, 100
_MOST_STEPS = 200_000
LEAST_LATE = 2 * HOUR
_LEAST_APART = 4 * HOUR
_SAME_STORMS = 0.5  # Gauges that agree this well hour by hour are too close for storms to differ.


class Timing:
    """A river's rises, to set rain gauges against."""

    def __init__(self, river: np.ndarray, step: pd.Timedelta) -> None:
        self._block = max(HOUR // step, 1)
        self.step = step * self._block
        self._sought = max(_SOUGHT_HOURS * HOUR // self.step, _FEWEST_SOUGHT)
        change = pd.Series(self._blocks(river)).diff()
        # Against the river's recent movement, the first stir counts for as much as the flood.
        usual = change.abs().rolling(24, min_periods=6).mean().shift() + change.abs().median() / 10
        with np.errstate(divide="ignore", invalid="ignore"):
            rises = np.arcsinh(change / usual).clip(0, 3)
        self._rises = rises.mask(change == 0, 0).to_numpy()

    def lateness(self, rain: np.ndarray) -> pd.Timedelta | None:
        """How long after the start of the river's rise the rain is stamped, if that is clear.

        It is negative for a river that takes time to answer.
        """
        rises, wet = self._paired(self._rises, self._wetness(rain))
        if not wet.any():
            return None
        sought = self._response(rises, wet)
        if sought.max() < _CLEAR_PEAK:
            return None
        onset = int(np.argmax(sought >= max(sought.max() / 2, _CLEAR_ONSET)))
        late = self._sought - onset
        if late > 0:
            # A clock is wrong in every storm. A few that came from an odd side prove nothing.
            turn = (np.cumsum(wet**2) / (wet @ wet) * _PARTS).astype(int).clip(max=_PARTS - 1)
            parts = (self._response(rises, wet * (turn == part)) for part in range(_PARTS))
            if any(part[onset : onset + 2].max() < _CLEAR_PART for part in parts):
                return None
        # A rain day that ends at 09:00 holds much of the calendar day before, and is not late.
        if late == 1 and self.step > HOUR and sought[self._sought] > sought.max() / 2:
            late = 0
        return late * self.step

    def lead_over(self, rain: np.ndarray, other: np.ndarray) -> pd.Timedelta | None:
        """How much earlier a gauge has the same storms as another, if by more than they travel."""
        wet, others = self._paired(self._wetness(rain), self._wetness(other))
        if self.step >= DAY or not (wet.any() and others.any()):
            return None
        likeness = covariances(others, wet, self._sought) / np.sqrt(wet @ wet * (others @ others))
        lead = (int(likeness.argmax()) - self._sought) * self.step
        return lead if lead >= _LEAST_APART and likeness.max() >= _SAME_STORMS else None

    def _response(self, rises: np.ndarray, wet: np.ndarray) -> np.ndarray:
        """The ridge regression of rises on rain, at the lags sought and in units of its noise."""
        persistence = covariances(wet, wet, 2 * _LAGS)[2 * _LAGS :]
        persistence[0] = persistence[0] * (1 + _RIDGE) or 1
        lags = np.arange(2 * _LAGS + 1)
        response = np.linalg.solve(
            persistence[np.abs(lags - lags[:, None])], covariances(rises, wet, _LAGS)
        )
        noise = np.sqrt(np.mean(response[_NOISE] ** 2)) or np.inf
        return response[_LAGS - self._sought : _LAGS + self._sought + 1] / noise

    def _blocks(self, values: np.ndarray) -> np.ndarray:
        whole = values[: len(values) // self._block * self._block]
        return whole.reshape(-1, self._block).mean(axis=1)[-_MOST_STEPS:]

    def _wetness(self, rain: np.ndarray) -> np.ndarray:
        depths = self._blocks(rain).clip(min=0)
        wet = depths > 0
        # Totals of a longer period come at its end by right, and have dry steps between them.
        is_coarser = (wet[1:] & wet[:-1]).sum() < wet.sum() / 10
        return np.sqrt(depths) * (np.nan if is_coarser or wet.sum() < _FEWEST_WET else 1)

    def _paired(self, *series: np.ndarray) -> list[np.ndarray]:
        """Departures from the mean for the time of day, and 0 where either is missing."""
        both = ~np.isnan(np.sum(series, axis=0))
        if both.sum() < _FEWEST_STEPS:
            return [np.zeros(1), np.zeros(1)]
        phase = np.arange(len(both)) % max(DAY // self.step, 1)
        counts = np.bincount(phase, both).clip(min=1)
        filled = np.where(both, series, 0)
        return [(row - (np.bincount(phase, row) / counts)[phase]) * both for row in filled]
