"""What a NetCDF file declares counts, and alike whether it is read as a series or as a grid."""

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from grid_support import write_outline

from riverlens.errors import InputError
from riverlens.radar.reading import read_study
from riverlens.study import Study

NAN = np.nan
HOURS = "hours since 2024-01-01 00:00:00"
RAIN = np.array([0, 1, 5, 0.5, 0, 2, 0, 0])
N = np.arange(len(RAIN))


def write(path, values, times, bounds=None, name="rain", time=None, dtype="f4", **attributes):
    """Written as it is stored, with no library's encoding in between. Four equal cells."""
    with netCDF4.Dataset(path, "w") as file:
        for axis, places in (("time", times), ("lat", [50.0, 50.1]), ("lon", [7.0, 7.1])):
            file.createDimension(axis, len(places))
            file.createVariable(axis, "f8", (axis,))[:] = places
        file["time"].setncatts({"units": HOURS} | (time or {}))
        if bounds is not None:
            file.createDimension("two", 2)
            file.createVariable("spans", "f8", ("time", "two"))[:] = np.column_stack(bounds)
            file["time"].bounds = "spans"
        variable = file.createVariable(name, dtype, ("time", "lat", "lon"))
        variable[:] = np.asarray(values)[:, None, None] * np.ones((2, 2))
        variable.setncatts({"units": "mm"} | attributes)


@pytest.fixture(params=["point", "outline", "grid"])
def read(request, tmp_path):
    """Reads `*.nc` to the rain by the hours since 2024 at which its steps end."""
    write_outline(tmp_path / "o.json", (6.96, 49.96, 7.14, 50.14), None)

    def read(step="1h", zone="UTC", **settings):
        start = pd.Timestamp("2024-01-01", tz=zone)
        flow = pd.Series(1.0, pd.date_range(start, periods=80, freq=step.replace("d", "D")))
        tables = {"timezone": zone, "step": step, "target": {"series": "flow"}}
        tables["series"] = {"flow": {"kind": "flow", "unit": "m3/s"}}
        settings["file"] = "*.nc"
        if request.param == "grid":
            tables["radar"] = {"r": settings}
        else:
            place = {"point": {"lat": 50, "lon": 7}, "outline": "o.json"}[request.param]
            tables["series"]["r"] = settings | {"kind": "rain", request.param: place}
        records = read_study(Study.from_dict(tables, tmp_path), data={"flow": flow})
        read.cautions = [note.reason for note in records.notes if note.action == "suspect"]
        rain = records.values.r.dropna()
        hours = (rain.index - pd.Timestamp("2024-01-01", tz="UTC")) / pd.Timedelta("1h")
        return dict(zip(hours, rain.round(4), strict=True))

    read.is_grid = request.param == "grid"
    return read


@pytest.fixture
def nc(tmp_path):
    return tmp_path / "a.nc"


def by_hour(values, first=1, step=1):
    return {first + step * n: round(v, 4) for n, v in enumerate(values) if not np.isnan(v)}


@pytest.mark.parametrize("stamp", [None, "start", "end"])
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_bounds_fix_the_interval_wherever_its_stamp_lies(read, nc, share, stamp):
    write(nc, RAIN, N + share, (N, N + 1), cell_methods="time: sum")
    assert read(**{"stamp": stamp} if stamp else {}) == by_hour(RAIN)


def test_bounds_that_stop_a_second_short_or_are_reversed(read, nc):
    write(nc, RAIN, N, (N + 1 - 1 / 3600, N))
    assert read() == by_hour(RAIN)


def test_lost_bounds_are_warned_of(read, nc):
    write(nc, RAIN, N, time={"bounds": "gone"})
    read()
    assert any('stamp = "start"' in caution for caution in read.cautions)
    assert read(stamp="start") == by_hour(RAIN)


@pytest.mark.parametrize("hour", [0, 9])
@pytest.mark.parametrize("share", [0, 12, 24])
@pytest.mark.parametrize("zone", ["UTC", "+10:00", "-05:00"])
def test_a_day_is_not_known_before_its_bounds_end(read, nc, zone, share, hour):
    starts = 24 * N + hour
    write(nc, RAIN, starts + share, (starts, starts + 24))
    rain = read("1d", zone)
    assert list(rain.values()) == list(RAIN)
    assert 0 <= min(rain) - (hour + 24) < 24


@pytest.mark.parametrize(
    ("units", "first"),
    [
        ("hours since 2024-01-01T11:00:00+10:00", 1),
        ("Hours since 2024-1-1 0:0:0 -6:00", 6),
        ("hours since 2024-01-01 01:00:00.0 +0000", 1),
        ("hours since 2024-01-01 02:00 CET", 1),
        ("hours since 2024-01-01T01:00Z", 1),
        ("hours since 2024/01/01 01:00", 1),
        ("hours since 2024-01-01_01:00:00", 1),
    ],
)
def test_the_zone_in_the_unit_of_time(read, nc, units, first):
    write(nc, RAIN, N, time={"units": units})
    assert read() == by_hour(RAIN, first)


