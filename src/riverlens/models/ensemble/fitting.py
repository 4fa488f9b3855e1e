"""Fit the ensemble's members on each fold, and weigh them by their out-of-fold errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.clock import DAY, HOUR, ZERO
from riverlens.common.tables import Tables
from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.features import Inputs
from riverlens.features.gauge import kept_share
from riverlens.models.base import ByLead, Fit
from riverlens.models.conceptual.fitting import fit_fold, parameter_table
from riverlens.models.conceptual.model import ConceptualModel
from riverlens.models.ensemble.model import Ensemble, Members
from riverlens.models.ensemble.transfer import TransferFunction, fit_transfer
from riverlens.models.trees.fitting import TreeFit, fit_trees
from riverlens.models.weighting import Trial, blend_weight
from riverlens.numerics.sampling import spaced
from riverlens.splits import Fold

# With more leads than the first of these, the hybrid is fitted at only the second many.
_MOST_LEADS, _FITTED_LEADS = 8, 6
# The conceptual model's weight before any error is seen: at one step, and at a day or more.
_NEAR, _FAR = 0.2, 0.45
# A record of no length adds this to it, and one of half a year half as much.
_SHORT = 0.1
_BACKUP_WEIGHT = 0.4
# The transfer function's weight before any error is seen. A level has only a made-up rating.
_OF_FLOWS, _OF_LEVELS = 0.6, 0.35
_ROWS = 1000


class _Sample(NamedTuple):
    """Some out-of-fold rows, with their weights, and the model that did not learn from them."""

    rows: np.ndarray
    weights: np.ndarray
    model: Ensemble
    inputs: Inputs
    members: Members


# The two forecasts of a trial that a weight chooses between.
_Pair = Callable[[_Sample, pd.Timedelta], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class EnsembleFit(Fit):
    hybrid: TreeFit = field(kw_only=True)

    def explain(self, forecasts: ByLead, tasks: TaskMap) -> Tables:
        return self.hybrid.explain(forecasts, tasks)


def fit_ensemble(dataset: Dataset, tasks: TaskMap) -> EnsembleFit:
    study, folds, leads = dataset.study, dataset.training_folds, dataset.leads
    fitted = tuple(spaced(leads, _FITTED_LEADS)) if len(leads) > _MOST_LEADS else leads
    study = study.model_copy(update={"target": study.target.model_copy(update={"leads": fitted})})
    hybrid = fit_trees(
        replace(dataset, study=study) if fitted != leads else dataset, "ensemble", tasks
    )
    models = [
        Ensemble(trees, *physics, _kept(dataset, fold), float(dataset.target[fold.train].max()))
        for fold, trees, physics in zip(
            folds, hybrid.models, tasks(_fit_physics, dataset, folds, "Calibrating"), strict=True
        )
    ]
    models = [
        _with_start(dataset, *pair) for pair in zip(folds, _weighed(dataset, models), strict=True)
    ]
    verified = models[len(dataset.folds)]
    weights = {
        "conceptual_weight": verified.weights,
        "transfer_weight": verified.transfer_weights,
        "backup_conceptual_weight": verified.backup_weights,
    }
    members = {name: [by_lead.get(lead) for lead in leads] for name, by_lead in weights.items()}
    tables = {
        "parameters": parameter_table(verified.conceptual),
        "members": pd.DataFrame({"lead_hours": [at / HOUR for at in leads]} | members, dtype=float),
    }
    return EnsembleFit(dataset, models, hybrid.tables | tables, hybrid=hybrid)


def _fit_physics(dataset: Dataset, fold: Fold) -> tuple[ConceptualModel, TransferFunction | None]:
    water = fit_fold(dataset, fold)
    return water, fit_transfer(dataset, fold, water)


def _weighed(dataset: Dataset, models: list[Ensemble]) -> list[Ensemble]:
    """The models with weights from the other folds that lie in their training periods."""
    folds, leads = dataset.training_folds, dataset.leads
    for number, fold in enumerate(folds):
        days = np.count_nonzero(fold.train & dataset.can_issue) * (dataset.clock.step / DAY)
        models[number] = replace(models[number], weights={at: _prior(at, days) for at in leads})
    scored = [pair for pair in zip(folds, models, strict=True) if pair[0].validation.any()]

    def learn(
        priors: Sequence[dict[pd.Timedelta, float]], trials: list[_Sample], pair: _Pair
    ) -> list[dict[pd.Timedelta, float]]:
        errors = {at: [_errors(dataset, sample, at, pair) for sample in trials] for at in priors[0]}
        return [
            {at: blend_weight(errors[at], fold.train, prior[at], dataset.clock) for at in prior}
            for fold, prior in zip(folds, priors, strict=True)
        ]

    def of_water(trial: _Sample, lead: pd.Timedelta) -> tuple[np.ndarray, np.ndarray]:
        return trial.model.held(trial.inputs, trial.members, lead), trial.members.physical[lead]

    def of_routing(trial: _Sample, lead: pd.Timedelta) -> tuple[np.ndarray, np.ndarray]:
        blend = trial.model.blend(trial.inputs, trial.members, lead)
        return blend.value, trial.members.routed[lead]

    usual = [_trial(dataset, fold, model, leads) for fold, model in scored]
    blind_leads = (ZERO, *leads) if dataset.has_backup else ()
    blind = [_trial(dataset, f, m.without_target(), blind_leads) for f, m in scored if blind_leads]
    routed = _OF_FLOWS if dataset.feature_set.target_gauge.kind == "flow" else _OF_LEVELS
    learned = zip(
        models,
        learn([model.weights for model in models], usual, of_water),
        learn([dict.fromkeys(blind_leads, _BACKUP_WEIGHT)] * len(folds), blind, of_water),
        learn(
            [dict.fromkeys(leads if m.transfer else (), routed) for m in models], usual, of_routing
        ),
        strict=True,
    )
    return [
        replace(model, weights=weights, backup_weights=backup, transfer_weights=routing)
        for model, weights, backup, routing in learned
    ]


def _with_start(dataset: Dataset, fold: Fold, model: Ensemble) -> Ensemble:
    """At a new gauge, the neighbours' share goes to the only member that has learned from them."""
    if not dataset.start:
        return model
    share = dataset.start.share(dataset.inputs.last_known[fold.train], dataset.clock.step)
    weights, backup = (
        {lead: round(weight + share * (1 - weight), 3) for lead, weight in by_lead.items()}
        for by_lead in (model.weights, model.backup_weights)
    )
    return replace(model, weights=weights, backup_weights=backup)


