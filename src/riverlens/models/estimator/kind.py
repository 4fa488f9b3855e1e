"""A scikit-learn regressor as a kind of model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.errors import InputError, blaming
from riverlens.models.base import Fit, Schema
from riverlens.models.trees.kind import Hybrid
from riverlens.study import Study
from riverlens.study.estimators import UNLISTED, named_estimator


class EstimatorKind(Hybrid):
    """A regressor of the user's choice, with the hybrid's features and backup."""

    name = "estimator"
    label = "scikit-learn regressor"
    words: ClassVar[Mapping[str, str]] = {
        "shap": "its SHAP value, which is sampled unless the regressor is a forest, LightGBM or "
        "XGBoost",
    }

    def resolve(self, study: Study) -> Study:
        _estimator(study)  # A wrong option must not wait for the records to be read.
        return study

    def fit(self, dataset: Dataset, tasks: TaskMap, checkpoints: Path | None) -> Fit:
        from riverlens.models.estimator.model import EstimatorConfig, EstimatorModel
        from riverlens.models.trees.config import default_configs
        from riverlens.models.trees.fitting import fit_configs

        configs = {
            lead: EstimatorConfig(**vars(config), estimator=_estimator(dataset.study))
            for lead, config in default_configs(dataset, Hybrid.name).items()
        }
        return fit_configs(dataset, self.name, dict(configs), tasks, EstimatorModel)

    def schema(self) -> Schema:
        from riverlens.models.estimator.model import EstimatorLead, EstimatorModel

        added = {
            EstimatorModel: "kind by_lead blind",
            EstimatorLead: "blend=linear regressor=trees",
        }
        return {**added, **super().schema()}


def _estimator(study: Study) -> Any:
    estimator = study.model.estimator
    if not isinstance(estimator, str):
        return estimator
    with blaming(study.source):
        if estimator == UNLISTED:
            raise InputError(
                "[model] estimator was given in Python, and a study cannot name it. Fit it again "
                "with riverlens.fit, or name another."
            )
        return named_estimator(estimator, study.model.options or {})
