"""Whole runs on grids, and forecasts from them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from grid_support import OUTLET, as_dataset, grid_study, write_outline, write_tiffs

import riverlens as rl
from riverlens.errors import InputError
from riverlens.models.kinds import build_dataset
from riverlens.radar.grids.clipping import Clip
from riverlens.radar.reading import read_study

TIMES = pd.date_range("2020-01-01 01:00", periods=1100, freq="h")
QUICK = {
    "target": {"series": "flow", "leads": ["2h"]},
    "split": {"folds": 2, "refit": False},
    "model": {"n_estimators": 10},
    "explain": {"rows": 100, "floods": 1, "moments": 3, "effects": 2, "lime_samples": 200},
}
ALL_KINDS = {"features": ["tracks", "pixels"], "bands": {"count": 2}, "lags": ["0h", "1h"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The river answers, 3 hours later, only the rain on the east of the basin."""
    folder, random = tmp_path_factory.mktemp("grids"), np.random.default_rng(1)
    halves = random.gamma(2, 2, (len(TIMES), 2)) * (random.random((len(TIMES), 2)) < 0.06)
    values = (
        halves[:, None, np.repeat([0, 1], [7, 5])] * random.uniform(0.8, 1.2, (1, 10, 12))
    ).round(1)
    values[1040], values[1050, 2] = np.nan, np.nan
    as_dataset(values, TIMES).to_netcdf(folder / "rain.nc")
    flow = 1 + 20 * pd.Series(halves[:, 1], TIMES).shift(3, fill_value=0).ewm(span=8).mean()
    flow.rename("flow").to_csv(folder / "flow.csv", index_label="time")
    return folder


@pytest.fixture(scope="module")
def run(folder):
    rl.run(grid_study(folder, tables=QUICK, latency="1h", **ALL_KINDS)).save(folder / "run")
    return rl.load(folder / "run")


@pytest.fixture(scope="module")
def steepest(run):
    test = run.hindcast.query("part == 'test'")
    return test.issue_time[(test.forecast - test.persistence).idxmax()]


def value_of(forecast):
    return forecast.to_dict()["forecasts"][0]["value"]


def test_a_forecast_equals_the_hindcast(run, steepest):
    hindcast = run.hindcast.set_index("issue_time").forecast
    for time in (steepest, *TIMES[[1041, 1042, 1051, 1097]].tz_localize("UTC")):
        assert value_of(run.forecast(time)) == pytest.approx(hindcast[time], rel=1e-9)


def test_a_forecast_reads_only_its_own_stretch(run, steepest, monkeypatch):
    read, seen = Clip.read, []

    def noting(clip, file, frames):
        seen.extend(file.times[frames].tz_localize("UTC"))
        return read(clip, file, frames)

    monkeypatch.setattr(Clip, "read", noting)
    for at, last in ((steepest, steepest), (None, TIMES[-1].tz_localize("UTC"))):
        seen.clear()
        run.forecast(at)
        assert max(seen) == last
        assert len(seen) == len(set(seen)) < 17 * 24


def test_later_frames_change_nothing(run, folder, steepest, tmp_path):
    dataset = xr.load_dataset(folder / "rain.nc")
    # With an hour of latency, the issue time's own frame is not known yet either.
    dataset.rain.loc[steepest.tz_localize(None) :] = 99
    dataset.to_netcdf(tmp_path / "rain.nc")
    assert value_of(run.forecast(steepest, data=tmp_path)) == value_of(run.forecast(steepest))


def test_newer_files_set_the_issue_time_and_follow_the_archive(run, folder, steepest, tmp_path):
    last = steepest.tz_localize(None)
    xr.load_dataset(folder / "rain.nc").sel(time=slice(last - pd.Timedelta("3h"), last)).to_netcdf(
        tmp_path / "rain.nc"
    )
    pd.read_csv(folder / "flow.csv", index_col=0, parse_dates=True)[:last].to_csv(
        tmp_path / "flow.csv"
    )
    forecast = run.forecast(data=tmp_path)
    assert forecast.issue_time == steepest
    assert value_of(forecast) == pytest.approx(value_of(run.forecast(steepest)), rel=1e-9)


def test_the_radar_is_one_input_with_one_reason(run, steepest):
    lead = run.forecast(steepest).to_dict()["forecasts"][0]
    assert set(lead["contributions"]) == {"flow", "r", "r_band1", "r_band2"}
    assert lead["base"] + sum(lead["contributions"].values()) == pytest.approx(lead["value"])
    assert "mm of radar rain in the last" in lead["reason"]
    assert list(run.tables["outages"].series) == ["flow", "r"]
    assert len(run.tables["coverage"]) == 4
    drivers = set(run.explain(steepest).drivers.label)
    assert {"pattern of radar rain", "volume of rain objects"} <= drivers
    assert len(drivers) < 25


def test_a_dead_radar_is_flagged_once_and_a_dry_hour_not_at_all(run):
    def flags(row):
        return run.forecast(TIMES[row]).to_dict()["forecasts"][0]["flags"]

    assert [flag for flag in flags(1041) if "reading" in flag] == [
        "no reading of radar rain since 2020-02-13 08:00"
    ]
    assert not [flag for row in (1060, 1061) for flag in flags(row) if "reading" in flag]


def test_importance_finds_where_the_rain_matters(run):
    shap = run.importance.query("method == 'shap'")
    by_series = shap.groupby("series").share.sum()
    assert by_series["r_band2"] > by_series["r_band1"]
    pixels = shap[shap.feature.str.contains("pixel")]
    is_east = pixels.feature.str.split().str[2].astype(float) > 507_000
    assert pixels.share[is_east].sum() > 3 * pixels.share[~is_east].sum()
    assert "rain 7.5 km east and 0.5 km north of the outlet, 1 h before" in set(
        run.tables["features"].label
    )
    assert "radar rain, all pixels, 1 h before" in run.report()


