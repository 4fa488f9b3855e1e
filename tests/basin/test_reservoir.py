"""Reservoirs: level-pool routing, its tables, one lake, and a dam in a basin."""

import re
import tomllib
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from basin_support import assert_as_in_hindcast
from support import hourly, showers

import riverlens as rl
from riverlens.records.level_pool import Curve, LevelPool
from riverlens.scores import rmse
from riverlens.simulator import simulate_basin
from riverlens.simulator.dam import CREST

AREA, HOURS = 2e6, 1500
PRISM = Curve((0, 20), (0, 20 * AREA))
STORAGE = "level (m),volume (hm3)\n100,0\n110,20\n120,40\n"


def test_a_linear_reservoir_follows_its_exponential():
    constant = 10 * 3600
    pool = LevelPool(PRISM, Curve((0, 20), (0, 20 * AREA / constant)))
    volumes = pool.route(np.array([1e6]), np.full((48, 1), 100.0), 3600).volumes[:, 0]
    left = np.exp(-3600 * np.arange(1, 49) / constant)
    np.testing.assert_allclose(volumes, 1e6 * left + 100 * constant * (1 - left), rtol=1e-3)


def test_a_constant_release_lowers_the_lake_evenly_until_it_is_empty():
    routing = LevelPool(PRISM).route(np.array([9e5]), np.full((4, 1), -100.0), 3600)
    assert routing.volumes[:, 0] == pytest.approx([5.4e5, 1.8e5, 0, 0])
    assert routing.withheld[:, 0] == pytest.approx([0, 0, 50, 100])


def test_the_spare_part_of_a_release_stops_at_the_volume_that_is_kept():
    routing = LevelPool(PRISM).route(np.array([2e6]), np.full((4, 1), -100.0), 3600, 80, 1.46e6)
    assert routing.withheld[:, 0] == pytest.approx([0, 50, 80, 80])
    assert routing.volumes[:, 0] == pytest.approx([1.64e6, 1.46e6, 1.388e6, 1.316e6])


@pytest.mark.parametrize("seconds", [600, 3600, 86_400, 864_000])
def test_routing_conserves_water_and_more_of_it_lowers_no_lake(seconds):
    pool = LevelPool(PRISM, Curve((5, 6, 8), (0, 100, 900)))
    random = np.random.default_rng(0)
    net, start = random.gamma(0.5, 800, (30, 50)) - 300, random.uniform(0, 7 * AREA, 50)
    found = pool.route(start, net, seconds, 100, 4 * AREA)
    assert found.spills.any()
    gained = seconds * (net - found.spills + found.withheld).sum(axis=0)
    np.testing.assert_allclose(found.volumes[-1] - start, gained, atol=1)
    wetter = pool.route(start, net + random.gamma(0.1, 500, net.shape), seconds, 100, 4 * AREA)
    assert (wetter.volumes >= found.volumes - 1e-3).all()


