"""`riverlens forecast`."""

import sys
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from riverlens.cli.options import At, DataFolder, Ignore, LogFile, RunPath, known_format, tell
from riverlens.errors import InputError, NoForecastError

if TYPE_CHECKING:
    from riverlens.basin.forecasting import BasinForecast
    from riverlens.desk.station import Station
    from riverlens.issuing import Forecast, NoForecast

    Issued = Forecast | NoForecast | BasinForecast

# Two readings of one time that differ by less than this share of the river's mean are the same.
_SAME = 0.01


def forecast(
    run: RunPath,
    at: At = None,
    data: DataFolder = None,
    format: Annotated[str, Option(help="table, json, csv, traces, html, fews or cap.")] = "table",
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Replace this file whole, and print nothing."),
    ] = None,
    log: LogFile = None,
    ignore: Ignore = None,
    rain: Annotated[
        str | None,
        Option(metavar="SCENARIO", help='What if more rain fell: "40mm in 6h", or a file.'),
    ] = None,
    plan: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUE", help="What if a series known ahead took a value, or a file's."
        ),
    ] = None,
    live: Annotated[
        bool | None,
        Option(
            "--live/--drill",
            help="A drill's forecast is not logged or sent. Default: --data without --at is one "
            "if the run's own fresh readings contradict it.",
        ),
    ] = None,
    details: Annotated[
        bool, Option("--details", help="Add every reason, caution and flag to the table.")
    ] = False,
) -> None:
    """Issue a forecast from the newest data, or as of a past time."""
    from riverlens.cli.outputs import write_output
    from riverlens.desk.station import Station
    from riverlens.exports import FORMATS, is_forecast

    format = known_format(format, FORMATS)
    plans = _plans(plan or [])
    scenario = list(filter(None, [rain, *plans.values()]))
    if scenario and log:
        raise InputError("A scenario is no forecast, so it is not logged. Leave out --log.")
    station = Station(run, log)
    _check_output(station, format, out, data, scenario)
    is_drill = live is False
    is_logged = bool(log or station.run.study.duty.log) and not (scenario or is_drill)
    try:
        issued: Issued = station.run.forecast(
            at, data=data, rain=rain, plan=plans, ignore=ignore or ()
        )
    except NoForecastError as error:
        issued = station.run.no_forecast(str(error), at)
    except Exception as error:
        # Nobody reads a scheduled job's errors in time. A slip in an option is someone's own.
        if is_logged and (live or not any([at, data, ignore])):
            _tell_staff(station, error, at)
        raise
    may_be_drill = is_logged and live is None and data and not at
    if may_be_drill and _is_contradicted(station, issued):
        is_drill = True
        is_logged = False
    with ExitStack() as stack:
        if is_logged:
            published = stack.enter_context(station.publishing(station.by_site(issued)))
        if is_logged and format == "cap":
            text = published.popitem()[1].cap
        else:
            text = _formatted(issued, format, details=details, is_drill=is_drill)
        if out:
            write_output(out, text, is_forecast)
        else:
            sys.stdout.write(text)
    _tell_of_outages(issued)


def _plans(options: list[str]) -> dict[str, str]:
    pairs = (option.partition("=") for option in options)
    plans = {name.strip(): value for name, _, value in pairs}
    if not all(plans.values()):
        raise InputError("--plan takes a series and a value or a file, like --plan release=500.")
    return plans


def _check_output(
    station: "Station", format: str, out: Path | None, data: Path | None, scenario: list[str]
) -> None:
    """Refuse an output that would replace an input, or a format that a basin lacks."""
    from riverlens.basin.result import BasinRun
    from riverlens.cli.outputs import is_foreign, refuse_inputs, refuse_needed
    from riverlens.exports import is_forecast
    from riverlens.exports.basin import BASIN_FORMATS

    run = station.run
    if out:
        needed = station.ledger.log, run.study.duty.log, run.study.duty.ignore_file
        refuse_needed(out, *needed, station.override_file, *map(Path, scenario))
        if is_foreign(out, is_forecast):
            refuse_inputs(out, run.study, station.folder, data)
    if isinstance(run, BasinRun) and format not in BASIN_FORMATS:
        raise InputError(
            f"A {format.upper()} message is about one place. Give a site's own folder, like "
            f"{station.folder / next(iter(run.folders(run.runs).values()))}."
        )


def _tell_staff(station: "Station", error: Exception, at: str | None) -> None:
    if station.run.study.duty.notify:
        with suppress(InputError):
            station.publish_and_announce(station.by_site(station.run.no_forecast(str(error), at)))


def _formatted(issued: "Issued", format: str, *, details: bool, is_drill: bool) -> str:
    from riverlens.basin.forecasting import BasinForecast
    from riverlens.exports import FORMATS
    from riverlens.exports.basin import BASIN_FORMATS, basin_table
    from riverlens.exports.terminal import forecast_table

    is_long = details and format == "table"
    if isinstance(issued, BasinForecast):
        return (basin_table if is_long else BASIN_FORMATS[format])(issued.title, issued)
    if is_drill:
        issued = replace(issued, is_current=False)
    return (forecast_table if is_long else FORMATS[format])(issued)


def _tell_of_outages(issued: "Issued") -> None:
    """Raise `NoForecastError` if no site has a forecast, and warn if some have none."""
    from riverlens.issuing import Forecast, NoForecast

    if isinstance(issued, NoForecast):
        raise NoForecastError(issued.reason)
    if isinstance(issued, Forecast):
        return
    if lacking := [notice for notice in issued.values() if isinstance(notice, NoForecast)]:
        first = lacking[0]
        reason = f"{len(lacking)} of {len(issued)} sites. The first, {first.title}: {first.reason}"
        if len(lacking) == len(issued):
            raise NoForecastError(reason)
        tell(f"No forecast, which does not mean no flood, at {reason}")


def _is_contradicted(station: "Station", issued: "Issued") -> bool:
    """Whether the run's own data are fresh and differ. Then those are published instead.

    So a scheduled job that brings its data always warns, and a drill beside a live feed never.
    """
    from riverlens.issuing import Forecast
    from riverlens.issuing.freshness import is_stale

    given = station.by_site(issued)

    def contradicts(site: str, usual: "Forecast | NoForecast") -> bool:
        if not (isinstance(usual, Forecast) and usual.is_target_sound):
            return False
        if is_stale(usual.age, usual.duty, usual.clock):
            return False
        gaps = (usual.observed - getattr(given[site], "observed", float("nan"))).dropna()
        return gaps.empty or bool(abs(gaps.iloc[-1]) > _SAME * usual.target.scale.span)

    notices = station.notices()
    if not any(map(contradicts, notices, notices.values())):
        return False
    tell(
        "Warning: --data differs from the run's own fresh data, so it is a drill, and those were "
        "logged. To log and send it instead, add --live."
    )
    station.publish_and_announce(notices)
    return True
