"""ODIM_H5, the format of Europe's weather services."""

import re
from functools import partial
from pathlib import Path

import h5py
import pandas as pd
from xradar.io.backends import OdimBackendEntrypoint

from riverlens.radar.scans.formats.hdf import attributes, holds, number, site_of, text
from riverlens.radar.scans.sweep import (
    LIGHT_M_A_SECOND,
    ScanHeader,
    band_of,
    best_moment,
    choose_sweep,
    read_with_xradar,
)


def recognises(path: Path, head: bytes) -> bool:
    return holds(path, "what") and not holds(path, "scan0")  # GAMIC's has a "what" too


def read_header(path: Path, elevation: float | None) -> ScanHeader:
    with h5py.File(path) as root:
        angles = {
            name: number(where["elangle"])
            for name in root
            if re.fullmatch(r"dataset\d+", name)
            and "elangle" in (where := attributes(root, f"{name}/where"))
        }
        sweep = choose_sweep(angles, elevation)
        while not (moment := _moment(root, sweep)):
            del angles[sweep]
            sweep = choose_sweep(angles, elevation)
        what = attributes(root, f"{sweep}/what", "what")
        where = root[sweep]["where"].attrs
        how = attributes(root, f"{sweep}/how", "how")
        start = "start" if "starttime" in what else ""
        names = dict(re.findall(r"(\w+):([^,;]+)", text(what.get("source", ""))))
        gate_m = number(where["rscale"])
        # Version 2.4 gives the first gate's start in metres, and earlier ones in kilometres.
        in_metres = text(root.attrs.get("Conventions", "")).endswith("V2_4")
        start_m = number(where["rstart"]) * (1 if in_metres else 1000)
        # The standard asks for centimetres, and some services write metres.
        wavelength = number(how.get("wavelength", 0))
        frequency = number(how.get("frequency", "inf")) or float("inf")
        return ScanHeader(
            radar=next((names[key] for key in ("NOD", "PLC", "RAD", "WMO") if key in names), ""),
            site=site_of(root),
            time=pd.Timestamp(f"{text(what[start + 'date'])}T{text(what[start + 'time'])}Z"),
            elevation=angles[sweep],
            reach_m=start_m + gate_m * number(where["nbins"]),
            gate_m=gate_m,
            band=band_of(wavelength / 100)
            or band_of(wavelength)
            or band_of(LIGHT_M_A_SECOND / frequency),
            number=int(sweep.removeprefix("dataset")) - 1,
            moment=moment,
        )


read_sweep = partial(read_with_xradar, OdimBackendEntrypoint)


def _moment(root: h5py.File, sweep: str) -> str | None:
    groups = (attributes(root, f"{sweep}/{name}/what") for name in root[sweep])
    return best_moment(text(what["quantity"]) for what in groups if "quantity" in what)
