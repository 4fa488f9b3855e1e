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
    from riverlens.api import load_for_duty
    from riverlens.basin.result import BasinRun
    from riverlens.cli.outputs import write_table
    from riverlens.exports.terminal import review_text

    loaded = load_for_duty(run)
    tables = loaded.verify(log, data=data)
    for name, table in tables.items() if out else ():
        write_table(Path(out or "", f"log_{name}.csv"), table)
    if not isinstance(loaded, BasinRun):
        sys.stdout.write(review_text(tables, loaded.feature_set.target_gauge.unit))
        return
    for site in tables["counts"].site.unique():
        own = {name: table[table.site == site] for name, table in tables.items()}
        own = {name: table.drop(columns="site") for name, table in own.items() if len(table)}
        text = review_text(own, loaded[site].feature_set.target_gauge.unit)
        print(loaded[site].study.title, "-" * 80, text, sep="\n")
