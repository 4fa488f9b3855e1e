"""`riverlens explain`."""

import sys
from typing import Annotated

import typer

from riverlens.cli.options import At, DataFolder, Ignore, RunFolder, known_format


def explain(
    run: RunFolder,
    at: At = None,
    data: DataFolder = None,
    ignore: Ignore = None,
    format: Annotated[str, typer.Option(help="table, or json for every feature.")] = "table",
) -> None:
    """Say why the model forecast what it did at one time: each input's share in it."""
    from riverlens.exports.explanation import EXPLANATION_FORMATS
    from riverlens.workflow.result import load

    write = EXPLANATION_FORMATS[known_format(format, EXPLANATION_FORMATS)]
    sys.stdout.write(write(load(run).explain(at, data=data, ignore=ignore or ())))
