"""A module for each format, with `read_header(path, elevation)` and `read_sweep(path, header)`."""

from pathlib import Path
from types import ModuleType

import h5py

from riverlens.errors import InputError
from riverlens.radar import radolan
from riverlens.radar.scans.formats import cfradial, composite, dx, furuno, gamic, odim, rainbow

FORMATS: dict[str, ModuleType] = {
    "Rainbow": rainbow,
    "ODIM": odim,
    "GAMIC": gamic,
    "CfRadial": cfradial,
    "Furuno": furuno,
    "DWD DX": dx,
    "RADOLAN": composite,
}


def format_of(path: Path) -> str:
    """By the file's content, since endings such as .h5, .vol and .nc each serve several formats."""
    with path.open("rb") as file:
        head = file.read(256)
    if not head:
        raise InputError("it is empty")
    if dx.SIGNATURE.match(head):
        return "DWD DX"
    if radolan.SIGNATURE.match(head):
        return "RADOLAN"
    if b"<volume" in head:
        return "Rainbow"
    if furuno.SIGNATURE.match(head):
        return "Furuno"
    if head.startswith(b"CDF"):
        return "CfRadial"
    if h5py.is_hdf5(path):
        with h5py.File(path) as root:
            if "scan0" in root:
                return "GAMIC"
            if "what" in root:
                return "ODIM"
            if "fixed_angle" in root or "sweep_group_name" in root:
                return "CfRadial"
    raise InputError(f"it is none of {', '.join(FORMATS)}")
