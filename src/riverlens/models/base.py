"""The interface of every kind of model, and all that the rest of riverlens knows of one.

A `ModelKind` chooses its inputs and fits a `Model` for each fold, which together are a `Fit`.
`kinds.KINDS` lists the kinds, and `persistence` is the smallest example.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd

from riverlens.common.tables import Tables
from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.features import FeatureSet, Gauge, Inputs
from riverlens.features.learning import FeatureSource, ModelInputs
from riverlens.splits import Fold, make_folds
from riverlens.study import Study
from riverlens.study.split import SplitSettings

Leads = Sequence[pd.Timedelta]
ByLead = dict[pd.Timedelta, np.ndarray]
# For each saved class, its keys in the file. "key=field" is for a field of another name.
Schema = Mapping[type, str]

IMPORTANCE_COLUMNS = ["part", "lead_hours", "method", "feature", "series", "share"]


class Attribution(NamedTuple):
    """A forecast's parts: in each row, `base` plus all `contributions` is its value."""

    base: np.ndarray
    contributions: np.ndarray


class Model(ABC):
    """A fitted model for all leads: a frozen dataclass, which may hold other models.

    `kind` is its name in `KINDS`, and `method` that of its attributions.
    """

    kind: str
    method: ClassVar[str]

    @abstractmethod
    def predict(self, inputs: Inputs, leads: Leads) -> ByLead:
        """The forecast of each row, in the target's unit. Hindcast and live use both call this."""

    @abstractmethod
    def attribute(
        self, feature_set: FeatureSet, inputs: Inputs, leads: Leads
    ) -> dict[pd.Timedelta, Attribution]:
        """Share the forecasts out among the features of `terms`."""

    def terms(self, feature_set: FeatureSet) -> FeatureSet:
        """The feature set that contributions belong to."""
        return feature_set

    def columns(self, lead: pd.Timedelta) -> np.ndarray | slice:
        """The terms that count at a lead."""
        return slice(None)

    def without_target(self) -> "Model":
        """The backup for a dead target gauge, which any model that reads other gauges must have.

        It also answers lead zero, with an estimate of the missing reading.
        """
        raise NotImplementedError

    def state(self, feature_set: FeatureSet, inputs: Inputs) -> Iterable[str]:
        """Sentences on the water in the catchment at the one row of `inputs`."""
        return ()

    def flags(
        self, target: Gauge, inputs: Inputs, lead: pd.Timedelta, value: float
    ) -> Iterable[str]:
        """What the model itself has to say about its forecast for the one row of `inputs`."""
        return ()

    def lime(
        self, inputs: Inputs, lead: pd.Timedelta, tables: Mapping[str, pd.DataFrame]
    ) -> pd.DataFrame | None:
        """LIME's explanation of the one row of `inputs`, if the run's tables allow one."""
        return None

    def validate(self) -> None:  # noqa: B027
        """Raise ValueError if arrays from a file are not safe to compute with."""


class FoldModel(NamedTuple):
    """A model, and a mask of the rows that it answers for without having learned from them."""

    validation: np.ndarray
    model: Model


@dataclass(frozen=True)
class Fit:
    """A model for each of the dataset's folds, then the verified one, then any refitted one.

    `tables` came of fitting. A model that is costly to run sets `max_rows`, which bounds each
    simulated outage and spares it the diagnostics that need many predictions.
    """

    dataset: Dataset
    models: Sequence[Model]
    tables: Tables = field(default_factory=dict)
    max_rows: int | None = None

    @property
    def is_costly(self) -> bool:
        return self.max_rows is not None

    @property
    def verified(self) -> Model:
        return self.models[len(self.dataset.folds)]

    @property
    def out_of_fold(self) -> list[FoldModel]:
        """The models of the folds, and last that of the test period."""
        folds = [*self.dataset.folds, self.dataset.holdout]
        return [FoldModel(fold.validation, self.models[n]) for n, fold in enumerate(folds)]

    def explain(self, forecasts: ByLead, tasks: TaskMap) -> Tables:
        """The kind's own tables, with `importance` among them. `forecasts` are the hindcast's."""
        numbers = {"lead_hours": float, "share": float}
        return {"importance": pd.DataFrame(columns=IMPORTANCE_COLUMNS).astype(numbers)}


class RegionalFit(Protocol):
    """One model for many catchments. A region's run gathers their tables that are `combined`."""

    combined: ClassVar[tuple[str, ...]]
    own_tables: ClassVar[tuple[str, ...]]  # the names that its `tables` can have
    keys: ClassVar[str]  # those that are saved, as in a `Schema`: all but the `tables`

    @property
    def tables(self) -> Tables: ...

    def validate(self) -> None:
        """As for a `Model`."""

    def fit(self, catchment: str, dataset: Dataset, among: Sequence[str]) -> Fit:
        """Its fit in one catchment. Those `among` share the budget for explanations."""

    def models(self, catchment: str) -> Sequence[Model]:
        """The verified and any refitted model of a catchment."""

    def beyond_training(self, catchment: str) -> list[str]:
        """The catchment's attributes that lie outside the range of those it learned from."""


class ModelKind(ABC):
    """What `[model] type` names. Every run imports its module, so keep that light.

    It `explains_change` if its base is the last known value. One that `draws_rain` has traces that
    differ in the rain to come, and its forecast may be moved to stay among them. `words` are its
    own sentences in a report, by their place.
    """

    label: ClassVar[str]
    explains_change: ClassVar[bool] = False
    draws_rain: ClassVar[bool] = False
    words: ClassVar[Mapping[str, str]] = {"lags": "The model does not use them."}

    def resolve(self, study: Study) -> Study:
        """The study with the model's defaults spelt out. A run starts with this."""
        return study

    @abstractmethod
    def inputs(self, source: FeatureSource) -> ModelInputs:
        """What the model reads, chosen on the training rows."""

    def folds(
        self, study: Study, split: SplitSettings, train: np.ndarray, units: np.ndarray, gap: int
    ) -> list[Fold]:
        """The folds for cross-validation, unless the study has a validation period."""
        return make_folds(split, train, units, gap)

    @abstractmethod
    def fit(self, dataset: Dataset, tasks: TaskMap, checkpoints: Path | None) -> Fit:
        """Fit each of `dataset.training_folds`. Files in `checkpoints` outlive a stopped run."""

    @abstractmethod
    def schema(self) -> Schema:
        """The classes that a saved model is made of, with the `Model` itself first."""

    def training_data(self, dataset: Dataset) -> Any:
        """For a regional model: the little of one catchment that `fit_region` needs."""
        raise NotImplementedError

    def fit_region(
        self,
        study: Study,
        training_data: Mapping[str, Any],
        attributes: pd.DataFrame,
        tasks: TaskMap,
        checkpoints: Path | None,
    ) -> RegionalFit:
        """For a regional model: the fit to all catchments that have a row of `attributes`."""
        raise NotImplementedError

    def regional_fit(self) -> type[RegionalFit]:
        """For a regional model: the dataclass that `fit_region` gives."""
        raise NotImplementedError
