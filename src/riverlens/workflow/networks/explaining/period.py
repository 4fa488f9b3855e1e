"""The rows on which an LSTM is looked into."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from riverlens.models.lstm import Lstm
from riverlens.workflow.problem import Problem


@dataclass(frozen=True)
class Period:
    """The `rows` of a `part` that have an output. They need no observation."""

    problem: Problem
    part: str
    rows: np.ndarray

    @classmethod
    def explained(cls, problem: Problem, lstm: Lstm) -> Self:
        part, mask = problem.explained
        return cls(problem, part, answered(problem, lstm, mask))

    @cached_property
    def labels(self) -> pd.DatetimeIndex:
        """Of all the problem's rows."""
        return self.problem.clock.label(pd.DatetimeIndex(self.problem.target.index))

    @cached_property
    def rain(self) -> pd.Series:
        """The catchment's, in the period. It is all missing in a study without rain."""
        rain = self.problem.catchment_rain[self.rows] if self.problem.feature_set.rain else np.nan
        return pd.Series(rain, self.labels[self.rows])


def answered(problem: Problem, lstm: Lstm, mask: np.ndarray) -> np.ndarray:
    """The rows of a mask that have an output. Those with a whole window, if there are several."""
    rows = np.flatnonzero(mask & problem.can_issue)
    whole = rows[rows >= np.argmax(problem.can_issue) + lstm.window - 1]
    return whole if len(whole) > 1 else rows


def probes_of(problem: Problem) -> dict[str, np.ndarray]:
    """The probes that this catchment has any value of."""
    values = problem.records.values
    names = [name for name, series in problem.study.series.items() if series.role == "probe"]
    return {
        name: values[name].to_numpy() for name in names if name in values and values[name].count()
    }
