"""Weather forecasts as their producers give them."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import hourly, write_study

import riverlens as rl
from riverlens.records import read_records

ISSUED = pd.Timestamp("2021-01-01 06:00")
HOURS = pd.date_range(ISSUED, periods=7, freq="h").strftime("%Y-%m-%dT%H:%M")
LATS, LONS = np.array([47.0, 46.0, 45.0]), np.array([-2.0, -1.0, 0.0, 1.0])
# Three quarters of it lie in the cell at -1 degree, and a quarter in that at 0.
OUTLINE = {
    "type": "Polygon",
    "coordinates": [[[-1.1, 45.8], [-0.3, 45.8], [-0.3, 46.2], [-1.1, 46.2], [-1.1, 45.8]]],
}
PATTERN = np.zeros((3, 4))
PATTERN[1, 1:3] = 2 / 3, 2


def members(folder, file, kind="rain", **settings):
    """The 6 hours after the issue, by member."""
    (folder / "outline.geojson").write_text(json.dumps(OUTLINE))
    series = {"ahead": {"file": file, "kind": kind, "issue_column": "file"} | settings}
    study = rl.Study.load(write_study(folder, hourly(flow=np.arange(9.0)), series=series))
    outlook = read_records(study).outlooks["ahead"]
    assert [*outlook.issued] == [ISSUED.timestamp()]
    return outlook.members(outlook.issued, 3600 * np.arange(7), 0, 0).values


def test_open_meteo_json_with_members(tmp_path):
    columns = {
        "precipitation": [None, 1, 2, 0, 0, 0, 0],
        "precipitation_member01": [None, 0, 0, 3, 0, 0, 1],
    }
    columns |= {"temperature_2m": [4.0] * 7, "temperature_2m_member01": [6.0] * 7}
    units = {name: "inch" if "prec" in name else "°C" for name in columns}
    document = {
        "latitude": 46.0,
        "generationtime_ms": 0.2,
        "utc_offset_seconds": 0,
        "timezone": "GMT",
    }
    document |= {
        "hourly_units": {"time": "iso8601"} | units,
        "hourly": {"time": [*HOURS]} | columns,
    }
    (tmp_path / "2021-01-01T06.json").write_text(json.dumps(document))
    np.testing.assert_allclose(
        members(tmp_path, "2021*.json") / 25.4, [[1, 2, 0, 0, 0, 0], [0, 0, 3, 0, 0, 1]]
    )
    np.testing.assert_allclose(members(tmp_path, "2021*.json", "temperature"), [[4] * 6, [6] * 6])


def test_open_meteo_csv_with_members_in_local_time(tmp_path):
    lines = ["latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation"]
    lines += ["46.0,-1.0,80.0,3600,Europe/Paris,GMT+1", ""]
    lines += ["time,precipitation (mm),precipitation_member01 (mm),precipitation_probability (%)"]
    lines += [f"2021-01-01T{hour:02}:00,{hour},{2 * hour},50" for hour in range(15)]
    (tmp_path / "meteo_202101010600.csv").write_text("\n".join(lines))
    np.testing.assert_allclose(members(tmp_path, "meteo*"), np.outer([1, 2], np.arange(8, 14)))


def test_netcdf_as_cfgrib_writes_it(tmp_path):
    totals = np.array([[0, 3, 3], [0, 0, 6]])[..., None, None] * PATTERN / 1000
    about = {"units": "m", "GRIB_stepType": "accum"}
    steps = pd.to_timedelta([0, 3, 6], unit="h")
    coordinates = {
        "number": [0, 1],
        "time": ISSUED,
        "step": steps,
        "latitude": LATS,
        "longitude": LONS % 360,
    }
    dataset = xr.Dataset(
        {"tp": (("number", "step", "latitude", "longitude"), totals, about)}, coordinates
    )
    for one in (dataset, dataset.assign_coords(valid_time=("step", ISSUED + steps))):
        one.to_netcdf(tmp_path / "ifs.nc")
        found = members(tmp_path, "ifs.nc", outline="outline.geojson")
        np.testing.assert_allclose(found, [[1, 1, 1, 0, 0, 0], [0, 0, 0, 2, 2, 2]], atol=1e-6)
    with pytest.raises(rl.InputError, match="does not cover the point"):
        members(tmp_path, "ifs.nc", point={"lat": 50, "lon": 0})


@pytest.mark.parametrize(
    ("values", "unit"), [([1, 2, 0], "kg m-2"), (np.array([1, 2, 0]) / 7200, "kg m-2 s-1")]
)
def test_cf_netcdf_on_a_projected_grid(tmp_path, values, unit):
    lons, lats = np.meshgrid(LONS, LATS)
    rain = ("time", "y", "x"), np.multiply.outer(values, PATTERN), {"units": unit}
    coordinates = {
        "time": ISSUED + pd.to_timedelta([2, 4, 6], unit="h"),
        "forecast_reference_time": ISSUED,
    }
    coordinates |= {"lat": (("y", "x"), lats), "lon": (("y", "x"), lons)}
    xr.Dataset({"precipitation_amount": rain}, coordinates).to_netcdf(tmp_path / "model.nc")
    found = members(tmp_path, "model.nc", outline="outline.geojson")
    np.testing.assert_allclose(found, [[0.5, 0.5, 1, 1, 0, 0]], atol=1e-6)


def write_grib(path, start, end, depth, member=None, number=8):
    """One accumulation of template 4.8 or 4.11, through GDAL's writer."""
    rasterio, shutil = map(pytest.importorskip, ("rasterio", "rasterio.shutil"))

    entries = [1, number, 2, 0, 96, 0, 0, 1, start, 1, 0, 0, 255, 0, 0]
    entries += [] if member is None else [3, member, 2]
    entries += [2021, 1, 1, 6 + end, 0, 0, 1, 0, 1, 2, 1, end - start, 255, 0]
    shape = {"width": 4, "height": 3, "count": 1, "dtype": "float64", "crs": "EPSG:4326"}
    with rasterio.open(
        "", "w", "MEM", transform=rasterio.Affine(1, 0, -2.5, 0, -1, 47.5), **shape
    ) as grid:
        grid.write(depth * PATTERN, 1)
        options = {"IDS": f"CENTER=7 REF_TIME={ISSUED.isoformat()}Z", "DISCIPLINE": 0}
        options |= {"PDS_PDTN": 8 if member is None else 11, "DATA_ENCODING": "IEEE_FLOATING_POINT"}
        options["PDS_TEMPLATE_ASSEMBLED_VALUES"] = " ".join(map(str, entries))
        shutil.copy(grid, path, "GRIB", **options)


