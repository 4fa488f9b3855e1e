"""`riverlens compare`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import known_format

_FORMATS = ("table", "csv")


def compare(
    runs: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN...", help="Run folders, or files of forecasts. The first is the reference."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="PAGE.html", help="Also write a page with scatter plots and floods."),
    ] = None,
    format: Annotated[str, typer.Option(help="table or csv.")] = "table",
    catchment: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Of runs of many catchments. Default: the one they share."),
    ] = None,
) -> None:
    """Set runs side by side, on the rows that they share."""
    from riverlens import comparison
    from riverlens.common.files import csv_text

    format = known_format(format, _FORMATS)
    if out:
        comparison.comparison_page(out)
    compared = comparison.compare(runs, catchment=catchment)
    sys.stdout.write(csv_text(compared.scores) if format == "csv" else f"{compared}\n")
    if out:
        print(f"Page: {compared.save(out)}", file=sys.stderr)
