"""How wrong a rain forecast is likely to be, and the rain that may fall in its place."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from riverlens.postprocess.traces import LEVELS, lattice
from riverlens.records.outlook import Members

# Members are read for so many hours beyond both ends of the horizon, which bounds a shift.
LONGEST_SHIFT = 6.0
# The error of amount grows with this power of the days since the issue, from the first day on.
_GROWTH = 0.3
# The defaults weigh as much as this many wet days of an archive.
_PRIOR_DAYS = 5
_WET_MM = 2.0
_NORMAL = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
_AMOUNTS = _NORMAL / _NORMAL.std()
_TIMINGS = _AMOUNTS[lattice(3**0.5)]


@dataclass(frozen=True)
class ForecastError:
    """The errors of one series of rain forecasts.

    `bias` is the rain that falls for each mm that is forecast. `amount` is the standard deviation
    of the logarithm of a day's total, and `timing` that of a storm's time, in hours. `missed` is
    the share of rain that comes unforeseen, and `trust` the slope of the observed rain on the
    corrected forecast. `wet_days` counts those that it was learned from.

    A river answers a storm that is forecast too deep by more than it answers one that is forecast
    too shallow. So `value` moves only by the share `trust` of what the members would add.

    The defaults come from 3,700 Open-Meteo forecasts for Oxford in 2026, against Environment Agency
    gauges. Daily totals of 2 mm or more erred by 0.48 to 0.55, an ensemble's own spread was 0.35,
    and a tenth of the wet days were forecast dry. Issues 9 h apart differed by 1.4 h in timing.
    `trust` was chosen on four rivers with noisy forecasts, before their test periods.
    """

    bias: float = 1.0
    amount: float = 0.5
    timing: float = 2.0
    missed: float = 0.1
    trust: float = 0.8
    wet_days: float = 0.0

    @classmethod
    def learn(cls, members: Members, fell: np.ndarray, hours: float, stands_for: float) -> Self:
        """Learn from about a day of past issues after some rows, and the rain that then fell.

        A step lasts `hours`, and each row `stands_for` so many steps of the record.
        """
        depths, owners = members.values, members.owners
        counts = np.bincount(owners, minlength=len(fell))
        forecast = members.mean(depths, len(fell))
        is_seen = ~np.isnan(forecast + fell)
        logs = np.log1p(np.where(is_seen[owners], depths, 0).sum(axis=1))
        spread = members.mean(logs**2, len(fell)) - members.mean(logs, len(fell)) ** 2
        rows = is_seen.any(axis=1)
        forecast, fell = (np.where(is_seen, each, 0)[rows] for each in (forecast, fell))
        said, got = forecast.sum(axis=1), fell.sum(axis=1)
        days = stands_for * hours / 24 * np.sum(np.maximum(said, got) >= _WET_MM)
        if not (days and said.any() and got.any()):
            return cls()

        def shrunk(usual: float, found: float) -> float:
            return float((_PRIOR_DAYS * usual + days * found) / (_PRIOR_DAYS + days))

        bias, usual = float(np.exp(shrunk(0, np.log(got.sum() / said.sum())))), cls()
        said, amount, timing = bias * said, usual.amount, usual.timing
        if (wet := said >= _WET_MM).any():
            squares = np.log((got + 1) / (said + 1)) ** 2 - spread[rows]
            amount = max(np.mean(squares[wet] / _own_share(counts[rows][wet])), 0.01) ** 0.5
        if (both := wet & (got >= _WET_MM)).any() and fell.shape[1] > 1:
            steps = np.arange(fell.shape[1])
            later = fell[both] @ steps / got[both] - bias * forecast[both] @ steps / said[both]
            timing = hours * np.sqrt(np.mean(later**2))
        slope = np.mean((said - said.mean()) * got) / (said.var() or np.inf)
        return cls(
            bias=bias,
            amount=shrunk(usual.amount, amount),
            timing=shrunk(usual.timing, timing),
            missed=shrunk(usual.missed, got[said < got / 10].sum() / got.sum()),
            trust=shrunk(usual.trust, np.clip(slope, 0, 1)),
            wet_days=float(days),
        )

    def shifts(self, members: np.ndarray) -> np.ndarray:
        """The hours by which each trace's rain comes early, for issues of so many members."""
        hours = _TIMINGS * self.timing * np.sqrt(_own_share(members))
        return np.asarray(hours.clip(-LONGEST_SHIFT, LONGEST_SHIFT))

    def factors(self, members: np.ndarray, days: np.ndarray) -> np.ndarray:
        """Lognormal factors on each trace's rain, with a mean of 1, so many days after an issue."""
        sigma = self.amount * days.clip(min=1) ** _GROWTH * np.sqrt(_own_share(members))
        return np.asarray(np.exp(_AMOUNTS * sigma - sigma**2 / 2))

    def foreseen(self, days: np.ndarray) -> np.ndarray:
        """The share of the traces that follow an issue which is so many days old."""
        return np.asarray(min(1 - self.missed, self.trust) ** days.clip(min=1))


def _own_share(members: np.ndarray) -> np.ndarray:
    """The share of the error's variance that so many members leave out: half, for an ensemble."""
    return 0.5 + 0.5 / members
