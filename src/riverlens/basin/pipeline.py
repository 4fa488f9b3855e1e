"""A run of a basin: its sites are fitted side by side, from the headwaters down."""

from contextlib import closing
from pathlib import Path

from riverlens.basin.result import BasinRun
from riverlens.basin.sites import Sites, with_common_test
from riverlens.regional.pipeline import run_catchment
from riverlens.regional.status import RegionStatus
from riverlens.tasks import Tasks


def run_basin(sites: Sites, tasks: Tasks, scratch: Path | None) -> BasinRun:
    """Each site is one task, and its records travel with it."""
    status = RegionStatus(sites, scratch, BasinRun.part)
    status.combined.remove("hindcast")  # Millions of rows, which each site's folder has already.
    if not (readable := list(status.read(tasks.watch))):
        raise status.nothing_fitted()
    readable = with_common_test(sites.study, readable)
    with closing(tasks.stream(run_catchment, None, readable, "Fitting sites")) as finished:
        for position, outcome in finished:
            status.note(readable[position].id, outcome)
    return BasinRun(sites.study, *status.gathered())
