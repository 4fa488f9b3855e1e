"""A whole run of the hybrid or the plain forest on one river, step by step."""

import pandas as pd
from threadpoolctl import threadpool_limits

from riverlens.radar.reading import read_study
from riverlens.records import Records
from riverlens.records.objects import Data, given_copies
from riverlens.study import Study
from riverlens.tasks import LocalTasks, TaskMap
from riverlens.workflow.choice.searching import check_tuning, tune_forests
from riverlens.workflow.choice.selecting import select_features
from riverlens.workflow.concluding import conclude
from riverlens.workflow.describing import vet_records
from riverlens.workflow.explaining import explanation_tables
from riverlens.workflow.fitting import default_recipes, fit_models, with_model_resolved
from riverlens.workflow.problem import Problem, pose_problem
from riverlens.workflow.result import Run


def run(study: Study, *, data: Data | None = None, tasks: TaskMap | None = None) -> Run:
    """Fit, verify and explain a study. `data` maps series to pandas objects, in place of files."""
    study = with_model_resolved(study)
    given = given_copies(study, data)
    return run_on_records(study, read_study(study, data=data), given, tasks or LocalTasks())


def run_on_records(
    study: Study, records: Records, given: dict[str, pd.Series], tasks: TaskMap
) -> Run:
    """All that follows reading. Only a radar's maps open files, so a worker can do a catchment."""
    # As inside tasks: the number of BLAS threads would change the last digits of the results.
    with threadpool_limits(1, "blas"):
        return _run_steps(pose_problem(study, records), given, tasks)


def _run_steps(problem: Problem, given: dict[str, pd.Series], tasks: TaskMap) -> Run:
    vet_records(problem)
    recipes = default_recipes(problem)
    check_tuning(problem, recipes)  # a wrong grid must not wait for selection to end
    recipes, selection = select_features(problem, recipes, tasks)
    recipes, tuning = tune_forests(problem, recipes, tasks)
    fitted = fit_models(problem, recipes, tasks)
    return conclude(fitted, selection | tuning | explanation_tables(fitted, tasks), given, tasks)
