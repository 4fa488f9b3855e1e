"""Trained networks as the model of one catchment. Nothing here imports PyTorch."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverlens.features import Inputs
from riverlens.lstm.weights import Weights, highest_outputs
from riverlens.models.encoding import Encoding

ByLead = dict[pd.Timedelta, np.ndarray]

# The share of the way to the ceiling from which a value is flagged.
NEAR_CEILING = 0.6
# The most steps of windows that are copied out of the record at a time.
_COPIED_STEPS = 30_000


@dataclass(frozen=True)
class Lstm:
    """The mean of some networks, each started from a zero state `window` steps before every row.

    `attributes` are the catchment's, standardised.
    """

    encoding: Encoding
    members: tuple[Weights, ...]
    attributes: np.ndarray
    window: int

    @property
    def models(self) -> dict[pd.Timedelta, "LstmLead"]:
        return {lead: LstmLead(self, lead) for lead in self.encoding.leads}

    def predict(self, inputs: Inputs) -> ByLead:
        """Every lead comes from the same pass."""
        values = self.encoding.back(self.outputs(inputs), inputs.last_known)
        return dict(zip(self.encoding.leads, values.T, strict=True))

    def outputs(self, inputs: Inputs) -> np.ndarray:
        """Standardised, as (rows, outputs). A row whose `X` was changed gets its own window."""
        record, ends = inputs.past.record, inputs.past.ends
        if np.array_equal(record[ends], inputs.X, equal_nan=True):
            return self.run(self.encoding.sequence(record), ends)
        parts, at_once = [], max(_COPIED_STEPS // self.window, 1)
        for first in range(0, len(inputs), at_once):
            steps = np.concatenate(self.windows(inputs[first : first + at_once]))
            parts.append(self.run(steps, np.arange(self.window - 1, len(steps), self.window)))
        return np.concatenate(parts)

    def windows(self, inputs: Inputs) -> np.ndarray:
        """What the networks read beside the attributes, as (rows, steps, inputs)."""
        places = inputs.past.ends[:, None] + np.arange(1 - self.window, 1)
        X = np.where((places >= 0)[..., None], inputs.past.record[places.clip(min=0)], np.nan)
        X[:, -1] = inputs.X
        return self.encoding.sequence(X)

    def ceilings(self, last_known: float) -> dict[pd.Timedelta, float]:
        """The highest value that any inputs could give. A forecast's starts from the last known."""
        highest = np.mean([highest_outputs(weights) for weights in self.members], axis=0)
        (values,) = self.encoding.back(highest[None], last_known).tolist()
        return dict(zip(self.encoding.leads, values, strict=True))

    def is_near_ceiling(self, lead: pd.Timedelta, value: float, last_known: float) -> bool:
        """Whether a value has come most of the way there, from the last known or the mean."""
        mean = np.zeros((1, len(self.encoding.output_centre)))
        start = self.encoding.scaled(mean, last_known)[0, self.encoding.leads.index(lead)]
        reached, ceiling = map(self.encoding.forward, (value, self.ceilings(last_known)[lead]))
        return bool(reached - start >= NEAR_CEILING * (ceiling - start))

    def run(self, steps: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The outputs of the windows of an encoded record that end at these steps."""
        from riverlens.lstm.windows import window_outputs

        each = [window_outputs(w, steps, self.attributes, ends, self.window) for w in self.members]
        return np.mean(each, axis=0, dtype=float)


@dataclass(frozen=True)
class LstmLead:
    """One lead of an LSTM, in the place of that lead's tree model."""

    lstm: Lstm
    lead: pd.Timedelta

    def predict(self, inputs: Inputs) -> np.ndarray:
        return self.lstm.predict(inputs)[self.lead]


@dataclass(frozen=True)
class LstmStandIn:
    """An LSTM is its own backup, since it has learned with the target hidden."""

    lstm: Lstm

    @property
    def models(self) -> dict[pd.Timedelta, LstmLead]:
        return self.lstm.models

    def predict(self, inputs: Inputs, rows: np.ndarray) -> ByLead:
        return self.lstm.predict(inputs[rows])

    def present(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        encoding = self.lstm.encoding
        return encoding.in_unit(encoding.raw(self.lstm.outputs(inputs[rows]))[:, -1])

    def in_long_outage(self, inputs: Inputs) -> ByLead:
        past = inputs.past
        record = np.where(self.lstm.encoding.series == 0, np.nan, past.record)
        blind = replace(inputs, X=record[past.ends], past=replace(past, record=record))
        return self.lstm.predict(replace(blind, last_known=np.full(len(inputs), np.nan)))
