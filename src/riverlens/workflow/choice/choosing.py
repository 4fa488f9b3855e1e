"""What selection and tuning share: the rows that may inform a choice, and its test afterwards."""

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.models import Recipe
from riverlens.scores import SCORES, flood_block, rmse_ratio, rmse_ratio_interval
from riverlens.tasks import TaskMap
from riverlens.tuning.exercises import Division, RecipeSubject
from riverlens.workflow.fitting import Recipes, run_trial
from riverlens.workflow.problem import Problem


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


def with_leads(tables: dict[pd.Timedelta, pd.DataFrame]) -> pd.DataFrame:
    """One table from one for each lead."""
    by_hours = {lead / HOUR: table for lead, table in tables.items()}
    whole = pd.concat(by_hours, names=["lead_hours"])
    return whole.reset_index(level=0).reset_index(drop=True)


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
