"""Rain objects beside a frame-by-frame loop of scikit-image's labelling and region properties.

Both sides use one core, skip dry frames, and must give the same numbers.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import skimage
import xarray as xr
from scipy import ndimage
from skimage import measure, morphology

from benchmarks.timing import Comparison, seconds
from riverlens.radar.basin import Basin
from riverlens.radar.objects import object_series
from riverlens.study.radar import ObjectSettings

CANCE = Path(__file__).resolve().parents[2] / "shared" / "data" / "radar" / "cance" / "rain.nc"


def looped(frames: np.ndarray, basin: Basin, rule: ObjectSettings) -> np.ndarray:
    """Area, volume and distance of each frame, for square cells and frames without gaps."""
    cell_km2 = basin.area_km2[0, 0]
    cell_km = np.sqrt(cell_km2)
    square = np.ones((rule.closing,) * 2, bool)
    rows = np.tile([0.0, 0.0, np.nan], (len(frames), 1))
    for row, frame in zip(rows, frames, strict=True):
        wet = frame >= np.float32(rule.threshold)
        if not wet.any():
            continue
        labels = measure.label(wet)
        large = np.bincount(labels.ravel()) * cell_km2 >= rule.min_area
        closed = morphology.closing(np.pad(large[labels] & wet, 1), square)[1:-1, 1:-1]
        depths, moment = np.where(basin.inside, frame, 0), 0.0
        for region in measure.regionprops(measure.label(closed & basin.inside), depths):
            volume = 1000 * region.intensity_mean * region.area * cell_km2
            south, east = np.multiply(region.centroid_weighted, cell_km)
            moment += volume * np.hypot(basin.east_km[0, 0] + east, basin.north_km[0, 0] - south)
            row[:2] += region.area * cell_km2, volume
        if row[1]:
            row[2] = moment / row[1]
    return rows


def _basin(inside: np.ndarray, cell_km: float) -> Basin:
    south, east = cell_km * np.indices(inside.shape)
    return Basin(inside, np.full(inside.shape, cell_km**2), east, -south, (), has_outlet=True)


def _cance() -> tuple[np.ndarray, Basin]:
    with xr.open_dataset(CANCE) as grids:
        inside = grids["mask"].to_numpy() > 0
        frames = grids["rain"].dropna("time").to_numpy().astype(np.float32)
    return np.where(inside, frames, np.nan), _basin(inside, 1.0)


def _showers() -> tuple[np.ndarray, Basin]:
    """Smoothed noise that wets a fifth of the cells, in about 20 objects a frame."""
    noise = np.random.default_rng(0).standard_normal((1000, 100, 100), np.float32)
    field = ndimage.gaussian_filter(noise, (1, 3, 3))
    frames = np.maximum(3 * field / field.std() - 2.4, 0).round(2)
    return frames, _basin(np.ones((100, 100), bool), 0.5)


def objects(name: str, load: Callable[[], tuple[np.ndarray, Basin]]) -> list[Comparison]:
    """The paper's rule: 0.1 mm, 1 km2, and a closing of 3 x 3 cells."""
    frames, basin = load()
    peer, ours = (
        partial(work, frames, basin, ObjectSettings()) for work in (looped, object_series)
    )
    np.testing.assert_allclose(ours()[["area", "volume", "distance"]], peer(), rtol=1e-4)
    work = "Rain objects of {}, {:,} frames of {} x {}".format(name, *frames.shape)
    return [
        Comparison(work, f"scikit-image {skimage.__version__}", seconds(peer), seconds(ours), 5)
    ]


CASES = {
    "cance": partial(objects, "the Cance", _cance),
    "showers": partial(objects, "simulated showers", _showers),
}