def lake_study(folder, storage=STORAGE, spillway=None, *, planned=True, model=None, **keys):
    """A lake with upright banks, whose release changes at random."""
    rain = showers(HOURS)
    inflow = 5 + 40 * pd.Series(rain).ewm(alpha=0.15).mean().shift(2, fill_value=0).to_numpy()
    release = inflow.mean() * np.random.default_rng(0).choice([0.2, 1, 1.8], HOURS // 10).repeat(10)
    level = 110 + np.cumsum(inflow - release) * 3600 / AREA
    hourly(level=level, inflow=inflow, release=release, rain=rain).to_csv(folder / "gauges.csv")
    units = {"level": "m", "inflow": "m3/s", "release": "m3/s", "rain": "mm"}
    reservoir = {"storage": "storage.csv", "release": "release", "inflow": "inflow"} | keys
    series = {
        name: {"file": "gauges.csv", "kind": "flow" if unit == "m3/s" else name, "unit": unit}
        for name, unit in units.items()
        if name != "inflow" or reservoir["inflow"]
    }
    series["release"]["known_ahead"] = planned
    (folder / "storage.csv").write_text(storage)
    if spillway:
        (folder / "spillway.csv").write_text(spillway)
        reservoir["spillway"] = "spillway.csv"
    target = {"series": "level", "leads": ["3h", "12h"], "reservoir": reservoir}
    rest = {"model": model or {"n_estimators": 8}, "split": {"folds": 2}}
    return rl.Study.from_dict({"target": target, "series": series, **rest}, folder)


@pytest.fixture(scope="module", params=["measured and planned", "neither"])
def lake(request, tmp_path_factory):
    """Saved, and opened without its table."""
    folder, is_full = tmp_path_factory.mktemp("lake"), request.param != "neither"
    study = lake_study(folder, planned=is_full, inflow="inflow" if is_full else None)
    rl.run(study).save(folder / "run")
    (folder / "storage.csv").unlink()
    return rl.load(folder / "run")


def a_test_time(run):
    return run.hindcast.query("part == 'test'").issue_time.iloc[104]


def test_a_lake_beats_persistence_and_forecasts_as_in_its_hindcast(lake):
    test = lake.hindcast.query("part == 'test' and lead_hours == 3")
    assert (test.forecast - test.observed).std() < 0.7 * (test.persistence - test.observed).std()
    assert test.observed.between(test.q05, test.q95).mean() > 0.8
    assert_as_in_hindcast(lake, lake.forecast(a_test_time(lake)))


def test_a_plan_lowers_the_lake_by_the_volume_released(lake):
    plans = [lake.forecast(a_test_time(lake), plan={"release": flow}) for flow in (0, 50, 200)]
    shut, *opened = (one.to_dict()["forecasts"][1] for one in plans)
    for one, flow in zip(opened, (50, 200), strict=True):
        assert shut["value"] - one["value"] == pytest.approx(flow * 12 * 3600 / AREA, rel=0.01)
        assert one["outflow"] == pytest.approx(flow)
        assert one["base"] + sum(one["contributions"].values()) == pytest.approx(one["value"])
    assert "planned change of release takes off" in opened[1]["reason"]
    for less, more in pairwise(plans):
        assert (more.traces < less.traces).all(axis=None)


def test_an_empty_lake_lets_go_only_what_comes_in(lake):
    last = lake.forecast(a_test_time(lake), plan={"release": 5000}).forecasts[1]
    assert last.value == pytest.approx(100)
    assert last.outflow == pytest.approx(last.lake.inflow, rel=0.01)
    assert any("runs empty" in flag for flag in last.flags)


def test_without_a_plan_the_release_holds_and_the_forecast_says_so(lake):
    newest = lake.forecast()
    (release,) = (one.last_value for one in newest.inputs if one.series == "release")
    for one in newest.forecasts:
        assert one.outflow == pytest.approx(release)
        assert any("present release is taken to hold" in flag for flag in one.flags)
    assert not any("to hold" in f for f in lake.forecast(plan={"release": 5}).forecasts[0].flags)


def test_the_forecast_conserves_water(lake):
    at, reservoir = a_test_time(lake), lake.feature_set.lakes.own
    forecast = lake.forecast(at, plan={"release": 50})
    last = forecast.forecasts[1]
    inflow, outflow = map(float, re.findall(r"flow of ([\d.]+) m3/s", last.reason))
    stored = AREA * (last.value - last.persistence)
    assert stored == pytest.approx((inflow - outflow) * 12 * 3600, rel=0.01)
    assert (reservoir.gain, reservoir.loss) == pytest.approx((1, 0), abs=0.01)


def test_a_spike_in_the_level_is_no_inflow(lake):
    at, path = a_test_time(lake), lake.study.series["level"].file[0]
    levels = pd.read_csv(path, index_col=0, parse_dates=True).level
    levels[at.tz_localize(None)] += 30
    usual, spiked = (lake.forecast(at, data=data) for data in (None, {"level": levels}))
    assert spiked.status == "degraded"
    assert spiked.forecasts[1].value == pytest.approx(usual.forecasts[1].value, abs=0.1)


def test_the_water_balance_carries_a_dead_level_gauge_on(lake):
    path, last = lake.study.series["level"].file[0], lake.hindcast.query("lead_hours == 12")
    levels = pd.read_csv(path, index_col=0, parse_dates=True).level
    at = last.issue_time[(last.persistence - last.persistence.shift(20))[-250:].abs().idxmax()]
    died = at.tz_localize(None) - pd.Timedelta(hours=20)
    live = lake.forecast(at).forecasts[0]
    carried = lake.forecast(at, data={"level": levels[:died]})
    first = carried.forecasts[0]
    assert carried.status == "degraded"
    assert any("water balance carries the last level on" in flag for flag in first.flags)
    assert first.quantiles[0.05] < live.quantiles[0.05] < live.quantiles[0.95]
    assert live.quantiles[0.95] < first.quantiles[0.95]
    assert first.base + sum(first.contributions.values()) == pytest.approx(first.value)
    if lake.feature_set.lakes.own.is_gauged:
        assert abs(first.value - live.value) < 0.02 * abs(live.persistence - levels[died])
    with pytest.raises(rl.NoForecastError, match="no reading of level"):
        lake.forecast(at, data={"level": levels[: died - pd.Timedelta(days=5)]})


def test_a_lake_has_importance_and_physical_checks(lake):
    shares = lake.tables["importance"].query("lead_hours == 12").set_index("series").share
    assert (shares.sum(), shares["release"] > 0.2) == (pytest.approx(1), True)
    checks = lake.tables["physical_checks"].groupby("check").passed.all()
    assert checks["More rain does not lower the river"]
    closes = checks.filter(like="balance").tolist()
    assert closes == ([True] if lake.feature_set.lakes.own.is_gauged else [])
    assert all(title in lake.report() for title in ("Importance", "Physical checks"))


def test_a_gauge_that_drifts_fails_the_check_of_the_balance(tmp_path):
    study = lake_study(tmp_path, model={"type": "persistence"})
    table = pd.read_csv(tmp_path / "gauges.csv", index_col=0)
    table.assign(release=table.release * np.linspace(0.5, 1.5, HOURS)).to_csv(
        tmp_path / "gauges.csv"
    )
    assert not rl.run(study).tables["physical_checks"].passed.any()


def test_more_rain_raises_the_lake_and_the_explanation_adds_up(lake):
    at = a_test_time(lake)
    usual, wet = lake.explain(at), lake.forecast(at, rain="30mm in 3h")
    last = usual.forecast.forecasts[1]
    assert wet.forecasts[1].value > last.value + 0.1
    drivers = usual.drivers.query("lead_hours == 12")
    assert last.base + drivers.contribution.sum() == pytest.approx(last.value)


@pytest.mark.parametrize(
    ("storage", "spillway", "message"),
    [
        (STORAGE.replace("120,40", "120,15"), None, r"storage.csv, row 4: .* rises with"),
        (STORAGE.replace("hm3", "m3/s"), None, r"storage.csv, column .* no unit of volume"),
        (STORAGE.replace(" (hm3)", ""), None, r"storage.csv, column .* states no unit"),
        (STORAGE.replace("hm3", "m3"), None, r"storage.csv: .* far too small"),
        (STORAGE.replace("hm3", "ML"), None, r"storage.csv: .* far too small"),
        (STORAGE.replace("hm3", "km3"), None, r"storage.csv: .* far too large"),
        (STORAGE.replace("(m)", "(ft)"), None, r"storage.csv has levels .* its unit or datum"),
        ("level (m),volume (hm3)\n100,0\n105,10\n", None, r"from 100 to 105 m, .* Extend"),
        (STORAGE, "level (m),flow (m3/s)\n115,0\n116,9\n120,5\n", r"spillway.csv, row 4"),
        (STORAGE, "level (m),flow (m3/s)\n115,3\n120,50\n", r"spillway.csv, row 2: .* crest"),
    ],
)
def test_a_wrong_table_is_refused(tmp_path, storage, spillway, message):
    with pytest.raises(rl.InputError, match=message):
        rl.run(lake_study(tmp_path, storage, spillway))


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"release": "relase"}, r"no \[series.relase\]"), ({"inflow": "rain"}, "readings of flow")],
)
def test_a_wrong_series_is_refused(tmp_path, keys, message):
    with pytest.raises(rl.InputError, match=message):
        lake_study(tmp_path, **keys)


