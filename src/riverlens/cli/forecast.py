"""`riverlens forecast`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from riverlens.cli.options import At, DataFolder, Ignore, LogFile, RunFolder, known_format
from riverlens.errors import InputError, NoForecastError


def forecast(
    run: RunFolder,
    at: At = None,
    data: DataFolder = None,
    format: Annotated[str, typer.Option(help="table, json, csv, html, fews or cap.")] = "table",
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Replace this file whole, and print nothing."),
    ] = None,
    log: LogFile = None,
    ignore: Ignore = None,
    rain: Annotated[
        str | None,
        typer.Option(metavar="SCENARIO", help='What if more rain fell: "40mm in 6h", or a file.'),
    ] = None,
    plan: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="What if a series known ahead took a value, or a file's."
        ),
    ] = None,
) -> None:
    """Issue a forecast from the newest data, or as of a past time."""
    from riverlens.api import load_for_duty
    from riverlens.basin.result import BasinRun
    from riverlens.cli.outputs import is_foreign, refuse_needed, write_output
    from riverlens.exports import FORMATS, is_forecast
    from riverlens.exports.basin import BASIN_FORMATS
    from riverlens.issuing import Forecast, NoForecast
    from riverlens.radar.reading import study_files
    from riverlens.storage.logbook import log_alert, log_notice

    format = known_format(format, FORMATS)
    plans = {name.strip(): value for name, _, value in (one.partition("=") for one in plan or ())}
    if not all(plans.values()):
        raise InputError("--plan takes a series and a value or a file, like --plan release=500.")
    if (rain or plans) and log:
        raise InputError("A scenario is no forecast, so it is not logged. Leave out --log.")
    loaded = load_for_duty(run)
    if out:
        needed = [log, loaded.study.duty.log, loaded.study.duty.ignore_file]
        needed += map(Path, filter(None, [rain, *plans.values()]))
        if is_foreign(out, is_forecast):
            needed += [run, data, *study_files(loaded.study)]
        refuse_needed(out, "--out", filter(None, needed))
    log = None if rain or plans else log or loaded.study.duty.log
    notices: list[Forecast | NoForecast]
    if isinstance(loaded, BasinRun):
        if format not in BASIN_FORMATS:
            raise InputError(
                f"A {format.upper()} message is about one place. Give a site's own folder, like "
                f"{run / next(iter(loaded.folders(loaded.runs).values()))}."
            )
        sites = loaded.forecast(at, data=data, rain=rain, plan=plans, ignore=ignore or ())
        notices, text = list(sites.values()), BASIN_FORMATS[format](sites.title, sites)
    else:
        try:
            notices = [loaded.forecast(at, data=data, rain=rain, plan=plans, ignore=ignore or ())]
        except NoForecastError as error:
            notices = [loaded.no_forecast(str(error), at)]
        text = FORMATS[format](notices[0])
    try:
        if log:
            for notice in notices:
                log_notice(log, notice)
            text = log_alert(log, notices[0]) if format == "cap" else text
    finally:
        # A log that fails is reported, but must not keep the forecast from whoever needs it.
        if out:
            write_output(out, text, is_forecast)
        else:
            sys.stdout.write(text)
    if lacking := [notice for notice in notices if isinstance(notice, NoForecast)]:
        which = f"{len(lacking)} of {len(notices)} sites. The first, {lacking[0].title}: "
        reason = which * isinstance(loaded, BasinRun) + lacking[0].reason
        if len(lacking) == len(notices):
            raise NoForecastError(reason)
        print(f"No forecast, which does not mean no flood, at {reason}", file=sys.stderr)
