"""From features and observations to the standardised numbers of an LSTM, and back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.features import FeatureSet, Gauge, Inputs, Scale
from riverlens.models.lstm.network.batches import TrainingRecord, basin_weight, hidden_spells

Observed = Mapping[pd.Timedelta, np.ndarray]

# The shares of training in which the target, and each other series, is hidden from a forecast.
_TARGET_HIDDEN, _OTHER_HIDDEN = 0.2, 0.05
_SPELL_STEPS = 30
# An error costs more flow on a high river. At a power of 4 the loss would be that in the flow
# itself, and all would be left to the largest flood.
_FLOODS = 1.5


class Samples(NamedTuple):
    """A catchment's rows, the target at each lead after them, and those to learn from."""

    feature_set: FeatureSet
    inputs: Inputs
    observed: Observed
    train_mask: np.ndarray


@dataclass(frozen=True)
class Scaler:
    """The standardisation of an LSTM's inputs and outputs.

    Features are standardised, and a missing one counts as its mean, which is then 0. A simulation
    has one output, the target. A forecast has one for each lead, the change from the last known
    value, and then that value itself, which stands in for the reading of a dead gauge. It also has
    a further input for each series, 1 while that is present.

    A forecast takes rivers as the asinh of their `scale`, which turns into a logarithm above the
    mean. A flood ten times the record then moves like a familiar one. `heights` are the columns of
    those rivers, each followed by its change, and `series` numbers each feature's series, with 0
    for the target.
    """

    leads: tuple[pd.Timedelta, ...]
    scale: Scale
    never_negative: bool
    series: np.ndarray
    heights: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    output_centre: np.ndarray
    output_spread: np.ndarray

    @property
    def anchored(self) -> bool:
        """Whether it forecasts the change from the last known value, or else simulates."""
        return bool(self.leads[0])

    def sequence(self, X: np.ndarray) -> np.ndarray:
        """The network's inputs at each row, without the catchment's attributes."""
        missing = np.isnan(X)
        columns = [np.where(missing, 0, (_asinh(X, self.heights) - self.centre) / self.spread)]
        if self.anchored:
            columns.append(~missing[..., np.unique(self.series, return_index=True)[1]])
        return np.concatenate(columns, axis=-1, dtype=np.float32)

    def record(
        self, samples: Samples, attributes: np.ndarray, validation: np.ndarray
    ) -> TrainingRecord:
        """A catchment as training takes it."""
        _, inputs, observed, train_mask = samples
        raw = _raw_targets(self.scale, inputs, observed)
        targets = ((raw - self.output_centre) / self.output_spread).astype(np.float32)
        weight: float | np.ndarray = basin_weight(targets[train_mask])
        if self.anchored:
            by_row = np.hypot(1, np.nan_to_num(self.scale.forward(inputs.last_known))) ** _FLOODS
            weight = (weight * by_row / by_row[train_mask].mean()).astype(np.float32)
        return TrainingRecord(
            self.sequence(inputs.X), attributes, targets, train_mask, validation, weight
        )

    def hide(self, inputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> None:
        """Stage outages in a forecast's training batch: half in spells, and half throughout."""
        if not self.anchored:
            return
        owners = np.append(self.series, np.unique(self.series))
        for number in np.unique(self.series):
            share = (_OTHER_HIDDEN if number else _TARGET_HIDDEN) / 2
            is_hidden = hidden_spells(rng, (len(inputs), inputs.shape[1]), share, _SPELL_STEPS)
            is_hidden |= rng.random((len(inputs), 1)) < share
            for column in np.flatnonzero(owners == number):
                inputs[is_hidden, column] = 0

    def raw(self, outputs: np.ndarray) -> np.ndarray:
        """Outputs as they were before standardising."""
        return self.output_centre + self.output_spread * outputs

    def scaled(self, outputs: np.ndarray, last_known: np.ndarray | float = np.nan) -> np.ndarray:
        """From (rows, outputs) to the value at each lead, as `forward` gives it."""
        raw = self.raw(outputs)
        if not self.anchored:
            return raw
        anchor = np.where(np.isnan(last_known), raw[:, -1], self.forward(last_known))
        return anchor[:, None] + raw[:, :-1]

    def back(self, outputs: np.ndarray, last_known: np.ndarray | float = np.nan) -> np.ndarray:
        """The value at each lead, in the target's unit."""
        return self.in_unit(self.scaled(outputs, last_known))

    def forward(self, values: np.ndarray | float) -> np.ndarray:
        scaled = self.scale.forward(np.asarray(values))
        return np.arcsinh(scaled) if self.anchored else scaled

    def in_unit(self, scaled: np.ndarray) -> np.ndarray:
        """The inverse of `forward`. A flow stops at zero."""
        values = self.scale.back(np.sinh(scaled) if self.anchored else scaled)
        return values.clip(min=0) if self.never_negative else values


def learn_scalers(all_samples: Sequence[Samples], *, own_scales: bool = False) -> list[Scaler]:
    """Learn a scaler for each catchment, from the pooled training rows.

    A forecast is on its own gauge's scale.
    Simulations share a unit, unless `own_scales` is set.
    """
    scales = [_scale(samples.feature_set, own_scales) for samples in all_samples]
    heights = np.flatnonzero(
        [f.scaled and not f.is_signed for f in all_samples[0].feature_set.features]
    )
    of_inputs = _moments(
        _asinh(samples.inputs.X[samples.train_mask], heights) for samples in all_samples
    )
    of_outputs = _moments(
        _raw_targets(scale, samples.inputs, samples.observed)[samples.train_mask]
        for scale, samples in zip(scales, all_samples, strict=True)
    )
    return [
        Scaler(
            tuple(samples.observed),
            scale,
            _is_never_negative(samples.feature_set.target_gauge),
            _series_numbers(samples.feature_set),
            heights,
            *of_inputs,
            *of_outputs,
        )
        for scale, samples in zip(scales, all_samples, strict=True)
    ]


def _scale(feature_set: FeatureSet, is_own_scale: bool) -> Scale:
    scale = feature_set.target_gauge.scale
    if not feature_set.simulates:
        return scale
    return replace(scale, root=False) if is_own_scale else Scale()


def _is_never_negative(target: Gauge) -> bool:
    """A flow that was never measured is taken not to run backwards."""
    return target.scale.root or (target.kind == "flow" and bool(np.isnan(target.highest)))


def _series_numbers(feature_set: FeatureSet) -> np.ndarray:
    names = list(dict.fromkeys([feature_set.target, *feature_set.gauges]))
    return np.array([names.index(feature.series) for feature in feature_set.features])


def _raw_targets(scale: Scale, inputs: Inputs, observed: Observed) -> np.ndarray:
    later = scale.forward(np.column_stack(list(observed.values())))
    if not any(observed):
        return later
    anchor = np.arcsinh(scale.forward(inputs.last_known))[:, None]
    return np.column_stack([np.arcsinh(later) - anchor, anchor])


def _asinh(X: np.ndarray, heights: np.ndarray) -> np.ndarray:
    now = X[..., heights]
    change = X[..., heights + 1]
    tamed = X.copy()
    tamed[..., heights] = np.arcsinh(now)
    tamed[..., heights + 1] = np.arcsinh(now) - np.arcsinh(now - change)
    return tamed


def _moments(tables: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and spread over all tables, which are never in memory together."""
    parts = []
    for table in tables:
        count = np.isfinite(table).sum(axis=0)
        mean = np.nansum(table, axis=0) / np.maximum(count, 1)
        parts.append((count, mean, np.nansum((table - mean) ** 2, axis=0)))
    counts, means, squares = np.array(parts).swapaxes(0, 1)
    total = np.maximum(counts.sum(axis=0), 1)
    centre = (counts * means).sum(axis=0) / total
    spread = np.sqrt((squares + counts * (means - centre) ** 2).sum(axis=0) / total)
    # What is left of a constant is rounding noise, which must not be blown up to a signal.
    return centre, np.where(spread > 1e-9 * np.abs(centre), spread, np.maximum(np.abs(centre), 1))
