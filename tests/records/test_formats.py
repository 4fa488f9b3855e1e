import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from records.helpers import NAN, assert_values, csv_of, read, reasons, utc
from records.made_files import DWD, FEWS, GRDC, USGS

from riverlens.errors import InputError

pytestmark = [
    pytest.mark.usefixtures("folder"),
    pytest.mark.filterwarnings("ignore:numpy.ndarray size changed"),
]


def test_fews_has_a_fixed_offset_its_own_missing_values_and_flags():
    flow = read(FEWS, column="Q", station="007", zone="Europe/Amsterdam")
    assert_values(flow, [1.5, NAN, NAN, 4, 5])
    assert flow.values.index[0] == utc("2021-07-01")
    assert flow.units == {"flow": "m3/s"}
    assert '"5"' in reasons(flow, "suspect")
    assert_values(read(None, "rain", column="P"), [0, 2])
    with pytest.raises(InputError, match='"Q", "P"'):
        read()


def test_xml_entities_are_never_expanded():
    doctype = '<!DOCTYPE TimeSeries [<!ENTITY a "1.5">]>\n<TimeSeries'
    with pytest.raises(InputError, match="never expanded"):
        read(FEWS.replace("<TimeSeries", doctype).replace('"1.5" flag', '"&a;" flag'), column="Q")


def test_usgs_has_a_zone_for_each_row_and_columns_for_each_site():
    records = read(USGS, station="01000001")
    assert_values(records, [10, 11, NAN, 13])
    assert records.values.index[0] == utc("2021-11-07 04:00")
    assert '"Ice" in row 6' in reasons(records, "masked")
    assert_values(read(station="01000002", column="00060"), [20, 21])
    with pytest.raises(InputError, match=r"is in cfs.*convert_to"):
        read(station="01000002", unit="m3/s")


def test_grdc_in_its_older_layout():
    assert_values(read(GRDC), [21, NAN, NAN, 23])


def test_dwd_minutes_are_in_central_european_time_before_2000():
    rain = read(DWD, "rain", step="10min").values["rain"].dropna()
    times = ["1999-12-31 22:30", "1999-12-31 22:40", "2000-01-01 00:00"]
    assert rain.to_dict() == dict(zip(map(utc, times), [0.3, 0.1, 0.2], strict=True))


def test_camels_gb_headings_give_units_only_to_daily_files():
    columns = {"precipitation": [0, 1], "discharge_spec": [2, 3]}
    for every, unit in (("1D", "mm/d"), ("1h", "")):
        text = csv_of(every=every, **columns).replace("time", "date")
        assert read(text, column="discharge_spec").units == {"flow": unit}


def test_an_unknown_format_is_corrected():
    with pytest.raises(InputError, match='Did you mean "netcdf"'):
        read(GRDC, format="netcfd")


HOURS = pd.date_range("2021-03-01 01:00", periods=48, freq="h")
STORM = np.resize([0, 0.5, 2, 1, 0], 48)


def test_netcdf_stations_packed_or_not():
    rain = xr.DataArray(np.c_[STORM, STORM * 2], dims=("time", "stations"), attrs={"units": "mm"})
    ids = xr.DataArray([b"01", b"02"], dims="stations", attrs={"cf_role": "timeseries_id"})
    dataset = xr.Dataset({"rain": rain, "station_id": ids}, {"time": HOURS})
    for encoding in ({}, {"dtype": "int16", "scale_factor": 0.1, "_FillValue": -1}):
        dataset.to_netcdf("a.nc", encoding={"rain": encoding})
        assert_values(read(None, "rain", file="a.nc", station="02"), STORM * 2)


def era5(depths_mm):
    """Four cells, whose rain is 1, 2, 3 and 4 times the depths."""
    tp = depths_mm[:, None, None] * np.array([[1, 2], [3, 4]]) / 1000
    coordinates = {"valid_time": HOURS, "latitude": [0.1, 0], "longitude": [359.8, 359.9]}
    return xr.Dataset({"tp": (list(coordinates), tp, {"units": "m"})}, coordinates)


@pytest.mark.parametrize(
    "depths", [STORM, STORM.reshape(2, 24).cumsum(axis=1).ravel()], ids=["ERA5", "ERA5-Land"]
)
@pytest.mark.parametrize("flip", [1, -1])
def test_era5_at_a_point_and_over_an_outline(folder, depths, flip):
    era5(depths).isel(latitude=slice(None, None, flip)).to_netcdf("a.nc")
    at_point = read(None, "rain", file="a.nc", point={"lat": 0.01, "lon": -0.21}, zone="+10:00")
    np.testing.assert_allclose(at_point.values["rain"], 3 * STORM, atol=1e-9)
    assert at_point.values.index[0] == utc("2021-03-01 01:00")
    ring = [[-0.25, 0.06], [-0.1, 0.06], [-0.1, 0.14], [-0.25, 0.14], [-0.25, 0.06]]
    (folder / "o.json").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    averaged = read(None, "rain", file="a.nc", outline="o.json")
    np.testing.assert_allclose(averaged.values["rain"], STORM * 4 / 3, atol=1e-9)


def test_an_outlines_shares_of_cells_are_exact(folder):
    rain = np.ones((3, 2, 2)) * [0, 6]
    axes = {"time": pd.date_range("2021", periods=3, freq="h"), "lat": [-0.5, 0.5], "lon": [0, 1]}
    xr.DataArray(rain, axes, name="rain").to_netcdf("a.nc")
    ring = [[0, -0.3], [0.71, -0.3], [0.71, 0.3], [0, 0.3], [0, -0.3]]
    (folder / "o.json").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    assert_values(read(None, "rain", file="a.nc", outline="o.json"), [6 * 0.21 / 0.71] * 3)


def test_a_grid_needs_a_place_inside_it_and_loses_its_fill_values():
    dataset = era5(STORM)
    dataset["tp"][2] = 65535
    dataset.to_netcdf("a.nc")
    with pytest.raises(InputError, match="Add point = "):
        read(None, "rain", file="a.nc")
    with pytest.raises(InputError, match="but not the point"):
        read(None, "rain", file="a.nc", point={"lat": 40, "lon": 0})
    rain = read(None, "rain", file="a.nc", point={"lat": 0, "lon": -0.1}).values["rain"]
    assert list(np.flatnonzero(rain.isna())) == [2]


@pytest.mark.parametrize("flag", range(10))
def test_fews_flags_from_6_to_9_are_unusable(flag):
    flow = read(FEWS.replace('flag="6"', f'flag="{flag}"'), column="Q", station="007")
    assert_values(flow, [1.5, NAN, NAN if flag >= 6 else 3, 4, 5])
