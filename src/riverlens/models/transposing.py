"""What neighbours lend a site under any kind of model: its flow if it has no gauge, or a start.

Each neighbour's conceptual model is calibrated in mm, so that it carries over by area. It is run
with the site's own rain, and the neighbour's low flow tells how wet the soil is. Its present error
at the neighbour carries over too, since storms and seasons that the model misses are shared.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, Clock
from riverlens.dataset import Dataset
from riverlens.features import Scale
from riverlens.features.feature_set import Past
from riverlens.features.gauge import OTHER_MAX_AGE, TARGET_MAX_AGE
from riverlens.features.start import Start
from riverlens.features.water import water_window
from riverlens.models.base import Schema
from riverlens.models.conceptual.calibration import Grid, Sample, calibrate, simulate
from riverlens.models.conceptual.fitting import THOROUGH, fit_fold, response_hours
from riverlens.models.conceptual.kernel import Windows
from riverlens.models.conceptual.model import ConceptualModel, Layout
from riverlens.models.conceptual.parameters import PRIORS, Catchment, decode, prior
from riverlens.numerics.sampling import sample_by_activity
from riverlens.quality import Limits, screen
from riverlens.records import Records

# A catchment's lag grows with about this power of its area.
LAG_POWER = 0.3
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Neighbour:
    """A gauged site. `depth` turns the readings of its `series` into mm a step."""

    series: str
    rain: tuple[str, ...]
    area: float
    depth: float
    layout: Layout
    catchment: Catchment
    vector: np.ndarray

    @classmethod
    def fit(
        cls,
        series: str,
        gauges: tuple[str, ...],
        area: float,
        depth: float,
        clock: Clock,
        values: pd.DataFrame,
        fixed: dict[str, float],
    ) -> Self:
        """Among the `values`, its own are NaN wherever they may not be learned from."""
        flow, rain = values[series].to_numpy() * depth, mean_rain(values, gauges)
        rows = np.flatnonzero(~np.isnan(flow + rain))
        layout = _layout(series, clock).with_means(flow[rows], rain[rows])
        catchment = Catchment(
            step_hours=clock.step / HOUR,
            response_hours=response_hours(flow, clock.step),
            mean_flow=layout.usual_flow,
            mean_rain=layout.usual_rain,
            most_gain=1 / layout.unit,
            zones=np.ones(1),
            upstream=np.empty(0),
            fixed=fixed,
        )
        size, rounds = THOROUGH
        years = len(rows) * (clock.step / DAY) / 365
        kept, weights = sample_by_activity(layout.flow(flow[rows]), size, 0)
        sample = Sample(
            past=_windows(layout, flow, rain, rows[kept]),
            rain=np.zeros((1, len(kept))),
            upstream=np.zeros((0, 1, len(kept))),
            leads=np.zeros(1, int),
            observed=layout.flow(flow[None, rows[kept]]),
            weights=weights[None] / weights.sum(),
            years=years,
        )
        vector = calibrate(catchment, layout.grid, sample, rounds, updates=False)
        return cls(series, gauges, area, depth, layout, catchment, vector)

    def transposed(self, values: pd.DataFrame, rain: np.ndarray, area: float) -> np.ndarray:
        """The square root of the runoff at a site. Either gauge's loss leaves the other's word."""
        lately, now = (
            values[self.series]
            .clip(lower=0)
            .ffill(limit=max(age // self.layout.step, 1))
            .to_numpy()
            for age in (OTHER_MAX_AGE, TARGET_MAX_AGE)
        )
        own = mean_rain(values, self.rain)
        own, there = np.where(np.isnan(own), rain, own), np.where(np.isnan(rain), own, rain)
        error = np.sqrt(now * self.depth) - np.sqrt(self.runoff(lately, own, self.area))
        root = (np.sqrt(self.runoff(lately, there, area)) + np.nan_to_num(error)).clip(min=0)
        return np.where(np.isnan(now) & np.isnan(there), np.nan, root)

    def runoff(self, readings: np.ndarray, rain: np.ndarray, area: float) -> np.ndarray:
        """In mm a step, of a catchment with this `rain` and `area`. The `readings` are its own."""
        layout, (parameters, paths) = self.layout, decode(self.vector, self.catchment)
        if "lag" not in self.catchment.fixed:
            paths = paths._replace(lags=paths.lags * (area / self.area) ** LAG_POWER)
        flow, runoff = readings * self.depth, np.empty(len(rain))
        for first in range(0, len(rain), _ROWS_AT_ONCE):
            rows = np.arange(first, min(first + _ROWS_AT_ONCE, len(rain)))
            past = _windows(layout, flow, rain, rows)
            runoff[rows] = simulate(parameters, paths, past, layout.grid, updates=False)[0]
        return layout.reading(runoff)

    def validate(self) -> None:
        layout = self.layout
        layout.validate()
        is_lumped = layout.zones.shape == (1, 1) == (len(self.catchment.zones), len(layout.rain))
        has_upstream = layout.upstream or len(self.catchment.upstream)
        if has_upstream or not is_lumped or self.vector.shape != prior(self.catchment)[0].shape:
            raise ValueError("a neighbour's arrays do not fit each other")


@dataclass(frozen=True)
class Transposition:
    """What estimates a site's flow. `limits` screen its `rain` gauges and its neighbours."""

    neighbours: tuple[Neighbour, ...]
    weights: tuple[float, ...]
    area: float
    rain: tuple[str, ...]
    limits: dict[str, Limits]

    def runoff(self, values: pd.DataFrame, rain: np.ndarray) -> np.ndarray:
        """In mm a step. It is NaN where neither the rain nor any neighbour's flow is known."""
        total, weights = np.zeros((2, len(rain)))
        for neighbour, weight in zip(self.neighbours, self.weights, strict=True):
            root = neighbour.transposed(values, rain, self.area)
            total += weight * np.nan_to_num(root)
            weights += weight * ~np.isnan(root)
        return np.asarray((total / np.where(weights > 0, weights, np.nan)) ** 2)

    def filled(self, records: Records, target: str, struck_out: Collection[str] = ()) -> Records:
        """The records with the estimate, in m3/s, as the target's values."""
        clock, values = records.clock, records.values.copy()
        own = [(one.series, *one.rain) for one in self.neighbours]
        for names in (*own, (target, *self.rain)):
            read = records.values.filter(names)
            limits = {name: self.limits[name] for name in read if name in self.limits}
            values[read.columns] = screen(read, limits, names[0], clock).values
        values[[name for name in struck_out if name in values]] = np.nan
        runoff = self.runoff(values, mean_rain(values, self.rain))
        # An estimate ends with the newest reading, however long that may be held.
        is_read = values.filter([*self.rain, *(names[0] for names in own)]).notna().any(axis=1)
        flow = np.where(is_read, runoff * self.area * 1000 / clock.step.total_seconds(), np.nan)
        return replace(records, values=records.values.assign(**{target: flow}))

    @property
    def series(self) -> list[str]:
        """Those of the neighbours."""
        return [name for one in self.neighbours for name in (one.series, *one.rain)]

    def validate(self) -> None:
        for neighbour in self.neighbours:
            neighbour.validate()


