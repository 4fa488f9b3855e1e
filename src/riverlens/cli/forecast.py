"""`riverlens forecast`."""

import sys
from typing import Annotated

import typer

from riverlens.cli.options import At, DataFolder, RunFolder
from riverlens.errors import InputError, suggest


def forecast(
    run: RunFolder,
    at: At = None,
    data: DataFolder = None,
    format: Annotated[str, typer.Option(help="table, json or csv.")] = "table",
) -> None:
    """Issue a forecast from the newest data, or as of a past time."""
    from riverlens.exports import FORMATS
    from riverlens.workflow.result import load

    if format.lower() not in FORMATS:
        raise InputError(f'--format "{format}" is unknown. {suggest(format, FORMATS)}')
    sys.stdout.write(FORMATS[format.lower()](load(run).forecast(at, data=data)))
