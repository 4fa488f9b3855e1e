"""A study's reservoir and the dams above it, and the flows that follow from their levels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverlens.clock import Clock
from riverlens.numerics.windows import window_mean
from riverlens.records import Records
from riverlens.records.level_pool import Curve, LevelPool


@dataclass(frozen=True)
class Dam:
    """A reservoir upstream, with the names of its series. Its outflow is release plus spill."""

    level: str
    release: str
    spillway: Curve | None

    @property
    def spill(self) -> str:
        return f"{self.level} spill"


@dataclass(frozen=True)
class Reservoir:
    """The target's lake, with the names of its series and the m3/s in one unit of each flow.

    The lake gets `gain` times the inflow, less a steady `loss`. A step's mean flow has the share
    `weight` of the reading at its end, and the rest from the one before. An inflow that is not
    measured is the water balance over the last `window` steps. A release above `flood_release` is
    one for a flood.
    """

    pool: LevelPool
    level: str
    release: str
    inflow: str
    release_size: float
    mean_release: float
    flood_release: float
    inflow_size: float = 1.0
    gain: float = 1.0
    loss: float = 0.0
    weight: float = 1.0
    window: int = 0

    @property
    def is_gauged(self) -> bool:
        """Whether the inflow is measured."""
        return not self.window

    def step_means(self, flows: np.ndarray) -> np.ndarray:
        """The mean over each step between readings, which are along the first axis."""
        return np.asarray(self.weight * flows[1:] + (1 - self.weight) * flows[:-1])

    def arriving(self, inflow: np.ndarray) -> np.ndarray:
        """The m3/s that the lake gains at a reading of its inflow."""
        return self.gain * self.inflow_size * inflow - self.loss

    def balance(self, values: pd.DataFrame, seconds: float) -> pd.Series:
        """The mean inflow over each step, in m3/s: the change of storage plus the outflow."""
        levels = values[self.level].to_numpy()
        release = self.release_size * self.step_means(values[self.release].to_numpy())
        stored = np.diff(self.pool.storage.at(levels)) / seconds
        return pd.Series(
            np.append(np.nan, stored + release + self.pool.mean_spill(levels)), values.index
        )


@dataclass(frozen=True)
class Lakes:
    """The target's `own` reservoir, if it is one, and the dams `above` it."""

    own: Reservoir | None = None
    above: tuple[Dam, ...] = ()

    @property
    def releases(self) -> list[str]:
        return [lake.release for lake in (self.own, *self.above) if lake]

    @property
    def spilling(self) -> list[Dam]:
        """The dams above that have a spillway."""
        return [dam for dam in self.above if dam.spillway]

    def completed(self, records: Records) -> Records:
        """The records with the spills and the inflow that no gauge measures."""
        values = self.with_inflow(records.values, records.clock)
        for dam in self.above:
            if dam.spillway:
                values = values.assign(**{dam.spill: dam.spillway.at(values[dam.level].to_numpy())})
        if values is records.values:
            return records
        units = dict.fromkeys(values, "m3/s") | records.units
        return replace(records, values=values, units=units)

    def with_inflow(self, values: pd.DataFrame, clock: Clock) -> pd.DataFrame:
        """An inflow that is not measured follows from these levels, which may be screened ones."""
        if self.own is None or self.own.is_gauged:
            return values
        balance = self.own.balance(values, clock.step.total_seconds())
        inflow = window_mean(balance.to_numpy(), self.own.window).clip(min=0)
        return values.assign(**{self.own.inflow: inflow})
