"""The scores by name, with what reports and tuning need to know about each."""

import math
from dataclasses import dataclass

from riverlens.scores import formulas
from riverlens.scores.formulas import ScoreFunction


@dataclass(frozen=True)
class Score:
    """`undefined_when` ends the sentence "It has no value because ...", for a score of NaN."""

    label: str
    compute: ScoreFunction
    perfect: float
    undefined_when: str
    has_unit: bool = False

    def loss(self, value: float) -> float:
        """The distance from a perfect score. An undefined score loses to every other."""
        return math.inf if math.isnan(value) else abs(value - self.perfect)


_EXACT_PERSISTENCE = "persistence is unknown or makes no error"
_CONSTANT = "the observations do not vary"
_EITHER_CONSTANT = "the observations or the forecasts do not vary"
_NO_ROWS = "there is nothing to compare"

SCORES: dict[str, Score] = {
    "persistence_index": Score(
        "Persistence index", formulas.persistence_index, 1, _EXACT_PERSISTENCE
    ),
    "rmse_ratio": Score("RMSE over persistence's", formulas.rmse_ratio, 0, _EXACT_PERSISTENCE),
    "nse": Score("NSE", formulas.nse, 1, _CONSTANT),
    "log_nse": Score("Log NSE", formulas.log_nse, 1, f"{_CONSTANT}, or go below zero"),
    "kge": Score("KGE", formulas.kge, 1, f"{_EITHER_CONSTANT}, or the observed mean is zero"),
    "rmse": Score("RMSE", formulas.rmse, 0, _NO_ROWS, has_unit=True),
    "mae": Score("MAE", formulas.mae, 0, _NO_ROWS, has_unit=True),
    # The coefficient of determination, which is NSE under its name in statistics.
    "r2": Score("R²", formulas.nse, 1, _CONSTANT),
    "r2_pearson": Score("Squared correlation", formulas.r2_pearson, 1, _EITHER_CONSTANT),
    "bias": Score("Bias (%)", formulas.bias, 0, "the observations sum to zero"),
}
