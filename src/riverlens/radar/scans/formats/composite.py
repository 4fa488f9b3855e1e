"""RADOLAN composites among the scans. They are corrected and gridded already."""

from pathlib import Path

from riverlens.radar.radolan import SIGNATURE, read_radolan_stamp
from riverlens.radar.scans.sweep import ScanHeader


def recognises(path: Path, head: bytes) -> bool:
    return bool(SIGNATURE.match(head))


def read_header(path: Path, elevation: float | None) -> ScanHeader:
    with path.open("rb") as file:
        product = file.read(2).decode()
    end, lasts = read_radolan_stamp(path)
    return ScanHeader(f"RADOLAN {product}", None, end, lasts=lasts)
