"""`fit`, `predict`, and the forms that other libraries take."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import hourly, simulated_records

import riverlens as rl
from riverlens.common.tables import DeferredTables
from riverlens.records.frames import as_frame, series_tables, zone_of

QUICK = {"split": {"folds": 2}, "model": {"n_estimators": 8}, "explain": {"rows": 100}}
TEST, END = "2024-10-01", "2024-11-12 23:00"
KEYS = ["issue_time", "lead_hours"]


@pytest.fixture(scope="module")
def frame():
    """In the test period the target has a long gap on the way up to a flood."""
    frame = simulated_records()[["flow", "flow_upstream", "rain_forest"]]
    frame.loc["2024-11-10 12:00":"2024-11-11 06:00", "flow"] = np.nan
    return frame


def fitted(data):
    more = {"units": {"flow": "m3/s"}, "warnings": {"minor": 25}, "settings": QUICK}
    return rl.fit(data, target="flow", leads=["3h", "6h"], test=TEST, **more)


@pytest.fixture(scope="module")
def run(frame):
    return fitted(frame[:END])


@pytest.fixture(scope="module")
def predicted(run, frame):
    return run.predict(frame)


def test_nothing_is_explained_until_it_is_asked_for(frame, monkeypatch):
    monkeypatch.setattr("riverlens.models.trees.fitting.TreeFit.explain", lambda *_: 1 / 0)
    run = fitted(frame)
    assert len(run.scores)
    assert run.forecast().cautions
    assert len(rl.compare([run, run.predict(start=TEST)]).scores)
    assert pickle.loads(pickle.dumps(run)).scores.equals(run.scores)
    with pytest.raises(ZeroDivisionError):
        _ = run.importance


def test_a_step_that_was_interrupted_runs_again():
    answers = iter([{}.popitem, lambda: {"late": 1}])
    tables = DeferredTables({}, [lambda _: next(answers)()])
    with pytest.raises(KeyError):
        len(tables)
    assert dict(tables) == {"late": 1}


def test_predict_is_the_hindcast_also_on_the_backup(run, predicted):
    test = run.hindcast.query("part == 'test'").set_index(KEYS)
    ours = predicted.set_index(KEYS).loc[test.index]
    assert test.on_backup.any()
    assert ours.on_backup.equals(test.on_backup)
    bands = ["q05", "q50", "q95"]
    np.testing.assert_allclose(ours[["value", *bands]], test[["forecast", *bands]], 0, 1e-9)
    assert ours.is_unseen.all()
    assert not predicted.query("issue_time < '2024-09-29 00:00Z'").is_unseen.any()


@pytest.mark.parametrize(("time", "model"), [("11-11 09", "verified"), ("11-14 17", "refitted")])
def test_predict_is_the_forecast_of_each_time(run, frame, predicted, time, model):
    time = pd.Timestamp(f"2024-{time}:00Z")
    ours = predicted[predicted.issue_time == time]
    theirs = run.forecast(time, data=frame[:time]).to_frame()
    columns = ["value", "q05", "q25", "q75", "q95", "exceedance_minor", "within_horizon_minor"]
    np.testing.assert_allclose(ours[columns], theirs[columns], 0, 1e-9)
    assert set(ours.model) == {model}


def test_the_saved_study_gives_the_same_run_and_predictions(run, frame, predicted, tmp_path):
    folder = run.save(tmp_path / "run").parent
    again = rl.run(folder / "study.toml")
    assert set(again.tables) == set(run.tables)
    for name in ("hindcast", "importance", "cautions"):
        pd.testing.assert_frame_equal(again.tables[name], run.tables[name], check_exact=True)
    pd.testing.assert_frame_equal(rl.load(folder).predict(frame), predicted)
    assert "Beeswarm of SHAP values" in (folder / "report.html").read_text("utf-8")


def test_a_dataset_brings_its_units(run, frame, predicted):
    dataset = frame.tz_convert(None).to_xarray().expand_dims(station=["weir"])
    dataset.flow.attrs["units"] = "m3 s-1"
    pd.testing.assert_frame_equal(run.predict(dataset), predicted)
    assert series_tables(as_frame(dataset), "flow", {}, {})["flow"]["unit"] == "m3 s-1"
    dataset.flow.attrs["units"] = "l/s"
    with pytest.raises(rl.InputError, match=r'"flow" in l/s\. Convert it to m3/s'):
        run.predict(dataset)
    with pytest.raises(rl.InputError, match="dimensions station, time"):
        fitted(xr.concat([dataset, dataset], "station"))


def test_scores_takes_the_hindcast_and_the_traces(run):
    import scores

    hindcast, traces = run.to_xarray(), run.traces()
    assert hindcast.forecast.attrs == traces.attrs == {"units": "m3/s"}
    test = hindcast.sel(issue_time=hindcast.part == "test")
    ours = run.scores.query("part == 'test'").set_index("metric").value
    rmse = scores.continuous.rmse(test.forecast, test.observed, preserve_dims="lead_hours")
    np.testing.assert_allclose(rmse, ours["rmse"])
    crps = scores.probability.crps_for_ensemble(
        traces.sel(issue_time=test.issue_time), test.observed, "trace", preserve_dims="lead_hours"
    )
    np.testing.assert_allclose(crps, ours["crps"])


def test_shap_draws_contributions_that_add_up_to_the_forecast(run, frame, predicted):
    import matplotlib.pyplot as plt
    import shap

    span = {"start": "2024-11-10", "end": "2024-11-13"}
    values, features = run.shap_values("6h", frame, **span), run.features(frame, **span)
    wanted = predicted.query("lead_hours == 6").set_index("issue_time").loc[features.index]
    assert not wanted.on_backup.any()
    np.testing.assert_allclose(values.base_values + values.values.sum(axis=1), wanted.value)
    np.testing.assert_array_equal(values.data, features)
    row = features.index.get_loc("2024-11-11 09:00Z")
    theirs = run.explain("2024-11-11 09:00").features.query("lead_hours == 6").set_index("feature")
    ours = pd.DataFrame({"contribution": values.values[row], "value": values.data[row]})
    np.testing.assert_allclose(
        ours.set_axis(values.feature_names).loc[theirs.index], theirs[list(ours)], 1e-5, 1e-6
    )
    plt.switch_backend("agg")
    shap.plots.beeswarm(values, show=False)
    shap.plots.waterfall(values[row], show=False)
    plt.close("all")


def test_the_beeswarm_has_the_leading_features(run):
    swarm = run.tables["beeswarm"].query("lead_hours == 6")
    shares = run.importance.query("lead_hours == 6 and method == 'shap'").groupby("feature").share
    assert list(swarm.feature.unique()) == list(shares.sum().nlargest(10).index)


def test_kinds_come_from_names_and_units_and_remarks_are_left_out(frame):
    names = {"flow": "Q (m3/s)", "flow_upstream": "weir [cfs]", "rain_forest": "precipitation"}
    named = frame.rename(columns=names).assign(remark="fine", quality=1).reset_index()
    assert series_tables(as_frame(named), "Q (m3/s)", {}, {}) == {
        "Q (m3/s)": {"kind": "flow", "unit": "m3/s"},
        "weir [cfs]": {"kind": "flow", "unit": "cfs"},
        "precipitation": {"kind": "rain"},
    }


@pytest.mark.parametrize("zone", ["UTC", "Europe/Oslo", "+10:00", "-03:30"])
def test_the_zone_is_that_of_the_index(frame, zone):
    assert zone_of(as_frame(frame.tz_convert(zone))) == zone


@pytest.mark.parametrize(
    ("change", "arguments", "words"),
    [
        (lambda f: f.assign(x7=f.flow), {}, 'add kinds={"x7": KIND}'),
        (lambda f: f, {"target": "flwo"}, 'target names "flwo", which is no column of data. Did'),
        (lambda f: f, {"kinds": {"flow": "flwo"}}, 'kinds gives "flow" the kind "flwo". Did'),
        (lambda f: f, {"units": "m3/s"}, "units must be a dictionary"),
        (lambda f: f, {"leads": [3, 6]}, "leads must be durations"),
        (lambda f: f, {"test": "soon"}, "test: 'soon' is no date"),
        (lambda f: f, {"model": "hybird"}, 'model "hybird" is unknown. Did you mean "hybrid"'),
        (lambda f: f.reset_index(drop=True), {}, "data has no times"),
        (lambda f: f[["flow", "flow"]], {}, 'two columns named "flow"'),
        (lambda f: pd.concat([f, f[-1:] + 1]), {}, "keys go in settings="),
        (lambda f: pd.concat({"weir": f}, axis=1), {}, "several levels of column names"),
        (lambda f: f[:0], {}, "data is empty"),
        (lambda f: f.to_numpy(), {}, "data is a ndarray"),
    ],
)
def test_a_doubt_names_its_argument(frame, change, arguments, words):
    with pytest.raises(rl.InputError, match=re.escape(words)):
        rl.fit(change(frame), **{"target": "flow", "leads": "3h"} | arguments)


def test_other_calls_say_what_is_wrong(run, frame):
    with pytest.raises(rl.InputError, match=r"use fit\(data, target, leads\)"):
        rl.run(frame)
    with pytest.raises(rl.InputError, match='no column "rain_forest"'):
        run.predict(frame.drop(columns="rain_forest"))
    with pytest.raises(rl.InputError, match="No time lies from start to end"):
        run.predict(start="2030-01-01")
    with pytest.raises(rl.InputError, match="lead must be one of the run's, which are 3 h and 6 h"):
        run.shap_values()


def test_a_run_shows_only_what_the_manual_documents(run):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
    assert set(dir(run)) <= set(re.findall(r"(?:run|`)\.(\w+)", page))
    assert all(hasattr(run, name) for name in dir(run))


@pytest.mark.parametrize("columns", [["flow", "flow_above", "rain"], ["flow", "flow_above"]])
def test_a_flood_that_lifts_two_gauges_within_a_day_is_no_change_of_unit(columns):
    random = np.random.default_rng(0)
    rain = random.exponential(8, 900) * (random.random(900) < 0.25)
    flow = 2 + pd.Series(rain).ewm(alpha=0.5).mean().to_numpy()
    # The Loddon's daily means in October 2022.
    flow[799:806] = 8.1, 7.5, 305.1, 369.9, 54.2, 23.7, 15.2
    rain[799:806] = 0, 19, 90, 9, 0, 0, 0
    days = hourly("2001-01-01", "1D", flow=flow, flow_above=0.4 * flow, rain=rain)
    run = rl.fit(days[columns], "flow", "1d", model="persistence")
    assert run.predict().value.max() == pytest.approx(369.9)
