"""Arguments and output that several commands share."""

import textwrap
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated

import typer

from riverlens.errors import InputError, suggest

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `run` wrote.")]
At = Annotated[
    str | None,
    typer.Option(metavar="TIME", help='The issue time, like "2022-10-13 18:00". Default: newest.'),
]
DataFolder = Annotated[
    Path | None,
    typer.Option("--data", metavar="DIR", help="A folder with newer files of the same names."),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Strike out a gauge, as if it were dead. May be repeated."),
]
LogFile = Annotated[
    Path | None,
    typer.Option("--log", metavar="FILE", help="The log of issued forecasts. Default: [duty] log."),
]


def known_format(given: str, formats: Collection[str]) -> str:
    if given.lower() not in formats:
        raise InputError(f'--format "{given}" is unknown. {suggest(given, formats)}')
    return given.lower()


def print_findings(findings: Iterable[str]) -> None:
    for finding in findings:
        print(textwrap.fill(finding, 100, initial_indent="- ", subsequent_indent="  "))
