"""From measured reflectivity to a rate of rain, gate by gate."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from wradlib.classify import filter_gabella

from riverlens.radar.scans.attenuation import COEFFICIENTS, MOST_DBZ, path_loss
from riverlens.radar.scans.sweep import DRY_DBZ, Sweep


@dataclass(frozen=True, eq=False)
class Corrected:
    """A corrected sweep, with the clutter and the losses that were found, as (ray, gate)."""

    clutter: np.ndarray
    loss_db: np.ndarray
    dbz: np.ndarray


def correct(sweep: Sweep, band: str | None) -> Corrected:
    """Replace clutter by its nearest sound gate, then add what the beam lost on its way."""
    missing = np.isnan(sweep.dbz)
    # wradlib would take a missing gate for an echo.
    dbz = np.where(missing, np.float32(DRY_DBZ), sweep.dbz)
    with np.errstate(invalid="ignore", divide="ignore"):
        clutter = filter_gabella(dbz)
    if sweep.flagged is not None:
        clutter |= sweep.flagged
    # It also flags small dry holes in widespread rain, and those stay dry.
    clutter &= dbz > DRY_DBZ
    sound = ~clutter & ~missing
    if not sound.any():
        missing[:] = True
    elif clutter.any():
        dbz[clutter] = _nearest_sound(dbz, clutter, sound)
    loss = np.zeros(dbz.shape)
    if band in COEFFICIENTS:
        loss = path_loss(dbz, sweep.gate_m / 1000, COEFFICIENTS[band])
    dbz = np.where(dbz > DRY_DBZ, np.minimum(dbz + loss, MOST_DBZ), DRY_DBZ).astype(np.float32)
    dbz[missing] = np.nan
    return Corrected(clutter, loss, dbz)


def rain_rate(dbz: np.ndarray, zr: tuple[float, float]) -> np.ndarray:
    """R in mm/h, from Z = A R^B. No echo is exactly dry, and hail counts as the heaviest rain."""
    a, b = zr
    rate = np.exp((np.minimum(dbz, MOST_DBZ) * math.log(10) / 10 - math.log(a)) / b)
    return np.where(dbz <= DRY_DBZ, 0, rate)


def _nearest_sound(dbz: np.ndarray, clutter: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """The value of the sound gate nearest to each of clutter. It always borders an unsound one."""
    border = sound & ndimage.maximum_filter(~sound, size=3, mode=("wrap", "nearest"))
    tree = KDTree(_positions(border), balanced_tree=False, compact_nodes=False)
    return dbz[border][tree.query(_positions(clutter))[1]]


def _positions(gates: np.ndarray) -> np.ndarray:
    rays, steps = np.nonzero(gates)
    angles = np.radians(np.linspace(0, 360, len(gates), endpoint=False))
    return np.column_stack([np.cos(angles)[rays], np.sin(angles)[rays]]) * (steps + 0.5)[:, None]
