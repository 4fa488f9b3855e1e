"""The commands that look back on forecasts: `explain`, `verify`, `replay` and `compare`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from riverlens.cli.options import (
    At,
    DataFolder,
    Ignore,
    LogFile,
    RunPath,
    known_format,
    print_findings,
    tell,
)
from riverlens.errors import NoForecastError


def explain(
    run: RunPath,
    at: At = None,
    data: DataFolder = None,
    ignore: Ignore = None,
    format: Annotated[str, Option(help="table, or json for every feature.")] = "table",
) -> None:
    """Say why the model forecast what it did at one time: each input's share in it."""
    from riverlens.api import load_for_duty
    from riverlens.exports.explanation import EXPLANATION_FORMATS, site_explanations
    from riverlens.issuing import NoForecast

    format = known_format(format, EXPLANATION_FORMATS)
    explained = load_for_duty(run).explain(at, data=data, ignore=ignore or ())
    if not isinstance(explained, dict):
        sys.stdout.write(EXPLANATION_FORMATS[format](explained))
        return
    sys.stdout.write(site_explanations(explained, format))
    if all(isinstance(site, NoForecast) for site in explained.values()):
        raise NoForecastError("no site has one.")


def verify(
    run: RunPath,
    log: LogFile = None,
    data: DataFolder = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A folder for the tables, as CSV.")
    ] = None,
) -> None:
    """Judge the logged forecasts by what the river then did."""
    from riverlens import Run
    from riverlens.api import load_for_duty
    from riverlens.cli.outputs import write_table
    from riverlens.exports.terminal import review_text

    loaded = load_for_duty(run)
    tables = loaded.verify(log, data=data)
    if out:
        for name, table in tables.items():
            write_table(out / f"log_{name}.csv", table)
    if isinstance(loaded, Run):
        sys.stdout.write(review_text(tables, loaded.feature_set.target_gauge.unit))
        return
    for site in tables["counts"].site.unique():
        of_site = {
            name: table[table.site == site].drop(columns="site")
            for name, table in tables.items()
            if site in table.site.values
        }
        text = review_text(of_site, loaded[site].feature_set.target_gauge.unit)
        print(loaded[site].study.title, "-" * 80, text, sep="\n")


def replay(
    run: RunPath,
    start: Annotated[
        str, Option("--from", metavar="TIME", help='The first issue, like "2022-10-13 06:00".')
    ],
    end: Annotated[str, Option("--to", metavar="TIME", help="The last issue.")],
    format: Annotated[
        str | None, Option(help="html or csv. Default: csv if --out ends so, or else html.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Replace this file whole, and print the findings.")
    ] = None,
    data: DataFolder = None,
    ignore: Ignore = None,
) -> None:
    """Issue every forecast of a past span again, with its warnings and the hours gained."""
    from riverlens import replaying
    from riverlens.api import load_for_duty
    from riverlens.cli.outputs import is_foreign, refuse_inputs, write_output
    from riverlens.common.files import csv_text

    by_suffix = "csv" if out and out.suffix.lower() == ".csv" else "html"
    format = known_format(format or by_suffix, ("html", "csv"))
    if out is None and format == "html" and sys.stdout.isatty():
        out = Path("replay.html")  # A page is no text for a terminal.
    loaded = load_for_duty(run)
    if out and is_foreign(out, _is_replay):
        refuse_inputs(out, loaded.study, run, data)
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


def compare(
    runs: Annotated[
        list[Path],
        Argument(
            metavar="RUN...", help="Run folders, or files of forecasts. The first is the reference."
        ),
    ],
    out: Annotated[
        Path | None,
        Option(metavar="PAGE.html", help="Also write a page with scatter plots and floods."),
    ] = None,
    format: Annotated[str, Option(help="table or csv.")] = "table",
    catchment: Annotated[
        str | None,
        Option(metavar="ID", help="Of runs of many catchments. Default: the one they share."),
    ] = None,
) -> None:
    """Set runs side by side, on the rows that they share."""
    from riverlens import comparison
    from riverlens.common.files import csv_text

    format = known_format(format, ("table", "csv"))
    if out:
        comparison.comparison_page(out)
    compared = comparison.compare(runs, catchment=catchment)
    sys.stdout.write(csv_text(compared.scores) if format == "csv" else f"{compared}\n")
    if out:
        tell(f"Page: {compared.save(out)}")
