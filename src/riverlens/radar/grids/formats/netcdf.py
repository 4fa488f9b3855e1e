"""NetCDF files and Zarr stores, both through xarray."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
from pyproj import CRS
from pyproj.exceptions import CRSError

from riverlens.errors import InputError, suggest
from riverlens.radar.grids.layout import GridFile, Layout, Window
from riverlens.records.geojson import DEGREES
from riverlens.records.limits import MOST_CELLS, MOST_STEPS, refuse_above
from riverlens.records.request import quoted

_LONGITUDES, _LATITUDES = ("lon", "longitude", "long"), ("lat", "latitude")
_X_NAMES = ("x", "rlon", "easting", "xc", "projection_x_coordinate", "grid_longitude", *_LONGITUDES)
_CRS_ATTRIBUTES = ("crs_wkt", "spatial_ref", "crs", "proj4", "proj4_params", "projection", "epsg")
_BOUNDS = ("time_bnds", "time_bounds")
_KILOMETRES = ("km", "kilometer", "kilometers", "kilometre", "kilometres")


@contextmanager
def open_file(path: Path, variable: str | None, table: str) -> Iterator[GridFile]:
    options = {"engine": "zarr", "consolidated": False} if path.is_dir() else {"engine": "netcdf4"}
    if path.is_file():
        _refuse_cut_short(path)
    with xr.open_dataset(
        path, chunks=None, cache=False, decode_timedelta=False, **options
    ) as dataset:
        field = dataset[_variable_name(dataset, variable, str(path), table)]
        yield _describe(dataset, field, str(path))


def _refuse_cut_short(path: Path) -> None:
    """Past the end of a classic file the library gives zeros, but past that of memory an error."""
    with path.open("rb") as file:
        if file.read(3) != b"CDF":
            return
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        with netCDF4.Dataset("memory", memory=content) as dataset:
            dataset.set_auto_maskandscale(False)
            dataset.set_auto_chartostring(False)
            for variable in dataset.variables.values():
                if variable.size:
                    variable[(-1,) * variable.ndim]
    except (OSError, RuntimeError):
        raise InputError(f"{path} is cut short. Download or save it again.") from None


def _variable_name(dataset: Any, wanted: str | None, source: str, table: str) -> str:
    fields = [str(n) for n, v in dataset.data_vars.items() if v.ndim > 1 and v.dtype.kind in "fiu"]
    if wanted in fields:
        return wanted
    if wanted:
        raise InputError(
            f"{source} has no grid {quoted(wanted)}. {suggest(wanted, fields)} "
            f"Correct variable in [{table}]."
        )
    fields = [name for name in fields if name.lower() not in (*_LONGITUDES, *_LATITUDES)]
    fields = [name for name in fields if dataset[name].ndim > 2] or fields
    if len(fields) != 1:
        advice = f'Add variable = "NAME" to [{table}]. {suggest("", fields)}'
        raise InputError(f"{source} holds {len(fields)} grids. {advice if fields else ''}".strip())
    return fields[0]


def _describe(dataset: Any, field: Any, source: str) -> GridFile:
    time = _time_of(dataset, field)
    along = time.dims if time is not None else ()
    lone = [name for name, size in field.sizes.items() if size == 1 and name not in along]
    field = field.squeeze(lone[: max(field.ndim - len(along) - 2, 0)])
    space = [name for name in field.dims if name not in along]
    if len(space) != 2:
        raise InputError(
            f"{source}: {quoted(field.name)} varies along {', '.join(map(str, field.dims))}. A "
            'grid needs x, y and a time in the usual calendar, like "hours since 2020-01-01".'
        )
    rows, columns = space[::-1] if _is_x(dataset[space[0]]) else space
    refuse_above(MOST_CELLS, field.sizes[rows] * field.sizes[columns], source, "cells in a frame")
    refuse_above(MOST_STEPS, 0 if time is None else time.size, source, "frames")
    values = field.variable

    def read(frames: slice, window: Window) -> np.ndarray:
        part = values.isel({rows: window[0], columns: window[1]} | dict.fromkeys(along, frames))
        # Loaded first, since xarray transposes what is still on disk cell by cell.
        ordered = part.load().transpose(*along, rows, columns).to_numpy()
        return np.array(ordered, float, order="C", ndmin=3)

    times, starts = (None, None) if time is None else _stamps(dataset, time)
    packing = field.encoding.get("scale_factor", 1), field.encoding.get("add_offset", 0)
    unit = str(field.attrs.get("units", field.attrs.get("unit", ""))) or None
    layout = _layout(dataset, field, rows, columns, source)
    return GridFile(layout, unit, read, times, starts, packing)


def _time_of(dataset: Any, field: Any) -> Any:
    """The times along one of the field's dimensions or, for a lone frame, the file's one time."""
    dated = [dataset[name] for name, v in dataset.variables.items() if v.dtype.kind == "M"]
    along = [time for time in dated if time.ndim == 1 and time.dims[0] in field.dims]
    along.sort(key=lambda time: time.name not in field.dims)
    lone = [time.squeeze() for time in dated if time.size == 1]
    lone.sort(key=lambda time: time.name not in ("time", "valid_time"))
    return next(iter(along + lone), None)


def _stamps(dataset: Any, time: Any) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex | None]:
    name = time.attrs.get("bounds") or time.encoding.get("bounds")
    # Tools that cut or join files often lose the attribute, and keep the variable.
    name = name or next((n for n in _BOUNDS if n in dataset.variables), None)
    if name in dataset.variables and dataset[name].dtype.kind == "M":
        bounds = dataset[name].transpose(*time.dims, ...).to_numpy().reshape(-1, 2)
        if (bounds[:, 0] != bounds[:, 1]).all():
            return pd.DatetimeIndex(bounds.max(axis=1)), pd.DatetimeIndex(bounds.min(axis=1))
    return pd.DatetimeIndex(np.atleast_1d(time.to_numpy())), None


def _is_x(axis: Any) -> bool:
    names = (axis.name, axis.attrs.get("standard_name"), axis.attrs.get("axis"))
    return any(str(name).lower() in _X_NAMES for name in names)


def _layout(dataset: Any, field: Any, rows: str, columns: str, source: str) -> Layout:
    crs, x, y = _stated_crs(dataset, field), dataset[columns], dataset[rows]
    has_axes = rows in dataset.coords and columns in dataset.coords
    lon, lat = (_named(dataset, names, {rows, columns}) for names in (_LONGITUDES, _LATITUDES))
    if has_axes and (str(columns).lower() in _LONGITUDES or "east" in x.attrs.get("units", "")):
        return Layout.of_axes(x.to_numpy(), y.to_numpy(), DEGREES)
    if lon is not None and lat is not None and not (has_axes and crs):
        lon, lat = (axis.transpose(rows, columns).to_numpy() for axis in xr.broadcast(lon, lat))
        return Layout(lon.astype(float), lat.astype(float), DEGREES)
    if not has_axes:
        raise InputError(f"{source} does not say where its cells lie. Save it with x and y.")
    in_km = str(x.attrs.get("units")).lower() in _KILOMETRES
    return Layout.of_axes(x.to_numpy(), y.to_numpy(), crs, in_km)


def _named(dataset: Any, names: tuple[str, ...], space: set[str]) -> Any:
    found = (dataset[name] for name in dataset.variables if str(name).lower() in names)
    return next((one for one in found if one.ndim and set(one.dims) <= space), None)


def _stated_crs(dataset: Any, field: Any) -> str | None:
    """CF's grid mapping, or one of the attributes that tools write in its place."""
    names = (field.attrs.get("grid_mapping"), "spatial_ref", "crs")
    mappings = [dataset[name].attrs for name in names if name in dataset.variables]
    for attributes in (*mappings, field.attrs, dataset.attrs):
        for name in _CRS_ATTRIBUTES:
            if name in attributes:
                return str(attributes[name])
        if "grid_mapping_name" in attributes:
            with suppress(CRSError, KeyError):
                return str(CRS.from_cf(attributes).to_wkt())
    return None
