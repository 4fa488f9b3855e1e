"""NetCDF: series, sets of stations, and latitude-longitude grids such as ERA5-Land."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from riverlens.common.files import TEXT
from riverlens.errors import InputError
from riverlens.records.conventions import Conventions, following_on, running_parts
from riverlens.records.formats import era5
from riverlens.records.formats.places import cell_weights
from riverlens.records.limits import MOST_CELLS, refuse_above
from riverlens.records.request import SECONDS_A_DAY, Request, standard_offset
from riverlens.records.series.readings import most_common
from riverlens.records.tables.table import Column, Content, Table, parsing
from riverlens.records.times.zone_names import zone_named
from riverlens.records.units import standard_spelling

if TYPE_CHECKING:
    from riverlens.records.formats.cf import Times

SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_LATITUDES, _LONGITUDES = ("latitude", "lat"), ("longitude", "lon")
UNDECLARED_FILL = 65535
_DEPENDS_ON = ("stamp", "day_start", "timezone", "cumulative")


def recognises(content: Content) -> bool:
    is_grib = content.data[:4] == b"GRIB" and content.data[7:8] in (b"\1", b"\2")
    return is_grib or content.data.startswith(SIGNATURES)


def read(content: Content, request: Request) -> Table:
    import netCDF4

    from riverlens.records.formats import cf

    source = content.source
    if content.data.startswith(b"GRIB"):
        raise InputError(
            f"{source} is GRIB, which is not read as a series. For a weather forecast, add "
            'issue_column = "file". Name a radar\'s rain in a [radar.NAME] table.'
        )
    with parsing(source, "NetCDF"), netCDF4.Dataset("memory", memory=content.data) as file:
        dataset = cf.dataset_of(file)
        for dimension, size in dataset.sizes.items():
            refuse_above(MOST_CELLS, size, source, f"entries along {dimension}")
        times = _times(dataset, source)
        names = [n for n in cf.value_names(dataset) if set(times.dims) <= set(dataset[n].dims)]
        if not names:
            raise InputError(f"{source} has no numbers that vary in time. Check the file.")
        declared = {name: cf.conventions(dataset[name]) for name in names}
        variables, declared = _at_place(dataset[names], declared, source, request)
        arrays, stations = _by_station(variables, dataset, times, source)
        every = []
        for name, values in arrays.items():
            variable = dataset.variables[name]
            column = _column(name, variable.attrs, declared[name])
            series = _Series.of(column, values, times.of(variable), request)
            method = cf.method(variable, times)
            unit = standard_spelling(column.unit or "")
            metres = era5.metres_in_tp(name, unit)
            if series.starts is None and metres:
                series = _as_era5(series, metres)
            elif series.starts is not None and (method == "sum" or (not method and unit == "mm")):
                series = _end_to_end(series, request)
            every.append(_stamped(series, zone_named(times.zone, request.timezone), request))
    table = Table.from_frame(
        source,
        _tabulate(every, stations),
        time_columns=(0,),
        conventions=Conventions(timezone=times.zone),
        depends_on=_DEPENDS_ON,
    )
    return replace(
        table, columns=(*table.columns[: -len(every)], *(series.column for series in every))
    )


def _times(dataset: Any, source: str) -> "Times":
    from riverlens.records.formats import cf

    times = cf.find_times(dataset, tuple(dataset.dims), source)
    if times is None and {"what", "geographic"} & set(dataset.attrs.get(cf.GROUPS, ())):
        raise InputError(f"{source} is a radar's file. Name it in a [radar.NAME] table.")
    if times is None:
        raise InputError(
            f'{source} has no times. It needs them in a unit like "hours since 2020-01-01".'
        )
    if any({"sample_dimension", "instance_dimension"} & set(v.attrs) for v in dataset.values()):
        raise InputError(
            f"{source} lists its stations in a ragged array, which is not read. Save it with a "
            "dimension of stations and one of times."
        )
    return times


def _column(name: str, attributes: dict[str, Any], declared: Conventions) -> Column:
    aliases = tuple(
        str(attributes[key]) for key in ("long_name", "standard_name") if key in attributes
    )
    return Column(name, aliases, era5.KINDS.get(name)).over(declared)


def _at_place(
    variables: Any, declared: dict[str, Conventions], source: str, request: Request
) -> tuple[Any, dict[str, Conventions]]:
    """The variables, with a grid reduced to the study's point or outline, and what still holds."""
    import xarray as xr

    grid = [name for name in (*_LATITUDES, *_LONGITUDES) if name in variables.dims]
    if is_grid := len(grid) == 2:
        refuse_above(MOST_CELLS, variables[grid[0]].size * variables[grid[1]].size, source, "cells")
        lats, lons = (variables[name].to_numpy().astype(float) for name in grid)
        shares = cell_weights(lats, lons, source, request)
        used = dict(zip(grid, map(np.unique, shares.nonzero()), strict=True))
        variables = variables.isel(used)
        weights = xr.DataArray(shares, dims=grid).isel(used)
    refuse_above(MOST_CELLS, sum(v.size for v in variables.values()), source, "values")
    variables = variables.where(variables != UNDECLARED_FILL)
    if is_grid and weights.size > 1:
        for name, conventions in declared.items():
            variables[name].data = conventions.decode(variables[name].to_numpy())
        variables = variables.weighted(weights).mean(grid)
        declared = {
            name: Conventions(unit=conventions.unit) for name, conventions in declared.items()
        }
    return variables.max(era5.VERSIONS) if era5.VERSIONS in variables.dims else variables, declared


