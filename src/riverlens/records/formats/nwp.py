"""The grids of a weather model, in GRIB2 or NetCDF, averaged over an outline or at a point."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from riverlens.errors import InputError, suggest
from riverlens.extras import require_extra
from riverlens.records.formats.netcdf import SIGNATURES
from riverlens.records.limits import MOST_CELLS, refuse_above
from riverlens.records.request import Request, quoted
from riverlens.records.table import Column, Content, ForecastFields, parsing

_POINTS_A_SIDE = 60
# GRIB2's code table 4.2, by category and number. ECMWF has a number of its own, in metres.
_PARAMETERS = {"rain": ((1, 8), (1, 52), (1, 193), (1, 7)), "temperature": ((0, 0),)}
_ECMWF_RAIN, _ABOVE_GROUND, _ACCUMULATION = (1, 193), 103, 1
# By template of section 4, the places of the member's number and of the statistical process.
_TEMPLATES = {0: (None, None), 1: (16, None), 8: (None, 23), 11: (16, 26)}
_SECONDS = {0: 60, 1: 3600, 2: 86_400, 10: 10_800, 11: 21_600, 12: 43_200, 13: 1}  # Table 4.4.
_VARIABLES = {
    "rain": re.compile(r"tp|pr|apcp\w*|prate|tot_prec|rain\w*|(?:\w+_)?precip(?!\w*prob)\w*", re.I),
    "temperature": re.compile(r"t2m|2t|tas|t_2m|tmp\w*|(?:air_)?temperature\w*", re.I),
}
_MEMBERS = re.compile(r"number|reali[sz]ation|ens\w*|member\w*")
_RUNS_ON = re.compile(r"(?i)accum|_acc\b|^tp |^tot_prec")
_UNIT_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


def recognises(content: Content) -> bool:
    return content.data.startswith((b"GRIB", *SIGNATURES))


def read(content: Content, request: Request) -> ForecastFields:
    reader, name = (_grib, "GRIB2") if content.data.startswith(b"GRIB") else (_netcdf, "NetCDF")
    with parsing(content.source, name):
        rows, unit = reader(content, request)
    kinds = {"issued": np.int64, "valid": np.int64, "start": float, "member": str, "value": float}
    columns, cells = (Column(request.name, unit=unit),), rows[["value"]].set_axis([0], axis=1)
    depends_on = ("kind", "column", "issue_column", "cumulative")
    return ForecastFields(
        content.source, columns, cells, depends_on=depends_on, rows=rows.astype(kinds)
    )


def _places(source: str, request: Request) -> tuple[np.ndarray, np.ndarray]:
    """Longitudes and latitudes that stand for the catchment: a point, or a lattice inside it."""
    if point := request.settings.point:
        return np.array([point.lon]), np.array([point.lat])
    if request.settings.outline is None:
        lines = 'outline = "FILE" or point = { lat = .., lon = .. }'
        raise request.refusal(f"{source} is a grid.", lines)
    import shapely

    from riverlens.records.geojson import as_one_area, read_geojson

    shape = as_one_area(read_geojson(request.settings.outline)[1])
    if shape.is_empty or np.abs(shape.bounds).max() > 360:
        raise InputError(f"{request.settings.outline} holds no polygon in degrees. Save it so.")
    west, south, east, north = shape.bounds
    along = (np.arange(_POINTS_A_SIDE) + 0.5) / _POINTS_A_SIDE
    lons, lats = np.meshgrid(west + along * (east - west), south + along * (north - south))
    inside, (lon, lat) = shapely.contains_xy(shape, lons, lats), shape.point_on_surface().coords[0]
    return (lons[inside], lats[inside]) if inside.any() else (np.array([lon]), np.array([lat]))


def _outside(source: str, request: Request) -> InputError:
    what = "point" if request.settings.point else "whole outline"
    return InputError(
        f"{source} does not cover the {what} of [series.{request.name}]. Give it in degrees, or "
        "download a wider grid."
    )


def _grib(content: Content, request: Request) -> tuple[pd.DataFrame, str]:
    require_extra("radar", f"{content.source} is GRIB, which")
    import rasterio.warp

    if content.data[7:8] != b"\2":
        raise InputError(f"{content.source} is GRIB of edition 1. Get it as GRIB2 or NetCDF.")
    if not content.data[-4096:].rstrip(b"\0\r\n\3").endswith(b"7777"):
        raise InputError(f"{content.source} is cut short. Download it again.")
    with rasterio.MemoryFile(content.data) as memory, memory.open("GRIB") as file:
        refuse_above(MOST_CELLS, file.width * file.height, content.source, "cells in a frame")
        lons, lats = _places(content.source, request)
        if file.crs.is_geographic:
            x, y = (lons - file.bounds.left) % 360 + file.bounds.left, lats
        else:
            x, y = map(np.array, rasterio.warp.transform("EPSG:4326", file.crs, lons, lats))
        columns, rows = np.floor(~file.transform * (x, y)).astype(int)
        if (
            min(rows.min(), columns.min()) < 0
            or rows.max() >= file.height
            or columns.max() >= file.width
        ):
            raise _outside(content.source, request)
        window, found = ((rows.min(), rows.max() + 1), (columns.min(), columns.max() + 1)), []
        for band, about in _messages(file, content.source, request):
            frame = file.read(band, window=window, masked=True, out_dtype="float64")
            value = frame[rows - rows.min(), columns - columns.min()].filled(np.nan).mean()
            found.append(about | {"value": value})
    table = pd.DataFrame(found)
    return table.drop(columns="unit"), table.unit.iloc[0]


def _messages(file: Any, source: str, request: Request) -> Iterator[tuple[int, dict[str, Any]]]:
    """The bands of the series' parameter, with their times, member and unit."""
    kind, wanted = request.settings.kind, request.settings.column
    by_parameter: dict[object, list[Any]] = {}
    tags = {band: file.tags(band) for band in file.indexes}
    for band, one in tags.items():
        entries = [int(n) for n in one.get("GRIB_PDS_TEMPLATE_ASSEMBLED_VALUES", "").split()]
        parameter, is_ecmwf = tuple(entries[:2]), "CENTER=98(" in one.get("GRIB_IDS", "")
        if int(one.get("GRIB_PDS_PDTN", -1)) not in _TEMPLATES or one["GRIB_DISCIPLINE"][0] != "0":
            continue
        is_aloft = kind == "temperature" and entries[9] != _ABOVE_GROUND
        if not is_aloft and (is_ecmwf or parameter != _ECMWF_RAIN):
            key = "" if _element(one) == wanted else parameter
            by_parameter.setdefault(key, []).append((band, one, entries))
    keys = [key for key in ([""] if wanted else _PARAMETERS.get(kind, ())) if key in by_parameter]
    if not keys:
        names = suggest(str(wanted or ""), dict.fromkeys(map(_element, tags.values())))
        fault = f"{source} has no {quoted(wanted) if wanted else kind} at the ground. {names}"
        raise request.refusal(fault, 'column = "NAME"')
    for band, one, entries in by_parameter[keys[0]]:
        member, process = _TEMPLATES[int(one["GRIB_PDS_PDTN"])]
        issued, valid = (int(one[f"GRIB_{key}_TIME"].split()[0]) for key in ("REF", "VALID"))
        unit, start = re.sub(r"[\[\]()]", "", one["GRIB_UNIT"]), np.nan
        if process:
            start = valid - entries[process + 3] * _SECONDS[entries[process + 2]]
        if kind == "rain":
            # A rate that is accumulated is a depth, whatever the table's unit.
            is_depth = entries[1] == 8 or (process and entries[process] == _ACCUMULATION)
            unit = "m" if tuple(entries[:2]) == _ECMWF_RAIN else "mm" if is_depth else "mm/s"
        times = {"issued": issued, "valid": valid, "start": start}
        yield band, times | {"member": entries[member] if member else 0, "unit": unit}


