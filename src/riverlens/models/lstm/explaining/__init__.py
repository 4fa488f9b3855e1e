"""What an LSTM's output rests on, how far back it looks, and what its cells hold."""

from collections.abc import Sequence

from riverlens.models.lstm.explaining.probes import probe_tables
from riverlens.models.lstm.explaining.sample import Budget
from riverlens.models.lstm.explaining.tables import influence_tables
from riverlens.models.trees.explaining.sample import feature_table
from riverlens.postprocess.calibration import Fitted
from riverlens.tables import Tables
from riverlens.tasks import TaskMap

# The tables that a run of many catchments gathers, from those that have them.
COMBINED = ("influence", "influence_summary", "influence_seasons", "probes", "probe_controls")


def lstm_tables(
    fitted: Fitted, tasks: TaskMap, among: tuple[str, Sequence[str]] = ("", ("",))
) -> Tables:
    """Every explanation of the verified networks.

    `among` is the catchment's id and all of the run's, which share one budget. The first of them
    get the costly methods.
    """
    dataset, lstm = fitted.dataset, fitted.verified.lstm
    assert lstm is not None
    budget = Budget.of(dataset.study.explain, *among)
    tables = influence_tables(dataset, lstm, budget, tasks)
    tables |= probe_tables(dataset, lstm, budget, tasks) | {"features": feature_table(dataset)}
    return {name: table for name, table in tables.items() if len(table) or name == "importance"}
