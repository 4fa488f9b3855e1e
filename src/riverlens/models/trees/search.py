"""Choose each lead's features and settings on the folds, as `[selection]` and `[tuning]` ask."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverlens.clock import duration_words
from riverlens.common.tables import Tables, with_leads
from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.errors import blaming
from riverlens.features import Inputs
from riverlens.forest import ForestSettings
from riverlens.models.trees.config import DEFAULT_FORESTS, TreeConfig, TreeConfigs, holdout_forecast
from riverlens.scores import SCORES, flood_block, rmse, rmse_ratio, rmse_ratio_interval
from riverlens.study.tuning import TuningSettings
from riverlens.tuning.cv_tasks import CVTask, Searchable, Split
from riverlens.tuning.elimination import Elimination, eliminate, set_sizes
from riverlens.tuning.search import Search, plan_search
from riverlens.tuning.sharing import score_candidates

log = logging.getLogger(__name__)

# What scikit-learn's defaults once gave, and what Contreras et al. (2021) measured gains from.
BASELINE = ForestSettings(n_estimators=10)


@dataclass(frozen=True)
class LeadSearch(Searchable):
    """A study's model at one lead."""

    config: TreeConfig
    inputs: Inputs
    observed: np.ndarray

    def cv_task(self, columns: Sequence[int], split: Split) -> CVTask:
        learned, scored = split
        config = replace(self.config, columns=tuple(columns))
        plan = config.plan(self.inputs[learned], self.observed[learned])
        inputs = self.inputs[scored]
        anchor, ridge, standard = plan.linear.parts(inputs)
        return CVTask(
            X=plan.X,
            y=plan.y,
            weights=plan.weights,
            scored_X=standard,
            observed=self.observed[scored],
            persistence=inputs.last_known,
            rest=(plan.linear, anchor, ridge),
        )


def subject_at(dataset: Dataset, lead: pd.Timedelta, config: TreeConfig) -> LeadSearch:
    """What a search at one lead works on. The test period's observations are blanked out."""
    folds = [
        Split(dataset.rows(fold.train, lead), dataset.rows(fold.validation, lead))
        for fold in dataset.folds
    ]
    observed = np.where(dataset.holdout.validation, np.nan, dataset.observed(lead))
    training = dataset.rows(dataset.holdout.train, lead)
    return LeadSearch(
        config.columns,
        config.forest,
        config.seed,
        training,
        folds,
        config,
        dataset.inputs,
        observed,
    )


def folds_grow(dataset: Dataset) -> bool:
    """Whether the last fold learns from the most rows, and so is most like the final model.

    The earlier ones learn from little, and on a short record favour models that are too simple.
    """
    return dataset.study.split.scheme == "prequential" and len(dataset.folds) > 1


def contrast_on_test(
    dataset: Dataset, models: dict[str, TreeConfigs], tasks: TaskMap
) -> pd.DataFrame:
    """Test scores of some models and of persistence, for reporting only.

    `rmse_ratio` is the first model's RMSE over that of the row, with its 95 % interval.
    """
    jobs = [(lead, configs[lead]) for lead in dataset.leads for configs in models.values()]
    forecasts = iter(tasks(holdout_forecast, dataset, jobs, "Comparing on the test period"))
    return with_leads(
        {
            lead: _contrast(dataset, lead, {name: next(forecasts) for name in models})
            for lead in dataset.leads
        }
    )


def _contrast(
    dataset: Dataset, lead: pd.Timedelta, forecasts: dict[str, np.ndarray]
) -> pd.DataFrame:
    rows = dataset.rows(dataset.holdout.validation, lead)
    persistence = dataset.inputs.last_known[rows]
    # All models are scored on the rows that persistence has.
    observed = np.where(np.isnan(persistence), np.nan, dataset.observed(lead)[rows])
    ours = next(iter(forecasts.values()))
    block = flood_block(dataset.clock.step, len(rows))
    table = []
    for model, theirs in (forecasts | {"persistence": persistence}).items():
        scores = {name: SCORES[name].compute(observed, theirs) for name in ("rmse", "nse", "bias")}
        low, high = rmse_ratio_interval(
            observed, ours, theirs, block=block, seed=dataset.study.seed
        )
        ratios = {"rmse_ratio": rmse_ratio(observed, ours, theirs)}
        ratios |= {"rmse_ratio_low": low, "rmse_ratio_high": high}
        table.append({"model": model} | scores | ratios)
    return pd.DataFrame(table)


