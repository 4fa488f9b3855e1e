"""The rain to come as weather forecasts give it: their members, and those members' errors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.features import Gauge, Inputs
from riverlens.features.melt import celsius
from riverlens.postprocess.rain.forecast_error import LONGEST_SHIFT, ForecastError
from riverlens.postprocess.traces import TRACES, lattice
from riverlens.records.outlook import Members, Outlook

# From 0 to 1, each trace's place among the members, and among the traces that a forecast foresees.
_MEMBER, _FORESEEN = ((lattice(step) + 0.5) / TRACES for step in (2**0.5, 7**0.5))


@dataclass(frozen=True)
class Source:
    """A series of rain forecasts."""

    gauge: Gauge
    error: ForecastError


class IssuedRain(NamedTuple):
    """A row for each member of the issues in use, with its mm in each step, corrected for bias.

    `depths` has a `margin` of steps before and after the horizon, and NaN where no issue reaches.
    `owners` are rows of the inputs, in order, and `sources` places among the sources. The `weights`
    of an owner add up to 1. `counts` are the members of the same issue, `ages` its days, and
    `covered` the steps that it reaches.
    """

    margin: int
    depths: np.ndarray
    owners: np.ndarray
    sources: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    ages: np.ndarray
    covered: np.ndarray

    @property
    def ahead(self) -> np.ndarray:
        return self.depths[:, self.margin : -self.margin]


@dataclass(frozen=True)
class RainForecasts:
    """A study's forecasts of rain, and any of the temperature, on a clock of this `step`."""

    sources: tuple[Source, ...]
    thermometer: Gauge | None
    step: pd.Timedelta

    def members(
        self, gauge: Gauge, inputs: Inputs, steps: int, margin: int = 0, delay: int = 0
    ) -> Members:
        """The members of the newest issue at each row, for some steps and a margin around them.

        The steps begin so many before the row as the `delay`.
        """
        outlook = inputs.past.outlooks.get(gauge.name)
        outlook = outlook if isinstance(outlook, Outlook) else Outlook.empty()
        edges = (np.arange(-margin, steps + margin + 1) - delay) * int(self.step.total_seconds())
        latency, max_age = (int(d.total_seconds()) for d in (gauge.latency, gauge.max_age))
        return outlook.members(inputs.past.times, edges, latency, max_age)

    def warmth(self, inputs: Inputs, steps: int) -> np.ndarray:
        """The forecast temperature of each step after each row, in degrees Celsius, or NaN."""
        if self.thermometer is None:
            return np.full((len(inputs), steps), np.nan)
        members = self.members(self.thermometer, inputs, steps)
        return celsius(members.mean(members.values, len(inputs)), self.thermometer)

    def issued(self, inputs: Inputs, steps: int, delay: int = 0) -> IssuedRain:
        """The rain of the issues in use. Each series weighs the same, whatever its members."""
        margin, parts = int(np.ceil(LONGEST_SHIFT * HOUR / self.step)), []
        for place, source in enumerate(self.sources):
            members = self.members(source.gauge, inputs, steps, margin, delay)
            counts = np.bincount(members.owners)[members.owners]
            parts.append(
                (
                    source.error.bias * members.values,
                    members.owners,
                    np.full(len(counts), place),
                    1 / counts,
                    counts,
                    members.ages / DAY.total_seconds(),
                    members.is_own[:, margin:-margin].sum(axis=1),
                )
            )
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(columns[1], kind="stable")
        found = IssuedRain(margin, *(column[order] for column in columns))
        series = np.bincount(found.owners, found.weights).round()
        return found._replace(weights=found.weights / series[found.owners])

    def trust(self, issued: IssuedRain) -> np.ndarray:
        """Each member's share in the move of `value` away from the usual forecast."""
        return (
            issued.weights
            * np.array([source.error.trust for source in self.sources])[issued.sources]
        )

    def draw(self, issued: IssuedRain, nodes: np.ndarray) -> np.ndarray:
        """The traces' rain in mm, as owners by spans between `nodes` by traces.

        A trace has a member's rain in another amount and at another time. It is NaN where no issue
        reaches, and throughout in the traces that stand for weather which no issue foresaw.
        """
        places = np.arange(len(np.unique(issued.owners)))[:, None] + _MEMBER
        members = issued.weights.cumsum().searchsorted(places + 1e-6)[:, None]
        sources, counts, ages = (
            issued.sources[members],
            issued.counts[members],
            issued.ages[members],
        )
        days = ages + nodes[1:, None] * (self.step / DAY)

        shifts, factors = np.zeros(members.shape), np.zeros(days.shape)
        for place, source in enumerate(self.sources):
            error, is_own = source.error, sources == place
            shifts += is_own * error.shifts(counts) * (HOUR / self.step)
            drawn = np.where(error.foreseen(ages) > _FORESEEN, error.factors(counts, days), np.nan)
            factors = np.where(is_own, drawn, factors)
        depths = np.diff(_totals(issued, members, nodes[:, None] + shifts), axis=1).clip(min=0)
        is_reached = ~np.isnan(issued.ahead[members, nodes[1:, None] - 1])
        return np.where(is_reached, depths * factors, np.nan)


def _totals(issued: IssuedRain, members: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Some members' running totals at some steps ahead, which need not be whole."""
    depths = np.pad(np.nan_to_num(issued.depths), ((0, 0), (0, 1)))
    before = depths.cumsum(axis=1) - depths
    whole, part = np.divmod(issued.margin + steps, 1)
    return np.asarray(
        before[members, whole.astype(int)] + part * depths[members, whole.astype(int)]
    )
