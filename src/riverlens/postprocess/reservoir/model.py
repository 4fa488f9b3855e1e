"""A lake's level, from a model of its inflow and the water balance."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverlens.clock import ZERO
from riverlens.features import Feature, FeatureSet, Gauge, Inputs, alone
from riverlens.features.lakes import Reservoir
from riverlens.models.base import Attribution, ByLead, Leads, Model, Schema
from riverlens.postprocess.error_paths import ErrorPaths
from riverlens.postprocess.routing.channel import Station
from riverlens.records import Plan
from riverlens.records.level_pool import Routing

# The level and the release follow the inflow's own gauges.
LEVEL_COLUMN = -2


def inflow_features(feature_set: FeatureSet) -> FeatureSet:
    """A reservoir's feature set, as the model of its inflow knows it."""

    def compute() -> FeatureSet:
        assert feature_set.lakes.own
        gauges = dict(list(feature_set.gauges.items())[:LEVEL_COLUMN])
        lakes = replace(feature_set.lakes, own=None)
        return replace(feature_set, gauges=gauges, target=feature_set.lakes.own.inflow, lakes=lakes)

    return feature_set.cached("inflow", compute)


def inflow_inputs(reservoir: Reservoir, inputs: Inputs) -> Inputs:
    """The same for its inputs."""
    return replace(
        inputs,
        last_known=inputs.upstream.readings[reservoir.inflow][inputs.past.ends],
        ages=inputs.ages[:, :LEVEL_COLUMN],
        lost=inputs.lost[:, :LEVEL_COLUMN],
        upstream=replace(inputs.upstream, feeds_lake=False),
    )


