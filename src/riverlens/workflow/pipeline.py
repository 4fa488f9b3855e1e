"""A whole run on one river, step by step, for any kind of model."""

from functools import partial
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from riverlens.dataset import build_dataset
from riverlens.diagnostics import diagnostic_tables
from riverlens.diagnostics.rain_maps import rain_map_tables
from riverlens.models.base import Fit
from riverlens.postprocess.calibration import Calibrated, calibrate
from riverlens.records import Records
from riverlens.study import Study
from riverlens.tasks import TaskMap
from riverlens.verification.cautions import verdict_tables
from riverlens.verification.duty import duty_tables
from riverlens.verification.hindcast import verification_tables
from riverlens.verification.routing import routing_tables
from riverlens.workflow.describing import lag_tables, record_tables, vet_records
from riverlens.workflow.result import Run


def run_on_records(
    study: Study,
    records: Records,
    given: dict[str, pd.Series],
    tasks: TaskMap,
    checkpoints: Path | None = None,
) -> Run:
    """Run a study on its records. Only a radar's maps open files, so a worker can do this."""
    # As inside tasks: the number of BLAS threads would change the last digits of the results.
    with threadpool_limits(1, "blas"):
        vet_records(dataset := build_dataset(study, records))
        return run_of_fit(study.model.kind.fit(dataset, tasks, checkpoints), given, tasks)


def run_of_fit(
    fit: Fit,
    given: dict[str, pd.Series],
    tasks: TaskMap,
    calibrated: Calibrated | None = None,
    *,
    explains: bool = True,
) -> Run:
    """Calibrate, explain and verify fitted models. A site brings its own, routed, calibration."""
    dataset, calibrated = fit.dataset, calibrated or calibrate(fit, tasks)
    explain = fit.explain if explains else partial(Fit.explain, fit)
    tables = (
        fit.tables | explain(calibrated.hindsight.made.values, tasks) | routing_tables(calibrated)
    )
    tables |= diagnostic_tables(fit, tables["importance"])
    tables |= verification_tables(calibrated) | duty_tables(calibrated, tasks)
    tables |= lag_tables(dataset) | record_tables(dataset)
    tables |= verdict_tables(tables, dataset.feature_set.target_gauge, dataset.clock)
    forecasters = {"verified": calibrated.verified, "refitted": calibrated.refitted}
    return Run(
        study=dataset.study,
        clock=dataset.clock,
        feature_set=dataset.feature_set,
        record_end=dataset.target.index[-1],
        forecasters={name: one for name, one in forecasters.items() if one},
        tables=tables | rain_map_tables(dataset, tables),
        given=given,
    )