SCHEMA: Schema = {
    Transposition: "neighbours weights area rain limits",
    Neighbour: "series rain area depth layout catchment vector",
}


class Established(NamedTuple):
    """A site's model of its training period, and its flows as in a `Start`, in mm an hour."""

    model: ConceptualModel
    flows: np.ndarray

    @classmethod
    def fit(cls, dataset: Dataset, flow_of_depth: float) -> "Established":
        """`flow_of_depth` is that of 1 mm an hour, in the site's unit."""
        layout = (fitted := fit_fold(dataset, dataset.holdout)).layout
        flows = layout.reading(np.array([1, layout.usual_flow, layout.low_flow]))
        return cls(fitted, flows / flow_of_depth)


def borrowed_start(
    neighbours: Sequence[Established],
    shares: np.ndarray,
    sizes: np.ndarray,
    flow_of_depth: float,
    step: pd.Timedelta,
) -> Start:
    """For a site with a short record. `sizes` are its area over each neighbour's."""
    models = [one.model for one in neighbours]
    vectors = np.array([[one.vector[: len(PRIORS)], one.blind[: len(PRIORS)]] for one in models])
    vectors[:, :, [*PRIORS].index("lag")] += LAG_POWER * np.log(sizes)[:, None]
    vector, blind = np.tensordot(shares, vectors, 1)
    rains = [one.layout.usual_rain * step / one.layout.step for one in models]
    return Start(
        flows=shares @ np.array([one.flows for one in neighbours]) * flow_of_depth,
        mean_rain=float(shares @ rains),
        vector=vector,
        blind=blind,
    )


def mean_rain(values: pd.DataFrame, gauges: Sequence[str]) -> np.ndarray:
    """Without a river to weigh them by, the gauges that report count alike."""
    return np.asarray(values.filter(gauges).mean(axis=1))


def _layout(series: str, clock: Clock) -> Layout:
    grid = Grid.of(clock.steps(water_window(clock)), [1], DAY / clock.step)
    return Layout(
        step=clock.step,
        edges=grid.edges,
        nodes=grid.nodes,
        target=series,
        rain=("catchment",),
        upstream=(),
        scales=(Scale(root=True),),
        zones=np.ones((1, 1)),
        snow=None,
        freezing=0.0,
        evaporation=0.0,
    )


def _windows(layout: Layout, flow: np.ndarray, rain: np.ndarray, rows: np.ndarray) -> Windows:
    record = np.column_stack([flow, np.zeros(len(flow)), rain])
    return layout.zoned(layout.windows(layout.weather(Past(record, rows, np.empty(0)))))
