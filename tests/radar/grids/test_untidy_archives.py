"""Grids that could be misread without a word: each gives the right rain, or a message."""

import shutil

import numpy as np
import pandas as pd
import pytest
from grid_support import (
    TIMES,
    as_dataset,
    basin_mean,
    grid_study,
    read_grids,
    storm,
    write_outline,
    write_tiffs,
)
from pyproj import CRS, Transformer

from riverlens.errors import InputError
from riverlens.radar.grids.source import open_grids
from riverlens.radar.reading import read_study

FIVE_MINUTES = pd.date_range("2020-06-01 00:05", periods=144, freq="5min")
TIFFS = {"file": "frames", "unit": "mm"}


def counting(times):
    return as_dataset(np.arange(len(times))[:, None, None] * np.ones((10, 12)), times)


def basin_of(study):
    return open_grids(study, "r", read_study(study).clock).basin


@pytest.mark.parametrize(
    "name",
    ["%Y%m%d_%H%M_01h.tif", "%Y%m%d%H_10km.tif", "%Y%m%d-%H%M_60min.tif", "%Y%m%d_%Hh%M.tif"],
)
def test_a_size_in_a_name_is_no_part_of_its_time(tmp_path, name):
    write_tiffs(tmp_path / "frames", counting(TIMES), name)
    assert list(read_grids(tmp_path, **TIFFS).values.r) == pytest.approx(range(12))


def test_stamps_that_drift_by_seconds_stay_in_their_step(tmp_path):
    drift = pd.to_timedelta(np.random.default_rng(0).integers(-9, 10, 144), "s")
    dataset = storm(FIVE_MINUTES + drift)
    hourly = basin_mean(dataset).reshape(12, 12).sum(axis=1)
    assert read_grids(tmp_path, dataset).values.r.to_numpy() == pytest.approx(hourly)


def test_files_that_are_named_for_when_they_were_made_are_all_read(tmp_path):
    dataset = counting(TIMES)
    for part in range(6):
        dataset.isel(time=[2 * part, 2 * part + 1]).to_netcdf(tmp_path / f"{part}_v20240101.nc")
    assert list(read_grids(tmp_path, file="*.nc").values.r) == pytest.approx(range(12))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "+10:00", "-05:00"])
def test_a_date_is_a_day_of_the_studys_zone(tmp_path, zone):
    days = pd.date_range("2020-06-01", periods=12)
    write_tiffs(tmp_path / "frames", counting(days), "%Y%m%d_24h.tif")
    for radar in ({}, TIFFS):
        study = grid_study(tmp_path, counting(days), days, {"timezone": zone}, **radar)
        values = read_study(study).values
        assert list(values.r) == pytest.approx(list(values.flow - 1))


def test_a_named_time_needs_a_zone_where_the_study_has_its_own(tmp_path):
    def first_instant(**radar):
        study = grid_study(tmp_path, tables={"timezone": "+02:00"}, **TIFFS | radar)
        return read_study(study).values.r.first_valid_index()

    write_tiffs(tmp_path / "frames", counting(TIMES))
    write_tiffs(tmp_path / "zulu", counting(TIMES), "%Y%m%dT%H%MZ.tif")
    with pytest.raises(InputError, match=r'timezone = "UTC".*timezone = "\+02:00"'):
        first_instant()
    assert first_instant(timezone="+02:00") == pd.Timestamp("2020-06-01 01:00+02:00")
    assert first_instant(file="zulu") == pd.Timestamp("2020-06-01 01:00Z")


def test_local_starts_on_the_night_that_the_clocks_go_back(tmp_path):
    ends = pd.date_range("2020-10-24 20:00", periods=12, freq="h")
    starts = (ends - pd.Timedelta("1h")).tz_localize("UTC").tz_convert("Europe/Zurich")
    dataset = counting(starts.tz_localize(None))
    records = read_grids(tmp_path, dataset, ends, stamp="start", timezone="Europe/Zurich")
    assert list(records.values.r) == pytest.approx(range(12))
    unzoned = read_grids(tmp_path, times=ends).notes
    assert any("holds a time twice" in n.reason for n in unzoned if n.action == "suspect")


def test_bounds_count_though_the_time_no_longer_names_them(tmp_path):
    dataset = counting(starts := TIMES - pd.Timedelta("1h"))
    dataset["time_bnds"] = ("time", "ends"), np.column_stack([starts, TIMES])
    values = read_grids(tmp_path, dataset).values
    assert list(values.r) == pytest.approx(list(values.flow - 1))


