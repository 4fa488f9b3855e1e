"""From a study's files to its series on one clock."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.clock import Clock
from riverlens.common.words import count_words
from riverlens.errors import InputError
from riverlens.records.bundle import Note, Records
from riverlens.records.formats.sources import matching_files
from riverlens.records.frames import Data, given_series
from riverlens.records.gathering import (
    Gathered,
    SharedSeries,
    StudyFiles,
    carried_on,
    live_request,
    with_feed,
    with_kept_issues,
)
from riverlens.records.lenient import LenientReader
from riverlens.records.outlook import Outlook
from riverlens.records.plan import Plan
from riverlens.records.request import Request, as_seconds, as_timestamp
from riverlens.records.series.combining import combine, combining_order, ingredients
from riverlens.records.series.readings import Readings
from riverlens.records.series.resampling import TimeGrid, resample
from riverlens.records.timeline import as_index, choose_clock, choose_grid
from riverlens.study import SeriesSettings, Study
from riverlens.study.series import RIVER_KINDS


def read_records(
    study: Study,
    *,
    data: Data | None = None,
    folder: str | Path | None = None,
    until: pd.Timestamp | None = None,
    live: bool = False,
    until_is_now: bool = False,
    tries_feeds: bool = False,
    units: Mapping[str, str] | None = None,
    shared: SharedSeries | None = None,
) -> Records:
    """Read a study's series and put them on one clock.

    `data` gives pandas objects in place of files, and `folder` holds newer files of the same
    names. Rows after the instant `until` are ignored. No value depends on a later reading.
    With `live`, each series goes on from its feed where its archive ends. If `until_is_now`,
    a feed that goes on beyond it has a wrong clock, and is not used. With `tries_feeds`, the
    series are the archive's, and the feeds are read only to see how far they go.

    `live` also spares what it can: a bad row is left out, and a series whose archive cannot be
    read has no readings, in its unit among `units`. `file_faults` tells of both.
    The sites of a basin take their series from one `shared` reading.
    """
    order = combining_order(study)
    if until is not None and until.tzinfo is None:
        until = Clock(study.step or pd.Timedelta(hours=1), study.timezone).instant(until)
    last = None if until is None else int(np.floor(until.timestamp()))
    step = as_seconds(study.step) or None
    late_by = study.step if live and not until_is_now else None
    requests = {
        name: Request(name, settings, study.timezone, _known_by(last, settings, late_by), step)
        for name, settings in study.series.items()
    }
    given = given_series(study, data)
    shared = shared or SharedSeries(study, folder, live=live)
    lenient = LenientReader(until_is_now)
    found = shared.gather(study, requests, given, lenient, units or {})
    for name, request in requests.items():
        found[name] = with_kept_issues(found[name], request, study, lenient if live else None)
    records = _on_one_clock(study, found, requests, order, last)
    if tries_feeds and (fed := [name for name, series in study.series.items() if series.live]):
        files = StudyFiles(study, None, live=True)
        files.fetch_feed_urls(((requests[name], found[name]) for name in fed), until_is_now)
        found = {name: with_feed(found[name], requests[name], files, lenient) for name in found}
        tried = _on_one_clock(study, found, requests, order, last)
        ends = {name: tried.values[name].last_valid_index() for name in fed}
        records = replace(records, feed_faults=tried.feed_faults, feed_ends=ends)
    return replace(records, file_faults=tuple(dict.fromkeys(lenient.faults)))


def _known_by(until: int | None, settings: SeriesSettings, step: pd.Timedelta | None) -> int | None:
    """A replay takes no note of a reading that was still on its way."""
    if settings.known_ahead:
        return None
    if until is None or step is None or settings.issue_column is not None:
        return until
    return until - as_seconds(Clock(step).steps_to_cover(settings.latency) * step)


def _on_one_clock(
    study: Study,
    found: dict[str, Gathered],
    requests: dict[str, Request],
    order: list[str],
    last: int | None,
) -> Records:
    """The gathered series in steps. `order` is that in which series are made from others."""
    observed = [found[name] for name in found if not study.series[name].known_ahead]
    sources = [readings for series in observed for readings in series.readings]
    leader, leading = _clock_series(study, found, requests[study.target.series])
    clock, anchor = choose_clock(study, leading, study.series[leader])
    grid = choose_grid(sources, clock, anchor, last)

    columns, units = {}, {}
    outlooks: dict[str, Outlook | Plan] = {}
    for name, series in found.items():
        request = requests[name]
        if series.outlook:
            outlooks[name], units[name] = series.outlook
            columns[name] = _last_forecast(series.outlook[0], grid, clock, request)
        elif series.archive and request.settings.known_ahead:
            whole = choose_grid([*series.readings, leading], clock, anchor, None)
            outlooks[name], columns[name] = _planned(series, whole, grid, request)
        elif series.archive:
            columns[name] = _resampled(series, grid, request)
        if series.archive:
            units[name] = series.archive.unit
    for name in order:
        columns[name], units[name] = combine(requests[name], columns, units, grid)
    values = _as_frame({name: columns[name] for name in found}, as_index(grid, clock))
    return Records(
        _overlapping(study, values, clock, requests, any(r.goes_on for r in sources)),
        clock,
        {name: units[name] for name in found},
        _notes(requests.values(), clock),
        outlooks,
        {name: series.feed_fault for name, series in found.items() if series.feed_fault},
        kept={
            n: len(s.archive.instants) for n, s in found.items() if s.archive and not s.archive.tips
        },
    )


def _resampled(series: Gathered, grid: TimeGrid, request: Request) -> np.ndarray:
    """A series' archive in steps and, in live use, its feed after that."""
    archive = series.readings[0]
    values = resample(archive, grid, request)
    if not series.is_fed:
        return values
    return carried_on(values, archive, series.feed, grid, live_request(request))


