"""Rain objects: connected patches of rain in each frame, with their area, volume and place.

The frames are stacked into one tall image with a dry margin around each, so that one call of
`scipy.ndimage.label` serves them all and no object reaches from one frame into the next.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage

from riverlens.numerics.compiling import compiled
from riverlens.radar.basin import CUBIC_METRES_PER_MM_KM2, Basin
from riverlens.study.radar import ObjectSettings

_LEAST_SHARE_SEEN = 0.5
_CELLS_AT_ONCE = 1 << 19  # a stack's labels then stay in the processor's cache
_ROUNDING = 1e-6  # 0.1 mm unpacked from an integer, or 4 cells of 0.25 km2, must pass their limit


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


def object_series(frames: np.ndarray, basin: Basin, rule: ObjectSettings) -> pd.DataFrame:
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
    """The objects' totals in each frame. Missing cells are taken to be like the rest, not dry."""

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


def find_objects(frames: np.ndarray, basin: Basin, rule: ObjectSettings) -> Objects:
    """Keep the cells above the threshold, drop small patches, close gaps, and measure the rest."""
    frames = np.ascontiguousarray(frames, np.float32)
    count, rows, columns = frames.shape
    area, east, north = (
        np.array(grid, np.float64, order="C")
        for grid in (basin.area_km2, basin.east_km, basin.north_km)
    )
    seen = _share_seen(frames, basin)
    margin = max(rule.closing // 2, 1)
    inner = np.s_[:, margin:-margin, margin:-margin]
    wet = np.zeros((count, rows + 2 * margin, columns + 2 * margin), bool)
    np.greater_equal(frames, max(rule.threshold * (1 - _ROUNDING), 1e-30), out=wet[inner])
    wet[np.isnan(seen)] = False

    least_area = rule.min_area * (1 - _ROUNDING)
    if least_area > area.min():
        labels, found = _label(wet, rule)
        _drop_small_objects(wet, labels, found, margin, area, least_area)
    if rule.closing > 1:
        wet = _close(wet, margin) & np.pad(basin.inside, margin)
    labels, found = _label(wet, rule)
    frame, sums = _add_up_objects(labels, found, margin, frames, area, east, north)
    areas, water, east_moment, north_moment = sums.T
    volume = water * CUBIC_METRES_PER_MM_KM2
    # A closing can leave a rainless cell on its own, cut off by the outline.
    water = np.maximum(water, 1e-300)
    return Objects(
        labels[inner], frame, areas, volume, east_moment / water, north_moment / water, seen
    )


def _share_seen(frames: np.ndarray, basin: Basin) -> np.ndarray:
    known = np.array([np.count_nonzero(frame) for frame in frames == frames])
    share = known / np.count_nonzero(basin.inside)
    return np.where(share >= _LEAST_SHARE_SEEN, share, np.nan)


def _label(wet: np.ndarray, rule: ObjectSettings) -> tuple[np.ndarray, int]:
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
            before = flat
            flat = flat.copy()
            combine(flat[shift:], before[:-shift], out=flat[shift:])
            combine(flat[:-shift], before[shift:], out=flat[:-shift])
    return flat.reshape(wet.shape)


@compiled()
def _drop_small_objects(
    wet: np.ndarray, labels: np.ndarray, found: int, margin: int, area: np.ndarray, least: float
) -> None:
    """Clear from `wet` the objects under the `least` area. Each frame has a dry `margin`."""
    areas = np.zeros(found + 1)
    for t in range(len(labels)):
        for row in range(area.shape[0]):
            for column in range(area.shape[1]):
                label = labels[t, row + margin, column + margin]
                if label:
                    areas[label] += area[row, column]
    kept = areas >= least
    flat_wet = wet.ravel()
    flat_labels = labels.ravel()
    for cell in range(len(flat_wet)):
        flat_wet[cell] = kept[flat_labels[cell]]


@compiled()
def _add_up_objects(
    labels: np.ndarray,
    found: int,
    margin: int,
    frames: np.ndarray,
    area: np.ndarray,
    east: np.ndarray,
    north: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each object's frame, and its sums of area, water, water x east and water x north."""
    frame = np.zeros(found, np.int64)
    sums = np.zeros((found, 4))
    for t in range(len(labels)):
        for row in range(area.shape[0]):
            for column in range(area.shape[1]):
                index = labels[t, row + margin, column + margin] - 1
                if index < 0:
                    continue
                frame[index] = t
                depth = frames[t, row, column]
                if np.isnan(depth):  # closed over, and made up for with the other missing cells
                    continue
                water = depth * area[row, column]
                sums[index, 0] += area[row, column]
                sums[index, 1] += water
                sums[index, 2] += water * east[row, column]
                sums[index, 3] += water * north[row, column]
    return frame, sums
