"""Trained networks, and what they give in one catchment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.dataset import Problem
from riverlens.models.lstm.model import Lstm
from riverlens.models.lstm.network.weights import Weights
from riverlens.models.lstm.scaler import Encoding
from riverlens.models.lstm.training_set import turn_of
from riverlens.postprocess.backup import StandIn
from riverlens.postprocess.calibration import Fitted, calibrate
from riverlens.postprocess.hindcast import Shift, Trial
from riverlens.tables import Tables
from riverlens.tasks import TaskMap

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


def ceiling_tables(fitted: Fitted) -> Tables:
    """The highest value that the networks can give, beside those that they met and gave.

    A forecast adds a change to the last reading, so its `ceiling` is from `start`, the mean.
    """
    problem, verified = fitted.problem, fitted.verified
    lstm = verified.lstm
    assert lstm is not None
    start = problem.target[problem.holdout.train].mean() if lstm.encoding.anchored else np.nan
    from_record = lstm.ceilings(verified.highest)
    table = pd.DataFrame(
        {
            "lead_hours": lead / HOUR,
            "start": start,
            "ceiling": ceiling,
            "ceiling_from_highest": from_record[lead],
            "highest_in_training": verified.highest,
            "highest_observed": problem.target.max(),
            "highest_output": pd.Series(fitted.replay.forecasts[lead]).max(),
        }
        for lead, ceiling in lstm.ceilings(start).items()
    )
    return {"ceiling": table}


@dataclass(frozen=True)
class Ensemble:
    """`encodings` has the catchments that were learned from, and `attributes` all, standardised."""

    verified: tuple[Weights, ...]
    refitted: tuple[Weights, ...]
    window: int
    encodings: dict[str, Encoding]
    attributes: pd.DataFrame
    tables: Tables

    def model(self, catchment: str, members: Sequence[Weights]) -> Lstm:
        """Others than those learned from are only simulated as depths, which share one encoding."""
        encoding = self.encodings.get(catchment) or next(iter(self.encodings.values()))
        attributes = self.attributes.loc[catchment].to_numpy("float32")
        return Lstm(encoding, tuple(members), attributes, self.window)

    def tables_for(self, catchment: str) -> Tables:
        """Those of training and, in a region, this catchment's part in it."""
        part = {"learned_from": [catchment in self.encodings], "catchments": len(self.encodings)}
        return self.tables | ({"training_set": pd.DataFrame(part)} if catchment else {})

    def fit(self, catchment: str, problem: Problem, tasks: TaskMap) -> Fitted:
        """A fold is answered by the members that did not learn from it."""
        count, is_taught = len(problem.folds), catchment in self.encodings
        unseeing = [
            [w for n, w in enumerate(self.verified) if not is_taught or turn_of(n, count) == fold]
            for fold in range(count)
        ]
        return fitted_from(
            problem,
            self.model(catchment, self.verified),
            tasks,
            by_fold=[self.model(catchment, members) for members in unseeing],
            refitted=self.model(catchment, self.refitted) if self.refitted else None,
            catchments=len(self.attributes),
        )