@pytest.fixture(scope="module", params=["planned", "held"])
def dammed(request, tmp_path_factory):
    """The saved run of a creek, its lake and the town below."""
    folder = tmp_path_factory.mktemp("dam")
    path = simulate_basin(0.6, dam=True).write(folder)
    tables = tomllib.loads(path.read_text()) | {"model": {"n_estimators": 8}, "split": {"folds": 2}}
    tables["target"]["leads"] = ["3h", "12h"]
    tables["series"]["release"]["known_ahead"] = request.param == "planned"
    tables["sites"] = {n: tables["sites"][n] for n in ("stonecreek", "stonelake", "rivermouth")}
    rl.run(rl.Study.from_dict(tables, folder), out=folder / "run")
    return rl.load(folder / "run")


def test_a_dam_in_a_basin_foresees_its_spill(dammed):
    run = dammed["stonelake"]
    rows = run.hindcast.query("lead_hours == 12")
    # The release changes with each shift, which only a plan can foretell.
    share = 0.6 if run.study.series["release"].known_ahead else 0.8
    assert rmse(rows.observed, rows.forecast) < share * rmse(rows.observed, rows.persistence)
    rising = rows[rows.persistence < CREST]
    at = rising.issue_time[rising.observed.idxmax()]
    spill = run.forecast(at).spill
    assert (spill.is_above, spill.chance > 0.8) == (False, True)
    assert at <= spill.expected.after < spill.expected.by
    assert re.search(
        r"(?s)Spill \(412 m\): .* chance .* expected .* Outflow", str(run.forecast(at))
    )
    assert "The lake is spilling" in str(run.forecast(rows.issue_time[rows.persistence.idxmax()]))
    assert run.forecast(rows.issue_time[rows.observed.idxmin()]).spill.chance < 0.1
    forecasts = dammed.forecast(a_test_time(run))
    for site in ("stonelake", "rivermouth"):
        assert_as_in_hindcast(dammed[site], forecasts[site])


