"""`riverlens forecast`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riverlens.cli.options import At, DataFolder, Ignore, LogFile, RunFolder, known_format
from riverlens.errors import InputError, NoForecastError

if TYPE_CHECKING:
    from riverlens.basin.forecasting import BasinForecast
    from riverlens.issuing import Forecast, NoForecast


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
    from riverlens.basin.forecasting import BasinForecast
    from riverlens.basin.result import BasinRun
    from riverlens.cli.outputs import is_foreign, refuse_needed, write_output
    from riverlens.exports import FORMATS, is_forecast
    from riverlens.exports.basin import BASIN_FORMATS
    from riverlens.issuing import NoForecast
    from riverlens.radar.reading import study_files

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
    if isinstance(loaded, BasinRun) and format not in BASIN_FORMATS:
        raise InputError(
            f"A {format.upper()} message is about one place. Give a site's own folder, like "
            f"{run / next(iter(loaded.folders(loaded.runs).values()))}."
        )
    issued: Forecast | NoForecast | BasinForecast
    try:
        issued = loaded.forecast(at, data=data, rain=rain, plan=plans, ignore=ignore or ())
    except NoForecastError as error:
        issued = loaded.no_forecast(str(error), at)
    except InputError as error:
        # Nobody reads a scheduled job's errors in time. A slip in an option is someone's own.
        if log and loaded.study.duty.notify and not (at or data or ignore):
            _send(log, _log(log, _each(loaded.no_forecast(str(error))))[0])
        raise
    notices, recipients = _each(issued), list[str]()
    if isinstance(issued, BasinForecast):
        text = BASIN_FORMATS[format](issued.title, issued)
    else:
        text = FORMATS[format](issued)
    try:
        if log:
            recipients, cap = _log(log, notices)
            text = cap if format == "cap" else text
    finally:
        # A log that fails is reported, but must not keep the forecast from whoever needs it.
        try:
            if out:
                write_output(out, text, is_forecast)
            else:
                sys.stdout.write(text)
        finally:
            _send(log, recipients)
    if lacking := [notice for notice in notices if isinstance(notice, NoForecast)]:
        which = f"{len(lacking)} of {len(notices)} sites. The first, {lacking[0].title}: "
        reason = which * isinstance(loaded, BasinRun) + lacking[0].reason
        if len(lacking) == len(notices):
            raise NoForecastError(reason)
        print(f"No forecast, which does not mean no flood, at {reason}", file=sys.stderr)


def _each(issued: "Forecast | NoForecast | BasinForecast") -> "list[Forecast | NoForecast]":
    return list(issued.values()) if isinstance(issued, Mapping) else [issued]


def _log(path: Path, notices: "list[Forecast | NoForecast]") -> tuple[list[str], str]:
    """Gives those who may have messages waiting, and the last CAP message."""
    from riverlens.storage.logbook import log_forecast

    caps = [log_forecast(path, notice)[1] for notice in notices]
    recipients = (to for notice in notices if notice.is_current for to in notice.duty.notify)
    return list(dict.fromkeys(recipients)), caps[-1]


def _send(path: Path | None, recipients: list[str]) -> None:
    from riverlens.messaging import deliver

    for fault in deliver(path, recipients) if path else ():
        print(f"Warning: {fault}", file=sys.stderr)