def test_two_products_for_one_period_are_refused_and_a_copy_is_not(tmp_path):
    write_tiffs(tmp_path / "frames", counting(TIMES))
    shutil.copytree(tmp_path / "frames", tmp_path / "backup")
    (tmp_path / "backup").rename(tmp_path / "frames/backup")
    assert list(read_grids(tmp_path, **TIFFS).values.r) == pytest.approx(range(12))
    write_tiffs(tmp_path / "frames/backup", storm())
    storm().to_netcdf(tmp_path / "adjusted.nc")
    for radar in (TIFFS, {"file": "*.nc"}):
        with pytest.raises(InputError, match="for the same time"):
            read_grids(tmp_path, counting(TIMES), **radar)


def test_one_new_frame_of_five_minutes_is_not_an_hour(tmp_path):
    write_tiffs(tmp_path / "frames", storm(FIVE_MINUTES[:24]))
    write_tiffs(tmp_path / "new", storm(FIVE_MINUTES[35:36]))
    rain = read_study(grid_study(tmp_path, **TIFFS), folder=tmp_path / "new").values.r
    assert list(rain.notna()[:3]) == [True, True, False]


def test_a_product_that_leaves_dry_cells_empty_is_not_read_as_endless_rain(tmp_path):
    times = pd.date_range("2020-06-01 01:00", periods=60, freq="h")
    dataset = storm(times)
    dataset.rain[::10] += 1
    with pytest.raises(InputError, match='empty = "dry"'):
        read_grids(tmp_path, dataset.where(dataset.rain > 0), times)
    dataset.rain[20:], dataset.rain[5, :4] = np.nan, np.nan
    assert read_grids(tmp_path, dataset, times).values.r.count() >= 19


def test_an_outlet_in_degrees_is_not_taken_for_metres_from_the_radar(tmp_path):
    crs = CRS(proj="aeqd", lon_0=8, lat_0=47, datum="WGS84")
    dataset = storm().assign_attrs(crs=crs.to_wkt())
    dataset = dataset.assign_coords(x=dataset.x - 506_000, y=dataset.y - 5_205_000)
    write_outline(tmp_path / "outline.geojson", (-3000, -3000, 5000, 3000), crs.to_wkt())
    outlet = Transformer.from_crs(crs, 4326, always_xy=True).transform(5050, 0)
    basin = basin_of(grid_study(tmp_path, dataset, outlet=outlet))
    assert basin.east_km.max() == pytest.approx(-0.55)


def test_an_outline_and_an_outlet_from_0_to_360_degrees(tmp_path):
    dataset = storm().rename(x="lon", y="lat")
    dataset = dataset.assign_coords(lon=355.05 + np.arange(12) / 10, lat=50.95 - np.arange(10) / 10)
    write_outline(tmp_path / "outline.geojson", (355.3, 50.2, 356.1, 50.8), None)
    study = grid_study(tmp_path, dataset, outlet=[355.3, 50.2])
    assert read_study(study).values.r.to_numpy() == pytest.approx(basin_mean(dataset), rel=0.01)
    assert 0 < basin_of(study).east_km.min() < 5


def test_an_outlet_with_x_and_y_swapped_is_refused_though_it_lies_near(tmp_path):
    dataset = storm().assign_attrs(crs="EPSG:27700")
    dataset = dataset.assign_coords(y=dataset.y - 4_700_000)
    box = 503_000, 502_000, 511_000, 508_000
    write_outline(tmp_path / "outline.geojson", box, "EPSG:27700")
    assert basin_of(grid_study(tmp_path, dataset, outlet=[511_000, 502_000])).has_outlet
    with pytest.raises(InputError, match="far from the catchment"):
        read_grids(tmp_path, outlet=[502_000, 511_000])


@pytest.mark.parametrize(
    ("unit", "in_an_hour"), [("kg m-2 h-1", 1), ("m s-1", 3.6e6), ("0.1 mm h-1", 0.1)]
)
def test_rates_as_the_cf_conventions_spell_them(tmp_path, unit, in_an_hour):
    dataset = counting(TIMES)
    dataset["rain"] = (dataset.rain / in_an_hour).assign_attrs(units=unit)
    assert list(read_grids(tmp_path, dataset).values.r) == pytest.approx(range(12))
