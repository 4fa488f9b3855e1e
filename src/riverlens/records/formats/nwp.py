"""The grids of a weather model, in GRIB2 or NetCDF, averaged over an outline or at a point."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from riverlens.common.extras import require_extra
from riverlens.common.files import TEXT
from riverlens.errors import InputError, suggest
from riverlens.records.conventions import Conventions
from riverlens.records.formats.netcdf import SIGNATURES
from riverlens.records.formats.places import cell_shares
from riverlens.records.limits import MOST_CELLS, refuse_above
from riverlens.records.request import Request
from riverlens.records.tables.table import Content, ForecastFields, parsing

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
    if content.data.startswith(b"GRIB"):
        require_extra("radar", f"{content.source} is GRIB, which")
        from riverlens.records.formats import grib

        with parsing(content.source, "GRIB2"):
            rows, unit = grib.read(content, request)
    else:
        with parsing(content.source, "NetCDF"):
            rows, unit = _netcdf(content, request)
    # As a table of issues, members and times, the rows can be kept like any url's.
    kinds = {"issued": np.int64, "member": TEXT, "valid": "M8[s]", "start": float, "value": float}
    cells = rows[list(kinds)].astype({"valid": np.int64}).astype(kinds)
    return ForecastFields.from_frame(
        content.source,
        cells.rename(columns={"issued": request.settings.issue_column}),
        conventions=Conventions(unit=unit),
        keys=(1, 3),
        depends_on=("kind", "column", "issue_column", "cumulative"),
    )


def _netcdf(content: Content, request: Request) -> tuple[pd.DataFrame, str]:
    import netCDF4
    import xarray as xr

    from riverlens.records.formats import cf

    with netCDF4.Dataset("memory", memory=content.data) as file:
        dataset = cf.dataset_of(file)
        name = _variable(dataset, content.source, request)
        variable = dataset[name]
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
    return rows, declared.unit or ""


def _variable(dataset: Any, source: str, request: Request) -> str:
    names = [str(name) for name, variable in dataset.data_vars.items() if variable.ndim]
    kind = request.settings.kind
    found = [name for name in names if name == request.column]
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

    def axis(start: str) -> Any:
        names = (name for name in (start[:3], start) if name in dataset.variables)
        return next((dataset[name].variable for name in names), xr.Variable((), np.nan))

    axes = xr.broadcast(xr.DataArray(axis("latitude")), xr.DataArray(axis("longitude")))
    lats, lons = (array.variable for array in axes)
    refuse_above(MOST_CELLS, lats.size, source, "grid cells")
    if lats.size == 1:
        return variable.variable.copy(data=declared.decode(variable.to_numpy()))
    used, shares = cell_shares(lats.values, lons.values, source, request)
    at = dict(zip(lats.dims, np.unravel_index(used, lats.shape), strict=True))
    window = variable.variable.isel({name: slice(n.min(), n.max() + 1) for name, n in at.items()})
    refuse_above(MOST_CELLS, window.size, source, "values")
    window = window.copy(data=declared.decode(window.to_numpy()))
    cells = window.isel({name: xr.Variable("cell", n - n.min()) for name, n in at.items()})
    return (cells * xr.Variable("cell", shares)).sum("cell", skipna=False)


def _times(dataset: Any, variable: Any, source: str, request: Request) -> dict[str, Any]:
    """The `issued`, `valid` and, if there are bounds, `start` of each value, in Unix seconds."""
    import xarray as xr

    from riverlens.records.formats import cf

    along = {n: v for n, v in dataset.variables.items() if set(v.dims) <= set(variable.dims)}
    times: dict[str, Any] = {
        name: xr.Variable(time.dims, _seconds(cf.instants(time, source)))
        for name, time in along.items()
        if cf.is_time(time)
    }
    roles = {v.attrs.get("standard_name"): name for name, v in along.items()}
    lead = _first_among(along, roles.get("forecast_period"), "step", "lead_time")
    names = [request.settings.issue_column, roles.get("forecast_reference_time"), "reftime"]
    names += ["forecast_reference_time", "time" if lead or "valid_time" in times else None]
    if (issue := _first_among(times, *names)) is None:
        fault = f"{source} has no forecast_reference_time."
        raise request.refusal(fault, 'issue_column = "NAME", the variable of its issue time,')
    found = {"issued": times.pop(issue)}
    if name := _first_among(times, "valid_time", "time", *times):
        valid = found["valid"] = times[name]
        stated = cf.find_times(dataset, valid.dims, source)
        if stated and stated.dims == valid.dims and stated.starts is not None:
            for key, stamps in (("start", stated.starts), ("valid", stated.ends)):
                found[key] = valid.copy(data=_seconds(stamps).reshape(valid.shape))
    elif lead:
        size = _UNIT_SECONDS[str(along[lead].attrs.get("units", "hours"))[0]]
        found["valid"] = found["issued"] + along[lead].to_base_variable() * size
    else:
        raise InputError(f"{source} has an issue time and no valid times. Check the file.")
    return found


def _first_among(known: Collection[Any], *names: Any) -> Any:
    return next((name for name in names if name in known), None)


def _seconds(stamps: Any) -> np.ndarray:
    return np.where(np.isnat(stamps), np.nan, stamps.astype("M8[s]").astype(np.int64))