def _element(tags: dict[str, str]) -> str:
    """GDAL appends the hours of an accumulation to its name."""
    return re.sub(r"(?<=APCP)\d+\w*", "", tags["GRIB_ELEMENT"])


def _netcdf(content: Content, request: Request) -> tuple[pd.DataFrame, str]:
    import netCDF4
    import xarray as xr

    from riverlens.records import cf

    with netCDF4.Dataset("memory", memory=content.data) as file:
        dataset = cf.dataset_of(file)
        variable = dataset[name := _variable(dataset, content.source, request)]
        declared = cf.conventions(variable)
        about = " ".join(
            [name, *(str(variable.attrs.get(k)) for k in ("GRIB_stepType", "long_name"))]
        )
        variable = _over_catchment(variable, dataset, declared, content.source, request)
        times = _times(dataset, variable, content.source, request)
        members = [n for n in dataset.variables if _MEMBERS.fullmatch(str(n))]
        members += [n for n in variable.dims if _MEMBERS.fullmatch(str(n))]
        member = dataset[members[0]].variable if members else xr.Variable((), 0)
        table = xr.Dataset({"start": np.nan, "member_of": member, "value": variable} | times)
        rows = table.expand_dims("one").to_dataframe().reset_index(drop=True)
    rows = rows.rename(columns={"member_of": "member"}).dropna(subset=["issued", "valid"])
    if rows.duplicated(["issued", "member", "valid"]).any():
        raise InputError(
            f"{content.source} varies along {', '.join(map(str, variable.dims))}, which are not "
            'all times or members. Save one level, and name the members\' dimension "member".'
        )
    if _RUNS_ON.search(about) and request.settings.cumulative is None and "start" not in times:
        rises = rows.sort_values("valid").groupby(["issued", "member"]).value.diff()
        if not (rises < -1e-3 * rows.value.max()).any():
            rows["start"] = rows.issued
    return rows[["issued", "member", "valid", "start", "value"]], declared.unit or ""


