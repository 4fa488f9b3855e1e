"""What the pages about several runs share."""

from collections.abc import Iterable

import numpy as np

from riverlens.report.results import MOST_LEADS_DRAWN
from riverlens.words import number_words


def leads_to_draw(leads: Iterable[float]) -> list[float]:
    """The shortest, the longest, and a few between."""
    ordered = sorted(set(leads))
    places = np.linspace(0, len(ordered) - 1, MOST_LEADS_DRAWN).round().astype(int)
    return [ordered[place] for place in np.unique(places)]


def score_words(value: float, decimals: int = 3) -> str:
    """With fixed decimals, so that a column of scores lines up."""
    return f"{value:z.{decimals}f}" if abs(value) < 100 else number_words(value)
