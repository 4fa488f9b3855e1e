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
    measured is the water balance over the last `window` steps.
    """

    pool: LevelPool
    level: str
    release: str
    inflow: str
    release_size: float
    inflow_size: float = 1.0
    gain: float = 1.0
    loss: float = 0.0
    weight: float = 1.0
    window: int = 0

    def step_means(self, flows: np.ndarray) -> np.ndarray:
        """Of readings along the first axis, which has one fewer."""
        return np.asarray(self.weight * flows[1:] + (1 - self.weight) * flows[:-1])

    def arriving(self, inflow: np.ndarray) -> np.ndarray:
        """The m3/s that the lake gains at a reading of its inflow."""
        return self.gain * self.inflow_size * inflow - self.loss

    def balance(self, values: pd.DataFrame, seconds: float) -> pd.Series:
        """The mean inflow over each step, in m3/s: the change of storage plus the outflow."""
        levels = values[self.level].to_numpy()
        spill, release = self.pool.spill(levels), values[self.release].to_numpy()
        outflow = (spill[1:] + spill[:-1]) / 2 + self.release_size * self.step_means(release)
        stored = np.diff(self.pool.storage.at(levels)) / seconds
        return pd.Series(np.append(np.nan, stored + outflow), values.index)


@dataclass(frozen=True)
class Lakes:
    """The target's `own` reservoir, if it is one, and the dams `above` it."""

    own: Reservoir | None = None
    above: tuple[Dam, ...] = ()

    @property
    def releases(self) -> list[str]:
        return [lake.release for lake in (self.own, *self.above) if lake]

    @property
    def spilling(self) -> dict[str, Dam]:
        """The dams above that have a spillway, by their level's series."""
        return {dam.level: dam for dam in self.above if dam.spillway}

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
        if not (self.own and self.own.window):
            return values
        balance = self.own.balance(values, clock.step.total_seconds())
        inflow = window_mean(balance.to_numpy(), self.own.window).clip(min=0)
        return values.assign(**{self.own.inflow: inflow})
