"""`riverlens run`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import print_findings


def run(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="The study's TOML file.")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for the model and report.")],
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Spread the work over a Dask cluster: tcp://HOST:8786."
        ),
    ] = None,
) -> None:
    """Fit, verify and explain a study, and write its report. Repeat a stopped run to resume it."""
    try:
        from riverlens import api
        from riverlens.cli.progress import show_progress, tell
        from riverlens.common.tasks import LocalTasks
        from riverlens.study import Study

        tasks = LocalTasks(show_progress)
        result = api.run(Study.load(study), out=out, scheduler=scheduler, tasks=tasks, tell=tell)
    except KeyboardInterrupt:
        print("\nStopped. Finished work is kept: repeat the command to resume.", file=sys.stderr)
        raise
    print_findings(result.findings())
    print(f"\nReport: {out / 'report.html'}")
