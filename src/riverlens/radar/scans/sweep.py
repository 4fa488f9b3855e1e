"""One turn of a radar's antenna: what its file says of it, and what it measured."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from riverlens.errors import InputError

Key = TypeVar("Key")

DRY_DBZ = -32.0
HIGHEST_DBZ = 100.0
STEEPEST_DEGREES = 45.0
MOST_GATES = 20_000_000
LONGEST_REACH_M = 1_000_000.0
LIGHT_M_A_SECOND = 299_792_458.0
_FEWEST = 5  # rays, and gates

# Best first: the radar's own clutter filter has been over the first of these, and not the last.
REFLECTIVITIES = ("DBZH", "DBZ", "DBZV", "DBTH", "TH", "DBTV", "TV")


class NoRainSweep(InputError):
    """A sound file with another moment or kind of scan, as archives hold among those wanted."""


@dataclass(frozen=True, slots=True)
class ScanHeader:
    """The sweep chosen from a file. `site` is longitude and latitude, and `time` is its start.

    A composite is a grid already: it has no site, and `lasts` is the interval that ends at `time`.
    """

    radar: str
    site: tuple[float, float] | None
    time: pd.Timestamp
    elevation: float = 0.0
    reach_m: float = 0.0
    gate_m: float = 0.0
    band: str | None = None
    number: int = 0
    moment: str = "DBZH"
    lasts: pd.Timedelta | None = None


@dataclass(frozen=True, eq=False)
class Sweep:
    """`dbz` is float32 (ray, gate), with rays clockwise from north and gates evenly spaced.

    No echo is `DRY_DBZ`, and no measurement is NaN. `flagged` is what the radar took for clutter.
    """

    dbz: np.ndarray
    azimuths: np.ndarray
    ranges_m: np.ndarray
    elevation: float
    flagged: np.ndarray | None = None

    @property
    def gate_m(self) -> float:
        return float(self.ranges_m[-1] - self.ranges_m[0]) / (len(self.ranges_m) - 1)


def band_of(wavelength_m: float | None) -> str | None:
    """S, C or X. A wavelength that no weather radar has, such as a placeholder, gives none."""
    bands = (("X", 0.025, 0.0375), ("C", 0.0375, 0.075), ("S", 0.075, 0.15))
    return next((band for band, low, high in bands if low <= (wavelength_m or 0) < high), None)


def best_moment(names: Iterable[str]) -> str | None:
    return min(set(names) & set(REFLECTIVITIES), key=REFLECTIVITIES.index, default=None)


def elevation_offset(elevation: float, wanted: float | None) -> float:
    """How far a sweep is from the wanted elevation, which by default is the lowest."""
    return abs(elevation - (-90 if wanted is None else wanted))


def choose_sweep(elevations: dict[Key, float], wanted: float | None) -> Key:
    """The best of a file's sweeps that turn about the vertical and hold reflectivity."""
    usable = {key: angle for key, angle in elevations.items() if angle <= STEEPEST_DEGREES}
    if not usable:
        raise NoRainSweep("it holds no horizontal sweep of reflectivity")
    return min(usable, key=lambda key: elevation_offset(usable[key], wanted))


def read_with_xradar(
    engine: type, path: Path, header: ScanHeader, dry_code: float | None = None
) -> Sweep:
    """The header's sweep, from a file of one of xradar's formats."""
    with xr.open_dataset(str(path), engine=engine, group=f"sweep_{header.number}") as sweep:
        return sweep_of(sweep[header.moment], header.elevation, dry_code)


def sweep_of(moment: xr.DataArray, elevation: float, dry_code: float | None = None) -> Sweep:
    """The sweep of a moment from xradar, which decodes the code for no echo like any number."""
    if moment.size > MOST_GATES:
        raise InputError(f"its sweep is over the limit of {MOST_GATES:,} gates")
    dbz = moment.transpose(..., "range").to_numpy().astype(np.float32)
    missing_code = moment.encoding.get("_FillValue")
    dry_code = moment.attrs.get("_Undetect", dry_code)
    if dry_code is None or dry_code == missing_code:
        # One code serves for both, and nearly always means an echo below the noise.
        dbz[np.isnan(dbz)] = DRY_DBZ
    else:
        scale = moment.encoding.get("scale_factor", 1.0)
        decoded = dry_code * scale + moment.encoding.get("add_offset", 0.0)
        dbz[np.abs(dbz - decoded) < min(abs(scale) / 2, 0.001)] = DRY_DBZ
    return make_sweep(dbz, moment["azimuth"].to_numpy(), moment["range"].to_numpy(), elevation)


def make_sweep(
    dbz: np.ndarray,
    azimuths: np.ndarray,
    ranges_m: np.ndarray,
    elevation: float,
    flagged: np.ndarray | None = None,
) -> Sweep:
    """Put the rays in order, and refuse what cannot be a sweep."""
    azimuths = azimuths.astype(float) % 360
    order = np.argsort(azimuths, kind="stable")[: np.isfinite(azimuths).sum()]
    if len(np.unique(azimuths[order])) < _FEWEST or len(ranges_m) < _FEWEST:
        raise InputError(f"its sweep has fewer than {_FEWEST} rays or gates")
    steps = np.diff(ranges_m)
    if not (steps.min() > 0 and steps.max() < 1.05 * steps.min()):
        raise InputError("its gates are not evenly spaced")
    dbz = np.maximum(dbz[order], DRY_DBZ, dtype=np.float32)
    dbz[dbz > HIGHEST_DBZ] = np.nan
    flagged = None if flagged is None else flagged[order]
    return Sweep(dbz, azimuths[order], ranges_m.astype(float), elevation, flagged)
