import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import measure, morphology

from riverlens.clock import HOUR
from riverlens.radar.basin import Basin
from riverlens.radar.objects import find_objects, object_series
from riverlens.radar.storm_classes import (
    CLASSES,
    Cutoffs,
    class_indicators,
    learn_cutoffs,
    main_storms,
)
from riverlens.radar.tracking import Tracker
from riverlens.study.radar import ObjectSettings

PLAIN = ObjectSettings(min_area=0, closing=1)
seeds = st.integers(0, 10_000)


def square_basin(side=20, cell_km=1.0, inside=None):
    """The outlet is at the centre of the north-western cell."""
    south, east = cell_km * np.indices((side, side))
    inside = np.ones((side, side), bool) if inside is None else inside
    return Basin(inside, np.full((side, side), cell_km**2), east, -south, (), has_outlet=True)


def blank(frames=1):
    return np.zeros((frames, 20, 20), np.float32)


def patchy(seed, frames=30):
    noise = np.random.default_rng(seed).standard_normal((frames, 20, 20))
    field = ndimage.gaussian_filter(noise, (0.5, 0.9, 0.9))
    return np.maximum(2 * field / field.std() - 2.5, 0).round(1).astype(np.float32)


def track(frames, rule=PLAIN, window=24 * HOUR, step=HOUR):
    return Tracker(square_basin(), rule, step, window).add(frames)


def test_two_rectangles():
    frames = blank()
    frames[0, 5:8, 7:10] = 4  # 9 cells around (3, 4) km
    frames[0, 10:15, 15:18] = 1.2  # 15 cells around (6, 8) km
    row = object_series(frames, square_basin(cell_km=0.5), ObjectSettings()).iloc[0]
    assert row.to_dict() == pytest.approx(
        {"area": 6, "volume": 9000 + 4500, "distance": (2 * 5 + 10) / 3, "count": 2}
    )


def test_the_centre_leans_towards_the_heavier_rain():
    frames = blank()
    frames[0, 0, 4:6] = 1, 3
    assert object_series(frames, square_basin(), PLAIN).distance[0] == pytest.approx(4.75)


def test_the_threshold_and_the_least_size_are_inclusive():
    frames = blank(3)
    frames[0, 2:4, 2:4] = np.float32(0.1)
    frames[1, 2:4, 2:4] = 0.09
    frames[2, 2, 2:5] = 50
    rows = object_series(frames, square_basin(cell_km=0.5), ObjectSettings())
    assert rows.area.tolist() == [1, 0, 0]
    assert rows.distance.isna().tolist() == [False, True, True]


def test_closing_fills_and_joins_but_comes_after_the_size_filter():
    frames = blank(3)
    frames[0, :5, :5], frames[0, 2, 2] = 1, 0  # a ring in the grid's corner
    frames[1, 5:8, 2:5] = frames[1, 5:8, 7:10] = 1  # two cells apart
    frames[2, 5, 2:12:2] = 1  # specks that a closing would join
    rows = object_series(frames, square_basin(), ObjectSettings(min_area=2))
    assert rows.area.tolist() == [25, 24, 0]
    assert rows["count"].tolist() == [1, 1, 0]
    assert rows.volume.tolist() == [24_000, 18_000, 0]


def test_closing_stays_inside_the_catchment():
    inside = np.ones((20, 20), bool)
    inside[:, 10] = False
    frames = np.where(inside, blank() + 1, np.nan)
    row = object_series(frames, square_basin(inside=inside), ObjectSettings()).iloc[0]
    assert (row.area, row["count"]) == (380, 2)


def test_missing_is_not_dry():
    frames = blank(3) + 2
    frames[0] = frames[1, :3] = frames[1, 9, 9] = frames[2, :11] = np.nan
    rows = object_series(frames, square_basin(), ObjectSettings())
    assert rows.loc[[0, 2]].isna().all(axis=None)
    assert (rows.area[1], rows.volume[1]) == pytest.approx((400, 800_000))


@given(seeds, st.sampled_from([1, 3, 5]), st.sampled_from([0, 2, 5]), st.booleans())
def test_objects_agree_with_scikit_image(seed, closing, min_area, diagonal):
    frames = patchy(seed, 4)
    found = find_objects(
        frames,
        square_basin(),
        ObjectSettings(threshold=0.3, min_area=min_area, closing=closing, diagonal=diagonal),
    )
    expected = []
    for number, frame in enumerate(frames):
        labels = measure.label(frame >= np.float32(0.3), connectivity=1 + diagonal)
        large = [region.label for region in measure.regionprops(labels) if region.area >= min_area]
        closed = morphology.closing(np.pad(np.isin(labels, large), 5), np.ones((closing,) * 2))
        labels = measure.label(closed[5:-5, 5:-5], connectivity=1 + diagonal)
        expected += [
            (number, r.area, 1000 * r.area * r.intensity_mean, np.hypot(*r.centroid_weighted))
            for r in measure.regionprops(labels, frame)
            if r.intensity_max > 0
        ]
    ours = np.column_stack([found.frame, found.area_km2, found.volume_m3, found.distance_km])
    np.testing.assert_allclose(ours[found.volume_m3 > 0], np.reshape(expected, (-1, 4)), rtol=1e-5)


