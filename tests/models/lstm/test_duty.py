"""A saved LSTM on duty: forecasts, outages, reasons, its ceiling and its files."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load, save
from support import forecast_on_outlook, hourly, showers, simulated_records, study_tables

import riverlens as rl
from riverlens.storage.manifest import checksum

MODEL = {"type": "lstm", "window": "36h", "cells": 16, "members": 2, "updates": 250}
IN_FLOOD = "2024-11-11 09:00"


def saved_run(folder, records, leads, **tables):
    records.to_csv(folder / "gauges.csv")
    quick = {"model": MODEL, "split": {}, "explain": {"days": 2}}
    rl.run(rl.Study.from_dict(study_tables(records, leads, **tables) | quick, folder)).save(
        folder / "run"
    )
    return folder / "run"


@pytest.fixture(scope="module")
def river():
    """The target has a long gap in the test period, on the way up to the last flood."""
    frame = simulated_records()[["flow", "flow_upstream", "rain_forest", "rain_valley"]]
    frame.loc["2024-11-10 12:00":"2024-11-11 06:00", "flow"] = np.nan
    return frame.tz_localize(None)


@pytest.fixture(scope="module")
def saved(river, tmp_path_factory):
    tables = {
        "target": {"warnings": {"minor": 25}},
        "series": {"rain_valley": {"latency": "2h"}},
        "duty": {"cap": {"sender": "floods@agency.example"}},
    }
    return saved_run(tmp_path_factory.mktemp("duty"), river, ("1h", "3h"), **tables)


@pytest.fixture(scope="module")
def run(saved):
    return rl.load(saved)


@pytest.fixture(scope="module")
def simulation(river, tmp_path_factory):
    return rl.load(saved_run(tmp_path_factory.mktemp("simulation"), river, ()))


def assert_is_the_hindcast(run, records, time):
    spoilt = records.copy()
    spoilt[spoilt.index > time.tz_localize(None)] = 1e9
    ours = run.forecast(at=time, data=spoilt).to_frame().set_index("lead_hours")
    theirs = run.hindcast.query("part == 'test' and issue_time == @time").set_index("lead_hours")
    columns = ["q05", "q50", "q95"]
    np.testing.assert_allclose(
        ours.loc[theirs.index, ["value", *columns]], theirs[["forecast", *columns]], 0, 1e-5
    )
    parts = ours.filter(like="contribution").sum(axis="columns")
    np.testing.assert_allclose(ours.base + parts, ours.value, 1e-9)


def test_with_its_gauge_it_beats_persistence_and_its_bands_hold(run):
    test = run.hindcast.query("part == 'test' and not on_backup")
    errors = test[["forecast", "persistence"]].sub(test.observed, axis=0) ** 2
    by_lead = np.sqrt(errors.groupby(test.lead_hours).mean())
    assert (by_lead.forecast < 0.8 * by_lead.persistence).tolist() == [True, True]
    assert 0.8 < test.observed.between(test.q05, test.q95).mean() < 0.995


def test_a_simulation_is_the_hindcast_and_never_reads_the_flow(simulation, river):
    test = simulation.hindcast.query("part == 'test'")
    time = test.issue_time[test.forecast.idxmax()]
    assert_is_the_hindcast(simulation, river.assign(flow=7.0, flow_upstream=7.0), time)
    (one,) = simulation.forecast(at=time).forecasts
    assert set(one.contributions) == {"rain_forest", "rain_valley"}
    assert "mm of rain at" in one.reason


@pytest.mark.parametrize(
    ("name", "hours_before", "matters"),
    [
        ("rain_forest", 0, True),
        ("rain_forest", 35, True),
        ("rain_forest", 36, False),
        ("rain_valley", 1, False),
        ("rain_valley", 2, True),
    ],
)
def test_it_reads_its_window_after_the_latency_and_no_more(run, river, name, hours_before, matters):
    changed = river.copy()
    changed.loc[pd.Timestamp(IN_FLOOD) - pd.Timedelta(hours=hours_before), name] += 20
    before, after = (run.forecast(IN_FLOOD, data=d).forecasts[-1].value for d in (river, changed))
    assert (before != after) == matters


def test_a_dead_gauge_is_not_a_dry_river(run, river):
    dead, dry = river.copy(), river.copy()
    dead.loc["2024-11-08":, "flow"], dry.loc["2024-11-08":, "flow"] = np.nan, 0
    usual, blind, empty = (run.forecast(IN_FLOOD, data=d).forecasts[0] for d in (river, dead, dry))
    assert empty.value == blind.value
    assert usual.value / 2 < blind.value < 2 * usual.value
    assert "estimated from the other gauges alone, which is far less accurate" in blind.flags
    assert blind.contributions["flow"] == 0
    widths = [(one.quantiles[0.95] - one.quantiles[0.05]) / one.value for one in (usual, blind)]
    assert widths[1] > widths[0]


def test_every_gauge_is_drilled(run):
    outages = run.tables["outages"].query("lead_hours == 3").set_index("series")
    assert set(outages.index) == set(run.feature_set.gauges)
    assert outages.rmse["flow"] > outages.usual_rmse["flow"]
    assert outages.rmse["flow"] < run.hindcast.query("part == 'test'").observed.std()


def test_it_is_explained_by_integrated_gradients_over_spans_of_lags(riverlens, run, saved):
    assert "rain_forest sum 12h lag 12h" in set(run.explain(IN_FLOOD).features.feature)
    text = riverlens("explain", saved, "--at", IN_FLOOD)[1]
    assert "Recent rain at forest" in text
    assert "LIME" not in text
    whole = json.loads(riverlens("explain", saved, "--at", IN_FLOOD, "--format", "json")[1])
    assert whole["method"] == "integrated_gradients"


def test_it_gets_the_physical_checks(run):
    checks = run.tables["physical_checks"].query("lead_hours == 3").set_index("check")
    assert len(checks) == 6
    assert checks.passed["More rain does not lower the river"]
    added = run.tables["storm_response"].query("lead_hours == 3").groupby("rain").added.median()
    assert 0 < added.iloc[0] < added.iloc[-1]
    assert "More rain does not lower the river" in run.report()


def test_no_deluge_passes_the_ceiling_and_one_that_nears_it_is_flagged(simulation, river):
    ceiling = simulation.tables["ceiling"].ceiling.item()
    deluge = river.assign(rain_forest=3 * river.rain_forest, rain_valley=3 * river.rain_valley)
    calm, wild = (
        simulation.forecast(at, data=deluge).forecasts[0]
        for at in (river.flow[100:].idxmin(), river.flow.idxmax())
    )
    assert calm.value < wild.value < ceiling
    assert [any("network can give" in flag for flag in f.flags) for f in (calm, wild)] == [0, 1]
    amount = simulation.feature_set.target_gauge.amount(ceiling)
    assert f"never give more than {amount}" in simulation.report()


def test_saturated_cells_reach_the_ceiling(run):
    lstm = run.forecasters["verified"].model
    weights = {name: np.zeros_like(values) for name, values in lstm.members[0].items()}
    weights |= {name: lstm.members[0][name] for name in ("head.weight", "head.bias")}
    opened = np.full((4, 16), 50, np.float32)
    opened[2] *= np.sign(weights["head.weight"][0])
    saturated = replace(lstm, members=(weights | {"lstm.bias_ih_l0": opened.ravel()},))
    steps = np.zeros((36, weights["lstm.weight_ih_l0"].shape[1]))
    outputs = saturated.run(steps, np.array([35]), np.array([36]))
    ceiling = saturated.ceilings(10.0)[pd.Timedelta("1h")]
    assert lstm.scaler.back(outputs, 10.0)[0, 0] == pytest.approx(ceiling, rel=1e-5)


def edited(change):
    return lambda whole: save({name: change(values) for name, values in load(whole).items()})


DAMAGES = {
    "lost": None,
    "cut": lambda whole: whole[:-9],
    "cut and listed": lambda whole: whole[:-9],
    "short of gates and listed": edited(lambda values: values[:8].copy()),
    "no numbers and listed": edited(lambda values: values * np.nan),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_weights_get_one_message(riverlens, saved, damage):
    copy = shutil.copytree(saved, saved.with_name(damage))
    file, manifest = copy / "model" / "verified.safetensors", copy / "model" / "manifest.json"
    whole = file.read_bytes()
    file.unlink() if damage == "lost" else file.write_bytes(spoilt := DAMAGES[damage](whole))
    if damage.endswith("listed"):
        manifest.write_text(manifest.read_text().replace(checksum(whole), checksum(spoilt)))
    status, out, err = riverlens("forecast", copy, "--at", IN_FLOOD)
    assert (status, out) == (2, "")
    assert "verified.safetensors is damaged" in " ".join(err.split())


def test_forecast_and_explain_import_no_pytorch(saved):
    code = "import sys, riverlens as rl; rl.load(sys.argv[1]).explain(); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, saved], capture_output=True, check=True)
    assert b"safetensors" in done.stdout.split()
    assert not {b"torch", b"captum"} & set(done.stdout.split())


def test_a_rain_forecast_adds_skill_and_its_ensemble_widens_the_band(tmp_path):
    rain, random = showers(1500), np.random.default_rng(1)
    flow = 1 + pd.Series(rain).shift(fill_value=0).ewm(alpha=0.3).mean().to_numpy()
    frame = hourly(flow=flow, rain=rain)
    issued, ahead, member = np.array(list(np.ndindex(1490, 4, 2))).T
    valid = issued + ahead + 1
    outlook = pd.DataFrame({"issued": frame.index[issued], "valid": frame.index[valid]})
    outlook = outlook.assign(run=member, mm=rain[valid] * random.uniform(0.7, 1.3, len(valid)))
    outlook.to_csv(tmp_path / "outlook.csv", index=False)
    settings = {"file": "outlook.csv", "kind": "rain", "column": "mm", "issue_column": "issued"}
    series = {"rain_forecast": settings | {"member_column": "run"}}
    run = rl.load(saved_run(tmp_path, frame, ("3h",), series=series))
    without = run.tables["outages"].set_index("series").loc["rain_forecast"]
    assert without.usual_rmse < 0.6 * without.rmse

    test = run.hindcast.query("part == 'test'")
    row = test.loc[(test.forecast - test.persistence).idxmax()]
    forecast_with = partial(forecast_on_outlook, run, row.issue_time, outlook, tmp_path)

    one = forecast_with(outlook.mm)
    assert (one.value, one.quantiles[0.95]) == pytest.approx((row.forecast, row.q95), abs=1e-5)
    assert "forecast rain" in one.reason
    mean = outlook.groupby(["issued", "valid"]).mm.transform("mean")
    agreed, split = forecast_with(mean), forecast_with(2 * mean * outlook.run)
    assert split.quantiles[0.95] > agreed.quantiles[0.95]


def test_a_saved_lstm_without_its_extra_is_not_called_damaged(saved, monkeypatch, riverlens):
    monkeypatch.setattr("riverlens.common.extras.find_spec", lambda name: None)
    status, _, err = riverlens("forecast", saved)
    assert status == 2
    assert err.startswith(f"Error: {saved.resolve()} holds an LSTM, which needs an extra.")
