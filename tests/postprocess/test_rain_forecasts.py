"""Rain forecasts that need no archive, from the response to the log."""

import json
import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import hourly, showers, write_study

import riverlens as rl
from riverlens.clock import HOUR, Clock
from riverlens.exports.rain import main_leads
from riverlens.exports.terminal import forecast_table
from riverlens.features.melt import snow_terms
from riverlens.postprocess.rain.forecast_error import ForecastError
from riverlens.postprocess.rain.forecasts import IssuedRain, RainForecasts, Source
from riverlens.records import read_records
from riverlens.records.outlook import Members

HOURS, FIRST_TEST = 2400, 1800
SERIES = {"file": "outlook.csv", "kind": "rain", "column": "mm", "issue_column": "issued"}
RAIN = showers(HOURS + 30)
FRAME = hourly(
    flow=1 + pd.Series(RAIN).shift(fill_value=0).ewm(alpha=0.3).mean().to_numpy(), rain=RAIN
)
TABLES = {"split": {"test": "2021-03-17"}, "target": {"warnings": {"minor": 4, "major": 9}}}


def issues(starts, depths=lambda valid: RAIN[valid], hours=18):
    issued, ahead = np.array([(n, k) for n in starts for k in range(1, hours + 1)]).T
    times = {"issued": FRAME.index[issued], "valid": FRAME.index[issued + ahead]}
    return pd.DataFrame(times | {"member": "a", "mm": depths(issued + ahead)})


