"""Forecasts for every judged issue time, as they would have been issued, dead gauges and all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from riverlens.features import Inputs
from riverlens.models import (
    Distribution,
    Forecaster,
    Model,
    Predictor,
    StandIn,
    ensemble_doubts,
    predict_leads,
)
from riverlens.models.distribution import KNOTS
from riverlens.models.predictor import Predictors
from riverlens.workflow.problem import Problem


class Trial(NamedTuple):
    """A model, and its forecasts for rows that it did not learn from."""

    model: Predictor
    rows: np.ndarray
    forecast: np.ndarray

    @property
    def forest(self) -> Model:
        """The model, for the explanations that only a run of trees is given."""
        return cast(Model, self.model)


@dataclass(frozen=True)
class Shift:
    """The models that answer for the rows of one fold, or of the test period."""

    judge: np.ndarray
    trials: dict[pd.Timedelta, Trial]
    stand_in: StandIn | None


@dataclass(frozen=True)
class Replay:
    """By lead, an entry for each row of the problem. A forecast is NaN where there is none.

    `doubts` are those of a weather ensemble.
    """

    forecasts: dict[pd.Timedelta, np.ndarray]
    doubts: dict[pd.Timedelta, np.ndarray]

    @property
    def peak(self) -> np.ndarray:
        """The highest forecast of any lead."""
        return np.max(list(self.forecasts.values()), axis=0)


def replay(problem: Problem, shifts: Sequence[Shift]) -> Replay:
    """Unlike the trials, it has the rows whose outcome is missing, and those of a dead target."""
    inputs, result = problem.inputs, _blank(problem)
    for shift in shifts:
        for lead, trial in shift.trials.items():
            result.forecasts[lead][trial.rows] = trial.forecast
        _fill(
            result, shift, inputs, shift.judge & problem.can_issue, shift.judge & problem.on_backup
        )
    return result


def replay_without(
    problem: Problem, shifts: Sequence[Shift], name: str, wanted: np.ndarray
) -> tuple[Replay, Inputs]:
    """The wanted rows if one gauge were dead throughout the shifts, and the inputs of the bands."""
    feature_set, clock, result = problem.feature_set, problem.clock, _blank(problem)
    dead = np.any([shift.judge for shift in shifts], axis=0)
    values, outlooks = problem.records.values.copy(), dict(problem.records.outlooks)
    values.loc[dead, feature_set.failing_with(name)] = np.nan
    outlooks.pop(name, None)
    inputs = feature_set.inputs(values, clock, outlooks, problem.records.details)
    usual, on_backup = feature_set.can_issue(inputs), feature_set.needs_backup(inputs, clock)
    for shift in shifts:
        _fill(result, shift, inputs, wanted & shift.judge & usual, wanted & shift.judge & on_backup)
    return result, inputs.without_features()


def distribution_of(
    forecaster: Forecaster,
    made: Replay,
    inputs: Inputs,
    rows: np.ndarray,
    lead: pd.Timedelta | None,
) -> Distribution:
    """Around some rows' forecasts at a lead or, with none, around their peak."""
    forecast = made.peak if lead is None else made.forecasts[lead]
    doubt = np.max(list(made.doubts.values()), axis=0) if lead is None else made.doubts[lead]
    blind = np.isnan(inputs.last_known[rows])
    knots = np.empty((len(rows), len(KNOTS)))
    for answering, mask in ((forecaster, ~blind), (forecaster.on_backup(), blind)):
        bands, own = answering.peak_bands if lead is None else answering.bands[lead], rows[mask]
        knots[mask] = bands.distribution(
            inputs.without_features()[own], forecast[own], doubt[own]
        ).knots
    return Distribution(bands.signs.scale, knots)


def _blank(problem: Problem) -> Replay:
    size = len(problem.inputs)
    return Replay(
        *({lead: np.full(size, fill) for lead in problem.leads} for fill in (np.nan, 0.0))
    )


def _fill(
    result: Replay, shift: Shift, inputs: Inputs, usual: np.ndarray, on_backup: np.ndarray
) -> None:
    models = {lead: trial.model for lead, trial in shift.trials.items()}
    answering: list[tuple[Predictors, np.ndarray]] = [(models, usual)]
    if (left := usual & np.isnan(result.peak)).any():
        for lead, values in predict_leads(models, inputs[left]).items():
            known = result.forecasts[lead][left]
            result.forecasts[lead][left] = np.where(np.isnan(known), values, known)
    if shift.stand_in and on_backup.any():
        for lead, values in shift.stand_in.predict(inputs, np.flatnonzero(on_backup)).items():
            result.forecasts[lead][on_backup] = values
        answering.append((shift.stand_in.models, on_backup))
    has_ensemble = inputs.spread.any(axis=1)
    for own, mask in answering:
        for lead, doubts in ensemble_doubts(own, inputs[mask & has_ensemble]).items():
            result.doubts[lead][mask & has_ensemble] = doubts