def _by_station(
    variables: Any, dataset: Any, times: "Times", source: str
) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """Each variable as (time, station), and the stations' ids if it has any."""
    from riverlens.records.formats import cf

    places = (*_LATITUDES, *_LONGITUDES)
    lone = [name for name, size in variables.sizes.items() if size == 1 and name not in times.dims]
    # A lone station keeps its id, which a study may name.
    kept = [name for name in lone if name not in places and len(variables.dims) == 2]
    variables = variables.squeeze([name for name in lone if name not in kept])
    others = [name for name in variables.dims if name not in times.dims]
    if any(cf.is_time(dataset[name]) and dataset.sizes[name] > 1 for name in others):
        raise InputError(
            f"{source} has two dimensions of time, as a set of forecasts does. Save it as a table, "
            "and name its issue_column."
        )
    if len(others) > 1:
        raise InputError(
            f"{source} varies along {' and '.join(others)}. A series needs stations or a "
            "latitude-longitude grid. Name a projected grid in a [radar.NAME] table."
        )
    sizes = {name: variables.sizes[name] for name in (*times.dims, *others)}
    arrays = {
        name: array.variable.set_dims(sizes).to_numpy().reshape(len(times.stamps), -1)
        for name, array in variables.items()
    }
    return arrays, _station_ids(dataset, others[0]) if others else None


def _station_ids(dataset: Any, dimension: str) -> np.ndarray:
    along = [variable for variable in dataset.variables.values() if variable.dims == (dimension,)]
    declared = [v for v in along if v.attrs.get("cf_role") == "timeseries_id"]
    texts = [variable for variable in along if variable.dtype.kind in "SUO"]
    index = [dataset[dimension]]
    labels = declared or (index if dimension in dataset.coords else texts) or index
    return labels[0].to_numpy().astype(str)


@dataclass(frozen=True)
class _Series:
    """A variable as (time, station). With `starts`, `times` are the ends of its intervals."""

    column: Column
    values: np.ndarray
    times: np.ndarray
    starts: np.ndarray | None

    @classmethod
    def of(cls, column: Column, values: np.ndarray, times: "Times", request: Request) -> Self:
        from riverlens.records.formats.cf import LOST_BOUNDS

        if values.dtype == np.float32:
            column = _as_printed(column)
        if times.has_lost_bounds and not request.settings.stamp:
            column = replace(column, caution=LOST_BOUNDS)
        # A study that sets when its days start speaks of the file's own stamps.
        if times.starts is None or times.ends is None or request.settings.day_start:
            stamps = times.stamps
            starts = None
        else:
            stamps = times.ends
            starts = times.starts.view(np.int64)
        series = cls(column, values, stamps.view(np.int64), starts)
        return series.take(~np.isnat(stamps)) if np.isnat(stamps).any() else series

    def take(self, rows: np.ndarray) -> Self:
        starts = None if self.starts is None else self.starts[rows]
        return replace(self, values=self.values[rows], times=self.times[rows], starts=starts)

    def about(self, **changes: Any) -> Self:
        return replace(self, column=replace(self.column, **changes))

    def decoded(self) -> Self:
        """In order of time, and without codes, so that values can be compared."""
        ordered = self.take(np.argsort(self.times, kind="stable"))
        values = ordered.column.decode(ordered.values).astype(float)
        return replace(ordered, values=values).about(missing=(), zero=(), valid=None)

    def taken_apart(self, starts: np.ndarray) -> Self:
        """Running totals as what each adds. One that follows a gap is missing."""
        goes_on, seconds = running_parts(starts, self.times)
        added = self.values - np.where(goes_on[:, None], np.roll(self.values, 1, axis=0), 0)
        added[goes_on] = added[goes_on].clip(min=0)
        added[seconds == 0] = np.nan
        return replace(self, values=added, starts=self.times - seconds.max())


