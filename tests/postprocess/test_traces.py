"""The rules that every forecast of the default model keeps, since it is one set of traces."""

import io
from functools import cache

import fewsxml
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scores.probability import crps_for_ensemble
from support import quick_run, simulated_records

import riverlens as rl
from riverlens.exports import FORMATS
from riverlens.postprocess.traces import QUANTILES

HOUR = pd.Timedelta(hours=1)
AREA = 240
RECORDS = simulated_records()[["flow", "flow_upstream", "rain_forest", "rain_valley"]]
TESTED = RECORDS.index[RECORDS.index >= "2024-10-01"][:-24]
# Half of the draws are of the hours with the most rain behind them, or the highest river.
EVENTFUL = [*RECORDS.rain_forest.rolling(6).sum()[TESTED].nlargest(60).index]
EVENTFUL += [*RECORDS.flow[TESTED].nlargest(60).index]
times = st.sampled_from(list(TESTED)) | st.sampled_from(EVENTFUL)
quickly = settings(max_examples=12)


@cache
def fitted():
    tables = {
        "target": {"warnings": {"minor": 15, "major": 60}},
        "series": {"flow": {"area": AREA}},
        "split": {"test": "2024-10-01", "refit": False},
    }
    return quick_run(RECORDS, ("1h", "6h", "24h"), **tables)


def forecast(at, **options):
    return fitted().forecast(at, **options)


@quickly
@given(times, st.sampled_from([None, "30mm in 3h"]), st.sampled_from([(), "flow", "rain_forest"]))
def test_every_number_is_read_from_the_traces(at, rain, ignore):
    issued = forecast(at, rain=rain, ignore=ignore)
    traces = issued.traces
    assert traces.shape == (24, 61)
    for one in issued.forecasts:
        own = traces.loc[one.valid_time]
        assert [*one.quantiles.values()] == pytest.approx([*own.quantile(QUANTILES)])
        shares = {name: (own > level).mean() for name, level in issued.levels.items()}
        assert one.exceedance == pytest.approx(shares, abs=0.005)
        assert one.quantiles[0.25] <= one.value <= one.quantiles[0.95]
        assert one.base + sum(one.contributions.values()) == pytest.approx(one.value)
    assert [*issued.peak.quantiles.values()] == pytest.approx([*traces.max().quantile(QUANTILES)])
    for warning in issued.warnings:
        assert warning.chance == pytest.approx((traces.max() > warning.level).mean(), abs=0.005)


@quickly
@given(times, st.integers(20, 600))
def test_no_trace_holds_more_water_than_fell(at, depth):
    """Beside the what-if there is the rain of the last days, and at most the wettest day's."""
    issued, rain = forecast(at, rain=f"{depth}mm in 3h"), RECORDS.filter(like="rain").max(axis=1)
    fallen = rain[at - 72 * HOUR : at].sum() + rain.rolling(24).sum().max()
    runoff = (issued.traces - RECORDS.flow[at]).sum() * 3.6 / AREA
    assert runoff.max() <= depth + fallen


def test_a_soaked_catchment_gives_most_of_its_rain_back():
    at = RECORDS.flow[TESTED].idxmax()
    added = forecast(at, rain="80mm in 6h").traces - forecast(at).traces
    assert 40 < added.sum().median() * 3.6 / AREA <= 80


@quickly
@given(st.sampled_from(EVENTFUL))
def test_no_trace_drains_faster_than_the_river_can(at):
    flow = RECORDS.flow
    steepest = (flow.shift(-1) / flow)[flow > flow.mean()].min() ** 2
    path = np.vstack([np.full(61, flow[at]), forecast(at).traces.iloc[:8]])
    is_high = path[:-1] > 2 * flow.mean()
    assert (path[1:] >= steepest * path[:-1])[is_high].all()


@quickly
@given(times, st.floats(0.01, 100), st.integers(1, 12))
def test_a_what_if_of_nothing_changes_nothing_and_more_rain_lowers_no_trace(at, depth, hours):
    usual, none, some, more = (
        forecast(at, rain=rain and f"{float(rain) * depth:.2f}mm in {hours}h")
        for rain in (None, "0", "1", "2")
    )
    assert none.traces.equals(usual.traces)
    assert [one.value for one in none.forecasts] == [one.value for one in usual.forecasts]
    for less, wetter in ((usual, some), (some, more)):
        assert (wetter.traces >= less.traces - 1e-9).all(axis=None)
        assert (wetter.to_frame().value >= less.to_frame().value - 1e-9).all()


@quickly
@given(times)
def test_the_same_data_give_the_same_traces_in_the_hindcast_and_live(at):
    live, hindcast = forecast(at, data=RECORDS[:at]), fitted().hindcast
    past, table = hindcast[hindcast.issue_time == at], live.to_frame()
    np.testing.assert_allclose(
        table[["value", "q05", "q50", "q95"]], past[["forecast", "q05", "q50", "q95"]], atol=1e-9
    )
    members = xr.DataArray(live.traces.loc[past.valid_time].to_numpy(), dims=("lead", "member"))
    observed = xr.DataArray(past.observed.to_numpy(), dims="lead")
    theirs = crps_for_ensemble(members, observed, "member", preserve_dims="all")
    np.testing.assert_allclose(past.crps, theirs, atol=1e-9)


