"""A whole run on one river, step by step, for any kind of model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from riverlens.common.tables import DeferredTables, Tables
from riverlens.common.tasks import TaskMap
from riverlens.diagnostics import check_tables, diagnostic_tables
from riverlens.diagnostics.rain_maps import rain_map_tables
from riverlens.models.base import Fit
from riverlens.models.kinds import build_dataset, kind_of
from riverlens.postprocess.calibration import Calibrated, calibrate
from riverlens.postprocess.outside.fitting import outside_tables
from riverlens.postprocess.reservoir.fitting import fit_reservoir
from riverlens.records import Records
from riverlens.study import Study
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
    *,
    defers: bool = False,
) -> Run:
    """Run a study on its records. Only a radar's maps open files, so a worker can do this."""
    # As inside tasks: the number of BLAS threads would change the last digits of the results.
    with threadpool_limits(1, "blas"):
        dataset = build_dataset(study, records)
        vet_records(dataset)
        if study.target.reservoir:
            fit, calibrated = fit_reservoir(dataset, tasks, checkpoints)
            return run_of_fit(fit, given, tasks, calibrated, defers=defers)
        fit = kind_of(study).fit(dataset, tasks, checkpoints)
        return run_of_fit(fit, given, tasks, defers=defers)


def run_of_fit(
    fit: Fit,
    given: dict[str, pd.Series],
    tasks: TaskMap,
    calibrated: Calibrated | None = None,
    *,
    explains: bool = True,
    defers: bool = False,
) -> Run:
    """Calibrate, verify and explain fitted models. A site brings its own, routed, calibration.

    A run that `defers` can forecast, and makes its tables when one is asked for.
    """
    dataset = fit.dataset
    calibrated = calibrated or calibrate(fit, tasks)
    later = _LaterSteps(fit, calibrated, tasks, explains)
    steps = [partial(_on_one_thread, step) for step in (later.score, later.judge, later.explain)]
    tables = DeferredTables(fit.tables | outside_tables(calibrated.verified.model), steps)
    forecasters = {"verified": calibrated.verified, "refitted": calibrated.refitted}
    return Run(
        study=dataset.study,
        clock=dataset.clock,
        feature_set=dataset.feature_set,
        record_end=dataset.target.index[-1],
        forecasters={name: model for name, model in forecasters.items() if model},
        tables=tables if defers else dict(tables),
        given=given,
    )


@dataclass(frozen=True)
class _LaterSteps:
    """The steps after calibration. Each takes the tables so far, and gives more."""

    fit: Fit
    calibrated: Calibrated
    tasks: TaskMap
    explains: bool

    def score(self, tables: Tables) -> Tables:
        return verification_tables(self.calibrated) | record_tables(self.fit.dataset)

    def judge(self, tables: Tables) -> Tables:
        """The verdict, which every forecast carries, and its evidence."""
        found = check_tables(self.fit) | duty_tables(self.calibrated, self.tasks)
        dataset = self.fit.dataset
        return found | verdict_tables(
            tables | found, dataset.feature_set.target_gauge, dataset.clock
        )

    def explain(self, tables: Tables) -> Tables:
        fit = self.fit
        forecasts = self.calibrated.hindsight.made.values
        explain = fit.explain if self.explains else partial(Fit.explain, fit)
        found = explain(forecasts, self.tasks) | routing_tables(self.calibrated)
        in_depth = self.explains and not fit.is_costly
        found |= diagnostic_tables(fit, found["importance"], in_depth=in_depth)
        found |= lag_tables(fit.dataset)
        return found | rain_map_tables(fit.dataset, tables | found)


def _on_one_thread(step: Callable[[Tables], Tables], tables: Tables) -> Tables:
    """A step that was put off gives the very numbers that it would have given at once."""
    with threadpool_limits(1, "blas"):
        return step(tables)
