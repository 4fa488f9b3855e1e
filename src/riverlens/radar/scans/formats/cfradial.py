"""CfRadial 1, whose sweeps share their arrays, and CfRadial 2, with a group for each."""

from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr
from xradar.io.backends import CfRadial1BackendEntrypoint

from riverlens.radar.scans.formats.hdf import holds
from riverlens.radar.scans.sweep import (
    LIGHT_M_A_SECOND,
    ScanHeader,
    Sweep,
    band_of,
    best_moment,
    choose_sweep,
    sweep_of,
)

_NOT_HORIZONTAL = ("rhi", "elevation", "vertical", "pointing", "sunscan", "idle")


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(b"CDF") or holds(path, "fixed_angle", "sweep_group_name")


def read_header(path: Path, elevation: float | None) -> ScanHeader:
    with netCDF4.Dataset(path) as root:
        if groups := _sweep_groups(root):
            angles = [_fixed_angle(group) for group in groups]
            modes = [_texts(group["sweep_mode"])[0] for group in groups]
        else:
            angles, modes = root["fixed_angle"][:].tolist(), _texts(root["sweep_mode"])
        moments = [_moment(group) for group in groups] or [_moment(root)] * len(angles)
        usable = {
            number: angle
            for number, angle in enumerate(angles)
            if moments[number] and not any(word in modes[number] for word in _NOT_HORIZONTAL)
        }
        number = choose_sweep(usable, elevation)
        sweep = groups[number] if groups else root
        times = sweep["time"]
        ranges = sweep["range"][:]
        ray_times = times[:]
        if not groups:
            first, last = (root[f"sweep_{end}_ray_index"][number] for end in ("start", "end"))
            ray_times = ray_times[first : last + 1]
        start = xr.decode_cf(xr.Dataset({"start": ((), ray_times.min(), {"units": times.units})}))
        frequency = _first(sweep, "frequency") or _first(root, "frequency")
        gate_m = float(ranges[1] - ranges[0])
        return ScanHeader(
            radar=str(getattr(root, "instrument_name", "")).removeprefix("None"),
            site=(_first(root, "longitude"), _first(root, "latitude")),
            time=pd.Timestamp(start["start"].to_numpy()[()], tz="UTC").floor("s"),
            elevation=usable[number],
            reach_m=float(ranges[-1]) + gate_m / 2,
            gate_m=gate_m,
            band=band_of(LIGHT_M_A_SECOND / frequency) if frequency else None,
            number=number,
            moment=str(moments[number]),
        )


def read_sweep(path: Path, header: ScanHeader) -> Sweep:
    with netCDF4.Dataset(path) as root:
        names = [group.name for group in _sweep_groups(root)]
    group = names[header.number] if names else f"sweep_{header.number}"
    engine = "netcdf4" if names else CfRadial1BackendEntrypoint
    with xr.open_dataset(path, engine=engine, group=group, decode_timedelta=False) as sweep:
        moment = sweep.set_coords("azimuth")[header.moment]
        return sweep_of(moment, header.elevation)


def _sweep_groups(root: netCDF4.Dataset) -> list[netCDF4.Group]:
    return [group for name, group in root.groups.items() if name.startswith("sweep")]


def _fixed_angle(group: netCDF4.Group) -> float:
    return _first(group, "fixed_angle" if "fixed_angle" in group.variables else "sweep_fixed_angle")


def _first(group: netCDF4.Dataset, name: str) -> float:
    """A variable's first value, or 0 if there is none."""
    return float(np.ma.filled(group[name][...], 0).flat[0]) if name in group.variables else 0.0


def _texts(variable: netCDF4.Variable) -> list[str]:
    values = np.asarray(np.ma.filled(variable[...], b""))
    if values.dtype == "S1":
        values = netCDF4.chartostring(values)
    return [str(value).lower() for value in values.flat]


def _moment(group: netCDF4.Dataset) -> str | None:
    """The format fixes no names, so an unfamiliar one is known by its unit."""
    in_dbz = [
        name
        for name, variable in group.variables.items()
        if {"range", "n_points"} & set(variable.dimensions)
        and str(getattr(variable, "units", "")).strip().lower() == "dbz"
    ]
    # A "corrected" field has often had its attenuation added already.
    usual = sorted(in_dbz, key=lambda name: ("refl" not in name.lower(), "corr" in name.lower()))
    return best_moment(group.variables) or next(iter(usual), None)
