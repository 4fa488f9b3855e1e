"""GAMIC's HDF5."""

import re
from functools import partial
from pathlib import Path

import h5py
import pandas as pd
from xradar.io.backends import GamicBackendEntrypoint
from xradar.io.backends.gamic import gamic_mapping

from riverlens.radar.scans.formats.hdf import attributes, holds, number, site_of, text
from riverlens.radar.scans.sweep import (
    ScanHeader,
    band_of,
    best_moment,
    choose_sweep,
    read_with_xradar,
)


def recognises(path: Path, head: bytes) -> bool:
    return holds(path, "scan0")


def read_header(path: Path, elevation: float | None) -> ScanHeader:
    with h5py.File(path) as root:
        angles = {
            name: number(how["elevation"])
            for name in root
            if re.fullmatch(r"scan\d+", name) and "elevation" in (how := root[name]["how"].attrs)
        }
        sweep = choose_sweep(angles, elevation)
        while not (moment := _moment(root[sweep])):
            del angles[sweep]
            sweep = choose_sweep(angles, elevation)
        how = attributes(root, f"{sweep}/how", "how")
        gate_m = number(how["range_step"]) * number(how["range_samples"])
        return ScanHeader(
            radar=text(how.get("site_name", "")),
            site=site_of(root),
            time=pd.to_datetime(text(how["timestamp"]), utc=True, format="ISO8601"),
            elevation=angles[sweep],
            reach_m=gate_m * number(how["bin_count"]),
            gate_m=gate_m,
            band=band_of(number(how.get("radar_wave_length", 0))),
            number=int(sweep.removeprefix("scan")),
            moment=moment,
        )


read_sweep = partial(read_with_xradar, GamicBackendEntrypoint)


def _moment(sweep: h5py.Group) -> str | None:
    names = (text(sweep[name].attrs["moment"]) for name in sweep if name.startswith("moment"))
    return best_moment(gamic_mapping.get(name.lower(), name) for name in names)
