"""Trained networks, and the run that they give in one catchment."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from riverlens.lstm.weights import Weights
from riverlens.models.encoding import Encoding
from riverlens.models.lstm import Lstm
from riverlens.tables import Tables
from riverlens.tasks import TaskMap
from riverlens.workflow.fitting import Fitted
from riverlens.workflow.networks.fitting import fitted_from
from riverlens.workflow.networks.training_set import turn_of
from riverlens.workflow.problem import Problem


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