def select_features(
    dataset: Dataset, configs: TreeConfigs, tasks: TaskMap
) -> tuple[TreeConfigs, Tables]:
    """Each lead's config with the features that elimination keeps, and the tables of that."""
    if not (settings := dataset.study.selection):
        return configs, {}
    with blaming(f"{dataset.study.source}: [selection]"):
        set_sizes(len(configs[dataset.leads[0]].columns), settings)
    settings = settings.model_copy(update={"cautious": settings.cautious and folds_grow(dataset)})
    subjects = {lead: subject_at(dataset, lead, config) for lead, config in configs.items()}
    found = dict(zip(subjects, eliminate(list(subjects.values()), settings, tasks), strict=True))
    selected = {lead: replace(configs[lead], columns=found[lead].columns) for lead in found}
    curves = {
        lead: each.curve.assign(
            passed_over=each.passed_over, persistence=_persistence_error(subjects[lead])
        )
        for lead, each in found.items()
    }
    tables = {
        "selection_curve": with_leads(curves),
        "selection_features": with_leads({lead: _features(dataset, found[lead]) for lead in found}),
    }
    if dataset.holdout.validation.any():
        models = {"selected": selected, "all": configs}
        tables["selection_test"] = contrast_on_test(dataset, models, tasks)
    return selected, tables


def _persistence_error(subject: LeadSearch) -> float:
    last_known = subject.inputs.last_known
    scored = [(subject.observed[rows], last_known[rows]) for _, rows in subject.folds]
    return float(np.mean([rmse(observed, known, known) for observed, known in scored]))


def _features(dataset: Dataset, elimination: Elimination) -> pd.DataFrame:
    """Every candidate, from the last to be dropped to the first."""
    described = dataset.feature_set.describe().iloc[elimination.order]
    rank = np.arange(1, len(described) + 1)
    return described[["feature", "label", "series"]].assign(
        rank=rank, importance=elimination.importance, selected=rank <= elimination.size
    )


def check_tuning(dataset: Dataset, configs: TreeConfigs) -> None:
    """Refuse a search that cannot run. This fits nothing."""
    if settings := dataset.study.tuning:
        _plan(dataset, settings, configs[dataset.leads[0]])


def tune_forests(
    dataset: Dataset, configs: TreeConfigs, tasks: TaskMap
) -> tuple[TreeConfigs, Tables]:
    """Each lead's config with the forest that the search chooses, and the tables of that."""
    if not (settings := dataset.study.tuning):
        return configs, {}
    cautious = settings.is_cautious and folds_grow(dataset)
    tuned: TreeConfigs = {}
    parts: dict[str, dict[pd.Timedelta, pd.DataFrame]] = {}
    for number, (lead, config) in enumerate(configs.items(), 1):
        search = _plan(dataset, settings, config)
        label = f"Tuning at {duration_words(lead)} (lead {number} of {len(configs)})"
        subject = subject_at(dataset, lead, config)
        scored = score_candidates(subject, search.candidates, settings.objective, tasks, label)
        forest, tables = search.conclude(scored, cautious=cautious)
        if tables["grid"].score.isna().all():
            log.warning(
                "At %s the forest stays untuned: %s has no value, because %s.",
                duration_words(lead),
                settings.objective,
                SCORES[settings.objective].undefined_when,
            )
        tuned[lead] = replace(config, forest=forest)
        for name, table in tables.items():
            parts.setdefault(name, {})[lead] = table
    tables = {f"tuning_{name}": with_leads(each) for name, each in parts.items()}
    if dataset.holdout.validation.any():
        models = {"tuned": tuned} | _references(dataset, configs)
        tables["tuning_test"] = contrast_on_test(dataset, models, tasks)
    return tuned, tables


def _plan(dataset: Dataset, settings: TuningSettings, config: TreeConfig) -> Search:
    with blaming(f"{dataset.study.source}: [tuning]"):
        n_rows = int(np.count_nonzero(dataset.holdout.train & dataset.eligible))
        return plan_search(settings, config.forest, n_rows, len(config.columns), config.seed)


def _references(dataset: Dataset, configs: TreeConfigs) -> dict[str, TreeConfigs]:
    """The models to compare a tuned one with, on its features. "untuned" has the study's keys."""
    default = ForestSettings(**DEFAULT_FORESTS[configs[dataset.horizon].type])
    is_customised = any(config.forest != default for config in configs.values())
    return ({"untuned": configs} if is_customised else {}) | {
        "default": {lead: replace(config, forest=default) for lead, config in configs.items()},
        "baseline": {
            lead: replace(config, type="forest", forest=BASELINE)
            for lead, config in configs.items()
        },
    }
