"""Bands with known members, and what a user is told when the input is wrong."""

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.mask
import xarray as xr
from grid_support import (
    BOX,
    INSIDE,
    SOUTH,
    TIMES,
    WEST,
    as_dataset,
    grid_study,
    read_grids,
    storm,
    write_outline,
    write_tiff,
    write_tiffs,
)

from riverlens.errors import InputError
from riverlens.radar.reading import read_study
from riverlens.study import Study

RAIN = storm()
# 100 m higher with every kilometre east, in cells of 100 m.
SLOPE = np.tile(10 * np.arange(120.0) + 5, (100, 1))


@pytest.mark.parametrize("division", [{"count": 4}, {"edges": [500, 700, 900]}])
def test_bands_by_elevation(tmp_path, division):
    write_tiff(tmp_path / "dem.tif", SLOPE, size=100)
    records = read_grids(tmp_path, RAIN, bands={"raster": "dem.tif", **division})
    strips = RAIN.rain.to_numpy()[INSIDE].reshape(12, 6, 4, 2).mean(axis=(1, 3))
    assert records.values.filter(like="band").to_numpy() == pytest.approx(strips)
    assert records.bands["r_band4"].endswith("to 1,050)")


def test_bands_by_another_variable_of_the_same_file(tmp_path):
    dataset = RAIN.assign(soil=(("y", "x"), np.repeat([1, 2], 60).reshape(10, 12)))
    bands = {"raster": "rain.nc", "variable": "soil", "edges": [1.5]}
    values = read_grids(tmp_path, dataset, bands=bands).values
    north = RAIN.rain.to_numpy()[:, 2:5, 3:11].mean(axis=(1, 2))
    assert values.r_band1.to_numpy() == pytest.approx(north)


def test_bands_by_distance(tmp_path):
    distance = np.hypot(RAIN.y - BOX[1], RAIN.x - BOX[0]).to_numpy() / 1000
    dataset = as_dataset(np.tile(distance, (12, 1, 1)), TIMES)
    values = read_grids(tmp_path, dataset, bands={"edges": [5]}).values
    inside = distance[INSIDE]
    assert values.r_band1.iloc[0] == pytest.approx(inside[inside < 5].mean())
    assert values.r_band2.iloc[0] == pytest.approx(inside[inside >= 5].mean())


def test_a_real_dem_and_shapefile_under_a_grid_in_degrees(tmp_path, real_records):
    sitter = real_records / "radar" / "sitter"
    lon, lat = np.arange(9.25, 9.6, 0.004), np.arange(47.2, 47.4, 0.003)
    rain = (("time", "lat", "lon"), np.ones((12, len(lat), len(lon))), {"units": "mm"})
    dataset = xr.Dataset({"rain": rain}, {"time": TIMES, "lat": lat, "lon": lon})
    radar = {"outline": str(sitter / "outline.shp"), "outlet": [9.41, 47.33], "features": "objects"}
    records = read_grids(tmp_path, dataset, bands={"raster": str(sitter / "dem.tif")}, **radar)
    assert records.details["r"].values.area.iloc[0] == pytest.approx(74.4, rel=0.02)
    with rasterio.open(sitter / "dem.tif") as dem:
        shapes = geopandas.read_file(sitter / "outline.shp").geometry
        heights = rasterio.mask.mask(dem, shapes, filled=False)[0].compressed()
    starts = [float(words.split()[3].replace(",", "")) for words in records.bands.values()]
    assert starts[1:] == pytest.approx(np.quantile(heights, [0.2, 0.4, 0.6, 0.8]), abs=25)


def with_unit(unit):
    return RAIN.assign(rain=RAIN.rain.drop_attrs().assign_attrs({"units": unit} if unit else {}))


