"""Trained networks as the model of one catchment. Nothing here imports PyTorch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd

from riverlens.clock import DAY, ZERO
from riverlens.features import Feature, FeatureSet, Gauge, Inputs
from riverlens.models.base import Attribution, ByLead, Leads, Model
from riverlens.models.lstm.network.weights import Weights, check_weights, highest_outputs
from riverlens.models.lstm.scaler import Scaler

# The share of the way to the ceiling from which a value is flagged.
NEAR_CEILING = 0.5
# The most steps of windows that are copied out of the record at a time.
_COPIED_STEPS = 30_000


@dataclass(frozen=True)
class Lstm(Model):
    """The mean of some networks, each started from a zero state `window` steps before every row.

    `attributes` are the catchment's, standardised. A `blind` one is shown nothing of the target,
    as in training's staged outages, and so is the backup for a dead gauge.

    With a `stride`, windows start only at every so many steps since 1970. A row takes the earliest
    start within its window, so that one pass gives `stride` rows.
    """

    scaler: Scaler
    members: tuple[Weights, ...]
    attributes: np.ndarray
    window: int
    blind: bool = False
    stride: int = 1
    step: pd.Timedelta = DAY

    kind = "lstm"
    method = "integrated_gradients"

    def validate(self) -> None:
        if not 1 <= self.stride <= self.window:
            raise ValueError("its stride does not fit its window")
        inputs = self.scaler.sequence(self.scaler.centre[None]).size + len(self.attributes)
        for weights in self.members:
            check_weights(weights, inputs, len(self.scaler.output_centre))

    def predict(self, inputs: Inputs, leads: Leads) -> ByLead:
        scaler = self.scaler
        inputs = self.shown(inputs)
        outputs = self.outputs(inputs)
        values = dict(zip(scaler.leads, scaler.back(outputs, inputs.last_known).T, strict=True))
        if self.blind:
            values[ZERO] = scaler.in_unit(scaler.raw(outputs)[:, -1])
        return {lead: values[lead] for lead in leads}

    def attribute(
        self, feature_set: FeatureSet, inputs: Inputs, leads: Leads
    ) -> dict[pd.Timedelta, Attribution]:
        """Integrated gradients, summed over the spans of lags of `terms`.

        The base is the forecast with every input at its training mean throughout the window, and
        with the same gauges missing.
        """
        edges = [_lag_edges(feature, self.window)[:-1] for feature in feature_set.features]
        rows = [self._attribute_row(inputs[n : n + 1], edges, leads) for n in range(len(inputs))]
        bases, terms = (np.stack(each, axis=1) for each in zip(*rows, strict=True))
        return {lead: Attribution(bases[n], terms[n]) for n, lead in enumerate(leads)}

    def terms(self, feature_set: FeatureSet) -> FeatureSet:
        """A feature for each input and span of lags."""
        terms = []
        step = feature_set.window / self.window
        for feature in feature_set.features:
            is_rain = feature_set.gauges[feature.series].kind == "rain" and not feature.detail
            for first, stop in pairwise(_lag_edges(feature, self.window)):
                term = feature
                if first:
                    term = replace(feature, window=(stop - first) * step, lag=first * step)
                if first and feature.take == "value":
                    term = replace(term, take="sum" if is_rain else "mean")
                terms.append(term)
        return replace(feature_set, features=tuple(terms))

    def without_target(self) -> "Lstm":
        return replace(self, blind=True)

    def flags(
        self, target: Gauge, inputs: Inputs, lead: pd.Timedelta, value: float
    ) -> Iterator[str]:
        """Its output is bounded, and flattens well before it reaches the bound."""
        scaler = self.scaler
        last_known = float(inputs.last_known[0])
        mean = np.zeros((1, len(scaler.output_centre)))
        ceiling = self.ceilings(last_known)[lead]
        start = scaler.scaled(mean, last_known)[0, scaler.leads.index(lead)]
        if scaler.forward(value) - start >= NEAR_CEILING * (scaler.forward(ceiling) - start):
            most = target.amount(ceiling)
            yield f"near the most that the network can give, {most}: the river may go far higher"

    def shown(self, inputs: Inputs) -> Inputs:
        if not self.blind:
            return inputs
        is_target = self.scaler.series == 0
        past = inputs.past
        X, record = (np.where(is_target, np.nan, table) for table in (inputs.X, past.record))
        unknown = np.full(len(inputs), np.nan)
        return replace(inputs, X=X, last_known=unknown, past=replace(past, record=record))

    def outputs(self, inputs: Inputs) -> np.ndarray:
        """The standardised outputs by row. A row whose `X` was changed gets its own window."""
        record, ends = inputs.past.record, inputs.past.ends
        if np.array_equal(record[ends], inputs.X, equal_nan=True):
            return self.run(self.scaler.sequence(record), ends, self.lengths(inputs))
        parts = []
        at_once = max(_COPIED_STEPS // self.window, 1)
        for first in range(0, len(inputs), at_once):
            some = inputs[first : first + at_once]
            steps = np.concatenate(self.windows(some))
            ends = np.arange(self.window - 1, len(steps), self.window)
            parts.append(self.run(steps, ends, self.lengths(some)))
        return np.concatenate(parts)

    def lengths(self, inputs: Inputs) -> np.ndarray:
        """How many steps of each row's window are read."""
        numbers = inputs.past.times.astype(np.int64) // int(self.step.total_seconds())
        return self.window - (self.window - 1 - numbers) % self.stride

    def windows(self, inputs: Inputs) -> np.ndarray:
        """What the networks read beside the attributes, as (rows, steps, inputs)."""
        places = inputs.past.ends[:, None] + np.arange(1 - self.window, 1)
        X = np.where((places >= 0)[..., None], inputs.past.record[places.clip(min=0)], np.nan)
        X[:, -1] = inputs.X
        return self.scaler.sequence(X)

    def ceilings(self, last_known: float) -> dict[pd.Timedelta, float]:
        """The highest value that any inputs could give. A forecast's starts from the last known."""
        highest = np.mean([highest_outputs(weights) for weights in self.members], axis=0)
        (values,) = self.scaler.back(highest[None], last_known).tolist()
        return dict(zip(self.scaler.leads, values, strict=True))

    def run(self, steps: np.ndarray, ends: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The outputs of the windows of an encoded record that end at these steps."""
        from riverlens.models.lstm.network.windows import shared_outputs, window_outputs

        if self.stride > 1:
            return shared_outputs(self.members, steps, self.attributes, ends, lengths)
        each = [window_outputs(w, steps, self.attributes, ends, self.window) for w in self.members]
        return np.mean(each, axis=0, dtype=float)

    def _attribute_row(
        self, inputs: Inputs, edges: list[list[int]], leads: Leads
    ) -> tuple[np.ndarray, np.ndarray]:
        """One row's bases and terms by lead. One factor takes the terms to the target's unit."""
        from riverlens.models.lstm.explaining.integrated import Explained, integrated_gradients
        from riverlens.models.lstm.network.steps import LANES

        inputs = self.shown(inputs)
        scaler = self.scaler
        lengths = self.lengths(inputs)
        window = self.windows(inputs)[0, -lengths[0] :]
        baseline = window.copy()
        baseline[:, : len(edges)] = 0
        start, end = (
            scaler.scaled(outputs, inputs.last_known)[0]
            for outputs in (self.run(baseline, lengths - 1, lengths), self.outputs(inputs))
        )

        @cache
        def terms_of(output: int) -> np.ndarray:
            explained = Explained(self.members, self.attributes, output)
            # A lone window costs as much with a point in every lane as with fewer.
            integral = integrated_gradients(explained, window[None], baseline[None], points=LANES)
            by_lag = integral.values[0, ::-1].astype(float) * scaler.output_spread[output]
            by_lag = np.pad(by_lag, [(0, self.window - len(window)), (0, 0)])
            return np.concatenate([np.add.reduceat(by_lag[:, n], at) for n, at in enumerate(edges)])

        bases = scaler.in_unit(start)
        values = scaler.in_unit(end)
        found = []
        numbers = [scaler.leads.index(lead) for lead in leads]
        for number in numbers:
            terms = terms_of(number) + (terms_of(len(scaler.leads)) if self.blind else 0)
            change = end[number] - start[number]
            size = np.abs(terms).sum()
            if change and size:
                # What the quadrature misses is shared out by size, so that the sum is exact.
                terms += (change - terms.sum()) * np.abs(terms) / size
            found.append(((values[number] - bases[number]) / change if change else 0) * terms)
        return bases[numbers], np.array(found)


def _lag_edges(feature: Feature, window: int) -> list[int]:
    """Lags of 0, 1, 3, 6, 12 steps and so on. A weather forecast's earlier issues count with it."""
    if feature.looks_ahead or feature.take == "planned":
        return [0, window]
    doubling = [1, *(3 * 2**n for n in range(window.bit_length()))]
    return [0, *(lag for lag in doubling if lag < window), window]