def test_the_scores_and_the_report_judge_the_traces():
    run = fitted()
    scores = run.scores.query("part == 'test'").set_index(["metric", "lead_hours"])
    assert scores.persistence["crps"].equals(scores.persistence["mae"])
    assert (scores.value["crps"] < scores.value["mae"]).all()
    shares = run.tables["ranks"].groupby(["part", "lead_hours"]).share
    np.testing.assert_allclose(shares.sum(), 1)
    assert shares.max()["validation"].max() < 0.2
    assert "Rank histogram" in run.report()


def test_traces_are_exported_as_a_table_and_as_a_fews_ensemble(tmp_path):
    issued = forecast(EVENTFUL[0])
    table = pd.read_csv(io.StringIO(FORMATS["traces"](issued)), parse_dates=["valid_time"])
    assert list(table) == ["trace", "valid_time", "value"]
    wide = table.pivot(index="valid_time", columns="trace", values="value")
    np.testing.assert_allclose(wide, issued.traces)
    assert (wide.index == issued.traces.index).all()

    (tmp_path / "a.xml").write_text(FORMATS["fews"](issued), encoding="utf-8")
    series = [one for one in fewsxml.read(str(tmp_path / "a.xml")).series if one.header.ensembleId]
    assert [one.header.ensembleMemberIndex for one in series] == list(issued.traces)
    at_leads = issued.traces.loc[[one.valid_time for one in issued.forecasts]]
    assert [float(event.value) for event in series[7].event] == list(at_leads[8])


def test_a_level_takes_the_power_of_its_rating(tmp_path):
    levels = np.linspace(0, 40, 81)
    rating = pd.DataFrame({"level (m)": levels, "flow (m3/s)": 3 * levels**2.5})
    rating.to_csv(tmp_path / "rating.csv", index=False)
    level = ((RECORDS.flow - RECORDS.flow.min()) / 3) ** 0.4
    records = pd.DataFrame({"level": level, "rain": RECORDS.rain_forest})[:1500]
    tables = {"target": {"series": "level", "leads": ["3h"]}, "model": {"type": "persistence"}}
    tables["series"] = {
        "level": {"kind": "level", "unit": "m", "rating": str(tmp_path / "rating.csv")},
        "rain": {"kind": "rain", "unit": "mm"},
    }
    run = rl.run(rl.Study.from_dict(tables), data=records)
    assert run.feature_set.target_gauge.scale.power == pytest.approx(2.5, abs=0.35)


@cache
def of_levels():
    """It has no area, one short lead, and a rain gauge that reports late."""
    records = pd.DataFrame({"level": 500 + 0.3 * RECORDS.flow**0.6, "rain": RECORDS.rain_forest})
    return quick_run(records["2024-07-15":], ("6h",), series={"rain": {"latency": "2h"}})


def test_no_trace_of_a_level_lies_far_under_the_lowest_reading():
    lowest = 500 + 0.3 * RECORDS.flow["2024-07-15":].min() ** 0.6
    blind = of_levels().forecast(RECORDS.flow[TESTED].idxmin(), ignore="level")
    assert min(blind.traces.min(axis=None), of_levels().hindcast.q05.min()) > lowest - 0.25


def test_the_response_to_rain_does_not_depend_on_the_leads():
    records, at = RECORDS[["flow", "rain_forest"]]["2024-07-15":], TESTED[1000]
    short, long = (
        quick_run(records, leads).forecast(at, rain="40mm in 3h").forecasts[0]
        for leads in (("6h",), ("6h", "24h"))
    )
    added = short.contributions["rain scenario"]
    assert added == pytest.approx(long.contributions["rain scenario"], rel=0.4)


def test_a_what_if_falls_now_and_not_when_a_late_gauge_last_reported():
    at = TESTED[1000]
    added = of_levels().forecast(at, rain="60mm in 1h").traces - of_levels().forecast(at).traces
    assert not added.iloc[:2].any(axis=None)
    assert added.iloc[-1].median() > 0.2


@pytest.mark.parametrize(("upstream", "is_believed"), [(1.0, False), (np.nan, True)])
def test_only_a_working_gauge_speaks_against_a_lasting_flood(upstream, is_believed):
    start = pd.Timestamp("2024-10-24", tz="UTC")
    records = RECORDS[: start + 30 * HOUR].copy()
    records.loc[start:, "flow"] = 1200 + np.random.default_rng(0).normal(0, 3, 31)
    records.loc[start - 2 * HOUR :, "flow_upstream"] *= upstream
    value = forecast(records.index[-1], data=records).forecasts[0].value
    assert (value > 600) == is_believed
