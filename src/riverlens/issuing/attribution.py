"""The forecast of every lead at one issue time, with the contributions of its inputs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.issuing.situation import Situation
from riverlens.models.base import Attribution, ByLead
from riverlens.postprocess.forecaster import Forecaster


def answering(situation: Situation, forecaster: Forecaster) -> Forecaster:
    """The forecaster with the model that this situation allows."""
    return forecaster.on_backup() if situation.on_backup else forecaster


def predict_and_attribute(
    situation: Situation, forecaster: Forecaster
) -> tuple[ByLead, dict[pd.Timedelta, Attribution], Situation]:
    """The values, their attributions, and the situation with the terms of those as its features."""
    model, leads = answering(situation, forecaster).model, forecaster.leads
    values = model.predict(situation.inputs, leads)
    parts = model.attribute(situation.feature_set, situation.inputs, leads)
    if situation.on_backup and forecaster.backup:
        fallback, history, blind = forecaster.backup.fallback, situation.history, values
        now = np.array([len(history) - 1])
        values = fallback.predict(forecaster.model, history, now, situation.last_observation, leads)
        parts = {lead: fallback.attribute(parts[lead], blind[lead], values[lead]) for lead in leads}
    return values, parts, replace(situation, feature_set=model.terms(situation.feature_set))