def study_in(folder, outlook, **tables):
    series = {"rain_forecast": SERIES | {"member_column": "member"}}
    path = write_study(
        folder, FRAME[:HOURS], ("3h", "6h", "12h"), series=series, **TABLES, **tables
    )
    outlook.to_csv(folder / "outlook.csv", index=False)
    return rl.Study.load(path)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its issues are perfect, and only in the test period."""
    folder = tmp_path_factory.mktemp("weather")
    rl.run(study_in(folder, issues(range(FIRST_TEST, HOURS, 6)))).save(folder / "run")
    return rl.load(folder / "run")


def forecast_on(run, folder, outlook, row=2103, **options):
    outlook.to_csv(folder / "outlook.csv", index=False)
    return run.forecast(FRAME.index[row], data=folder, **options)


def steady(mm, start=2100, **options):
    return issues([start], lambda valid: np.full(len(valid), mm), **options)


def values(forecast):
    return np.array([one.value for one in forecast.forecasts])


def widths(forecast):
    return np.array([one.quantiles[0.95] - one.quantiles[0.05] for one in forecast.forecasts])


def test_issues_of_the_test_period_alone_add_skill(run):
    without = run.tables["outages"].query("series == 'rain_forecast'")
    assert (without.usual_rmse < 0.4 * without.rmse).all()


def test_with_no_issue_the_answer_is_the_usual_one(run, tmp_path):
    plain = rl.run(
        rl.Study.load(write_study(tmp_path, FRAME[:HOURS], ("3h", "6h", "12h"), **TABLES))
    )
    usual, own = (one.hindcast.query("part == 'validation'") for one in (plain, run))
    np.testing.assert_allclose(own.forecast, usual.forecast, atol=1e-9)
    missing, usual = forecast_on(run, tmp_path, steady(5, 100)), plain.forecast(FRAME.index[2103])
    np.testing.assert_allclose(values(missing), values(usual), atol=1e-9)
    assert missing.status == "degraded"
    assert "no issue of forecast rain" in " ".join(missing.forecasts[0].flags)
    assert missing.traces.equals(usual.traces)


def test_hindcast_equals_live_and_sees_no_later_issue(run, tmp_path):
    outlook, test = issues(range(FIRST_TEST, HOURS, 6)), run.hindcast.query("part == 'test'")
    for row in (1900, 2051, 2222):
        later = outlook.issued > FRAME.index[row]
        live = forecast_on(run, tmp_path, outlook.assign(mm=outlook.mm + 50 * later), row)
        past = test[test.issue_time == live.issue_time]
        table = live.to_frame()
        np.testing.assert_allclose(
            table[["value", "q05", "q95"]], past[["forecast", "q05", "q95"]], atol=1e-9
        )
        np.testing.assert_allclose(
            table.base + table.filter(like="contribution_").sum(axis=1), table.value
        )


def test_more_forecast_rain_raises_the_river_and_is_named_as_forecast(run, tmp_path):
    dry, wet, storm = (forecast_on(run, tmp_path, steady(mm)) for mm in (0, 3, 30))
    assert (values(dry) < values(wet)).all()
    assert (values(wet) < values(storm)).all()
    assert "mostly from 36 mm of forecast rain in the next 12 h" in wet.forecasts[-1].reason
    assert "has fallen in the last 24 h" in wet.forecasts[-1].reason
    assert [one.is_warned for one in (dry.warnings[1], storm.warnings[1])] == [False, True]


def test_chances_come_from_the_members(run, tmp_path):
    members = [steady(30 * (n < 6)).assign(member=n) for n in range(20)]
    forecast = forecast_on(run, tmp_path, pd.concat(members))
    assert forecast.warnings[1].chance == pytest.approx(0.3, abs=0.1)
    assert forecast.to_dict()["rain_forecast"][0]["mean_mm"] == pytest.approx(9)


def test_a_late_or_short_issue_is_a_flag_and_a_wider_band(run, tmp_path):
    fresh = forecast_on(run, tmp_path, steady(0, hours=60))
    late = forecast_on(run, tmp_path, steady(0, 2070, hours=60))
    short = forecast_on(run, tmp_path, steady(0, hours=8))
    assert (fresh.status, late.status) == ("ok", "degraded")
    assert (late.traces >= fresh.traces).all(axis=None)
    assert widths(late)[-1] > widths(fresh)[-1]
    assert any("no issue of" in why for why in late.unsettled)
    assert [any("only 5 h" in f for f in one.flags) for one in short.forecasts] == [
        False,
        True,
        True,
    ]
    assert widths(short)[-1] > widths(fresh)[-1]


def test_a_dead_target_does_not_lose_the_storm(run, tmp_path):
    dry, wet = (forecast_on(run, tmp_path, steady(mm), ignore="flow") for mm in (0, 10))
    assert values(wet)[-1] > values(dry)[-1] + 5


@pytest.mark.parametrize("ignore", [(), "rain_forecast"])
def test_the_rain_that_is_needed_reaches_the_level(run, tmp_path, ignore):
    needed = forecast_on(run, tmp_path, steady(0), ignore=ignore).to_dict()["rain_needed"]
    assert [(one["name"], one["hours"]) for one in needed] == [
        ("minor", 6), ("minor", 12), ("major", 6), ("major", 12)
    ]  # fmt: skip
    for one in needed:
        rain = f"{one['mm']}mm in {one['hours']:g}h"
        peak = forecast_on(run, tmp_path, steady(0), ignore=ignore, rain=rain).peak.value
        assert one["level"] <= peak < 1.03 * one["level"]


def test_a_hyetograph_is_a_what_if(run, tmp_path, riverlens):
    storm, file = steady(5, 2103, hours=6), tmp_path / "storm.csv"
    at = FRAME.index[2103]
    even = run.forecast(at, rain="30mm in 6h")
    storm[["valid", "mm"]].to_csv(file, index=False)
    np.testing.assert_allclose(values(run.forecast(at, rain=file)), values(even))
    long = pd.concat([storm.assign(mm=0), storm.assign(member="b", mm=10)])
    long.drop(columns="issued").to_csv(file, index=False)
    split = run.forecast(at, rain=file)
    assert (split.status, split.scenario.depth) == ("scenario", 30)
    assert split.forecasts[1].quantiles[0.25] < even.forecasts[1].quantiles[0.25]
    long.pivot_table("mm", "valid", "member").to_csv(file)
    np.testing.assert_allclose(widths(run.forecast(at, rain=file)), widths(split))
    with pytest.raises(rl.InputError, match="None of the scenario's rain falls"):
        run.forecast(FRAME.index[2200], rain=file)
    file.write_text("hour,mm\n1,10\n2,20\n")
    with pytest.raises(rl.InputError, match=r"no column of dates\. Give a column of times"):
        run.forecast(at, rain=file)


def test_the_log_builds_an_archive_that_teaches_the_bias(tmp_path, riverlens):
    study = study_in(tmp_path, steady(1, HOURS - 2), duty={"log": "issued.db"})
    rl.run(study).save(tmp_path / "run")
    for start in (600, 606):
        steady(start / 100, start).to_csv(tmp_path / "outlook.csv", index=False)
        out = riverlens(
            "forecast", tmp_path / "run", "--at", FRAME.index[start], "--format", "json"
        )[1]
    issues(range(700, 1700, 6), lambda valid: RAIN[valid] / 2).to_csv(
        tmp_path / "outlook.csv", index=False
    )
    assert len(read_records(study).outlooks["rain_forecast"].issued) == 2 + 167
    again = rl.load(tmp_path / "run").forecast(FRAME.index[606])
    np.testing.assert_allclose(
        values(again), [one["value"] for one in json.loads(out)["forecasts"]]
    )
    (tmp_path / "issued.db").unlink()
    error = rl.run(study).forecasters["verified"].generator.forecasts.sources[0].error
    assert 1.7 < error.bias < 2
    assert error.amount < 0.25


def test_todays_download_counts_though_the_newest_reading_is_older(tmp_path):
    now = pd.Timestamp.now("UTC").tz_localize(None)
    frame = FRAME[:800].set_axis(
        pd.date_range(end=now.floor("h") - pd.Timedelta("2h"), periods=800, freq="h", name="time")
    )
    times = pd.date_range(now.floor("D") - pd.Timedelta("1D"), periods=96, freq="h").strftime(
        "%Y-%m-%dT%H:%M"
    )
    document = {"utc_offset_seconds": 0, "hourly": {"time": [*times], "precipitation": [6.0] * 96}}
    (tmp_path / "meteo.json").write_text(json.dumps(document))
    series = {"rain_forecast": {"file": "meteo.json", "kind": "rain", "issue_column": "file"}}
    run = rl.run(rl.Study.load(write_study(tmp_path, frame, series=series)))
    assert run.forecast().forecasts[0].contributions["rain_forecast"] > 1
    assert run.forecast(frame.index[-1]).forecasts[0].contributions["rain_forecast"] == 0
    os.utime(tmp_path / "meteo.json", (now.timestamp() + 7200,) * 2)
    assert run.forecast().forecasts[0].contributions["rain_forecast"] == 0


@pytest.mark.parametrize("count", [1, 4, 50])
def test_perturbed_rain_keeps_its_mean_and_has_the_stated_error(count):
    depths = np.zeros((count, 36))
    depths[:, 17] = 10
    nothing, each = np.zeros(count, int), np.full(count, count)
    issued = IssuedRain(6, depths, nothing, nothing, 1 / each, each, nothing, 0 * each + 24)
    forecasts = RainForecasts((Source(None, ForecastError(missed=0, trust=1)),), None, HOUR)
    rain, share = forecasts.draw(issued, np.arange(25))[0].T, (0.5 + 0.5 / count) ** 0.5
    totals = rain.sum(axis=1)
    assert totals.mean() == pytest.approx(10, rel=0.02)
    assert np.log(totals).std() == pytest.approx(0.5 * share)
    assert (rain @ np.arange(24) / totals).std() == pytest.approx(2 * share)


def test_an_archive_of_noise_loses_its_trust():
    fell, said = (showers(2400, seed).reshape(-1, 24) for seed in (1, 2))
    members = Members(np.arange(100), np.zeros(100), said, said >= 0)
    assert ForecastError.learn(members, fell, 1, 24).trust < 0.3
    perfect = ForecastError.learn(members._replace(values=fell), fell, 1, 24)
    days = np.sum(fell.sum(axis=1) >= 2)  # The defaults stand for five more.
    assert (perfect.bias, perfect.trust) == pytest.approx((1, (days + 5 * 0.8) / (days + 5)))


def test_a_trifle_of_a_what_if_moves_a_forecast_of_rain_by_a_trifle(run, tmp_path):
    usual, more = (forecast_on(run, tmp_path, steady(3), rain=r) for r in (None, "0.01mm in 1h"))
    added = more.traces - usual.traces
    assert -1e-9 < added.min(axis=None) <= added.max(axis=None) < 0.02


def test_the_bulletin_and_the_explanation_tell_fallen_from_forecast_rain(run, tmp_path):
    forecast = forecast_on(run, tmp_path, steady(3))
    page = forecast._repr_html_()
    assert all(words in page for words in ("rain-fallen", "rain-forecast", "Rain needed"))
    assert "Rain forecast: 36 mm in the next 12 h." in forecast_table(forecast)
    drivers = run.explain(FRAME.index[2103], data=tmp_path).drivers.query("lead_hours == 12")
    assert (drivers.label.iloc[0], drivers.state.iloc[0]) == (
        "forecast rain",
        "36 mm in the next 12 h",
    )
    last = forecast.forecasts[-1]
    assert last.base + drivers.contribution.sum() == pytest.approx(last.value)
    assert run.tables["rain_forecasts"].is_hindsight.all()


def test_many_leads_have_one_reason_and_a_short_table(run, tmp_path):
    forecast = forecast_on(run, tmp_path, steady(3))
    leads = [
        replace(forecast.forecasts[0], lead=n * HOUR, value=20.0 - abs(n - 17))
        for n in range(1, 49)
    ]
    many = replace(forecast, forecasts=tuple(leads))
    assert [one.lead / HOUR for one in main_leads(many)] == [1, 6, 12, 17, 18, 24, 30, 36, 42, 48]
    assert repr(many).count("mostly from") == 1


def test_a_daily_ensemble_takes_hourly_issues_and_snow_does_not_run_off(tmp_path):
    days = np.arange(1100)
    warmth, rain = 4 + 9 * np.sin(days / 58), 3 * showers(1100, 3)
    terms = snow_terms(warmth, rain, Clock(24 * HOUR))
    water = pd.Series(rain - terms["snowfall"] + terms["melt"]).ewm(alpha=0.4).mean().to_numpy()
    frame = hourly("2021-01-01", "1D", flow=1 + water, rain=rain, temperature=warmth)
    issued, found = frame.index[820] + 18 * HOUR, {}
    times = pd.date_range(issued, periods=96, freq="h", name="time")
    layout = {"file": f"{issued:%Y-%m-%dT%H}.csv", "issue_column": "file"}
    series = {f"{kind}_ahead": layout | {"kind": kind} for kind in ("rain", "temperature")}
    study = write_study(tmp_path, frame, ("1d", "2d"), series=series, model={"type": "ensemble"})
    run = None
    for degrees in (-8, 8):
        weather = {"precipitation (mm)": 1.5, "temperature_2m (°C)": degrees}
        pd.DataFrame(weather, times).to_csv(tmp_path / layout["file"])
        run = run or rl.run(rl.Study.load(study))
        found[degrees] = run.forecast(f"{issued:%Y-%m-%d}")
    assert [*found[8].rainfall.ahead["mean"]] == [36, 36]
    assert values(found[8])[1] > values(found[-8])[1] + 10
