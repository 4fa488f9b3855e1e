"""Persistence: the river stays as it was last read. Every other model must beat this one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.features import Feature, FeatureSet, Inputs, alone
from riverlens.features.learning import FeatureSource, ModelInputs
from riverlens.models.base import Attribution, ByLead, Fit, Leads, Model, ModelKind, Schema


@dataclass(frozen=True)
class LastValue(Model):
    kind, method = "persistence", "none"

    def predict(self, inputs: Inputs, leads: Leads) -> ByLead:
        return dict.fromkeys(leads, inputs.last_known)

    def attribute(
        self, feature_set: FeatureSet, inputs: Inputs, leads: Leads
    ) -> dict[pd.Timedelta, Attribution]:
        return dict.fromkeys(leads, Attribution(inputs.last_known, np.zeros(inputs.X.shape)))


class Persistence(ModelKind):
    label, explains_change = "persistence model", True

    def inputs(self, source: FeatureSource) -> ModelInputs:
        return ModelInputs([Feature(alone(source.study.target.series))])

    def fit(self, dataset: Dataset, tasks: TaskMap, checkpoints: Path | None) -> Fit:
        return Fit(dataset, [LastValue() for _ in dataset.training_folds])

    def schema(self) -> Schema:
        return {LastValue: ""}
