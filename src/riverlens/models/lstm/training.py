"""Prepare the training set, search the grid, and train and refit the members, each as one task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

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
from riverlens.models.lstm.network.batches import TrainingRecord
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

    records: list[TrainingRecord]
    folds: list[list[Fold]]
    scaler: Scaler  # any catchment's, for staging outages
    checkpoints: Path | None

    def for_member(self, member: int) -> list[TrainingRecord]:
        """Members take turns over the folds, so that together they learn from all of them."""
        if not self.folds:
            return self.records
        turns = (folds[held_out_fold(member, len(folds))] for folds in self.folds)
        return [
            replace(record, train=fold.train, validation=fold.validation)
            for record, fold in zip(self.records, turns, strict=True)
        ]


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


def _record(
    data: TrainingData, scaler: Scaler, attributes: np.ndarray, *, with_test: bool
) -> TrainingRecord:
    """A catchment as training takes it. Only a refit is `with_test`."""
    samples = data.samples
    if with_test:
        samples = samples._replace(train_mask=np.ones_like(data.unseen))
    else:
        # A test period that comes first would otherwise warm up the first sequences of training.
        X = np.where(data.unseen[:, None], np.nan, samples.inputs.X)
        samples = samples._replace(inputs=replace(samples.inputs, X=X))
    return scaler.record(samples, attributes, np.zeros_like(data.unseen))


class TrainingJob(NamedTuple):
    """One network to train. `name` is its checkpoint's."""

    name: str
    member: int
    settings: TrainingSettings
    start: Weights | None = None


def train_networks(
    study: Study,
    training_data: Mapping[str, TrainingData],
    attributes: pd.DataFrame,
    tasks: TaskMap,
    checkpoints: Path | None,
) -> TrainedNetworks:
    """Train and refit the members. `attributes` has a row for each catchment that is to be run."""
    ids = list(training_data)
    trained_on = list(training_data.values())
    first = trained_on[0]
    own_scales = not is_depth(first.samples.feature_set.target_gauge.unit)
    scalers = learn_scalers([data.samples for data in trained_on], own_scales=own_scales)
    settings = _settings(study, trained_on)
    attributes = standardised(attributes, ids)
    if settings.embedding:
        attributes = normal_scores(attributes, ids)
    if checkpoints:
        with writing(checkpoints):
            checkpoints.mkdir(exist_ok=True, mode=0o700)

    def training_set(*, with_test: bool) -> TrainingSet:
        rows = attributes.loc[ids].to_numpy()
        records = list(map(partial(_record, with_test=with_test), trained_on, scalers, rows))
        folds = [] if with_test else [data.folds for data in trained_on]
        return TrainingSet(records, folds, scalers[0], checkpoints)

    with blaming(study.source):
        before_test = training_set(with_test=False)
        members: list[Trained] = []
        tables: Tables = {}
        if study.tuning:
            settings, best, tables = _search(study.tuning, settings, before_test, tasks)
            members.append(best)
        jobs = [
            TrainingJob(f"member-{n}", n, replace(settings, seed=study.seed + n))
            for n in range(study.model.lstm_keywords()["members"])
        ]
        members += tasks(train_job, before_test, jobs[len(members) :], "Training networks")
        del before_test  # Two copies of a large region's records need not be in memory.
        refits = []
        if study.split.refit:
            jobs = list(map(_refit, jobs, members))
            refits = tasks(train_job, training_set(with_test=True), jobs, "Refitting networks")
    return TrainedNetworks(
        verified=tuple(member.weights for member in members),
        refitted=tuple(refit.weights for refit in refits),
        window=first.window,
        scalers=dict(zip(ids, scalers, strict=True)),
        attributes=dict(zip(attributes.index, attributes.to_numpy("float32"), strict=True)),
        attribute_names=tuple(attributes.columns),
        stride=max(first.window // 4, 1) if len(attributes) > MOST_WITH_WHOLE_WINDOWS else 1,
        step=first.step,
        tables={"training": _curves({"verified": members, "refitted": refits})} | tables,
    )


def _settings(study: Study, trained_on: Sequence[TrainingData]) -> TrainingSettings:
    given = study.model.model_dump(include={*LSTM_DEFAULTS} - {"members"}, exclude_none=True)
    given |= {"window": trained_on[0].window, "seed": study.seed}
    # The settings for regions were chosen on simulations, which alone have the lead 0.
    simulated = (data.samples for data in trained_on if ZERO in data.samples.observed)
    targets = sum(np.isfinite(each.observed[ZERO][each.train_mask]).sum() for each in simulated)
    return TrainingSettings.suiting(given, len(trained_on), int(targets))


def train_job(training_set: TrainingSet, job: TrainingJob) -> Trained:
    # A cluster's worker may have another disk, and then keeps no checkpoint.
    folder = training_set.checkpoints
    checkpoint = folder / f"{job.name}.safetensors" if folder and folder.is_dir() else None
    records = training_set.for_member(job.member)
    return train_network(
        records, job.settings, hide=training_set.scaler.hide, checkpoint=checkpoint, start=job.start
    )


def _search(
    tuning: TuningSettings, settings: TrainingSettings, training_set: TrainingSet, tasks: TaskMap
) -> tuple[TrainingSettings, Trained, Tables]:
    """The grid's best settings, their network, which serves as the first member, and its table."""
    # By default there are six combinations at most, among them the study's own.
    grid = tuning.grid or {
        "cells": sorted({max(settings.cells // 2, 1), settings.cells, 2 * settings.cells}),
        "dropout": sorted({settings.dropout / 2, settings.dropout}),
    }
    changes = combinations([grid], tuning.draws, settings.seed)
    jobs = [
        TrainingJob(f"grid-{n}", 0, replace(settings, **change)) for n, change in enumerate(changes)
    ]
    trained = tasks(train_job, training_set, jobs, "Searching the grid")
    losses = [each.validation_loss for each in trained]
    best = int(np.nanargmin(losses))
    table = pd.DataFrame(changes).assign(
        validation_loss=losses,
        kept_update=[each.kept_update for each in trained],
        chosen=np.arange(len(jobs)) == best,
    )
    return jobs[best].settings, trained[best], {"training_grid": table}


def _refit(job: TrainingJob, member: Trained) -> TrainingJob:
    settings = replace(
        job.settings,
        updates=max(round(job.settings.refit_share * member.kept_update), 1),
        learning_rate=REFIT_RATE * job.settings.learning_rate,
    )
    return TrainingJob(f"refit-{job.member}", job.member, settings, member.weights)


def _curves(models: Mapping[str, Sequence[Trained]]) -> pd.DataFrame:
    curves = [
        each.curve.assign(model=model, member=n, kept=each.curve["update"] == each.kept_update)
        for model, members in models.items()
        for n, each in enumerate(members, 1)
    ]
    columns = ["model", "member", "update", "train_loss", "validation_loss", "kept"]
    return pd.concat(curves, ignore_index=True)[columns]
