"""Every score by name, and the ratings and words that go with them."""

import math
from dataclasses import dataclass

from riverlens.scores import formulas
from riverlens.scores.formulas import ScoreFunction

NOT_RATED = "not rated"


def moriasi_rating(nse: float, bias: float = 0.0) -> str:
    """The worse of the classes of NSE and of bias (%) in Moriasi and others (2007).

    The classes were made for monthly simulations, and hourly persistence often earns the best.
    """
    if math.isnan(nse) or math.isnan(bias):
        return NOT_RATED
    classes = (("very good", 0.75, 10), ("good", 0.65, 15), ("satisfactory", 0.5, 25))
    earned = (name for name, least, most in classes if nse > least and abs(bias) < most)
    return next(earned, "unsatisfactory")


def ritter_rating(nse: float) -> str:
    """The class of NSE in Ritter and Muñoz-Carpena (2013)."""
    if math.isnan(nse):
        return NOT_RATED
    classes = (("very good", 0.9), ("good", 0.8), ("acceptable", 0.65))
    return next((name for name, least in classes if nse >= least), "unsatisfactory")


def bias_words(percent: float) -> str:
    """An error in per cent with its sign spelt out, since tools disagree on it: "10 % too high"."""
    if not math.isfinite(percent):
        return "of unknown bias"
    if abs(percent) < 1:
        return "within 1 %"
    return f"{abs(percent):,.0f} % too {'high' if percent > 0 else 'low'}"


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
