"""The ensemble as a kind of model."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from riverlens.clock import DAY
from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.features import Feature, alone
from riverlens.features.learning import FeatureSource, ModelInputs
from riverlens.models.base import Fit, Schema
from riverlens.models.conceptual.kind import Conceptual, conceptual_inputs
from riverlens.models.trees.kind import Hybrid
from riverlens.study import Study
from riverlens.study.series import RIVER_KINDS


class EnsembleKind(Hybrid):
    """A simulation, or a target that is no river, has no conceptual model and gets the hybrid."""

    name, label = "ensemble", "ensemble of the hybrid and the conceptual model"
    draws_rain = True
    words: ClassVar[Mapping[str, str]] = Hybrid.words | {  # type: ignore[operator]
        "shap": "its linear term plus its SHAP value in the forest, in the ensemble's hybrid member"
    }

    def resolve(self, study: Study) -> Study:
        if study.forecasts_river:
            return super().resolve(study)
        model = study.model.model_copy(update={"type": Hybrid.name})
        return Hybrid().resolve(study.model_copy(update={"model": model}))

    def inputs(self, source: FeatureSource) -> ModelInputs:
        features = super().inputs(source).features
        if not source.study.forecasts_river:
            return ModelInputs(features)
        if source.study.features.defaults:
            features = [*features, *_upstream_past(source), *_rain_on_a_rise(source)]
        features = sorted(features, key=lambda feature: feature.looks_ahead)
        return conceptual_inputs(source)._replace(features=features)

    def fit(self, dataset: Dataset, tasks: TaskMap, checkpoints: Path | None) -> Fit:
        from riverlens.models.ensemble.fitting import fit_ensemble

        return fit_ensemble(dataset, tasks)

    def schema(self) -> Schema:
        from riverlens.models.ensemble.model import Ensemble
        from riverlens.models.ensemble.transfer import TransferFunction

        classes: Schema = {
            Ensemble: "hybrid conceptual transfer kept highest weights backup_weights "
            "transfer_weights slack",
            TransferFunction: "layout spans shares heavy coefficients",
        }
        return {**classes, **super().schema(), **Conceptual().schema()}


def _rain_on_a_rise(source: FeatureSource) -> list[Feature]:
    """Fresh rain counts for more once the river has begun to answer. That takes a year to learn."""
    target, step = source.study.target.series, source.clock.step
    if not source.rain:
        return []
    rise = Feature(alone(target), "rise", 2 * step, scaled=True)
    steep = float(np.nanquantile(np.append(source.known.feature(rise), 0), 0.985))
    if not steep or source.training[target].count() < 365 * DAY / step:
        return []
    rain = Feature(source.rain, wetness=rise, half_wet=steep)
    sums = [replace(rain, take="sum", window=n * step, lag=n * step) for n in (2, 4)]
    return [rain, replace(rain, lag=step), *sums]


def _upstream_past(source: FeatureSource) -> list[Feature]:
    """Lags and means of the other river gauges, for a hybrid that may not use their changes."""
    study, step, features = source.study, source.clock.step, []
    for name, gauge in source.gauges.items():
        if gauge.kind in RIVER_KINDS and name != study.target.series:
            latest = Feature(alone(name), scaled=True)
            features += [Feature(alone(name)), *(replace(latest, lag=n * step) for n in (1, 2, 4))]
            windows = source.defaults.spans(steps=[6], hours=[6, 12, 24], least_steps=2)
            features += [replace(latest, take="mean", window=window) for window in windows]
    return features
