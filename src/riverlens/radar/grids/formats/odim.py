"""ODIM composites in HDF5, as from OPERA, many of its members, and RADOLAN since 2025."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pandas as pd
from pyproj import Proj

from riverlens.errors import InputError, suggest
from riverlens.radar.grids.formats.hdf5 import attributes, frame_shape, packed_frame
from riverlens.radar.grids.layout import GridFile, GridLayout, parse_crs
from riverlens.records.request import quoted

# The best for rain comes first.
_UNITS = {"ACRR": "mm", "RATE": "mm/h", "DBZH": "dBZ", "DBZ": "dBZ", "TH": "dBZ"}
_RADOLAN_PERIODS = {"rw": "1h", "rh": "1h", "sf": "24h", "ry": "5min", "yw": "5min"}
# Where each corner lies from the centre, as east and north.
_CORNERS = {"LL": (-1, -1), "UL": (-1, 1), "UR": (1, 1), "LR": (1, -1)}
_projection = lru_cache(maxsize=4)(Proj)


class _Field(NamedTuple):
    """A grid in the file. `what` has its attributes, with those of the groups above it."""

    place: str
    cells: Any
    what: dict[str, Any]


@contextmanager
def open_file(path: Path, variable: str | None, table: str) -> Iterator[GridFile]:
    with h5py.File(path, "r") as file:
        what = attributes(file, "what")
        if what.get("object") not in ("COMP", "IMAGE"):
            raise InputError(
                f"{path} is ODIM's {quoted(what.get('object'))}, and no composite. Raw scans "
                "become grids with: riverlens radar SCAN... --out rain.nc"
            )
        field = _chosen(list(_fields(file, what)), variable, path, table)
        what = field.what
        unit = _UNITS.get(field.what["quantity"])
        missing = [what["nodata"]] if "nodata" in what else []
        zero = [what["undetect"]] if "undetect" in what and what["undetect"] not in missing else []
        where = attributes(file, "where") | attributes(file, f"{field.place.split('/')[0]}/where")
        yield packed_frame(
            field.cells,
            _layout(where, frame_shape(field.cells, path), path),
            unit,
            packing=(what.get("gain", 1.0), what.get("offset", 0.0)),
            missing=missing,
            zero=zero,
            interval=_interval(what, unit == "mm", path),
        )


def _fields(file: Any, general: dict[str, Any]) -> Iterator[_Field]:
    for outer in (name for name in file if name.startswith("dataset")):
        shared = general | attributes(file, f"{outer}/what")
        for place in (f"{outer}/{name}" for name in file[outer] if re.fullmatch(r"data\d+", name)):
            what = {"quantity": ""} | shared | attributes(file, f"{place}/what")
            yield _Field(place, file[f"{place}/data"], what)


def _chosen(fields: list[_Field], wanted: str | None, path: Path, table: str) -> _Field:
    held = list(dict.fromkeys(field.what["quantity"] for field in fields))
    name = wanted or next((quantity for quantity in _UNITS if quantity in held), None)
    if name is None:
        raise InputError(
            f"{path} holds {', '.join(map(quoted, held)) or 'nothing'}, and no rain or "
            f"reflectivity. Give [{table}] a composite of ACRR, RATE or DBZH."
        )
    found = [
        field
        for field in fields
        if name in (field.what["quantity"], field.place, field.place.split("/")[0])
    ]
    found = [field for field in found if field.what["quantity"] in _UNITS] or found
    if not found:
        raise InputError(
            f"{path} has no grid {quoted(name)}. {suggest(name, held)} Correct variable in "
            f"[{table}]."
        )
    if len(found) > 1:
        raise InputError(
            f"{path} holds {len(found)} grids of {name}. Add variable = {quoted(found[0].place)} "
            f"(or another) to [{table}]."
        )
    return found[0]


def _interval(
    what: dict[str, Any], is_total: bool, path: Path
) -> tuple[pd.Timestamp | None, pd.Timestamp]:
    nominal, start, end = (_time(what, prefix) for prefix in ("", "start", "end"))
    if not (nominal := nominal or end):
        raise InputError(f"{path} does not say when it was measured. Download it again.")
    if start and start - nominal >= pd.Timedelta("5min"):
        raise InputError(f"{path} is a forecast, and holds no measured rain. Leave it out.")
    if is_total and start and end and start < end:
        return start, end
    if is_total:
        product = re.match(r"(?:raa01-|composite_)([a-z]{2})_", path.name)
        period = product and _RADOLAN_PERIODS.get(product[1])
        return nominal - pd.Timedelta(period) if period else None, nominal
    # A rate is known when its last scan is, which may be after the time that it is named for.
    return None, nominal + max((end or nominal) - nominal, pd.Timedelta(0)).ceil("5min")


def _time(what: dict[str, Any], prefix: str) -> pd.Timestamp | None:
    date, time = (str(what.get(prefix + key, "")) for key in ("date", "time"))
    if not (date and time):
        return None
    # In parts, since some days end at 24:00.
    hours, minutes, seconds = (int(time[n : n + 2] or 0) for n in (0, 2, 4))
    return pd.Timestamp(date) + pd.Timedelta(hours=hours, minutes=minutes, seconds=seconds)


def _layout(where: dict[str, Any], shape: tuple[int, int], path: Path) -> GridLayout:
    """The layout, from the grid's outer corners in degrees and the size of its cells."""
    named = [corner for corner in _CORNERS if f"{corner}_lon" in where]
    if not (named and {"projdef", "xscale", "yscale"} <= set(where)):
        raise InputError(f"{path} does not say where its cells lie. Download it again.")
    crs = parse_crs(where["projdef"], str(path))
    corners = np.array([[where[f"{corner}_{key}"] for key in ("lon", "lat")] for corner in named])
    if crs.is_projected:
        corners = np.column_stack(_projection(where["projdef"])(*corners.T))
    sides = np.array([_CORNERS[corner] for corner in named])
    counts = np.array(shape[::-1])
    size = np.array([where["xscale"], where["yscale"]], float)
    if np.ptp(sides, axis=0).all():
        # Some give the size on the ground, where the projection's own differs.
        spanned = np.ptp(corners, axis=0) / counts
        size = np.where(np.abs(spanned / size - 1) * counts > 1.5, spanned, size)
    centre = (corners - sides * size * counts / 2).mean(axis=0)
    x, y = ((np.arange(counts[n]) - (counts[n] - 1) / 2) * size[n] for n in (0, 1))
    return GridLayout.of_axes(centre[0] + x, centre[1] - y, where["projdef"])
