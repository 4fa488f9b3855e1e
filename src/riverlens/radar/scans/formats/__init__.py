"""A module for each format of scans.

Each has `recognises(path, head)`, `read_header(path, elevation)` and `read_sweep(path, header)`.
"""

from pathlib import Path
from types import ModuleType

from riverlens.errors import InputError
from riverlens.radar.scans.formats import cfradial, composite, dx, furuno, gamic, odim, rainbow

# The first that recognises a file reads it.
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
    """The format of a file's content. Endings such as .h5, .vol and .nc each serve several."""
    with path.open("rb") as file:
        head = file.read(256)
    if not head:
        raise InputError("it is empty")
    for name, module in FORMATS.items():
        if module.recognises(path, head):
            return name
    raise InputError(f"it is none of {', '.join(FORMATS)}")
