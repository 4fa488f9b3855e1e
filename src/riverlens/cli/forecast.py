"""`riverlens forecast`."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riverlens.cli.options import At, DataFolder, Ignore, LogFile, RunFolder, known_format
from riverlens.errors import InputError, NoForecastError

if TYPE_CHECKING:
    from riverlens.basin.forecasting import BasinForecast
    from riverlens.basin.result import BasinRun
    from riverlens.issuing import Forecast, NoForecast
    from riverlens.workflow.result import Run

    Issued = Forecast | NoForecast | BasinForecast


def forecast(
    run: RunFolder,
    at: At = None,
    data: DataFolder = None,
    format: Annotated[
        str, typer.Option(help="table, json, csv, traces, html, fews or cap.")
    ] = "table",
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
    live: Annotated[
        bool | None,
        typer.Option(
            "--live/--drill",
            help="A drill logs and sends nothing. Default: --data without --at is one.",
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
    is_drill = bool(data and not at) if live is None else not live
    if is_drill and log and live is None:
        print("Warning: --data makes a drill. To log and send it, add --live.", file=sys.stderr)
    log = None if is_drill else log
    if isinstance(loaded, BasinRun) and format not in BASIN_FORMATS:
        raise InputError(
            f"A {format.upper()} message is about one place. Give a site's own folder, like "
            f"{run / next(iter(loaded.folders(loaded.runs).values()))}."
        )
    issued: Issued
    try:
        issued = loaded.forecast(at, data=data, rain=rain, plan=plans, ignore=ignore or ())
    except NoForecastError as error:
        issued = loaded.no_forecast(str(error), at)
    except InputError as error:
        # Nobody reads a scheduled job's errors in time. A slip in an option is someone's own.
        if log and loaded.study.duty.notify and (live or not (at or data or ignore)):
            with suppress(InputError), _publishing(loaded, log, loaded.no_forecast(str(error), at)):
                pass
        raise
    if is_drill and not isinstance(issued, BasinForecast):
        issued = replace(issued, is_current=False)
    with _publishing(loaded, log, issued) as cap:
        if isinstance(issued, BasinForecast):
            text = BASIN_FORMATS[format](issued.title, issued)
        else:
            text = cap if cap and format == "cap" else FORMATS[format](issued)
        if out:
            write_output(out, text, is_forecast)
        else:
            sys.stdout.write(text)
    notices = list(issued.values()) if isinstance(issued, BasinForecast) else [issued]
    if lacking := [notice for notice in notices if isinstance(notice, NoForecast)]:
        which = f"{len(lacking)} of {len(notices)} sites. The first, {lacking[0].title}: "
        reason = which * isinstance(loaded, BasinRun) + lacking[0].reason
        if len(lacking) == len(notices):
            raise NoForecastError(reason)
        print(f"No forecast, which does not mean no flood, at {reason}", file=sys.stderr)


@contextmanager
def _publishing(run: "Run | BasinRun", log: Path | None, issued: "Issued") -> Iterator[str]:
    """Gives a site's logged CAP message. Messages go out afterwards, even if the output fails."""
    if log is None:
        yield ""
        return
    from riverlens.storage.ledger import Ledger
    from riverlens.storage.site_keys import ONE_RIVER, site_keys
    from riverlens.workflow.publishing import announce, publish

    keys, ledger = site_keys(run.study, run.amendment, log), Ledger(log)
    sites = issued if isinstance(issued, Mapping) else {ONE_RIVER: issued}
    notices = {keys[site]: notice for site, notice in sites.items()}
    published = publish(ledger, notices)
    try:
        yield published.popitem()[1].cap
    finally:
        announce(ledger, notices)
