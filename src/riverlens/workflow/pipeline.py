"""A whole run on one river, step by step."""

from collections.abc import Callable

import pandas as pd
from threadpoolctl import threadpool_limits

from riverlens.radar.reading import read_study
from riverlens.records import Records
from riverlens.records.objects import Data, given_series
from riverlens.study import Study
from riverlens.tasks import LocalTasks, TaskMap
from riverlens.workflow.choice.searching import check_tuning, tune_forests
from riverlens.workflow.choice.selecting import select_features
from riverlens.workflow.correlating import lag_tables
from riverlens.workflow.describing import record_tables, warn_of_early_ends
from riverlens.workflow.duty.readiness import duty_tables
from riverlens.workflow.explaining import explanation_tables
from riverlens.workflow.fitting import Fitted, default_recipes, fit_models, with_model_resolved
from riverlens.workflow.folder.contents import Tables
from riverlens.workflow.problem import Problem, pose_problem
from riverlens.workflow.rain_maps import rain_map_tables
from riverlens.workflow.result import Run
from riverlens.workflow.verifying import verification_tables

TABLE_MAKERS: tuple[Callable[[Fitted, TaskMap], Tables], ...] = (
    verification_tables,
    explanation_tables,
    duty_tables,
    lag_tables,
    record_tables,
)


def run(study: Study, *, data: Data | None = None, tasks: TaskMap | None = None) -> Run:
    """Fit, verify and explain a study. `data` maps series to pandas objects, in place of files."""
    study = with_model_resolved(study)
    # Copies, so that what is saved later is what was learned from.
    given = {name: series.copy() for name, series in given_series(study, data).items()}
    return run_on_records(study, read_study(study, data=data), given, tasks or LocalTasks())


def run_on_records(
    study: Study, records: Records, given: dict[str, pd.Series], tasks: TaskMap
) -> Run:
    """All that follows reading. It opens no file, so another machine can do it."""
    # As inside tasks: the number of BLAS threads would change the last digits of the results.
    with threadpool_limits(1, "blas"):
        return _run_steps(pose_problem(study, records), given, tasks)


def _run_steps(problem: Problem, given: dict[str, pd.Series], tasks: TaskMap) -> Run:
    warn_of_early_ends(problem)
    recipes = default_recipes(problem)
    check_tuning(problem, recipes)  # a wrong grid must not wait for selection to end
    recipes, selection = select_features(problem, recipes, tasks)
    recipes, tuning = tune_forests(problem, recipes, tasks)
    fitted = fit_models(problem, recipes, tasks)
    tables = selection | tuning
    for make in TABLE_MAKERS:
        tables |= make(fitted, tasks)
    return as_run(fitted, tables | rain_map_tables(fitted, tables), given)


def as_run(fitted: Fitted, tables: Tables, given: dict[str, pd.Series]) -> Run:
    problem = fitted.problem
    forecasters = {"verified": fitted.verified} | ({"refitted": fitted.duty} if fitted.duty else {})
    return Run(
        study=problem.study,
        clock=problem.clock,
        feature_set=problem.feature_set,
        record_end=problem.target.index[-1],
        forecasters=forecasters,
        tables=tables,
        given=given,
    )
