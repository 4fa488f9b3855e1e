"""Fit the fold models, the verified model and the duty model, with their bands."""

from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverlens.errors import blaming
from riverlens.forest import ForestSettings
from riverlens.models import DEFAULT_FORESTS, Bands, Forecaster, Model, Recipe
from riverlens.splits import Fold
from riverlens.study import Study
from riverlens.study.model import ModelSettings
from riverlens.tasks import TaskMap
from riverlens.workflow.problem import Problem

Recipes = dict[pd.Timedelta, Recipe]


class Trial(NamedTuple):
    """A model, and its forecasts for rows that it did not learn from."""

    model: Model
    rows: np.ndarray
    forecast: np.ndarray


@dataclass(frozen=True)
class Fitted:
    """For each lead: its recipe, a trial for each fold, and the verified model's on the test."""

    problem: Problem
    recipes: Recipes
    validation: dict[pd.Timedelta, list[Trial]]
    test: dict[pd.Timedelta, Trial]
    verified: Forecaster
    duty: Forecaster | None


def forest_settings(study: Study) -> ForestSettings:
    with blaming(f"{study.source}: [model]"):
        return ForestSettings(**DEFAULT_FORESTS[study.model.type] | study.model.forest_keywords())


def with_model_resolved(study: Study) -> Study:
    """The study with every forest setting spelt out."""
    settings = asdict(forest_settings(study))
    keys = [key for key in ModelSettings.model_fields if key in settings]
    spelt = {key: "none" if settings[key] is None else settings[key] for key in keys}
    return study.model_copy(update={"model": study.model.model_copy(update=spelt)})


def default_recipes(problem: Problem) -> Recipes:
    """The study's own settings and all features, at every lead."""
    study, feature_set = problem.study, problem.feature_set
    columns = tuple(range(len(feature_set.features)))
    recipe = Recipe(study.model.type, forest_settings(study), feature_set, columns, study.seed)
    return dict.fromkeys(problem.leads, recipe)


def fit_models(problem: Problem, recipes: Recipes, tasks: TaskMap) -> Fitted:
    everything = np.ones(len(problem.inputs), bool)
    refits = problem.study.split.refit and not problem.holdout.train.all()
    folds = [*problem.folds, problem.holdout] + [Fold(everything, ~everything)] * refits
    jobs = [(lead, recipes[lead], fold) for lead in problem.leads for fold in folds]
    results = iter(tasks(run_trial, problem, jobs, "Fitting models"))
    trials = {lead: [next(results) for _ in folds] for lead in problem.leads}

    tested = len(problem.folds)
    validation = {lead: each[:tested] for lead, each in trials.items()}
    up_to_test = {lead: each[: tested + 1] for lead, each in trials.items()}
    verified = _forecaster(problem, up_to_test, problem.holdout)
    duty = _forecaster(problem, trials, folds[-1]) if refits else None
    test = {lead: each[tested] for lead, each in trials.items()}
    return Fitted(problem, recipes, validation, test, verified, duty)


def run_trial(problem: Problem, job: tuple[pd.Timedelta, Recipe, Fold]) -> Trial:
    lead, recipe, fold = job
    learned, judged = problem.rows(fold.train, lead), problem.rows(fold.judge, lead)
    model = recipe.fit(problem.inputs[learned], problem.observed(lead)[learned])
    forecast = model.predict(problem.inputs[judged]) if len(judged) else np.empty(0)
    return Trial(model, judged, forecast)


def _forecaster(
    problem: Problem, trials: dict[pd.Timedelta, list[Trial]], fold: Fold
) -> Forecaster:
    """The last trial's model, with bands from the errors of the trials before it."""
    feature_set = problem.feature_set
    bands = {}
    for lead, each in trials.items():
        rows = np.concatenate([trial.rows for trial in each[:-1]])
        forecast = np.concatenate([trial.forecast for trial in each[:-1]])
        inputs = problem.inputs.without_features()[rows]
        scale, anchored = feature_set.target_gauge.scale, not feature_set.simulates
        bands[lead] = Bands.fit(scale, inputs, forecast, problem.observed(lead)[rows], anchored)
    edges = np.flatnonzero(np.diff(fold.train, prepend=False, append=False)).reshape(-1, 2)
    return Forecaster(
        models={lead: each[-1].model for lead, each in trials.items()},
        bands=bands,
        highest=float(problem.target[fold.train].max()),
        learned=tuple((problem.target.index[a], problem.target.index[b - 1]) for a, b in edges),
        floods_only=problem.event_rule if problem.study.events.train == "events" else None,
    )
