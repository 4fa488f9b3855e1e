"""A lake's traces: each trace of its inflow, routed through the pool with the planned release."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from riverlens.clock import ZERO
from riverlens.features import FeatureSet, Inputs
from riverlens.features.upstream import Hydrographs
from riverlens.postprocess.error_paths import error_predictors
from riverlens.postprocess.generator import Prospect, TraceGenerator, plan_key
from riverlens.postprocess.reservoir.model import Lake, inflow_features, inflow_inputs
from riverlens.postprocess.routing.model import channel_of
from riverlens.postprocess.traces import LakeFlows, Traces, lattice


class LakeProspect:
    """What a `Prospect` is to a river. The `generator` is that of the inflow."""

    def __init__(
        self, generator: TraceGenerator, feature_set: FeatureSet, lake: Lake, inputs: Inputs
    ) -> None:
        self._generator, self._feature_set = generator, feature_set
        self._lake, self._inputs, self._pool = lake, inputs, lake.reservoir.pool
        inflows = lake.inflows(inputs)
        self._centre, self._release = lake.by_step(inflows), lake.planned(inputs)
        self._features, self._now = inflow_features(feature_set), inflows.pop(ZERO)
        own = inflow_inputs(lake.reservoir, inputs)
        self._inflow = Prospect(generator, self._features, channel_of(lake.inflow), own, inflows)

    def traces(self, what_if: np.ndarray | None = None) -> Traces:
        lake, inputs, inflow = self._lake, self._inputs, self._inflow.traces(what_if)
        flow, level, added = self._centre, self._held, {}
        for name, part in inflow.added.items():
            flow = flow + self._by_step(part, 0 * self._now)
            added[name] = self._levels(flow, lake.held(inputs)) - level
            level = level + added[name]
        if inputs.past.outlooks.get(lake.release.name):
            added[plan_key(lake.release.name)] = self._levels(flow, self._release) - level
        members = self._by_step(inflow.members, self._now[:, None])
        levels = self._levels(members, self._release, self._balance_errors())
        return Traces(inflow.nodes, levels, self._held, added, self._flows(flow))

    def after_storms(
        self, traces: Traces, storms: np.ndarray, above: Mapping[str, Hydrographs]
    ) -> np.ndarray:
        """As for a `Prospect`."""
        inflow = self._inflow.traces()
        cases = self._inflow.after_storms(inflow, storms, above)
        more = self._by_step(cases - cases[..., :1], 0 * self._now[:, None])
        usual = self._centre + self._by_step(inflow.expected - inflow.centre, 0 * self._now)
        levels = self._levels(usual[..., None] + more, self._release)
        return np.asarray(traces.expected[..., None] + levels - levels[..., :1])

    @cached_property
    def predictors(self) -> np.ndarray:
        """Those of the balance's errors. No plan changes them, so more release lifts no trace."""
        scale, generator = self._feature_set.target_gauge.scale, self._generator
        now, held = scale.forward(self._inputs.last_known[:, None]), scale.forward(self._held)
        return error_predictors(
            self._feature_set,
            self._inputs,
            generator.nodes,
            (now, held, held, held),
            generator.step,
        )

    def missing_water(self, inflow: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """What the balance lacks by each node, given the inflow and the levels that followed.

        Those are steps ahead by rows. The answer is rows by nodes, in the unit of the errors.
        """
        lake, pool, seconds = self._lake, self._pool, self._lake.step.total_seconds()
        net = lake.net(np.vstack([self._now, inflow]), self._release)
        start = lake.start(self._inputs, net[0])
        spill = pool.spill(np.vstack([pool.storage.level_at(start), levels]))
        gained = lake.reservoir.step_means(net) - (spill[1:] + spill[:-1]) / 2
        missing = pool.storage.at(levels) - start - seconds * gained.cumsum(axis=0)
        return np.asarray(missing[self._generator.nodes - 1].T / self._unit_volume)

    @cached_property
    def _held(self) -> np.ndarray:
        return self._levels(self._centre, self._lake.held(self._inputs))

    @cached_property
    def _unit_volume(self) -> float:
        """The volume of one unit of the level's scale."""
        ends = self._feature_set.target_gauge.scale.back(np.array([0.0, 1.0]))
        return max(float(np.diff(self._pool.storage.at(ends))[0]), 1.0)

    def _balance_errors(self) -> np.ndarray:
        """As flows in each step, so that every trace conserves its water."""
        errors = self._lake.errors
        # An order of their own makes them independent of the inflow's errors.
        paths = errors.paths[:, lattice(3**0.5)]
        below, above = errors.sizes(self.predictors, self._inputs.lost)[..., None]
        volumes = self._unit_volume * (below * paths.clip(max=0) + above * paths.clip(min=0))
        by_step = self._by_step(volumes, 0 * self._now[:, None])
        return np.asarray(np.diff(by_step, axis=0) / self._lake.step.total_seconds())

    def _by_step(self, by_node: np.ndarray, now: np.ndarray) -> np.ndarray:
        """From rows by nodes to steps by rows."""
        later = dict(zip(self._generator.times, by_node.swapaxes(0, 1), strict=True))
        return self._lake.by_step({ZERO: np.broadcast_to(now, by_node[:, 0].shape)} | later)

    def _levels(
        self, inflow: np.ndarray, release: np.ndarray, more: np.ndarray | float = 0
    ) -> np.ndarray:
        volumes = self._lake.route(self._inputs, inflow, release, more).volumes
        return self._pool.storage.level_at(volumes[self._generator.nodes - 1]).swapaxes(0, 1)

    def _flows(self, inflow: np.ndarray) -> LakeFlows:
        lake, nodes = self._lake.reservoir, self._generator.nodes
        routing, size = self._lake.route(self._inputs, inflow, self._release), lake.release_size
        arriving = lake.arriving(inflow) / size
        released = (self._release[1:] - routing.shortfalls / size).clip(min=0)
        leaving = lake.step_means(self._release) + (routing.spills - routing.shortfalls) / size
        return LakeFlows(
            inflow=arriving[nodes].T,
            release=released[nodes - 1].T,
            mean_inflow=lake.step_means(arriving).cumsum(axis=0)[nodes - 1].T / nodes,
            mean_outflow=leaving.cumsum(axis=0)[nodes - 1].T / nodes,
        )
