"""From a study's files to its series on one clock."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from riverlens.clock import Clock
from riverlens.common.words import count_words
from riverlens.errors import InputError
from riverlens.records.bundle import Note, Records
from riverlens.records.gathering import Gathered, StudyFiles, add_feeds, with_kept_issues
from riverlens.records.lenient import LenientReader
from riverlens.records.live import carried_on, live_request
from riverlens.records.objects import Data, given_series
from riverlens.records.outlook import Outlook
from riverlens.records.plan import Plan
from riverlens.records.readings import Readings
from riverlens.records.request import Request, as_timestamp
from riverlens.records.series.combining import combine, combining_order, ingredients
from riverlens.records.series.resampling import Grid, resample
from riverlens.records.sharing import SharedSeries
from riverlens.records.sources import matching_files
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
    step = None if study.step is None else int(study.step.total_seconds())
    late_by = study.step if live and not until_is_now else None
    requests = {
        name: Request(name, settings, study.timezone, _known_by(last, settings, late_by), step)
        for name, settings in study.series.items()
    }
    given = given_series(study, data)
    shared = shared or SharedSeries(study, folder, live=live)
    lenient = LenientReader(until_is_now)
    found = shared.gather(study, requests, given, lenient, units or {})
    found = with_kept_issues(found, requests, study, lenient if live else None)
    records = _on_one_clock(study, found, requests, order, last)
    if tries_feeds and (fed := [name for name, series in study.series.items() if series.live]):
        add_feeds(found, requests, StudyFiles(study, None, live=True), lenient)
        values = _on_one_clock(study, found, requests, order, last).values
        ends = {name: values[name].last_valid_index() for name in fed}
        records = replace(records, feed_faults=found.feed_faults, feed_ends=ends)
    return replace(records, file_faults=tuple(dict.fromkeys(lenient.faults)))


def _known_by(until: int | None, settings: SeriesSettings, step: pd.Timedelta | None) -> int | None:
    """A replay takes no note of a reading that was still on its way."""
    if settings.known_ahead:
        return None
    if until is None or step is None or settings.issue_column is not None:
        return until
    return until - int((Clock(step).steps_to_cover(settings.latency) * step).total_seconds())


def _on_one_clock(
    study: Study, found: Gathered, requests: dict[str, Request], order: list[str], last: int | None
) -> Records:
    """`order` is that in which series are made from others."""
    readings = found.readings
    planned = [name for name in readings if study.series[name].known_ahead]
    sources = [r for n, r in (*readings.items(), *found.feeds.items()) if n not in planned]
    leader, leading = _clock_series(study, found, requests[study.target.series])
    clock, anchor = choose_clock(study, leading, study.series[leader])
    grid = choose_grid(sources, clock, anchor, last)

    columns = {n: _resampled(found, grid, requests[n]) for n in readings if n not in planned}
    units = {name: readings[name].unit for name in readings}
    outlooks: dict[str, Outlook | Plan] = {}
    for name in planned:
        own = [one for one in (readings[name], found.feeds.get(name), leading) if one]
        whole = choose_grid(own, clock, anchor, None)
        given, holds = _resampled(found, whole, requests[name]), study.series[name].kind == "flow"
        plan = Plan.filled(int(whole.ends(np.array(0))), whole.step, given, holds=holds)
        times = grid.ends(np.arange(grid.count))
        outlooks[name], columns[name] = plan, np.where(times <= plan.end, plan.at(times), np.nan)
    for name, (outlook, units[name]) in found.outlooks.items():
        outlooks[name] = outlook
        if len(outlook.issued):
            requests[name].tell(_issue_words(outlook, clock))
        starts = grid.ends(np.arange(grid.count) - 1)
        latency = int(study.series[name].latency.total_seconds())
        columns[name] = outlook.ahead(starts, grid.step, latency, np.inf)[0]
    for name in order:
        columns[name], units[name] = combine(requests[name], columns, units, grid)
    values = _as_frame({name: columns[name] for name in study.series}, as_index(grid, clock))
    cut = any(series.goes_on for series in sources)
    periods = {name: (c.first_valid_index(), c.last_valid_index()) for name, c in values.items()}
    _check_overlap(study, periods, clock, requests, cut)
    ends = [time for period in periods.values() for time in period if time is not None]
    values = values.loc[min(ends) : None if cut else max(ends)]

    notes = [note for request in requests.values() for note in request.notes]
    in_order = sorted(notes, key=lambda note: list(study.series).index(note.series))
    units = {name: units[name] for name in study.series}
    zoned = tuple(_in_zone(note, clock) for note in in_order)
    kept = {name: len(own.instants) for name, own in readings.items() if not own.tips}
    return Records(values, clock, units, zoned, outlooks, found.feed_faults, kept=kept)


def _issue_words(outlook: Outlook, clock: Clock) -> str:
    newest = outlook.rows(len(outlook.issued) - 1)
    issued, end = (clock.words(as_timestamp(n)) for n in (outlook.issued[-1], newest.valid.max()))
    members = count_words(newest.member.nunique(), "member")
    count = count_words(len(outlook.issued), "issue")
    return f"{count}; the newest, of {issued}, has {members} and reaches to {end}"


def _resampled(found: Gathered, grid: Grid, request: Request) -> np.ndarray:
    """A series' archive in steps and, in live use, its feed after that."""
    archive = found.readings[request.name]
    values = resample(archive, grid, request)
    if not (found.is_live and request.settings.live):
        return values
    return carried_on(values, archive, found.feeds.get(request.name), grid, live_request(request))


