"""A target's rating, which gives a flow's stage or a level's flow. It is read, or else learned."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riverlens.common.words import number_words
from riverlens.errors import InputError
from riverlens.records.rating import Rating, read_rating
from riverlens.records.units import convert, measure_of
from riverlens.study import SeriesSettings

# A learned rating has a point for each of so many bins of flow, from the latest pairs in that bin.
_BINS, _LATEST = 40, 9
# The bins are even in this power of the flow, and so about even in stage.
_POWER = 0.4
_LEAST_PAIRS, _LEAST_POINTS, _LEAST_CORRELATION = 30, 4, 0.8
# The extension is fitted to the points above this share of the highest flow.
_UPPER = 0.25
# Its stretches, as a factor of flow and the least exponent of depth. The first has at least that of
# a wide channel, by Manning. A far larger flood spreads over the plain, and so rises less.
_BEYOND = (1.5, 5 / 3), (2.0, 3.0)
_MOST_EXPONENT = 8.0
# A stage that stays the same while the flow changes by this factor is frozen.
_FROZEN = 1.1
# A flow this many times that of the record's floods is a spike, unless the stage is higher too.
_SPIKE = 1.5
# Depth grows no faster than flow. A stage that passes that by this factor is a spike.
_STEEPEST = 1.1


@dataclass(frozen=True)
class GaugeRating:
    """The points of a `Rating`, with the target's quantity in the target's unit.

    It `gives` the other quantity, in `unit`. Beyond the target's value `top`, it is extrapolated.
    """

    gives: Literal["stage", "flow"]
    unit: str
    levels: tuple[float, ...]
    flows: tuple[float, ...]
    offsets: tuple[float | None, ...]
    top: float

    @classmethod
    def read(cls, settings: SeriesSettings, unit: str) -> Self | None:
        """The table of a series that is worked in `unit`, if it has one."""
        if settings.rating is None or not unit:
            return None
        table = read_rating(settings.rating)
        levels, flows = table.levels, table.flows
        offsets = np.broadcast_to(table.offsets, len(levels) - 1)
        is_level = measure_of(unit) == "length"
        if is_level:
            levels = convert(levels, table.level_unit, unit)
            offsets = convert(offsets, table.level_unit, unit)
        else:
            flows = convert(flows, table.flow_unit, unit, settings.area)
        return cls(
            gives="flow" if is_level else "stage",
            unit=table.flow_unit if is_level else table.level_unit,
            levels=tuple(levels.tolist()),
            flows=tuple(flows.tolist()),
            offsets=tuple(None if np.isnan(offset) else offset for offset in offsets.tolist()),
            top=float((levels if is_level else flows)[-1]),
        )

    @classmethod
    def learn(cls, flow: pd.Series, stage: pd.Series, unit: str) -> Self:
        """A rating that follows the latest pairs at each height, since a river's bed shifts."""
        from scipy.optimize import isotonic_regression

        pairs = _live_pairs(flow, stage)
        floods = pairs.nlargest(max(len(pairs) // 100, _LATEST), "flow").median()
        pairs = pairs[(pairs.flow < _SPIKE * floods.flow) | (pairs.level > floods.level)]
        points = _latest_points(pairs) if len(pairs) >= _LEAST_PAIRS else pairs[:0]
        is_few = len(points) < _LEAST_POINTS
        if is_few or points.flow.corr(points.level, "spearman") < _LEAST_CORRELATION:
            raise InputError(
                f'"{stage.name}" and "{flow.name}" do not rise and fall together in the '
                f"{len(pairs):,} readings that they share, so they give no rating. Set stage to "
                "the level at the same gauge, or give the flow a rating."
            )
        # Where old and new points contradict each other, the newer ones prevail.
        levels = isotonic_regression(points.level, weights=points.place.rank() ** 4).x
        points = points.groupby(levels).flow.mean()
        levels, flows = points.index.to_numpy(), points.to_numpy()
        bed = levels[0] - (levels[-1] - levels[0]) / _BINS
        return cls._through(np.append(bed, levels), np.append(0, flows), unit, pairs.flow.max())

    def extended(self, flow: pd.Series, stage: pd.Series) -> Self:
        """A learned rating, with the pairs of a flood that has passed it since."""
        if not (flow > self.top).any():
            return self
        levels, flows = np.array([self.levels, self.flows])[:, : -len(_BEYOND)]
        pairs = _live_pairs(flow, stage)
        most = levels[0] + _STEEPEST * (levels[-1] - levels[0]) * pairs.flow / flows[-1]
        pairs = pairs[(pairs.flow > self.top) & pairs.level.between(levels[-1], most, "right")]
        if pairs.empty:
            return self
        points = _latest_points(pairs)
        points = points.assign(level=points.level.cummax()).drop_duplicates("level")
        levels, flows = np.append(levels, points.level), np.append(flows, points.flow)
        return self._through(levels, flows, self.unit, pairs.flow.max())

    @classmethod
    def _through(cls, levels: np.ndarray, flows: np.ndarray, unit: str, top: float) -> Self:
        """A rating through some points, of which the first is the bed, and on as power laws."""
        bed = float(levels[0])
        exponent = _exponent(levels - bed, flows)
        for factor, least in _BEYOND:
            depth = (levels[-1] - bed) * factor ** (1 / max(exponent, least))
            levels, flows = np.append(levels, bed + depth), np.append(flows, factor * flows[-1])
        offsets = (bed,) * (len(levels) - 1)
        return cls("stage", unit, (*levels.tolist(),), (*flows.tolist(),), offsets, float(top))

    @cached_property
    def _table(self) -> Rating:
        offsets = np.array(self.offsets, float)
        return Rating(np.array(self.levels), np.array(self.flows), "", "", offsets)

    def across(self, values: ArrayLike) -> np.ndarray:
        """The other quantity, at some values of the target."""
        look_up = self._table.level_at if self.gives == "stage" else self._table.flow_at
        return look_up(np.ravel(values).astype(float)).reshape(np.shape(values))

    def back(self, others: np.ndarray) -> np.ndarray:
        """The inverse of `across`."""
        return (self._table.flow_at if self.gives == "stage" else self._table.level_at)(others)

    def number(self, value: float) -> str:
        """The other quantity at a value of the target. A stage is read to the centimetre."""
        other = float(self.across(value))
        if self.gives == "flow" or np.isnan(other):
            return number_words(other)
        return f"{other:.{0 if self.unit in ('cm', 'mm') else 2}f}"

    def amount(self, value: float) -> str:
        return f"{self.number(value)} {self.unit}".strip()


def _live_pairs(flow: pd.Series, stage: pd.Series) -> pd.DataFrame:
    """The readings of a running river, without those of a frozen stage."""
    pairs = pd.DataFrame({"flow": flow, "level": stage}, dtype=float).dropna().query("flow > 0")
    has_moved = pairs.level.diff() != 0
    flows = pairs.flow.groupby(has_moved.cumsum())
    return pairs[has_moved | (flows.transform("max") < _FROZEN * flows.transform("min"))]


def _latest_points(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each bin's median flow and level, and the `place` in time of its pairs."""
    bins = np.ceil(_BINS * (pairs.flow / pairs.flow.max()) ** _POWER)
    latest = pairs.assign(place=np.arange(len(pairs)), bin=bins).groupby("bin").tail(_LATEST)
    return latest.groupby("bin").median()


def _exponent(depths: np.ndarray, flows: np.ndarray) -> float:
    """The exponent of the power law through the upper points."""
    upper = flows >= min(_UPPER * flows[-1], flows[max(len(flows) - 2, 1)])
    slope = np.polyfit(np.log(depths[upper]), np.log(flows[upper]), 1)[0]
    return min(float(slope), _MOST_EXPONENT)
