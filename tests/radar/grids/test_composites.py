"""Agencies' composites: real ones against their own arrays, and made ones in other layouts."""

import gzip
import os

import h5py
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
from grid_support import (
    CRS,
    INSIDE,
    SOUTH,
    TIMES,
    WEST,
    basin_mean,
    grid_study,
    read_grids,
    storm,
    write_outline,
    write_tiff,
)

from riverlens.errors import InputError
from riverlens.radar.grids.formats import open_grid
from riverlens.radar.reading import read_study
from riverlens.study import Study

RAIN = storm()
UTM = "+proj=utm +zone=32 +datum=WGS84"
HOUR = pd.Timedelta("1h")


def write_odim(path, end, stored, start=None, corners=("LL", "UR"), kind="COMP", **what):
    def stamp(prefix, time):
        return {f"{prefix}date": f"{time:%Y%m%d}", f"{prefix}time": f"{time:%H%M%S}"}

    where = {"projdef": UTM, "xscale": 1000.0, "yscale": 1000.0}
    for name in corners:
        x, y = WEST + 12_000 * (name[1] == "R"), SOUTH + 10_000 * (name[0] == "U")
        where[f"{name}_lon"], where[f"{name}_lat"] = pyproj.Proj(UTM)(x, y, inverse=True)
    groups = {
        "what": {"object": kind} | stamp("", end),
        "where": where,
        "dataset1/data1/what": {"quantity": "QIND"},
        "dataset1/data2/what": {"nodata": 65535.0, "undetect": 0.0} | what,
        "dataset1/what": stamp("start", start) | stamp("end", end) if start else {},
    }
    with h5py.File(path, "w") as file:
        file["dataset1/data1/data"], file["dataset1/data2/data"] = np.ones((10, 12)), stored
        for name, about in groups.items():
            file.require_group(name).attrs.update(
                {k: np.bytes_(v) if isinstance(v, str) else v for k, v in about.items()}
            )


def tenths(frame):
    return np.where(frame > 0, frame * 10 + 5, 0).round().astype("uint16")


ACRR = {"quantity": "ACRR", "gain": 0.1, "offset": -0.5}


@pytest.mark.parametrize("corners", [("LL",), ("UL",), ("LL", "UL", "UR", "LR")])
def test_odim_totals_with_no_echo_and_no_data(tmp_path, corners):
    (tmp_path / "in").mkdir()
    for n, (time, frame) in enumerate(zip(TIMES, RAIN.rain.to_numpy(), strict=True)):
        stored = np.full((10, 12), 65535, "uint16") if n == 3 else tenths(frame)
        write_odim(tmp_path / f"in/{n}.h5", time, stored, time - HOUR, corners, **ACRR)
    expected = np.where(np.arange(12) == 3, np.nan, basin_mean(RAIN))
    for empty in ("missing", "dry"):
        rain = read_grids(tmp_path, file="in", empty=empty).values.r
        assert list(rain) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("states_start", [True, False])
def test_hourly_odim_totals_every_ten_minutes_count_once(tmp_path, states_start):
    for time in pd.date_range(TIMES[0], periods=13, freq="10min"):
        path = tmp_path / f"raa01-rw_10000-{time:%y%m%d%H%M}-dwd---bin.hdf5"
        start = time - HOUR if states_start else None
        write_odim(path, time, tenths(np.full((10, 12), 2)), start, **ACRR)
    assert list(read_grids(tmp_path, file="raa*").values.r.dropna()) == pytest.approx([2] * 3)


def test_odim_reflectivity(tmp_path):
    about = {"quantity": "DBZH", "gain": 0.5, "offset": -32.0, "nodata": 255.0}
    for time in pd.date_range("2020-06-01 00:05", periods=24, freq="5min"):
        stored = np.full((10, 12), 124 if time <= TIMES[0] else 0, "uint8")
        write_odim(tmp_path / f"{time:%H%M}.hdf", time, stored, time - pd.Timedelta("90s"), **about)
    rain = read_grids(tmp_path, file="*.hdf").values.r.dropna()
    assert list(rain) == pytest.approx([(1000 / 200) ** (1 / 1.6), 0])