@pytest.mark.parametrize(
    ("dataset", "radar", "message"),
    [
        (
            RAIN.drop_attrs(deep=False),
            {},
            r'rain.nc states no projection.*crs = "EPSG.*\[radar.r\]',
        ),
        (RAIN, {"crs": "Lambert"}, r'\[radar.r\] crs: "Lambert" is no known projection'),
        (RAIN, {"crs": "EPSG:32633"}, "lies outside the grid.*crs or outline_crs"),
        (RAIN, {"crs": "EPSG:4326", "outline": None, "outlet": None}, "true projection"),
        (with_unit(""), {}, r'rain.nc states no unit. In \[radar.r\], set unit = "mm"'),
        (with_unit("counts"), {}, 'states the unit "counts", which is no unit of rain'),
        (RAIN, {"unit": "m3/s"}, r'\[radar.r\] gives the unit "m3/s"'),
        (RAIN, {"variable": "rian"}, 'no grid "rian". Did you mean "rain"'),
        (RAIN.assign(snow=RAIN.rain), {}, 'holds 2 grids. Add variable = "NAME".*"snow"'),
        (RAIN.expand_dims(member=[1, 2]), {}, "varies along member"),
        (RAIN, {"file": "rian.nc"}, "rian.nc is not there"),
        (RAIN, {"file": "flow.csv"}, "not ODIM, .*NetCDF, .* or GRIB2"),
        (RAIN, {"outline": "flow.csv"}, "not GeoJSON, a shapefile or a GeoPackage"),
        (RAIN, {"outline": "gone.shp"}, "gone.shp is not there"),
        (RAIN, {"outlet": [SOUTH, WEST]}, "outlet .* is far from the catchment"),
        (RAIN, {"outlet": None, "features": "objects"}, r"Add a line outlet = \[x, y\]"),
        (RAIN, {"features": "pixel"}, 'Did you mean "pixels"'),
        (RAIN, {"bands": {"edges": [50]}}, "leaves a band without a cell"),
        (RAIN, {"bands": {"quantity": "dbz"}}, "asks for dBZ, and the grids hold rain"),
        (RAIN, {"interval": "25min"}, "do not add up to the study's step"),
        (RAIN.where(RAIN.x < WEST + 7000), {}, "at best 50 % of the catchment has values"),
        (RAIN.assign_coords(time=TIMES + pd.Timedelta("9D")), {}, "never overlap"),
    ],
)
def test_messages(tmp_path, dataset, radar, message):
    with pytest.raises(InputError, match=message):
        read_grids(tmp_path, dataset, **radar)


@pytest.mark.parametrize(("east", "words"), [(5000, "lies 50 % outside"), (50_000, "lies outside")])
def test_an_outline_off_the_grid(tmp_path, riverlens, east, words):
    write_outline(tmp_path / "outline.geojson", np.add(BOX, [east, 0, east, 0]).tolist())
    (tmp_path / "s.toml").write_text(grid_study(tmp_path, RAIN).to_toml(tmp_path))
    status, _, err = riverlens("check", tmp_path / "s.toml")
    assert status == 2
    assert f"outline.geojson {words} the grid" in err
    assert "x 500500 to 511500" in err


def test_an_outline_with_an_endless_coordinate(tmp_path):
    ring = "[[0, 0], [Infinity, 0], [1, 1], [0, 0]]"
    (tmp_path / "o.geojson").write_text(f'{{"type": "Polygon", "coordinates": [{ring}]}}')
    with pytest.raises(InputError, match=r"o\.geojson cannot be read.*no finite number"):
        read_grids(tmp_path, RAIN, outline="o.geojson")


def test_a_shapefile_without_its_projection(tmp_path):
    write_outline(tmp_path / "outline.geojson")
    geopandas.read_file(tmp_path / "outline.geojson").to_file(tmp_path / "o.shp")
    (tmp_path / "o.prj").unlink()
    with pytest.raises(InputError, match=r'no projection.*outline_crs = "EPSG:32632"'):
        read_grids(tmp_path, RAIN, outline="o.shp")
    assert read_grids(tmp_path, RAIN, outline="o.shp", outline_crs=32632).values.r.count() == 12


def test_files_that_do_not_fit(tmp_path):
    write_tiffs(tmp_path / "frames", RAIN)
    write_tiff(tmp_path / "frames" / "rain_202006010500.tif", SLOPE, size=100)
    with pytest.raises(InputError, match=r"0500\.tif has other cells"):
        read_grids(tmp_path, file="frames", unit="mm")
    write_tiff(tmp_path / "frames" / "latest.tif", SLOPE, size=100)
    with pytest.raises(InputError, match=r"latest\.tif holds no time.*time_format"):
        read_grids(tmp_path, file="frames", unit="mm")
    write_tiff(tmp_path / "dem.tif", SLOPE, west=WEST + 7000, size=100)
    with pytest.raises(InputError, match=r"dem\.tif has no values for \d+ % of the catchment"):
        read_grids(tmp_path, RAIN, bands={"raster": "dem.tif"})


def test_init_drafts_a_radar(tmp_path, riverlens):
    grid_study(tmp_path, RAIN)
    write_tiffs(tmp_path / "frames", RAIN)
    write_tiff(tmp_path / "dem.tif", SLOPE, size=100)
    flow, outline = tmp_path / "flow.csv", tmp_path / "outline.geojson"
    files = flow, outline, tmp_path / "rain.nc", tmp_path / "dem.tif"
    assert riverlens("init", *files, "--out", tmp_path / "a.toml")[0] == 0
    assert read_study(Study.load(tmp_path / "a.toml")).values.radar_band5.count() == 12

    files = flow, outline, tmp_path / "frames" / "*.tif"
    status, _, err = riverlens("init", *files, "--out", tmp_path / "b.toml")
    assert (status, "states no unit" in err) == (0, True)
    assert 'file = ["frames/rain_*.tif"]' in (tmp_path / "b.toml").read_text()
