"""A run of a basin: its sites are fitted side by side, from the headwaters down."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from riverlens.basin.forecasting import run_fields
from riverlens.basin.new_gauges import starts_of
from riverlens.basin.result import BasinRun
from riverlens.basin.sites import Sites, with_common_test
from riverlens.basin.spills import heard_below
from riverlens.basin.ungauged import Estimate, run_ungauged, with_estimates
from riverlens.common.tasks import Tasks, in_turn
from riverlens.features.start import Start
from riverlens.features.upstream import PastForecasts
from riverlens.models.kinds import build_dataset, kind_of
from riverlens.postprocess.calibration import Calibrated, calibrate
from riverlens.postprocess.reservoir.fitting import fit_reservoir
from riverlens.regional.catchments import Catchment
from riverlens.regional.status import Outcome, RegionStatus, attempt
from riverlens.report.page import with_script_inline, with_script_linked
from riverlens.study import Study
from riverlens.workflow.describing import vet_records
from riverlens.workflow.pipeline import run_of_fit
from riverlens.workflow.result import Run


@dataclass(frozen=True)
class _SiteJob:
    """A site, and by series the forecasts of those above it, or None for one that failed."""

    site: Catchment
    above: dict[str, PastForecasts | None]
    passes_down: bool
    explains: bool
    is_saved: bool
    start: Start | None
    estimate: Estimate | None


@dataclass(frozen=True, repr=False, eq=False)
class DrawnRun(Run):
    """A run whose report was drawn where it was fitted, since saving has only one core.

    The `page` travels and is stored without its 5 MB of script.
    """

    page: str = ""

    def report(self) -> str:
        return with_script_inline(self.page, "")


def run_basin(sites: Sites, tasks: Tasks, scratch: Path | None) -> BasinRun:
    """Each site is one task, and its records and the forecasts from above travel with it."""
    study = sites.study
    status = RegionStatus(sites, scratch, "site")
    status.combined += ["fitness", "routing", "routing_scores"]
    status.combined.remove("hindcast")  # Millions of rows, which each site's folder has already.
    if not (readable := list(status.read(tasks.watch))):
        raise status.nothing_fitted()
    readable = with_common_test(study, readable)
    # The longest tasks go first, so that no core is left waiting for one at the end.
    readable.sort(key=lambda site: -len(site.study.series))
    _fit_stages(study, readable, tasks, status)
    return BasinRun(study, *status.gathered())


def _fit_stages(study: Study, sites: list[Catchment], tasks: Tasks, status: RegionStatus) -> None:
    """Stage by stage, each with the forecasts of the stages before it."""
    links = study.links
    upstream = {site for above in links.values() for site in above}
    stages = stages_of(links)
    starts = starts_of(study, sites, tasks)
    sites, estimates = with_estimates(study, sites)
    passed: dict[str, PastForecasts | None] = {}
    for number, stage in enumerate(stages, 1):
        jobs = [
            _SiteJob(
                site,
                {study.sites[above].series: passed.get(above) for above in links[site.id]},
                passes_down=site.id in upstream,
                explains=study.sites[site.id].explain,
                is_saved=status.scratch is not None,
                start=starts.get(site.id),
                estimate=estimates.get(site.id),
            )
            for site in sites
            if site.id in stage
        ]
        label = "Fitting sites"
        if len(stages) > 1:
            label += f", stage {number} of {len(stages)}"
        with closing(tasks.stream(run_site, None, jobs, label)) as finished:
            for position, (outcome, forecasts) in finished:
                site = jobs[position].site.id
                status.note(site, outcome, "ungauged" if site in estimates else "fitted")
                passed[site] = forecasts
        # Traces are large, so those that no later stage needs are let go.
        needed = {above for later in stages[number:] for site in later for above in links[site]}
        passed = {site: passed[site] for site in passed.keys() & needed}


def stages_of(links: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """Sites that can be fitted side by side, each stage after those that it hears from.

    A site that passes nothing down joins the smallest stage that it may, or else the main stem
    would be fitted on one core.
    """
    upstream = {site for above in links.values() for site in above}
    firsts: dict[str, int] = {}
    for site, above in links.items():
        firsts[site] = max((firsts[upper] + 1 for upper in above), default=0)
    stages: list[list[str]] = [[] for _ in range(max(firsts.values()) + 1)]
    for site in sorted(links, key=lambda site: (site not in upstream, -firsts[site])):
        allowed = stages[firsts[site] :]
        (allowed[0] if site in upstream else min(allowed, key=len)).append(site)
    return stages


def run_site(_: None, job: _SiteJob) -> tuple[Outcome, PastForecasts | None]:
    """A site's run, and the past forecasts that it passes down."""
    site = job.site
    passed = None

    def work() -> Run:
        nonlocal passed
        if job.estimate:
            run, calibrated = run_ungauged(site, job.estimate, passes_down=job.passes_down)
            passed = past_forecasts(calibrated) if job.passes_down else None
            return run
        dataset = build_dataset(site.study, site.records)
        vet_records(dataset)
        dataset = replace(dataset, start=job.start)
        above = heard_below(dataset.feature_set.lakes, job.above)
        heard = {name: forecasts for name, forecasts in above.items() if forecasts}
        with_upstream = replace(dataset, inputs=dataset.inputs.with_upstream_forecasts(heard))
        if site.study.target.reservoir:
            fit, calibrated = fit_reservoir(with_upstream, in_turn, None, above)
            calibrated = replace(calibrated, passes_down=job.passes_down)
        else:
            fit = replace(kind_of(site.study).fit(dataset, in_turn, None), dataset=with_upstream)
            calibrated = calibrate(fit, in_turn, above, passes_down=job.passes_down)
        if job.passes_down:
            passed = past_forecasts(calibrated)
        run = run_of_fit(fit, site.given, in_turn, calibrated, explains=job.explains)
        with suppress(Exception):  # Saving tries a page again, and tells of its fault.
            if job.is_saved:
                return DrawnRun(**run_fields(run), page=with_script_linked(run.report(), ""))
        return run

    with threadpool_limits(1, "blas"):
        outcome = attempt(site, work)
    return outcome, passed if outcome.run else None


def past_forecasts(calibrated: Calibrated) -> PastForecasts:
    """A site's out-of-sample forecasts, which err as those on duty do."""
    dataset = calibrated.dataset
    return PastForecasts(
        leads=dataset.leads,
        seconds=dataset.target.index.as_unit("s").asi8,
        values=np.column_stack(list(calibrated.hindsight.made.values.values())),
        scale=dataset.feature_set.target_gauge.scale,
        packed=calibrated.hindcast.packed,
        packed_withheld=calibrated.hindcast.withheld,
    )