def _planned(
    series: Gathered, whole: TimeGrid, grid: TimeGrid, request: Request
) -> tuple[Plan, np.ndarray]:
    """A series that is known ahead: over its `whole` span, and in the steps of the records."""
    given = _resampled(series, whole, request)
    plan = Plan.filled(whole.first, whole.step, given, holds=request.settings.kind == "flow")
    return plan, np.where(grid.times <= plan.end, plan.at(grid.times), np.nan)


def _last_forecast(outlook: Outlook, grid: TimeGrid, clock: Clock, request: Request) -> np.ndarray:
    """What a weather forecast last said of each step beforehand."""
    if len(outlook.issued):
        request.tell(_issue_words(outlook, clock))
    latency = as_seconds(request.settings.latency)
    return outlook.ahead(grid.times - grid.step, grid.step, latency, np.inf)[0]


def _notes(requests: Iterable[Request], clock: Clock) -> tuple[Note, ...]:
    """The series' notes, with their times in the clock's zone."""
    return tuple(
        replace(
            note, first=note.first.tz_convert(clock.zone), last=note.last.tz_convert(clock.zone)
        )
        if note.first and note.last
        else note
        for request in requests
        for note in request.notes
    )


def _clock_series(
    study: Study, found: dict[str, Gathered], target: Request
) -> tuple[str, Readings]:
    """The target, or the first series that it draws on which has readings."""
    candidates = [target.name]
    for name in candidates:
        for readings in found[name].readings:
            if len(readings.instants):
                return name, readings
        candidates += ingredients(study.series[name])
    for name in candidates:
        if error := found[name].unread:
            raise error
    archive = found[target.name].archive
    raise _nothing_usable(target, archive.source if archive else "")


def _issue_words(outlook: Outlook, clock: Clock) -> str:
    newest = outlook.rows(len(outlook.issued) - 1)
    issued, end = (clock.words(as_timestamp(n)) for n in (outlook.issued[-1], newest.valid.max()))
    members = count_words(newest.member.nunique(), "member")
    count = count_words(len(outlook.issued), "issue")
    return f"{count}; the newest, of {issued}, has {members} and reaches to {end}"


def input_files(study: Study) -> list[Path]:
    """Every file that reading the study and its live feeds opens."""
    layouts = [part for series in study.series.values() for part in (series, series.live) if part]
    patterns = [path for layout in layouts for path in (*layout.file, layout.outline)]
    patterns += [series.rating.file for series in study.series.values() if series.rating]
    patterns += [p for dam in study.target.reservoirs.values() for p in (dam.storage, dam.spillway)]
    return [path for pattern in patterns if pattern for path in matching_files(pattern)]


def _nothing_usable(request: Request, source: str = "") -> InputError:
    where = f" in {source}" if source else ""
    when = "" if request.until is None else f" up to {as_timestamp(request.until).isoformat()}"
    masked = "; ".join(note.reason for note in request.notes if note.action == "masked")
    advice = f"Masked: {masked}." if masked else "Check its file and column."
    return InputError(f"[series.{request.name}] has no usable reading{where}{when}. {advice}")


def _as_frame(columns: dict[str, np.ndarray], index: pd.DatetimeIndex) -> pd.DataFrame:
    """A long record is copied only if two series hold the same column, or it is read-only."""
    arrays = list(columns.values())
    is_shared = any(np.may_share_memory(*pair) for pair in combinations(arrays, 2))
    return pd.DataFrame(
        columns, index, copy=is_shared or not all(a.flags.writeable for a in arrays)
    )


def _overlapping(
    study: Study, values: pd.DataFrame, clock: Clock, requests: dict[str, Request], cut: bool
) -> pd.DataFrame:
    """The rows from the first value to the last, once every series is seen to overlap the target.

    Periods that were `cut` at `until` prove nothing, and a predecessor need not overlap.
    """
    periods = {name: (c.first_valid_index(), c.last_valid_index()) for name, c in values.items()}
    target = study.target.series
    first, last = periods[target]
    if first is None:
        raise _nothing_usable(requests[target])
    exempt = {other for settings in study.series.values() for other in ingredients(settings)}
    exempt |= {name for name, settings in study.series.items() if settings.role == "probe"}
    for name, (start, end) in periods.items():
        if study.series[name].issue_column is not None:
            continue  # Its one issue may lie after the record.
        if start is None:
            requests[name].tell("has no usable reading", "suspect")
        elif (end < first or start > last) and not (cut or name in exempt):
            raise InputError(
                f"[series.{name}] runs from {clock.words(start)} to {clock.words(end)}, and "
                f'the target "{target}" from {clock.words(first)} to {clock.words(last)}, so '
                "they never overlap. Check its file and time_format, or remove it."
            )
    ends = [time for period in periods.values() for time in period if time]
    return values.loc[min(ends) : None if cut else max(ends)]


def read_weather(
    study: Study,
    unit: str,
    given: Mapping[str, pd.Series],
    read: Callable[..., Records] = read_records,
) -> Records:
    """What `read` gives on the clock of the first input, and a target in `unit` with no values."""
    target = study.target.series
    series = {
        name: settings
        for name, settings in study.series.items()
        if name != target and settings.kind not in RIVER_KINDS
    }
    inputs = [name for name, settings in series.items() if settings.role == "input"]
    if not inputs:
        raise InputError(f'Without "{target}", a simulation needs a [series.NAME] of the weather.')
    leader = study.target.model_copy(update={"series": inputs[0]})
    weather = study.model_copy(update={"series": series, "target": leader})
    records = read(weather, data={name: each for name, each in given.items() if name in series})
    values = records.values.assign(**{target: np.nan})
    return replace(records, values=values, units=records.units | {target: unit})
