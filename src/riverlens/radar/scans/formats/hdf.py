"""What the formats in HDF5 have in common."""

from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np


def holds(path: Path, *names: str) -> bool:
    """Whether the file is HDF5, with any of these at its root."""
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as root:
        return any(name in root for name in names)


def attributes(root: h5py.File, *groups: str) -> Mapping[str, Any]:
    """The attributes of some groups, which may be absent. The first with a name decides."""
    return ChainMap(*(root[group].attrs for group in groups if group in root))


def text(value: Any) -> str:
    """An attribute as text. Writers store it as bytes or a string, alone or in an array."""
    value = np.ravel(value)[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def number(value: Any) -> float:
    return float(np.ravel(value)[0])


def site_of(root: h5py.File) -> tuple[float, float]:
    where = root["where"].attrs
    return number(where["lon"]), number(where["lat"])
