"""A whole run on one river, step by step, for any kind of model."""

from collections.abc import Callable

import pandas as pd
from threadpoolctl import threadpool_limits

from riverlens.dataset import Dataset, build_dataset
from riverlens.diagnostics.rain_maps import rain_map_tables
from riverlens.models.trees.explaining import explanation_tables
from riverlens.models.trees.search import check_tuning, select_features, tune_forests
from riverlens.postprocess.calibration import (
    Fitted,
    default_configs,
    fit_models,
    with_model_resolved,
)
from riverlens.radar.reading import read_study
from riverlens.records import Records
from riverlens.records.objects import Data, given_copies
from riverlens.study import Study
from riverlens.tables import Tables
from riverlens.tasks import LocalTasks, TaskMap
from riverlens.verification.duty import duty_tables
from riverlens.verification.hindcast import verification_tables
from riverlens.workflow.describing import lag_tables, record_tables, vet_records
from riverlens.workflow.result import Run

# The tables that every type of model gets.
TABLE_MAKERS: tuple[Callable[[Fitted, TaskMap], Tables], ...] = (
    verification_tables,
    duty_tables,
    lag_tables,
    record_tables,
)


def conclude(fitted: Fitted, own: Tables, given: dict[str, pd.Series], tasks: TaskMap) -> Run:
    """`own` has the tables of this type of model, with `importance` among them."""
    dataset, tables = fitted.dataset, dict(own)
    for make in TABLE_MAKERS:
        tables |= make(fitted, tasks)
    forecasters = {"verified": fitted.verified} | ({"refitted": fitted.duty} if fitted.duty else {})
    return Run(
        study=dataset.study,
        clock=dataset.clock,
        feature_set=dataset.feature_set,
        record_end=dataset.target.index[-1],
        forecasters=forecasters,
        tables=tables | rain_map_tables(fitted, tables),
        given=given,
    )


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
        return _run_steps(build_dataset(study, records), given, tasks)


def _run_steps(dataset: Dataset, given: dict[str, pd.Series], tasks: TaskMap) -> Run:
    vet_records(dataset)
    configs = default_configs(dataset)
    check_tuning(dataset, configs)  # a wrong grid must not wait for selection to end
    configs, selection = select_features(dataset, configs, tasks)
    configs, tuning = tune_forests(dataset, configs, tasks)
    fitted = fit_models(dataset, configs, tasks)
    return conclude(fitted, selection | tuning | explanation_tables(fitted, tasks), given, tasks)
