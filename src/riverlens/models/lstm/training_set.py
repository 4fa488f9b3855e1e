"""What the networks learn from: every catchment's record, standardised without the test period."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from riverlens.dataset import Problem
from riverlens.models.lstm.network.batches import Record
from riverlens.models.lstm.scaler import Encoding, Lesson, learn_encodings
from riverlens.records.units import measure_of
from riverlens.splits import Fold, apart_from


@dataclass(frozen=True)
class Chapter:
    """The little of a catchment's problem that training needs, so that hundreds fit in memory."""

    lesson: Lesson
    folds: list[Fold]
    unseen: np.ndarray  # the test period, and the rows that share a lead's reach with it
    window: int

    @classmethod
    def of(cls, problem: Problem) -> Self:
        nothing = np.empty((len(problem.inputs), 0))
        inputs = replace(problem.inputs, unrest=nothing, ages=nothing)
        # A flow from before the weather's record would teach floods that come without rain.
        observed = {
            lead: np.where(problem.can_issue, problem.observed(lead), np.nan)
            for lead in problem.leads
        }
        return cls(
            Lesson(problem.feature_set, inputs, observed, problem.holdout.train),
            problem.folds,
            ~apart_from(~problem.in_test, problem.in_test, problem.clock.steps(problem.horizon)),
            problem.clock.steps(problem.feature_set.window),
        )


@dataclass(frozen=True)
class TrainingSet:
    """A record for each catchment, with its folds. Without folds, all of it is learned from."""

    records: list[Record]
    folds: list[list[Fold]]
    encoding: Encoding  # any catchment's, for staging outages
    checkpoints: Path | None

    def for_member(self, member: int) -> list[Record]:
        """Members take turns over the folds, so that together they learn from all of them."""
        if not self.folds:
            return self.records
        turns = (folds[turn_of(member, len(folds))] for folds in self.folds)
        return [
            replace(record, train=fold.train, validation=fold.judge)
            for record, fold in zip(self.records, turns, strict=True)
        ]


def turn_of(member: int, folds: int) -> int:
    """The fold that a member leaves out. The first, which the grid trains, has the latest."""
    return folds - 1 - member % folds


def is_depth(unit: str) -> bool:
    """Only as a depth of water does a flow mean the same in catchments of any size."""
    return measure_of(unit) == "depth rate" or unit == "mm"


def encodings_of(chapters: Sequence[Chapter]) -> list[Encoding]:
    unit = chapters[0].lesson.feature_set.target_gauge.unit
    return learn_encodings([chapter.lesson for chapter in chapters], own_scales=not is_depth(unit))


def standardised(attributes: pd.DataFrame, taught: Sequence[str]) -> pd.DataFrame:
    """By the catchments that train. What is equal in those taught nothing, so it is 0 in all."""
    known = attributes.loc[list(taught)]
    spread = known.std(ddof=0).where(known.nunique() > 1)
    return ((attributes - known.mean()) / spread).fillna(0).astype(np.float32)


def make_training_set(
    chapters: Sequence[Chapter],
    encodings: Sequence[Encoding],
    attributes: np.ndarray,
    checkpoints: Path | None,
    *,
    with_test: bool = False,
) -> TrainingSet:
    """`attributes` has a row for each chapter. Only a refit is `with_test`."""
    records = [
        _record(chapter, encoding, own, with_test)
        for chapter, encoding, own in zip(chapters, encodings, attributes, strict=True)
    ]
    folds = [] if with_test else [chapter.folds for chapter in chapters]
    return TrainingSet(records, folds, encodings[0], checkpoints)


def _record(chapter: Chapter, encoding: Encoding, own: np.ndarray, with_test: bool) -> Record:
    lesson, nowhere = chapter.lesson, np.zeros_like(chapter.unseen)
    if with_test:
        return encoding.record(lesson._replace(learns=~nowhere), own, nowhere)
    # A test period that comes first would otherwise warm up the first sequences of training.
    inputs = replace(lesson.inputs, X=np.where(chapter.unseen[:, None], np.nan, lesson.inputs.X))
    return encoding.record(lesson._replace(inputs=inputs), own, nowhere)
