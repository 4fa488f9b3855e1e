"""Prepare the training set, search the grid, and train and refit the members, each as one task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from riverlens.clock import ZERO
from riverlens.common.files import writing
from riverlens.common.tables import Tables
from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.errors import blaming
from riverlens.models.lstm.fitting import TrainedNetworks, held_out_fold
from riverlens.models.lstm.network.batches import Record
from riverlens.models.lstm.network.settings import TrainingSettings
from riverlens.models.lstm.network.training import Trained, train_network
from riverlens.models.lstm.network.weights import Weights
from riverlens.models.lstm.scaler import Samples, Scaler, learn_scalers
from riverlens.records.levels import is_depth
from riverlens.splits import Fold, apart_from
from riverlens.study import Study
from riverlens.study.model import LSTM_DEFAULTS
from riverlens.study.tuning import TuningSettings
from riverlens.tuning.grids import combinations

# A refit goes on from the verified weights, at this share of their learning rate.
REFIT_RATE = 0.3
# Among more catchments, a window for every output would cost more than all the training.
MOST_WITH_WHOLE_WINDOWS = 20


@dataclass(frozen=True)
class TrainingData:
    """The little of a catchment's dataset that training needs, so that hundreds fit in memory."""

    samples: Samples
    folds: list[Fold]
    unseen: np.ndarray  # the test period, and the rows that share a lead's reach with it
    window: int
    step: pd.Timedelta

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
            dataset.clock.step,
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


def scalers_of(training_data: Sequence[TrainingData]) -> list[Scaler]:
    unit = training_data[0].samples.feature_set.target_gauge.unit
    return learn_scalers([data.samples for data in training_data], own_scales=not is_depth(unit))


def standardised(attributes: pd.DataFrame, trained_on: Sequence[str]) -> pd.DataFrame:
    """Attributes as z-scores among the catchments of training. One that never varies is 0."""
    known = attributes.loc[list(trained_on)]
    spread = known.std(ddof=0).where(known.nunique() > 1)
    return ((attributes - known.mean()) / spread).fillna(0).astype(np.float32)


def normal_scores(standard: pd.DataFrame, trained_on: Sequence[str]) -> pd.DataFrame:
    """Attributes by their rank, so that a few huge catchments do not make all others look alike.

    Beyond the range of those of training, they go on as z-scores.
    """

    def scores(values: pd.Series) -> pd.Series:
        known = values[list(trained_on)].sort_values()
        inside = np.interp(values, known, ndtri(known.rank() / (len(known) + 1)))
        return inside + (values - values.clip(known.min(), known.max()))

    return standard.apply(scores).astype(np.float32)


def make_training_set(
    training_data: Sequence[TrainingData],
    scalers: Sequence[Scaler],
    attributes: np.ndarray,
    checkpoints: Path | None,
    *,
    with_test: bool = False,
) -> TrainingSet:
    """The catchments' records, with a row of `attributes` each. Only a refit is `with_test`."""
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


class Job(NamedTuple):
    """One network to train. `name` is its checkpoint's."""

    name: str
    member: int
    settings: TrainingSettings
    start: Weights | None = None


@dataclass(frozen=True)
class _Search:
    settings: TrainingSettings
    first_member: list[Trained]
    tables: Tables


