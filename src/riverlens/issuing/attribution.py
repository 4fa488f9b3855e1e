"""The model's forecast of every lead at one issue time, with the contributions of its inputs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.issuing.situation import Situation
from riverlens.models.base import Attribution, ByLead, Model
from riverlens.postprocess.forecaster import Forecaster


def answering(situation: Situation, forecaster: Forecaster) -> Model:
    """The model that this situation allows."""
    on_backup = situation.on_backup and forecaster.fallback
    return forecaster.model.without_target() if on_backup else forecaster.model


def predict_values(situation: Situation, forecaster: Forecaster) -> ByLead:
    if not (situation.on_backup and forecaster.fallback):
        return forecaster.model.predict(situation.inputs, forecaster.leads)
    history, last = situation.history, situation.last_observation
    now = np.array([len(history) - 1])
    return forecaster.fallback.predict(forecaster.model, history, now, last, forecaster.leads)


def attribute(
    situation: Situation, forecaster: Forecaster, values: ByLead
) -> tuple[dict[pd.Timedelta, Attribution], Situation]:
    """The attributions of the model's `values`, and the situation with their terms as features."""
    model, leads = answering(situation, forecaster), forecaster.leads
    parts = model.attribute(situation.feature_set, situation.inputs, leads)
    if situation.on_backup and (fallback := forecaster.fallback):
        blind = model.predict(situation.inputs, leads)
        parts = {lead: fallback.attribute(parts[lead], blind[lead], values[lead]) for lead in leads}
    return parts, replace(situation, feature_set=model.terms(situation.feature_set))
