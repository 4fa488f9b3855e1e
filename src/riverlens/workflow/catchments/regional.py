"""A model of its own for each of many catchments."""

from contextlib import closing
from pathlib import Path

from riverlens.study import Study
from riverlens.study.catchments import CatchmentSettings
from riverlens.tasks import Tasks, in_turn
from riverlens.workflow.catchments.catchment_studies import Catchment, Region
from riverlens.workflow.catchments.regional_result import RegionalRun
from riverlens.workflow.catchments.roster import Outcome, Roster, attempt
from riverlens.workflow.fitting import with_model_resolved
from riverlens.workflow.pipeline import run_on_records


def run_catchments(
    study: Study, settings: CatchmentSettings, tasks: Tasks, scratch: Path | None = None
) -> RegionalRun:
    """Each catchment is one task. Its records are read here, and travel with it."""
    roster = Roster(Region(study := with_model_resolved(study), settings), scratch)
    readable = list(roster.read(tasks.watch))
    with closing(tasks.stream(run_catchment, None, readable, "Fitting catchments")) as finished:
        for position, outcome in finished:
            roster.note(readable[position].id, outcome)
    return roster.result(study, {})


def run_catchment(_: None, catchment: Catchment) -> Outcome:
    study, records, given = catchment.study, catchment.records, catchment.given
    return attempt(catchment, lambda: run_on_records(study, records, given, in_turn))
