"""What rain after the issue time would add to a forecast. It serves scenarios, and nothing else.

It is trained with the rain that really fell, on the errors of forecasts that could not know it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from riverlens.features import Inputs
from riverlens.models.regressions import TINY, nonnegative_fit
from riverlens.models.signs import Signs, saturated

# The depth, in mm, that wets a catchment by half.
_SOAKING = 20.0
# The height, on the target's scale, that shows it to be half wet.
_HIGH_RIVER = 3.0
_LEAST_DOUBT = 0.3


@dataclass(frozen=True)
class RainResponse:
    """On the target's scale. `future` has a column for each step of the lead, in mm.

    `relative_error` makes a 90 % band of a response, and `deepest` is the most rain that it saw.
    """

    signs: Signs
    gains: np.ndarray
    allowances: np.ndarray
    relative_error: float
    deepest: float

    @classmethod
    def fit(
        cls,
        signs: Signs,
        inputs: Inputs,
        forecast: np.ndarray,
        observed: np.ndarray,
        future: np.ndarray,
        weights: np.ndarray,
    ) -> Self:
        size = signs.scale.forward(forecast)
        errors = signs.scale.forward(observed) - size
        rain, expected = _rain_columns(size, future), _expected_columns(signs, inputs)
        weights = weights * np.hypot(1, size)
        solution = nonnegative_fit(np.column_stack([rain, expected]), errors, weights)
        gains, allowances = np.split(solution, [rain.shape[1]])
        response = rain @ gains
        large = response >= np.quantile(response, 0.97)
        missed = np.abs(errors - response - expected @ allowances) / (response + TINY)
        error = np.clip(np.quantile(missed[large], 0.8), _LEAST_DOUBT, 1)
        return cls(signs, gains, allowances, float(error), float(future.sum(axis=1).max()))

    def added(self, forecast: np.ndarray, future: np.ndarray) -> np.ndarray:
        """By this much rain more than the forecast expects. More rain never adds less."""
        return _rain_columns(self.signs.scale.forward(forecast), future) @ self.gains

    def with_perfect_rain(
        self, inputs: Inputs, forecast: np.ndarray, future: np.ndarray
    ) -> np.ndarray:
        """What could be forecast if the rain were known beforehand, which it never is."""
        scale, expected = self.signs.scale, _expected_columns(self.signs, inputs) @ self.allowances
        return scale.back(scale.forward(forecast) + self.added(forecast, future) + expected)


def _rain_columns(size: np.ndarray, future: np.ndarray) -> np.ndarray:
    """Sums that lengthen back from the valid time: alone, on a high river, in a storm, or both."""
    steps = future.shape[1]
    starts = np.unique(np.geomspace(1, steps + 1, 8)[:-1].astype(int)) - 1
    sums = np.add.reduceat(future[:, ::-1], starts, axis=1)
    soaked = saturated(np.cumsum(sums[:, ::-1], axis=1)[:, ::-1] / _SOAKING)
    high = saturated(size / _HIGH_RIVER)[:, None]
    return np.column_stack([sums, sums * high, sums * soaked, sums * high * soaked])


def _expected_columns(signs: Signs, inputs: Inputs) -> np.ndarray:
    """A forecast already allows for the rain that usually follows, which must not count twice."""
    return -np.column_stack([np.ones(len(inputs)), signs.rain(inputs)])