@pytest.mark.parametrize(
    ("about", "message"),
    [
        ({"kind": "PVOL", **ACRR}, '"PVOL", and no composite.*riverlens radar'),
        ({"quantity": "HGHT"}, '"HGHT", and no rain or reflectivity'),
    ],
)
def test_odim_that_holds_no_rain_grid(tmp_path, about, message):
    write_odim(tmp_path / "a.h5", TIMES[0], np.ones((10, 12)), **about)
    with pytest.raises(InputError, match=message):
        read_grids(tmp_path, file="a.h5")


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"PK\3\4", "is an archive"),
        (gzip.compress(b"CDF\1", mtime=0), "is compressed"),
        (b"BUFR", "is BUFR"),
        (b"GRIB\0\0\0\1", "GRIB of edition 1"),
        (b"GIF89a", "is a picture"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, start, message):
    (tmp_path / "rain.nc").write_bytes(start + bytes(100))
    with pytest.raises(InputError, match=message):
        read_grids(tmp_path)


def test_grids_that_are_given_as_a_series_are_named(tmp_path):
    write_odim(tmp_path / "a.h5", TIMES[0], np.ones((10, 12)), **ACRR)
    (tmp_path / "a.grib").write_bytes(b"GRIB\0\0\0\2" + bytes(100))
    for name in ("a.h5", "a.grib"):
        tables = {"target": {"series": "r"}, "series": {"r": {"file": name, "kind": "rain"}}}
        with pytest.raises(InputError, match=r"in a \[radar.NAME\] table"):
            read_study(Study.from_dict(tables, tmp_path))


def grib_message(frame, time, discipline, template, entries):
    """Written by GDAL."""
    options = {
        "DISCIPLINE": discipline,
        "IDS": f"CENTER={161 if discipline else 7} MASTER_TABLE=2 REF_TIME={time:%FT%T}Z",
        "PDS_PDTN": template,
        "PDS_TEMPLATE_ASSEMBLED_VALUES": entries,
        "DATA_ENCODING": "IEEE_FLOATING_POINT",
    }
    place = rasterio.Affine(0.01, 0, -90, 0, -0.01, 40.1)
    with rasterio.MemoryFile() as memory:
        with memory.open("GRIB", 12, 10, 1, "EPSG:4326", place, "float32", **options) as file:
            file.write(frame.astype("float32"), 1)
        return memory.read()


@pytest.fixture
def in_degrees(tmp_path):
    write_outline(tmp_path / "outline.geojson", (-89.97, 40.02, -89.89, 40.08), None)
    return lambda **radar: read_grids(tmp_path, outlet=None, **radar).values.r.dropna()


def test_gzipped_mrms_totals_that_overlap(tmp_path, in_degrees):
    (tmp_path / "in").mkdir()
    for n, time in enumerate(pd.date_range(TIMES[0], periods=10, freq="20min")):
        frame = np.full((10, 12), -3 if n == 3 else n)
        message = grib_message(frame, time, 209, 0, "6 2 8 0 97 0 0 0 0 102 0 0 255 1 0")
        name = f"in/MRMS_RadarOnly_QPE_01H_00.00_{time:%Y%m%d-%H%M%S}.grib2.gz"
        (tmp_path / name).write_bytes(gzip.compress(message))
    os.truncate(tmp_path / name, 100)
    rain = in_degrees(file="in")
    assert dict(zip(rain.index.hour, rain.round(6), strict=True)) == {1: 0, 3: 6}


