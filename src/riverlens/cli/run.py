"""`riverlens run`."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer


def run(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="The study's TOML file.")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for the model and report.")],
) -> None:
    """Fit, verify and explain a study, and write its report."""
    from riverlens.cli.progress import show_progress
    from riverlens.study import Study
    from riverlens.tasks import LocalTasks
    from riverlens.workflow import pipeline
    from riverlens.workflow.saving import check_destination

    settings = Study.load(study)
    check_destination(out)
    result = pipeline.run(settings, tasks=LocalTasks(show_progress))
    report = result.save(out)
    for finding in result.findings():
        print(textwrap.fill(finding, 100, initial_indent="- ", subsequent_indent="  "))
    print(f"\nReport: {report}")
