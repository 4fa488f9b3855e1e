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
        typer.Option(metavar="SCENARIO", help='What if more rain fell, like "40mm in 6h".'),
    ] = None,
) -> None:
    """Issue a forecast from the newest data, or as of a past time."""
    from riverlens.cli.outputs import is_foreign, refuse_needed, write_output
    from riverlens.exports import FORMATS, is_forecast
    from riverlens.issuing import Forecast, NoForecast
    from riverlens.radar.reading import study_files
    from riverlens.storage.logbook import log_alert, log_notice
    from riverlens.workflow.result import load

    format = known_format(format, FORMATS)
    if rain and log:
        raise InputError("A rain scenario is no forecast, so it is not logged. Leave out --log.")
    loaded = load(run)
    if out:
        needed = [log, loaded.study.duty.log, loaded.study.duty.ignore_file]
        if is_foreign(out, is_forecast):
            needed += [run, data, *study_files(loaded.study)]
        refuse_needed(out, "--out", filter(None, needed))
    notice: Forecast | NoForecast
    try:
        notice = loaded.forecast(at, data=data, rain=rain, ignore=ignore or ())
    except NoForecastError as error:
        notice = loaded.no_forecast(str(error), at)

    text, log = FORMATS[format](notice), None if rain else log or loaded.study.duty.log
    try:
        if log:
            log_notice(log, notice)
            text = log_alert(log, notice) if format == "cap" else text
    finally:
        # A log that fails is reported, but must not keep the forecast from whoever needs it.
        if out:
            write_output(out, text, is_forecast)
        else:
            sys.stdout.write(text)
    if isinstance(notice, NoForecast):
        raise NoForecastError(notice.reason)
