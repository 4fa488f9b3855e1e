"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `run` wrote.")]
At = Annotated[
    str | None,
    typer.Option(metavar="TIME", help='The issue time, like "2022-10-13 18:00". Default: newest.'),
]
DataFolder = Annotated[
    Path | None,
    typer.Option("--data", metavar="DIR", help="A folder with newer files of the same names."),
]
LogFile = Annotated[
    Path | None,
    typer.Option("--log", metavar="FILE", help="The log of issued forecasts. Default: [duty] log."),
]
