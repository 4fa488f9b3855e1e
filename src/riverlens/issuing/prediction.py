"""A site's traces on duty, which the sites below it read too."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.features import memory_steps
from riverlens.features.upstream import Hydrographs
from riverlens.issuing.overrides import Override, adjusted
from riverlens.issuing.scenario import Scenario
from riverlens.issuing.situation import Situation
from riverlens.models.base import Attribution, ByLead, Model
from riverlens.postprocess.forecaster import Forecaster
from riverlens.postprocess.reservoir.trace_builder import LakeTraceBuilder
from riverlens.postprocess.trace_builder import TraceBuilder
from riverlens.postprocess.traces import PASSED_CASES, TRACES, Traces, passed_nodes


class Storms(NamedTuple):
    """Even rain of each of some `depths`, in mm, over each of some `windows` from now."""

    windows: tuple[pd.Timedelta, ...]
    depths: tuple[float, ...]

    def by_step(self, step: pd.Timedelta, steps: int) -> np.ndarray:
        """A row for each window and depth."""
        ends = np.arange(steps + 1)
        fallen = np.array([np.minimum(ends * (step / window), 1) for window in self.windows])
        return (np.diff(fallen)[:, None] * np.array(self.depths)[:, None]).reshape(-1, steps)


class _Made(NamedTuple):
    """The model's forecasts at one issue time, which is a `row` of a situation's history."""

    time: pd.Timestamp
    values: ByLead
    situation: Situation
    row: int


class Prediction:
    """A situation's forecast and traces, as `UpstreamForecasts`. Earlier ones are made lazily."""

    def __init__(
        self, situation: Situation, forecaster: Forecaster, scenario: Scenario | None = None
    ) -> None:
        self.situation, self.forecaster, self.scenario = situation, forecaster, scenario
        self._made: dict[int, _Made | None] = {}
        self._builders: dict[int, TraceBuilder | LakeTraceBuilder] = {}
        self._traces: dict[int, Traces] = {}
        self._storms: dict[Storms, np.ndarray] = {}

    @property
    def leads(self) -> Sequence[pd.Timedelta]:
        return self.forecaster.leads

    @property
    def above(self) -> dict[str, "Prediction"]:
        """The predictions of the sites above, by their series."""
        heard = self.situation.inputs.upstream.forecasts.items()
        return {name: site for name, site in heard if isinstance(site, Prediction)}

    @cached_property
    def values(self) -> ByLead:
        """The model's own forecasts at the issue time."""
        return predict_values(self.situation, self.forecaster)

    def own_traces(self, steps: int = 0) -> Traces | None:
        """The traces of so many steps before the issue time, if a forecast could be made then."""
        if steps not in self._traces and (made := self._make(steps)):
            traces = self._builder(steps, made).traces(self.what_if(made.time))
            scale = self.situation.feature_set.target_gauge.scale
            for override in self._adjustments:
                traces = adjusted(traces, override, scale, min(self.leads))
            self._traces[steps] = traces
        return self._traces.get(steps)

    @property
    def _adjustments(self) -> list[Override]:
        wanted = "adjust", self.situation.feature_set.target
        return [
            override
            for override in self.situation.overrides
            if (override.action, override.series) == wanted
        ]

    @property
    def is_adjusted(self) -> bool:
        """Whether a forecaster has adjusted this forecast, or one above it."""
        return bool(self._adjustments) or any(site.is_adjusted for site in self.above.values())

    def at(self, seconds: np.ndarray) -> np.ndarray:
        found = np.full((len(seconds), len(self.leads)), np.nan)
        for row, steps in self._steps_back(seconds).items():
            if made := self._make(steps):
                found[row] = np.concatenate(list(made.values.values()))
        return found

    def traces(self, seconds: np.ndarray) -> Hydrographs:
        times, scale = (
            self.forecaster.generator.times,
            self.situation.feature_set.target_gauge.scale,
        )
        leads = [times[node] for node in passed_nodes(len(times))]
        found = np.full((len(seconds), len(leads), PASSED_CASES), np.nan)
        for row, steps in self._steps_back(seconds).items():
            if traces := self.own_traces(steps):
                found[row] = traces.packed(scale).values[0]
        return Hydrographs(leads, scale.back(found))

    def withheld(self, seconds: np.ndarray) -> Hydrographs:
        generator = self.forecaster.generator
        leads = [generator.times[node] for node in passed_nodes(len(generator.times))]
        found = np.zeros((len(seconds), len(leads), 1 + TRACES))
        for row, steps in self._steps_back(seconds).items():
            if (traces := self.own_traces(steps)) and traces.flows:
                found[row] = traces.flows.passed_withheld(generator.nodes)[0]
        return Hydrographs(leads, found)

    def after_storms(self, storms: Storms) -> Hydrographs:
        """The forecast, and then the same after each storm here and upstream."""
        generator, traces = self.forecaster.generator, self.own_traces()
        if traces is None or (made := self._make(0)) is None:
            cases = 1 + len(storms.windows) * len(storms.depths)
            return Hydrographs(generator.times, np.full((1, len(generator.times), cases), np.nan))
        if storms not in self._storms:
            rain = storms.by_step(generator.step, generator.nodes[-1])
            above = {name: site.after_storms(storms) for name, site in self.above.items()}
            self._storms[storms] = self._builder(0, made).after_storms(traces, rain, above)
        return Hydrographs(generator.times, self._storms[storms])

    @property
    def responds_to_rain(self) -> bool:
        """Whether rain to come counts here, or at a site above."""
        above = (site.responds_to_rain for site in self.above.values())
        return self.forecaster.generator.response is not None or any(above)

    def require_response(self) -> None:
        if self.scenario and self.scenario.has_rain and not self.responds_to_rain:
            raise InputError(
                "This run has no model of future rain, which takes a river, leads and a rain gauge "
                "that recorded some rain. Add those and run the study again, or leave out the "
                "scenario."
            )

    def _steps_back(self, seconds: np.ndarray) -> dict[int, int]:
        """By place among some Unix times, the steps before the issue time of those on its clock."""
        now, step = self.situation.time.timestamp(), self.situation.clock.step.total_seconds()
        steps, rests = np.divmod(now - seconds, step)
        return {int(row): int(steps[row]) for row in np.flatnonzero(rests == 0)}

    def _make(self, steps: int) -> _Made | None:
        if steps not in self._made:
            self._made[steps] = self._forecast(steps)
        return self._made[steps]

    def _forecast(self, steps: int) -> _Made | None:
        now, forecaster = self.situation, self.forecaster
        time, row = now.time - steps * now.clock.step, len(now.history) - 1 - steps
        is_held = 0 < steps <= memory_steps(now.clock) and not now.feature_set.simulates
        if is_held and not np.isnan(now.history.last_known[row]):
            values = forecaster.model.predict(now.history[row : row + 1], self.leads)
            return _Made(time, values, now, row)
        then = now.earlier(steps) if steps else now
        if not then.can_answer:
            return None
        values = predict_values(then, forecaster) if steps else self.values
        return _Made(time, values, then, len(then.history) - 1)

    def _builder(self, steps: int, made: _Made) -> TraceBuilder | LakeTraceBuilder:
        if steps not in self._builders:
            inputs = made.situation.history[made.row : made.row + 1]
            feature_set = made.situation.feature_set
            self._builders[steps] = self.forecaster.trace_builder(feature_set, inputs, made.values)
        return self._builders[steps]

    def what_if(self, time: pd.Timestamp) -> np.ndarray | None:
        """The scenario's rain after an issue time, as members by steps."""
        if not (self.scenario and self.scenario.has_rain):
            return None
        return self.scenario.future(time, max(self.leads), self.situation.clock)


def answering(situation: Situation, forecaster: Forecaster) -> Model:
    """The model that this situation allows."""
    on_backup = situation.on_backup and forecaster.fallback
    return forecaster.model.without_target() if on_backup else forecaster.model


def predict_values(situation: Situation, forecaster: Forecaster) -> ByLead:
    if not (situation.on_backup and forecaster.fallback):
        return forecaster.model.predict(situation.inputs, forecaster.leads)
    history, last = situation.history, situation.last_observation
    now = np.array([len(history) - 1])
    return forecaster.fallback.predict(forecaster.model, history, now, last, forecaster.leads)


def attribute(
    situation: Situation, forecaster: Forecaster, values: ByLead
) -> tuple[dict[pd.Timedelta, Attribution], Situation]:
    """The attributions of the model's `values`, and the situation with their terms as features."""
    model, leads = answering(situation, forecaster), forecaster.leads
    parts = model.attribute(situation.feature_set, situation.inputs, leads)
    if situation.on_backup and (fallback := forecaster.fallback):
        blind = model.predict(situation.inputs, leads)
        parts = {lead: fallback.attribute(parts[lead], blind[lead], values[lead]) for lead in leads}
    return parts, replace(situation, feature_set=model.terms(situation.feature_set))
