"""Fit the ensemble's members on each fold, and weigh them by their out-of-fold errors."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, ZERO
from riverlens.dataset import Dataset
from riverlens.models.base import ByLead, Fit
from riverlens.models.conceptual.fitting import fit_conceptual, parameter_table, spaced
from riverlens.models.ensemble.model import Ensemble
from riverlens.models.trees.fitting import TreeFit, fit_trees
from riverlens.splits import Fold
from riverlens.tables import Tables
from riverlens.tasks import TaskMap

# With more leads than the first of these, the hybrid is fitted at only the second many.
_MOST_LEADS, _FITTED_LEADS = 8, 6
# The conceptual model's weight before any error is seen: at one step, and at a day or more.
_NEAR, _FAR = 0.2, 0.45
# A record of no length adds this to it, and one of half a year half as much.
_SHORT = 0.1
# The share of the weights that the folds decide, if they hold a long record, and the days that give
# them half of that. A few floods decide their errors, so they never get it all.
_LEARNED, _HALF_LEARNED = 0.7, 200
_BACKUP_WEIGHT = 0.4
_ROWS = 1000
_STEEPEST = 0.0005


class _Errors(NamedTuple):
    """At some out-of-fold rows, the hybrid's error and how far the conceptual forecast differs."""

    rows: np.ndarray
    weights: np.ndarray
    errors: ByLead
    differences: ByLead


@dataclass(frozen=True)
class EnsembleFit(Fit):
    hybrid: TreeFit = field(kw_only=True)

    def explain(self, forecasts: ByLead, tasks: TaskMap) -> Tables:
        return self.hybrid.explain(forecasts, tasks)


def fit_ensemble(dataset: Dataset, tasks: TaskMap) -> EnsembleFit:
    """A model's weights come from the other folds that lie in its own training period."""
    study, folds, leads = dataset.study, dataset.training_folds, dataset.leads
    fitted = tuple(spaced(leads, _FITTED_LEADS)) if len(leads) > _MOST_LEADS else leads
    study = study.model_copy(update={"target": study.target.model_copy(update={"leads": fitted})})
    hybrid = fit_trees(
        replace(dataset, study=study) if fitted != leads else dataset, "ensemble", tasks
    )
    models = [
        Ensemble(
            trees, water, {}, {}, _kept(dataset, fold), float(dataset.target[fold.train].max())
        )
        for fold, trees, water in zip(
            folds, hybrid.models, fit_conceptual(dataset, tasks), strict=True
        )
    ]
    scored = [
        (fold, model) for fold, model in zip(folds, models, strict=True) if fold.validation.any()
    ]
    usual = [_errors(dataset, fold, model, leads) for fold, model in scored]
    blind_leads = (ZERO, *leads) if dataset.has_backup else ()
    blind = [
        _errors(dataset, fold, m.without_target(), blind_leads) for fold, m in scored if blind_leads
    ]
    for number, fold in enumerate(folds):
        days = np.count_nonzero(fold.train & dataset.can_issue) * (dataset.clock.step / DAY)
        models[number] = replace(
            models[number],
            weights={at: _weight(dataset, usual, fold, at, _prior(at, days)) for at in leads},
            backup_weights={
                at: _weight(dataset, blind, fold, at, _BACKUP_WEIGHT) for at in blind_leads
            },
        )
    verified = models[len(dataset.folds)]
    tables = {
        "parameters": parameter_table(verified.conceptual),
        "members": pd.DataFrame(
            [
                (lead / HOUR, verified.weights[lead], verified.backup_weights.get(lead))
                for lead in leads
            ],
            columns=["lead_hours", "conceptual_weight", "backup_conceptual_weight"],
        ).astype(float),
    }
    return EnsembleFit(dataset, models, hybrid.tables | tables, hybrid=hybrid)


def _prior(lead: pd.Timedelta, days: float) -> float:
    along = float(np.clip(np.log(lead / HOUR) / np.log(24), 0, 1))
    return _NEAR + along * (_FAR - _NEAR) + _SHORT / (1 + days / 180)


def _errors(
    dataset: Dataset, fold: Fold, model: Ensemble, leads: Sequence[pd.Timedelta]
) -> _Errors:
    """On the target's scale, with high rivers counting more, as in the hybrid's own fit."""
    rows, weights = dataset.eventful(
        dataset.rows(fold.validation, dataset.horizon), dataset.horizon, _ROWS
    )
    inputs, scale = dataset.inputs[rows], dataset.feature_set.target_gauge.scale
    (hybrid, physical), errors, differences = model.members(inputs, leads), {}, {}
    for lead in leads:
        observed = dataset.observed(lead)[rows] if lead else inputs.last_known
        held = scale.forward(model.held(inputs, lead, hybrid[lead], physical[lead]))
        errors[lead] = scale.forward(observed) - held
        differences[lead] = scale.forward(physical[lead]) - held
    heights = np.hypot(1, scale.forward(inputs.last_known)) if scale.root else 1
    return _Errors(rows, weights * heights, errors, differences)


def _weight(
    dataset: Dataset, folds: Sequence[_Errors], fold: Fold, lead: pd.Timedelta, prior: float
) -> float:
    """The weight of least squared error, shrunk towards the `prior`."""
    along = squares = days = 0.0
    for own in folds:
        usable = fold.train[own.rows] & ~np.isnan(own.errors[lead])
        weighted = (own.weights * own.differences[lead])[usable]
        along += weighted @ own.errors[lead][usable]
        squares += weighted @ own.differences[lead][usable]
        if usable.any():
            days += np.ptp(own.rows[usable]) * (dataset.clock.step / DAY)
    if not squares:
        return round(prior, 3)
    learned = _LEARNED * days / (days + _HALF_LEARNED)
    best = np.clip(along / squares, -0.3, 1.3)
    return round(float(np.clip(prior + learned * (best - prior), 0, 1)), 3)


def _kept(dataset: Dataset, fold: Fold) -> dict[pd.Timedelta, float]:
    """The least share of its height that the river kept over each lead, when above its mean."""
    scale, kept = dataset.feature_set.target_gauge.scale, {}
    for lead in dataset.leads:
        rows = dataset.rows(fold.train, lead)
        rows = rows[dataset.inputs.last_known[rows] >= scale.floor + scale.span]
        shares = (dataset.observed(lead)[rows] - scale.floor) / (
            dataset.inputs.last_known[rows] - scale.floor
        )
        # A larger flood drains faster than any in a short record, so the pace is doubled.
        kept[lead] = float(np.quantile(shares, _STEEPEST).clip(0, 0.95) ** 2) if len(rows) else 0.0
    return kept
