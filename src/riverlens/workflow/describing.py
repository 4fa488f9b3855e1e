"""Tables about the records that a run was made from."""

import logging

import pandas as pd

from riverlens.features.suggested import correlograms
from riverlens.records import Records, coverage, coverage_timeline, notes_table
from riverlens.tables import Tables
from riverlens.tasks import TaskMap
from riverlens.workflow.fitting import Fitted
from riverlens.workflow.problem import Problem

log = logging.getLogger(__name__)


def record_tables(fitted: Fitted, tasks: TaskMap) -> Tables:
    problem = fitted.problem
    records, feature_set = problem.records, problem.feature_set
    hydrograph = pd.DataFrame({"time": records.values.index, "observed": problem.target.to_numpy()})
    if feature_set.rain:
        hydrograph["rain"] = problem.catchment_rain
    return {"hydrograph": problem.clock.label_table(hydrograph)} | coverage_tables(records)


def coverage_tables(records: Records) -> Tables:
    return {
        "coverage": coverage(records),
        "coverage_timeline": coverage_timeline(records),
        "data_notes": notes_table(records),
    }


def lag_tables(fitted: Fitted, tasks: TaskMap) -> Tables:
    """The correlograms of the training period."""
    problem = fitted.problem
    training = problem.records.values[problem.holdout.train]
    return {"lags": correlograms(problem.study, training, problem.clock.step)}


def warn_of_early_ends(problem: Problem) -> None:
    """An input that stops before the target does makes the last forecasts worse."""
    end = problem.target.last_valid_index()
    for name, gauge in problem.feature_set.gauges.items():
        last = problem.records.values[name].last_valid_index()
        if last + gauge.latency + problem.clock.step < end:
            log.warning(
                '"%s" ends at %s, before the target does. Later forecasts do without it.',
                name,
                problem.clock.words(last),
            )
