"""Choose each lead's features on the folds, as `[selection]` asks."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.errors import blaming
from riverlens.scores import rmse
from riverlens.tables import Tables
from riverlens.tasks import TaskMap
from riverlens.tuning.elimination import Elimination, eliminate, set_sizes
from riverlens.tuning.exercises import RecipeSubject
from riverlens.workflow.choice.choosing import contrast_on_test, folds_grow, subject_at, with_leads
from riverlens.workflow.fitting import Recipes
from riverlens.workflow.problem import Problem


def select_features(problem: Problem, recipes: Recipes, tasks: TaskMap) -> tuple[Recipes, Tables]:
    if not (settings := problem.study.selection):
        return recipes, {}
    with blaming(f"{problem.study.source}: [selection]"):
        set_sizes(len(recipes[problem.leads[0]].columns), settings)
    settings = settings.model_copy(update={"cautious": settings.cautious and folds_grow(problem)})
    subjects = {lead: subject_at(problem, lead, recipe) for lead, recipe in recipes.items()}
    found = dict(zip(subjects, eliminate(list(subjects.values()), settings, tasks), strict=True))
    selected = {lead: replace(recipes[lead], columns=found[lead].columns) for lead in found}
    curves = {
        lead: each.curve.assign(
            passed_over=each.passed_over, persistence=_persistence_error(subjects[lead])
        )
        for lead, each in found.items()
    }
    tables = {
        "selection_curve": with_leads(curves),
        "selection_features": with_leads({lead: _features(problem, found[lead]) for lead in found}),
    }
    if problem.holdout.judge.any():
        models = {"selected": selected, "all": recipes}
        tables["selection_test"] = contrast_on_test(problem, models, tasks)
    return selected, tables


def _persistence_error(subject: RecipeSubject) -> float:
    last_known = subject.inputs.last_known
    judged = [(subject.observed[rows], last_known[rows]) for _, rows in subject.folds]
    return float(np.mean([rmse(observed, known, known) for observed, known in judged]))


def _features(problem: Problem, elimination: Elimination) -> pd.DataFrame:
    """Every candidate, from the last to be dropped to the first."""
    described = problem.feature_set.describe().iloc[elimination.order]
    rank = np.arange(1, len(described) + 1)
    return described[["feature", "label", "series"]].assign(
        rank=rank, importance=elimination.importance, selected=rank <= elimination.size
    )
