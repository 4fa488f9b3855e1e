"""Furuno's X-band radars: .scn and .scnx, with one sweep in each file."""

import re
from pathlib import Path

import pandas as pd
import xarray as xr
from xradar.io.backends import FurunoBackendEntrypoint

from riverlens.radar.scans.sweep import ScanHeader, Sweep, choose_sweep, sweep_of

# The header's length, and format version 3, 10 or 103.
SIGNATURE = re.compile(rb".\x00[\x03\x0a\x67]\x00", re.DOTALL)


def recognises(path: Path, head: bytes) -> bool:
    return bool(SIGNATURE.match(head))


def read_header(path: Path, elevation: float | None) -> ScanHeader:
    with _open(path) as sweep:
        usable = "DBZH" in sweep and sweep["sweep_mode"].item() != "rhi"
        angle = float(sweep["elevation"].median())
        choose_sweep({0: angle} if usable else {}, elevation)
        ranges = sweep["range"].to_numpy()
        gate_m = float(ranges[1] - ranges[0])
        return ScanHeader(
            radar="",
            site=(float(sweep["longitude"]), float(sweep["latitude"])),
            time=pd.Timestamp(sweep["time"].to_numpy().min(), tz="UTC").floor("s"),
            elevation=angle,
            reach_m=float(ranges[-1]) + gate_m / 2,
            gate_m=gate_m,
            band="X",
        )


def read_sweep(path: Path, header: ScanHeader) -> Sweep:
    with _open(path) as sweep:
        return sweep_of(sweep["DBZH"], header.elevation)


def _open(path: Path) -> xr.Dataset:
    return xr.open_dataset(str(path), engine=FurunoBackendEntrypoint)
