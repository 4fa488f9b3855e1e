"""A run of many catchments: with a model for each, or with one that learns from all."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from riverlens.common.tasks import Tasks, Watch, in_turn
from riverlens.errors import InputError
from riverlens.models.base import Fit, RegionalFit
from riverlens.models.kinds import kind_of
from riverlens.postprocess.calibration import calibrate
from riverlens.regional import enrolment
from riverlens.regional.catchments import Catchment, Region
from riverlens.regional.enrolment import Enrolled, Role, require_alike, require_known_units
from riverlens.regional.result import RegionalRun
from riverlens.regional.status import DiskCache, Outcome, RegionStatus, attempt, reason_of
from riverlens.regional.ungauged import Donors, simulate_ungauged
from riverlens.regional.waiting import Waiting, shared_files
from riverlens.storage.loading import OnDemand
from riverlens.verification.hindcast import verification_tables
from riverlens.workflow.describing import record_cautions, vet_records
from riverlens.workflow.pipeline import run_of_fit, run_on_records
from riverlens.workflow.result import Run

# So many catchments' records are in memory, or on their way to workers, at a time.
_AT_ONCE = 100
# In a larger region, a catchment's own run waits until it is asked for.
_MOST_WITH_RUNS = 20


def run_catchments(
    region: Region, tasks: Tasks, scratch: Path | None, checkpoints: Path | None
) -> RegionalRun:
    """Unless the model is regional, each catchment is one task, and its records travel with it."""
    study = region.study
    status = RegionStatus(region, scratch)
    if study.model.is_regional:
        return run_region(status, tasks, checkpoints)
    readable = list(status.read(tasks.watch))
    with closing(tasks.stream(run_catchment, None, readable, "Fitting catchments")) as finished:
        for position, outcome in finished:
            status.note(readable[position].id, outcome)
    return status.result(study, {})


def run_catchment(_: None, catchment: Catchment) -> Outcome:
    work = partial(run_on_records, catchment.study, catchment.records, catchment.given, in_turn)
    return attempt(catchment, work)


class _Participants:
    """The catchments that take part in a regional model, read and prepared for its training.

    Each is kept in the `cache`. Those that the model learns from have `training_data`.
    """

    def __init__(self, status: RegionStatus[Region], tasks: Tasks) -> None:
        self.cache = DiskCache[Enrolled](status.scratch)
        self.roles: dict[str, Role] = {}
        self.training_data: dict[str, Any] = {}
        self.waiting: dict[str, Waiting] = {}
        self._status = status
        self._read = DiskCache[Catchment](status.scratch)
        days, self._extremes = self._read_all(tasks.watch)
        study = status.region.study
        split = study.split.model_copy(update={"test": enrolment.common_test(study, days.values())})
        self.study = study.model_copy(update={"split": split})
        gauged = [key for key, observed in days.items() if len(observed)]
        self._held_out = enrolment.held_out(status.region.settings, gauged, study.seed)
        self._first = self._read.get(gauged[0])
        for ids, which in _rounds(list(days)):
            self._admit(dict(self._enrolled(ids)), tasks, f"Preparing catchments{which}")
        del self._read  # Its copy of every record leaves the disk.
        if not self.training_data:
            if len(self.roles) < len(days):
                raise status.nothing_fitted()
            raise InputError(
                f"{study.source}: no catchment is left to learn from. Each is held out, or has no "
                "flow in the training period. Change [catchments] hold_out, or [split]."
            )

    def _read_all(self, watch: Watch) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
        """The days of each catchment's readings, and the extremes of the folder's series."""
        days = {}
        extremes = [pd.DataFrame()]
        for catchment in self._status.read(watch):
            self._read.put(catchment.id, catchment)
            days[catchment.id] = enrolment.observed_days(catchment)
            if catchment.id not in self._status.region.settings.extra:
                extremes.append(catchment.records.values.agg(["min", "max"]))
        if not days:
            raise self._status.nothing_fitted()
        return days, pd.concat(extremes)

    def _enrolled(self, ids: list[str]) -> Iterator[tuple[str, Enrolled]]:
        study, first = self.study, self._first
        for key in ids:
            catchment = self._read.get(key)
            try:
                require_alike(catchment.records, first.records, first.id, study)
                if key in self._status.region.settings.extra:
                    require_known_units(catchment.records, first.records, self._extremes, study)
                yield key, enrolment.enrol(catchment, study.split.test, key in self._held_out)
            except InputError as error:
                self._status.fail(key, reason_of(error, catchment))

    def _admit(self, enrolled: dict[str, Enrolled], tasks: Tasks, label: str) -> None:
        fitted = {key: entry for key, entry in enrolled.items() if entry.role == "fitted"}
        prepared = tasks(prepare, None, list(fitted.values()), label) if fitted else []
        for key, data in zip(fitted, prepared, strict=True):
            if isinstance(data, str):
                self._status.fail(key, data)
                del enrolled[key]
            else:
                self.training_data[key] = data
        for key, entry in enrolled.items():
            self.roles[key] = entry.role
            self.cache.put(key, entry)
            if entry.role != "ungauged" and _waits(key, self._status.region):
                self.waiting[key] = Waiting.of(entry.catchment, entry.tested)


def run_region(status: RegionStatus[Region], tasks: Tasks, checkpoints: Path | None) -> RegionalRun:
    """Train one model on all catchments, and then verify and explain it in each."""
    attributes = enrolment.check_region(status.region)
    with threadpool_limits(1, "blas"):
        taking_part = _Participants(status, tasks)
        study, roles = taking_part.study, taking_part.roles
        trained = kind_of(study).fit_region(
            study, taking_part.training_data, attributes.loc[list(roles)], tasks, checkpoints
        )
        taking_part.training_data.clear()
        status.combined += [*trained.combined, "simulation"]

        gauged = [key for key, role in roles.items() if role != "ungauged"]
        explained = [key for key in gauged if key not in taking_part.waiting]
        explained.sort(key=lambda key: key not in status.region.settings.extra)
        for ids, which in _rounds(gauged):
            enrolled = list(map(taking_part.cache.get, ids))
            label = f"Verifying catchments{which}"
            with closing(tasks.stream(run_enrolled, (trained, explained), enrolled, label)) as done:
                for position, outcome in done:
                    status.note(ids[position], outcome, roles[ids[position]])
        _simulate_ungauged(taking_part, trained, status, tasks.watch)
    result = status.result(study, trained.tables)
    waiting = {key: entry for key, entry in taking_part.waiting.items() if key in result.runs}
    if not waiting:
        return result

    @lru_cache(_MOST_WITH_RUNS)
    def run_of(key: str) -> Run:
        return waiting[key].run(trained) if key in waiting else result.runs[key]

    files = partial(shared_files, trained, study)
    return replace(result, runs=OnDemand(result.runs, run_of), waiting=waiting, shared_files=files)


def _rounds(ids: list[str]) -> Iterator[tuple[list[str], str]]:
    """The catchments in turns, each with words for its place among them."""
    for first in range(0, len(ids), _AT_ONCE):
        some = ids[first : first + _AT_ONCE]
        yield some, "" if some == ids else f" {first + 1} to {first + len(some)} of {len(ids)}"


def _waits(catchment: str, region: Region) -> bool:
    settings = region.settings
    is_asked = catchment in settings.extra or catchment in region.study.explain.catchments
    return settings.reports == "auto" and len(region.ids) > _MOST_WITH_RUNS and not is_asked


def _simulate_ungauged(
    taking_part: _Participants, trained: RegionalFit, status: RegionStatus[Region], watch: Watch
) -> None:
    if not (ids := [key for key, role in taking_part.roles.items() if role == "ungauged"]):
        return
    held_out = status.having("held out")
    lending = held_out or status.having("fitted")
    if not lending:
        raise status.nothing_fitted()
    donors = Donors.of(map(status.runs.get, lending), were_held_out=bool(held_out))
    for key in watch(ids, len(ids), "Simulating ungauged catchments"):
        catchment = taking_part.cache.get(key).catchment
        work = partial(simulate_ungauged, catchment, trained, donors)
        status.note(key, attempt(catchment, work), "ungauged")


def run_enrolled(shared: tuple[RegionalFit, list[str]], enrolled: Enrolled) -> Outcome:
    (trained, explained), catchment = shared, enrolled.catchment

    def work() -> Run:
        dataset = enrolled.build()
        vet_records(dataset)
        fit = trained.fit(catchment.id, dataset, explained)
        if catchment.id in explained:
            return run_of_fit(fit, catchment.given, in_turn)
        return _scored(fit)

    return attempt(catchment, work)


def _scored(fit: Fit) -> Run:
    """The tables that the overview needs, with no model."""
    dataset = fit.dataset
    tables = verification_tables(calibrate(fit, in_turn, for_duty=False))
    tables |= Fit.explain(fit, {}, in_turn)
    return Run(
        dataset.study, dataset.clock, dataset.feature_set, dataset.target.index[-1], {}, tables
    )


def prepare(_: None, enrolled: Enrolled) -> Any:
    """A catchment's training data, or the reason why it has none."""
    try:
        dataset = enrolled.build()
        # False numbers must not train the model of every other catchment.
        record_cautions(dataset)
        return kind_of(dataset.study).training_data(dataset)
    except InputError as error:
        return reason_of(error, enrolled.catchment)
