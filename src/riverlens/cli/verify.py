"""`riverlens verify`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import DataFolder, LogFile, RunFolder


def verify(
    run: RunFolder,
    log: LogFile = None,
    data: DataFolder = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder for the tables, as CSV.")
    ] = None,
) -> None:
    """Judge the logged forecasts by what the river then did."""
    from riverlens.cli.outputs import write_table
    from riverlens.exports.terminal import review_text
    from riverlens.workflow.result import load

    loaded = load(run)
    tables = loaded.verify(log, data=data)
    for name, table in tables.items() if out else ():
        write_table(Path(out or "", f"log_{name}.csv"), table)
    sys.stdout.write(review_text(tables, loaded.feature_set.target_gauge.unit))