def test_grib_accumulations_in_one_file(tmp_path, in_degrees):
    def message(frame, end):
        entries = f"1 8 2 0 0 0 0 1 0 1 0 0 255 0 0 {end:%Y %-m %-d %-H} 0 0 1 0 1 2 1 1 255 0"
        return grib_message(frame, end - HOUR, 0, 8, entries)

    content = b"".join(map(message, RAIN.rain.to_numpy()[::2], TIMES[::2]))
    (tmp_path / "st4.grb2").write_bytes(content)
    rain = in_degrees(file="st4.grb2")
    assert list(rain.index.tz_localize(None)) == list(TIMES[::2])
    assert list(rain) == pytest.approx(basin_mean(RAIN)[::2], rel=1e-3)
    (tmp_path / "st4.grb2").write_bytes(content[:-50])
    with pytest.raises(InputError, match="cut short"):
        in_degrees(file="st4.grb2")


@pytest.mark.parametrize("settings", [{}, {"time_format": "%Y%m%d-S%H%M", "stamp": "start"}])
@pytest.mark.parametrize(
    ("ending", "depths"), [("30min", [2] * 6), ("3hr", [1, 0, 0, 1]), ("total.rate", [1] * 6)]
)
def test_imerg_geotiffs_by_their_names_alone(tmp_path, ending, depths, settings):
    for start in pd.date_range("2020-06-01", periods=12, freq="30min"):
        times = f"{start:%Y%m%d-S%H%M%S}-E{start + pd.Timedelta('1799s'):%H%M%S}"
        stored = np.full((10, 12), 10, "uint16")
        stored[INSIDE][0, 0] = 29999
        name = f"in/3B-HHR-L.MS.MRG.3IMERG.{times}.0000.V07B.{ending}.tif"
        write_tiff(tmp_path / name, stored, crs=CRS)
    rain = read_grids(tmp_path, file="in", tables={"timezone": "+02:00"}, **settings).values.r
    rain = rain[: pd.Timestamp("2020-06-01 06:00Z")].dropna()
    assert rain.index[-1] == pd.Timestamp("2020-06-01 06:00Z")
    assert list(rain) == pytest.approx(depths)


@pytest.fixture
def composites(real_records):
    return real_records / "radar" / "composites"


def real_rain(folder, file, box, crs, start, step):
    write_outline(folder / "outline.geojson", box, crs)
    times = pd.date_range(start, periods=12, freq=step)
    return read_grids(folder, None, times, file=str(file), outlet=None).values.r.dropna()


def test_opera(composites, tmp_path):
    with h5py.File(min(composites.glob("T_PAAH*"))) as file:
        rates, crs = (
            file["dataset1/data1/data"][1200:1300, 1000:1100],
            file["where"].attrs["projdef"],
        )
    box = 2_000_000, -2_600_000, 2_200_000, -2_400_000  # Its origin is the upper left corner.
    rain = real_rain(
        tmp_path, composites / "T_PAAH*", box, crs.decode(), "2018-08-24 17:00", "15min"
    )
    assert list(rain.index.strftime("%H:%M")) == ["18:15", "18:30"]  # Scans go on to 18:05.
    assert (rates == -8888000).any()
    assert rain.iloc[0] == pytest.approx(rates[rates != -9999000].clip(0).mean() / 4, rel=1e-3)
    assert rain.iloc[0] > 0.01


def test_knmi(composites, tmp_path):
    path = min(composites.glob("RAD_NL25*"))
    with h5py.File(path) as file, open_grid(path, None, "radar.r") as grid:
        stored = file["image1/image_data"][400:450, 300:350]
        corners = file["geographic"].attrs["geo_product_corners"].reshape(4, 2)
        x, y, crs = grid.layout.x, grid.layout.y, grid.layout.crs
    stated = np.array(pyproj.Proj(crs)(*corners.T)) / 1000
    edges = x.min() - 0.5, y.min() - 0.5, x.max() + 0.5, y.max() + 0.5
    assert [*stated.min(axis=1), *stated.max(axis=1)] == pytest.approx(edges, abs=0.15)
    box = 300_000, -4_100_000, 350_000, -4_050_000
    rain = real_rain(tmp_path, composites / "RAD_NL25*", box, crs, "2010-08-25 23:40", "5min")
    assert list(rain.index.strftime("%H:%M")) == ["00:00", "00:05"]
    assert stored.mean() > 1
    assert rain.iloc[0] == pytest.approx(stored.mean() / 100, rel=5e-3)


