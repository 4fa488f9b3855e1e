"""A run of many catchments: with a model for each, or with one that learns from all."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from riverlens.errors import InputError
from riverlens.models.base import RegionalFit
from riverlens.regional import enrolment
from riverlens.regional.catchments import Catchment, Region
from riverlens.regional.enrolment import Enrolled, Role, require_alike, require_known_units
from riverlens.regional.result import RegionalRun
from riverlens.regional.status import (
    DiskCache,
    Outcome,
    RegionStatus,
    attempt,
    reason_of,
)
from riverlens.regional.ungauged import Donors, simulate_ungauged
from riverlens.study import Study
from riverlens.tasks import Tasks, Watch, in_turn
from riverlens.workflow.describing import find_doubts, vet_records
from riverlens.workflow.pipeline import run_of_fit, run_on_records
from riverlens.workflow.result import Run

# So many catchments' records are in memory, or on their way to workers, at a time.
_AT_ONCE = 100


def run_catchments(
    region: Region, tasks: Tasks, scratch: Path | None, checkpoints: Path | None
) -> RegionalRun:
    """Unless the model is regional, each catchment is one task, and its records travel with it."""
    study, status = region.study, RegionStatus(region, scratch)
    if study.model.kind.is_regional:
        return run_region(status, tasks, checkpoints)
    readable = list(status.read(tasks.watch))
    with closing(tasks.stream(run_catchment, None, readable, "Fitting catchments")) as finished:
        for position, outcome in finished:
            status.note(readable[position].id, outcome)
    return status.result(study, {})


def run_catchment(_: None, catchment: Catchment) -> Outcome:
    study, records, given = catchment.study, catchment.records, catchment.given
    return attempt(catchment, lambda: run_on_records(study, records, given, in_turn))


@dataclass(frozen=True)
class _Participants:
    """The catchments that take part. Each waits in the `cache`, and some have `training_data`."""

    study: Study
    cache: DiskCache[Enrolled]
    roles: dict[str, Role]
    training_data: dict[str, Any]


def run_region(status: RegionStatus[Region], tasks: Tasks, checkpoints: Path | None) -> RegionalRun:
    """Train one model on all catchments, and then verify and explain it in each."""
    attributes, settings = enrolment.check_region(status.region), status.region.settings
    with threadpool_limits(1, "blas"):
        taking_part = _enrol_all(status, tasks.watch)
        study, roles, cache = taking_part.study, taking_part.roles, taking_part.cache
        trained = study.model.kind.fit_region(
            study, taking_part.training_data, attributes.loc[list(roles)], tasks, checkpoints
        )
        taking_part.training_data.clear()
        status.combined += [*trained.combined, "simulation"]

        gauged = [catchment for catchment, role in roles.items() if role != "ungauged"]
        among = sorted(gauged, key=lambda catchment: catchment not in settings.extra)
        for first in range(0, len(gauged), _AT_ONCE):
            ids = gauged[first : first + _AT_ONCE]
            which = f" {first + 1} to {first + len(ids)} of {len(gauged)}" * (ids != gauged)
            items, label = list(map(cache.get, ids)), f"Verifying and explaining catchments{which}"
            with closing(tasks.stream(run_enrolled, (trained, among), items, label)) as finished:
                for position, outcome in finished:
                    status.note(ids[position], outcome, roles[ids[position]])
        _simulate_ungauged(taking_part, trained, status, tasks.watch)
    return status.result(study, trained.tables)


def _simulate_ungauged(
    taking_part: _Participants, trained: RegionalFit, status: RegionStatus[Region], watch: Watch
) -> None:
    if not (ids := [key for key, role in taking_part.roles.items() if role == "ungauged"]):
        return
    held_out, fitted = (
        status.table.index[status.table.status == s] for s in ("held out", "fitted")
    )
    if not len(lending := held_out if len(held_out) else fitted):
        raise status.nothing_fitted()
    donors = Donors.of(map(status.runs.get, lending), were_held_out=bool(len(held_out)))
    for key in watch(ids, len(ids), "Simulating ungauged catchments"):
        catchment = taking_part.cache.get(key).catchment
        work = partial(simulate_ungauged, catchment, trained, donors)
        status.note(key, attempt(catchment, work), "ungauged")


def run_enrolled(shared: tuple[RegionalFit, list[str]], enrolled: Enrolled) -> Outcome:
    (trained, among), catchment = shared, enrolled.catchment

    def work() -> Run:
        vet_records(dataset := enrolled.build())
        return run_of_fit(trained.fit(catchment.id, dataset, among), catchment.given, in_turn)

    return attempt(catchment, work)


def _enrol_all(status: RegionStatus[Region], watch: Watch) -> _Participants:
    study, settings, scratch = status.region.study, status.region.settings, status.scratch
    read, days, extremes = DiskCache[Catchment](scratch), {}, [pd.DataFrame()]
    for catchment in status.read(watch):
        read.put(catchment.id, catchment)
        days[catchment.id] = enrolment.observed_days(catchment)
        if catchment.id not in settings.extra:
            values = catchment.records.values
            extremes.append(pd.DataFrame([values.min(), values.max()]))
    if not days:
        raise status.nothing_fitted()
    test = enrolment.common_test(study, days.values())
    study = study.model_copy(update={"split": study.split.model_copy(update={"test": test})})
    gauged = [key for key, own in days.items() if len(own)]
    held_out, first = enrolment.held_out(settings, gauged, study.seed), read.get(gauged[0])

    taking_part = _Participants(study, DiskCache(scratch), {}, {})
    for key in watch(days, len(days), "Preparing catchments"):
        catchment = read.get(key)
        try:
            require_alike(catchment.records, first.records, first.id, study)
            if key in settings.extra:
                require_known_units(catchment.records, first.records, pd.concat(extremes), study)
            enrolled = enrolment.enrol(catchment, test, key in held_out)
            if enrolled.role == "fitted":
                # False numbers must not train the model of every other catchment.
                find_doubts(dataset := enrolled.build())
                taking_part.training_data[key] = study.model.kind.training_data(dataset)
        except InputError as error:
            status.fail(key, reason_of(error, catchment))
        else:
            taking_part.roles[key] = enrolled.role
            taking_part.cache.put(key, enrolled)
    if not taking_part.training_data:
        if len(taking_part.roles) < len(days):
            raise status.nothing_fitted()
        raise InputError(
            f"{study.source}: no catchment is left to learn from. Each is held out, or has no "
            "flow in the training period. Change [catchments] hold_out, or [split]."
        )
    return taking_part