@dataclass(frozen=True)
class Lake(Model):
    """The level if the release stays as it is. The `inflow` model answers at its own `leads`.

    The level is known `delay` steps late. Without an inflow reading, the model's backup answers if
    it `has_backup`, and else the inflow is taken to match the release. `errors` are those of the
    water balance, once the inflow is known.
    """

    inflow: Model
    reservoir: Reservoir
    release: Station
    leads: tuple[pd.Timedelta, ...]
    step: pd.Timedelta
    delay: int
    has_backup: bool
    errors: ErrorPaths

    kind = "reservoir"

    @property
    def method(self) -> str:  # type: ignore[override]
        return self.inflow.method

    @property
    def steps(self) -> int:
        return int(max(self.leads) // self.step)

    def predict(self, inputs: Inputs, leads: Leads) -> ByLead:
        inflow = self.by_step(self.inflows(inputs))
        volumes = self.route(inputs, inflow, self.held(inputs)).volumes
        storage = self.reservoir.pool.storage
        return {lead: storage.level_at(volumes[lead // self.step - 1]) for lead in leads}

    def inflows(self, inputs: Inputs) -> ByLead:
        """The inflow now, at lead zero, and at its own leads."""
        own, lake = inflow_inputs(self.reservoir, inputs), self.reservoir
        steady = self.held(inputs)[0] * lake.release_size / lake.inflow_size
        found = {lead: steady.copy() for lead in (ZERO, *self.leads)}
        is_read = ~np.isnan(own.last_known)
        found[ZERO][is_read] = own.last_known[is_read]
        for rows, model, leads in self._answering(own):
            for lead, values in model.predict(own[rows], leads).items():
                found[lead][rows] = values
        return found

    def by_step(self, by_lead: ByLead) -> np.ndarray:
        """Straight lines between leads, as steps from zero by whatever each lead holds."""
        knots = [lead / self.step for lead in by_lead]
        steps = np.arange(self.steps + 1)
        weights = np.array([np.interp(steps, knots, one) for one in np.eye(len(knots))])
        return np.tensordot(weights.T, np.array(list(by_lead.values())), 1)

    def held(self, inputs: Inputs) -> np.ndarray:
        """The present release, or else its mean, as steps from zero by rows."""
        now = inputs.upstream.readings[self.release.name][inputs.past.ends]
        now = np.where(np.isnan(now), self.release.scale.back(1.0), now)
        return np.tile(now, (self.steps + 1, 1))

    def planned(self, inputs: Inputs) -> np.ndarray:
        """The same with the plan, where there is one."""
        release = self.held(inputs)
        if (plan := inputs.past.ahead(self.release.name, self.steps)) is not None:
            np.copyto(release[1:], plan.T, where=~np.isnan(plan.T))
        return release

    def net(self, inflow: np.ndarray, release: np.ndarray) -> np.ndarray:
        """Inflow less release in m3/s, from their readings."""
        return self.reservoir.arriving(inflow) - self.reservoir.release_size * release

    def start(self, inputs: Inputs, net: np.ndarray) -> np.ndarray:
        """The volume at the issue time. An old reading is carried on with the present flows."""
        pool, ages = self.reservoir.pool, inputs.ages[:, LEVEL_COLUMN] + self.delay
        volume = pool.storage.at(inputs.last_known)
        for age in range(ages[~np.isnan(volume)].max(initial=0)):
            later = pool.route(volume, net[None], self.step.total_seconds()).volumes[0]
            volume = np.where(ages > age, later, volume)
        return volume

    def route(
        self, inputs: Inputs, inflow: np.ndarray, release: np.ndarray, more: np.ndarray | float = 0
    ) -> Routing:
        """Flows are steps from zero by rows, and the inflow may have cases on a last axis.

        `more` is in m3/s over each step.
        """
        cases = (..., *(None,) * (inflow.ndim - 2))
        net = self.net(inflow, release[cases])
        start = self.start(inputs, net[0].reshape(len(inputs), -1)[:, 0])[cases]
        means = self.reservoir.step_means(net) + more
        return self.reservoir.pool.route(start, means, self.step.total_seconds())

    def attribute(
        self, feature_set: FeatureSet, inputs: Inputs, leads: Leads
    ) -> dict[pd.Timedelta, Attribution]:
        """Each term's volume, as a share of the change of level. Spill and loss are the level's."""
        lake, seconds = self.reservoir, self.step.total_seconds()
        own, features = inflow_inputs(lake, inputs), inflow_features(feature_set)
        count = len(self.inflow.terms(features).features)
        terms = {lead: np.zeros((len(inputs), count)) for lead in (ZERO, *self.leads)}
        for rows, model, _ in self._answering(own):
            for lead, shares in model.attribute(features, own[rows], self.leads).items():
                terms[lead][rows] = shares.contributions
        inflow, release = self.by_step(self.inflows(inputs)), self.held(inputs)
        by_term = self.by_step(terms)
        flows = lake.gain * lake.inflow_size * np.dstack([by_term, inflow - by_term.sum(axis=2)])
        flows = np.dstack([flows, -lake.release_size * release])
        volumes = seconds * lake.step_means(flows).cumsum(axis=0)
        now, storage, found = inputs.last_known, lake.pool.storage, {}
        ends = self.route(inputs, inflow, release).volumes
        for lead in leads:
            end, parts = ends[lead // self.step - 1], volumes[lead // self.step - 1]
            change = end - storage.at(now)
            parts = np.column_stack([parts, change - parts.sum(axis=1)])
            # A lake that ends where it began still needs the height of one m3.
            change = np.where(np.abs(change) < 1, 1, change)
            height = (storage.level_at(storage.at(now) + change) - now) / change
            parts *= height[:, None]
            found[lead] = Attribution(storage.level_at(end) - parts.sum(axis=1), parts)
        return found

    def terms(self, feature_set: FeatureSet) -> FeatureSet:
        lake, own = self.reservoir, self.inflow.terms(inflow_features(feature_set))
        routed = (Feature(alone(n), "routed") for n in (lake.inflow, lake.release, lake.level))
        return replace(feature_set, features=(*own.features, *routed))

    def state(self, feature_set: FeatureSet, inputs: Inputs) -> Iterable[str]:
        own = inflow_inputs(self.reservoir, inputs)
        if np.isnan(own.last_known[0]):
            return ()
        return self.inflow.state(inflow_features(feature_set), own)

    def flags(
        self, target: Gauge, inputs: Inputs, lead: pd.Timedelta, value: float
    ) -> Iterable[str]:
        plan, now = inputs.past.outlooks.get(self.release.name), inputs.past.times[0]
        if not isinstance(plan, Plan) or plan.end <= now:
            yield "no plan of releases, so the present release is taken to hold"
        elif plan.end < now + max(self.leads).total_seconds():
            yield "the plan of releases ends early, so its last release is taken to hold"
        bottom, *_, top = self.reservoir.pool.storage.levels
        if value <= bottom:
            yield "the lake runs empty, so less is released than the sites below expect"
        if value > top:
            yield f"above the storage table, which ends at {target.amount(top)}"

    def validate(self) -> None:
        self.inflow.validate()

    def _answering(self, own: Inputs) -> Iterator[tuple[np.ndarray, Model, Leads]]:
        """The rows with an inflow reading and those without, with the model and leads of each."""
        is_blind = np.isnan(own.last_known)
        if not is_blind.all():
            yield np.flatnonzero(~is_blind), self.inflow, self.leads
        if is_blind.any() and self.has_backup:
            yield np.flatnonzero(is_blind), self.inflow.without_target(), (ZERO, *self.leads)


SCHEMA: Schema = {
    Lake: "inflow reservoir release leads step delay has_backup errors",
    Station: "name scale delay",
}