def test_grib_with_a_file_for_each_step_and_buckets_that_restart(tmp_path):
    for start, end, depth in [(0, 1, 1), (0, 2, 3), (0, 3, 3), (3, 4, 4), (3, 6, 6), (0, 6, 9)]:
        write_grib(tmp_path / f"gfs.{start}.{end}.grib2", start, end, depth)
    found = members(tmp_path, "gfs.*", outline="outline.geojson")
    np.testing.assert_allclose(found, [[1, 2, 0, 4, 1, 1]], atol=1e-6)
    (tmp_path / "gfs.0.3.grib2").unlink()
    found = members(tmp_path, "gfs.*", point={"lat": 46, "lon": 0})
    np.testing.assert_allclose(found, [[2, 4, 3, 3, 3, 3]], atol=1e-6)


def test_grib_members_whose_rate_is_accumulated(tmp_path):
    for member, end in np.ndindex(2, 2):
        write_grib(
            tmp_path / f"part{member}{end}", 0, 3 * end + 3, 3 + 6 * member * end, member, 52
        )
    (tmp_path / "eps.grib2").write_bytes(b"".join(p.read_bytes() for p in tmp_path.glob("part*")))
    found = members(tmp_path, "eps.grib2", outline="outline.geojson")
    np.testing.assert_allclose(found, [[1, 1, 1, 0, 0, 0], [1, 1, 1, 2, 2, 2]], atol=1e-6)
    with pytest.raises(rl.InputError, match="has no temperature"):
        members(tmp_path, "eps.grib2", "temperature", outline="outline.geojson")
