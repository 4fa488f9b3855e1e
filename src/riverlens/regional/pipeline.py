"""A run of many catchments: with a model for each, or with one that learns from all."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from riverlens.errors import InputError
from riverlens.models.lstm import explaining
from riverlens.models.lstm.fitting import TrainedNetworks
from riverlens.models.lstm.training import train_networks
from riverlens.models.lstm.training_set import TrainingData
from riverlens.postprocess.calibration import with_model_resolved
from riverlens.regional import enrolment as enrolling
from riverlens.regional.catchments import Catchment, Region
from riverlens.regional.enrolment import Enrolled, Role, require_alike, require_known_units
from riverlens.regional.result import RegionalRun
from riverlens.regional.status import (
    COMBINED_TABLES,
    DiskCache,
    Outcome,
    RegionStatus,
    attempt,
    reason_of,
)
from riverlens.regional.ungauged import Donors, simulate_ungauged
from riverlens.study import Study
from riverlens.study.catchments import CatchmentSettings
from riverlens.tasks import Tasks, Watch, in_turn
from riverlens.workflow.describing import vet_records
from riverlens.workflow.networks.single import run_with, with_lstm_resolved
from riverlens.workflow.pipeline import run_on_records
from riverlens.workflow.result import Run

# So many catchments' records are in memory, or on their way to workers, at a time.
_AT_ONCE = 100


def run_catchments(
    study: Study, settings: CatchmentSettings, tasks: Tasks, scratch: Path | None = None
) -> RegionalRun:
    """Each catchment is one task. Its records are read here, and travel with it."""
    region_status = RegionStatus(Region(study := with_model_resolved(study), settings), scratch)
    readable = list(region_status.read(tasks.watch))
    with closing(tasks.stream(run_catchment, None, readable, "Fitting catchments")) as finished:
        for position, outcome in finished:
            region_status.note(readable[position].id, outcome)
    return region_status.result(study, {})


def run_catchment(_: None, catchment: Catchment) -> Outcome:
    study, records, given = catchment.study, catchment.records, catchment.given
    return attempt(catchment, lambda: run_on_records(study, records, given, in_turn))


@dataclass(frozen=True)
class _Participants:
    """The catchments that take part. They wait on the shelf, and chapters are for training."""

    study: Study
    cache: DiskCache[Enrolled]
    roles: dict[str, Role]
    training_data: dict[str, TrainingData]


def run_region(
    study: Study,
    settings: CatchmentSettings,
    tasks: Tasks,
    scratch: Path | None,
    checkpoints: Path | None,
) -> RegionalRun:
    region = Region(with_lstm_resolved(study), settings)
    attributes = enrolling.check_region(region, settings)
    combined = dict.fromkeys([*COMBINED_TABLES, *explaining.COMBINED, "ceiling", "simulation"])
    region_status = RegionStatus(region, scratch, list(combined))
    with threadpool_limits(1, "blas"):
        taking_part = _enrol_all(region.study, settings, region_status, tasks.watch, scratch)
        study, roles, cache = taking_part.study, taking_part.roles, taking_part.cache
        trained = train_networks(
            study, taking_part.training_data, attributes.loc[list(roles)], tasks, checkpoints
        )
        taking_part.training_data.clear()

        gauged = [catchment for catchment, role in roles.items() if role != "ungauged"]
        among = sorted(gauged, key=lambda catchment: catchment not in settings.extra)
        for first in range(0, len(gauged), _AT_ONCE):
            ids = gauged[first : first + _AT_ONCE]
            which = f" {first + 1} to {first + len(ids)} of {len(gauged)}" * (ids != gauged)
            items, label = list(map(cache.get, ids)), f"Verifying and explaining catchments{which}"
            with closing(tasks.stream(run_enrolled, (trained, among), items, label)) as finished:
                for position, outcome in finished:
                    region_status.note(ids[position], outcome, roles[ids[position]])
        _simulate_ungauged(taking_part, trained, region_status, tasks.watch)
    return region_status.result(study, trained.tables)


def _simulate_ungauged(
    taking_part: _Participants, trained: TrainedNetworks, region_status: RegionStatus, watch: Watch
) -> None:
    if not (ids := [key for key, role in taking_part.roles.items() if role == "ungauged"]):
        return
    held_out, fitted = (
        region_status.status.index[region_status.status.status == s] for s in ("held out", "fitted")
    )
    if not len(lending := held_out if len(held_out) else fitted):
        raise region_status.nothing_fitted()
    donors = Donors.of(map(region_status.runs.get, lending), were_held_out=bool(len(held_out)))
    for key in watch(ids, len(ids), "Simulating ungauged catchments"):
        catchment = taking_part.cache.get(key).catchment
        work = partial(simulate_ungauged, catchment, trained, donors)
        region_status.note(key, attempt(catchment, work), "ungauged")


def run_enrolled(shared: tuple[TrainedNetworks, list[str]], enrolled: Enrolled) -> Outcome:
    (trained, among), catchment = shared, enrolled.catchment

    def work() -> Run:
        vet_records(dataset := enrolled.build())
        return run_with(trained, catchment.id, dataset, catchment.given, in_turn, among)

    return attempt(catchment, work)


def _enrol_all(
    study: Study,
    settings: CatchmentSettings,
    region_status: RegionStatus,
    watch: Watch,
    scratch: Path | None,
) -> _Participants:
    read, days, extremes = DiskCache[Catchment](scratch), {}, [pd.DataFrame()]
    for catchment in region_status.read(watch):
        read.put(catchment.id, catchment)
        days[catchment.id] = enrolling.observed_days(catchment)
        if catchment.id not in settings.extra:
            values = catchment.records.values
            extremes.append(pd.DataFrame([values.min(), values.max()]))
    if not days:
        raise region_status.nothing_fitted()
    test = enrolling.common_test(study, days.values())
    study = study.model_copy(update={"split": study.split.model_copy(update={"test": test})})
    gauged = [key for key, own in days.items() if len(own)]
    held_out, first = enrolling.held_out(settings, gauged, study.seed), read.get(gauged[0])

    taking_part = _Participants(study, DiskCache(scratch), {}, {})
    for key in watch(days, len(days), "Preparing catchments"):
        catchment = read.get(key)
        try:
            require_alike(catchment.records, first.records, first.id, study)
            if key in settings.extra:
                require_known_units(catchment.records, first.records, pd.concat(extremes), study)
            enrolled = enrolling.enrol(catchment, test, key in held_out)
            if enrolled.role == "fitted":
                taking_part.training_data[key] = TrainingData.of(enrolled.build())
        except InputError as error:
            region_status.fail(key, reason_of(error, catchment))
        else:
            taking_part.roles[key] = enrolled.role
            taking_part.cache.put(key, enrolled)
    if not taking_part.training_data:
        if len(taking_part.roles) < len(days):
            raise region_status.nothing_fitted()
        raise InputError(
            f"{study.source}: no catchment is left to learn from. Each is held out, or has no "
            "flow in the training period. Change [catchments] hold_out, or [split]."
        )
    return taking_part