def test_mrms(composites, tmp_path):
    path = next(composites.glob("PrecipRate*"))
    with rasterio.open(path) as file:
        rates = file.read(1, window=((2000, 2100), (4700, 4800)))
    rain = real_rain(tmp_path, path, (-83, 34, -82, 35), None, "2019-06-09 23:50", "2min")
    assert list(rain.index) == [pd.Timestamp("2019-06-10 00:00Z")]
    assert rates.mean() > 0.1
    assert rain.iloc[0] == pytest.approx(rates.mean() / 30, rel=0.01)


def test_a_half_written_composite_costs_a_forecast_only_its_frame(tmp_path):
    for time, frame in zip(TIMES, RAIN.rain.to_numpy(), strict=True):
        path = tmp_path / f"{time:%Y%m%d%H%M}.h5"
        write_odim(path, time, tenths(frame), time - HOUR, **ACRR)
    os.truncate(path, path.stat().st_size - 100)
    records = read_study(grid_study(tmp_path, file="*.h5"), live=True)
    assert list(records.values.r) == pytest.approx([*basin_mean(RAIN)[:-1], np.nan], nan_ok=True)
    assert path.name in records.feed_faults["r"]


def write_knmi(path, stored, parameter, formula, missing, images=1):
    """With the radii in metres and the unit of km, as in newer files."""
    projection = "+proj=stere +lat_0=90 +lon_0=0 +lat_ts=60 +a=6378137 +b=6356752 +units=km"
    times = {"start": "31-MAY-2020;24:00:00.000", "end": "01-JUN-2020;01:00:00.000"}
    places = {"column_offset": 300, "row_offset": 4000, "pixel_size_x": 1, "pixel_size_y": -1}
    with h5py.File(path, "w") as file:
        file.create_group("overview").attrs.update(
            {f"product_datetime_{key}": [np.bytes_(time)] for key, time in times.items()}
        )
        file.create_group("geographic").attrs.update({f"geo_{k}": [v] for k, v in places.items()})
        file.create_group("geographic/map_projection").attrs["projection_proj4_params"] = projection
        for name in (f"image{n + 1}" for n in range(images)):
            file[f"{name}/image_data"] = stored
            file[name].attrs["image_geo_parameter"] = parameter
            file.create_group(f"{name}/calibration").attrs.update(
                calibration_formulas=formula, calibration_missing_data=[missing]
            )


@pytest.mark.parametrize(
    ("about", "stored", "depth"),
    [
        (("PRECIP_[MM]", "GEO=0.010000*PV+0.000000", 65534), (65534, 200), 2),
        (("REFLECTIVITY_[DBZ]", "GEO=0.500000*PV+-32.000000", 0), (0, 124), 0.9 * 5**0.625),
        (("REFLECTIVITY_[DBZ]", "GEO = 0.5 * PV - 32", 255), (255, 124), 5**0.625),
    ],
)
def test_knmi_in_other_layouts(tmp_path, about, stored, depth):
    cells = np.repeat(stored, [12, 108]).reshape(10, 12).astype("uint16")
    write_knmi(tmp_path / "a.h5", cells, *about)
    rain = read_grids(tmp_path, file="a.h5", outline=None, outlet=None).values.r
    assert rain.iloc[0] == pytest.approx(depth, rel=1e-3)
    write_knmi(tmp_path / "a.h5", cells, *about, images=3)
    with pytest.raises(InputError, match="is a forecast"):
        read_grids(tmp_path, file="a.h5", outline=None, outlet=None)
