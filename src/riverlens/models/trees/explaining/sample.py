"""One lead's model, and the rows on which it is explained."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.dataset import Problem
from riverlens.diagnostics.what_if import Record
from riverlens.features import Inputs
from riverlens.features.groups import describe_groups, recent_span
from riverlens.models.trees.model import Model
from riverlens.postprocess.calibration import Fitted
from riverlens.sampling import sample_by_activity
from riverlens.study.explain import ExplainSettings


@dataclass(frozen=True)
class Scope:
    """`rows` are a sample of `all_rows` of a `part`, each standing for `weights` of them."""

    fitted: Fitted
    lead: pd.Timedelta
    part: str
    all_rows: np.ndarray
    rows: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, fitted: Fitted, lead: pd.Timedelta) -> Self:
        problem, settings = fitted.problem, fitted.problem.study.explain
        part, mask = problem.explained
        rows = problem.rows(mask, lead)
        sample = eventful(problem, rows, lead, settings.rows)
        return cls(fitted, lead, part, rows, *sample)

    @property
    def problem(self) -> Problem:
        return self.fitted.problem

    @property
    def settings(self) -> ExplainSettings:
        return self.problem.study.explain

    @property
    def model(self) -> Model:
        return self.fitted.verified.forests[self.lead]

    @cached_property
    def inputs(self) -> Inputs:
        return self.problem.inputs[self.rows]

    @cached_property
    def training_rows(self) -> np.ndarray:
        return self.problem.rows(self.problem.holdout.train, self.lead)

    @cached_property
    def features(self) -> pd.DataFrame:
        return feature_table(self.problem)

    @cached_property
    def series_shares(self) -> pd.DataFrame:
        return self.problem.feature_set.series_shares()

    @cached_property
    def names(self) -> np.ndarray:
        return self.features.feature.to_numpy(object)

    def training(self) -> tuple[Inputs, np.ndarray, np.ndarray]:
        """What the model was fitted on, as `Recipe.fit` takes it."""
        rows = self.training_rows
        return self.problem.inputs, self.problem.observed(self.lead)[rows], rows

    def with_lead(self, table: pd.DataFrame) -> pd.DataFrame:
        """The lead goes first, or after the part."""
        table = table.copy()
        table.insert(int(table.columns[0] == "part"), "lead_hours", self.lead / HOUR)
        return table


def eventful(
    problem: Problem, rows: np.ndarray, lead: pd.Timedelta, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """About `size` of the rows, mostly those in which the river moves, and their weights."""
    change = np.nan_to_num(problem.observed(lead)[rows] - problem.inputs.last_known[rows])
    chosen, stands_for = sample_by_activity(np.abs(change), size, problem.study.seed)
    # A draw of a few rows can come up empty.
    return (rows[chosen], stands_for) if len(chosen) else (rows[:1], np.ones(1))


def feature_table(problem: Problem) -> pd.DataFrame:
    recent = recent_span(problem.study.explain.recent, problem.clock)
    return describe_groups(problem.feature_set, recent).assign(recent_hours=recent / HOUR)


def record_of(problem: Problem) -> Record:
    return Record(problem.feature_set, problem.clock, problem.records.values, problem.inputs)
