"""A run of a basin: its sites are fitted side by side, from the headwaters down."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from riverlens.basin.passing import past_forecasts
from riverlens.basin.result import BasinRun
from riverlens.basin.sites import Sites, with_common_test
from riverlens.dataset import build_dataset
from riverlens.features.upstream import PastForecasts
from riverlens.postprocess.calibration import calibrate
from riverlens.postprocess.routing.fitting import with_routing
from riverlens.regional.catchments import Catchment
from riverlens.regional.status import Outcome, RegionStatus, attempt
from riverlens.tasks import Tasks, in_turn
from riverlens.workflow.describing import vet_records
from riverlens.workflow.pipeline import run_of_fit
from riverlens.workflow.result import Run


@dataclass(frozen=True)
class _Job:
    """A site, and by series the forecasts of those above it, or None for one that failed."""

    site: Catchment
    above: dict[str, PastForecasts | None]
    passes_down: bool
    explains: bool


def run_basin(sites: Sites, tasks: Tasks, scratch: Path | None) -> BasinRun:
    """Each site is one task, and its records and the forecasts from above travel with it."""
    study, links, status = sites.study, sites.study.links, RegionStatus(sites, scratch, "site")
    status.combined += ["fitness", "routing", "routing_scores"]
    status.combined.remove("hindcast")  # Millions of rows, which each site's folder has already.
    if not (readable := list(status.read(tasks.watch))):
        raise status.nothing_fitted()
    readable, passed = with_common_test(study, readable), dict[str, PastForecasts | None]()
    upstream, orders = {site for above in links.values() for site in above}, dict[str, int]()
    for site, above in links.items():
        orders[site] = 1 + max(map(orders.__getitem__, above), default=0)
    for order in range(1, (last := max(orders.values())) + 1):
        jobs = [
            _Job(
                site,
                {study.sites[above].series: passed.get(above) for above in links[site.id]},
                site.id in upstream,
                study.sites[site.id].explain,
            )
            for site in readable
            if orders[site.id] == order
        ]
        label = "Fitting sites" + f", stage {order} of {last}" * (last > 1)
        with closing(tasks.stream(run_site, None, jobs, label)) as finished:
            for position, (outcome, forecasts) in finished:
                status.note(site := jobs[position].site.id, outcome)
                passed[site] = forecasts
    return BasinRun(study, *status.gathered())


def run_site(_: None, job: _Job) -> tuple[Outcome, PastForecasts | None]:
    site, passed = job.site, list[PastForecasts]()

    def work() -> Run:
        vet_records(dataset := build_dataset(site.study, site.records))
        heard = {name: forecasts for name, forecasts in job.above.items() if forecasts}
        fit = site.study.model.kind.fit(dataset, in_turn, None)
        fit = replace(fit, dataset=replace(dataset, inputs=dataset.inputs.hearing(heard)))
        calibrated = calibrate(with_routing(fit, job.above), in_turn)
        passed.extend([past_forecasts(calibrated)] if job.passes_down else [])
        return run_of_fit(fit, site.given, in_turn, calibrated, explains=job.explains)

    with threadpool_limits(1, "blas"):
        outcome = attempt(site, work)
    return outcome, passed[0] if passed and outcome.run else None