def train_networks(
    study: Study,
    training_data: Mapping[str, TrainingData],
    attributes: pd.DataFrame,
    tasks: TaskMap,
    checkpoints: Path | None,
) -> TrainedNetworks:
    """Train and refit the members. `attributes` has a row for each catchment that is to be run."""
    trained_on = list(training_data.values())
    scalers, attributes = scalers_of(trained_on), standardised(attributes, list(training_data))
    window = trained_on[0].window
    given = study.model.model_dump(include={*LSTM_DEFAULTS}, exclude_none=True)
    given |= {"window": window, "seed": study.seed}
    count = given.pop("members", LSTM_DEFAULTS["members"])
    # The settings for large regions were chosen on simulations, which alone have the lead 0.
    samples = (data.samples for data in trained_on if ZERO in data.samples.observed)
    targets = sum(int(np.isfinite(one.observed[ZERO][one.train_mask]).sum()) for one in samples)
    settings = TrainingSettings.suiting(given, len(trained_on), targets)
    if settings.embedding:
        attributes = normal_scores(attributes, list(training_data))
    parts = trained_on, scalers, attributes.loc[list(training_data)].to_numpy(), checkpoints
    if checkpoints:
        with writing(checkpoints):
            checkpoints.mkdir(exist_ok=True, mode=0o700)
    with blaming(study.source):
        training_set = make_training_set(*parts)
        search = _search(study.tuning, settings, training_set, tasks)
        jobs = [
            Job(f"member-{n}", n, replace(search.settings, seed=study.seed + n))
            for n in range(count)
        ]
        left = jobs[len(search.first_member) :]
        members = search.first_member + tasks(train_job, training_set, left, "Training networks")
        refits = []
        if study.split.refit:
            training_set = make_training_set(*parts, with_test=True)
            jobs = [_refit(job, member) for job, member in zip(jobs, members, strict=True)]
            refits = tasks(train_job, training_set, jobs, "Refitting networks")
    return TrainedNetworks(
        verified=tuple(member.weights for member in members),
        refitted=tuple(refit.weights for refit in refits),
        window=window,
        scalers=dict(zip(training_data, scalers, strict=True)),
        attributes=dict(zip(attributes.index, attributes.to_numpy("float32"), strict=True)),
        attribute_names=tuple(attributes.columns),
        stride=max(window // 4, 1) if len(attributes) > MOST_WITH_WHOLE_WINDOWS else 1,
        step=trained_on[0].step,
        tables={"training": _curves({"verified": members, "refitted": refits})} | search.tables,
    )


def train_job(training_set: TrainingSet, job: Job) -> Trained:
    # A cluster's worker may have another disk, and then keeps no checkpoint.
    folder = training_set.checkpoints
    checkpoint = folder / f"{job.name}.safetensors" if folder and folder.is_dir() else None
    records = training_set.for_member(job.member)
    return train_network(
        records,
        job.settings,
        hide=training_set.scaler.hide,
        checkpoint=checkpoint,
        start=job.start,
    )


def _search(
    tuning: TuningSettings | None, own: TrainingSettings, training_set: TrainingSet, tasks: TaskMap
) -> _Search:
    """Every combination is trained as the first member, which the best one then is."""
    if tuning is None:
        return _Search(own, [], {})
    changes = combinations([tuning.grid or grid_around(own)], tuning.draws, own.seed)
    jobs = [Job(f"grid-{n}", 0, replace(own, **change)) for n, change in enumerate(changes)]
    trained = tasks(train_job, training_set, jobs, "Searching the grid")
    losses = [each.validation_loss for each in trained]
    best = int(np.nanargmin(losses))
    table = pd.DataFrame(changes).assign(
        validation_loss=losses,
        kept_update=[each.kept_update for each in trained],
        chosen=np.arange(len(jobs)) == best,
    )
    return _Search(jobs[best].settings, [trained[best]], {"training_grid": table})


def grid_around(own: TrainingSettings) -> dict[str, list[Any]]:
    """Six combinations at most, among them the study's own."""
    return {
        "cells": sorted({max(own.cells // 2, 1), own.cells, 2 * own.cells}),
        "dropout": sorted({own.dropout / 2, own.dropout}),
    }


def _refit(job: Job, member: Trained) -> Job:
    settings = replace(
        job.settings,
        updates=max(round(job.settings.refit_share * member.kept_update), 1),
        learning_rate=REFIT_RATE * job.settings.learning_rate,
    )
    return Job(f"refit-{job.member}", job.member, settings, member.weights)


def _curves(models: Mapping[str, Sequence[Trained]]) -> pd.DataFrame:
    curves = [
        each.curve.assign(model=model, member=n, kept=each.curve["update"] == each.kept_update)
        for model, members in models.items()
        for n, each in enumerate(members, 1)
    ]
    columns = ["model", "member", "update", "train_loss", "validation_loss", "kept"]
    return pd.concat(curves, ignore_index=True)[columns]
