"""Level-pool routing by the storage-indication (modified Puls) method."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

_MOST_SUBSTEPS = 8


@dataclass(frozen=True)
class Curve:
    """A volume in m3, or a flow in m3/s, at rising levels. It goes on straight above the last."""

    levels: tuple[float, ...]
    values: tuple[float, ...]

    @classmethod
    def of(cls, levels: np.ndarray, values: np.ndarray) -> Self:
        return cls(tuple(levels.tolist()), tuple(values.tolist()))

    @cached_property
    def _points(self) -> np.ndarray:
        return np.array([self.levels, self.values], float)

    def at(self, levels: np.ndarray) -> np.ndarray:
        return _along(levels, *self._points)

    def level_at(self, values: np.ndarray) -> np.ndarray:
        return _along(values, *self._points[::-1])


class Routing(NamedTuple):
    """A lake's `volumes` at the end of each step, and its mean `spills` over each step.

    `withheld` is the part of the release that it did not give.
    """

    volumes: np.ndarray
    spills: np.ndarray
    withheld: np.ndarray


@dataclass(frozen=True)
class LevelPool:
    """A lake with a level surface: dV/dt = inflow - release - spill(V)."""

    storage: Curve
    spillway: Curve | None = None

    @property
    def crest(self) -> float | None:
        """The level above which the lake spills."""
        return float(self.spillway.levels[0]) if self.spillway else None

    def spill(self, levels: np.ndarray) -> np.ndarray:
        return self.spillway.at(levels) if self.spillway else 0 * levels

    def mean_spill(self, levels: np.ndarray) -> np.ndarray:
        """The spill over each step between levels, which are along the first axis."""
        spill = self.spill(levels)
        return np.asarray((spill[1:] + spill[:-1]) / 2)

    def route(
        self,
        start: np.ndarray,
        net: np.ndarray,
        seconds: float,
        spare: np.ndarray | float = 0,
        kept: np.ndarray | float = 0,
    ) -> Routing:
        """Route from a volume. `net` is inflow less release, with the steps on its first axis.

        The `spare` part of the release draws the lake no lower than the volume `kept`, and no
        release draws it below its bed.

        The trapezoidal rule overshoots on a lake that drains within a step. So such a step is
        divided, and weighted towards its end. Then more water never gives a lower lake.
        """
        volumes, spills = self._spill_by_volume
        pace = seconds * float(np.max(np.diff(spills) / np.diff(volumes)))
        substeps = int(np.clip(np.ceil(2 * pace), 1, _MOST_SUBSTEPS))
        span = seconds / substeps
        weight = 1 - 1 / max(pace / substeps, 2)
        indication = volumes + span * weight * spills
        spare, kept, net = np.broadcast_arrays(spare, kept, net)
        volume = np.broadcast_to(start, net.shape[1:])
        spill = _along(volume, volumes, spills)
        found = Routing(*np.zeros((3, *net.shape)))
        for step, flow in enumerate(net):
            for _ in range(substeps):
                drawn = volume + span * (flow - (1 - weight) * spill)
                water = np.clip(kept[step], drawn, drawn + span * spare[step]).clip(min=volumes[0])
                later = _along(water, indication, spills) if self.spillway else spill
                found.withheld[step] += (water - drawn) / seconds
                found.spills[step] += ((1 - weight) * spill + weight * later) / substeps
                volume = water - span * weight * later
                spill = later
            found.volumes[step] = volume
        return found

    @cached_property
    def _spill_by_volume(self) -> tuple[np.ndarray, np.ndarray]:
        levels = np.union1d(self.storage.levels, (self.spillway or self.storage).levels)
        volumes, first = np.unique(self.storage.at(levels).round(3), return_index=True)
        return volumes, self.spill(levels[first])


def _along(x: np.ndarray, known_x: np.ndarray, known_y: np.ndarray) -> np.ndarray:
    slope = (known_y[-1] - known_y[-2]) / (known_x[-1] - known_x[-2])
    return np.asarray(np.interp(x, known_x, known_y) + slope * np.maximum(x - known_x[-1], 0))
