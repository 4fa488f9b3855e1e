"""A lake's level, from a model of its inflow and the water balance."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, ZERO
from riverlens.features import Feature, FeatureSet, Gauge, Inputs, alone
from riverlens.features.lakes import Reservoir
from riverlens.models.base import Attribution, ByLead, Leads, Model, Schema
from riverlens.postprocess.error_paths import ErrorPaths
from riverlens.postprocess.routing.channel import line_weights
from riverlens.postprocess.routing.model import channel_of
from riverlens.records import Plan
from riverlens.records.level_pool import Routing

# The level and the release follow the inflow's own gauges.
LEVEL_COLUMN = -2
# Without a plan, any release holds for this long. A flood release then goes on only while the lake
# is above its level before the flood, which is the lowest of the time before.
SURE_HOLD, BEFORE_FLOOD = DAY, 14 * DAY
# The band's edges, as shares of the water that came in while the level gauge was silent.
_MEASURED_ERROR, _ESTIMATED_ERROR = 0.1, 1.0


def inflow_features(feature_set: FeatureSet) -> FeatureSet:
    """A reservoir's feature set, as the model of its inflow knows it."""

    def compute() -> FeatureSet:
        assert feature_set.lakes.own
        gauges = dict(list(feature_set.gauges.items())[:LEVEL_COLUMN])
        lakes = replace(feature_set.lakes, own=None)
        return replace(feature_set, gauges=gauges, target=feature_set.lakes.own.inflow, lakes=lakes)

    return feature_set.cached("inflow", compute)


def inflow_inputs(reservoir: Reservoir, inputs: Inputs) -> Inputs:
    """A reservoir's inputs, as the model of its inflow knows them."""
    return replace(
        inputs,
        last_known=inputs.upstream.readings[reservoir.inflow][inputs.past.ends],
        ages=inputs.ages[:, :LEVEL_COLUMN],
        lost=inputs.lost[:, :LEVEL_COLUMN],
        upstream=replace(inputs.upstream, every_row=None),
    )


def planned_seconds(reservoir: Reservoir, inputs: Inputs) -> np.ndarray:
    """How far the plan of releases reaches beyond each issue time, if at all."""
    plan = inputs.past.outlooks.get(reservoir.release)
    end = plan.end if isinstance(plan, Plan) else -np.inf
    return np.maximum(end - inputs.past.times, 0)


