"""Trained networks as the model of one catchment. Nothing here imports PyTorch."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverlens.clock import ZERO
from riverlens.features import Inputs, Scale
from riverlens.models.lstm.network.weights import Weights, check_weights, highest_outputs
from riverlens.models.lstm.scaler import Scaler

ByLead = dict[pd.Timedelta, np.ndarray]

# The share of the way to the ceiling from which a value is flagged.
NEAR_CEILING = 0.5
# The most steps of windows that are copied out of the record at a time.
_COPIED_STEPS = 30_000


@dataclass(frozen=True)
class Lstm:
    """The mean of some networks, each started from a zero state `window` steps before every row.

    `attributes` are the catchment's, standardised. A `blind` one is shown nothing of the target,
    as in training's staged outages, and so is the backup for a dead gauge.
    """

    encoding: Scaler
    members: tuple[Weights, ...]
    attributes: np.ndarray
    window: int
    blind: bool = False

    @property
    def models(self) -> dict[pd.Timedelta, "LstmLead"]:
        return {lead: LstmLead(self, lead) for lead in self.encoding.leads}

    def check_members(self) -> None:
        """Raises ValueError for a network that does not fit the inputs and the leads."""
        inputs = self.encoding.sequence(self.encoding.centre[None]).size + len(self.attributes)
        for weights in self.members:
            check_weights(weights, inputs, len(self.encoding.output_centre))

    def predict(self, inputs: Inputs) -> ByLead:
        """Every lead comes from the same pass. A blind one adds lead zero, the missing reading."""
        encoding, inputs = self.encoding, self.shown(inputs)
        outputs = self.outputs(inputs)
        values = encoding.back(outputs, inputs.last_known)
        present = {ZERO: encoding.in_unit(encoding.raw(outputs)[:, -1])} if self.blind else {}
        return dict(zip(encoding.leads, values.T, strict=True)) | present

    def shown(self, inputs: Inputs) -> Inputs:
        if not self.blind:
            return inputs
        is_own, past = self.encoding.series == 0, inputs.past
        X, record = (np.where(is_own, np.nan, table) for table in (inputs.X, past.record))
        unknown = np.full(len(inputs), np.nan)
        return replace(inputs, X=X, last_known=unknown, past=replace(past, record=record))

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
        """Whether a value has come far towards it, from the last known or the mean."""
        mean = np.zeros((1, len(self.encoding.output_centre)))
        start = self.encoding.scaled(mean, last_known)[0, self.encoding.leads.index(lead)]
        reached, ceiling = map(self.encoding.forward, (value, self.ceilings(last_known)[lead]))
        return bool(reached - start >= NEAR_CEILING * (ceiling - start))

    def run(self, steps: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The outputs of the windows of an encoded record that end at these steps."""
        from riverlens.models.lstm.network.windows import window_outputs

        each = [window_outputs(w, steps, self.attributes, ends, self.window) for w in self.members]
        return np.mean(each, axis=0, dtype=float)


@dataclass(frozen=True)
class LstmLead:
    """One lead of an LSTM, in the place of that lead's tree model."""

    lstm: Lstm
    lead: pd.Timedelta

    @property
    def scale(self) -> Scale:
        return self.lstm.encoding.scale

    def predict(self, inputs: Inputs) -> np.ndarray:
        return self.lstm.predict(inputs)[self.lead]
