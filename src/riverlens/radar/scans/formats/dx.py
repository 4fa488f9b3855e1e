"""The German weather service's DX: one low sweep of 128 km that follows the terrain."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
from wradlib.io import radolan

from riverlens.errors import InputError
from riverlens.radar.scans.sweep import ScanHeader, Sweep, make_sweep

SIGNATURE = re.compile(rb"DX\d{15}BY")
_GATE_M, _GATES, _USUAL_ELEVATION = 1000.0, 128, 0.8
_LARGEST_BYTES = 1_000_000


def recognises(path: Path, head: bytes) -> bool:
    return bool(SIGNATURE.match(head))


def read_header(path: Path, elevation: float | None) -> ScanHeader:
    _, header = _content(path)
    # The file gives the station's number, and not its position.
    name = radolan.dwdradarmapping.get(int(header["radarid"]))
    place = radolan.dwdlocs.get(name)
    return ScanHeader(
        radar=name or header["radarid"],
        site=place and (place["lon"], place["lat"]),
        time=pd.Timestamp(header["datetime"]).tz_convert("UTC"),
        elevation=_USUAL_ELEVATION,
        reach_m=_GATE_M * _GATES,
        gate_m=_GATE_M,
        band="C",
    )


def read_sweep(path: Path, header: ScanHeader) -> Sweep:
    dbz, rays = radolan.read_dx(io.BytesIO(_content(path)[0]))
    ranges = _GATE_M * (np.arange(dbz.shape[1]) + 0.5)
    return make_sweep(dbz, rays["azim"], ranges, header.elevation, rays["clutter"])


def _content(path: Path) -> tuple[bytes, dict]:
    with path.open("rb") as file:
        content = file.read(_LARGEST_BYTES)
    # Checked here because wradlib would wait for ever for the end of a header that was cut.
    text, end, _ = content.partition(b"\x03")
    header = radolan.parse_dx_header(text.decode()) if end else {}
    if not end or len(content) < header["bytes"] - 1:
        raise InputError("it is cut short")
    return content, header