@dataclass(frozen=True)
class Lake(Model):
    """The forecast of a lake's level without a plan. The `inflow` model answers at its own `leads`.

    The level is known `delay` steps late. Without an inflow reading, the model's backup answers if
    it `has_backup`, and else the inflow is taken to match the release. `errors` are those of the
    water balance, once the inflow is known.
    """

    inflow: Model
    reservoir: Reservoir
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
        balance = WaterBalance(self, inputs)
        volumes = balance.route(balance.inflow, balance.held).volumes
        levels = self.reservoir.pool.storage.level_at(volumes)
        return {lead: levels[lead // self.step - 1] for lead in leads}

    def answering(self, river: Inputs) -> Iterator[tuple[np.ndarray, Model, Leads]]:
        """The rows with an inflow reading and those without, with the model and leads of each."""
        is_blind = np.isnan(river.last_known)
        if not is_blind.all():
            yield np.flatnonzero(~is_blind), self.inflow, self.leads
        if is_blind.any() and self.has_backup:
            yield np.flatnonzero(is_blind), self.inflow.without_target(), (ZERO, *self.leads)

    def by_step(self, by_lead: ByLead) -> np.ndarray:
        """Values on straight lines between the leads, with a first axis of steps from zero."""
        weights = line_weights([lead / self.step for lead in by_lead], np.arange(self.steps + 1))
        return np.tensordot(weights.T, np.array(list(by_lead.values())), 1)

    def attribute(
        self, feature_set: FeatureSet, inputs: Inputs, leads: Leads
    ) -> dict[pd.Timedelta, Attribution]:
        """Each term's volume, as a share of the change of level. Spill and loss are the level's."""
        reservoir, storage = self.reservoir, self.reservoir.pool.storage
        balance = WaterBalance(self, inputs)
        routing = balance.route(balance.inflow, balance.held)
        terms = self._inflow_terms(feature_set, inputs)
        terms = np.dstack([terms, balance.inflow - terms.sum(axis=2)])
        inflows = reservoir.gain * reservoir.inflow_size * reservoir.step_means(terms)
        flows = np.dstack([inflows, routing.withheld - balance.held.means])
        volumes = balance.seconds * flows.cumsum(axis=0)
        start, found = storage.at(inputs.last_known), {}
        for lead in leads:
            place = lead // self.step - 1
            change = routing.volumes[place] - start
            parts = np.column_stack([volumes[place], change - volumes[place].sum(axis=1)])
            # A lake that ends where it began still needs the height of one m3.
            change[np.abs(change) < 1] = 1
            parts *= ((storage.level_at(start + change) - inputs.last_known) / change)[:, None]
            level = storage.level_at(routing.volumes[place])
            found[lead] = Attribution(level - parts.sum(axis=1), parts)
        return found

    def _inflow_terms(self, feature_set: FeatureSet, inputs: Inputs) -> np.ndarray:
        """The contributions to the inflow, as steps from zero by rows by terms."""
        river, features = inflow_inputs(self.reservoir, inputs), inflow_features(feature_set)
        count = len(self.inflow.terms(features).features)
        terms = {lead: np.zeros((len(inputs), count)) for lead in (ZERO, *self.leads)}
        for rows, model, _ in self.answering(river):
            for lead, shares in model.attribute(features, river[rows], self.leads).items():
                terms[lead][rows] = shares.contributions
        return self.by_step(terms)

    def terms(self, feature_set: FeatureSet) -> FeatureSet:
        reservoir, river = self.reservoir, self.inflow.terms(inflow_features(feature_set))
        names = reservoir.inflow, reservoir.release, reservoir.level
        routed = (Feature(alone(name), "routed") for name in names)
        return replace(feature_set, features=(*river.features, *routed))

    def state(self, feature_set: FeatureSet, inputs: Inputs) -> Iterable[str]:
        river = inflow_inputs(self.reservoir, inputs)
        if np.isnan(river.last_known[0]):
            return ()
        return self.inflow.state(inflow_features(feature_set), river)

    def flags(
        self, target: Gauge, inputs: Inputs, lead: pd.Timedelta, value: float
    ) -> Iterable[str]:
        (planned,) = planned_seconds(self.reservoir, inputs)
        if not planned:
            yield "no plan of releases, so the present release is taken to hold"
        elif planned < max(self.leads).total_seconds():
            yield "the plan of releases ends early, so its last release is taken to hold"
        if value > (top := self.reservoir.pool.storage.levels[-1]):
            yield f"above the storage table, which ends at {target.amount(top)}"
        if channel := channel_of(self.inflow):
            yield from channel.flags(inputs)

    def validate(self) -> None:
        self.inflow.validate()


class Release(NamedTuple):
    """A release as `readings` from step zero, and in m3/s as `means` over each step, by rows.

    `spare` is the part of the means that stops once the lake is back at its level before the flood.
    """

    readings: np.ndarray
    means: np.ndarray
    spare: np.ndarray


class WaterBalance:
    """A lake at some issue times. Flows are readings, as steps from zero by rows.

    `start` is the volume at the issue time, and `start_error` the edge of its band.
    """

    def __init__(self, lake: Lake, inputs: Inputs) -> None:
        self._lake, self._reservoir, self._inputs = lake, lake.reservoir, inputs
        self.seconds = lake.step.total_seconds()
        release = self._released(inputs.past.ends)
        self.held = self._release(np.tile(release, (lake.steps + 1, 1)), 0)
        self.inflow_by_lead = self._forecast_inflow(release)
        self.inflow = lake.by_step(self.inflow_by_lead)
        self.start, self.start_error = self._carried_on()

    @cached_property
    def planned(self) -> Release:
        """The release by its plan, or else the `held` one."""
        plan = self._inputs.past.ahead(self._reservoir.release, self._lake.steps)
        if plan is None:
            return self.held
        readings = self.held.readings.copy()
        np.copyto(readings[1:], plan.T, where=~np.isnan(plan.T))
        return self._release(readings, planned_seconds(self._reservoir, self._inputs))

    def route(
        self, inflow: np.ndarray, release: Release, errors: np.ndarray | float = 0
    ) -> Routing:
        """Route an inflow, which may have cases on a last axis.

        `errors` are in m3/s over each step. They move the level at which a flood release eases
        too, since no operator meets it exactly.
        """
        reservoir, cases = self._reservoir, (..., *(None,) * (inflow.ndim - 2))
        net = reservoir.step_means(reservoir.arriving(inflow)) - release.means[cases]
        kept = 0.0
        if release.spare.any():
            drift = self.seconds * np.broadcast_to(errors, net.shape).cumsum(axis=0)
            kept = self._before_flood[cases] + drift
        start, spare = self.start[cases], release.spare[cases]
        return reservoir.pool.route(start, net + errors, self.seconds, spare, kept)

    @cached_property
    def _before_flood(self) -> np.ndarray:
        """The lowest volume of late."""
        levels = pd.Series(self._inputs.upstream.readings[self._reservoir.level])
        lowest = levels.rolling(BEFORE_FLOOD // self._lake.step + 1, 1).min().to_numpy()
        return self._reservoir.pool.storage.at(lowest[self._inputs.past.ends])

    def _release(self, readings: np.ndarray, planned: np.ndarray | int) -> Release:
        """A release of which so many seconds are `planned`."""
        reservoir = self._reservoir
        means = reservoir.release_size * reservoir.step_means(readings)
        starts = self.seconds * np.arange(len(means))[:, None]
        is_open = starts >= planned + SURE_HOLD.total_seconds()
        surplus = (means - reservoir.release_size * reservoir.flood_release).clip(min=0)
        return Release(readings, means, np.where(is_open, surplus, 0))

    def _released(self, places: np.ndarray) -> np.ndarray:
        """A release that is not known is taken to be at its mean."""
        found = self._inputs.upstream.readings[self._reservoir.release][places]
        return np.nan_to_num(found, nan=self._reservoir.mean_release)

    def _forecast_inflow(self, release: np.ndarray) -> ByLead:
        """The inflow now, at lead zero, and at the model's leads."""
        reservoir = self._reservoir
        river = inflow_inputs(reservoir, self._inputs)
        steady = release * reservoir.release_size / reservoir.inflow_size
        found = {lead: steady.copy() for lead in (ZERO, *self._lake.leads)}
        np.copyto(found[ZERO], river.last_known, where=~np.isnan(river.last_known))
        for rows, model, leads in self._lake.answering(river):
            for lead, values in model.predict(river[rows], leads).items():
                found[lead][rows] = values
        return found

    def _carried_on(self) -> tuple[np.ndarray, np.ndarray]:
        """The last level's volume with the flows that were read since, and its error.

        An inflow that was not read is the model's estimate, or else goes on a straight line.
        """
        reservoir, inputs = self._reservoir, self._inputs
        volume, error = reservoir.pool.storage.at(inputs.last_known), np.zeros(len(inputs))
        ages = np.where(np.isnan(volume), 0, inputs.ages[:, LEVEL_COLUMN] + self._lake.delay)
        for age in np.unique(ages[ages > 0]):
            rows, since = np.flatnonzero(ages == age), np.arange(-age, 1)[:, None]
            places = (inputs.past.ends[rows] + since).clip(min=0)
            inflow = inputs.upstream.readings[reservoir.inflow][places]
            is_estimated = np.isnan(inflow)
            inflow[is_estimated] = self._estimated((inputs.rows[rows] + since)[is_estimated])
            inflow[-1] = self.inflow[0, rows]
            inflow = pd.DataFrame(inflow).interpolate(limit_direction="both").to_numpy()
            arriving = reservoir.arriving(inflow)
            net = reservoir.step_means(arriving - reservoir.release_size * self._released(places))
            volume[rows] = reservoir.pool.route(volume[rows], net, self.seconds).volumes[-1]
            is_measured = ~is_estimated & reservoir.is_gauged
            errors = np.abs(arriving) * np.where(is_measured, _MEASURED_ERROR, _ESTIMATED_ERROR)
            error[rows] = self.seconds * errors[1 + self._lake.delay :].sum(axis=0)
        return volume, error

    def _estimated(self, rows: np.ndarray) -> np.ndarray:
        """The backup's estimate of the inflow at some rows of the record, or NaN."""
        every_row, lake = self._inputs.upstream.every_row, self._lake
        if not (len(rows) and every_row and lake.has_backup):
            return np.full(len(rows), np.nan)
        places = every_row.rows.searchsorted(rows)
        river = inflow_inputs(lake.reservoir, every_row[places])
        estimates = lake.inflow.without_target().predict(river, [ZERO])[ZERO]
        return np.where(river.rows == rows, estimates, np.nan)


SCHEMA: Schema = {Lake: "inflow reservoir leads step delay has_backup errors"}