def _prior(lead: pd.Timedelta, days: float) -> float:
    along = float(np.clip(np.log(lead / HOUR) / np.log(24), 0, 1))
    return _NEAR + along * (_FAR - _NEAR) + _SHORT / (1 + days / 180)


def _trial(dataset: Dataset, fold: Fold, model: Ensemble, leads: Sequence[pd.Timedelta]) -> _Sample:
    """A fold's eventful rows. High rivers count more, as in the hybrid's own fit."""
    rows, weights = dataset.eventful(
        dataset.rows(fold.validation, dataset.horizon), dataset.horizon, _ROWS
    )
    inputs, scale = dataset.inputs[rows], dataset.feature_set.target_gauge.scale
    heights = np.hypot(1, scale.forward(inputs.last_known)) if scale.root else 1
    return _Sample(rows, weights * heights, model, inputs, model.members(inputs, leads))


def _errors(dataset: Dataset, trial: _Sample, lead: pd.Timedelta, pair: _Pair) -> Trial:
    scale = dataset.feature_set.target_gauge.scale
    observed = dataset.observed(lead)[trial.rows] if lead else trial.inputs.last_known
    first, second = map(scale.forward, pair(trial, lead))
    return Trial(trial.rows, trial.weights, scale.forward(observed) - first, second - first)


def _kept(dataset: Dataset, fold: Fold) -> dict[pd.Timedelta, float]:
    readings = np.where(fold.train, dataset.inputs.last_known, np.nan)
    scale = dataset.feature_set.target_gauge.scale
    return {lead: kept_share(readings, dataset.observed(lead), scale) for lead in dataset.leads}
