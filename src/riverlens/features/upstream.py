"""What routing reads: the river gauges' recent flows, and the forecasts of the sites above."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from riverlens.features.gauge import Scale

if TYPE_CHECKING:
    from riverlens.features.feature_set import Inputs


class Hydrographs(NamedTuple):
    """A site's readings to come, as issue times by `leads` by cases. NaN where it has none.

    The first case is its model's own forecast, from which the others depart.
    """

    leads: Sequence[pd.Timedelta]
    values: np.ndarray


class UpstreamForecasts(Protocol):
    """The forecasts of a site above, by Unix issue time."""

    @property
    def leads(self) -> Sequence[pd.Timedelta]: ...

    def at(self, seconds: np.ndarray) -> np.ndarray:
        """Its model's own forecasts, as issue times by leads. NaN where it has none."""

    def traces(self, seconds: np.ndarray) -> Hydrographs:
        """That forecast, the same with the rain to come, with any plans too, and each trace."""

    def withheld(self, seconds: np.ndarray) -> Hydrographs:
        """The release that a lake does not give, between leads: as expected, and in each trace."""


@dataclass(frozen=True)
class PastForecasts:
    """A site's out-of-fold `UpstreamForecasts`, for its ascending issue times in `seconds`.

    Its traces are `packed`: on its `scale`, and in half precision. A lake also passes down the
    release that it withholds.
    """

    leads: tuple[pd.Timedelta, ...]
    seconds: np.ndarray
    values: np.ndarray
    scale: Scale
    packed: Hydrographs
    packed_withheld: np.ndarray | None = None

    def at(self, seconds: np.ndarray) -> np.ndarray:
        return self._rows(self.values, seconds)

    def traces(self, seconds: np.ndarray) -> Hydrographs:
        values = self._rows(self.packed.values, seconds)
        return Hydrographs(self.packed.leads, self.scale.back(values))

    def withheld(self, seconds: np.ndarray) -> Hydrographs:
        assert self.packed_withheld is not None
        return Hydrographs(self.packed.leads, self._rows(self.packed_withheld, seconds))

    def _rows(self, table: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        rows = self.seconds.searchsorted(seconds).clip(max=len(self.seconds) - 1)
        found = table[rows].astype(float)
        found[self.seconds[rows] != seconds] = np.nan
        return found


@dataclass(frozen=True)
class Upstream:
    """By series: `readings` at the instants of `Past`, as they were known, and any `forecasts`.

    Those of a lake above are under the name of its release. A lake keeps `every_row` of the inputs
    that its own were taken from, to estimate the inflow while its gauges were silent.
    """

    readings: Mapping[str, np.ndarray] = field(default_factory=dict)
    forecasts: Mapping[str, UpstreamForecasts] = field(default_factory=dict)
    every_row: "Inputs | None" = None

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return self
