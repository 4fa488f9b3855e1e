"""Arguments and output that several commands share."""

import sys
import textwrap
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from riverlens.errors import InputError, suggest

RunPath = Annotated[Path, Argument(metavar="RUN", help="A folder that `run` wrote.")]
At = Annotated[
    str | None,
    Option(metavar="TIME", help='The issue time, like "2022-10-13 18:00". Default: newest.'),
]
DataFolder = Annotated[
    Path | None,
    Option("--data", metavar="DIR", help="A folder with newer files of the same names."),
]
Ignore = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Strike out a gauge, as if it were dead. May be repeated."),
]
LogFile = Annotated[
    Path | None,
    Option("--log", metavar="FILE", help="The log of issued forecasts. Default: [duty] log."),
]


def known_format(given: str, formats: Collection[str]) -> str:
    if given.lower() not in formats:
        raise InputError(f'--format "{given}" is unknown. {suggest(given, formats)}')
    return given.lower()


def tell(line: str) -> None:
    """Print on standard error, which has all that is no result."""
    print(line, file=sys.stderr, flush=True)


def print_findings(findings: Iterable[str]) -> None:
    for finding in findings:
        print(textwrap.fill(finding, 100, initial_indent="- ", subsequent_indent="  "))
