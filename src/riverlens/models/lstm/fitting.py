"""Trained networks, and what they give in one catchment."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import ClassVar

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.common.tables import Tables
from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.models.base import ByLead, Fit
from riverlens.models.lstm.explaining.probes import probe_tables
from riverlens.models.lstm.explaining.sample import Budget
from riverlens.models.lstm.explaining.tables import influence_tables
from riverlens.models.lstm.model import Lstm
from riverlens.models.lstm.network.weights import Weights, in_catchment
from riverlens.models.lstm.scaler import Scaler

# Every row of a simulated outage costs a window, so a run's catchments share this many.
_OUTAGE_ROWS, _LEAST_OUTAGE_ROWS = 2000, 100


@dataclass(frozen=True, kw_only=True)
class LstmFit(Fit):
    models: Sequence[Lstm]
    budget: Budget

    def explain(self, forecasts: ByLead, tasks: TaskMap) -> Tables:
        dataset = self.dataset
        lstm = self.models[len(self.dataset.folds)]
        tables = {"ceiling": _ceiling_table(dataset, lstm, forecasts)}
        lstm = replace(lstm, stride=1)  # Lags are compared over whole windows.
        tables |= influence_tables(dataset, lstm, self.budget, tasks)
        tables |= probe_tables(dataset, lstm, self.budget, tasks)
        return {name: table for name, table in tables.items() if len(table) or name == "importance"}


@dataclass(frozen=True)
class TrainedNetworks:
    """The members' weights. `scalers` has the catchments of training, and `attributes` all."""

    verified: tuple[Weights, ...]
    refitted: tuple[Weights, ...]
    window: int
    scalers: dict[str, Scaler]
    attributes: dict[str, np.ndarray]
    attribute_names: tuple[str, ...]
    stride: int
    step: pd.Timedelta
    tables: Tables = field(default_factory=dict)

    keys: ClassVar[str] = "verified refitted window scalers attributes attribute_names stride step"
    own_tables: ClassVar[tuple[str, ...]] = ("training", "training_grid")
    combined: ClassVar[tuple[str, ...]] = (
        *("influence", "influence_summary", "influence_seasons"),
        *("probes", "probe_controls", "ceiling"),
    )

    def validate(self) -> None:
        for model in self.models(next(iter(self.attributes))):
            model.validate()

    def fit(self, catchment: str, dataset: Dataset, among: Sequence[str]) -> LstmFit:
        """A fold is answered by the members that did not learn from it."""
        count = len(dataset.folds)
        is_known = catchment in self.scalers
        models = []
        for fold in range(count):
            members = enumerate(self.verified)
            unseeing = [w for n, w in members if not is_known or held_out_fold(n, count) == fold]
            models.append(self._model(catchment, unseeing))
        part = pd.DataFrame({"learned_from": [is_known], "catchments": len(self.scalers)})
        return LstmFit(
            dataset=dataset,
            models=[*models, *self.models(catchment)],
            tables=self.tables | ({"training_set": part} if catchment else {}),
            max_rows=max(_OUTAGE_ROWS // len(self.attributes), _LEAST_OUTAGE_ROWS),
            budget=Budget.of(dataset.study.explain, catchment, among),
        )

    def models(self, catchment: str) -> list[Lstm]:
        return [self._model(catchment, each) for each in (self.verified, self.refitted) if each]

    def beyond_training(self, catchment: str) -> list[str]:
        attributes = self.attributes[catchment]
        known = np.array([*map(self.attributes.get, self.scalers)])
        is_beyond = (attributes < known.min(axis=0)) | (attributes > known.max(axis=0))
        return list(compress(self.attribute_names, is_beyond))

    def _model(self, catchment: str, members: Sequence[Weights]) -> Lstm:
        """A catchment's model. Those outside training are depths, which share one scaler."""
        scaler = self.scalers.get(catchment) or next(iter(self.scalers.values()))
        attributes = self.attributes[catchment]
        if members and "embedding.weight" in members[0]:
            members = [in_catchment(weights, attributes) for weights in members]
            attributes = attributes[:0]
        return Lstm(
            scaler, tuple(members), attributes, self.window, stride=self.stride, step=self.step
        )


def held_out_fold(member: int, folds: int) -> int:
    """The fold that a member leaves out. The first, which the grid trains, has the latest."""
    return folds - 1 - member % folds


def _ceiling_table(dataset: Dataset, lstm: Lstm, forecasts: ByLead) -> pd.DataFrame:
    """The highest value that the networks can give, beside those that they met and gave.

    A forecast adds a change to the last reading, so its `ceiling` is from `start`, the mean.
    """
    training = dataset.target[dataset.holdout.train]
    start = training.mean() if lstm.scaler.anchored else np.nan
    highest = float(training.max())
    from_record = lstm.ceilings(highest)
    return pd.DataFrame(
        {
            "lead_hours": lead / HOUR,
            "start": start,
            "ceiling": ceiling,
            "ceiling_from_highest": from_record[lead],
            "highest_in_training": highest,
            "highest_observed": dataset.target.max(),
            "highest_output": pd.Series(forecasts[lead]).max(),
        }
        for lead, ceiling in lstm.ceilings(start).items()
    )