def test_a_square_that_moves_to_the_outlet_and_back():
    frames = blank(9)
    for number, column in enumerate([12, 10, 8, 6, 8, 10, 12], 1):
        frames[number, 0, column - 1 : column + 2] = 1
    rows = track(frames, step=HOUR / 2)
    assert rows.duration.tolist() == [0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 0]
    assert rows.extent.tolist() == [0] + [3] * 7 + [0]
    np.testing.assert_allclose(rows.speed, [np.nan, np.nan, 4, 4, 4, 2, 0, -2, np.nan], atol=1e-12)


def test_a_storm_is_cut_at_each_instant():
    frames = blank(4)
    frames[:2, 2:4, 2:4] = frames[2, 2:4, 2:12] = frames[3, 2:4, 2:4] = 1
    frames[:2, 2:4, 10:12] = 0.5  # part of the storm only once they have merged
    assert track(frames).extent.tolist() == [4, 4, 20, 20]


def test_a_storm_outlives_a_missing_frame_but_not_two_or_a_dry_one():
    frames = blank(9)
    frames[:, 2:4, 2:4] = 1
    frames[[1, 3, 4]], frames[7] = np.nan, 0
    np.testing.assert_array_equal(
        track(frames).duration, [1, np.nan, 3, np.nan, np.nan, 1, 2, 0, 1]
    )


@given(seeds, st.booleans(), st.integers(1, 8))
def test_tracking_is_labelling_in_three_dimensions_of_each_window(seed, diagonal, window):
    frames = patchy(seed, 16) * np.random.default_rng(seed).uniform(1, 1.1, (16, 20, 20))
    rows = track(
        frames,
        ObjectSettings(threshold=0.05, min_area=0, closing=1, diagonal=diagonal),
        window * HOUR,
    )
    for now in np.flatnonzero(frames.any(axis=(1, 2))):
        past = frames[max(now + 1 - window, 0) : now + 1]
        storms = measure.label(past > 0, connectivity=3 if diagonal else 1)
        objects = measure.label(past[-1] > 0, connectivity=1 + diagonal)
        largest = np.bincount(objects.ravel(), past[-1].ravel()).argmax()
        areas = (storms == storms[-1][objects == largest][0]).sum(axis=(1, 2))
        assert (rows.duration[now], rows.extent[now]) == (np.count_nonzero(areas), areas.max())


@given(seeds, st.lists(st.integers(0, 30), max_size=6), st.integers(1, 8), st.integers(8, 29))
def test_a_row_depends_on_its_window_alone(seed, cuts, window, now):
    frames = patchy(seed)
    frames[np.random.default_rng(seed).random(30) < 0.15] = np.nan
    whole = track(frames, ObjectSettings(), window * HOUR)
    tracker = Tracker(square_basin(), ObjectSettings(), HOUR, window * HOUR)
    chunked = pd.concat(tracker.add(chunk) for chunk in np.split(frames, sorted(cuts)))
    np.testing.assert_array_equal(chunked, whole)
    live = track(frames[now + 1 - window : now + 1], ObjectSettings(), window * HOUR)
    np.testing.assert_array_equal(live.iloc[-1], whole.iloc[now])


def storms_of(*sizes):
    """A storm of each (hours, cells), with two dry hours after it."""
    parts = [blank(hours + 2) for hours, _ in sizes]
    for part, (hours, cells) in zip(parts, sizes, strict=True):
        part[:hours, 0, :cells] = 1
    return np.concatenate(parts)


def test_cutoffs_are_the_medians_of_whole_storms_without_specks():
    frames = storms_of((1, 1), (2, 1), (1, 1), (4, 3), (6, 20), (40, 8))
    frames[np.flatnonzero(frames[:, 0, 19])[3]] = np.nan  # a gap does not make two storms of one
    rows = track(frames)
    assert learn_cutoffs(rows) == Cutoffs(6, 8)
    assert learn_cutoffs(rows, hours=9) == Cutoffs(9, 8)
    assert learn_cutoffs(rows, km2=50) == Cutoffs(6, 50)
    assert learn_cutoffs(track(blank(3))) == Cutoffs(0, 0)


def test_the_four_classes():
    rows = pd.DataFrame({"duration": [2, 6, 2, 6, 0, np.nan], "extent": [3, 3, 8, 8, 0, np.nan]})
    flags = class_indicators(rows, Cutoffs(6, 8))
    assert tuple(flags) == CLASSES
    np.testing.assert_array_equal(flags, [*np.eye(4), [0] * 4, [np.nan] * 4])


def test_a_forecast_counts_under_the_largest_recent_storm_as_known_then():
    rows = track(np.concatenate([storms_of((4, 10), (1, 1)), blank(5)]))
    numbers = main_storms(rows, Cutoffs(3, 8), 5).number.tolist()
    assert numbers == [2, 2] + [3] * 6 + [0] * 3 + [-1] * 3
