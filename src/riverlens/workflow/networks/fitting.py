"""From trained networks to the bands and the backup that every model has."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from riverlens.models import Lstm, StandIn
from riverlens.tasks import TaskMap
from riverlens.workflow.duty.replaying import Shift, Trial
from riverlens.workflow.fitting import Fitted, calibrate
from riverlens.workflow.problem import Problem

# Every row of an outage drill costs a window, so a run's catchments share this many.
_DRILLED_ROWS, _LEAST_DRILLED_ROWS = 2000, 100


def fitted_from(
    problem: Problem,
    verified: Lstm,
    tasks: TaskMap,
    *,
    by_fold: Sequence[Lstm],
    refitted: Lstm | None = None,
    catchments: int = 1,
) -> Fitted:
    """`by_fold` has a model for each of the problem's folds, which has not learned from it."""
    jobs = [(lstm, fold.judge) for lstm, fold in zip(by_fold, problem.folds, strict=True)]
    jobs.append((verified, problem.holdout.judge))
    jobs += [(refitted, np.zeros(len(problem.inputs), bool))] if refitted else []
    replays = tasks(_replay, problem, jobs, "Running the networks")
    shifts = []
    for (lstm, judge), forecasts in zip(jobs, replays, strict=True):
        issued, trials = np.flatnonzero(judge & problem.can_issue), {}
        for lead, model in lstm.models.items():
            rows = problem.rows(judge, lead)
            trials[lead] = Trial(model, rows, forecasts[lead][issued.searchsorted(rows)])
        stand_in = StandIn.of_lstm(lstm, problem.feature_set, problem.clock)
        shifts.append(Shift(judge, trials, stand_in if problem.has_backup else None))
    drilled = max(_DRILLED_ROWS // catchments, _LEAST_DRILLED_ROWS)
    return calibrate(problem, {}, shifts, tasks, drilled)


def _replay(problem: Problem, job: tuple[Lstm, np.ndarray]) -> dict[pd.Timedelta, np.ndarray]:
    lstm, judge = job
    return lstm.predict(problem.inputs[judge & problem.can_issue])