def _variable(dataset: Any, source: str, request: Request) -> str:
    names, kind = (
        [str(n) for n, one in dataset.data_vars.items() if one.ndim],
        request.settings.kind,
    )
    found = [name for name in names if name == (request.settings.column or request.name)]
    if not found and request.settings.column is None and kind in _VARIABLES:
        found = [name for name in names if _VARIABLES[kind].fullmatch(name)]
    if len(found) != 1:
        fault = f"{source} does not tell which grid is the {kind}. {suggest('', found or names)}"
        raise request.refusal(fault, 'column = "NAME"')
    return found[0]


def _over_catchment(
    variable: Any, dataset: Any, declared: Any, source: str, request: Request
) -> Any:
    """The mean of the cells nearest to the catchment's places. The grid may be projected."""
    import xarray as xr
    from scipy.spatial import KDTree

    def axis(start: str) -> Any:
        names = (name for name in (start[:3], start) if name in dataset.variables)
        return next((dataset[name].variable for name in names), xr.Variable((), np.nan))

    lats, lons = (
        one.variable
        for one in xr.broadcast(*(xr.DataArray(axis(n)) for n in ("latitude", "longitude")))
    )
    refuse_above(MOST_CELLS, lats.size, source, "grid cells")
    if lats.size == 1:
        return variable.variable.copy(data=declared.decode(variable.to_numpy()))
    x, y = _places(source, request)
    east, north = ((lons.values - x[0] + 180) % 360 - 180).ravel(), lats.values.ravel()
    narrowing = np.cos(np.radians(y[0]))
    cells = KDTree(np.column_stack([east * narrowing, north]), balanced_tree=False)
    away, nearest = cells.query(np.column_stack([(x - x[0]) * narrowing, y]))
    if away.max() > cells.query(cells.data[nearest[0]], [min(4, lats.size)])[0][0] * 0.75:
        raise _outside(source, request)
    used, counts = np.unique(nearest, return_counts=True)
    at = dict(zip(lats.dims, np.unravel_index(used, lats.shape), strict=True))
    window = variable.variable.isel({name: slice(n.min(), n.max() + 1) for name, n in at.items()})
    refuse_above(MOST_CELLS, window.size, source, "values")
    window = window.copy(data=declared.decode(window.to_numpy()))
    own = window.isel({name: xr.Variable("cell", n - n.min()) for name, n in at.items()})
    return (own * xr.Variable("cell", counts / counts.sum())).sum("cell", skipna=False)


def _times(dataset: Any, variable: Any, source: str, request: Request) -> dict[str, Any]:
    """The `issued`, `valid` and, if there are bounds, `start` of each value, in Unix seconds."""
    import xarray as xr

    from riverlens.records import cf

    def seconds(stamps: Any) -> np.ndarray:
        return np.where(np.isnat(stamps), np.nan, stamps.astype("M8[s]").astype(np.int64))

    own = {n: v for n, v in dataset.variables.items() if set(v.dims) <= set(variable.dims)}
    times: dict[Any, Any] = {
        n: xr.Variable(v.dims, seconds(cf.instants(v, source)))
        for n, v in own.items()
        if cf.is_time(v)
    }
    roles = {v.attrs.get("standard_name"): name for name, v in own.items()}
    lead = next((n for n in (roles.get("forecast_period"), "step", "lead_time") if n in own), None)
    names = [request.settings.issue_column, roles.get("forecast_reference_time"), "reftime"]
    names += ["forecast_reference_time", "time" if lead or "valid_time" in times else None]
    if (issue := next((name for name in names if name in times), None)) is None:
        fault = f"{source} has no forecast_reference_time."
        raise request.refusal(fault, 'issue_column = "NAME", the variable of its issue time,')
    found = {"issued": times.pop(issue)}
    if valid := next((name for name in ("valid_time", "time", *times) if name in times), None):
        found["valid"] = times[valid]
        stated = cf.find_times(dataset, times[valid].dims, source)
        if stated and stated.dims == times[valid].dims and stated.starts is not None:
            for key, stamps in (("start", stated.starts), ("valid", stated.ends)):
                found[key] = times[valid].copy(data=seconds(stamps).reshape(times[valid].shape))
    elif lead:
        size = _UNIT_SECONDS[str(own[lead].attrs.get("units", "hours"))[0]]
        found["valid"] = found["issued"] + own[lead].to_base_variable() * size
    else:
        raise InputError(f"{source} has an issue time and no valid times. Check the file.")
    return found
