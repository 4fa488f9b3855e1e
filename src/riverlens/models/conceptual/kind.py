"""The conceptual model as a kind of model."""

from pathlib import Path

from riverlens.common.tasks import TaskMap
from riverlens.dataset import Dataset
from riverlens.features import Feature, alone
from riverlens.features.learning import FeatureSource, ModelInputs
from riverlens.features.water import water_window
from riverlens.models.base import Fit, ModelKind, Schema
from riverlens.study.series import RIVER_KINDS


def conceptual_inputs(source: FeatureSource) -> ModelInputs:
    """The latest readings as features, and the sequence in the order that `Layout` expects."""
    gauges, clock, target = source.gauges, source.clock, source.study.target.series

    def latest(*kinds: str) -> list[Feature]:
        return [Feature(alone(n)) for n, g in gauges.items() if g.kind in kinds and n != target]

    features = [*source.water[:2], *(Feature(alone(name)) for name, _ in source.rain)]
    features += [*latest(*RIVER_KINDS), *source.water[3:]]
    features += latest("evaporation")[:1]
    return ModelInputs(features, features, water_window(clock))


class Conceptual(ModelKind):
    label, explains_change = "conceptual model", True
    draws_rain = True

    def inputs(self, source: FeatureSource) -> ModelInputs:
        return conceptual_inputs(source)

    def fit(self, dataset: Dataset, tasks: TaskMap, checkpoints: Path | None) -> Fit:
        from riverlens.models.conceptual.fitting import fit_conceptual, parameter_table

        models = fit_conceptual(dataset, tasks)
        return Fit(dataset, models, {"parameters": parameter_table(models[len(dataset.folds)])})

    def schema(self) -> Schema:
        from riverlens.models.conceptual.model import ConceptualModel, Layout
        from riverlens.models.conceptual.parameters import Catchment

        return {
            ConceptualModel: "layout catchment vector blind updates",
            Layout: "step edges nodes target rain upstream scales zones snow freezing evaporation "
            "unit usual_flow low_flow usual_rain",
            Catchment: "step_hours response_hours mean_flow mean_rain most_gain zones upstream "
            "fixed",
        }
