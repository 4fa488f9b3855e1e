"""Scores in words."""

import math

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
