"""Transposition: the flow at a site without a gauge, estimated from its gauged neighbours.

Each neighbour's conceptual model is calibrated in mm, so that it carries over by area. It is run
with the site's own rain, and the neighbour's low flow tells how wet the soil is. Its present error
at the neighbour carries over too, since storms and seasons that the model misses are shared.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, Clock
from riverlens.dataset import Dataset
from riverlens.features import Scale
from riverlens.features.feature_set import Past
from riverlens.features.gauge import OTHER_MAX_AGE, TARGET_MAX_AGE
from riverlens.features.water import water_window
from riverlens.models.base import Schema
from riverlens.models.conceptual.calibration import Grid, Sample, calibrate, simulate
from riverlens.models.conceptual.fitting import THOROUGH, fit_fold, response_hours
from riverlens.models.conceptual.kernel import Windows
from riverlens.models.conceptual.model import Layout
from riverlens.models.conceptual.parameters import PRIORS, Catchment, decode, prior
from riverlens.numerics.sampling import sample_by_activity
from riverlens.numerics.windows import run_lengths
from riverlens.quality import Limits, screen
from riverlens.records import Note, Records
from riverlens.study import Study

# A catchment's lag grows with about this power of its area.
LAG_POWER = 0.3
_DRAINING_DAYS = 2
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
        """Calibrate its model on the `values`, which lack what may not be learned from."""
        flow = values[series].to_numpy() * depth
        rain = mean_rain(values, gauges)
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
        """The square root of the runoff at a site with this `rain` and `area`.

        Either place's rain stands in for the other's. In an outage the model's error is held, and
        not the reading, or a gauge that drowns on the rise would hold the estimate down.
        """
        readings = values[self.series].clip(lower=0)
        wetness = self._held(readings, OTHER_MAX_AGE)
        rain_here = mean_rain(values, self.rain)
        rain_here = np.where(np.isnan(rain_here), rain, rain_here)
        rain = np.where(np.isnan(rain), rain_here, rain)
        simulated = self._runoff(wetness, rain_here, self.area)
        measured = np.sqrt(readings * self.depth) - np.sqrt(simulated)
        error = self._held(measured, TARGET_MAX_AGE)
        # Water that the model missed is still there after the gauge has gone, and only drains.
        days = run_lengths(measured.isna()) * (self.layout.step / DAY)
        surplus = self._held(measured, OTHER_MAX_AGE).clip(min=0) * np.exp(-days / _DRAINING_DAYS)
        carried = np.where(surplus > 0, surplus, error)
        root = np.sqrt(self._runoff(wetness, rain, area)) + np.nan_to_num(carried)
        return np.where(np.isnan(error) & np.isnan(rain), np.nan, root.clip(min=0))

    def _held(self, values: pd.Series, age: pd.Timedelta) -> np.ndarray:
        return np.asarray(values.ffill(limit=max(age // self.layout.step, 1)))

    def _runoff(self, readings: np.ndarray, rain: np.ndarray, area: float) -> np.ndarray:
        """The model's mm a step. The neighbour's `readings` only tell how wet the soil is."""
        layout = self.layout
        parameters, paths = decode(self.vector, self.catchment)
        if "lag" not in self.catchment.fixed:
            paths = paths._replace(lags=paths.lags * (area / self.area) ** LAG_POWER)
        flow = readings * self.depth
        runoff = np.empty(len(rain))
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
        """The estimate in mm a step, or NaN where no rain and no neighbour's flow is known."""
        total, weights = np.zeros((2, len(rain)))
        for neighbour, weight in zip(self.neighbours, self.weights, strict=True):
            root = neighbour.transposed(values, rain, self.area)
            total += weight * np.nan_to_num(root)
            weights += weight * ~np.isnan(root)
        return np.asarray((total / np.where(weights > 0, weights, np.nan)) ** 2)

    def filled(self, study: Study, records: Records, struck_out: Collection[str] = ()) -> Records:
        """The records with the estimate, in m3/s, as the target's values."""
        target, clock = study.target.series, records.clock
        values = records.values.copy()
        for river, rain in (*((n.series, n.rain) for n in self.neighbours), (target, self.rain)):
            read = records.values.filter([river, *rain])
            limits = {name: self.limits[name] for name in read if name in self.limits}
            values[read.columns] = screen(read, limits, river, clock).values
        values[[name for name in struck_out if name in values]] = np.nan
        runoff = self.runoff(values, mean_rain(values, self.rain))
        # An estimate ends with the newest reading, however long that may be held.
        sources = [*self.rain, *(neighbour.series for neighbour in self.neighbours)]
        is_read = values.filter(sources).notna().any(axis=1)
        flow = np.where(is_read, runoff * self.area * 1000 / clock.step.total_seconds(), np.nan)
        notes = (note for note in records.notes if note.series != target)
        return replace(
            records,
            values=records.values.assign(**{target: flow}),
            notes=(*notes, *self._outages(study, records, values)),
        )

    def _outages(self, study: Study, records: Records, values: pd.DataFrame) -> Iterator[Note]:
        """The estimate is suspect while a neighbour is rejected or, for some days, overdue."""
        clock = records.clock
        for neighbour in self.neighbours:
            settings, readings = study.series[neighbour.series], values[neighbour.series]
            is_missed = run_lengths(readings.isna()) > clock.steps_to_cover(settings.latency)
            sent = records.values[neighbour.series].ffill(limit=clock.steps_to_cover(OTHER_MAX_AGE))
            times = values.index[is_missed & sent.notna()]
            if len(times):
                reason = f"its neighbour {settings.label or neighbour.series} has no sound reading"
                yield Note(study.target.series, "suspect", reason, len(times), *times[[0, -1]])

    @property
    def series(self) -> list[str]:
        """The neighbours' flows and rain gauges."""
        return [name for other in self.neighbours for name in (other.series, *other.rain)]

    def validate(self) -> None:
        for neighbour in self.neighbours:
            neighbour.validate()


SCHEMA: Schema = {
    Transposition: "neighbours weights area rain limits",
    Neighbour: "series rain area depth layout catchment vector",
}


def unit_parameters(dataset: Dataset, area: float) -> tuple[Layout, np.ndarray, np.ndarray]:
    """A gauged site's layout, and the parameters of its model and its backup if it had 1 km2."""
    model = fit_fold(dataset, dataset.holdout)
    vector, blind = np.array([model.vector, model.blind])[:, : len(PRIORS)] - lag_shift(area)
    return model.layout, vector, blind


def lag_shift(area: float) -> np.ndarray:
    """What an area adds to the parameters of 1 km2, of which the lag is a logarithm."""
    return np.where(np.array([*PRIORS]) == "lag", LAG_POWER * np.log(area), 0)


def mean_rain(values: pd.DataFrame, gauges: Sequence[str]) -> np.ndarray:
    """The plain mean of the gauges that report, since there is no river to weigh them by."""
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
