"""Explanations of whole LSTM runs, and `compare` on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lstm_regions import QUICK, catchment, region_study, single_study, write_region
from scipy.signal import lfilter

import riverlens as rl
from riverlens.models.lstm.explaining.tables import explained_windows
from riverlens.simulator import simulate_catchment
from riverlens.study.attributions import ATTRIBUTIONS

EVERY_METHOD = {"days": 40, "methods": list(ATTRIBUTIONS)}
SOIL = {"soil": {"kind": "soil_moisture", "role": "probe"}}


def simulated_run(soil_depth):
    simulated = simulate_catchment(16, gaps=False, soil_depth=soil_depth)
    hours = simulated.records.assign(soil=simulated.truth.soil)
    hours["rain"] = 24 * hours[["rain_valley", "rain_forest", "rain_summit"]] @ [0.2, 0.5, 0.3]
    days = hours.resample("D").mean()
    days["season"] = np.cos(2 * np.pi * (days.index.day_of_year - 15) / 365.25)
    series = {
        "flow": {"kind": "flow"},
        "rain": {"kind": "rain"},
        "season": {"kind": "other"},
    } | SOIL
    model = {"type": "lstm", "window": "120d", "cells": 16, "members": 1, "updates": 300}
    tables = {"target": {"series": "flow"}, "series": series, "model": model}
    study = rl.Study.from_dict(tables | {"explain": {"days": 100}, "split": {"refit": False}})
    return rl.run(study, data={name: days[name] for name in series})


@pytest.fixture(scope="module")
def slow():
    return simulated_run(1.5)


def test_a_slower_store_gives_more_steps_of_influence_by_every_method(slow):
    quick_steps, slow_steps = (
        run.tables["influence"].query("series == 'rain'").groupby("method").steps.median()
        for run in (simulated_run(0.25), slow)
    )
    assert set(slow_steps.index) == set(ATTRIBUTIONS)
    assert (slow_steps > 1.3 * quick_steps).all()


def test_the_probe_recovers_the_true_store_and_beats_the_seasons(slow):
    probes = slow.tables["probes"].set_index("probe")
    controls = slow.tables["probe_controls"].set_index("control")
    assert probes.correlation["best_cell"] > 0.85
    assert probes.anomaly_correlation["linear"] > 0.95
    assert probes.correlation["best_cell"] > controls.correlation["seasonal_cycle"]
    assert "soil" not in slow.feature_set.gauges
    assert "soil" not in set(slow.importance.series)


def test_the_report_has_the_papers_figures_from_saved_tables(slow, tmp_path):
    page = slow.save(tmp_path / "run").read_text(encoding="utf-8")
    for words in ("A dry and a wet year", "At the peaks of soil", "completeness gap", "wettest"):
        assert words in page
    assert rl.load(tmp_path / "run").findings() == slow.findings()
    assert list(slow.tables["influence"])[:4] == ["time", "method", "series", "steps"]
    assert list(slow.tables["probes"])[:3] == ["series", "probe", "correlation"]
    shares = slow.importance.groupby("method").share.sum()
    assert shares[["shap", "permutation"]].tolist() == pytest.approx([1, 1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Only the catchment "b" has the probe."""
    b = catchment("b")
    b["soil"] = lfilter([1], [1, -0.9], b.rain)
    return write_region(tmp_path_factory.mktemp("region"), ("007", "b", "c"), b=b)


@pytest.fixture(scope="module")
def single(folder):
    return rl.run(single_study(folder, series=SOIL, explain=EVERY_METHOD))


@pytest.fixture(scope="module")
def regional(folder):
    return rl.run(region_study(folder, series=SOIL, explain={"days": 40}))


def test_explaining_twice_with_dropout_gives_equal_results(folder, single):
    again = rl.run(single_study(folder, series=SOIL, explain=EVERY_METHOD))
    assert single.study.model.dropout > 0
    for name in ("influence", "importance", "completeness", "probes", "probe_controls"):
        pd.testing.assert_frame_equal(single.tables[name], again.tables[name], check_exact=True)


def test_a_probe_may_exist_for_only_some_catchments(regional):
    assert set(regional.tables["probes"].catchment) == {"b"}
    assert set(regional.tables["influence"].catchment) == {"007", "b", "c"}
    assert "Cell states" in regional.report()
    assert "Cell states" not in regional["c"].report()


