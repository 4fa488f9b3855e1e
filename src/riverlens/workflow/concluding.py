"""From fitted models of any type to a finished run."""

from collections.abc import Callable

import pandas as pd

from riverlens.tables import Tables
from riverlens.tasks import TaskMap
from riverlens.workflow.describing import lag_tables, record_tables
from riverlens.workflow.duty.readiness import duty_tables
from riverlens.workflow.fitting import Fitted
from riverlens.workflow.rain_maps import rain_map_tables
from riverlens.workflow.result import Run
from riverlens.workflow.verifying import verification_tables

# The tables that every type of model gets.
TABLE_MAKERS: tuple[Callable[[Fitted, TaskMap], Tables], ...] = (
    verification_tables,
    duty_tables,
    lag_tables,
    record_tables,
)


def conclude(fitted: Fitted, own: Tables, given: dict[str, pd.Series], tasks: TaskMap) -> Run:
    """`own` has the tables of this type of model, with `importance` among them."""
    problem, tables = fitted.problem, dict(own)
    for make in TABLE_MAKERS:
        tables |= make(fitted, tasks)
    forecasters = {"verified": fitted.verified} | ({"refitted": fitted.duty} if fitted.duty else {})
    return Run(
        study=problem.study,
        clock=problem.clock,
        feature_set=problem.feature_set,
        record_end=problem.target.index[-1],
        forecasters=forecasters,
        tables=tables | rain_map_tables(fitted, tables),
        given=given,
    )
