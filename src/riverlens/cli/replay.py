"""`riverlens replay`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import DataFolder, Ignore, RunFolder, known_format, print_findings

_FORMATS = ("html", "csv")


def replay(
    run: RunFolder,
    start: Annotated[
        str,
        typer.Option("--from", metavar="TIME", help='The first issue, like "2022-10-13 06:00".'),
    ],
    end: Annotated[str, typer.Option("--to", metavar="TIME", help="The last issue.")],
    format: Annotated[
        str | None, typer.Option(help="html or csv. Default: csv if --out ends so, or else html.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Replace this file whole, and print the findings."),
    ] = None,
    data: DataFolder = None,
    ignore: Ignore = None,
) -> None:
    """Issue every forecast of a past span again, with its warnings and the hours gained."""
    from riverlens import replaying
    from riverlens.api import load_for_duty
    from riverlens.cli.outputs import is_foreign, refuse_needed, write_output
    from riverlens.common.files import csv_text
    from riverlens.radar.reading import study_files

    format = known_format(
        format or ("csv" if out and out.suffix.lower() == ".csv" else "html"), _FORMATS
    )
    if out is None and format == "html" and sys.stdout.isatty():
        out = Path("replay.html")  # A page is no text for a terminal.
    loaded = load_for_duty(run)
    if out and is_foreign(out, _is_replay):
        needed = [loaded.study.duty.log, loaded.study.duty.ignore_file, run, data]
        refuse_needed(out, "--out", filter(None, [*needed, *study_files(loaded.study)]))
    result = replaying.replay(loaded, start, end, data=data, ignore=ignore or ())
    text = csv_text(result.to_frame()) if format == "csv" else result.report()
    if out is None:
        sys.stdout.write(text)
        return
    write_output(out, text, _is_replay)
    print_findings(result.findings())
    print(f"\nReplay: {out}")


def _is_replay(opening: str) -> bool:
    header = "issue_time,lead_hours,valid_time,forecast,observed,q05,q95,status,"
    return opening.startswith(header) or "<title>Replay: " in opening[:1000]
