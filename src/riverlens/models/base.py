"""What the hybrid, the plain forest and the LSTM have in common."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np
import pandas as pd

from riverlens.features import Inputs, Scale
from riverlens.models.lstm.model import ByLead, Lstm, LstmLead


class Predictor(Protocol):
    """The model of one lead."""

    @property
    def scale(self) -> Scale:
        """On which a correction to its values is made."""

    def predict(self, inputs: Inputs) -> np.ndarray:
        """A value for each row, in the target's unit."""


Predictors = Mapping[pd.Timedelta, Predictor]


def lstm_behind(models: Predictors) -> Lstm | None:
    first = next(iter(models.values()))
    return first.lstm if isinstance(first, LstmLead) else None


def predict_leads(models: Predictors, inputs: Inputs) -> ByLead:
    """An LSTM gives all of its leads for the price of one."""
    if lstm := lstm_behind(models):
        values = lstm.predict(inputs)
        return {lead: values[lead] for lead in models}
    return {lead: model.predict(inputs) for lead, model in models.items()}


def nwp_spread(models: Predictors, inputs: Inputs) -> ByLead:
    """How far forecasts move, in the target's unit, with the spread of a weather ensemble."""
    if not inputs.spread.any():
        return {lead: np.zeros(len(inputs)) for lead in models}
    wetter = inputs.X.copy()
    wetter[:, -inputs.spread.shape[1] :] += inputs.spread
    low, high = predict_leads(models, inputs), predict_leads(models, replace(inputs, X=wetter))
    return {lead: np.abs(high[lead] - low[lead]) for lead in models}
