"""The commands that make run folders: `run`, `report` and `demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from riverlens.cli.forecast import forecast
from riverlens.cli.options import print_findings, tell
from riverlens.errors import InputError


def run(
    study: Annotated[Path, Argument(metavar="STUDY", help="The study's TOML file.")],
    out: Annotated[Path, Option(metavar="RUN", help="The folder for the model and report.")],
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Spread the work over a Dask cluster: tcp://HOST:8786."),
    ] = None,
) -> None:
    """Fit, verify and explain a study, and write its report. Repeat a stopped run to resume it."""
    try:
        from riverlens import api
        from riverlens.cli.progress import show_progress
        from riverlens.common.tasks import LocalTasks

        tasks = LocalTasks(show_progress)
        result = api.run(study, out=out, scheduler=scheduler, tasks=tasks, tell=tell)
    except KeyboardInterrupt:
        tell("\nStopped. Finished work is kept: repeat the command to resume.")
        raise
    print_findings(result.findings())
    print(f"\nReport: {out / 'report.html'}")


def report(
    runs: Annotated[
        list[Path],
        Argument(metavar="RUN...", help="Catchments' folders, or a region's for them all."),
    ],
) -> None:
    """Make the report and the explanations of catchments that a large region has only scored."""
    from riverlens import RegionalRun, load
    from riverlens.cli.progress import show_progress

    for folder in runs:
        loaded = load(folder)
        if isinstance(loaded, RegionalRun):
            for key in show_progress(list(loaded.waiting), len(loaded.waiting), "Making reports"):
                loaded[key]  # Opening a catchment makes its run.
        print(f"Report: {folder / 'report.html'}")


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to put it.")] = Path("riverlens-demo"),
    radar: Annotated[
        bool, Option("--radar", help="Moving storms under a radar, in place of rain gauges.")
    ] = False,
    basin: Annotated[
        bool, Option("--basin", help="Five gauges and a dam, in place of one.")
    ] = False,
) -> None:
    """Simulate a catchment, run its study, and forecast the flood that ends its record."""
    from riverlens.simulator import simulate_basin, simulate_catchment, simulate_radar_catchment

    if radar and basin:
        raise InputError("There is a demo with --radar, and one with --basin. Choose one.")
    simulate = simulate_radar_catchment if radar else simulate_catchment
    catchment = simulate_basin(dam=True) if basin else simulate()
    with tempfile.TemporaryDirectory() as scratch:
        for fresh in catchment.write(scratch).parent.iterdir():
            there = out / fresh.name
            if there.exists() and (not there.is_file() or there.read_bytes() != fresh.read_bytes()):
                raise InputError(
                    f"{there} is not the demo's own. Choose another folder with --out."
                )
    study = catchment.write(out)
    tell(f"Wrote a simulated {'basin' if basin else 'catchment'} and {study}. Running it.")
    folder = out / "run"
    run(study, folder)
    print()
    forecast(folder)
    if basin:
        command = f"riverlens serve {folder} --play"
        tell(f"\nTo see a flood pass: {command}")
        tell(f"To work it at the desk, which sends nothing: {command} --desk")
