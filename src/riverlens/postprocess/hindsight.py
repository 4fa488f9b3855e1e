"""Learn a trace generator from out-of-fold forecasts, and from the rain and flows that followed."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from riverlens.clock import DAY, Clock
from riverlens.features import FeatureSet, shifted
from riverlens.features.gauge import kept_share
from riverlens.features.start import NOTHING_BORROWED, Borrowed, Start
from riverlens.features.upstream import Hydrographs
from riverlens.features.water import RAIN_COLUMN
from riverlens.models.response import (
    RainResponse,
    ResponseSample,
    lumped_layout,
    nodes_ahead,
    water_totals,
)
from riverlens.numerics.regressions import TINY
from riverlens.numerics.sampling import evenly, sample_by_activity, spaced
from riverlens.postprocess.error_paths import ErrorPaths, ErrorSample
from riverlens.postprocess.generator import TraceGenerator
from riverlens.postprocess.hindcast import ModelForecasts
from riverlens.postprocess.outside.model import OutsideModel
from riverlens.postprocess.rain.analogues import RainAnalogues
from riverlens.postprocess.routing.channel import Channel
from riverlens.postprocess.trace_builder import TraceBuilder, recent_rain
from riverlens.study.series import RIVER_KINDS

ERROR_ROWS, _RESPONSE_ROWS, _ANALOGUE_ROWS = 3000, 800, 50_000
_LEAST_ROWS, _MOST_LEADS = 30, 5
# A row teaches the response to rain if this share of the rain after it was measured.
_MEASURED = 0.8
# The response to rain is calibrated at these leads too, if a study's are too short to show a crest.
_CREST_LEADS = DAY / 2, DAY


@dataclass(frozen=True)
class Hindsight:
    """A record in full: the forecasts that were `made` at every row, and what then happened.

    `observed` is the target at each row, where it counts. If the forecasts `knew_rain` from a rain
    forecast, their errors do not show what rain does. Nor do those of a `blend` with outside
    forecasts, so the response to rain is learned from the hindsight of its `own` model.
    `fixed` is `[model.parameters]`, and `start` is the dataset's.
    """

    feature_set: FeatureSet
    clock: Clock
    made: ModelForecasts
    observed: np.ndarray
    channel: Channel | None
    knew_rain: bool = False
    blend: OutsideModel | None = None
    own: "Hindsight | None" = None
    fixed: dict[str, float] = field(default_factory=dict)
    start: Start | None = None

    @cached_property
    def nodes(self) -> np.ndarray:
        return nodes_ahead([self.clock.steps(lead) for lead in self.made.values])

    def generator(
        self, learns: np.ndarray, scored: np.ndarray, area: float | None, *, draws_rain: bool
    ) -> TraceGenerator:
        """A generator that `learns` the river from some rows, and errors from those `scored`."""
        recession = self._recession(learns) * np.array([[1], [draws_rain]])
        generator = TraceGenerator(self.clock.step, self.nodes, recession)
        if self.feature_set.water:
            response = (self.own or self)._response(generator, learns, scored, area)
            generator = replace(generator, response=response)
        if generator.response and draws_rain:
            generator = replace(generator, analogues=self._analogues(learns))
        rows, stands_for = self.eventful(scored, ERROR_ROWS)
        sample = self.errors(generator, self.made.take(rows), stands_for)
        return replace(generator, errors=ErrorPaths.fit(sample, len(self.feature_set.gauges)))

    def eventful(self, scored: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Mostly rows whose forecast moves or misses, or that rain follows, and their weights."""
        made, scale = self.made, self.feature_set.target_gauge.scale
        rows = np.flatnonzero(scored & made.is_made)
        is_read = ~np.isnan(made.inputs.last_known[rows]) | self.feature_set.simulates
        forecasts = scale.flow(
            np.column_stack([forecast[rows] for forecast in made.values.values()])
        )
        steps = np.array([self.clock.steps(lead) for lead in made.values])
        misses = np.abs(scale.flow(self._ahead(self.observed, rows, steps)) - forecasts)
        moves = np.abs(forecasts - scale.flow(made.inputs.last_known[rows, None]))
        usable = is_read & ~np.isnan(misses).all(axis=1)
        activity = (np.nan_to_num(misses) + np.nan_to_num(moves))[usable] ** 0.75
        activity = (activity / (activity.sum(axis=0) + TINY)).mean(axis=1)
        if self.feature_set.water:
            rain = self.rain_after(rows[usable])[0].sum(axis=1)
            activity += rain / (rain.sum() + TINY)
        chosen, stands_for = sample_by_activity(activity, size, 0)
        return rows[usable][chosen], stands_for

    def errors(
        self, generator: TraceGenerator, made: ModelForecasts, stands_for: np.ndarray
    ) -> ErrorSample:
        """What is left of some forecasts' errors once their rain and inflows are known."""
        scale, builder = self.feature_set.target_gauge.scale, self.trace_builder(generator, made)
        observed, local = self._ahead(self.observed, made.rows, self.nodes), builder.dry
        if generator.analogues:
            rain, is_measured = self.rain_after(made.rows, builder.unseen_steps)
            local = np.maximum(builder.given(rain), builder.dry)
            observed[~is_measured] = np.nan
        whole = scale.raised(local, self._inflows(builder, made))
        runoff = scale.forward(local) - scale.forward(builder.dry)
        errors = scale.forward(observed) - scale.forward(whole)
        # High rivers count more, as they do in any score.
        weights = stands_for[:, None] * (1 + np.abs(scale.flow(np.maximum(whole, builder.centre))))
        return ErrorSample(
            np.dstack([builder.predictors, runoff]),
            np.nan_to_num(errors),
            weights * ~np.isnan(errors),
        )

    def trace_builder(self, generator: TraceGenerator, made: ModelForecasts) -> TraceBuilder:
        """What gives the traces of some forecasts, as if there were no rain forecast."""
        plain = replace(generator, forecasts=None)
        return TraceBuilder(
            plain, self.feature_set, self.channel, made.inputs, made.values, self.blend
        )

    def rain_after(
        self,
        rows: np.ndarray,
        unseen: np.ndarray | int = 0,
        nodes: np.ndarray | None = None,
        *,
        melts: bool = True,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rain and melt after some rows, by span, and whether enough of it was measured.

        That of so many `unseen` steps before a row counts in its first span.
        """
        nodes = self.nodes if nodes is None else nodes
        edges = (rows[:, None] + np.append(0, nodes)).clip(max=len(self.observed) - 1) + 1
        water, measured = self._water_totals[[1 if melts else 0, 2]]
        is_measured = np.diff(measured[edges[:, [0, -1]]])[:, 0] >= _MEASURED * nodes[-1]
        edges[:, 0] = (edges[:, 0] - unseen).clip(min=0)
        return np.diff(water[edges]).round(9), is_measured

    @cached_property
    def _water_totals(self) -> np.ndarray:
        layout = lumped_layout(self.feature_set, self.clock, self.nodes)
        return water_totals(layout, self.made.inputs)

    def _inflows(self, builder: TraceBuilder, made: ModelForecasts) -> np.ndarray:
        """The flow that sites and dams sent down beyond what was assumed, as rows by nodes."""
        passed = {}
        for name, (leads, values) in builder.upstream_traces().items():
            delay = self.clock.steps_to_cover(self.feature_set.gauges[name].latency)
            steps = np.array([self.clock.steps(lead) + delay for lead in leads])
            readings = self.made.inputs.upstream.readings[name][: len(self.observed)]
            both = np.dstack([values[:, :, 0], self._ahead(readings, made.rows, steps)])
            passed[name] = Hydrographs(leads, both)
        return np.asarray(sum(builder.released.values(), builder.routed(passed)[:, :, 0]))

    def _response(
        self, generator: TraceGenerator, learns: np.ndarray, scored: np.ndarray, area: float | None
    ) -> RainResponse | None:
        """The response to rain, or None if too little rain was measured to learn from."""
        inputs, scale = self.made.inputs, self.feature_set.target_gauge.scale
        further = [n for n in map(self.clock.steps_to_cover, _CREST_LEADS) if n > self.nodes[-1]]
        longer = nodes_ahead([self.nodes[-1], *further])
        nodes = np.append(self.nodes, longer[longer > self.nodes[-1]])
        rain, is_measured = self.rain_after(np.arange(len(inputs)), nodes=nodes)
        rows, stands_for = self.eventful(scored & is_measured, _RESPONSE_ROWS)
        if len(rows) < _LEAST_ROWS or not rain[rows].any():
            return None
        readings = np.where(learns, inputs.last_known, np.nan)
        fallen = inputs.water.record[: len(inputs), RAIN_COLUMN][learns]
        layout = lumped_layout(self.feature_set, self.clock, nodes)
        known = readings[~np.isnan(readings)]
        layout = layout.with_means(known, fallen)
        borrowed = NOTHING_BORROWED
        if self.start:
            borrowed = Borrowed(self.start.vector, self.start.share(known, layout.step))
            layout = layout.towards(self.start, borrowed.share)

        made, centre = self.made.take(rows), np.full((len(rows), len(nodes)), np.nan)
        if not self.knew_rain:
            builder = self.trace_builder(generator, made)
            inflows = self._inflows(builder, made)
            centre[:, : len(self.nodes)] = scale.raised(builder.centre, inflows)
        leads = map(self.clock.steps, spaced((*made.values,), _MOST_LEADS))
        places = nodes.searchsorted(np.unique([*leads, *further]))
        observed = self._ahead(self.observed, rows, nodes[places])
        sample = ResponseSample(
            inputs=made.inputs,
            rain=rain[rows],
            places=places,
            centre=centre[:, places],
            observed=observed,
            weights=stands_for[:, None] * ~np.isnan(observed),
            years=stands_for.sum() * (self.clock.step / DAY) / 365,
        )
        response = RainResponse.of(layout, self.feature_set, readings, area).fixing(self.fixed)
        response = response.calibrated(
            sample, self.channel.local_share if self.channel else 1, borrowed
        )
        deepest = rain[learns, : len(self.nodes)].cumsum(axis=1).max(axis=0)
        layout = replace(layout, nodes=np.append(0, self.nodes))
        return replace(response, layout=layout, deepest=deepest)

    def _analogues(self, learns: np.ndarray) -> RainAnalogues:
        rows = evenly(np.flatnonzero(learns), _ANALOGUE_ROWS)
        rain, is_measured = self.rain_after(rows, melts=False)
        recent = recent_rain(self.feature_set, self.made.inputs[rows[is_measured]])
        return RainAnalogues.fit(recent, rain[is_measured], np.diff(self.nodes, prepend=0))

    def _recession(self, learns: np.ndarray) -> np.ndarray:
        gauge = self.feature_set.target_gauge
        if self.feature_set.simulates or gauge.kind not in RIVER_KINDS:
            return np.zeros((2, len(self.nodes)))
        readings = np.where(learns, self.observed, np.nan)
        steps = np.array([self.nodes, np.diff(self.nodes, prepend=0)])
        kept = {
            count: kept_share(readings, shifted(readings, -count), gauge.scale)
            for count in np.unique(steps)
        }
        return np.asarray(np.vectorize(kept.__getitem__, otypes=[float])(steps))

    @staticmethod
    def _ahead(series: np.ndarray, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """A series after some rows, as rows by steps, with NaN beyond its end."""
        return np.append(series, np.nan)[(rows[:, None] + steps).clip(max=len(series))]
