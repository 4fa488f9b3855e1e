"""Grids that do not declare that their totals run on or overlap, or which code is dry."""

import numpy as np
import pandas as pd
import pytest
from grid_support import TIMES, as_dataset, basin_mean, grid_study, read_grids, storm, write_tiffs

from riverlens.errors import InputError
from riverlens.radar.reading import read_study

DAYS = pd.date_range("2020-06-01 01:00", periods=96, freq="h")
RAIN = storm(DAYS)


@pytest.mark.parametrize("length", [24, 96], ids=["daily", "never reset"])
def test_running_totals_are_asked_about_and_taken_apart(tmp_path, length):
    totals = RAIN.rain.to_numpy().reshape(-1, length, 10, 12).cumsum(axis=1).reshape(-1, 10, 12)
    with pytest.raises(InputError, match=r"like a running total. Add cumulative = true"):
        read_grids(tmp_path, as_dataset(totals, DAYS), DAYS)
    study = grid_study(tmp_path, cumulative=True)
    rain = read_study(study).values.r
    assert list(rain) == pytest.approx([np.nan, *basin_mean(RAIN)[1:]], nan_ok=True)
    recent = read_study(study, live=True, until=rain.index[60], history=pd.Timedelta("5h")).values.r
    assert list(recent.dropna()) == list(rain[55:61])


def test_overlapping_totals_that_a_name_gives_away(tmp_path):
    times = pd.date_range("2020-06-01 01:00", periods=67, freq="10min")
    dataset = storm(times)
    write_tiffs(tmp_path / "frames", dataset, "acc_60min_%Y%m%d%H%M.tif")
    dataset.rain.attrs["long_name"] = "Hourly rainfall"
    for radar in ({}, {"file": "frames", "unit": "mm"}):
        with pytest.raises(InputError, match=r'totals of 1 h.*interval = "1h" if they overlap'):
            read_grids(tmp_path, dataset, **radar)
        rain = read_grids(tmp_path, interval="1h", **radar).values.r
        assert list(rain) == pytest.approx(basin_mean(dataset)[::6])


def test_an_hour_of_the_day_in_a_name_is_no_period(tmp_path):
    write_tiffs(tmp_path / "frames", storm(TIMES + pd.Timedelta("2h")), "%Y%m%d_%Hh.tif")
    assert read_grids(tmp_path, file="frames", unit="mm").values.r.count() == 12


def test_a_forecast_picks_the_same_long_totals_as_the_hindcast(tmp_path):
    study = grid_study(tmp_path, RAIN, DAYS, interval="3h")
    whole = read_study(study).values.r
    for last in whole.index[60:63]:
        recent = read_study(study, live=True, until=last, history=pd.Timedelta("9h")).values.r
        assert list(recent[-6:]) == list(whole[:last][-6:])


@pytest.mark.parametrize(("no_echo", "outage"), [(-99, -9999), (-1, np.nan), (np.nan, -9999)])
def test_the_code_beside_the_rain_is_dry_and_another_is_an_outage(tmp_path, no_echo, outage):
    values = RAIN.rain.where(RAIN.rain > 0, no_echo).to_numpy()
    values[:60] = outage
    rain = read_grids(tmp_path, as_dataset(values, DAYS), DAYS, empty="dry").values.r
    assert list(rain) == pytest.approx([np.nan] * 60 + [*basin_mean(RAIN)[60:]], nan_ok=True)


def test_a_study_names_a_code_for_no_echo(tmp_path):
    rain = read_grids(tmp_path, RAIN.where(RAIN.rain > 0, 254), DAYS, dry=254).values.r
    assert list(rain) == pytest.approx(basin_mean(RAIN))
