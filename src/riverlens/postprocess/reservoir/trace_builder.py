"""A lake's traces: each trace of its inflow, routed through the pool with the planned release."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from riverlens.clock import ZERO
from riverlens.features import FeatureSet, Inputs
from riverlens.features.upstream import Hydrographs
from riverlens.postprocess.error_paths import error_predictors
from riverlens.postprocess.generator import TraceGenerator
from riverlens.postprocess.reservoir.model import Lake, WaterBalance, inflow_features, inflow_inputs
from riverlens.postprocess.routing.model import channel_of
from riverlens.postprocess.trace_builder import TraceBuilder, plan_key
from riverlens.postprocess.traces import LakeFlows, Traces, lattice
from riverlens.records.level_pool import Routing


class LakeTraceBuilder:
    """What a `TraceBuilder` is to a river. The `generator` is that of the inflow."""

    def __init__(
        self, generator: TraceGenerator, feature_set: FeatureSet, lake: Lake, inputs: Inputs
    ) -> None:
        self._generator, self._feature_set, self._inputs = generator, feature_set, inputs
        self._lake, self._pool = lake, lake.reservoir.pool
        self._balance = balance = WaterBalance(lake, inputs)
        self._centre = self._levels(balance.route(balance.inflow, balance.held))
        self._inflow = TraceBuilder(
            generator,
            inflow_features(feature_set),
            channel_of(lake.inflow),
            inflow_inputs(lake.reservoir, inputs),
            {lead: balance.inflow_by_lead[lead] for lead in lake.leads},
        )

    def traces(self, what_if: np.ndarray | None = None) -> Traces:
        balance, inflows = self._balance, self._inflow.traces(what_if)
        inflow, level, added = balance.inflow, self._centre, {}
        for name, part in inflows.added.items():
            inflow = inflow + self._by_step(part)
            added[name] = self._levels(balance.route(inflow, balance.held)) - level
            level = level + added[name]
        expected = balance.route(inflow, balance.planned)
        if balance.planned is not balance.held:
            added[plan_key(self._lake.reservoir.release)] = self._levels(expected) - level
        members = self._by_step(inflows.members, balance.inflow[0, :, None])
        routed = balance.route(members, balance.planned, self._balance_errors())
        flows = self._flows(inflow, expected, routed)
        return Traces(inflows.nodes, self._levels(routed), self._centre, added, flows)

    def after_storms(
        self, traces: Traces, storms: np.ndarray, above: Mapping[str, Hydrographs]
    ) -> np.ndarray:
        """The expected level, and then the same after each storm here and `above`."""
        balance, inflows = self._balance, self._inflow.traces()
        cases = self._inflow.after_storms(inflows, storms, above)
        inflow = balance.inflow[..., None] + self._by_step(cases - inflows.centre[..., None])
        levels = self._levels(balance.route(inflow, balance.planned))
        return np.asarray(traces.expected[..., None] + levels - levels[..., :1])

    @cached_property
    def predictors(self) -> np.ndarray:
        """Those of the balance's errors. No plan changes them, so more release lifts no trace."""
        scale, generator = self._feature_set.target_gauge.scale, self._generator
        now = scale.forward(self._inputs.last_known[:, None])
        forecasts = [now] + [scale.forward(self._centre)] * 4
        return error_predictors(
            self._feature_set, self._inputs, generator.nodes, forecasts, generator.step
        )

    def missing_water(self, inflow: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """What the balance lacks by each node, given the inflow and the levels that followed.

        Those are steps ahead by rows. The answer is rows by nodes, in the unit of the errors.
        """
        balance, pool = self._balance, self._pool
        routing = balance.route(np.vstack([balance.inflow[0], inflow]), balance.planned)
        # A trace spills by its own level, so what the true level spilt is no error.
        spill = pool.mean_spill(np.vstack([pool.storage.level_at(balance.start), levels]))
        more_spill = balance.seconds * (spill - routing.spills).cumsum(axis=0)
        missing = pool.storage.at(levels) + more_spill - routing.volumes
        return self._at_nodes(missing) / self._unit_volume

    @cached_property
    def _unit_volume(self) -> float:
        """The volume of one unit of the level's scale."""
        ends = self._feature_set.target_gauge.scale.back(np.array([0.0, 1.0]))
        return max(float(np.diff(self._pool.storage.at(ends))[0]), 1.0)

    def _balance_errors(self) -> np.ndarray:
        """The errors as flows in each step, so that every trace conserves its water."""
        errors = self._lake.errors
        # An order of their own makes them independent of the inflow's errors.
        paths = errors.paths[:, lattice(3**0.5)]
        below, above = errors.sizes(self.predictors, self._inputs.lost)[..., None]
        volumes = self._unit_volume * (below * paths.clip(max=0) + above * paths.clip(min=0))
        volumes += self._balance.start_error[:, None, None] * paths[0].clip(-1, 2)
        return np.diff(self._by_step(volumes), axis=0) / self._balance.seconds

    def _by_step(self, by_node: np.ndarray, now: np.ndarray | float = 0) -> np.ndarray:
        """From rows by nodes to steps from zero by rows."""
        later = dict(zip(self._generator.times, by_node.swapaxes(0, 1), strict=True))
        return self._lake.by_step({ZERO: np.broadcast_to(now, by_node[:, 0].shape)} | later)

    def _at_nodes(self, by_step: np.ndarray) -> np.ndarray:
        """From steps ahead by rows to rows by nodes."""
        return np.asarray(by_step[self._generator.nodes - 1].swapaxes(0, 1))

    def _levels(self, routing: Routing) -> np.ndarray:
        return self._pool.storage.level_at(self._at_nodes(routing.volumes))

    def _flows(self, inflow: np.ndarray, expected: Routing, members: Routing) -> LakeFlows:
        reservoir, release = self._lake.reservoir, self._balance.planned
        size, nodes = reservoir.release_size, self._generator.nodes
        arriving = reservoir.arriving(inflow) / size
        leaving = (release.means + expected.spills - expected.withheld) / size
        withheld = np.dstack([expected.withheld, members.withheld])
        withheld = np.minimum(withheld, release.means[..., None]) / size
        return LakeFlows(
            start=self._pool.storage.level_at(self._balance.start),
            inflow=self._at_nodes(arriving[1:]),
            mean_inflow=self._at_nodes(reservoir.step_means(arriving).cumsum(axis=0)) / nodes,
            mean_outflow=self._at_nodes(leaving.cumsum(axis=0)) / nodes,
            release=self._at_nodes(release.readings[1:, :, None] - withheld).clip(min=0),
            withheld=self._at_nodes(withheld.cumsum(axis=0)),
        )
