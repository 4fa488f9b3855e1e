"""The same rain gives the same series, however it was saved."""

import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from grid_support import (
    CRS,
    OUTLET,
    TIMES,
    as_dataset,
    basin_mean,
    everything,
    read_grids,
    storm,
    write_outline,
    write_tiffs,
)

from riverlens.radar.reading import read_study
from riverlens.study import Study

RAIN = storm()


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return everything(tmp_path_factory.mktemp("usual"), RAIN)


def assert_same(table, usual):
    pd.testing.assert_frame_equal(table, usual, rtol=1e-5, atol=1e-6)


def with_rain(values, **attributes):
    return RAIN.assign(rain=(RAIN.rain.dims, np.asarray(values), attributes))


def in_km(dataset):
    return dataset.assign_coords({n: (n, dataset[n].data / 1000, {"units": "km"}) for n in "xy"})


def with_grid_mapping(dataset):
    mapping = pyproj.CRS(CRS).to_cf()
    del mapping["crs_wkt"]
    dataset = dataset.drop_attrs(deep=False).assign(utm=((), 0, mapping))
    return dataset.assign(rain=dataset.rain.assign_attrs(grid_mapping="utm"))


def test_the_mean_and_the_pixels_are_those_of_the_cells_inside(usual):
    assert usual.r.to_numpy() == pytest.approx(basin_mean(RAIN))
    assert usual.filter(like="pixel").shape == (12, 48)
    cell = RAIN.rain.sel(x=504_500, y=5_206_500).to_numpy()
    assert usual["pixel 504500 5206500"].to_numpy() == pytest.approx(cell)


@pytest.mark.parametrize(
    "changed",
    [
        RAIN.sortby("y"),
        RAIN.sortby("x", ascending=False),
        RAIN.transpose("time", "x", "y"),
        RAIN.transpose("y", "x", "time"),
        RAIN.sortby("time", ascending=False),
        RAIN.rename(x="a", y="b", time="t").transpose("t", "b", "a"),
        RAIN.expand_dims(height=[2.0], axis=1),
        RAIN.pad(x=1).assign_coords(x=499_500 + 1000 * np.arange(14)),
        in_km(RAIN),
        with_grid_mapping(RAIN),
        with_rain(RAIN.rain, units="mm h-1"),
        with_rain(RAIN.rain / 3600, units="kg m-2 s-1"),
        with_rain(RAIN.rain / 1000, units="m"),
    ],
)
def test_netcdf_in_any_layout_and_unit(tmp_path, usual, changed):
    assert_same(everything(tmp_path, changed), usual)


def test_packed_netcdf(tmp_path, usual):
    packing = {"dtype": "int16", "scale_factor": 0.1, "_FillValue": -1}
    RAIN.to_netcdf(tmp_path / "rain.nc", encoding={"rain": packing})
    assert_same(everything(tmp_path), usual)


@pytest.mark.parametrize("version", [2, 3])
def test_zarr(tmp_path, usual, version):
    RAIN.to_zarr(tmp_path / "rain.zarr", zarr_format=version, consolidated=False)
    assert_same(everything(tmp_path, file="rain.zarr"), usual)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("rain_%Y%m%d%H%M.tif", {"file": "frames"}),
        ("rain_%Y-%m-%dT%H-%M.tiff", {"file": "frames/*"}),
        ("%d%m%y_%H.tif", {"file": "frames/*.tif", "time_format": "%d%m%y_%H"}),
    ],
)
def test_geotiffs(tmp_path, usual, name, settings):
    write_tiffs(tmp_path / "frames", with_rain((RAIN.rain * 10).round().astype("int32")), name)
    (tmp_path / "frames" / "notes.txt").write_text("not a grid")
    assert_same(everything(tmp_path, unit="0.1 mm", **settings), usual)


def test_a_netcdf_file_for_each_frame(tmp_path, usual):
    for number in range(len(TIMES)):
        RAIN.isel(time=number).to_netcdf(tmp_path / f"part{number}.nc")
    assert_same(everything(tmp_path, file="part*.nc"), usual)


def test_reflectivity(tmp_path, usual):
    with np.errstate(divide="ignore"):
        dbz = np.maximum(10 * np.log10(204 * RAIN.rain.to_numpy() ** 1.57), -32)
    records = read_grids(
        tmp_path, with_rain(dbz, units="dBZ"), zr=[204, 1.57], bands={"count": 1, "quantity": "dbz"}
    )
    assert records.values.r.to_numpy() == pytest.approx(usual.r.to_numpy())
    native = basin_mean(with_rain(dbz.clip(min=0)))
    assert records.details["r"].values.band1_dbz.to_numpy() == pytest.approx(native)


