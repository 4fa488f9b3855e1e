import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import hourly, quick_run, showers, simulated_records, write_study

import riverlens as rl

AT = "2024-10-05T00:00:00+00:00"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    target = {"warnings": {"minor": 30}}
    study = write_study(folder, simulated_records(), ("1h", "6h"), target=target)
    rl.run(rl.Study.load(study)).save(folder / "run")
    return folder / "run"


def forecast_json(riverlens, *arguments):
    status, out, err = riverlens("forecast", *arguments, "--format", "json")
    assert status == 0, err
    return json.loads(out)


def test_a_past_forecast_is_the_hindcast_whatever_came_later(saved, riverlens, tmp_path):
    corrupted = simulated_records()
    corrupted[corrupted.index > AT] = 1e9
    corrupted.to_csv(tmp_path / "gauges.csv")
    issued = forecast_json(riverlens, saved, "--at", AT, "--data", tmp_path)
    expected = pd.read_csv(saved / "tables" / "hindcast.csv").query("issue_time == @AT")
    assert issued["issue_time"] == AT
    for ours, row in zip(issued["forecasts"], expected.itertuples(), strict=True):
        assert (ours["valid_time"], row.part) == (row.valid_time, "test")
        got = (
            ours["value"],
            ours["persistence"],
            ours["quantiles"]["0.05"],
            ours["quantiles"]["0.95"],
        )
        assert got == pytest.approx((row.forecast, row.persistence, row.q05, row.q95), abs=1e-9)


def test_a_daily_forecast_is_labelled_with_its_date(tmp_path):
    rain = showers(900)
    frame = hourly(
        "2020-01-01",
        "1D",
        flow=1 + pd.Series(rain).ewm(5).mean().shift(1, fill_value=0).to_numpy(),
        rain=rain,
    )
    rl.run(rl.Study.load(write_study(tmp_path, frame, ["1d"], timezone="Europe/London"))).save(
        tmp_path / "run"
    )
    run = rl.load(tmp_path / "run")
    row = run.hindcast.iloc[-20]
    issued = run.forecast(f"{row.issue_time:%Y-%m-%d}")
    assert issued.issue_time == row.issue_time
    assert issued.forecasts[0].value == pytest.approx(row.forecast, abs=1e-9)
    assert row.persistence == frame.flow[f"{row.issue_time:%Y-%m-%d}"]


def test_without_a_test_period_no_output_calls_the_model_verified():
    run = quick_run(simulated_records(), split={"test": "none"})
    assert run.forecast().model == run.explain().forecast.model == "untested"
    assert "untested" in set(run.tables["stability"].model)
    assert not re.search(r'verified model|"Verified"', run.report())


def test_the_refitted_model_is_on_duty(saved, riverlens):
    newest = forecast_json(riverlens, saved)
    replayed = forecast_json(riverlens, saved, "--at", newest["issue_time"])
    assert (newest["model"], replayed["model"]) == ("refitted", "verified")
    assert newest["forecasts"][1]["value"] != replayed["forecasts"][1]["value"]


def test_the_reason_gives_the_rise_and_the_rain_that_fell(saved, riverlens):
    six_hours = forecast_json(riverlens, saved)["forecasts"][1]
    rise = six_hours["value"] - six_hours["persistence"]
    assert six_hours["reason"].startswith(f"Rising by {rise:.3g} m3/s")
    depth = simulated_records().rain_forest[-12:].sum()
    assert f"{depth:.3g} mm of rain at forest in the last 12 h" in six_hours["reason"]


def test_deleted_rows_are_the_same_as_empty_ones(saved):
    frame, run = simulated_records(), rl.load(saved)
    emptied = frame.copy()
    emptied.iloc[-6:-3] = np.nan
    deleted = frame.drop(frame.index[-6:-3])
    assert run.forecast(data=emptied).to_dict() == run.forecast(data=deleted).to_dict()


def test_newer_data_under_other_names_are_not_ignored(saved):
    with pytest.raises(rl.InputError, match='Did you mean "flow"'):
        rl.load(saved).forecast(data=simulated_records().rename(columns=str.upper))


@pytest.mark.parametrize("time", ["2999-01-01", pd.NaT, 20221013])
def test_a_time_that_cannot_be(saved, time):
    with pytest.raises(rl.InputError, match="is no time"):
        rl.load(saved).forecast(time)


