"""What the leads say together: the peak, and the chance and time of passing each level."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Span:
    """Between two labels. Nothing is forecast between leads, so this is the resolution."""

    after: pd.Timestamp
    by: pd.Timestamp


@dataclass(frozen=True)
class Peak:
    """The highest forecast. Its `quantiles` are of the highest value at any step in the horizon.

    The river is "rising" if that forecast is the last, and "not rising" if none shows a rise.
    """

    value: float
    time: pd.Timestamp
    span: Span
    trend: Literal["peaking", "rising", "not rising"]
    quantiles: dict[float, float]


@dataclass(frozen=True)
class ThresholdExceedance:
    """`chance` is that of being above the level at any step within the horizon.

    `earliest` is when the chance first calls for a warning, and `expected` when the forecast
    itself first passes the level. `last_above` is the label of the latest recent reading above it.
    `doubt` says why a gauge's state has overruled the chance, if it has.
    """

    name: str
    level: float
    chance: float
    is_above: bool
    is_warned: bool
    earliest: Span | None
    expected: Span | None
    last_above: pd.Timestamp | None
    doubt: str


def find_peak(
    times: Sequence[pd.Timestamp], values: np.ndarray, present: float, quantiles: dict[float, float]
) -> Peak:
    """`times` has the issue time, and then each lead's valid time."""
    top = int(values.argmax())
    is_last = top == len(values) - 1
    span = Span(times[top], times[top + 1 if is_last else top + 2])
    if values[top] <= present:
        return Peak(float(values[top]), times[top + 1], span, "not rising", quantiles)
    trend: Literal["peaking", "rising"] = "rising" if is_last else "peaking"
    return Peak(float(values[top]), times[top + 1], span, trend, quantiles)


def first_span(times: Sequence[pd.Timestamp], reached: np.ndarray) -> Span | None:
    """Up to the first lead that is marked, from the one before."""
    first = int(reached.argmax())
    return Span(times[first], times[first + 1]) if reached.any() else None