@pytest.mark.parametrize(
    ("name", "crs"), [("o.shp", "EPSG:2056"), ("o.gpkg", "EPSG:3857"), ("o.geojson", "EPSG:4326")]
)
def test_outlines_and_outlets_in_other_projections(tmp_path, usual, name, crs):
    write_outline(tmp_path / "outline.geojson")
    geopandas.read_file(tmp_path / "outline.geojson").to_crs(crs).to_file(tmp_path / name)
    outlet = pyproj.Transformer.from_crs(CRS, crs, always_xy=True).transform(*OUTLET)
    table = everything(tmp_path, RAIN, outline=name, outlet=outlet)
    pd.testing.assert_frame_equal(table, usual, atol=1e-4)


def test_geojson_in_metres_that_does_not_say_so(tmp_path, usual):
    write_outline(tmp_path / "outline.geojson", crs=None)
    assert_same(everything(tmp_path, RAIN), usual)


def test_a_grid_known_only_by_each_cells_degrees(tmp_path, usual):
    lon, lat = pyproj.Transformer.from_crs(CRS, 4326, always_xy=True).transform(
        *np.meshgrid(RAIN.x, RAIN.y)
    )
    curved = RAIN.drop_vars(["x", "y"]).drop_attrs(deep=False)
    curved = curved.assign_coords(lon=(("y", "x"), lon), lat=(("y", "x"), lat))
    table = everything(tmp_path, curved)
    for name in ("r", "area", "volume", "distance"):
        assert table[name].to_numpy() == pytest.approx(usual[name].to_numpy(), rel=2e-3)


def test_degrees_from_0_to_360_across_greenwich(tmp_path):
    lon, lat = np.arange(0.25, 360, 0.5), np.arange(57.75, 62.5, 0.5)
    values = np.broadcast_to(np.where(lon > 180, 1.0, 3.0), (12, len(lat), len(lon)))
    rain = (("time", "lat", "lon"), values, {"units": "mm"})
    write_outline(tmp_path / "outline.geojson", (-1, 58.5, 3, 61.5), None)
    dataset = xr.Dataset({"rain": rain}, {"time": TIMES, "lat": lat, "lon": lon})
    records = read_grids(tmp_path, dataset, outlet=[0, 60], features="objects")
    assert records.values.r.to_numpy() == pytest.approx(2.5)
    edge = np.linspace(-1, 3, 50)
    area = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(
        [*edge, *edge[::-1]], [58.5] * 50 + [61.5] * 50
    )[0]
    assert records.details["r"].values.area.to_numpy() == pytest.approx(area / 1e6, rel=2e-3)


def test_a_basin_of_few_cells_weighs_each_by_its_share(tmp_path):
    values = np.zeros((12, 10, 12))
    values[:, 9, :2] = 1, 5
    write_outline(tmp_path / "outline.geojson", (500_700, 5_200_100, 501_100, 5_200_400))
    records = read_grids(tmp_path, as_dataset(values, TIMES), outlet=None)
    assert records.values.r.to_numpy() == pytest.approx(0.75 * 1 + 0.25 * 5)


def test_the_cances_geotiffs_and_netcdf_give_the_same_features(real_records):
    def read(**radar):
        radar |= {"outline": "outline.geojson", "outlet": [840261, 6457807]}
        flow = {"file": "discharge.csv", "column": "V3524010", "kind": "flow"}
        tables = {"target": {"series": "flow"}, "series": {"flow": flow}}
        tables["radar"] = {"r": radar | {"features": ["bands", "objects", "pixels"]}}
        records = read_study(Study.from_dict(tables, real_records / "radar" / "cance"))
        return records.values.join(records.details["r"].values).loc["2014-11-03":"2014-11-04"]

    from_netcdf = read(file="rain.nc")
    assert from_netcdf.shape == (48, 1 + 1 + 5 + 3 + 383)
    assert from_netcdf.r.sum() > 100
    pd.testing.assert_frame_equal(read(file="geotiff", unit="0.1 mm"), from_netcdf, rtol=1e-12)


def test_radolan_agrees_with_wradlib(tmp_path, real_records):
    import wradlib

    folder = real_records / "radar" / "scans" / "radolan"
    cells, header = wradlib.io.read_radolan_composite(str(next(folder.iterdir())))
    cells.flat[header["nodatamask"]] = np.nan
    places = wradlib.georef.get_radolan_grid(900, 900, wgs84=True, mode="center")
    lon, lat = places[..., 0], places[..., 1]
    inside = (lon > 8) & (lon < 9) & (lat > 49) & (lat < 50)
    write_outline(tmp_path / "outline.geojson", (8, 49, 9, 50), None)
    times = pd.date_range("2014-08-10 18:00", periods=6, freq="h")
    rain = read_grids(tmp_path, None, times, file=str(folder), outlet=None).values.r.dropna()
    assert list(rain.index.hour) == [21]  # the hour that ended at 20:50
    assert cells[inside].mean() > 0.1
    assert rain.iloc[0] == pytest.approx(cells[inside].mean(), rel=0.01)