def test_a_probe_with_too_few_values_is_left_out_with_the_reason(tmp_path, caplog):
    b = catchment("b")
    write_region(tmp_path, (), b=b.assign(soil=b.rain["2002":], snow=0.0))
    run = rl.run(single_study(tmp_path, series=SOIL | {"snow": {"kind": "other", "role": "probe"}}))
    assert "probes" not in run.tables
    assert '"soil" is left out: it has 0 values in the test period' in caplog.text
    assert '"snow" is left out: it never varies' in caplog.text


def test_what_is_explained_is_the_forecast_that_was_reported(folder):
    study = single_study(folder, target={"leads": ["1d", "2d"]}, explain=EVERY_METHOD)
    run = rl.run(study)
    lstm, values = run.forecasters["verified"].model, rl.records.read_records(study).values
    rows = run.hindcast.query("part == 'test' and lead_hours == 48")[::40]
    places = values.index.get_indexer(run.clock.unlabel(pd.DatetimeIndex(rows.issue_time)))
    inputs = run.feature_set.inputs(values, run.clock)[places]
    explained, windows = explained_windows(lstm, inputs, 1)
    outputs = np.tile(explained.with_gradients(windows)[0][:, None], 3)
    forecasts = lstm.scaler.back(outputs, inputs.last_known)[:, 1]
    np.testing.assert_allclose(forecasts, rows.forecast, rtol=1e-5)
    assert set(run.importance.query("method == 'shap'").lead_hours) == {24, 48}
    assert set(run.tables["influence"].series) == {"flow", "rain", "temperature"}
    assert "the change forecast 48 h ahead" in run.report()


def test_compare_finds_the_catchment_that_a_single_and_a_regional_run_share(single, regional):
    compared = rl.compare({"single": single, "regional": regional})
    named = rl.compare({"single": single, "regional": regional["b"]})
    pd.testing.assert_frame_equal(compared.scores, named.scores)
    for words in ("Log NSE", "KGE", "In single, by", "In regional, the best cell"):
        assert words in repr(compared)
    assert "Steps of influence" in compared.report()
    assert "Cell states" in compared.report()


def test_compare_asks_which_catchment_when_it_cannot_tell(tmp_path, single, regional):
    with pytest.raises(rl.InputError, match=r"share 3 catchments.*--catchment ID.*007, b, c"):
        rl.compare([regional, regional])
    assert len(rl.compare([regional, regional], catchment="007").scores)
    with pytest.raises(rl.InputError, match="No run has catchments"):
        rl.compare([single], catchment="b")
    stranger = rl.run(single_study(write_region(tmp_path, (), b=catchment("e"))))
    with pytest.raises(rl.InputError, match="No catchment of regional has the observations"):
        rl.compare({"single": stranger, "regional": regional})


@pytest.mark.parametrize("test", ["none", 0.25])
def test_a_short_hourly_record_without_rain_is_explained_without_seasons(test):
    simulated = simulate_catchment(0.2)
    data = {name: simulated.records[name] for name in ("flow", "flow_upstream")}
    tables = {
        "target": {"series": "flow", "leads": ["3h"]},
        "series": {name: {"kind": "flow"} for name in data} | SOIL,
        "model": QUICK | {"window": "12h"},
        "split": {"test": test},
        "explain": EVERY_METHOD,
    }
    run = rl.run(rl.Study.from_dict(tables), data=data | {"soil": simulated.truth.soil})
    probes = run.tables["probes"]
    assert set(probes.part) == {"validation" if test == "none" else "test"}
    assert set(probes.means_of) == {"day"}
    assert probes.anomaly_correlation.isna().all()
    assert set(run.tables["probe_controls"].control) == {"untrained_best_cell", "untrained_linear"}
    assert "Steps of influence" in run.report()
    assert not any("over the year" in finding for finding in run.findings())


def test_catchments_that_no_asked_method_reaches_still_get_a_report(folder, tmp_path):
    explain = {"methods": ["ablation"], "catchments": ["c"]}
    run = rl.run(region_study(folder, explain=explain), out=tmp_path / "run")
    assert set(run.tables["influence"].catchment) == {"c"}
    assert run["b"].importance.empty
    assert "Steps of influence" not in run["b"].report()


@pytest.mark.parametrize("share", [0.0, 0.5])
def test_influence_at_the_windows_edge_is_flagged_in_words(slow, share):
    summary = slow.tables["influence_summary"].assign(at_edge=share)
    run = replace(slow, tables=slow.tables | {"influence_summary": summary})
    assert ("reaches the window's earliest tenth" in run.report().replace("&#39;", "'")) == (
        share > 0
    )
