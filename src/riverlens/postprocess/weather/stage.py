"""Run the members of rain forecasts through the river's response, and mix their bands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR
from riverlens.features import Gauge, Inputs, Scale
from riverlens.features.melt import celsius
from riverlens.models.base import ByLead, Model
from riverlens.postprocess.intervals import PredictionIntervals
from riverlens.postprocess.rain_response import RainResponse
from riverlens.postprocess.weather.errors import LONGEST_SHIFT, ForecastError
from riverlens.postprocess.weather.mixture import mixed_knots
from riverlens.postprocess.weather.runoff import Cases, RunoffModel, span_sums
from riverlens.records.outlook import Members, Outlook

YEAR = 365.25 * DAY
# Precipitation is all snow at the first and all rain at the second, in degrees Celsius.
_SLEET = (-1.0, 2.0)

# By lead or, under None, for the peak.
Knots = dict[pd.Timedelta | None, np.ndarray]
# The knots around some forecasts, from their rows of the inputs and their lead.
Bands = Callable[[np.ndarray, np.ndarray, pd.Timedelta | None], np.ndarray]


@dataclass(frozen=True)
class Source:
    """A series of rain forecasts."""

    gauge: Gauge
    error: ForecastError


@dataclass(frozen=True)
class Response:
    """The river at one lead, given the rain: the mean of some `learned` models, and physics.

    `weights` are those of the learned models, of the conceptual model's own forecast, and of the
    usual forecast plus the conceptual runoff. Beyond the record, the last two take over.
    """

    learned: tuple[RunoffModel, ...]
    weights: np.ndarray


class Runs(NamedTuple):
    """Rows of rain by step. `owners` are rows of the inputs, and `series` places among the sources.

    The members as issued make the value, and perturbed ones the band. Each weight adds up to 1 for
    an owner. `covered` counts the steps that the newest issue reaches.
    """

    rain: np.ndarray
    owners: np.ndarray
    series: np.ndarray
    of_value: np.ndarray
    of_band: np.ndarray
    covered: np.ndarray


class Outcome(NamedTuple):
    """The forecasts of the `rows` that have an issue, and the runs behind them."""

    rows: np.ndarray
    values: ByLead
    knots: Knots
    runs: Runs
    trust: np.ndarray


@dataclass(frozen=True)
class Weather:
    """What a study with rain forecasts has learned from the rain that really followed.

    Its bands are those of a forecast that knows the rain. `usual_rain` is the mean of a step, which
    stands in where no issue reaches, and `highest` the record on the `scale`. The season counts
    only if training saw a whole year.
    """

    sources: tuple[Source, ...]
    thermometer: Gauge | None  # a forecast of the temperature
    step: pd.Timedelta
    scale: Scale
    highest: float
    usual_rain: float
    has_season: bool
    linear: dict[pd.Timedelta, RainResponse]
    responses: dict[pd.Timedelta, Response]
    bands: dict[pd.Timedelta, PredictionIntervals]
    peak_bands: PredictionIntervals

    @property
    def steps(self) -> int:
        return int(max(self.bands) // self.step)

    def with_learned(self, number: int) -> Self:
        """With only one of each lead's learned models, for the rows that it has not seen."""
        each = self.responses.items()
        return replace(
            self, responses={k: replace(r, learned=(r.learned[number],)) for k, r in each}
        )

    def forecast(self, model: Model, inputs: Inputs, usual: ByLead, usual_bands: Bands) -> Outcome:
        """From the `usual` forecasts of the inputs, which know of no rain to come."""
        runs = self.runs(inputs)
        rows, owners = np.unique(runs.owners, return_inverse=True)
        if not len(rows):
            return Outcome(rows, {}, {}, runs, np.empty(0))
        each = self.respond(model, inputs, usual, runs.owners, runs.rain, self.warmth(inputs))

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(owners, runs.of_value * values)

        errors = np.array([(one.error.trust, one.error.missed) for one in self.sources])
        trust, missed = (mean(column) for column in errors[runs.series].T)
        values = {k: usual[k][rows] + trust * (mean(v) - usual[k][rows]) for k, v in each.items()}
        banded, knots = runs.of_band > 0, Knots()
        of_runs, own = runs.owners[banded], inputs.without_features()[runs.owners[banded]]
        is_blind, everyone = np.isnan(own.last_known), np.append(owners[banded], range(len(rows)))
        for lead in (None, *values):
            bands = self.peak_bands if lead is None else self.bands[lead]
            members, value = (
                np.max(list(part.values()), axis=0) if lead is None else part[lead]
                for part in (each, values)
            )
            parts = bands.distribution(own, members[banded]).knots
            if is_blind.any():
                parts[is_blind] = usual_bands(of_runs[is_blind], members[banded][is_blind], lead)
            # The usual band stands for the rain that no issue foresaw, or that none reaches.
            reach = mean((runs.covered / (lead // self.step if lead else self.steps)).clip(max=1))
            foreseen = reach * np.minimum(1 - missed, trust)
            weights = np.append((runs.of_band * foreseen[owners])[banded], 1 - foreseen)
            parts = np.vstack([parts, usual_bands(rows, value, lead)])
            knots[lead] = _around(mixed_knots(parts, everyone, weights), self.scale.forward(value))
        return Outcome(rows, values, knots, runs, trust)

    def respond(
        self,
        model: Model,
        inputs: Inputs,
        usual: ByLead,
        owners: np.ndarray,
        rain: np.ndarray,
        warmth: np.ndarray | None,
    ) -> ByLead:
        """The hydrograph of each row of rain, which falls after its owner's row of the inputs."""
        totals, blended = self.totals(rain, None if warmth is None else warmth[owners]), {}
        physical = self.physical(model, inputs, usual, owners, rain, warmth)
        for lead, response in self.responses.items():
            cases = self.cases(inputs, usual[lead], owners, totals, lead)
            size = np.mean([one.predict(cases) for one in response.learned], axis=0)
            if physical:
                size = self.blend(response.weights, size, physical[lead], cases.state[:, 0])
            blended[lead] = self.scale.back(size)
        return blended

    def blend(
        self, weights: np.ndarray, learned: np.ndarray, physical: np.ndarray, now: np.ndarray
    ) -> np.ndarray:
        """On the scale. The weights depend on the river now, so more rain never gives less."""
        own = weights[0] / np.maximum(now / self.highest, 1) ** 2
        return np.asarray(own * learned + (1 - own) * (weights[1:] @ physical) / weights[1:].sum())

    def physical(
        self,
        model: Model,
        inputs: Inputs,
        usual: ByLead,
        owners: np.ndarray,
        rain: np.ndarray,
        warmth: np.ndarray | None,
    ) -> ByLead:
        """On the scale: the conceptual forecast, and the usual one plus the conceptual runoff.

        For a model without physics, both are those of the `linear` response.
        """
        rows, which = np.unique(owners, return_inverse=True)
        both, dry = np.append(owners, rows), np.zeros((len(rows), rain.shape[1]))
        own, pairs = inputs.without_features()[both], {}
        found = model.with_rain(
            own, list(usual), np.vstack([rain, dry]), None if warmth is None else warmth[both]
        )
        for lead, values in (found or {}).items():
            wet = values[: len(owners)]
            added = usual[lead][owners] + np.nan_to_num(wet - values[len(owners) :][which])
            is_blind = np.isnan(wet + inputs.last_known[owners])
            pairs[lead] = self.scale.forward(np.array([np.where(is_blind, added, wet), added]))
        if not found:
            liquid = np.diff(self.totals(rain, None if warmth is None else warmth[owners]))
            for lead, response in self.linear.items():
                known = own[: len(owners)], usual[lead][owners], liquid[:, : lead // self.step]
                pairs[lead] = np.tile(
                    self.scale.forward(response.with_perfect_rain(*known)), (2, 1)
                )
        return pairs

    @staticmethod
    def totals(rain: np.ndarray, warmth: np.ndarray | None) -> np.ndarray:
        """Running totals of what falls as rain. Where no temperature is known, all of it does."""
        liquid = 1 if warmth is None else np.nan_to_num(np.interp(warmth, _SLEET, (0, 1)), nan=1)
        return np.pad(np.cumsum(rain * liquid, axis=1), ((0, 0), (1, 0)))

    def cases(
        self,
        inputs: Inputs,
        usual: np.ndarray,
        owners: np.ndarray,
        totals: np.ndarray,
        lead: pd.Timedelta,
    ) -> Cases:
        """The first state is the river now or, with its gauge dead, as the backup forecasts it."""
        size, now = self.scale.forward(usual), self.scale.forward(inputs.last_known)
        now = np.where(np.isnan(now), size, now)
        signs = np.sign(inputs.volatility) * np.sqrt(np.abs(inputs.volatility))
        angle = 2 * np.pi * inputs.past.times / YEAR.total_seconds() * self.has_season
        state = now, size - now, np.log(now.clip(min=0) + 0.05), signs, np.sin(angle), np.cos(angle)
        rain = span_sums(totals, lead // self.step)
        return Cases(rain, np.column_stack(state)[owners], size[owners])

    def warmth(self, inputs: Inputs) -> np.ndarray | None:
        """The forecast temperature of each step after each row, or NaN, in degrees Celsius."""
        if self.thermometer is None:
            return None
        members = self.members(self.thermometer, inputs)
        return celsius(members.mean(members.values, len(inputs)), self.thermometer)

    def members(self, gauge: Gauge, inputs: Inputs, margin: int = 0) -> Members:
        """Those of the newest issue at each row, for the horizon and a margin of steps."""
        outlook = inputs.past.outlooks.get(gauge.name)
        outlook = outlook if isinstance(outlook, Outlook) else Outlook.empty()
        edges = np.arange(-margin, self.steps + margin + 1) * int(self.step.total_seconds())
        latency, max_age = (int(d.total_seconds()) for d in (gauge.latency, gauge.max_age))
        return outlook.members(inputs.past.times, edges, latency, max_age)

    def runs(self, inputs: Inputs) -> Runs:
        """Several series of forecasts weigh the same, however many members each has."""
        parts: Sequence[Runs] = [self._runs(n, inputs) for n in range(len(self.sources))]
        runs = Runs(*map(np.concatenate, zip(*parts, strict=True)))
        sources = np.bincount(runs.owners, runs.of_value).round()[runs.owners]
        return runs._replace(of_value=runs.of_value / sources, of_band=runs.of_band / sources)

    def _runs(self, place: int, inputs: Inputs) -> Runs:
        gauge, error, hours = self.sources[place].gauge, self.sources[place].error, self.step / HOUR
        margin = int(np.ceil(LONGEST_SHIFT / hours))
        members, ahead = self.members(gauge, inputs, margin), slice(margin, margin + self.steps)
        covered, depths = members.is_own[:, ahead].sum(axis=1), error.bias * members.values
        depths[:, ahead] = np.nan_to_num(depths[:, ahead], nan=self.usual_rain)
        members = members._replace(values=np.nan_to_num(depths))
        owners, is_wet = members.owners, members.values.any(axis=1)
        is_wet = np.bincount(owners, is_wet)[owners] > 0
        # Where every member is dry, the first stands for all.
        kept = np.flatnonzero(is_wet | (np.diff(owners, prepend=-1) > 0))
        moved, sources = error.perturbed(members.take(is_wet), margin, hours)
        each = np.append(kept, np.flatnonzero(is_wet)[sources])
        is_issued = np.arange(len(each)) < len(kept)
        of_value, of_band = (
            counts / np.bincount(owners[each], counts)[owners[each]]
            for counts in (is_issued, ~(is_issued & is_wet[each]))
        )
        rain = np.vstack([members.values[kept, ahead], moved])
        return Runs(rain, owners[each], np.full(len(each), place), of_value, of_band, covered[each])


def _around(knots: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A few very wet members can carry the mean beyond the 90 % band, which must hold it."""
    knots[:, :2], knots[:, -2:] = (
        knots[:, :2].clip(max=size[:, None]),
        knots[:, -2:].clip(size[:, None]),
    )
    return knots