def input_files(study: Study) -> list[Path]:
    """Every file that reading the study and its live feeds opens."""
    layouts = [one for series in study.series.values() for one in (series, series.live) if one]
    patterns = [path for one in layouts for path in (*one.file, one.outline)]
    patterns += [series.rating.file for series in study.series.values() if series.rating]
    patterns += [p for one in study.target.reservoirs.values() for p in (one.storage, one.spillway)]
    return [path for pattern in patterns if pattern for path in matching_files(pattern)]


def _clock_series(study: Study, found: Gathered, target: Request) -> tuple[str, Readings]:
    """The target, or the first series that it draws on which has readings."""
    candidates = [target.name]
    for name in candidates:
        for readings in (found.readings.get(name), found.feeds.get(name)):
            if readings and len(readings.instants):
                return name, readings
        candidates += ingredients(study.series[name])
    if unread := [found.unread[name] for name in candidates if name in found.unread]:
        raise unread[0]
    own = found.readings.get(target.name)
    raise _nothing_usable(target, own.source if own else "")


def _nothing_usable(request: Request, source: str = "") -> InputError:
    where = f" in {source}" if source else ""
    when = "" if request.until is None else f" up to {as_timestamp(request.until).isoformat()}"
    masked = "; ".join(note.reason for note in request.notes if note.action == "masked")
    advice = f"Masked: {masked}." if masked else "Check its file and column."
    return InputError(f"[series.{request.name}] has no usable reading{where}{when}. {advice}")


def _as_frame(columns: dict[str, np.ndarray], index: pd.DatetimeIndex) -> pd.DataFrame:
    """A long record is copied only if two series hold the same column, or it is read-only."""
    arrays = list(columns.values())
    shared = any(np.may_share_memory(*pair) for pair in combinations(arrays, 2))
    return pd.DataFrame(columns, index, copy=shared or not all(a.flags.writeable for a in arrays))


def _check_overlap(
    study: Study, periods: dict[str, tuple], clock: Clock, requests: dict[str, Request], cut: bool
) -> None:
    """Periods that were cut at `until` prove nothing, and a predecessor need not overlap."""
    first, last = periods[target := study.target.series]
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


def _in_zone(note: Note, clock: Clock) -> Note:
    if note.first is None or note.last is None:
        return note
    return replace(
        note, first=note.first.tz_convert(clock.zone), last=note.last.tz_convert(clock.zone)
    )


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
