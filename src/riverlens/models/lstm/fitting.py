"""Trained networks, and what they give in one catchment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.dataset import Dataset
from riverlens.models.lstm.model import Lstm
from riverlens.models.lstm.network.weights import Weights
from riverlens.models.lstm.scaler import Scaler
from riverlens.models.lstm.training_set import held_out_fold
from riverlens.postprocess.backup import Fallback
from riverlens.postprocess.calibration import Fitted, calibrate
from riverlens.postprocess.hindcast import FoldModel, Trial
from riverlens.tables import Tables
from riverlens.tasks import TaskMap

# Every row of an outage drill costs a window, so a run's catchments share this many.
_OUTAGE_ROWS, _LEAST_OUTAGE_ROWS = 2000, 100


def fitted_from(
    dataset: Dataset,
    verified: Lstm,
    tasks: TaskMap,
    *,
    by_fold: Sequence[Lstm],
    refitted: Lstm | None = None,
    catchments: int = 1,
) -> Fitted:
    """`by_fold` has a model for each of the problem's folds, which has not learned from it."""
    jobs = [(lstm, fold.validation) for lstm, fold in zip(by_fold, dataset.folds, strict=True)]
    jobs.append((verified, dataset.holdout.validation))
    jobs += [(refitted, np.zeros(len(dataset.inputs), bool))] if refitted else []
    replays = tasks(_replay, dataset, jobs, "Running the networks")
    shifts = []
    for (lstm, validation), forecasts in zip(jobs, replays, strict=True):
        issued, trials = np.flatnonzero(validation & dataset.can_issue), {}
        for lead, model in lstm.models.items():
            rows = dataset.rows(validation, lead)
            trials[lead] = Trial(model, rows, forecasts[lead][issued.searchsorted(rows)])
        stand_in = Fallback.of_lstm(lstm, dataset.feature_set, dataset.clock)
        shifts.append(FoldModel(validation, trials, stand_in if dataset.has_backup else None))
    outage_rows = max(_OUTAGE_ROWS // catchments, _LEAST_OUTAGE_ROWS)
    return calibrate(dataset, {}, shifts, tasks, outage_rows)


def _replay(dataset: Dataset, job: tuple[Lstm, np.ndarray]) -> dict[pd.Timedelta, np.ndarray]:
    lstm, validation = job
    return lstm.predict(dataset.inputs[validation & dataset.can_issue])


def ceiling_tables(fitted: Fitted) -> Tables:
    """The highest value that the networks can give, beside those that they met and gave.

    A forecast adds a change to the last reading, so its `ceiling` is from `start`, the mean.
    """
    dataset, verified = fitted.dataset, fitted.verified
    lstm = verified.lstm
    assert lstm is not None
    start = dataset.target[dataset.holdout.train].mean() if lstm.encoding.anchored else np.nan
    from_record = lstm.ceilings(verified.highest)
    table = pd.DataFrame(
        {
            "lead_hours": lead / HOUR,
            "start": start,
            "ceiling": ceiling,
            "ceiling_from_highest": from_record[lead],
            "highest_in_training": verified.highest,
            "highest_observed": dataset.target.max(),
            "highest_output": pd.Series(fitted.replay.forecasts[lead]).max(),
        }
        for lead, ceiling in lstm.ceilings(start).items()
    )
    return {"ceiling": table}


@dataclass(frozen=True)
class TrainedNetworks:
    """`scalers` has the catchments that were learned from, and `attributes` all, standardised."""

    verified: tuple[Weights, ...]
    refitted: tuple[Weights, ...]
    window: int
    scalers: dict[str, Scaler]
    attributes: pd.DataFrame
    tables: Tables

    def model(self, catchment: str, members: Sequence[Weights]) -> Lstm:
        """Others than those learned from are only simulated as depths, which share one encoding."""
        encoding = self.scalers.get(catchment) or next(iter(self.scalers.values()))
        attributes = self.attributes.loc[catchment].to_numpy("float32")
        return Lstm(encoding, tuple(members), attributes, self.window)

    def tables_for(self, catchment: str) -> Tables:
        """Those of training and, in a region, this catchment's part in it."""
        part = {"learned_from": [catchment in self.scalers], "catchments": len(self.scalers)}
        return self.tables | ({"training_set": pd.DataFrame(part)} if catchment else {})

    def fit(self, catchment: str, dataset: Dataset, tasks: TaskMap) -> Fitted:
        """A fold is answered by the members that did not learn from it."""
        count, was_trained_on = len(dataset.folds), catchment in self.scalers
        unseeing = [
            [
                w
                for n, w in enumerate(self.verified)
                if not was_trained_on or held_out_fold(n, count) == fold
            ]
            for fold in range(count)
        ]
        return fitted_from(
            dataset,
            self.model(catchment, self.verified),
            tasks,
            by_fold=[self.model(catchment, members) for members in unseeing],
            refitted=self.model(catchment, self.refitted) if self.refitted else None,
            catchments=len(self.attributes),
        )
