"""Rainbow 5: volumes (.vol) and single sweeps (.azi), with one moment in each file."""

from pathlib import Path

import pandas as pd
import xarray as xr
from xradar.io.backends import RainbowBackendEntrypoint
from xradar.io.backends.rainbow import RainbowFile, rainbow_mapping

from riverlens.radar.scans.sweep import (
    Header,
    Sweep,
    band_of,
    best_moment,
    choose_sweep,
    sweep_of,
)


def recognises(path: Path, head: bytes) -> bool:
    return b"<volume" in head


def read_header(path: Path, elevation: float | None) -> Header:
    with RainbowFile(str(path), loaddata=False) as file:
        slices = [file.pargroup | own for own in file.slices] if file.type in ("vol", "azi") else []
        kinds = [own["slicedata"]["rawdata"]["@type"] for own in slices]
        moments = [rainbow_mapping.get(kind, kind) for kind in kinds]
        angles = {
            n: float(s["posangle"]) for n, s in enumerate(slices) if best_moment([moments[n]])
        }
        number = choose_sweep(angles, elevation)
        sensor, data = file.sensorinfo, slices[number]["slicedata"]
        gate_m = 1000 * float(slices[number]["rangestep"])
        # Every RainScanner is an X-band radar, though its files may give a wavelength of 5 cm.
        is_rainscanner = sensor.get("@type", "").lower() == "rainscanner"
        return Header(
            radar=sensor.get("@id", ""),
            site=file.site_coords[:2],
            time=pd.Timestamp(f"{data['@date']}T{data['@time']}Z"),
            elevation=angles[number],
            reach_m=gate_m * int(data["rawdata"]["@bins"]),
            gate_m=gate_m,
            band="X" if is_rainscanner else band_of(float(sensor.get("wavelen") or 0)),
            number=number,
            moment=moments[number],
        )


def read_sweep(path: Path, header: Header) -> Sweep:
    group = f"sweep_{header.number}"
    with xr.open_dataset(str(path), engine=RainbowBackendEntrypoint, group=group) as sweep:
        return sweep_of(sweep[header.moment], header.elevation, dry_code=0)
