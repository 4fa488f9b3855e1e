"""The LSTM as a kind of model: its settings, its inputs and its folds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from riverlens.clock import DAY, duration_words
from riverlens.common.extras import require_extra
from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.errors import InputError, blaming
from riverlens.features import Feature, alone
from riverlens.features.learning import FeatureSource, ModelInputs
from riverlens.models.base import Fit, ModelKind, RegionalFit, Schema
from riverlens.splits import Fold, make_folds, require_rows
from riverlens.study import Study
from riverlens.study.series import RIVER_KINDS
from riverlens.study.split import SplitSettings

MOST_WINDOW_STEPS = 10_000
_BLOCKS, _MOST_FOLDS = 8, 4
_YEAR = 365 * DAY
# A year of hours would cost 24 times a year of days. The flow tells a forecast how wet the
# catchment is, so it needs less of the past than a simulation.
_FORECAST_STEPS, _SIMULATION_STEPS = 120, 720


class LstmKind(ModelKind):
    label = "LSTM"
    words: ClassVar[Mapping[str, str]] = {
        "lags": "The LSTM does not use them: it reads every step of its window.",
        "folds": "The folds also chose when training stopped, so their skill is too hopeful.",
    }

    def resolve(self, study: Study) -> Study:
        require_extra("lstm", 'type = "lstm"')
        if study.catchments:
            return study  # Its defaults follow the amount of data.
        with blaming(study.source):
            study.explain.check_catchments(())
        model = study.model.model_copy(update=study.model.lstm_keywords())
        return study.model_copy(update={"model": model})

    def inputs(self, source: FeatureSource) -> ModelInputs:
        """Each series' value at every step of a window."""
        study = source.study
        step = source.clock.step
        features = []
        for name, gauge in source.gauges.items():
            is_target = name == study.target.series
            if study.target.leads and (is_target or gauge.kind in RIVER_KINDS):
                # A step's change is tiny beside the river's range, and would take long to learn.
                height = Feature(alone(name), scaled=True)
                features += [height, Feature(height.sources, "change", step, scaled=True)]
            elif not is_target:
                features.append(Feature(alone(name)))
        features += [*(detail for detail in source.details() if not detail.lag), *source.ahead()]
        return ModelInputs(features, features, _window_steps(study, step) * step)

    def folds(
        self, study: Study, split: SplitSettings, train: np.ndarray, units: np.ndarray, gap: int
    ) -> list[Fold]:
        """Each member leaves out one of the last blocks, so that folds cost no more training."""
        require_rows(len(units), _BLOCKS, "The training period")
        blocks = make_folds(SplitSettings(folds=_BLOCKS, scheme="blocked"), train, units, gap)
        return blocks[-min(study.model.lstm_keywords()["members"], _MOST_FOLDS) :]

    def fit(self, dataset: Dataset, tasks: TaskMap, checkpoints: Path | None) -> Fit:
        """One river is a region of one catchment, with no name and no attributes."""
        data = {"": self.training_data(dataset)}
        attributes = pd.DataFrame(index=[""])
        trained = self.fit_region(dataset.study, data, attributes, tasks, checkpoints)
        return trained.fit("", dataset, [""])

    def training_data(self, dataset: Dataset) -> Any:
        from riverlens.models.lstm.training import TrainingData

        return TrainingData.of(dataset)

    def fit_region(self, *arguments: Any, **keywords: Any) -> RegionalFit:
        from riverlens.models.lstm.training import train_networks

        return train_networks(*arguments, **keywords)

    def regional_fit(self) -> type[RegionalFit]:
        from riverlens.models.lstm.fitting import TrainedNetworks

        return TrainedNetworks

    def schema(self) -> Schema:
        from riverlens.models.lstm.model import Lstm
        from riverlens.models.lstm.scaler import Scaler

        return {
            Lstm: "encoding=scaler members attributes window blind stride step",
            Scaler: "leads scale never_negative series heights centre spread output_centre "
            "output_spread",
        }


def _window_steps(study: Study, step: pd.Timedelta) -> int:
    if (window := study.model.window) is None:
        if step >= DAY:
            return max(_YEAR // step, 2)
        horizon = max(study.target.leads, default=0 * step) // step
        usual = _FORECAST_STEPS if horizon else _SIMULATION_STEPS
        return min(max(usual, 3 * horizon), MOST_WINDOW_STEPS)
    if window % step or not 2 <= window // step <= MOST_WINDOW_STEPS:
        raise InputError(
            f"[model] window is {duration_words(window)}. Give a whole number of steps of "
            f"{duration_words(step)}, from 2 to {MOST_WINDOW_STEPS:,}."
        )
    return window // step
