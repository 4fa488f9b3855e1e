"""From a model's forecasts to traces: the one path of every hindcast, live forecast and what-if.

Trace k is the model's forecast, less the runoff that it allows for, plus the runoff of the k-th
rain, the k-th error path, and what the k-th traces of the sites above route down.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import HOUR, ZERO
from riverlens.features import FeatureSet, Inputs
from riverlens.features.upstream import Hydrographs
from riverlens.models.base import ByLead
from riverlens.postprocess.error_paths import error_predictors
from riverlens.postprocess.generator import TraceGenerator
from riverlens.postprocess.outside.model import OutsideModel, Parts
from riverlens.postprocess.routing.channel import Channel
from riverlens.postprocess.traces import PLANNED, TRACES, UPSTREAM_PLANS, WITHHELD, Traces, lattice
from riverlens.study.series import RIVER_KINDS

# Their keys among a forecast's contributions.
SCENARIO, UPSTREAM_RAIN = "rain scenario", "rain upstream"
# At the band's edges, the share by which the effect of a change of release may differ.
_ROUTING_ERROR = 0.1
# How far a river's bed may lie under its lowest readings, over its mean height above them.
_BED_DEPTH = 0.25


def plan_key(series: str) -> str:
    """The key of a release's plan among a forecast's contributions."""
    return series + PLANNED


class _ForecastRain(NamedTuple):
    """What the rain forecasts say at some issue times.

    `traces` is rows by spans by traces, and NaN where they say nothing. `trust` is each row's share
    of the usual rain that they replace, `mean` the rain that results, and `added` the flow that
    each series adds.
    """

    traces: np.ndarray
    trust: np.ndarray
    mean: np.ndarray
    added: dict[str, np.ndarray]


class TraceBuilder:
    """The model's forecasts at some issue times, and what rain and inflows would make of them.

    Arrays are rows by nodes, in the target's unit. `centre` is the model's forecast, `balance` the
    water balance's own, and `dry` the model's without any further rain.

    The outside forecasts of a `blend` have their own rain to come, so the expected rain counts only
    by the own model's share. A what-if, which they cannot know, counts in full.
    """

    def __init__(
        self,
        generator: TraceGenerator,
        feature_set: FeatureSet,
        channel: Channel | None,
        inputs: Inputs,
        forecasts: ByLead,
        blend: OutsideModel | None = None,
    ) -> None:
        self._generator, self._feature_set, self._channel = generator, feature_set, channel
        self._inputs, self._scale = inputs, feature_set.target_gauge.scale
        self._response, self._by_lead = generator.response, forecasts
        self._blend: dict[pd.Timedelta, Parts] = (
            {lead: blend.parts(inputs, lead) for lead in forecasts} if blend else {}
        )
        # The first forecast stands in for a reading that is missing, or that a simulation lacks.
        is_read = ~np.isnan(inputs.last_known) & (not feature_set.simulates)
        self._now = now = np.where(is_read, inputs.last_known, forecasts[min(forecasts)])
        self.centre = self.balance = self.dry = self._between(now, forecasts)
        if self._response is None:
            return
        self._state = self._response.state(inputs, now)
        self.balance = self._scale.reading(self._state.usual)
        at_leads = {lead: self.balance[:, generator.times.index(lead)] for lead in forecasts}
        # Between the leads, the forecast follows the shape of the water balance.
        shape = self.balance - self._between(now, at_leads)
        self.centre = self._scale.back(self._scale.forward(self.centre + shape))
        for lead, values in forecasts.items():
            self.centre[:, generator.times.index(lead)] = values
        self._forecast = self._forecast_rain()
        replaced = self._own_share * (1.0 if generator.analogues else self._forecast.trust)
        self.dry = self._scale.raised(self.centre, -replaced * self._state.allowance)

    def traces(self, what_if: np.ndarray | None = None) -> Traces:
        """`what_if` is further rain, as members by steps."""
        generator, scale = self._generator, self._scale
        paths = generator.errors.paths
        below, above = generator.errors.sizes(self.predictors, self._lost)[..., None]
        sizes = scale.forward(self.dry)[..., None] + below * paths.clip(max=0)
        sizes += above * paths.clip(min=0)
        if self._response and generator.analogues:
            sizes = np.minimum(sizes, self._dry_ceiling(sizes))
        members, flows = scale.back(sizes), dict[str, np.ndarray]()
        if self._response:
            members = self._with_runoff(members, sizes, what_if)
            flows |= self._forecast.added
            if what_if is not None:
                flows[SCENARIO] = self.added_by(what_if).mean(axis=2)
        if passed := self.upstream_traces():
            routed = self.routed(passed)
            members = scale.raised(members, routed[:, :, 2:])
            with_rain, with_plans = routed[:, :, 0], routed[:, :, 1]
            upstream = {UPSTREAM_RAIN: with_rain, UPSTREAM_PLANS: with_plans - with_rain}
            flows |= {name: flow for name, flow in upstream.items() if flow.any()}
        if self._channel and self.released:
            flows |= {plan_key(name): flow for name, flow in self.released.items()}
            withheld = self._channel.withheld(self._inputs, generator.times)
            if withheld[:, :, 0].any():
                flows[WITHHELD] = -withheld[:, :, 0]
            made = np.dstack([sum(self.released.values())]) - withheld[:, :, 1:]
            members = scale.raised(members, made * (1 + _ROUTING_ERROR * paths).clip(0))
        if passed and self._channel:
            least = self._channel.least(passed, self._inputs, generator.times)
            members = np.maximum(members, least[:, :, -TRACES:])
        added, value = {}, self.centre
        for name, flow in flows.items():
            added[name] = scale.raised(value, flow) - value
            value = value + added[name]
        return Traces(generator.times, self._above_recession(members), self.centre, added)

    @cached_property
    def predictors(self) -> np.ndarray:
        """Those of the errors' size."""
        sealed = self.dry
        if self._response:
            sealed = self._scale.raised(self.dry, self._response.held_back(self._state))
        each = self._now[:, None], self.centre, self.dry, sealed, self.balance
        forecasts = [self._scale.forward(forecast) for forecast in each]
        generator = self._generator
        return error_predictors(
            self._feature_set, self._inputs, generator.nodes, forecasts, generator.step
        )

    def given(self, rain: np.ndarray) -> np.ndarray:
        """The forecast if this were known to be all the rain to come, as rows by spans."""
        if self._response is None:
            return self.centre
        runoff = self._response.runoff(self._state, np.arange(len(rain)), rain)
        return self._scale.raised(self.centre, self._own_share * (runoff - self._state.allowance))

    def added_by(self, storms: np.ndarray) -> np.ndarray:
        """The flow that each of some storms adds to the expected rain's: rows by nodes by storms.

        They have the mm of each step.
        """
        count = len(self._inputs)
        if self._response is None:
            return np.zeros((count, len(self._generator.nodes), len(storms)))
        more = self._by_span(np.vstack([0 * storms[0], storms]))
        rain = (self._forecast.mean[:, None] + more).reshape(-1, more.shape[1])
        runoff = self._response.runoff(self._state, np.arange(count).repeat(len(more)), rain)
        runoff = runoff.reshape(count, *more.shape).swapaxes(1, 2)
        return np.asarray((runoff[:, :, 1:] - runoff[:, :, :1]).clip(min=0))

    def after_storms(
        self, traces: Traces, storms: np.ndarray, above: Mapping[str, Hydrographs]
    ) -> np.ndarray:
        """The expected forecast, and then the same after each storm here and `above`."""
        flow = np.pad(self.added_by(storms) + self.routed(above), ((0, 0), (0, 0), (1, 0)))
        return self._scale.raised(traces.expected[:, :, None], flow)

    @cached_property
    def released(self) -> dict[str, np.ndarray]:
        """By series, the flow that the changes in a plan of releases add here."""
        channel, times = self._channel, self._generator.times
        names = channel.releases if channel else ()
        flows = {name: channel.planned(name, self._inputs, times) for name in names if channel}
        if not (flows and self._blend):
            return flows
        # A plan may be a what-if, so only as much is left out as the outside forecasts show of it.
        total, weight = sum(flows.values()), 1 - self._own_share
        shown = self._outside_flow().clip(*np.sort([0 * total, weight * total], axis=0))
        kept = 1 - np.divide(shown, total, out=np.zeros(shown.shape), where=total != 0)
        return {name: kept * flow for name, flow in flows.items()}

    def upstream_traces(self) -> dict[str, Hydrographs]:
        return self._channel.passed(self._inputs) if self._channel else {}

    def routed(self, passed: Mapping[str, Hydrographs]) -> np.ndarray:
        """The flow that the departures of the sites above add here: rows by nodes by cases."""
        if self._channel is None or not passed:
            return np.zeros((*self.centre.shape, 1))
        return self._channel.departures(passed, self._generator.times)

    @cached_property
    def unseen_steps(self) -> np.ndarray:
        """Those in which no rain gauge has worked, up to when the errors of an outage take over."""
        gauges = list(self._feature_set.gauges)
        columns = [gauges.index(name) for name, _ in self._feature_set.rain]
        return np.asarray(self._inputs.lost[:, columns].min(1, initial=self._generator.lost_steps))

    @cached_property
    def _own_share(self) -> np.ndarray | float:
        """The own model's weight in the centre."""
        if not self._blend:
            return 1.0
        shares = {lead: parts.own_share for lead, parts in self._blend.items()}
        return self._between(shares[min(shares)], shares)

    def _outside_flow(self) -> np.ndarray:
        """The flow that the outside forecasts add to the own model's."""
        more = {}
        for lead, (share, outside) in self._blend.items():
            blended = self._by_lead[lead]
            unblended = np.divide(blended - outside, share, out=self._now.copy(), where=share > 0)
            more[lead] = self._scale.flow(blended) - self._scale.flow(unblended)
        return self._between(np.zeros(len(self._inputs)), more)

    @property
    def _rain_delay(self) -> int:
        """The steps by which the rain gauges report late. The response counts time as they do."""
        gauges, step = self._feature_set.gauges, self._generator.step
        delays = (
            weight * -(-gauges[name].latency // step) for name, weight in self._feature_set.rain
        )
        return round(sum(delays))

    def _by_span(self, storms: np.ndarray) -> np.ndarray:
        """Rows of mm in each step ahead, as the gauges would report them from node to node."""
        delayed = np.pad(storms, ((0, 0), (self._rain_delay, 0)))
        return self._generator.by_span(delayed[:, : storms.shape[1]])

    def _between(self, now: np.ndarray, by_lead: ByLead) -> np.ndarray:
        """Straight lines from the present through the leads."""
        known = dict(sorted(({ZERO: now} | by_lead).items()))
        steps = [lead / self._generator.step for lead in known]
        along = [np.interp(self._generator.nodes, steps, basis) for basis in np.eye(len(known))]
        return np.asarray(np.column_stack(list(known.values())) @ np.array(along))

    def _forecast_rain(self) -> _ForecastRain:
        generator, state, count = self._generator, self._state, len(self._inputs)
        traces = np.full((*state.usual_rain.shape, TRACES), np.nan)
        if not (self._response and (forecasts := generator.forecasts)):
            return _ForecastRain(traces, np.zeros((count, 1)), state.usual_rain, {})
        issued = forecasts.issued(self._inputs, generator.nodes[-1], self._rain_delay)
        owners, rows = issued.owners, np.unique(issued.owners)
        warmth = generator.by_span(forecasts.warmth(self._inputs, generator.nodes[-1]))
        warmth /= np.diff(generator.nodes, prepend=0)
        drawn = forecasts.draw(issued, np.append(0, generator.nodes))
        traces[rows] = self._response.liquid(state, rows, drawn, warmth[rows])

        rain = generator.by_span(issued.ahead)[:, :, None]
        rain = self._response.liquid(state, owners, rain, warmth[owners])[:, :, 0]
        rain = np.where(np.isnan(rain), state.usual_rain[owners], rain)
        trust = forecasts.trust(issued)[:, None]

        def total(by_member: np.ndarray) -> np.ndarray:
            sums = np.zeros((count, by_member.shape[1]))
            np.add.at(sums, owners, trust * by_member)
            return sums

        more = self._response.runoff(state, owners, rain) - state.allowance[owners]
        added = {
            source.gauge.name: self._own_share * total(more * (issued.sources == place)[:, None])
            for place, source in enumerate(forecasts.sources)
        }
        mean = state.usual_rain + total(rain - state.usual_rain[owners])
        return _ForecastRain(traces, total(np.ones(trust.shape)), mean, added)

    def _rain(self, what_if: np.ndarray | None) -> np.ndarray:
        """Each trace's mm, as rows by spans by traces."""
        generator, forecast = self._generator, self._forecast
        if generator.analogues:
            recent = recent_rain(self._feature_set, self._inputs)
            usual = generator.analogues.draw(recent, self.unseen_steps > 0)
            usual = usual + self._state.melt[:, :, None]
        else:
            usual = (forecast.trust * self._state.usual_rain)[:, :, None]
        rain = np.where(np.isnan(forecast.traces), usual, forecast.traces)
        if generator.analogues and self.unseen_steps.any():
            spans = np.diff(generator.nodes, prepend=0)
            missed = ((self.unseen_steps[:, None] - generator.nodes) / spans + 1).clip(0, 1)
            rain[:, 0] += np.einsum("rs,rsk->rk", missed, usual)
        if what_if is not None:
            members = lattice(5**0.5) * len(what_if) // TRACES
            rain += self._by_span(what_if)[members].T
        return rain

    def _dry_ceiling(self, sizes: np.ndarray) -> np.ndarray:
        """Without rain, a high river makes no new peak once its response time is past its crest."""
        assert self._response
        hours = self._generator.nodes * (self._generator.step / HOUR)
        crest = np.maximum(self.dry.argmax(axis=1), self._state.dry.mean(axis=0).argmax(axis=1))
        is_late = hours > hours[crest, None] + self._response.catchment.response_hours
        peak = np.where(is_late[..., None], -np.inf, sizes).max(axis=1, keepdims=True)
        return np.asarray(np.maximum(peak, self._scale.forward(self.dry).clip(min=1)[..., None]))

    def _with_runoff(
        self, members: np.ndarray, sizes: np.ndarray, what_if: np.ndarray | None
    ) -> np.ndarray:
        """The dry traces, which have these `sizes` on the scale, with the runoff of their rain."""
        assert self._response
        scale, dry, rain = self._scale, self.dry[..., None], self._rain(what_if)
        runoff = expected = self._response.traces(self._state, rain)
        if self._blend:
            if what_if is not None:
                expected = self._response.traces(self._state, self._rain(None))
            runoff = runoff - np.expand_dims(1 - self._own_share, -1) * expected
        rise = scale.forward(scale.raised(dry, runoff)) - scale.forward(dry)
        wet = scale.back(sizes + rise * self._generator.errors.runoff_factors)
        most = np.maximum(self._response.most_runoff(self._state, rain), runoff)
        return np.minimum(wet, scale.raised(members, most))

    @property
    def _lost(self) -> np.ndarray:
        """How far each gauge counts as lost. So does one whose site has no forecast."""
        feature_set, inputs = self._feature_set, self._inputs
        lost = np.minimum(inputs.lost / self._generator.lost_steps, 1)
        lost[np.isnan(inputs.last_known), feature_set.target_column] = 1
        is_outside = [gauge.is_outside for gauge in feature_set.gauges.values()]
        lost[:, is_outside] = inputs.lost[:, is_outside] > 0
        for name, lacking in self._channel.lacking(inputs) if self._channel else ():
            lost[lacking, list(feature_set.gauges).index(name)] = 1
        return np.asarray(lost)

    def _above_recession(self, members: np.ndarray) -> np.ndarray:
        """No trace falls under the bed, or faster than the river can, unless the model's does."""
        floor, mean = self._scale.floor, self._scale.span

        def least(before: np.ndarray, kept: np.ndarray) -> np.ndarray:
            height = before - floor
            return np.where((height > mean) & (kept > 0), floor + kept * height, -np.inf)

        from_start, from_before = self._generator.recession
        lowest = np.minimum(least(self._inputs.last_known[:, None], from_start), self.centre)
        if self._feature_set.target_gauge.kind in RIVER_KINDS:
            lowest = np.maximum(lowest, np.minimum(self.centre, floor) - _BED_DEPTH * mean)
        members = np.maximum(members, lowest[..., None])
        for node in np.flatnonzero(from_before[1:]) + 1:
            lowest = least(members[:, node - 1], from_before[node])
            np.maximum(members[:, node], lowest, out=members[:, node])
        return members


def recent_rain(feature_set: FeatureSet, inputs: Inputs) -> np.ndarray:
    """The catchment's rain over a few windows, as rows by windows."""
    is_rain = [feature.sources == feature_set.rain for feature in feature_set.volatility]
    return inputs.volatility[:, is_rain].clip(min=0)
