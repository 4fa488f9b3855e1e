"""A run for each of many catchments."""

import logging
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from riverlens.errors import InputError
from riverlens.study import Study
from riverlens.study.catchments import CatchmentSettings
from riverlens.tasks import Tasks, in_turn
from riverlens.verification.regional import combine_tables, overview_table, summary_table
from riverlens.workflow.catchments.catchment_studies import Catchment, Region
from riverlens.workflow.catchments.regional_result import RegionalRun
from riverlens.workflow.execution.store import Store
from riverlens.workflow.fitting import with_model_resolved
from riverlens.workflow.folder.loading import OnDemand
from riverlens.workflow.pipeline import run_on_records
from riverlens.workflow.result import Run

log = logging.getLogger(__name__)

COMBINED_TABLES = (
    *("hindcast", "scores", "verdicts", "periods"),
    *("importance", "events", "event_scores"),
)


@dataclass(frozen=True)
class Outcome:
    """A catchment's run, or the reason why it has none."""

    run: Run | None = None
    failure: str = ""
    warnings: tuple[str, ...] = ()


class _Shelf:
    """Runs wait on disk, since the forests of hundreds of rivers would not fit in memory."""

    def __init__(self, scratch: Path | None) -> None:
        self._folder = tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True)
        self._store, self._places = Store(Path(self._folder.name)), dict[str, str | Run]()

    def put(self, catchment: str, run: Run) -> None:
        key = str(len(self._places))
        self._places[catchment] = key if self._store.put(key, run) else run

    def get(self, catchment: str) -> Run:
        place = self._places[catchment]
        return self._store.get(place) if isinstance(place, str) else place


def run_catchments(
    study: Study, settings: CatchmentSettings, tasks: Tasks, scratch: Path | None = None
) -> RegionalRun:
    """Each catchment is one task. Its records are read here, and travel with it."""
    region = Region(study := with_model_resolved(study), settings)
    status = region.attributes.assign(status="failed", message="", unit="")
    readable = []
    for catchment in tasks.watch(region.ids, len(region.ids), "Reading catchments"):
        try:
            readable.append(region.read(catchment))
        except InputError as error:
            status.loc[catchment, "message"] = str(error)
            log.warning("Catchment %s is left out. %s", catchment, error)

    shelf, tables = _Shelf(scratch), {}
    with closing(tasks.stream(run_catchment, None, readable, "Fitting catchments")) as finished:
        for position, outcome in finished:
            catchment = readable[position].id
            for warning in outcome.warnings:
                log.warning("Catchment %s: %s", catchment, warning)
            if (run := outcome.run) is None:
                status.loc[catchment, "message"] = outcome.failure
                log.warning("Catchment %s is left out. %s", catchment, outcome.failure)
                continue
            facts = "fitted", " ".join(outcome.warnings), run.feature_set.target_gauge.unit
            status.loc[catchment, ["status", "message", "unit"]] = facts
            tables[catchment] = {name: run.tables[name] for name in COMBINED_TABLES}
            shelf.put(catchment, run)
    if not tables:
        raise InputError(
            f"No catchment could be fitted. The first, {region.ids[0]}: {status.message.iloc[0]}"
        )
    fitted = [catchment for catchment in region.ids if catchment in tables]
    combined = combine_tables({catchment: tables.pop(catchment) for catchment in fitted})
    overview = overview_table(combined)
    combined |= {
        "catchments": status.rename_axis("catchment").reset_index(),
        "overview": overview,
        "summary": summary_table(overview),
    }
    return RegionalRun(study, OnDemand(fitted, shelf.get), combined)


def run_catchment(_: None, catchment: Catchment) -> Outcome:
    with _holding_warnings() as warnings:
        try:
            run = run_on_records(catchment.study, catchment.records, catchment.given, in_turn)
        except InputError as error:
            # Without the study's path, which is not the same each time that this result is used.
            return Outcome(failure=str(error).removeprefix(f"{catchment.study.source}: "))
        except MemoryError:
            raise  # The machine's fault, which must not be stored as this catchment's result.
        except Exception as error:
            return Outcome(
                failure=f"riverlens failed on it ({type(error).__name__}: {error}). Run this "
                "catchment as a study of its own to see where, and report it."
            )
    return Outcome(run, warnings=tuple(warnings))


@contextmanager
def _holding_warnings() -> Iterator[list[str]]:
    """This thread's warnings, to be passed on with the catchment's id wherever it ran."""
    held: list[str] = []
    thread = threading.get_ident()

    class Holder(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                record.held = True  # The command line then does not print it a second time.
                held.append(record.getMessage())

    holder, logger = Holder(logging.WARNING), logging.getLogger("riverlens")
    logger.addHandler(holder)
    try:
        yield held
    finally:
        logger.removeHandler(holder)
