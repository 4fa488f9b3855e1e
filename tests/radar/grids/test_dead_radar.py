"""In a forecast, a radar that cannot be read is a dead gauge. `run` and `check` stop."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
from grid_support import as_dataset, grid_study, read_grids, storm, write_tiff, write_tiffs

import riverlens as rl
from riverlens.errors import InputError
from riverlens.radar.reading import read_study

TIMES = pd.date_range("2020-01-01 01:00", periods=700, freq="h")
QUICK = {
    "target": {"series": "flow", "leads": ["2h"]},
    "split": {"folds": 2, "refit": False},
    "model": {"n_estimators": 5},
    "explain": {"rows": 50, "floods": 1, "moments": 3, "effects": 2, "lime_samples": 200},
}
FEATURES = {"features": ["tracks", "pixels"], "bands": {"count": 2}, "lags": ["0h"]}


@pytest.fixture(scope="module", params=[{}, FEATURES], ids=["mean", "pixels"])
def sound(request, tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("sound"), np.random.default_rng(1)
    rain = random.gamma(2, 2, len(TIMES)) * (random.random(len(TIMES)) < 0.08)
    values = rain[:, None, None] * random.uniform(0.8, 1.2, (1, 10, 12))
    as_dataset(values, TIMES).to_netcdf(folder / "rain.nc")
    flow = 1 + 20 * pd.Series(rain, TIMES).shift(3, fill_value=0).ewm(span=8).mean()
    flow.rename("flow").to_csv(folder / "flow.csv", index_label="time")
    rl.run(grid_study(folder, tables=QUICK, **request.param)).save(folder / "run")
    return folder


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("rain.nc", os.remove),
        ("rain.nc", cut),
        ("rain.nc", lambda path: path.write_bytes(b"")),
        ("rain.nc", lambda path: path.write_text("<html>503</html>")),
        ("rain.nc", lambda path: storm(TIMES).drop_attrs(deep=False).to_netcdf(path)),
        ("outline.geojson", os.remove),
    ],
    ids=["gone", "cut short", "empty", "an error page", "no projection", "no outline"],
)
def test_the_forecast_goes_on_and_says_why(sound, tmp_path, riverlens, name, damage):
    folder = shutil.copytree(sound, tmp_path / "copy")
    damage(folder / name)
    forecast = rl.load(folder / "run").forecast().to_dict()
    lead = forecast["forecasts"][0]
    assert forecast["status"] == "degraded"
    assert np.isfinite(lead["value"])
    assert any(name in flag for flag in lead["flags"])

    status, out, _ = riverlens("forecast", folder / "run", "--format", "json")
    assert (status, json.loads(out)["forecasts"]) == (0, forecast["forecasts"])
    study = folder / "run" / "study.toml"
    for command in (["check", study], ["run", study, "--out", folder / "again"]):
        status, _, err = riverlens(*command)
        assert (status, name in err) == (2, True)


def test_a_half_written_newer_file_leaves_the_archive(sound, tmp_path):
    cut(shutil.copy(sound / "rain.nc", tmp_path / "rain.nc"))
    run = rl.load(sound / "run")
    usual, lead = (run.forecast(data=d).to_dict()["forecasts"][0] for d in (None, tmp_path))
    assert lead["value"] == usual["value"]
    assert any("rain.nc" in flag for flag in lead["flags"])


def test_each_bad_frame_costs_only_itself_and_a_later_one_is_not_told(tmp_path):
    write_tiffs(tmp_path / "frames", storm())
    study = grid_study(tmp_path, file="frames", unit="mm")
    usual = read_study(study).values.r
    write_tiff(tmp_path / "frames/rain_202006010800.tif", np.ones((20, 24)), size=500)
    write_tiff(tmp_path / "frames/twin_202006011000.tif", np.ones((10, 12)))
    cut(tmp_path / "frames/rain_202006011200.tif")
    records = read_study(study, live=True)
    pd.testing.assert_series_equal(records.values.r, usual.mask(usual.index.hour.isin([8, 10, 12])))
    assert "rain_202006011200.tif" in records.feed_faults["r"]
    assert not read_study(study, live=True, until=usual.index[5]).feed_faults

    write_tiff(tmp_path / "frames/download.tif", np.ones((10, 12)))
    assert read_study(study, live=True).values.r.count() == 9
    with pytest.raises(InputError, match=r"download.tif holds no time"):
        read_study(study)


@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_a_classic_netcdf_that_is_cut_short_is_not_dry(tmp_path, unlimited):
    path = tmp_path / "rain.nc"
    dataset = storm()[["time", "y", "x", "rain"]]
    dataset.to_netcdf(path, format="NETCDF3_CLASSIC", unlimited_dims=unlimited)
    assert read_grids(tmp_path).values.r.count() == 12
    os.truncate(path, path.stat().st_size - 400)
    with pytest.raises(InputError, match="is cut short"):
        read_grids(tmp_path)


def test_a_geotiff_that_is_still_open_for_writing_is_not_dry(tmp_path):
    write_tiffs(tmp_path / "frames", storm())
    study, path = grid_study(tmp_path, file="frames", unit="mm"), max(tmp_path.glob("frames/*"))
    with rasterio.open(path) as file:
        profile = file.profile
    with rasterio.open(path, "w", **profile) as file:
        file.write(np.ones((10, 12)), 1)
        records = read_study(study, live=True)
    assert list(np.flatnonzero(records.values.r.isna())) == [11]
    assert "half written" in records.feed_faults["r"]
    assert read_study(study, live=True).values.r.iloc[-1] == pytest.approx(1)
