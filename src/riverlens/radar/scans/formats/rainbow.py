"""Rainbow 5: volumes (.vol) and single sweeps (.azi), with one moment in each file."""

from functools import partial
from pathlib import Path

import pandas as pd
from xradar.io.backends import RainbowBackendEntrypoint
from xradar.io.backends.rainbow import RainbowFile, rainbow_mapping

from riverlens.radar.scans.sweep import (
    ScanHeader,
    band_of,
    best_moment,
    choose_sweep,
    read_with_xradar,
)


def recognises(path: Path, head: bytes) -> bool:
    return b"<volume" in head


def read_header(path: Path, elevation: float | None) -> ScanHeader:
    with RainbowFile(str(path), loaddata=False) as file:
        slices = [file.pargroup | s for s in file.slices] if file.type in ("vol", "azi") else []
        kinds = [s["slicedata"]["rawdata"]["@type"] for s in slices]
        moments = [rainbow_mapping.get(kind, kind) for kind in kinds]
        angles = {
            n: float(s["posangle"]) for n, s in enumerate(slices) if best_moment([moments[n]])
        }
        number = choose_sweep(angles, elevation)
        sensor = file.sensorinfo
        data = slices[number]["slicedata"]
        gate_m = 1000 * float(slices[number]["rangestep"])
        # Every RainScanner is an X-band radar, though its files may give a wavelength of 5 cm.
        is_rainscanner = sensor.get("@type", "").lower() == "rainscanner"
        return ScanHeader(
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


read_sweep = partial(read_with_xradar, RainbowBackendEntrypoint, dry_code=0)
