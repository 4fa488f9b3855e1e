"""The fitted conceptual model: from a study's gauges to the kernel's arrays, and back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, duration_words
from riverlens.common.words import amount_words
from riverlens.features import Feature, FeatureSet, Inputs, Scale, alone
from riverlens.features.feature_set import Past
from riverlens.features.start import Start
from riverlens.features.water import RAIN_COLUMN
from riverlens.models.base import Attribution, ByLead, Leads, Model
from riverlens.models.conceptual import kernel
from riverlens.models.conceptual.calibration import Grid, simulate
from riverlens.models.conceptual.kernel import Parameters, Paths, Windows
from riverlens.models.conceptual.parameters import Catchment, decode, prior

# The river's lowest flow in so many days shows how dry the catchment is.
DRY_DAYS = 5
_ROWS_AT_ONCE = 512
_RECENT = 12 * HOUR
_TINY = 1e-9
# From the past and the upstream flows ahead to forecasts in the target's unit, as leads by rows.
Run = Callable[[Windows, Leads, np.ndarray], np.ndarray]


class Weather(NamedTuple):
    """Series by steps, with no gaps, and the place among those steps of each row."""

    water: np.ndarray  # by rain gauge, without snowfall, and then any snowmelt
    upstream: np.ndarray
    drying: np.ndarray
    flow: np.ndarray  # and the flow one step earlier, had the gauge not been out
    snowpack: np.ndarray
    ends: np.ndarray


@dataclass(frozen=True)
class Layout:
    """Where the model finds its series among the columns of `Inputs.past`.

    They are the target and its change, the `rain` gauges and the `upstream` ones, then with `snow`
    the temperature, melt and pack, and last any evaporation. `zones` mixes the rain gauges into a
    few series. Flows are over `unit`, the flow-weighted mean, in which `usual` ones fill any gaps.
    """

    step: pd.Timedelta
    edges: np.ndarray
    nodes: np.ndarray
    target: str
    rain: tuple[str, ...]
    upstream: tuple[str, ...]
    scales: tuple[Scale, ...]  # of the target and the upstream gauges
    zones: np.ndarray
    snow: Feature | None
    freezing: float
    evaporation: float  # the mean, or zero without any
    unit: float = 1.0
    usual_flow: float = 1.0
    low_flow: float = 0.0
    usual_rain: float = 0.0

    @property
    def grid(self) -> Grid:
        return Grid(self.edges, self.nodes, DAY / self.step)

    def with_means(self, readings: np.ndarray, rain: np.ndarray) -> "Layout":
        """The layout with the usual sizes of the target's readings and the rain in training."""
        flow = self.scales[0].flow(readings).clip(min=0)
        unit = float((flow @ flow + _TINY) / (flow.sum() + _TINY))
        return replace(
            self,
            unit=unit,
            usual_flow=max(float(flow.mean()) / unit, 1e-6),
            low_flow=float(np.median(flow)) / unit,
            usual_rain=max(float(np.nansum(rain) / max(np.isfinite(rain).sum(), 1)), 1e-6),
        )

    def towards(self, start: Start, share: float) -> "Layout":
        """The layout with usual sizes that lie a share of the way to the neighbours'."""
        sizes = self.unit * np.array([1, self.usual_flow, self.low_flow])
        unit, mean, low = sizes + share * (self.scales[0].flow(start.flows).clip(min=_TINY) - sizes)
        rain = self.usual_rain + share * (start.mean_rain - self.usual_rain)
        return replace(
            self, unit=unit, usual_flow=mean / unit, low_flow=low / unit, usual_rain=rain
        )

    def places(self, leads: Leads) -> np.ndarray:
        """Each lead's index among the nodes."""
        return self.nodes.searchsorted([lead // self.step for lead in leads])

    def flow(self, values: np.ndarray) -> np.ndarray:
        return self.scales[0].flow(values).clip(min=0) / self.unit

    def reading(self, flow: np.ndarray) -> np.ndarray:
        """The inverse of `flow`."""
        return self.scales[0].reading(flow * self.unit)

    def upstream_flow(self, values: np.ndarray, gauge: int) -> np.ndarray:
        """An upstream gauge's flow, scaled so that its mean is the target's."""
        return self.scales[1 + gauge].flow(values).clip(min=0) * self.usual_flow

    def weather(self, past: Past, *, blind: bool = False) -> Weather:
        """The part of the record that some rows read. The `blind` see a low, steady river."""
        first = past.ends.min() - self.edges[-1]
        record = past.record[max(first, 0) : past.ends.max() + 1].T
        record = np.pad(record, ((0, 0), (max(-first, 0), 0)), constant_values=np.nan)
        bounds = np.cumsum([RAIN_COLUMN, len(self.rain), len(self.upstream), 3 if self.snow else 0])
        (level, change), water, rivers, snow, evaporation = np.split(record, bounds)
        snowpack = np.zeros(len(level))
        water = np.nan_to_num(water, nan=self.usual_rain).clip(min=0)
        if self.snow:
            warmth, melt, snowpack = snow
            water = np.vstack([water * ~(warmth <= self.freezing), np.nan_to_num(melt)])
        upstream = np.reshape(
            [self.upstream_flow(v, n) for n, v in enumerate(rivers)], rivers.shape
        )
        drying = (evaporation / (self.evaporation or 1)).clip(min=0)
        flow = self.flow(np.array([level, level - np.nan_to_num(change)]))
        return Weather(
            np.ascontiguousarray(water),
            np.nan_to_num(upstream, nan=self.usual_flow),
            np.ascontiguousarray(np.nan_to_num(drying, nan=1.0)),
            np.full(flow.shape, self.low_flow) if blind else flow,
            np.nan_to_num(snowpack),
            past.ends - first,
        )

    def windows(self, weather: Weather, rows: slice = slice(None)) -> Windows:
        """The past of some rows, with `rain` by gauge, which `zoned` turns into the kernel's."""
        ends = weather.ends[rows]
        flow = weather.flow[:, ends - np.arange(3)[:, None]]
        now = np.nan_to_num(flow[0, 0], nan=self.low_flow)
        before = (now - np.nan_to_num(flow[0] - flow[1]).cumsum(axis=0)).clip(min=0)
        lows = [np.fmin(self.lowest(weather, days, rows), now) for days in (2, DRY_DAYS)]
        rain, upstream, drying = (kernel.block_sums(s, ends, self.edges) for s in weather[:3])
        even = np.repeat(np.diff(self.edges)[:, None].astype(float), len(ends), axis=1)
        flows = np.vstack([now, before, lows[0], lows[1] / self.usual_flow])
        return Windows(rain, upstream, drying[0] if len(drying) else even, flows)

    def lowest(self, weather: Weather, days: int, rows: slice = slice(None)) -> np.ndarray:
        """The least flow of the last days, or of twice as many steps if that is longer."""
        steps = min(max(days * DAY // self.step, 2 * days), int(self.edges[-1]))
        return np.asarray(kernel.lowest(weather.flow[0], weather.ends[rows], steps))

    def zoned(self, past: Windows) -> Windows:
        """The past with its rain by zone. Snowmelt falls on every zone."""
        zones = np.column_stack([self.zones, np.ones(len(self.zones))]) if self.snow else self.zones
        return past._replace(rain=np.einsum("zg,gbr->zbr", zones, past.rain, order="C"))

    def upstream_ahead(self, windows: Windows, past: Past) -> np.ndarray:
        """Each gauge's flow from node to node: as known ahead, or else as it is now."""
        flows, horizon = windows.upstream[:, :1] * np.diff(self.nodes)[:, None], int(self.nodes[-1])
        for n, name in enumerate(self.upstream):
            known = past.ahead(name, horizon)
            if known is not None:
                steps = np.full((len(known), 1 + horizon), np.nan)
                steps[:, 0] = windows.upstream[n, 0]
                steps[:, 1 : 1 + known.shape[1]] = self.upstream_flow(known[:, :horizon], n)
                flows[n] = self.between_nodes(pd.DataFrame(steps).ffill(axis=1).to_numpy()[:, 1:])
        return flows

    def between_nodes(self, ahead: np.ndarray) -> np.ndarray:
        """Rows by steps as sums from node to node, by rows. Steps that it lacks are zero."""
        short = max(self.nodes[-1] - ahead.shape[1], 0)
        whole = np.pad(ahead[:, : self.nodes[-1]], ((0, 0), (0, short))).astype(float)
        return np.ascontiguousarray(np.add.reduceat(whole, self.nodes[:-1], axis=1).T)

    def validate(self) -> None:
        """Raise ValueError if the kernel could read beyond its arrays."""
        steps = (self.edges, self.nodes)
        if not (
            all(s.dtype == np.int64 and s.ndim == 1 and len(s) > 1 and s[0] == 0 for s in steps)
            and all((np.diff(s) > 0).all() and s[-1] < 10**7 for s in steps)
            and self.edges[-1] >= 4
        ):
            raise ValueError("the conceptual model's blocks and nodes are out of order")


@dataclass(frozen=True)
class ConceptualModel(Model):
    """`vector` has the parameters, and `blind` those of the backup, which `updates` nothing."""

    layout: Layout
    catchment: Catchment
    vector: np.ndarray
    blind: np.ndarray
    updates: bool = True

    kind, method = "conceptual", "withholding"

    @cached_property
    def parameters(self) -> tuple[Parameters, Paths]:
        return decode(self.vector, self.catchment)

    def predict(self, inputs: Inputs, leads: Leads) -> ByLead:
        return self.forecast(inputs, leads, self._run)

    def forecast(self, inputs: Inputs, leads: Leads, run: Run) -> ByLead:
        """The forecasts of `run`, which is this model or another one of the same inputs."""
        if not len(inputs):
            return dict.fromkeys(leads, np.empty(0))
        layout, values = self.layout, np.empty((len(leads), len(inputs)))
        weather = layout.weather(inputs.past, blind=not self.updates)
        for first in range(0, len(inputs), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            past = layout.zoned(layout.windows(weather, rows))
            values[:, rows] = run(past, leads, layout.upstream_ahead(past, inputs.past[rows]))
        return dict(zip(leads, values, strict=True))

    def attribute(
        self, feature_set: FeatureSet, inputs: Inputs, leads: Leads, other: Run | None = None
    ) -> dict[pd.Timedelta, Attribution]:
        """Each upstream gauge is made steady in turn, and each gauge's rain is withheld.

        What is left is the river's own draining and trend, with the rain that usually comes.
        `other` is a model of the same inputs, to be explained in this one's place.
        """
        layout = self.layout
        past = layout.windows(layout.weather(inputs.past, blind=not self.updates))
        ahead = layout.upstream_ahead(past, inputs.past)

        zoned, spans = layout.zoned(past), np.diff(layout.edges)[:, None]
        cases = [(zoned, ahead)]
        for gauge, lag in enumerate(self.parameters[1].upstream_lags):
            # What passed there twice its lag ago has mostly arrived.
            block, steady = layout.edges[1:-1].searchsorted(2 * lag), zoned.upstream.copy()
            steady[gauge] = spans * steady[gauge, block] / spans[block]
            zoned, ahead = zoned._replace(upstream=steady), ahead.copy()
            ahead[gauge] = np.diff(layout.nodes)[:, None] * steady[gauge, 0]
            cases.append((zoned, ahead))
        cases.append((zoned._replace(rain=0 * zoned.rain), ahead))
        without_rain = (
            (zoned._replace(rain=layout.zoned(past._replace(rain=rain)).rain), ahead)
            for rain in self._withheld(past.rain)
        )
        found = _run_all(other or self._run, leads, chain(cases, without_rain), len(inputs))
        *steadied, dry = found[: len(cases)]
        whole, values = steadied[0], steadied[-1]
        parts = [before - after for before, after in pairwise(steadied)]
        losses = [(values - withheld).clip(min=0) for withheld in found[len(cases) :]]
        total = np.maximum(sum(losses), 1e-300)
        parts += [loss / total * (values - dry) for loss in losses]
        rest = whole - sum(parts)
        base = np.broadcast_to(inputs.last_known, rest.shape) if self.updates else rest
        features = self.terms(feature_set).features
        places = {feature: place for place, feature in enumerate(features)}
        columns = [places[term] for term in self.own_terms]
        attributions = {}
        for n, lead in enumerate(leads):
            contributions = np.zeros((len(inputs), len(features)))
            contributions[:, columns] = np.transpose([rest[n] - base[n], *(p[n] for p in parts)])
            attributions[lead] = Attribution(base[n], contributions)
        return attributions

    def _withheld(self, rain: np.ndarray) -> Iterator[np.ndarray]:
        """The rain without each gauge's recent part, and without its earlier part."""
        for gauge in range(len(rain)):
            for blocks in (slice(self._recent_blocks), slice(self._recent_blocks, None)):
                withheld = rain.copy()
                withheld[gauge, blocks] = 0
                yield withheld

    @cached_property
    def own_terms(self) -> tuple[Feature, ...]:
        """The target, each upstream gauge, and the recent and the earlier part of each rain."""
        layout = self.layout
        recent, window = (int(layout.edges[n]) * layout.step for n in (self._recent_blocks, -1))
        terms = [Feature(alone(name)) for name in (layout.target, *layout.upstream)]
        for water in (*(Feature(alone(name), "sum") for name in layout.rain), layout.snow):
            if water:
                terms += [replace(water, window=recent)]
                terms += [replace(water, window=window - recent, lag=recent)]
        return tuple(terms)

    def terms(self, feature_set: FeatureSet) -> FeatureSet:
        return feature_set.including(self.own_terms)

    def without_target(self) -> "ConceptualModel":
        return replace(self, vector=self.blind, updates=False)

    def state(self, feature_set: FeatureSet, inputs: Inputs) -> Iterator[str]:
        layout, (p, paths) = self.layout, self.parameters
        weather = layout.weather(inputs.past, blind=not self.updates)
        past, spans = layout.zoned(layout.windows(weather)), np.diff(layout.edges).astype(float)
        lags = layout.edges[:-1] + spans / 2 + 0.5
        held, coming = np.zeros((2, len(paths.shares)))
        for zone, lag in enumerate(paths.lags):
            blocks = (
                np.ascontiguousarray(series[::-1])
                for series in (past.rain[zone], past.drying, spans)
            )
            runoff, _, (held[zone],) = kernel.soil(p, *blocks, past.flow[kernel.WETNESS])
            odds = (lag / lags) ** p.lag_shape
            slow = odds * kernel.SLOWER**p.lag_shape
            left = (1 - p.slow_share) * odds / (1 + odds) + p.slow_share * slow / (1 + slow)
            coming[zone] = paths.shares[zone] * (left @ runoff[::-1, 0])
        if layout.rain:
            room = p.capacity - paths.shares @ held
            full = 1 - room / (p.capacity + p.initial_loss)
            yield f"The soil is about {100 * full:.0f} % full, with room for {room:.0f} mm."
        if (pack := weather.snowpack[weather.ends[0]]) >= 1:
            yield f"About {pack:.0f} mm lie as snow."
        for zone in np.argsort(-coming)[: np.count_nonzero(coming >= 0.05)]:
            names = [layout.rain[n] for n in np.flatnonzero(layout.zones[zone])]
            source = feature_set.gauges[names[0]].label if len(names) == 1 else "other rain"
            yield (
                f"Runoff of {amount_words(coming[zone], 'mm')} is on its way from the {source}, "
                f"which takes about {self._time_words(paths.lags[zone])}."
            )
        for n, name in enumerate(layout.upstream):
            gauge = feature_set.gauges[name]
            (now,) = inputs.past.latest(RAIN_COLUMN + len(layout.rain) + n)
            if not np.isnan(now):
                yield (
                    f"The {gauge.label}, now {gauge.amount(now)}, takes about "
                    f"{self._time_words(paths.upstream_lags[n])} to arrive."
                )

    def validate(self) -> None:
        layout, catchment = self.layout, self.catchment
        layout.validate()
        if not (
            layout.zones.shape == (len(catchment.zones), len(layout.rain))
            and len(catchment.upstream) == len(layout.upstream) == len(layout.scales) - 1
            and self.vector.shape == self.blind.shape == prior(catchment)[0].shape
        ):
            raise ValueError("the conceptual model's arrays do not fit each other")

    @property
    def _recent_blocks(self) -> int:
        return max(int(self.layout.edges[:-2].searchsorted(_RECENT / self.layout.step)), 2)

    def _time_words(self, steps: float) -> str:
        step = min(self.layout.step, HOUR) if steps < 2 else self.layout.step
        return duration_words(max(round(steps * (self.layout.step / step)), 1) * step)

    def _run(self, past: Windows, leads: Leads, upstream: np.ndarray) -> np.ndarray:
        layout = self.layout
        flow = simulate(*self.parameters, past, layout.grid, None, upstream, updates=self.updates)
        return layout.reading(flow[layout.places(leads)])


def _run_all(
    run: Run, leads: Leads, cases: Iterable[tuple[Windows, np.ndarray]], rows: int
) -> list[np.ndarray]:
    """Versions of a few rows go through as one table, since a call costs more than a row."""
    cases, found = iter(cases), []
    while some := list(islice(cases, max(_ROWS_AT_ONCE // max(rows, 1), 1))):
        pasts, aheads = zip(*some, strict=True)
        past = Windows(
            *(np.concatenate(versions, axis=-1) for versions in zip(*pasts, strict=True))
        )
        found += np.split(run(past, leads, np.concatenate(aheads, axis=-1)), len(some), axis=1)
    return found
