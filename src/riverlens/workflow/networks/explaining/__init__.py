"""What an LSTM's output rests on, how far back it looks, and what its cells hold."""

from collections.abc import Sequence

from riverlens.tables import Tables
from riverlens.tasks import TaskMap
from riverlens.workflow.explaining.scope import feature_table
from riverlens.workflow.fitting import Fitted
from riverlens.workflow.networks.explaining.budget import Portion
from riverlens.workflow.networks.explaining.influence import influence_tables
from riverlens.workflow.networks.explaining.probing import probe_tables

# The tables that a run of many catchments gathers, from those that have them.
COMBINED = ("influence", "influence_summary", "influence_seasons", "probes", "probe_controls")


def lstm_tables(
    fitted: Fitted, tasks: TaskMap, among: tuple[str, Sequence[str]] = ("", ("",))
) -> Tables:
    """Every explanation of the verified networks.

    `among` is the catchment's id and all of the run's, which share one budget. The first of them
    get the costly methods.
    """
    problem, lstm = fitted.problem, fitted.verified.lstm
    assert lstm is not None
    portion = Portion.of(problem.study.explain, *among)
    tables = influence_tables(problem, lstm, portion, tasks)
    tables |= probe_tables(problem, lstm, portion, tasks) | {"features": feature_table(problem)}
    return {name: table for name, table in tables.items() if len(table) or name == "importance"}