def test_a_moved_run_and_its_study_still_find_the_grids(run, folder, tmp_path, riverlens):
    moved = shutil.copytree(folder, tmp_path / "moved")
    status, out, _ = riverlens("forecast", moved / "run", "--format", "json")
    assert (status, json.loads(out)["forecasts"][0]["value"]) == (0, value_of(run.forecast()))
    status, out, _ = riverlens("check", moved / "run" / "study.toml", "--export", moved / "e.csv")
    assert (status, "48 pixels" in out) == (0, True)
    assert list(pd.read_csv(moved / "e.csv"))[2:6] == ["r", "r_band1", "r_band2", "r_area"]
    assert riverlens("check", moved / "run" / "study.toml", "--export", moved / "rain.nc")[0] == 2

    write_outline(moved / "outline.geojson", (*OUTLET, 510_000, 5_208_000))
    with pytest.raises(InputError, match="no longer has the pixel"):
        rl.load(moved / "run").forecast()


def test_a_simulation_goes_on_from_new_geotiffs_alone(folder, tmp_path):
    dataset = xr.load_dataset(folder / "rain.nc")
    pd.read_csv(folder / "flow.csv")[:200].to_csv(tmp_path / "flow.csv", index=False)
    write_tiffs(tmp_path / "frames", dataset.isel(time=slice(200)))
    tables = QUICK | {"target": {"series": "flow"}, "features": {"defaults": False}}
    tables["model"] = {"type": "forest", "n_estimators": 10}
    run = rl.run(grid_study(tmp_path, tables=tables, file="frames", unit="mm", features="objects"))

    later = dataset.isel(time=slice(200, 212)).copy(deep=True)
    later.rain[:] = 0
    later.rain[7], later.rain[11] = 8, np.nan
    write_tiffs(tmp_path / "new", later)
    forecast = run.forecast(data=tmp_path / "new")
    assert forecast.issue_time == TIMES[210].tz_localize("UTC")  # the newest frame is empty
    assert value_of(forecast) > 3 * value_of(run.forecast(TIMES[206], data=tmp_path / "new"))


def test_a_gauge_stands_in_for_missing_pixels_and_rules_reach_objects(folder):
    study = grid_study(folder, features=["objects", "pixels"], lags=["0h"])
    tables = study.to_dict(folder)
    tables["series"]["gauge"] = {"kind": "rain", "unit": "mm"}
    tables["features"]["add"] = [{"series": "r_volume", "take": "sum", "windows": "3h"}]
    study = rl.Study.from_dict(tables, folder)
    records = read_study(study, data={"gauge": pd.Series(2.0, TIMES)})
    dataset = build_dataset(study, records)
    table = pd.DataFrame(dataset.inputs.X, columns=dataset.feature_set.describe().feature)
    assert set(table.filter(like="pixel").iloc[1040]) == {2}
    assert table["r volume lag 0h"][1040] == pytest.approx(2 * 48_000)
    sums = table["r volume lag 0h"].rolling(3).sum()
    assert table["r volume sum 3h lag 0h"][2:].to_numpy() == pytest.approx(sums[2:], abs=1e-3)


def lags_of(folder, records=None, tables=None, **radar):
    study = grid_study(folder, tables=QUICK | (tables or {}), lags="Correlated", **radar)
    features = build_dataset(study, records or read_study(study)).feature_set.features
    return {(one.detail.kind, one.lag / pd.Timedelta("1h")) for one in features if one.detail}


def test_correlated_lags_come_from_the_pixels_of_the_training_period(folder):
    records = read_study(grid_study(folder, features="pixels"))
    flow, pixels = records.values.flow.iloc[:700], records.details["r"].values.astype(float)
    medians = pd.Series({lag: pixels.shift(lag).corrwith(flow).median() for lag in range(12)})
    tables = {"split": QUICK["split"] | {"test": str(flow.index[-1].date())}}
    tables["features"] = {"correlation_threshold": (threshold := medians[5:7].mean())}
    assert medians.max() > threshold
    assert lags_of(folder, None, tables, features="objects") == {("object", n) for n in range(6)}
    # In the test period, the river now answers all the rain for days.
    records.values.iloc[700:, 0] = 1 + 900 * records.values.r.ewm(span=100).mean().iloc[700:]
    assert lags_of(folder, records, tables, features="pixels") == {("pixel", n) for n in range(6)}


@pytest.mark.parametrize(("threshold", "words"), [(0.1, "at 0.1 or more"), (0.99, "up to 7 h")])
def test_the_report_shows_the_pixels_curves(folder, tmp_path, threshold, words):
    tables = QUICK | {"features": {"correlation_threshold": threshold}}
    study = grid_study(folder, tables=tables, lags="correlated", features="objects")
    rl.run(study, out=tmp_path / "run")
    run = rl.load(tmp_path / "run")
    curves, taken = run.tables["pixel_lags"], run.feature_set.features
    assert curves.lag_hours[curves.chosen].max() * 3600 == max(
        f.lag.seconds for f in taken if f.detail
    )
    assert words in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert run.forecast().status == "ok"


@pytest.mark.parametrize(
    ("radar", "words"), [({"lags": "corelated"}, "no choice"), ({"lags": "correlated"}, "nothing")]
)
def test_correlated_lags_are_refused_with_the_fix(folder, radar, words):
    with pytest.raises(InputError, match=words):
        grid_study(folder, **radar)