def test_an_unknown_zone_is_asked_about(read, nc):
    write(nc, RAIN, N, time={"units": "hours since 2024-01-01 03:00 Ortszeit"})
    with pytest.raises(InputError, match=r'"Ortszeit", which is not certain.*timezone = '):
        read()
    assert read(timezone="+02:00") == by_hour(RAIN)


def test_local_dates_end_at_local_midnight(read, nc):
    write(nc, RAIN, N, time={"units": "days since 2024-01-01 00:00 +10:00"})
    assert read("1d", "+10:00") == by_hour(RAIN, 14, 24)


def test_a_calendar_without_leap_days_leaves_out_the_29th(read, nc):
    days = 56 + N
    about = {"units": "days since 2024-01-01", "calendar": "365_day"}
    write(nc, RAIN, days + 0.5, (days, days + 1), time=about, units="mm d-1")
    assert read("1d") == by_hour(np.insert(RAIN, 3, NAN), 24 * 57, 24)


@pytest.mark.parametrize(
    ("about", "message"),
    [
        ({"calendar": "360_day"}, '"360_day", some of whose days.*convert_calendar'),
        ({"units": "months since 2024-01-01"}, "months since.*hours since"),
    ],
)
def test_times_that_are_not_read_are_named(read, nc, about, message):
    write(nc, RAIN, N, time=about)
    with pytest.raises(InputError, match=message):
        read()


def test_a_file_that_is_still_being_written_counts_as_far_as_it_goes(read, nc):
    write(nc, RAIN, np.r_[N[:6] + 1, [netCDF4.default_fillvals["f8"]] * 2])
    assert read() == by_hour(RAIN[:6])


@pytest.mark.parametrize(
    ("dtype", "stored", "attributes"),
    [
        ("i2", [1, 251, 250], {"valid_range": np.int16([0, 250])}),
        ("f4", [1, 251, 250], {"valid_max": np.float32(250)}),
        ("f4", [1, 0.5, 250], {"valid_min": 1.0}),
        ("f4", [1, 251, 250], {"valid_range": "0, 250"}),
        ("i2", [10, 2501, 2500], {"scale_factor": np.float32(0.1), "valid_max": np.int16(2500)}),
        ("i2", [10, 2501, 2500], {"scale_factor": 0.1, "valid_range": [0.0, 250.0]}),
        ("i2", [-99, 151, 150], {"add_offset": 100.0, "valid_range": np.int16([-100, 150])}),
        ("i1", [1, -2, -6], {"_Unsigned": "true", "valid_range": np.int8([0, -6])}),
        ("f4", [1, 99.9, 250], {"flag_values": [99.9], "flag_meanings": "clutter"}),
        ("f4", [1, netCDF4.default_fillvals["f4"], 250], {}),
    ],
)
def test_limits_and_codes(read, nc, dtype, stored, attributes):
    write(nc, stored, [1, 2, 3], dtype=dtype, **attributes)
    assert read() == {1: 1, 3: 250}


def test_a_flag_for_no_echo_is_dry_though_it_lies_outside_the_range(read, nc):
    flags = {"flag_values": np.uint8([254, 255]), "flag_meanings": "no_echo no_data"}
    write(
        nc, [10, 254, 255, 20], [1, 2, 3, 4], dtype="u1", scale_factor=0.1, valid_max=250, **flags
    )
    assert read() == {1: 1, 2: 0, 4: 2}


@pytest.mark.parametrize(
    ("unit", "mm"),
    [
        ("m s-1", 3.6e6),
        ("kg m**-2 s**-1", 3600),
        ("cm d-1", 10 / 24),
        ("m of water equivalent", 1e3),
    ],
)
def test_units(read, nc, unit, mm):
    write(nc, RAIN / mm, N + 1, dtype="f8", units=unit)
    assert read() == by_hour(RAIN)


def test_a_rate_in_files_of_one_frame_covers_its_bounds(read, tmp_path):
    for n, rate in enumerate([2, 4, 6, 8]):
        write(tmp_path / f"{n}.nc", [rate], [n / 2], ([n / 2], [n / 2 + 0.5]), units="mm/h")
    assert read() == {1: 3, 2: 7}


