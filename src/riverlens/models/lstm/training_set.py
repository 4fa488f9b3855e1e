"""What the networks learn from: every catchment's record, standardised without the test period."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from riverlens.dataset import Dataset
from riverlens.models.lstm.network.batches import Record
from riverlens.models.lstm.scaler import Samples, Scaler, learn_scalers
from riverlens.records.levels import is_depth
from riverlens.splits import Fold, apart_from


@dataclass(frozen=True)
class TrainingData:
    """The little of a catchment's problem that training needs, so that hundreds fit in memory."""

    samples: Samples
    folds: list[Fold]
    unseen: np.ndarray  # the test period, and the rows that share a lead's reach with it
    window: int

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        nothing = np.empty((len(dataset.inputs), 0))
        inputs = replace(dataset.inputs, volatility=nothing, ages=nothing)
        # A flow from before the weather's record would teach floods that come without rain.
        observed = {
            lead: np.where(dataset.can_issue, dataset.observed(lead), np.nan)
            for lead in dataset.leads
        }
        return cls(
            Samples(dataset.feature_set, inputs, observed, dataset.holdout.train),
            dataset.folds,
            ~apart_from(~dataset.in_test, dataset.in_test, dataset.clock.steps(dataset.horizon)),
            dataset.clock.steps(dataset.feature_set.window),
        )


@dataclass(frozen=True)
class TrainingSet:
    """A record for each catchment, with its folds. Without folds, all of it is learned from."""

    records: list[Record]
    folds: list[list[Fold]]
    scaler: Scaler  # any catchment's, for staging outages
    checkpoints: Path | None

    def for_member(self, member: int) -> list[Record]:
        """Members take turns over the folds, so that together they learn from all of them."""
        if not self.folds:
            return self.records
        turns = (folds[held_out_fold(member, len(folds))] for folds in self.folds)
        return [
            replace(record, train=fold.train, validation=fold.validation)
            for record, fold in zip(self.records, turns, strict=True)
        ]


def held_out_fold(member: int, folds: int) -> int:
    """The fold that a member leaves out. The first, which the grid trains, has the latest."""
    return folds - 1 - member % folds


def scalers_of(training_data: Sequence[TrainingData]) -> list[Scaler]:
    unit = training_data[0].samples.feature_set.target_gauge.unit
    return learn_scalers([data.samples for data in training_data], own_scales=not is_depth(unit))


def standardised(attributes: pd.DataFrame, trained_on: Sequence[str]) -> pd.DataFrame:
    """By the catchments that train. What is equal in those taught nothing, so it is 0 in all."""
    known = attributes.loc[list(trained_on)]
    spread = known.std(ddof=0).where(known.nunique() > 1)
    return ((attributes - known.mean()) / spread).fillna(0).astype(np.float32)


def make_training_set(
    training_data: Sequence[TrainingData],
    scalers: Sequence[Scaler],
    attributes: np.ndarray,
    checkpoints: Path | None,
    *,
    with_test: bool = False,
) -> TrainingSet:
    """`attributes` has a row for each chapter. Only a refit is `with_test`."""
    records = [
        _record(data, scaler, own, with_test)
        for data, scaler, own in zip(training_data, scalers, attributes, strict=True)
    ]
    folds = [] if with_test else [data.folds for data in training_data]
    return TrainingSet(records, folds, scalers[0], checkpoints)


def _record(data: TrainingData, scaler: Scaler, own: np.ndarray, with_test: bool) -> Record:
    samples, nowhere = data.samples, np.zeros_like(data.unseen)
    if with_test:
        return scaler.record(samples._replace(train_mask=~nowhere), own, nowhere)
    # A test period that comes first would otherwise warm up the first sequences of training.
    inputs = replace(samples.inputs, X=np.where(data.unseen[:, None], np.nan, samples.inputs.X))
    return scaler.record(samples._replace(inputs=inputs), own, nowhere)
