"""Small rain grids with known answers, in every format that a user may bring."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from riverlens.radar.reading import read_study
from riverlens.study import Study

CRS = "EPSG:32632"
WEST, SOUTH = 500_000, 5_200_000
TIMES = pd.date_range("2020-06-01 01:00", periods=12, freq="h")
# On a grid of 10 rows by 12 columns of 1 km, the basin is rows 2 to 7 and columns 3 to 10.
INSIDE = np.s_[..., 2:8, 3:11]
BOX = WEST + 3000, SOUTH + 2000, WEST + 11_000, SOUTH + 8000
OUTLET = [WEST + 3000, SOUTH + 2000]


def storm(times=TIMES, seed=0):
    """Patchy rain in tenths of a millimetre, north first."""
    random = np.random.default_rng(seed)
    shape = len(times), 10, 12
    return as_dataset((random.gamma(1, 2, shape) * (random.random(shape) < 0.4)).round(1), times)


def as_dataset(values, times):
    places = {"y": SOUTH + 500 + 1000 * np.arange(10)[::-1], "x": WEST + 500 + 1000 * np.arange(12)}
    rain = (("time", "y", "x"), values, {"units": "mm"})
    return xr.Dataset({"rain": rain}, {"time": times, **places}, {"crs": CRS})


def basin_mean(dataset):
    return dataset.rain.to_numpy()[INSIDE].mean(axis=(1, 2))


def write_outline(path, box=BOX, crs=CRS):
    west, south, east, north = box
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    named = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    path.write_text(json.dumps({"type": "FeatureCollection", **named, "features": [feature]}))


def write_tiff(path, values, west=WEST, north=SOUTH + 10_000, size=1000, crs=CRS, **options):
    import rasterio

    path.parent.mkdir(exist_ok=True)
    transform = rasterio.Affine(size, 0, west, 0, -size, north)
    rows, columns = values.shape
    with rasterio.open(
        path, "w", "GTiff", columns, rows, 1, crs, transform, values.dtype, **options
    ) as file:
        file.write(values, 1)


def write_tiffs(folder, dataset, name="rain_%Y%m%d%H%M.tif", **options):
    for time, frame in zip(dataset.indexes["time"], dataset.rain.to_numpy(), strict=True):
        write_tiff(folder / time.strftime(name), frame, **options)


def grid_study(folder, dataset=None, times=TIMES, tables=None, **radar):
    """A study of `rain.nc` in a folder, with a flow and, unless they are there, the outline."""
    if dataset is not None:
        dataset.to_netcdf(folder / "rain.nc")
    if not (folder / "flow.csv").exists():
        flow = pd.Series(np.arange(len(times)) + 1.0, times, name="flow")
        flow.to_csv(folder / "flow.csv", index_label="time")
    if not (folder / "outline.geojson").exists():
        write_outline(folder / "outline.geojson")
    radar = {"file": "rain.nc", "outline": "outline.geojson", "outlet": OUTLET} | radar
    usual = {
        "target": {"series": "flow", "leads": ["1h"]},
        "series": {"flow": {"file": "flow.csv", "kind": "flow", "unit": "m3/s"}},
        "radar": {"r": {key: value for key, value in radar.items() if value is not None}},
    }
    return Study.from_dict(usual | (tables or {}), folder)


def read_grids(folder, dataset=None, times=TIMES, **radar):
    return read_study(grid_study(folder, dataset, times, **radar))


def everything(folder, dataset=None, **radar):
    """All series that the grids give, as one table."""
    records = read_grids(folder, dataset, features=["bands", "tracks", "pixels"], **radar)
    return records.values.join(records.details["r"].values)
