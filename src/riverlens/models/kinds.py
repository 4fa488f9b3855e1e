"""The kind of model that each `[model] type` names."""

from riverlens.dataset import Dataset, assemble_dataset
from riverlens.models.base import ModelKind
from riverlens.models.conceptual.kind import Conceptual
from riverlens.models.ensemble.kind import EnsembleKind
from riverlens.models.estimator.kind import EstimatorKind
from riverlens.models.lstm.kind import LstmKind
from riverlens.models.persistence import Persistence
from riverlens.models.trees.kind import Forest, Hybrid
from riverlens.records import Records
from riverlens.study import Study

KINDS: dict[str, ModelKind] = {
    "ensemble": EnsembleKind(),
    "hybrid": Hybrid(),
    "conceptual": Conceptual(),
    "forest": Forest(),
    "lstm": LstmKind(),
    "persistence": Persistence(),
    "estimator": EstimatorKind(),
}


def kind_of(study: Study) -> ModelKind:
    return KINDS[study.model.type]


def build_dataset(study: Study, records: Records, *, tested: bool = True) -> Dataset:
    """The dataset of `assemble_dataset`, with the inputs and folds of the study's own model."""
    return assemble_dataset(study, records, kind_of(study), tested=tested)
