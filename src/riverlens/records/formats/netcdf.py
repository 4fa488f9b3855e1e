"""NetCDF: series, sets of stations, and latitude-longitude grids such as ERA5-Land."""

from typing import Any

import numpy as np
import pandas as pd

from riverlens.errors import InputError
from riverlens.records.conventions import Conventions
from riverlens.records.formats import era5
from riverlens.records.limits import MOST_CELLS, refuse_above
from riverlens.records.places import cell_weights
from riverlens.records.request import Request
from riverlens.records.table import Column, Content, Table, parsing
from riverlens.records.units import is_unit

SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_LATITUDES, _LONGITUDES = ("latitude", "lat"), ("longitude", "lon")
_BOUNDS = ("bnds", "nv", "bounds")
UNDECLARED_FILL = 65535


def recognises(content: Content) -> bool:
    return content.start.startswith(SIGNATURES)


def read(content: Content, request: Request) -> Table:
    import netCDF4
    import xarray as xr

    source = content.source
    with parsing(source, "NetCDF"), netCDF4.Dataset("memory", memory=content.data) as file:
        for dimension in file.dimensions.values():
            refuse_above(MOST_CELLS, len(dimension), source, f"entries along {dimension.name}")
        dataset = xr.open_dataset(xr.backends.NetCDF4DataStore(file), decode_timedelta=False)
        time = _time_dimension(dataset, source)
        timed = [
            str(name)
            for name, variable in dataset.data_vars.items()
            if time in variable.dims and variable.dtype.kind in "fiu"
        ]
        columns = {name: _column(name, dataset[name].attrs) for name in timed}
        frame = _tabulate(_at_place(dataset[timed], source, request), dataset, time, source)
    table = Table.from_frame(
        source, frame, time_columns=(0,), conventions=Conventions(timezone="UTC")
    ).describe(columns)
    return era5.describe(table)


def _time_dimension(dataset: Any, source: str) -> str:
    times = [name for name in dataset.dims if dataset[name].dtype.kind == "M"]
    if len(times) != 1:
        raise InputError(
            f"{source} needs one dimension of times in the usual calendar, with units like "
            f'"hours since 2020-01-01". It has {len(times)}.'
        )
    return times[0]


def _column(name: str, attributes: dict[str, Any]) -> Column:
    unit = str(attributes.get("units", ""))
    aliases = tuple(
        str(attributes[key]) for key in ("long_name", "standard_name") if key in attributes
    )
    return Column(name, aliases, unit=unit if is_unit(unit) or "mm" in unit else None)


def _at_place(variables: Any, source: str, request: Request) -> Any:
    """The variables, with a grid reduced to the study's point or outline."""
    import xarray as xr

    grid = [name for name in (*_LATITUDES, *_LONGITUDES) if name in variables.dims]
    if is_grid := len(grid) == 2:
        lats, lons = (variables[name].to_numpy().astype(float) for name in grid)
        shares = cell_weights(lats, lons, source, request)
        used = dict(zip(grid, map(np.unique, shares.nonzero()), strict=True))
        variables, weights = variables.isel(used), xr.DataArray(shares, dims=grid).isel(used)
    refuse_above(MOST_CELLS, sum(v.size for v in variables.values()), source, "values")
    variables = variables.where(variables != UNDECLARED_FILL)
    if is_grid and weights.size > 1:
        variables = variables.weighted(weights).mean(grid)
    # ECMWF puts final and provisional values, which never overlap, along this dimension.
    return variables.max("expver") if "expver" in variables.dims else variables


def _tabulate(variables: Any, dataset: Any, time: str, source: str) -> pd.DataFrame:
    """A long table: the time, the station if there are several, and the variables."""
    variables = variables.drop_dims(_BOUNDS, errors="ignore")
    places = (*_LATITUDES, *_LONGITUDES)
    lone = [name for name, size in variables.sizes.items() if size == 1 and name != time]
    # A lone station keeps its id, which a study may name.
    kept = [name for name in lone if name not in places and len(variables.dims) == 2]
    variables = variables.squeeze([name for name in lone if name not in kept]).reset_coords(
        drop=True
    )
    others = [name for name in variables.dims if name != time]
    if len(others) > 1:
        raise InputError(
            f"{source} varies along {' and '.join(others)}. A series needs stations or a "
            "latitude-longitude grid. Name a projected grid in a [radar.NAME] table."
        )
    variables = variables.assign_coords({name: _station_ids(dataset, name) for name in others})
    frame = variables.to_dataframe([time, *others]).reset_index()
    return frame.rename(columns=dict.fromkeys(others, "station"))


def _station_ids(dataset: Any, dimension: str) -> np.ndarray:
    along = [variable for variable in dataset.variables.values() if variable.dims == (dimension,)]
    declared = [v for v in along if v.attrs.get("cf_role") == "timeseries_id"]
    texts = [variable for variable in along if variable.dtype.kind in "SUO"]
    own = [dataset[dimension]]
    labels = declared or (own if dimension in dataset.coords else texts) or own
    return labels[0].to_numpy().astype(str)