def test_a_release_and_a_spill_reach_the_town_below(dammed):
    rows = dammed["stonelake"].hindcast.query("lead_hours == 12")
    at = rows.issue_time[rows.observed.idxmin()]
    shut, opened = (dammed.forecast(at, plan={"release": flow}) for flow in (0, 30))
    assert (opened["stonelake"].traces < shut["stonelake"].traces).all(axis=None)
    rise = opened["rivermouth"].forecasts[1].value - shut["rivermouth"].forecasts[1].value
    assert rise == pytest.approx(30, rel=0.2)
    # Rain above the lake reaches the town only over the spillway, so a low lake holds it back.
    full = rows.issue_time[rows.persistence.idxmax()]
    low, high = (dammed.forecast(t, rain="80mm in 3h")["rivermouth"] for t in (at, full))
    assert "rain upstream" not in low.forecasts[1].contributions
    assert high.forecasts[1].contributions["rain upstream"] > 10


def test_a_wave_that_passes_between_two_leads_is_the_peak(dammed):
    rows = dammed["stonelake"].hindcast.query("lead_hours == 12")
    town = dammed.forecast(rows.issue_time[rows.observed.idxmin()], plan={"release": 1000})
    peak, (early, late) = town["rivermouth"].peak, town["rivermouth"].forecasts
    assert early.valid_time < peak.time < late.valid_time
    assert peak.quantiles[0.05] < peak.value > max(early.value, late.value)


def test_the_town_gets_no_more_water_than_the_lake_has(dammed):
    rows = dammed["stonelake"].hindcast.query("lead_hours == 12")
    at = rows.issue_time[rows.observed.idxmin()]
    shut, opened = (dammed.forecast(at, plan={"release": flow}) for flow in (0, 3000))
    stored = dammed["stonelake"].feature_set.lakes.own.pool.storage.at(
        shut["stonelake"].traces.iloc[-1].to_numpy()
    )
    more = opened["rivermouth"].traces - shut["rivermouth"].traces
    assert 3600 * more.sum().median() == pytest.approx(np.median(stored), rel=0.25)
    last = opened["rivermouth"].forecasts[1]
    assert last.value < 100
    assert "the lake cannot keep up takes off" in last.reason
    assert last.base + sum(last.contributions.values()) == pytest.approx(last.value)


def test_less_spill_under_a_plan_is_not_called_rain(dammed):
    rows = dammed["stonelake"].hindcast.query("lead_hours == 12")
    full = rows.issue_time[rows.persistence.idxmax()]
    last = dammed.forecast(full, plan={"release": 100})["rivermouth"].forecasts[1]
    assert last.contributions["flows upstream as planned"] < -10
    assert "rain upstream" not in last.contributions


@pytest.fixture(scope="module")
def hapcheon(real_records, tmp_path_factory):
    folder, path = tmp_path_factory.mktemp("hapcheon"), real_records / "reservoir/hapcheon.csv.gz"
    record = pd.read_csv(path)
    table = record.groupby(record.level // 0.5)[["level", "storage"]].median()
    storage = table.to_csv(index=False, header=["level (m)", "volume (million m3)"])
    tables = lake_study(folder, storage, planned=False).to_dict(folder)
    for series in tables["series"].values():
        series["file"] = str(path)
    tables["target"]["leads"], tables["split"]["test"] = ["1d", "2d", "7d"], "2018-01-01"
    return rl.run(rl.Study.from_dict(tables, folder))


def test_hapcheon_beats_persistence_for_a_week(hapcheon):
    for _, rows in hapcheon.hindcast.groupby(["part", "lead_hours"]):
        assert rmse(rows.observed, rows.forecast) < rmse(rows.observed, rows.persistence)
        assert rows.observed.between(rows.q05, rows.q95).mean() > 0.85
    assert hapcheon.feature_set.lakes.own.gain == pytest.approx(1, abs=0.05)


def test_a_flood_release_holds_for_a_day_and_a_planned_one_throughout(hapcheon):
    """On 8 August 2020, the dam let go 1,696 m3/s. The lake had stood at 174.8 m before."""
    day, _, week = hapcheon.forecast("2020-08-08").forecasts
    assert day.outflow == pytest.approx(1695.8)
    assert (week.value, week.outflow < 500) == (pytest.approx(174.8, abs=0.3), True)
    assert week.quantiles[0.05] + 0.2 < week.value < week.quantiles[0.95] - 0.2
    assert week.reason.endswith("the present release is taken to hold, and then to ease.")
    assert any("taken to ease" in flag for flag in week.flags)
    planned = hapcheon.forecast("2020-08-08", plan={"release": 1000}).forecasts[-1]
    assert (planned.outflow, planned.value < 170) == (pytest.approx(1000), True)
