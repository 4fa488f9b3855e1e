"""The forecast of every lead, shared out among the inputs, whatever the model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.explain.allocation import Allocation, allocate
from riverlens.issuing.situation import Situation
from riverlens.models import Forecaster


def share_out(
    situation: Situation, forecaster: Forecaster
) -> tuple[Situation, dict[pd.Timedelta, Allocation]]:
    """The situation comes back with the features that the contributions belong to."""
    inputs, history = situation.inputs, situation.history
    if lstm := forecaster.lstm:
        from riverlens.explain.lstm_allocation import allocate_lstm, lag_terms

        features = lag_terms(situation.feature_set, situation.clock.step)
        shares = allocate_lstm(lstm, situation.feature_set, inputs)
    else:
        features = situation.feature_set
        shares = {lead: allocate(model, inputs) for lead, model in forecaster.forests.items()}
    if situation.on_backup and forecaster.backup:
        # What the last reading still tells is the backup's anchor, and so part of the base.
        corrected = forecaster.backup.stand_in.predict(history, np.array([len(history) - 1]))
        shares = {
            lead: one._replace(value=corrected[lead], base=one.base + corrected[lead] - one.value)
            for lead, one in shares.items()
        }
    return replace(situation, feature_set=features), shares
