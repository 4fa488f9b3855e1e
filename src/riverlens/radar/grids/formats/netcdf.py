"""NetCDF files and Zarr stores, both through xarray."""

import mmap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
from pyproj import CRS
from pyproj.exceptions import CRSError

from riverlens.errors import InputError
from riverlens.radar.grids.layout import GridFile, GridLayout, Window, choose_grid
from riverlens.records.formats import cf, era5
from riverlens.records.formats.geojson import DEGREES
from riverlens.records.limits import MOST_CELLS, MOST_STEPS, refuse_above
from riverlens.records.request import quoted

_LONGITUDES = ("lon", "longitude", "long")
_LATITUDES = ("lat", "latitude")
_X_NAMES = ("x", "rlon", "easting", "xc", "projection_x_coordinate", "grid_longitude", *_LONGITUDES)
_CRS_ATTRIBUTES = ("crs_wkt", "spatial_ref", "crs", "proj4", "proj4_params", "projection", "epsg")
_IMERG_RAIN = ("precipitation", "precipitationCal")  # From version 7, and before it.
_KILOMETRES = ("km", "kilometer", "kilometers", "kilometre", "kilometres")


@contextmanager
def open_file(path: Path, variable: str | None, table: str) -> Iterator[GridFile]:
    with ExitStack() as stack:
        if path.is_dir():
            store = xr.open_dataset(path, engine="zarr", consolidated=False, **cf.OPENING)
            dataset = stack.enter_context(store)
        else:
            _refuse_cut_short(path)
            dataset = cf.dataset_of(stack.enter_context(netCDF4.Dataset(path)))
        field = dataset[_variable_name(dataset, variable, path, table)]
        yield _describe(dataset, field, str(path))


def _refuse_cut_short(path: Path) -> None:
    """Refuse a truncated classic file. The library reads zeros past its end, unless in memory."""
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


def _variable_name(dataset: Any, wanted: str | None, path: Path, table: str) -> str:
    fields = [name for name in cf.value_names(dataset) if dataset.variables[name].ndim > 1]
    likely = [name for name in fields if name.lower() not in (*_LONGITUDES, *_LATITUDES)]
    likely = [name for name in likely if dataset[name].ndim > 2] or likely
    usual = _IMERG_RAIN if cf.is_imerg(dataset) or "IMERG" in path.name else ("tp",)
    likely = [name for name in likely if name in usual] or likely
    if not (wanted or likely):
        raise InputError(
            f"{path} holds no grid in a layout that is read: those of NetCDF, ODIM, KNMI and "
            "IMERG. Save it as NetCDF."
        )
    return choose_grid(fields, likely, wanted and wanted.rpartition("/")[2], path, table)


def _describe(dataset: Any, field: Any, source: str) -> GridFile:
    times = cf.find_times(dataset, field.dims, source)
    along = times.dims if times else ()
    lone = [name for name, size in field.sizes.items() if size == 1 and name not in along]
    field = field.squeeze(lone[: max(field.ndim - len(along) - 2, 0)])
    versions = [name for name in field.dims if name == era5.VERSIONS]
    space = [name for name in field.dims if name not in (*along, *versions)]
    if len(space) != 2:
        raise InputError(
            f"{source}: {quoted(field.name)} varies along {', '.join(map(str, field.dims))}. A "
            'grid needs x, y and one time, in a unit like "hours since 2020-01-01".'
        )
    rows, columns = space[::-1] if _is_x(dataset[space[0]]) else space
    refuse_above(MOST_CELLS, field.sizes[rows] * field.sizes[columns], source, "cells in a frame")
    refuse_above(MOST_STEPS, len(times.stamps) if times else 0, source, "frames")
    values = field.variable

    def read(frames: slice, window: Window) -> np.ndarray:
        part = values.isel({rows: window[0], columns: window[1]} | dict.fromkeys(along, frames))
        # Loaded first, since xarray transposes what is still on disk cell by cell.
        part = part.load().max(versions) if versions else part.load()
        ordered = part.transpose(*along, rows, columns).to_numpy()
        return np.array(ordered, float, order="C", ndmin=3)

    packing = field.encoding.get("scale_factor", 1), field.encoding.get("add_offset", 0)
    layout = _layout(dataset, field, rows, columns, source)
    declared = cf.conventions(field)
    words = " ".join(str(field.attrs.get(key, "")) for key in ("long_name", "cell_methods"))
    file = GridFile(layout, declared, read, packing=packing, name=str(field.name), words=words)
    if times is None:
        return file
    times = times.of(field)
    return replace(
        file,
        declared=replace(declared, timezone=times.zone),
        times=pd.DatetimeIndex(times.stamps if times.ends is None else times.ends),
        starts=None if times.starts is None else pd.DatetimeIndex(times.starts),
        caution=cf.LOST_BOUNDS if times.has_lost_bounds else None,
    )


def _is_x(axis: Any) -> bool:
    names = (axis.name, axis.attrs.get("standard_name"), axis.attrs.get("axis"))
    return any(str(name).lower() in _X_NAMES for name in names)


def _layout(dataset: Any, field: Any, rows: str, columns: str, source: str) -> GridLayout:
    crs = _stated_crs(dataset, field)
    x = dataset[columns]
    y = dataset[rows]
    has_axes = rows in dataset.coords and columns in dataset.coords
    lon, lat = (_named(dataset, names, {rows, columns}) for names in (_LONGITUDES, _LATITUDES))
    if has_axes and (str(columns).lower() in _LONGITUDES or "east" in x.attrs.get("units", "")):
        return GridLayout.of_axes(x.to_numpy(), y.to_numpy(), DEGREES)
    if lon is not None and lat is not None and not (has_axes and crs):
        lon, lat = (axis.transpose(rows, columns).to_numpy() for axis in xr.broadcast(lon, lat))
        return GridLayout(lon.astype(float), lat.astype(float), DEGREES)
    if not has_axes:
        raise InputError(f"{source} does not say where its cells lie. Save it with x and y.")
    in_km = str(x.attrs.get("units")).lower() in _KILOMETRES
    return GridLayout.of_axes(x.to_numpy(), y.to_numpy(), crs, in_km)


def _named(dataset: Any, names: tuple[str, ...], space: set[str]) -> Any:
    found = (dataset[name] for name in dataset.variables if str(name).lower() in names)
    return next((axis for axis in found if axis.ndim and set(axis.dims) <= space), None)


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
