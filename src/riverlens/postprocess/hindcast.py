"""Forecasts for every judged issue time, as they would have been issued, dead gauges and all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from riverlens.dataset import Dataset
from riverlens.features import Inputs, Known
from riverlens.models.base import Predictor, Predictors, nwp_spread, predict_leads
from riverlens.models.trees.model import LeadModel
from riverlens.postprocess.backup import Fallback
from riverlens.postprocess.distribution import KNOTS, Distribution
from riverlens.postprocess.forecaster import Forecaster


class Trial(NamedTuple):
    """A model, and its forecasts for rows that it did not learn from."""

    model: Predictor
    rows: np.ndarray
    forecast: np.ndarray

    @property
    def forest(self) -> LeadModel:
        """The model, for the explanations that only a run of trees is given."""
        return cast(LeadModel, self.model)


@dataclass(frozen=True)
class FoldModel:
    """The models that answer for the rows of one fold, or of the test period."""

    validation: np.ndarray
    trials: dict[pd.Timedelta, Trial]
    stand_in: Fallback | None


@dataclass(frozen=True)
class Hindcast:
    """By lead, an entry for each row that was replayed. A forecast is NaN where there is none.

    `doubts` are those of a weather ensemble.
    """

    forecasts: dict[pd.Timedelta, np.ndarray]
    doubts: dict[pd.Timedelta, np.ndarray]

    @property
    def peak(self) -> np.ndarray:
        """The highest forecast of any lead."""
        return np.max(list(self.forecasts.values()), axis=0)

    def __getitem__(self, rows: np.ndarray) -> "Hindcast":
        both = self.forecasts, self.doubts
        return Hindcast(*({lead: each[rows] for lead, each in part.items()} for part in both))


def replay(dataset: Dataset, shifts: Sequence[FoldModel]) -> Hindcast:
    """Unlike the trials, it has the rows whose outcome is missing, and those of a dead target."""
    inputs, result = dataset.inputs, _blank(dataset, len(dataset.inputs))
    for shift in shifts:
        for lead, trial in shift.trials.items():
            result.forecasts[lead][trial.rows] = trial.forecast
        _fill(
            result,
            shift,
            inputs,
            shift.validation & dataset.can_issue,
            shift.validation & dataset.on_backup,
        )
    return result


def hindcast_without(
    dataset: Dataset, shifts: Sequence[FoldModel], name: str, rows: np.ndarray
) -> tuple[Hindcast, Inputs]:
    """Some ascending rows if one gauge were dead throughout the shifts, and their bands' inputs."""
    feature_set, clock = dataset.feature_set, dataset.clock
    dead = np.any([shift.validation for shift in shifts], axis=0)
    values, outlooks = (
        dataset.screening.readings.iloc[: rows[-1] + 1],
        dict(dataset.records.outlooks),
    )
    lost = {own: values[own].mask(dead[: len(values)]) for own in feature_set.failing_with(name)}
    screening = feature_set.screen(values.assign(**lost), clock)
    first = max(rows[0] - clock.steps(feature_set.history(clock)), 0)
    screening, places = screening.tail(len(values) - first), rows - first
    outlooks.pop(name, None)
    # The backup also looks at the target's last reading, and at the last row that held it.
    ages = Known(screening.values, feature_set.gauges, clock).age(feature_set.target)[places]
    held = np.minimum(ages, feature_set.target_gauge.max_age // clock.step)
    needed = np.unique(np.clip([places, places - ages, places - ages + held], 0, None))
    inputs = feature_set.inputs(screening, clock, outlooks, dataset.records.details, needed)
    usual, on_backup = feature_set.can_issue(inputs), feature_set.needs_backup(inputs, clock)
    wanted, result = np.isin(needed, places), _blank(dataset, len(needed))
    for shift in shifts:
        own = wanted & shift.validation[first + needed]
        _fill(result, shift, inputs, own & usual, own & on_backup)
    return result[wanted], inputs.without_features()[wanted]


def distribution_of(
    forecaster: Forecaster,
    made: Hindcast,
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


def _blank(dataset: Dataset, size: int) -> Hindcast:
    return Hindcast(
        *({lead: np.full(size, fill) for lead in dataset.leads} for fill in (np.nan, 0.0))
    )


def _fill(
    result: Hindcast, shift: FoldModel, inputs: Inputs, usual: np.ndarray, on_backup: np.ndarray
) -> None:
    models = {lead: trial.model for lead, trial in shift.trials.items()}
    answering: list[tuple[Predictors, np.ndarray]] = [(models, usual)]
    if (left := usual & np.isnan(result.peak)).any():
        for lead, values in predict_leads(models, inputs[left]).items():
            known = result.forecasts[lead][left]
            result.forecasts[lead][left] = np.where(np.isnan(known), values, known)
    if shift.stand_in and on_backup.any():
        rows = np.flatnonzero(on_backup)
        silence = shift.stand_in.silence(inputs, rows)
        for lead, values in shift.stand_in.predict(inputs, rows, silence, models).items():
            result.forecasts[lead][on_backup] = values
        answering.append((shift.stand_in.models, on_backup))
    has_ensemble = inputs.spread.any(axis=1)
    for own, mask in answering:
        for lead, doubts in nwp_spread(own, inputs[mask & has_ensemble]).items():
            result.doubts[lead][mask & has_ensemble] = doubts