def _as_printed(column: Column) -> Column:
    """A table widens 0.1 in single precision to 0.1, and so its codes must be."""

    def printed(codes: Any) -> Any:
        return codes and tuple(float(str(np.float32(code))) for code in codes)

    names = ("missing", "zero", "valid")
    return replace(column, **{name: printed(getattr(column, name)) for name in names})


def _as_era5(series: _Series, metres: float) -> _Series:
    """Whether it is a running total is told once all of a series' files are joined."""
    series = series.decoded()
    series.values[(series.values < 0) & (series.values > -era5.PACKING_NOISE / metres)] = 0
    if era5.are_midnights(series.times):
        return series.about(remark=era5.MIDNIGHTS)
    return series.about(may_run=True)


def _end_to_end(series: _Series, request: Request) -> _Series:
    """Totals whose bounds run on from one start, or overlap."""
    assert series.starts is not None
    gap = most_common(np.diff(np.unique(series.times)))[0]
    if not gap or (series.times - series.starts <= gap).all() or request.settings.cumulative:
        return series
    series = series.decoded()
    assert series.starts is not None
    if (np.diff(series.starts) == 0).any():
        return series.taken_apart(series.starts)
    midnight = -standard_offset(request.timezone)
    chosen = series.take(following_on(series.times, series.times - series.starts, midnight))
    is_overlap = (series.starts[1:] < series.times[:-1]).any()
    return chosen if is_overlap else series


def _stamped(series: _Series, zone: str | None, request: Request) -> _Series:
    """With the stamps that tell the table's reader when each value is known."""
    if series.starts is None:
        return series
    starts = series.starts
    settings = request.settings
    lengths = np.unique(series.times - starts)
    series = series.about(period=int(lengths[0]) if len(lengths) == 1 else None)
    are_days = list(lengths) == [SECONDS_A_DAY] and era5.are_midnights(series.times)
    # A date is a day of the study's, which must not end before the file's does.
    is_later = zone and standard_offset(request.timezone) > standard_offset(zone)
    if are_days and is_later and not settings.timezone:
        are_days = False
        series = series.about(
            remark=f"its days end at midnight in {zone}, after the study's; to take them for the "
            f'study\'s own, add timezone = "{request.timezone}"'
        )
    if settings.stamp == "start" or (are_days and not settings.stamp):
        return replace(series, times=starts).about(stamp="start")
    return series.about(stamp="end")


def _tabulate(every: list[_Series], stations: np.ndarray | None) -> pd.DataFrame:
    """A long table: the time, the station if there are several, and the variables."""
    frames: list[tuple[np.ndarray, dict[str, Any]]] = []
    for series in every:
        same = (columns for times, columns in frames if np.array_equal(times, series.times))
        if (columns := next(same, None)) is None:
            count = series.values.shape[1]
            columns = {"time": np.repeat(series.times.view("M8[s]"), count)}
            if stations is not None:
                places = np.tile(range(count), len(series.times))
                columns["station"] = pd.array(stations, TEXT)[places]
            frames.append((series.times, columns))
        columns[series.column.name] = series.values.ravel()
    keys = ["time"] if stations is None else ["time", "station"]
    tables = (pd.DataFrame(columns, copy=False) for _, columns in frames)
    frame = reduce(lambda left, right: left.merge(right, "outer", keys), tables)
    return frame[[*keys, *(series.column.name for series in every)]]
