"""One lead's model, and the rows on which it is explained."""

from functools import cached_property

import numpy as np
import pandas as pd

from riverlens.clock import HOUR
from riverlens.dataset import Dataset
from riverlens.features import Inputs
from riverlens.models.trees.config import TreeConfig
from riverlens.models.trees.model import LeadModel
from riverlens.study.explain import ExplainSettings


class ExplainSample:
    """The verified `model` of a lead, those of its folds, and the rows that explain them.

    `rows` are a sample of `all_rows` of a `part`, each standing for `weights` of them.
    """

    def __init__(
        self, dataset: Dataset, lead: pd.Timedelta, config: TreeConfig, models: list[LeadModel]
    ) -> None:
        self.dataset = dataset
        self.lead = lead
        self.config = config
        *self.fold_models, self.model = models
        self.part, mask = dataset.explained
        self.all_rows = dataset.rows(mask, lead)
        self.rows, self.weights = dataset.explained_sample(lead)

    @property
    def settings(self) -> ExplainSettings:
        return self.dataset.study.explain

    @cached_property
    def inputs(self) -> Inputs:
        return self.dataset.inputs[self.rows]

    @cached_property
    def training_rows(self) -> np.ndarray:
        return self.dataset.rows(self.dataset.holdout.train, self.lead)

    @cached_property
    def features(self) -> pd.DataFrame:
        return self.dataset.feature_table()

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
