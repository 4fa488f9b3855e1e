"""Quantiles around a forecast, from errors made on rows that the model had not seen.

On the target's scale, an error is a width times a standard error. The width grows in a straight
line with the forecast's size, its change and the signs of unrest, so it has no ceiling. Standard
errors keep their own distribution in each class of width: in calm weather they are mostly tiny
with a long upper tail, the rain that nobody saw coming.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from riverlens.features import Inputs, Scale

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
LEVELS = np.linspace(0, 1, 201)
_CLASS_EDGES = (0.0, 0.4, 0.7, 0.88, 0.96, 1.0)
_LEAST_ROWS_IN_CLASS = 150
_NARROWEST = 1e-9


@dataclass(frozen=True)
class Bands:
    scale: Scale
    anchored: bool
    coefficients: np.ndarray
    class_widths: np.ndarray
    standard_errors: np.ndarray  # classes x LEVELS

    @classmethod
    def fit(
        cls,
        scale: Scale,
        inputs: Inputs,
        forecast: np.ndarray,
        observed: np.ndarray,
        anchored: bool,
    ) -> Self:
        errors = scale.forward(observed) - scale.forward(forecast)
        signs = _signs(scale, inputs, forecast, anchored)
        coefficients = _fit_width(signs, np.abs(errors))
        width = np.maximum(signs @ coefficients, _NARROWEST)
        order = np.argsort(width, kind="stable")
        cuts = [round(edge * len(order)) for edge in _CLASS_EDGES[1:-1]]
        cuts = [cut for cut in cuts if min(cut, len(order) - cut) >= _LEAST_ROWS_IN_CLASS]
        classes = np.split(order, cuts)
        standard = np.array([np.quantile(errors[rows] / width[rows], LEVELS) for rows in classes])
        # The forecast stays inside its own inner band, whatever bias the folds showed.
        standard[:, LEVELS <= 0.25] = standard[:, LEVELS <= 0.25].clip(max=0)
        standard[:, LEVELS >= 0.75] = standard[:, LEVELS >= 0.75].clip(min=0)
        class_widths = np.array([np.median(width[rows]) for rows in classes])
        return cls(scale, anchored, coefficients, class_widths, standard)

    def quantiles(
        self, inputs: Inputs, forecast: np.ndarray, levels: np.ndarray | tuple[float, ...]
    ) -> np.ndarray:
        """Rows by levels, in the target's unit."""
        signs = _signs(self.scale, inputs, forecast, self.anchored)
        width = np.maximum(signs @ self.coefficients, _NARROWEST)
        by_class = np.array([np.interp(levels, LEVELS, row) for row in self.standard_errors])
        places = np.log(width), np.log(self.class_widths)
        standard = np.column_stack([np.interp(*places, column) for column in by_class.T])
        return self.scale.back(self.scale.forward(forecast)[:, None] + width[:, None] * standard)

    def exceedance(self, inputs: Inputs, forecast: np.ndarray, threshold: float) -> np.ndarray:
        """The chance of a value above the threshold."""
        curves = self.quantiles(inputs, forecast, LEVELS)
        return np.array([1 - np.interp(threshold, curve, LEVELS) for curve in curves])


def _signs(scale: Scale, inputs: Inputs, forecast: np.ndarray, anchored: bool) -> np.ndarray:
    size = scale.forward(forecast)
    change = size - scale.forward(inputs.last_known) if anchored else np.zeros(len(size))
    columns = [np.ones(len(size)), np.abs(size), change.clip(min=0), -change.clip(max=0)]
    return np.column_stack([*columns, inputs.unrest])


def _fit_width(signs: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Non-negative coefficients for the expected size of an error, judged in relative terms."""
    from scipy.optimize import nnls

    norms = np.maximum(signs.mean(axis=0), _NARROWEST)
    least = max(0.05 * sizes.mean(), _NARROWEST)
    width = np.full(len(sizes), least)
    for _ in range(6):
        weighted = signs / norms / width[:, None]
        # The triangle of a QR factorisation is the same problem in a few rows.
        triangle = np.asarray(np.linalg.qr(np.column_stack([weighted, sizes / width]), "r"))
        coefficients = nnls(triangle[:, :-1], triangle[:, -1])[0] / norms
        width = signs @ coefficients + least
    coefficients[0] = max(coefficients[0], 0.01 * sizes.mean())
    return np.asarray(coefficients)
