"""Tune each lead's forest on the folds, as `[tuning]` asks."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import duration_words
from riverlens.errors import blaming
from riverlens.forest import ForestSettings
from riverlens.models import DEFAULT_FORESTS, Recipe
from riverlens.scores import SCORES
from riverlens.study.tuning import TuningSettings
from riverlens.tables import Tables
from riverlens.tasks import TaskMap
from riverlens.tuning.search import Search, plan_search
from riverlens.tuning.sharing import score_candidates
from riverlens.workflow.choice.choosing import contrast_on_test, folds_grow, subject_at, with_leads
from riverlens.workflow.fitting import Recipes
from riverlens.workflow.problem import Problem

log = logging.getLogger(__name__)

# What scikit-learn's defaults once gave, and what the Tomebamba study measured its gains from.
BASELINE = ForestSettings(n_estimators=10)


def check_tuning(problem: Problem, recipes: Recipes) -> None:
    """Refuse a search that cannot run. This fits nothing."""
    if settings := problem.study.tuning:
        _plan(problem, settings, recipes[problem.leads[0]])


def tune_forests(problem: Problem, recipes: Recipes, tasks: TaskMap) -> tuple[Recipes, Tables]:
    if not (settings := problem.study.tuning):
        return recipes, {}
    cautious = settings.is_cautious and folds_grow(problem)
    tuned: Recipes = {}
    parts: dict[str, dict[pd.Timedelta, pd.DataFrame]] = {}
    for number, (lead, recipe) in enumerate(recipes.items(), 1):
        search = _plan(problem, settings, recipe)
        label = f"Tuning at {duration_words(lead)} (lead {number} of {len(recipes)})"
        subject = subject_at(problem, lead, recipe)
        scored = score_candidates(subject, search.candidates, settings.objective, tasks, label)
        forest, tables = search.conclude(scored, cautious=cautious)
        if tables["grid"].score.isna().all():
            log.warning(
                "At %s the forest stays untuned: %s has no value, because %s.",
                duration_words(lead),
                settings.objective,
                SCORES[settings.objective].undefined_when,
            )
        tuned[lead] = replace(recipe, forest=forest)
        for name, table in tables.items():
            parts.setdefault(name, {})[lead] = table
    tables = {f"tuning_{name}": with_leads(each) for name, each in parts.items()}
    if problem.holdout.judge.any():
        models = {"tuned": tuned} | _references(problem, recipes)
        tables["tuning_test"] = contrast_on_test(problem, models, tasks)
    return tuned, tables


def _plan(problem: Problem, settings: TuningSettings, recipe: Recipe) -> Search:
    with blaming(f"{problem.study.source}: [tuning]"):
        n_rows = int(np.count_nonzero(problem.holdout.train & problem.eligible))
        return plan_search(settings, recipe.forest, n_rows, len(recipe.columns), recipe.seed)


def _references(problem: Problem, recipes: Recipes) -> dict[str, Recipes]:
    """All have the tuned model's features. The study's own settings count if it has any."""
    default = ForestSettings(**DEFAULT_FORESTS[problem.study.model.type])
    has_own = any(recipe.forest != default for recipe in recipes.values())
    return ({"untuned": recipes} if has_own else {}) | {
        "default": {lead: replace(r, forest=default) for lead, r in recipes.items()},
        "baseline": {
            lead: replace(r, type="forest", forest=BASELINE) for lead, r in recipes.items()
        },
    }
