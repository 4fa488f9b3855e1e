"""Linear routing of the river gauges above a target.

Each has a response with no negative part. Being linear in flow, it carries a flood beyond the
record down at its full volume. Flows are over their own mean, and time is counted in steps as
readings become known.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from riverlens.features import Inputs, Scale
from riverlens.features.upstream import Hydrographs
from riverlens.models.base import Leads
from riverlens.numerics.regressions import TINY
from riverlens.postprocess.traces import TRACES

# The ungauged inflow's trend is taken over so many steps.
TREND_STEPS = 3
# As shares of a response's length: the time over which the ungauged inflow has its recent mean,
# and the time constant with which a surplus over that drains.
_RECENT, _DRAINING = 0.5, 0.2
_LEAST_LOCAL = 0.1
# A flood beyond the record may spill more than any before, but it keeps this share of its flow.
_KEPT = 0.5
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class RoutedGauge:
    """A river gauge, whose readings are known `delay` steps late."""

    name: str
    scale: Scale
    delay: int

    def past(self, inputs: Inputs, size: int, before: np.ndarray | int = 0) -> np.ndarray:
        """The flow up to some steps `before` each row, as rows by steps back. NaN if unknown."""
        ends = (inputs.past.ends - before).clip(min=-1)
        first = max(ends.min(initial=np.iinfo(ends.dtype).max) - size + 1, 0)
        flows = self.scale.flow(
            inputs.upstream.readings[self.name][first : ends.max(initial=0) + 1]
        )
        padded = np.append(np.full(size, np.nan), flows)
        return sliding_window_view(padded, size)[ends - first + 1, ::-1]


def recent_steps(size: int) -> int:
    """The steps of the ungauged inflow's mean, for responses of this size."""
    return max(int(_RECENT * size), 1)


def line_weights(knots: Sequence[float], places: np.ndarray) -> np.ndarray:
    """The weights of straight lines through some knots, as knots by places."""
    return np.array([np.interp(places, knots, unit) for unit in np.eye(len(knots))])


def without_gaps(past: np.ndarray) -> np.ndarray:
    """A gap is taken to be at the latest flow, or else at the mean."""
    gaps = np.isnan(past)
    return np.where(gaps, np.nan_to_num(past[:, :1], nan=1.0), past) if gaps.any() else past


