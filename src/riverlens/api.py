"""`riverlens.run` and `riverlens.load`, for one river or many, here or on a cluster."""

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from riverlens.basin.result import BasinRun
from riverlens.common.files import writing
from riverlens.common.tasks import LocalTasks, Tasks
from riverlens.errors import InputError
from riverlens.models.kinds import kind_of
from riverlens.radar.reading import read_study
from riverlens.records.frames import Data, given_copies
from riverlens.regional.result import RegionalRun
from riverlens.regional.waiting import open_catchment
from riverlens.storage.contents import SITES
from riverlens.storage.loading import RunFolder
from riverlens.storage.manifest import manifest_or_blank
from riverlens.storage.swapping import claiming
from riverlens.study import Study
from riverlens.workflow import result
from riverlens.workflow.result import Run

FINISHED_TASKS = "tasks"
# Fewer are fitted in threads, which start at once.
_PARTS_FOR_PROCESSES = 6


def run(
    study: Study | str | Path,
    *,
    data: Data | None = None,
    out: str | Path | None = None,
    scheduler: str | None = None,
    tasks: Tasks | None = None,
    tell: Callable[[str], None] = lambda line: None,
) -> Run | RegionalRun:
    """Fit, verify and explain a study.

    Parameters
    ----------
    study, data
        A study or its file, and pandas objects by series in place of their files.
    out
        A folder to save the run in. A call that was stopped then resumes when it is repeated.
    scheduler
        The address of a Dask scheduler.
    tasks, tell
        What hands out the work and shows its progress, and what hears of work that is reused.

    Returns
    -------
    Run or RegionalRun
        The latter for a study with `[catchments]`, and a `BasinRun` for one with `[sites.ID]`.
    """
    # Imported here, so that `load` stays light.
    from riverlens.execution.cluster import connect
    from riverlens.execution.processes import ProcessTasks
    from riverlens.execution.resuming import ResumedTasks
    from riverlens.regional.catchments import Region

    if not isinstance(study, Study | str | os.PathLike):
        raise InputError(
            f"study is a {type(study).__name__}. Give a Study or its file. For a table of "
            "readings, use fit(data, target, leads); for a dictionary, Study.from_dict(tables)."
        )
    study = study if isinstance(study, Study) else Study.load(study)
    if study.catchments and data is not None:
        raise InputError("With [catchments], series come from files. Leave out data.")
    # What suits a basin's sites depends on each one's target.
    study = study if study.sites else kind_of(study).resolve(study)
    tasks = tasks or LocalTasks()
    parts = Region(study, study.catchments).ids if study.catchments else study.sites
    if len(parts) >= _PARTS_FOR_PROCESSES and type(tasks) is LocalTasks:
        tasks = ProcessTasks(tasks.watch)
    with ExitStack() as stack:
        work = None if out is None else stack.enter_context(claiming(Path(out)))
        if scheduler is not None:
            tasks = stack.enter_context(connect(scheduler, tasks.watch))
        if out is None or work is None:
            return _run(study, data, tasks, None, None)

        scratch = work / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        with writing(Path(out)):
            scratch.mkdir(exist_ok=True)
        resumed = ResumedTasks(tasks, work / FINISHED_TASKS, tell)
        finished = _run(study, data, resumed, scratch, work / FINISHED_TASKS)
        if isinstance(finished, RegionalRun):
            finished.save(out, tasks.watch)
            finished = finished.of_folder(RunFolder(Path(out)))  # Its runs lay in the scratch.
        else:
            finished.save(out)
        shutil.rmtree(work / FINISHED_TASKS, ignore_errors=True)
        return finished


def _run(
    study: Study, data: Data | None, tasks: Tasks, scratch: Path | None, checkpoints: Path | None
) -> Run | RegionalRun:
    from riverlens.basin.pipeline import run_basin
    from riverlens.basin.sites import Sites
    from riverlens.regional.catchments import Region
    from riverlens.regional.pipeline import run_catchments
    from riverlens.workflow.pipeline import run_on_records

    if study.sites:
        return run_basin(Sites(study, data), tasks, scratch)
    if study.catchments:
        return run_catchments(Region(study, study.catchments), tasks, scratch, checkpoints)
    given = given_copies(study, data)
    return run_on_records(study, read_study(study, data=data), given, tasks, checkpoints)


def load(folder: str | Path) -> Run | RegionalRun:
    """Open a saved run. Tables and models are read when they are first used.

    Parameters
    ----------
    folder
        A run folder of this or any earlier release.

    Returns
    -------
    Run or RegionalRun
        As `run` gave it. A site that lies in its basin hears the sites above it. A catchment
        that a large region has only scored first gets its run, which takes some seconds.
    """
    saved = RunFolder(Path(folder))
    if saved.manifest.parts:
        return (BasinRun if saved.manifest.sites else RegionalRun).of_folder(saved)
    if saved.manifest.waiting:
        return open_catchment(Path(folder))
    above = saved.path.parent.parent
    sites = manifest_or_blank(above).sites if saved.path.parent.name == SITES else None
    for site, inside in BasinRun.folders(sites or ()).items():
        if above / inside == saved.path:
            return BasinRun.of_folder(RunFolder(above))[site]
    return result.load(folder)


def load_for_duty(folder: str | Path) -> Run | BasinRun:
    """Open a run that can forecast: that of a river, a site or a basin."""
    loaded = load(folder)
    # Reading a region as one river says where its rivers are.
    return loaded if isinstance(loaded, Run | BasinRun) else result.load(folder)
