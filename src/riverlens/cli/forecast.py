"""`riverlens forecast`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from riverlens.cli.options import At, DataFolder, Ignore, LogFile, RunFolder, known_format
from riverlens.errors import InputError, NoForecastError

if TYPE_CHECKING:
    from riverlens.basin.forecasting import BasinForecast
    from riverlens.desk.station import Station
    from riverlens.issuing import Forecast, NoForecast

    Issued = Forecast | NoForecast | BasinForecast

# Two readings of one time that differ by less than this share of the river's mean are the same.
_SAME = 0.01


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
            help="A drill's forecast is not logged or sent. Default: --data without --at is one "
            "if the run's own fresh readings contradict it.",
        ),
    ] = None,
    details: Annotated[
        bool, typer.Option("--details", help="Add every reason, caution and flag to the table.")
    ] = False,
) -> None:
    """Issue a forecast from the newest data, or as of a past time."""
    from riverlens.basin.forecasting import BasinForecast
    from riverlens.basin.result import BasinRun
    from riverlens.cli.outputs import is_foreign, refuse_needed, write_output
    from riverlens.desk.station import Station
    from riverlens.exports import FORMATS, is_forecast
    from riverlens.exports.basin import BASIN_FORMATS, basin_table
    from riverlens.exports.terminal import forecast_table
    from riverlens.issuing import NoForecast
    from riverlens.radar.reading import study_files

    format = known_format(format, FORMATS)
    plans = {name.strip(): value for name, _, value in (one.partition("=") for one in plan or ())}
    if not all(plans.values()):
        raise InputError("--plan takes a series and a value or a file, like --plan release=500.")
    if (rain or plans) and log:
        raise InputError("A scenario is no forecast, so it is not logged. Leave out --log.")
    loaded = (station := Station(run, log)).run
    if out:
        needed = [log, loaded.study.duty.log, loaded.study.duty.ignore_file, station.override_file]
        needed += map(Path, filter(None, [rain, *plans.values()]))
        if is_foreign(out, is_forecast):
            needed += [run, data, *study_files(loaded.study)]
        refuse_needed(out, "--out", filter(None, needed))
    is_drill = live is False
    is_logged = bool(log or loaded.study.duty.log) and not (rain or plans or is_drill)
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
    except Exception as error:
        # Nobody reads a scheduled job's errors in time. A slip in an option is someone's own.
        if is_logged and loaded.study.duty.notify and (live or not (at or data or ignore)):
            with suppress(InputError), _publishing(station, loaded.no_forecast(str(error), at)):
                pass
        raise
    if is_logged and live is None and data and not at and _is_contradicted(station, issued):
        is_drill, is_logged = True, False
    if is_drill and not isinstance(issued, BasinForecast):
        issued = replace(issued, is_current=False)
    is_long = details and format == "table"
    with _publishing(station, issued) if is_logged else nullcontext("") as cap:
        if isinstance(issued, BasinForecast):
            text = (basin_table if is_long else BASIN_FORMATS[format])(issued.title, issued)
        elif cap and format == "cap":
            text = cap
        else:
            text = (forecast_table if is_long else FORMATS[format])(issued)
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


def _is_contradicted(station: "Station", issued: "Issued") -> bool:
    """Whether the run's own data are fresh and differ. Then those are published instead.

    So a scheduled job that brings its data always warns, and a drill beside a live feed never.
    """
    from riverlens.issuing import Forecast
    from riverlens.issuing.freshness import is_stale

    def differs(own: "Forecast", given: "Forecast | NoForecast") -> bool:
        shared = (own.observed - getattr(given, "observed", float("nan"))).dropna()
        return shared.empty or bool(abs(shared.iloc[-1]) > _SAME * own.target.scale.span)

    notices, given = station.notices(), station.by_site(issued)
    fresh = {
        site: one
        for site, one in notices.items()
        if isinstance(one, Forecast)
        and one.is_target_sound
        and not is_stale(one.age, one.duty, one.clock)
    }
    if not any(differs(one, given[site]) for site, one in fresh.items()):
        return False
    print(
        "Warning: --data differs from the run's own fresh data, so it is a drill, and those were "
        "logged. To log and send it instead, add --live.",
        file=sys.stderr,
    )
    station.publish(notices)
    station.announce(notices)
    return True


@contextmanager
def _publishing(station: "Station", issued: "Issued") -> Iterator[str]:
    """Gives a site's logged CAP message. Messages go out afterwards, even if the output fails."""
    published = station.publish(notices := station.by_site(issued))
    try:
        yield published.popitem()[1].cap
    finally:
        station.announce(notices)
