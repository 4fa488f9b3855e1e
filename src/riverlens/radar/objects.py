"""Rain objects: connected patches of rain in each frame, with their area, volume and place.

The frames are stacked into one tall image with a dry margin around each, so that one call of
`scipy.ndimage.label` serves them all and no object reaches from one frame into the next.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage

from riverlens.radar.basin import CUBIC_METRES_PER_MM_KM2, Basin
from riverlens.radar.object_kernels import add_up_objects, drop_small_objects

_LEAST_SHARE_SEEN = 0.5
_CELLS_AT_ONCE = 1 << 19  # a stack's labels then stay in the processor's cache
_ROUNDING = 1e-6  # 0.1 mm unpacked from an integer, or 4 cells of 0.25 km2, must pass their limit


@dataclass(frozen=True)
class ObjectRule:
    """Keep cells of at least `threshold_mm`, drop patches under `min_area_km2`, then close gaps.

    The closing uses a square of `closing_cells` a side, an odd number. With `diagonal`, cells that
    touch at a corner belong together.
    """

    threshold_mm: float = 0.1
    min_area_km2: float = 1.0
    closing_cells: int = 3
    diagonal: bool = True


@dataclass(frozen=True, eq=False)
class Objects:
    """The objects of some frames, in order of time.

    `labels` has the frames' shape and holds 1 + an object's position in the other arrays, or 0.
    `east_km` and `north_km` place its rain-weighted centre. `seen` is, for each frame, the share of
    the catchment that has a value, or NaN where that is too small to go by.
    """

    labels: np.ndarray
    frame: np.ndarray
    area_km2: np.ndarray
    volume_m3: np.ndarray
    east_km: np.ndarray
    north_km: np.ndarray
    seen: np.ndarray

    @property
    def distance_km(self) -> np.ndarray:
        """From each object's centre to the outlet."""
        return np.hypot(self.east_km, self.north_km)


def object_series(frames: np.ndarray, basin: Basin, rule: ObjectRule) -> pd.DataFrame:
    """A row for each frame: its objects' `area` (km2), `volume` (m3), `distance` (km) and `count`.

    The distance is weighted by volume, and missing in a dry frame.
    """
    parts = [frame_totals(find_objects(stack, basin, rule)) for stack in stacks(frames)]
    return pd.DataFrame({name: np.concatenate([p[name] for p in parts]) for name in parts[0]})


def stacks(frames: np.ndarray) -> Iterator[np.ndarray]:
    """The frames, as many at a time as are best labelled together."""
    at_once = max(1, _CELLS_AT_ONCE // (frames.shape[1] * frames.shape[2]))
    return (frames[first : first + at_once] for first in range(0, max(len(frames), 1), at_once))


def frame_totals(objects: Objects) -> dict[str, np.ndarray]:
    """The columns of `object_series`. Missing cells are taken to be like the rest, not dry."""

    def total(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(objects.frame, values, len(objects.seen))

    volume = total(objects.volume_m3)
    with np.errstate(invalid="ignore"):
        distance = total(objects.volume_m3 * objects.distance_km) / volume
    return {
        "area": total(objects.area_km2) / objects.seen,
        "volume": volume / objects.seen,
        "distance": distance,
        "count": np.where(np.isnan(objects.seen), np.nan, total(None)),
    }


def find_objects(frames: np.ndarray, basin: Basin, rule: ObjectRule) -> Objects:
    """Label and measure the objects of a stack of frames."""
    frames = np.ascontiguousarray(frames, np.float32)
    count, rows, columns = frames.shape
    area, east, north = (
        np.array(grid, np.float64, order="C")
        for grid in (basin.area_km2, basin.east_km, basin.north_km)
    )
    seen = _share_seen(frames, basin)
    margin = max(rule.closing_cells // 2, 1)
    inner = np.s_[:, margin:-margin, margin:-margin]
    wet = np.zeros((count, rows + 2 * margin, columns + 2 * margin), bool)
    np.greater_equal(frames, max(rule.threshold_mm * (1 - _ROUNDING), 1e-30), out=wet[inner])
    wet[np.isnan(seen)] = False

    least_area = rule.min_area_km2 * (1 - _ROUNDING)
    if least_area > area.min():
        labels, found = _label(wet, rule)
        drop_small_objects(wet, labels, found, margin, area, least_area)
    if rule.closing_cells > 1:
        wet = _close(wet, margin) & np.pad(basin.inside, margin)
    labels, found = _label(wet, rule)
    frame, sums = add_up_objects(labels, found, margin, frames, area, east, north)
    # A closing can leave a rainless cell on its own, cut off by the outline.
    water = np.maximum(sums[:, 1], 1e-300)
    volume = sums[:, 1] * CUBIC_METRES_PER_MM_KM2
    return Objects(
        labels[inner], frame, sums[:, 0], volume, sums[:, 2] / water, sums[:, 3] / water, seen
    )


def _share_seen(frames: np.ndarray, basin: Basin) -> np.ndarray:
    known = np.array([np.count_nonzero(frame) for frame in frames == frames])
    share = known / np.count_nonzero(basin.inside)
    return np.where(share >= _LEAST_SHARE_SEEN, share, np.nan)


def _label(wet: np.ndarray, rule: ObjectRule) -> tuple[np.ndarray, int]:
    """Labels in order of time. Dry frames, which are most, are not searched."""
    labels = np.zeros(wet.shape, np.int32)
    rainy = wet.any(axis=(1, 2))
    if not rainy.any():
        return labels, 0
    neighbours = ndimage.generate_binary_structure(2, 2 if rule.diagonal else 1)
    tall, found = ndimage.label(wet[rainy].reshape(-1, wet.shape[2]), neighbours, np.int32)
    labels[rainy] = tall.reshape(-1, *wet.shape[1:])
    return labels, found


def _close(wet: np.ndarray, reach: int) -> np.ndarray:
    """Dilate, then erode, by a square, as shifts of the flat stack: `binary_closing` is 30x slower.

    The margins keep a shift from carrying rain into another row or frame.
    """
    flat = wet.ravel()
    for combine in (np.logical_or, np.logical_and):
        for shift in (1, wet.shape[2]) * reach:
            before, flat = flat, flat.copy()
            combine(flat[shift:], before[:-shift], out=flat[shift:])
            combine(flat[:-shift], before[shift:], out=flat[:-shift])
    return flat.reshape(wet.shape)
