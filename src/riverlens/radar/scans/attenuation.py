"""Attenuation along the beam, corrected within bounds (Kraemer 2008; Jacobi and Heistermann 2016).

The loss in each gate is a Z^b dB/km, where Z includes the losses before it, so an error grows
without limit. Coefficients are therefore weakened for each wide sector that passes a bound, and a
narrow one is made to end like its neighbours. This is the scheme of wradlib's
`correct_attenuation_constrained`, which can return infinity and is slower.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from riverlens.numerics.compiling import compiled
from riverlens.radar.scans.sweep import DRY_DBZ

MOST_DBZ = 59.0
MOST_LOSS_DB = 20.0
WIDE_SECTOR_RAYS = 10
_CLOSE_ENOUGH_DB = 0.25
_HALVINGS, _MOST_TRIES = 10, 100
_RUNAWAY_DB = 1000.0


class Coefficients(NamedTuple):
    """For a and b of the loss a Z^b: the strongest, the weakest, and how many are tried."""

    a: tuple[float, float, int]
    b: tuple[float, float, int]


# Rain hardly weakens an S-band beam.
COEFFICIENTS = {
    "C": Coefficients((1.67e-4, 2.33e-5, 4), (0.70, 0.65, 6)),
    "X": Coefficients((9.52e-5, 4.02e-5, 6), (0.90, 0.79, 4)),
}


def path_loss(dbz: np.ndarray, gate_km: float, coefficients: Coefficients) -> np.ndarray:
    """The two-way loss in dB before each gate of (ray, gate) reflectivity without NaN."""
    loss = np.zeros(dbz.shape)
    failing, narrow = np.zeros((2, len(dbz)), bool)
    wide = np.ones(len(dbz), bool)
    for b, a in product(np.linspace(*coefficients.b), np.linspace(*coefficients.a)):
        _try_rays(dbz, np.flatnonzero(wide), a, b, gate_km, loss, failing)
        wide = ndimage.grey_opening(failing, size=WIDE_SECTOR_RAYS, mode="wrap")
        narrow |= failing & ~wide
        if not wide.any():
            break
    if narrow.any() and not narrow.all():
        rays = np.flatnonzero(narrow)
        others = np.flatnonzero(~narrow)
        ends = np.interp(rays, others, loss[others, -1], period=len(dbz))
        a_high, a_low, _ = coefficients.a
        b = coefficients.b[0]
        for ray, end in zip(rays, ends, strict=True):
            _match_end(dbz[ray], end, a_low, a_high, b, gate_km, loss[ray])
    return np.minimum(loss, MOST_LOSS_DB)


@compiled()
def _follow(dbz: np.ndarray, a: float, b: float, gate_km: float, loss: np.ndarray) -> bool:
    """Fill in one ray's losses, and say whether it passes a bound."""
    so_far = 0.0
    highest = DRY_DBZ
    exponent = b * np.log(10.0) / 10
    for gate in range(len(dbz)):
        loss[gate] = so_far
        highest = max(highest, dbz[gate] + so_far)
        if dbz[gate] > DRY_DBZ and so_far < _RUNAWAY_DB:
            step = 2 * gate_km * a * np.exp(exponent * (dbz[gate] + so_far))
            so_far = min(so_far + step, _RUNAWAY_DB)
    return highest > MOST_DBZ or loss[-1] > MOST_LOSS_DB


@compiled()
def _try_rays(
    dbz: np.ndarray,
    rays: np.ndarray,
    a: float,
    b: float,
    gate_km: float,
    loss: np.ndarray,
    failing: np.ndarray,
) -> None:
    for ray in rays:
        failing[ray] = _follow(dbz[ray], a, b, gate_km, loss[ray])


@compiled()
def _match_end(
    dbz: np.ndarray,
    end: float,
    a_low: float,
    a_high: float,
    b: float,
    gate_km: float,
    loss: np.ndarray,
) -> None:
    """Halve the range of a, and if that is not enough move b, until the loss ends at `end`."""
    least_excess = np.inf
    best_a, best_b = a_low, b
    for attempt in range(_MOST_TRIES):
        a = (a_low + a_high) / 2
        _follow(dbz, a, b, gate_km, loss)
        excess = loss[-1] - end
        if abs(excess) < _CLOSE_ENOUGH_DB:
            return
        if abs(excess) < least_excess:
            least_excess = abs(excess)
            best_a, best_b = a, b
        a_low, a_high = (a_low, a) if excess > 0 else (a, a_high)
        if attempt >= _HALVINGS:
            b -= 0.01 * np.sign(excess)
    _follow(dbz, best_a, best_b, gate_km, loss)
