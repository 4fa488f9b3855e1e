"""The forecast of every lead, shared out among the inputs, whatever the model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.issuing.situation import Situation
from riverlens.models.trees.model import Allocation, allocate
from riverlens.postprocess.forecaster import Forecaster


def answering(situation: Situation, forecaster: Forecaster) -> Forecaster:
    """The forecaster with the models that this situation allows."""
    return forecaster.on_backup() if situation.on_backup else forecaster


def share_out(
    situation: Situation, forecaster: Forecaster
) -> tuple[Situation, dict[pd.Timedelta, Allocation]]:
    """The situation comes back with the features that the contributions belong to."""
    inputs, history = situation.inputs, situation.history
    main, forecaster = forecaster.models, answering(situation, forecaster)
    if lstm := forecaster.lstm:
        from riverlens.models.lstm.explaining.contributions import allocate_lstm, lag_terms

        features = lag_terms(situation.feature_set, situation.clock.step)
        shares = allocate_lstm(lstm, situation.feature_set, inputs)
    else:
        features = situation.feature_set
        shares = {lead: allocate(model, inputs) for lead, model in forecaster.forests.items()}
    if situation.on_backup and forecaster.backup:
        stand_in, last = forecaster.backup.stand_in, np.array([len(history) - 1])
        floor = stand_in.reliance.scale.floor if stand_in.reliance else None
        corrected = stand_in.predict(history, last, situation.silence, main)
        shares = {lead: _moved(one, corrected[lead], floor) for lead, one in shares.items()}
    return replace(situation, feature_set=features), shares


def _moved(blind: Allocation, value: np.ndarray, floor: float | None) -> Allocation:
    """What the last reading still tells is the backup's anchor, and so part of the base.

    Where it holds the estimate down towards the `floor`, the contributions shrink alike.
    """
    share = 1.0
    if floor is not None and blind.value[0] > max(value[0], floor):
        share = max(value[0] - floor, 0) / (blind.value[0] - floor)
    base = value - share * (blind.value - blind.base)
    return Allocation(value, base, share * blind.contributions)