@dataclass(frozen=True)
class Inflow:
    """`response` has the target's flow in each step after one step of this station's.

    A station that `is_site` has forecasts of its own.
    """

    station: RoutedGauge
    response: np.ndarray
    is_site: bool

    def past(self, inputs: Inputs, before: np.ndarray | int = 0) -> np.ndarray:
        return without_gaps(self.station.past(inputs, len(self.response), before))

    def arrivals(self, inputs: Inputs, before: np.ndarray) -> np.ndarray:
        """What arrived some steps `before` each row, `TREND_STEPS` earlier, and in the mean."""
        size, steps = len(self.response), recent_steps(len(self.response))
        of_mean = np.add.reduceat(np.convolve(self.response, np.ones(steps) / steps), range(size))
        past = self.past(inputs, before)
        earlier = self.past(inputs, before + TREND_STEPS)
        return np.array([past @ self.response, earlier @ self.response, past @ of_mean])

    def now(self, inputs: Inputs) -> np.ndarray:
        """The latest flow, as a column."""
        return without_gaps(self.station.past(inputs, 1))

    def ahead(self, inputs: Inputs, steps: int, step: pd.Timedelta) -> np.ndarray:
        """The flow as rows by steps ahead.

        A forecast is joined by straight lines, and held after its last lead. Without one, or
        a plan of releases, the flow is held.
        """
        station, now = self.station, self.now(inputs)
        flow = np.repeat(now, steps, axis=1)
        if (planned := inputs.past.ahead(station.name, steps)) is not None:
            return np.where(np.isnan(planned), flow, station.scale.flow(planned))
        if self.is_site and (forecasts := inputs.upstream.forecasts.get(station.name)):
            values = station.scale.flow(forecasts.at(inputs.past.times))
            has = ~np.isnan(values).any(axis=1)
            flow[has] = np.hstack([now, values])[has] @ self.lines(forecasts.leads, steps, step)
        return flow

    def lines(self, leads: Leads, steps: int, step: pd.Timedelta) -> np.ndarray:
        """The weights of the present and of each lead on the flow in each step ahead."""
        knots = [0, *(lead / step + self.station.delay for lead in leads)]
        return line_weights(knots, np.arange(1, steps + 1))

    def weights(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights of each step back, and of each step ahead, on the flow so many `steps` on."""
        response = np.pad(self.response, (0, steps.max() + 1))
        since = steps - np.arange(1, steps.max() + 1)[:, None]
        of_past = response[np.arange(len(self.response))[:, None] + steps]
        return of_past, np.where(since >= 0, response[since], 0)


class ChannelForecast(NamedTuple):
    """In the target's unit. For each row and lead, `base` plus the `parts` is the value.

    There is a part for each inflow, and a last one for the change of the ungauged inflow.
    """

    values: np.ndarray
    base: np.ndarray
    parts: np.ndarray


@dataclass(frozen=True)
class Channel:
    """The target changes by as much as what arrives from the `inflows` does.

    What they leave unexplained goes on with its trend, times that lead's factor in `trends`.
    Where that departs from its recent mean by more than the `usual_surplus`, the rest drains: it
    is a local flood, or a wave that came early or late, and to hold it would make or lose water.
    The plans of the inflows that are `releases` are no part of its forecast, but are added to it.
    A target that has no reading is at `intercept` plus `slope` times what arrives. In training, it
    fell short of what arrives from sites by the `most_loss`.
    """

    target: RoutedGauge
    column: int  # the target's in `Inputs.ages`
    step: pd.Timedelta
    inflows: tuple[Inflow, ...]
    trends: dict[pd.Timedelta, float]
    intercept: float
    slope: float
    usual_surplus: float = np.inf
    releases: tuple[str, ...] = ()
    most_loss: float = np.inf

    def forecast(self, inputs: Inputs, leads: Leads, *, is_blind: bool) -> ChannelForecast:
        """The forecast from the last reading on or, if blind, from the inflows alone."""
        flows = [self._flows(chunk, leads, is_blind) for chunk in chunks(inputs)]
        start, parts = map(np.concatenate, zip(*flows, strict=True))
        base = self.target.scale.reading(start)
        change = parts.sum(axis=2)
        values = self.target.scale.reading(start[:, None] + change)
        stretch = np.full(change.shape, self.target.scale.span)
        np.divide(values - base[:, None], change, out=stretch, where=change != 0)
        return ChannelForecast(values, base, parts * stretch[:, :, None])

    def passed(self, inputs: Inputs) -> dict[str, Hydrographs]:
        """The traces of the sites above that have any, by series."""
        heard = inputs.upstream.forecasts
        return {
            name: heard[name].traces(inputs.past.times) for name in self._sites if name in heard
        }

    def departures(self, passed: Mapping[str, Hydrographs], leads: Leads) -> np.ndarray:
        """The flow that arrives because the sites above depart from their models' forecasts.

        It is by row, lead and case, without the first case.
        """
        flows = (
            weights[1:].T @ np.nan_to_num(flow[:, :, 1:] - flow[:, :, :1])
            for _, weights, flow in self._from_sites(passed, leads)
        )
        return np.asarray(sum(flows))

    def least(self, passed: Mapping[str, Hydrographs], inputs: Inputs, leads: Leads) -> np.ndarray:
        """The lowest reading that each case of the sites above allows, by row, lead and case."""
        flows = []
        for inflow, weights, flow in self._from_sites(passed, leads):
            past = inflow.past(inputs)
            measured = past @ inflow.weights(self._steps(leads))[0] + past[:, :1] * weights[0]
            flows.append(measured[:, :, None] + weights[1:].T @ np.nan_to_num(flow))
        kept = _KEPT * (np.asarray(sum(flows)) - self.most_loss)
        return np.where(kept > 1, self.target.scale.reading(kept), -np.inf)

    def planned(self, name: str, inputs: Inputs, leads: Leads) -> np.ndarray:
        """The flow that arrives because an inflow's plan departs from its present flow."""
        inflow, steps = self._by_name[name], self._steps(leads)
        change = inflow.ahead(inputs, steps.max(), self.step) - inflow.now(inputs)
        return np.asarray(change @ inflow.weights(steps)[1])

    def withheld(self, inputs: Inputs, leads: Leads) -> np.ndarray:
        """The flow that fails to arrive because the lakes above do not give their whole release.

        It is by row, lead and case: the expected one, and then each trace's.
        """
        steps = self._steps(leads)
        flow = np.zeros((len(inputs), len(leads), 1 + TRACES))
        for name in self.releases:
            if lake := inputs.upstream.forecasts.get(name):
                inflow = self._by_name[name]
                ends, means = lake.withheld(inputs.past.times)
                # The last span goes on beyond the lake's own leads.
                spans = np.digitize(np.arange(steps.max()), [end // self.step for end in ends[:-1]])
                weights = inflow.weights(steps)[1].T @ np.eye(len(ends))[spans]
                flow += weights @ np.nan_to_num(means) / inflow.station.scale.span
        return flow

    def flags(self, inputs: Inputs) -> Iterator[str]:
        for name, is_lacking in self.lacking(inputs):
            if is_lacking.any():
                yield f'no forecast of "{name}" upstream, which is taken to stay as it is'

    def lacking(self, inputs: Inputs) -> Iterator[tuple[str, np.ndarray]]:
        """Each site above, with the rows at which it has no forecast."""
        for name in self._sites:
            if forecasts := inputs.upstream.forecasts.get(name):
                yield name, np.isnan(forecasts.at(inputs.past.times)).any(axis=1)
            else:
                yield name, np.ones(len(inputs), bool)

    @property
    def local_share(self) -> float:
        """The share of the mean flow that passes no site or dam above."""
        routed = (self._by_name[name] for name in dict.fromkeys([*self._sites, *self.releases]))
        return max(1 - sum(inflow.response.sum() for inflow in routed), _LEAST_LOCAL)

    @property
    def travel_steps(self) -> float:
        """The mean time that the inflows' water takes to arrive."""
        response = np.sum([inflow.response for inflow in self.inflows], axis=0)
        return float(np.average(np.arange(len(response)), weights=response + TINY))

    @property
    def _by_name(self) -> dict[str, Inflow]:
        return {inflow.station.name: inflow for inflow in self.inflows}

    @property
    def _sites(self) -> list[str]:
        return [inflow.station.name for inflow in self.inflows if inflow.is_site]

    def _steps(self, leads: Leads) -> np.ndarray:
        return np.array([lead // self.step + self.target.delay for lead in leads])

    def _from_sites(
        self, passed: Mapping[str, Hydrographs], leads: Leads
    ) -> Iterator[tuple[Inflow, np.ndarray, np.ndarray]]:
        """Each site's inflow, the weights here of its present and its leads, and its flows."""
        steps = self._steps(leads)
        for name in self._sites:
            if above := passed.get(name):
                inflow = self._by_name[name]
                lines = inflow.lines(above.leads, steps.max(), self.step)
                flow = inflow.station.scale.flow(above.values)
                yield inflow, lines @ inflow.weights(steps)[1], flow

    def _flows(self, inputs: Inputs, leads: Leads, is_blind: bool) -> tuple[np.ndarray, np.ndarray]:
        """Where each row starts from, and the parts of its change."""
        steps = self._steps(leads)
        parts = np.zeros((len(inputs), len(leads), len(self.inflows) + 1))
        for place, inflow in enumerate(self.inflows):
            of_past, of_future = inflow.weights(steps)
            parts[:, :, place] = inflow.past(inputs) @ of_past
            parts[:, :, place] += inflow.ahead(inputs, steps.max(), self.step) @ of_future
        if is_blind:
            return np.full(len(inputs), self.intercept), self.slope * parts
        start = self.target.scale.flow(inputs.last_known)
        ages = inputs.ages[:, self.column]
        arrivals = np.stack([inflow.arrivals(inputs, ages) for inflow in self.inflows], axis=2)
        now, earlier, mean = arrivals.sum(axis=2)
        size = len(self.inflows[0].response)
        measured = self.target.past(inputs, max(recent_steps(size), TREND_STEPS + 1), ages)
        trend = np.nan_to_num(start - measured[:, TREND_STEPS] - (now - earlier))
        # A gap in the target's readings counts as no surplus.
        recent = np.where(np.isnan(measured), (mean + start - now)[:, None], measured)
        surplus = start - now - (recent[:, : recent_steps(size)].mean(axis=1) - mean)
        surplus -= surplus.clip(-self.usual_surplus, self.usual_surplus)
        parts[:, :, :-1] -= arrivals[0, :, None]
        parts[:, :, -1] = np.outer(trend, [self.trends[lead] for lead in leads])
        parts[:, :, -1] += np.outer(surplus, np.expm1(-steps / (_DRAINING * size)))
        return start, parts


def chunks(inputs: Inputs) -> list[Inputs]:
    """The inputs in pieces, whose windows take little memory."""
    inputs = inputs.without_features()
    firsts = range(0, max(len(inputs), 1), _ROWS_AT_ONCE)
    return [inputs[first : first + _ROWS_AT_ONCE] for first in firsts]
