"""Series that are known ahead: a dam's planned release, and a tide table."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from support import hourly, showers, write_study

import riverlens as rl
from riverlens.records import Plan

HOURS = 1500
RELEASE = np.repeat(np.random.default_rng(0).choice([5.0, 20, 60], 200), 9)
RIVER = pd.Series(RELEASE[:HOURS]).shift(2, fill_value=5).ewm(alpha=0.5).mean().to_numpy()
FRAME = hourly(flow=RIVER + 1, rain=showers(HOURS))
PLAN = hourly(release=RELEASE)
SERIES = {"release": {"file": "plan.csv", "kind": "flow", "unit": "m3/s", "known_ahead": True}}
AT = FRAME.index[1400]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its plan goes on for 300 h after the last reading."""
    folder = tmp_path_factory.mktemp("plan")
    PLAN.to_csv(folder / "plan.csv")
    rl.run(rl.Study.load(write_study(folder, FRAME, ("6h", "12h"), series=SERIES))).save(
        folder / "run"
    )
    return rl.load(folder / "run")


def test_a_plan_foretells_the_river_and_its_future_is_no_reading(run):
    test = run.hindcast.query("part == 'test' and lead_hours == 12")
    assert (test.forecast - test.observed).std() < 0.25 * (test.persistence - test.observed).std()
    newest = run.forecast()
    assert (newest.issue_time.tz_localize(None), newest.status) == (FRAME.index[-1], "ok")
    live, past = run.forecast(AT).forecasts[1], test[test.issue_time.dt.tz_localize(None) == AT]
    assert (live.value, live.quantiles[0.95]) == pytest.approx(
        (*past.forecast, *past.q95), abs=1e-9
    )


def test_a_what_if_replaces_the_plan(run, tmp_path, riverlens):
    low, high = (run.forecast(AT, plan={"release": value}) for value in (5, 60))
    assert (low.status, high.scenario.words) == (
        "scenario",
        "flow at release at 60 m3/s from now on",
    )
    assert [low.forecasts[1].value, high.forecasts[1].value] == pytest.approx([6, 61], abs=10)
    (tmp_path / "other.csv").write_text(f"time,Q (l/s)\n{AT},60000\n")
    from_file = run.forecast(AT, plan={"release": tmp_path / "other.csv"})
    assert from_file.forecasts[1].value == pytest.approx(high.forecasts[1].value)
    with pytest.raises(rl.InputError, match="no series that is known ahead"):
        run.forecast(AT, plan={"rain": 5})


def test_a_plan_that_ends_early_is_a_flag(run, tmp_path):
    PLAN[:1404].to_csv(tmp_path / "plan.csv")
    short = run.forecast(AT, data=tmp_path)
    assert short.status == "degraded"
    assert "the plan of flow at release does not reach the longest lead" in short.forecasts[0].flags


def test_a_release_holds_between_its_rows_and_a_tide_does_not():
    rows = np.array([1, np.nan, 3, *[np.nan] * 12, 5, np.nan])
    release, tide = (Plan.filled(0, 3600, rows, holds=holds) for holds in (True, False))
    times = 3600 * np.array([-1, 1, 9, 15, 30])
    np.testing.assert_array_equal(release.at(times), [np.nan, 1, 3, 5, 5])
    np.testing.assert_array_equal(tide.at(times), [np.nan, 2, np.nan, 5, 5])


@pytest.mark.parametrize("name", ["rain", "flow"])
def test_neither_rain_nor_the_target_is_known_ahead(tmp_path, name):
    with pytest.raises(rl.InputError, match="known_ahead"):
        rl.run(rl.Study.load(write_study(tmp_path, FRAME, series={name: {"known_ahead": True}})))


def test_a_release_far_beyond_the_record_comes_down_whole_and_is_named(run):
    plans = [run.forecast(AT, plan={"release": flow}) for flow in (60, 600, 6000)]
    assert [one.forecasts[1].value for one in plans] == pytest.approx([61, 601, 6001], rel=0.1)
    for less, more in pairwise(plans):
        assert (more.traces >= less.traces).all(axis=None)
    last = plans[-1].forecasts[1]
    assert last.base + sum(last.contributions.values()) == pytest.approx(last.value)
    assert "plan" in last.reason
    assert any(flag.startswith("the plan passes the highest") for flag in last.flags)