def test_bounds_that_run_on_from_one_start(read, nc):
    totals = RAIN.reshape(2, 4).cumsum(axis=1).ravel()
    write(nc, totals, N + 1, (N // 4 * 4, N + 1), cell_methods="time: sum")
    assert read() == by_hour(RAIN)


def test_bounds_that_overlap(read, nc):
    ends = np.arange(3, 13)
    write(nc, ends, ends, (ends - 3, ends), cell_methods="time: sum")
    assert read("3h") == {3: 3, 6: 6, 9: 9, 12: 12}


def showers(days=3, seed=3):
    random = np.random.default_rng(seed)
    return (random.gamma(1, 2, 24 * days) * (random.random(24 * days) < 0.3)).round(1)


def since_midnight(rain):
    return rain.reshape(-1, 24).cumsum(axis=1).ravel()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("saved", [np.asarray, since_midnight, np.cumsum])
def test_era5_and_its_running_kin(read, nc, saved, seed):
    rain = showers(seed=seed)
    write(nc, saved(rain) / 1000, np.arange(72) + 1, name="tp", dtype="f8", units="m")
    assert read().items() >= by_hour(rain[1:], 2).items()


def test_era5_land_after_a_gap_and_at_a_late_start(read, nc):
    rain, kept = showers(), np.delete(np.arange(5, 72), 25)
    write(nc, since_midnight(rain)[kept] / 1000, kept + 1, name="tp", dtype="f8", units="m")
    rain[:6], rain[30:32] = NAN, NAN
    assert read() == by_hour(rain)


def test_every_third_hour_of_era5_land_is_whole(read, nc):
    rain = showers()
    write(nc, since_midnight(rain)[2::3], np.arange(3, 73, 3), name="tp", dtype="f8")
    assert read("3h") == by_hour(rain.reshape(-1, 3).sum(axis=1), 3, 3)


def test_era5_land_in_a_file_for_each_day(read, tmp_path):
    rain = showers()
    totals = np.r_[0, since_midnight(rain)] / 1000
    for day in range(3):
        hours = 24 * day + np.arange(24)
        write(tmp_path / f"{day}.nc", totals[hours], hours, name="tp", dtype="f8", units="m")
    assert read() == by_hour(rain[:-1])


def test_where_the_values_cannot_tell_the_study_or_the_name_does(read, nc):
    write(nc, np.array([0, 2, 5, 9]) / 1000, N[:4] + 1, name="tp", dtype="f8", units="m")
    assert read() == by_hour([0, 2, 5, 9])
    assert any("cumulative = true" in caution for caution in read.cautions)
    assert read(cumulative=True) == by_hour([0, 2, 3, 4])
    nc.rename(nc.with_name("ERA5_Land.nc"))
    assert read() == by_hour([0, 2, 3, 4])
    assert read(cumulative=False) == by_hour([0, 2, 5, 9])


def test_final_and_provisional_era5_are_one_record(read, nc):
    write(nc, RAIN / 1000, N + 1, name="tp", dtype="f8", units="m")
    dataset = xr.load_dataset(nc)
    is_final = dataset.time < dataset.time[4]
    xr.concat([dataset.where(is_final), dataset.where(~is_final)], "expver").to_netcdf(nc)
    assert read() == by_hour(RAIN)


def test_a_level_keeps_its_moment_beside_a_total_with_bounds(tmp_path):
    path = tmp_path / "a.nc"
    write(path, RAIN, N, (N, N + 1), cell_methods="time: sum")
    with netCDF4.Dataset(path, "a") as file:
        level = file.createVariable("level", "f4", ("time",))
        level[:], level.units, level.cell_methods = N + 1, "m", "time: point"
    point = {"file": "a.nc", "point": {"lat": 50, "lon": 7}}
    series = {"level": point | {"kind": "level"}, "rain": point | {"kind": "rain"}}
    values = read_study(
        Study.from_dict({"target": {"series": "level"}, "series": series}, tmp_path)
    )
    assert list(values.values.level) == pytest.approx([*N + 1, NAN], nan_ok=True)
    assert list(values.values.rain) == pytest.approx([NAN, *RAIN], nan_ok=True)


def test_a_lone_frame_with_a_start_of_its_own(read, tmp_path):
    """As in Australia's Rainfields, whose times are scalars."""
    for n, depth in enumerate(RAIN[:4]):
        write(tmp_path / "frame", [depth], [n / 2 + 0.5])
        frame = xr.load_dataset(tmp_path / "frame").squeeze().rename(time="valid_time")
        frame.assign(start_time=frame.valid_time - pd.Timedelta("30min")).to_netcdf(
            tmp_path / f"{n}.nc"
        )
    assert read() == {1: 1, 2: 5.5}


@pytest.mark.parametrize("has_bounds", [True, False])
def test_imerg_with_its_groups_and_other_variables(read, tmp_path, has_bounds):
    for n, rate in enumerate([2, 4, 6, 8]):
        start = (pd.Timestamp("2024-01-01") - pd.Timestamp("1980-01-06")).total_seconds() + 1800 * n
        about = {"units": "seconds since 1980-01-06 00:00:00 UTC", "calendar": "julian"}
        cells = ("time", "lon", "lat"), np.full((1, 2, 2), rate), {"units": "mm/hr"}
        grid = xr.Dataset(
            {"precipitation": cells, "randomError": cells},
            {"time": ("time", [start], about), "lon": [7, 7.1], "lat": [50, 50.1]},
        )
        grid["lat_bnds"] = ("lat", "latv"), np.zeros((2, 2))
        if has_bounds:
            grid["time_bnds"] = ("time", "nv"), [[start, start + 1800]]
        root = xr.Dataset(attrs={"FileHeader": "AlgorithmID=3IMERGHH;"})
        tree = {"/": root, "/Grid": grid, "/Grid/Intermediate": xr.Dataset({"IR": cells})}
        xr.DataTree.from_dict(tree).to_netcdf(tmp_path / f"{n}.nc", engine="netcdf4")
    assert read(**{} if read.is_grid else {"column": "precipitation"}) == {1: 3, 2: 7}
