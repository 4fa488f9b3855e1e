"""One lead's model, and the rows on which it is explained."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.dataset import Dataset
from riverlens.diagnostics.what_if import Record
from riverlens.features import Inputs
from riverlens.features.groups import describe_groups, recent_span
from riverlens.models.trees.model import LeadModel
from riverlens.postprocess.calibration import Fitted
from riverlens.sampling import sample_by_activity
from riverlens.study.explain import ExplainSettings


@dataclass(frozen=True)
class ExplainSample:
    """`rows` are a sample of `all_rows` of a `part`, each standing for `weights` of them."""

    fitted: Fitted
    lead: pd.Timedelta
    part: str
    all_rows: np.ndarray
    rows: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, fitted: Fitted, lead: pd.Timedelta) -> Self:
        dataset, settings = fitted.dataset, fitted.dataset.study.explain
        part, mask = dataset.explained
        rows = dataset.rows(mask, lead)
        sample = eventful(dataset, rows, lead, settings.rows)
        return cls(fitted, lead, part, rows, *sample)

    @property
    def dataset(self) -> Dataset:
        return self.fitted.dataset

    @property
    def settings(self) -> ExplainSettings:
        return self.dataset.study.explain

    @property
    def model(self) -> LeadModel:
        return self.fitted.verified.forests[self.lead]

    @cached_property
    def inputs(self) -> Inputs:
        return self.dataset.inputs[self.rows]

    @cached_property
    def training_rows(self) -> np.ndarray:
        return self.dataset.rows(self.dataset.holdout.train, self.lead)

    @cached_property
    def features(self) -> pd.DataFrame:
        return feature_table(self.dataset)

    @cached_property
    def series_shares(self) -> pd.DataFrame:
        return self.dataset.feature_set.series_shares()

    @cached_property
    def names(self) -> np.ndarray:
        return self.features.feature.to_numpy(object)

    def training(self) -> tuple[Inputs, np.ndarray, np.ndarray]:
        """What the model was fitted on, as `TreeConfig.fit` takes it."""
        rows = self.training_rows
        return self.dataset.inputs, self.dataset.observed(self.lead)[rows], rows

    def with_lead(self, table: pd.DataFrame) -> pd.DataFrame:
        """The lead goes first, or after the part."""
        table = table.copy()
        table.insert(int(table.columns[0] == "part"), "lead_hours", self.lead / HOUR)
        return table


def eventful(
    dataset: Dataset, rows: np.ndarray, lead: pd.Timedelta, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """About `size` of the rows, mostly those in which the river moves, and their weights."""
    change = np.nan_to_num(dataset.observed(lead)[rows] - dataset.inputs.last_known[rows])
    chosen, stands_for = sample_by_activity(np.abs(change), size, dataset.study.seed)
    # A draw of a few rows can come up empty.
    return (rows[chosen], stands_for) if len(chosen) else (rows[:1], np.ones(1))


def feature_table(dataset: Dataset) -> pd.DataFrame:
    recent = recent_span(dataset.study.explain.recent, dataset.clock)
    return describe_groups(dataset.feature_set, recent).assign(recent_hours=recent / HOUR)


def record_of(dataset: Dataset) -> Record:
    return Record(dataset.feature_set, dataset.clock, dataset.records.values, dataset.inputs)
