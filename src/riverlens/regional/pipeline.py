"""A run of many catchments: with a model for each, or with one that learns from all."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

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
from riverlens.regional.status import (
    DiskCache,
    Outcome,
    RegionStatus,
    attempt,
    reason_of,
)
from riverlens.regional.ungauged import Donors, simulate_ungauged
from riverlens.regional.waiting import Waiting, shared_files
from riverlens.storage.loading import OnDemand
from riverlens.study import Study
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
    study, status = region.study, RegionStatus(region, scratch)
    if study.model.is_regional:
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
    waiting: dict[str, Waiting]


def run_region(status: RegionStatus[Region], tasks: Tasks, checkpoints: Path | None) -> RegionalRun:
    """Train one model on all catchments, and then verify and explain it in each."""
    attributes, settings = enrolment.check_region(status.region), status.region.settings
    with threadpool_limits(1, "blas"):
        taking_part = _enrol_all(status, tasks)
        study, roles, cache = taking_part.study, taking_part.roles, taking_part.cache
        trained = kind_of(study).fit_region(
            study, taking_part.training_data, attributes.loc[list(roles)], tasks, checkpoints
        )
        taking_part.training_data.clear()
        status.combined += [*trained.combined, "simulation"]

        gauged = [catchment for catchment, role in roles.items() if role != "ungauged"]
        among = sorted(gauged, key=lambda catchment: catchment not in settings.extra)
        among = [catchment for catchment in among if catchment not in taking_part.waiting]
        for ids, which in _rounds(gauged):
            items, label = list(map(cache.get, ids)), f"Verifying catchments{which}"
            with closing(tasks.stream(run_enrolled, (trained, among), items, label)) as finished:
                for position, outcome in finished:
                    status.note(ids[position], outcome, roles[ids[position]])
        _simulate_ungauged(taking_part, trained, status, tasks.watch)
    result = status.result(study, trained.tables)
    if not (waiting := {k: one for k, one in taking_part.waiting.items() if k in result.runs}):
        return result
    made = result.runs
    runs = OnDemand(
        made,
        lru_cache(_MOST_WITH_RUNS)(lambda k: waiting[k].run(trained) if k in waiting else made[k]),
    )
    files = partial(shared_files, trained, study)
    return replace(result, runs=runs, waiting=waiting, shared_files=files)


def _rounds(ids: list[str]) -> Iterator[tuple[list[str], str]]:
    """The catchments in turns, each with words for its place among them."""
    for first in range(0, len(ids), _AT_ONCE):
        some = ids[first : first + _AT_ONCE]
        yield some, f" {first + 1} to {first + len(some)} of {len(ids)}" * (some != ids)


def _waits(catchment: str, region: Region) -> bool:
    settings = region.settings
    is_asked = catchment in settings.extra or catchment in region.study.explain.catchments
    return settings.reports == "auto" and len(region.ids) > _MOST_WITH_RUNS and not is_asked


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
        fit = trained.fit(catchment.id, dataset, among)
        if catchment.id in among:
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
        # False numbers must not train the model of every other catchment.
        record_cautions(dataset := enrolled.build())
        return kind_of(dataset.study).training_data(dataset)
    except InputError as error:
        return reason_of(error, enrolled.catchment)


def _enrol_all(status: RegionStatus[Region], tasks: Tasks) -> _Participants:
    study, settings, scratch = status.region.study, status.region.settings, status.scratch
    read, days, extremes = DiskCache[Catchment](scratch), {}, [pd.DataFrame()]
    for catchment in status.read(tasks.watch):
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

    taking_part = _Participants(study, DiskCache(scratch), {}, {}, {})
    for ids, which in _rounds(list(days)):
        enrolled = {}
        for key in ids:
            catchment = read.get(key)
            try:
                require_alike(catchment.records, first.records, first.id, study)
                if key in settings.extra:
                    require_known_units(
                        catchment.records, first.records, pd.concat(extremes), study
                    )
                enrolled[key] = enrolment.enrol(catchment, test, key in held_out)
            except InputError as error:
                status.fail(key, reason_of(error, catchment))
        fitted = [one for one in enrolled.values() if one.role == "fitted"]
        prepared = tasks(prepare, None, fitted, f"Preparing catchments{which}") if fitted else []
        for one, data in zip(fitted, prepared, strict=True):
            if isinstance(data, str):
                status.fail(one.catchment.id, data)
                del enrolled[one.catchment.id]
            else:
                taking_part.training_data[one.catchment.id] = data
        for key, one in enrolled.items():
            taking_part.roles[key] = one.role
            taking_part.cache.put(key, one)
            if one.role != "ungauged" and _waits(key, status.region):
                own = one.catchment
                taking_part.waiting[key] = Waiting.of(key, own.study, one.tested, own.given)
    if not taking_part.training_data:
        if len(taking_part.roles) < len(days):
            raise status.nothing_fitted()
        raise InputError(
            f"{study.source}: no catchment is left to learn from. Each is held out, or has no "
            "flow in the training period. Change [catchments] hold_out, or [split]."
        )
    return taking_part