@pytest.mark.parametrize(("reading", "words"), [(400, "unconfirmed rise to 400"), (0, "drop-out")])
def test_a_wild_newest_reading_is_flagged(saved, reading, words):
    frame = simulated_records()
    frame.loc[frame.index[-1], "flow"] = reading
    forecast = rl.load(saved).forecast(data=frame)
    assert any(words in flag for flag in forecast.forecasts[0].flags)
    for one in forecast.forecasts:
        assert all(forecast.peak.quantiles[q] >= value for q, value in one.quantiles.items())


def test_no_forecast_long_after_the_data_end(saved, riverlens):
    status, _, err = riverlens("forecast", saved, "--at", "2025-06-01 12:00")
    assert status == 3
    assert "2024-11-14 18:00" in err


def test_the_saved_study_gives_the_same_numbers(saved, riverlens, tmp_path):
    status, out, _ = riverlens("run", saved / "study.toml", "--out", tmp_path / "again")
    assert status == 0
    assert "persistence" in out
    for table in (saved / "tables").iterdir():
        assert (tmp_path / "again" / "tables" / table.name).read_bytes() == table.read_bytes()


def test_the_fixed_columns(saved):
    fixed = {
        "hindcast": "issue_time,lead_hours,valid_time,part,observed,forecast,persistence,q05,q95",
        "scores": "part,fold,lead_hours,metric,value",
        "importance": "part,lead_hours,method,feature,series,share",
        "events": "start,peak_time,end,peak,part",
    }
    for name, header in fixed.items():
        assert (saved / "tables" / f"{name}.csv").read_text().startswith(header)


def test_scores_follow_from_the_hindcast(saved):
    run = rl.load(saved)
    rows = run.hindcast.query("part == 'test' and lead_hours == 6")
    errors = [((rows[column] - rows.observed) ** 2).sum() for column in ("forecast", "persistence")]
    first = run.scores.query("part == 'test' and lead_hours == 6").iloc[0]
    assert (first.metric, first.value) == (
        "persistence_index",
        pytest.approx(1 - errors[0] / errors[1]),
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[series.rain_coast]", "[series.rain_cost]", "rain_coast"),
        ('"3h"', '"90min"', "no multiple of the step"),
        ("n_estimators", "n_estimator", 'Did you mean "n_estimators"'),
        ("n_estimators = 8", "n_estimators = 0", "[model]: n_estimators"),
        ("test = 0.25", "test = 2024-05-17", "too few usable rows"),
    ],
)
def test_bad_input_gets_one_message_and_spares_the_earlier_run(
    saved, riverlens, tmp_path, old, new, cause
):
    study = write_study(tmp_path, simulated_records())
    study.write_text(study.read_text().replace(old, new))
    before = {path: path.read_bytes() for path in saved.rglob("*.*")}
    status, out, err = riverlens("run", study, "--out", saved)
    assert (status, out, err.count("Error")) == (2, "", 1)
    assert cause in err
    assert {path: path.read_bytes() for path in saved.rglob("*.*")} == before


def test_series_that_never_overlap_are_refused():
    frame = simulated_records()[["flow", "rain_forest"]]
    frame.iloc[2000:, 0] = frame.iloc[:2500, 1] = np.nan
    with pytest.raises(rl.InputError, match="never overlap"):
        quick_run(frame)


def test_an_input_that_ends_early_gets_a_warning(caplog):
    frame = simulated_records()
    frame.loc["2024-11-01 01:00":, "rain_coast"] = np.nan
    frame.loc[frame.index[-9] :, "rain_forest"] = np.nan
    run = quick_run(frame)
    assert '"rain_forest" ends' not in caplog.text
    assert '"rain_coast" ends at 2024-11-01 00:00' in caplog.text
    assert run.hindcast.valid_time.max() == frame.index[-1]


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], ["numpy", "pandas"]),
        (["forecast", "RUN"], ["sklearn", "statsmodels", "plotly"]),
    ],
)
def test_commands_import_only_what_they_need(saved, arguments, unwanted):
    arguments = [str(saved) if word == "RUN" else word for word in arguments]
    command = [sys.executable, "-X", "importtime", "-m", "riverlens", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint(unwanted)
