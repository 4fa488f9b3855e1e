"""Fit the fold models, the verified model and the duty model, with their bands."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from riverlens.clock import ZERO
from riverlens.errors import blaming
from riverlens.forest import ForestSettings
from riverlens.models import DEFAULT_FORESTS, Backup, Experience, Forecaster, Recipe, StandIn
from riverlens.records.timeline import runs
from riverlens.splits import Fold
from riverlens.study import Study
from riverlens.study.model import ModelSettings
from riverlens.tasks import TaskMap
from riverlens.workflow.duty.calibrating import (
    fit_backup,
    fit_bands,
    fit_responses,
    learn_stretches,
    signs_at,
)
from riverlens.workflow.duty.relying import with_reliance
from riverlens.workflow.duty.replaying import Replay, Shift, Trial, replay
from riverlens.workflow.problem import Problem

Recipes = dict[pd.Timedelta, Recipe]
Banded = TypeVar("Banded", Forecaster, Backup)


@dataclass(frozen=True)
class Fitted:
    """For each lead: its recipe, a trial for each fold, and the verified model's on the test.

    `shifts` has the same by fold, with the test's last, and `replay` all their forecasts.
    An LSTM has no recipes, and its outage drills take no more than `drilled_rows`.
    """

    problem: Problem
    recipes: Recipes
    validation: dict[pd.Timedelta, list[Trial]]
    test: dict[pd.Timedelta, Trial]
    verified: Forecaster
    duty: Forecaster | None
    shifts: list[Shift]
    replay: Replay
    drilled_rows: int | None = None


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
    stand_ins: Sequence[StandIn | None] = [None] * len(folds)
    if problem.has_backup:
        spares = [(recipes[problem.horizon], fold) for fold in folds]
        stand_ins = tasks(_fit_stand_in, problem, spares, "Fitting backups")
    shifts = [
        Shift(fold.judge, {lead: each[number] for lead, each in trials.items()}, stand_ins[number])
        for number, fold in enumerate(folds)
    ]
    return calibrate(problem, recipes, shifts, tasks)


def calibrate(
    problem: Problem,
    recipes: Recipes,
    shifts: list[Shift],
    tasks: TaskMap,
    drilled_rows: int | None = None,
) -> Fitted:
    """`shifts` are those of the folds, of the test and, if there is one, of the refitted model."""
    tested, everything = len(problem.folds), np.ones(len(problem.inputs), bool)
    refits = len(shifts) > tested + 1
    shifts = with_reliance(problem, shifts, drilled_rows)
    past = replay(problem, shifts)
    verified = _forecaster(problem, shifts[:tested], past, shifts[tested], problem.holdout.train)
    stretches = learn_stretches(problem, shifts[:tested], past, verified.bands, tasks, drilled_rows)
    duty = _forecaster(problem, shifts[:-1], past, shifts[-1], everything) if refits else None
    return Fitted(
        problem=problem,
        recipes=recipes,
        validation={lead: [one.trials[lead] for one in shifts[:tested]] for lead in problem.leads},
        test=shifts[tested].trials,
        verified=_stretched(verified, stretches),
        duty=_stretched(duty, stretches) if duty else None,
        shifts=shifts[: tested + 1],
        replay=past,
        drilled_rows=drilled_rows,
    )


def run_trial(problem: Problem, job: tuple[pd.Timedelta, Recipe, Fold]) -> Trial:
    lead, recipe, fold = job
    learned, judged = problem.rows(fold.train, lead), problem.rows(fold.judge, lead)
    model = recipe.fit(problem.inputs, problem.observed(lead)[learned], learned)
    forecast = model.predict(problem.inputs[judged]) if len(judged) else np.empty(0)
    return Trial(model, judged, forecast)


def _fit_stand_in(problem: Problem, job: tuple[Recipe, Fold]) -> StandIn:
    recipe, fold = job
    observed = {lead: problem.observed(lead) for lead in problem.leads}
    observed[ZERO] = problem.target.to_numpy()
    if np.isnan(observed[ZERO][fold.train]).all():
        observed[ZERO] = problem.inputs.last_known
    return StandIn.fit(recipe, problem.inputs, observed, fold.train, problem.clock)


def _forecaster(
    problem: Problem, earlier: list[Shift], past: Replay, own: Shift, learns: np.ndarray
) -> Forecaster:
    """One shift's models, with bands from the errors of the earlier ones."""
    target, highest = problem.target, float(problem.target[learns].max())
    earlier = [shift for shift in earlier if shift.judge.any()]
    judged = np.any([shift.judge for shift in earlier], axis=0) & problem.can_issue
    bands, peak_bands = fit_bands(problem, past, judged, highest)
    signs = signs_at(problem, problem.horizon)
    return Forecaster(
        models={lead: trial.model for lead, trial in own.trials.items()},
        bands=bands,
        highest=highest,
        learned=tuple(
            (target.index[a], target.index[b - 1]) for a, b in zip(*runs(learns), strict=True)
        ),
        floods_only=problem.event_rule if problem.study.events.train == "events" else None,
        flood_level=problem.event_rule.threshold,
        peak_bands=peak_bands,
        backup=fit_backup(problem, earlier, own.stand_in, highest) if own.stand_in else None,
        experience=Experience.gather(
            signs, problem.inputs, target, problem.highest_ahead, problem.events, learns
        ),
        responses=fit_responses(problem, past, judged, highest),
    )


def _stretched(forecaster: Forecaster, stretches: dict[pd.Timedelta, np.ndarray]) -> Forecaster:
    def each(part: Banded) -> Banded:
        bands = {lead: replace(b, stretches=stretches[lead]) for lead, b in part.bands.items()}
        peak_bands = replace(part.peak_bands, stretches=stretches[max(stretches)])
        return replace(part, bands=bands, peak_bands=peak_bands)

    return replace(each(forecaster), backup=each(forecaster.backup) if forecaster.backup else None)
