"""What has become of each catchment of a study, and the regional run that they add up to."""

import logging
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import pandas as pd

from riverlens.common.files import is_full_disk
from riverlens.common.tasks import Watch
from riverlens.errors import InputError, is_out_of_memory
from riverlens.execution.resuming import ResultStore
from riverlens.regional.catchments import Catchment
from riverlens.regional.result import RegionalRun
from riverlens.storage.loading import OnDemand
from riverlens.study import Study
from riverlens.verification.regional import (
    attribute_column,
    combine_tables,
    overview_table,
    summary_table,
)
from riverlens.workflow.result import Run

log = logging.getLogger(__name__)

Value = TypeVar("Value")

COMBINED_TABLES = (
    *("hindcast", "scores", "verdicts", "periods"),
    *("importance", "events", "event_scores"),
)


@dataclass(frozen=True)
class Outcome:
    """A catchment's run, or the reason why it has none. A waiting one's has tables alone."""

    run: Run | None = None
    failure: str = ""
    warnings: tuple[str, ...] = ()


class DiskCache(Generic[Value]):
    """Values by catchment on disk, since those of hundreds of rivers would not fit in memory."""

    def __init__(self, scratch: Path | None) -> None:
        self._folder = tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True)
        self._store = ResultStore(Path(self._folder.name))
        self._places: dict[str, str | Value] = {}

    def put(self, catchment: str, value: Value) -> None:
        key = str(len(self._places))
        self._places[catchment] = key if self._store.put(key, value) else value

    def get(self, catchment: str) -> Value:
        place = self._places[catchment]
        return self._store.get(place) if isinstance(place, str) else place


class Catchments(Protocol):
    """The catchments of a region, or the sites of a basin."""

    ids: list[str]

    @property
    def attributes(self) -> pd.DataFrame: ...

    def read(self, key: str, /) -> Catchment: ...


Places = TypeVar("Places", bound=Catchments)


class RegionStatus(Generic[Places]):
    """What has become of each catchment. One's fault is noted, and costs the others nothing."""

    def __init__(self, region: Places, scratch: Path | None, part: str = "catchment") -> None:
        self._part = part
        attributes = region.attributes.rename(columns=attribute_column)
        self.table = attributes.assign(status="failed", message="", unit="")
        self.runs = DiskCache[Run](scratch)
        self.region = region
        self.scratch = scratch
        self.combined = list(COMBINED_TABLES)
        self._tables: dict[str, dict[str, pd.DataFrame]] = {}

    def read(self, watch: Watch) -> Iterator[Catchment]:
        for catchment in watch(self.region.ids, len(self.region.ids), f"Reading {self._part}s"):
            try:
                yield self.region.read(catchment)
            except InputError as error:
                self.fail(catchment, str(error))

    def fail(self, catchment: str, reason: str) -> None:
        self.table.loc[catchment, "message"] = reason
        log.warning("%s %s is left out. %s", self._part.title(), catchment, reason)

    def note(self, catchment: str, outcome: Outcome, status: str = "fitted") -> None:
        for warning in outcome.warnings:
            log.warning("%s %s: %s", self._part.title(), catchment, warning)
        if (run := outcome.run) is None:
            self.fail(catchment, outcome.failure)
            return
        facts = status, " ".join(outcome.warnings), run.feature_set.target_gauge.unit
        self.table.loc[catchment, ["status", "message", "unit"]] = facts
        self._tables[catchment] = {n: run.tables[n] for n in self.combined if n in run.tables}
        self.runs.put(catchment, run)

    def having(self, status: str) -> list[str]:
        return list(self.table.index[self.table.status == status])

    def nothing_fitted(self) -> InputError:
        reasons = self.table.message[self.table.message != ""]
        first = f" The first, {reasons.index[0]}: {reasons.iloc[0]}" if len(reasons) else ""
        return InputError(f"No {self._part} could be fitted.{first}")

    def result(self, study: Study, shared: Mapping[str, pd.DataFrame]) -> RegionalRun:
        """`shared` has the tables that belong to no one catchment."""
        runs, tables = self.gathered()
        return RegionalRun(study, runs, tables | dict(shared))

    def gathered(self) -> tuple[Mapping[str, Run], dict[str, pd.DataFrame]]:
        """The runs, and their tables combined."""
        if not self._tables:
            raise self.nothing_fitted()
        fitted = [catchment for catchment in self.region.ids if catchment in self._tables]
        combined = combine_tables({catchment: self._tables.pop(catchment) for catchment in fitted})
        overview = overview_table(combined)
        combined |= {
            f"{self._part}s": self.table.rename_axis("catchment").reset_index(),
            "overview": overview,
            "summary": summary_table(overview),
        }
        names = {"catchment": self._part, "catchments": f"{self._part}s"}
        tables = {name: table.rename(columns=names) for name, table in combined.items()}
        return OnDemand(fitted, self.runs.get), tables


def attempt(catchment: Catchment, work: Callable[[], Run]) -> Outcome:
    with _holding_warnings() as warnings:
        try:
            run = work()
        except InputError as error:
            return Outcome(failure=reason_of(error, catchment))
        except Exception as error:
            if isinstance(error, ImportError) or is_out_of_memory(error) or is_full_disk(error):
                raise  # The machine's fault, which must not be stored as this catchment's result.
            return Outcome(
                failure=f"riverlens failed on it ({type(error).__name__}: {error}). Run it "
                "as a study of its own to see where, and report it."
            )
    return Outcome(run, warnings=tuple(warnings))


def reason_of(error: InputError, catchment: Catchment) -> str:
    """An error's text without the study's path, which differs each time that a result is used."""
    return str(error).removeprefix(f"{catchment.study.source}: ")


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

    holder = Holder(logging.WARNING)
    logger = logging.getLogger("riverlens")
    logger.addHandler(holder)
    try:
        yield held
    finally:
        logger.removeHandler(holder)
