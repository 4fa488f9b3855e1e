"""A short telemetry feed, which carries a series on from where its archive ends."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from riverlens.errors import InputError
from riverlens.records.columns import matching_columns, select
from riverlens.records.lenient import Part
from riverlens.records.readings import Readings
from riverlens.records.request import Request
from riverlens.records.series.converting import naming_series, unit_in_file
from riverlens.records.series.resampling import Grid, resample
from riverlens.records.table import Table
from riverlens.records.times.time_columns import find_time_columns
from riverlens.records.units import convert


def live_request(request: Request) -> Request:
    """The series' request, with its feed's layout in place of its archive's."""
    feed = request.settings.as_live()
    return replace(request, settings=feed, usual_time_format=request.settings.time_format)


def read_feed(
    read: Callable[[Table, Request], Part], archive: Request, table: Table, feed: Request
) -> Part:
    """What the feed leaves unsaid of its column, unit or dates is taken to be the archive's."""
    usual = archive.settings
    if (
        feed.settings.column is None
        and isinstance(usual.column, str)
        and matching_columns(table, usual.column)
    ):
        feed = feed.with_settings(column=usual.column)
    if feed.settings.unit is None and not _states_unit(table, feed):
        feed = feed.with_settings(unit=usual.unit)
    try:
        return read(table, feed)
    except InputError:
        # A few days of dates rarely settle whether the day or the month comes first.
        if usual.time_format and not feed.settings.time_format:
            with suppress(InputError):
                return read(table, feed.with_settings(time_format=usual.time_format))
        raise


def _states_unit(table: Table, request: Request) -> bool:
    try:
        positions, column = select(table, find_time_columns(table, request), request)
        return bool(unit_in_file(table, column, positions, request))
    except InputError:
        return False


def in_unit_of(archive: Readings, feed: Readings, request: Request) -> Readings:
    if not (archive.unit and feed.unit):
        return feed
    with naming_series(request.name):
        values = convert(feed.values, feed.unit, archive.unit, request.settings.area)
    return replace(feed, values=values, unit=archive.unit)


def carried_on(
    values: np.ndarray, archive: Readings, feed: Readings | None, grid: Grid, request: Request
) -> np.ndarray:
    """The archive's values up to its last reading, and then the feed's, or none at all.

    So a feed never changes a hindcast, and an old log of tips does not go on saying "dry".
    """
    if archive.goes_on:
        return values
    ends = grid.times
    last = archive.instants[-1] if len(archive.instants) else -np.inf
    later = np.full(grid.count, np.nan) if feed is None else resample(feed, grid, request)
    # The step in which the archive stops may be whole only in the feed.
    is_feeds = (ends - grid.step >= last) | ((ends > last) & ~np.isnan(later))
    return np.where(is_feeds, later, values)
