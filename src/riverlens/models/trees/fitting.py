"""Select, tune and fit the trees of every lead and fold, and explain them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from riverlens.clock import ZERO
from riverlens.common.tables import Tables, joined_tables
from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.forest import ForestSettings
from riverlens.models.base import ByLead, Fit
from riverlens.models.trees.config import TreeConfig, TreeConfigs, default_configs, fit_lead
from riverlens.models.trees.explaining.effects import effect_tables
from riverlens.models.trees.explaining.importance import (
    importance_tables,
    measure_importance,
    stability_tables,
)
from riverlens.models.trees.explaining.local import local_tables
from riverlens.models.trees.explaining.sample import ExplainSample
from riverlens.models.trees.model import LeadModel, TreeModel
from riverlens.models.trees.search import check_tuning, select_features, tune_forests
from riverlens.numerics.sampling import evenly
from riverlens.splits import Fold

# A backup's error is mostly what the other gauges cannot know, which no more trees or rows mend.
_BACKUP_FOREST = ForestSettings(n_estimators=10, max_features=0.2, min_samples_leaf=10)
_BACKUP_ROWS = 3000


@dataclass(frozen=True)
class TreeFit(Fit):
    """The trees of every fold, with each lead's config."""

    models: Sequence[TreeModel]
    configs: TreeConfigs = field(kw_only=True)

    def explain(self, forecasts: ByLead, tasks: TaskMap) -> Tables:
        dataset = self.dataset
        models = self.models[: len(self.dataset.folds) + 1]
        jobs = [
            (lead, config, [model.by_lead[lead] for model in models])
            for lead, config in self.configs.items()
        ]
        tables = joined_tables(tasks(_explain_lead, dataset, jobs, "Explaining"))
        return {name: dataset.clock.label_table(table) for name, table in tables.items()}


def fit_trees(dataset: Dataset, kind: str, tasks: TaskMap) -> TreeFit:
    """Select features, tune, and fit each lead and the backup on every fold."""
    configs = default_configs(dataset, kind)
    check_tuning(dataset, configs)  # a wrong grid must not wait for selection to end
    configs, selection = select_features(dataset, configs, tasks)
    configs, tuning = tune_forests(dataset, configs, tasks)
    return replace(fit_configs(dataset, kind, configs, tasks), tables=selection | tuning)


def fit_configs(
    dataset: Dataset,
    kind: str,
    configs: TreeConfigs,
    tasks: TaskMap,
    holder: type[TreeModel] = TreeModel,
) -> TreeFit:
    """Fit each lead and the backup on every fold. A `holder` takes the models of one fold."""
    folds = dataset.training_folds
    jobs = [(lead, config, fold) for lead, config in configs.items() for fold in folds]
    fitted = tasks(fit_lead, dataset, jobs, "Fitting models")
    spares = [(configs[dataset.horizon], fold) for fold in folds]
    blind = tasks(_fit_blind, dataset, spares, "Fitting backups") if dataset.has_backup else []
    models = [
        holder(
            kind,
            dict(zip(configs, fitted[number :: len(folds)], strict=True)),
            blind[number] if blind else {},
        )
        for number in range(len(folds))
    ]
    return TreeFit(dataset, models, configs=configs)


def _fit_blind(dataset: Dataset, job: tuple[TreeConfig, Fold]) -> dict[pd.Timedelta, LeadModel]:
    """Small models of the target at each lead and now, from the other gauges alone."""
    config, fold = job
    feature_set = dataset.feature_set
    config = TreeConfig(
        type=config.type.replace("ensemble", "hybrid"),
        forest=_BACKUP_FOREST,
        feature_set=replace(feature_set, simulates=True),
        columns=feature_set.columns_without_target(),
        seed=config.seed,
    )
    observed = {lead: dataset.observed(lead) for lead in dataset.leads}
    observed[ZERO] = dataset.target.to_numpy()
    if np.isnan(observed[ZERO][fold.train]).all():
        observed[ZERO] = dataset.inputs.last_known
    models = {}
    for lead, values in observed.items():
        rows = evenly(np.flatnonzero(fold.train & ~np.isnan(values)), _BACKUP_ROWS)
        models[lead] = config.fit(dataset.inputs[rows], values[rows])
    return models


def _explain_lead(
    dataset: Dataset, job: tuple[pd.Timedelta, TreeConfig, list[LeadModel]]
) -> Tables:
    """One lead's tables, without those that have no rows."""
    sample = ExplainSample(dataset, *job)
    importance = measure_importance(sample)
    tables = importance_tables(sample, importance) | effect_tables(sample, importance.sizes["shap"])
    tables |= local_tables(sample) | stability_tables(sample, importance.sizes)
    return {name: sample.with_lead(table) for name, table in tables.items() if len(table)}
