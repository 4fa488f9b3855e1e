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


def predict_values(situation: Situation, forecaster: Forecaster) -> ByLead:
    if not (situation.on_backup and forecaster.backup):
        return forecaster.model.predict(situation.inputs, forecaster.leads)
    history, last = situation.history, situation.last_observation
    now = np.array([len(history) - 1])
    return forecaster.backup.fallback.predict(
        forecaster.model, history, now, last, forecaster.leads
    )


def predict_and_attribute(
    situation: Situation, forecaster: Forecaster
) -> tuple[ByLead, dict[pd.Timedelta, Attribution], Situation]:
    """The values, their attributions, and the situation with the terms of those as its features."""
    model, leads = answering(situation, forecaster).model, forecaster.leads
    values = predict_values(situation, forecaster)
    parts = model.attribute(situation.feature_set, situation.inputs, leads)
    if situation.on_backup and forecaster.backup:
        fallback, blind = forecaster.backup.fallback, model.predict(situation.inputs, leads)
        parts = {lead: fallback.attribute(parts[lead], blind[lead], values[lead]) for lead in leads}
    return values, parts, replace(situation, feature_set=model.terms(situation.feature_set))
