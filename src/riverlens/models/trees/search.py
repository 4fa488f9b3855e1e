"""Choose each lead's features and settings on the folds, as `[selection]` and `[tuning]` ask."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from riverlens.clock import duration_words
from riverlens.dataset import Problem
from riverlens.errors import blaming
from riverlens.forest import ForestSettings
from riverlens.models.trees.config import DEFAULT_FORESTS, Recipe
from riverlens.postprocess.calibration import Recipes, run_trial
from riverlens.scores import SCORES, flood_block, rmse, rmse_ratio, rmse_ratio_interval
from riverlens.study.tuning import TuningSettings
from riverlens.tables import Tables, with_leads
from riverlens.tasks import TaskMap
from riverlens.tuning.elimination import Elimination, eliminate, set_sizes
from riverlens.tuning.exercises import Division, RecipeSubject
from riverlens.tuning.search import Search, plan_search
from riverlens.tuning.sharing import score_candidates

log = logging.getLogger(__name__)

# What scikit-learn's defaults once gave, and what the Tomebamba study measured its gains from.
BASELINE = ForestSettings(n_estimators=10)


def subject_at(problem: Problem, lead: pd.Timedelta, recipe: Recipe) -> RecipeSubject:
    """The training rows and the folds. The test period's observations are blanked out."""
    folds = [
        Division(problem.rows(fold.train, lead), problem.rows(fold.judge, lead))
        for fold in problem.folds
    ]
    observed = np.where(problem.holdout.judge, np.nan, problem.observed(lead))
    training = problem.rows(problem.holdout.train, lead)
    return RecipeSubject(recipe, problem.inputs, observed, training, folds)


def folds_grow(problem: Problem) -> bool:
    """Whether the last fold learns from the most rows, and so is most like the final model.

    The earlier ones learn from little, and on a short record favour models that are too simple.
    """
    return problem.study.split.scheme == "prequential" and len(problem.folds) > 1


def contrast_on_test(problem: Problem, models: dict[str, Recipes], tasks: TaskMap) -> pd.DataFrame:
    """Test scores of some models and of persistence, for reporting only.

    `rmse_ratio` is the first model's RMSE over that of the row, with its 95 % interval.
    """
    jobs = [(lead, recipes[lead]) for lead in problem.leads for recipes in models.values()]
    forecasts = iter(tasks(_test_forecast, problem, jobs, "Comparing on the test period"))
    return with_leads(
        {
            lead: _contrast(problem, lead, {name: next(forecasts) for name in models})
            for lead in problem.leads
        }
    )


def _test_forecast(problem: Problem, job: tuple[pd.Timedelta, Recipe]) -> np.ndarray:
    return run_trial(problem, (*job, problem.holdout)).forecast


def _contrast(
    problem: Problem, lead: pd.Timedelta, forecasts: dict[str, np.ndarray]
) -> pd.DataFrame:
    rows = problem.rows(problem.holdout.judge, lead)
    persistence = problem.inputs.last_known[rows]
    # All models are judged on the rows that persistence has.
    observed = np.where(np.isnan(persistence), np.nan, problem.observed(lead)[rows])
    ours = next(iter(forecasts.values()))
    block = flood_block(problem.clock.step, len(rows))
    table = []
    for model, theirs in (forecasts | {"persistence": persistence}).items():
        scores = {name: SCORES[name].compute(observed, theirs) for name in ("rmse", "nse", "bias")}
        low, high = rmse_ratio_interval(
            observed, ours, theirs, block=block, seed=problem.study.seed
        )
        ratios = {"rmse_ratio": rmse_ratio(observed, ours, theirs)}
        ratios |= {"rmse_ratio_low": low, "rmse_ratio_high": high}
        table.append({"model": model} | scores | ratios)
    return pd.DataFrame(table)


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
