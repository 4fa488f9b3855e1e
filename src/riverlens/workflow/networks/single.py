"""A whole run of an LSTM on one river, and the steps of it that each river of a region takes."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from riverlens.dataset import Dataset, build_dataset
from riverlens.errors import blaming
from riverlens.models.lstm.explaining import lstm_tables
from riverlens.models.lstm.fitting import TrainedNetworks, ceiling_tables
from riverlens.models.lstm.training import train_networks
from riverlens.models.lstm.training_set import TrainingData
from riverlens.radar.reading import read_study
from riverlens.records.objects import Data, given_copies
from riverlens.study import Study
from riverlens.tasks import TaskMap
from riverlens.workflow.describing import vet_records
from riverlens.workflow.pipeline import conclude
from riverlens.workflow.result import Run


def run_single(study: Study, data: Data | None, tasks: TaskMap, checkpoints: Path | None) -> Run:
    """`checkpoints` is a folder in which unfinished networks outlive the process."""
    with blaming(study.source):
        study.explain.check_catchments(())
    given = given_copies(study, data)
    with threadpool_limits(1, "blas"):
        dataset = build_dataset(with_lstm_resolved(study), read_study(study, data=data))
        vet_records(dataset)
        no_attributes = pd.DataFrame(index=[""])
        trained = train_networks(
            dataset.study, {"": TrainingData.of(dataset)}, no_attributes, tasks, checkpoints
        )
        return run_with(trained, "", dataset, given, tasks, [""])


def with_lstm_resolved(study: Study) -> Study:
    """The study with every default of the LSTM that does not depend on the records spelt out."""
    model = study.model.model_copy(update=study.model.lstm_keywords())
    return study.model_copy(update={"model": model})


def run_with(
    trained: TrainedNetworks,
    catchment: str,
    dataset: Dataset,
    given: dict[str, pd.Series],
    tasks: TaskMap,
    among: Sequence[str],
) -> Run:
    """Verify and explain the networks in one catchment. Those `among` share the explaining."""
    fitted, tables = trained.fit(catchment, dataset, tasks), trained.tables_for(catchment)
    tables |= ceiling_tables(fitted) | lstm_tables(fitted, tasks, among=(catchment, among))
    return conclude(fitted, tables, given, tasks)
