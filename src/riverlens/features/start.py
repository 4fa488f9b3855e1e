"""What a site with a short record takes over from its neighbours."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY

# With the floods of so many usual years, a site's own record counts as much as its neighbours'.
HALF_OWN_YEARS = 0.25
# How hard calibration holds to the neighbours' parameters, before a site's first flood.
BORROWED_WEIGHT = 0.3


@dataclass(frozen=True)
class Start:
    """The neighbours' usual sizes and conceptual parameters, scaled to the site's area.

    `flows` are in its unit: the flow-weighted mean, the mean and the median. `mean_rain` is in mm a
    step. `vector` and `blind` have the parameters that no one series owns.
    """

    flows: np.ndarray
    mean_rain: float
    vector: np.ndarray
    blind: np.ndarray

    def share(self, readings: np.ndarray, step: pd.Timedelta) -> float:
        """The neighbours' weight. It falls as the squares of the site's own flows add up."""
        years = np.nansum(readings**2) * (step / DAY / 365) / (self.flows[0] * self.flows[1])
        return float(HALF_OWN_YEARS / (HALF_OWN_YEARS + years))


class Borrowed(NamedTuple):
    """The neighbours' parameters, and their `share` in the priors."""

    vector: np.ndarray
    share: float

    def centre(self, usual: np.ndarray) -> np.ndarray:
        """The priors' centres, moved towards the neighbours' parameters."""
        centre, count = usual.copy(), len(self.vector)
        centre[:count] += self.share * (self.vector - usual[:count])
        return centre

    def penalty(self, usual: float) -> float:
        return usual + self.share * BORROWED_WEIGHT


NOTHING_BORROWED = Borrowed(np.empty(0), 0.0)
