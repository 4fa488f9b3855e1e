"""The hybrid and the plain forest, as kinds of model."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import ClassVar

from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.features.learning import FeatureSource, ModelInputs
from riverlens.models.base import Fit, ModelKind, Schema
from riverlens.study import Study
from riverlens.study.model import ModelSettings


class Forest(ModelKind):
    """A random forest on the target itself: the hybrid with no anchor and no ridge."""

    name = "forest"
    label = "plain forest"
    is_linear = False
    words: ClassVar[Mapping[str, str]] = {"trees": "The whole model", "shap": "its SHAP value"}

    def resolve(self, study: Study) -> Study:
        from riverlens.models.trees.config import forest_settings

        settings = asdict(forest_settings(study, self.name))
        keys = [key for key in ModelSettings.model_fields if key in settings]
        spelt = {key: "none" if settings[key] is None else settings[key] for key in keys}
        return study.model_copy(update={"model": study.model.model_copy(update=spelt)})

    def inputs(self, source: FeatureSource) -> ModelInputs:
        lags = source.lags(scaled=self.is_linear)
        ahead = source.ahead(on_wetness=self.is_linear)
        return ModelInputs([*lags, *source.details(), *ahead])

    def fit(self, dataset: Dataset, tasks: TaskMap, checkpoints: Path | None) -> Fit:
        from riverlens.models.trees.fitting import fit_trees

        return fit_trees(dataset, self.name, tasks)

    def schema(self) -> Schema:
        from riverlens.models.trees.model import LeadModel, LinearPart, TreeModel

        return {
            TreeModel: "kind by_lead blind",
            LeadModel: "blend=linear trees",
            LinearPart: "scale anchored columns centre=mean spread=std coefficients intercept "
            "forest_share forest_weight highest_anchor largest_ridge",
        }


class Hybrid(Forest):
    """A ridge regression on the change from the last known value, and a forest on its residuals."""

    name = "hybrid"
    label = "hybrid model"
    explains_change = True
    is_linear = True
    words: ClassVar[Mapping[str, str]] = {
        "trees": "The hybrid's forest only, without its linear part",
        "shap": "its linear term plus its SHAP value in the forest",
    }
