"""Forecasts pass down the river, the same in the hindcast and on duty, and nothing leaks."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from basin_support import assert_as_in_hindcast
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter
from support import hourly, quick_dataset, showers

import riverlens as rl
from riverlens.common.tasks import in_turn
from riverlens.comparison import of_one_catchment
from riverlens.features.upstream import Hydrographs, PastForecasts
from riverlens.models.base import Model
from riverlens.models.kinds import kind_of
from riverlens.postprocess.routing.fitting import with_routing
from riverlens.postprocess.routing.model import RoutedModel

HOUR = pd.Timedelta(hours=1)


@pytest.fixture(scope="module")
def basin(chain):
    return rl.load(chain)


@pytest.fixture(scope="module")
def gauges(chain):
    return pd.read_csv(chain.parent / "gauges.csv", index_col="time", parse_dates=True)


def rising(run):
    """The issue time in the test period before the largest rise."""
    test = run.hindcast.query("part == 'test' and lead_hours == 12")
    return test.issue_time[(test.observed - test.persistence).idxmax()]


@pytest.fixture(scope="module")
def reach():
    """A linear reach that SciPy routes, and its fit with perfect forecasts from upstream."""
    random = np.random.default_rng(0)
    storms = random.gamma(2, 40, 3000) * (random.random(3000) < 0.02)
    above = 5 + lfilter([0.02], np.poly([0.85, 0.85]), storms)
    below = 5 + lfilter([0] * 5 + [0.25], np.poly([0.5, 0.5]), above - 5)
    dataset = quick_dataset(
        hourly(flow=below, flow_up=above),
        ["6h", "12h"],
        model={"type": "persistence", "n_estimators": None},
        explain={"rows": 1000},
    )
    leads, seconds = tuple(n * HOUR for n in range(1, 13)), dataset.target.index.as_unit("s").asi8
    future = np.column_stack([np.roll(above, -n) for n in range(1, 13)])
    heard = {"flow_up": PastForecasts(leads, seconds, future, None, None)}
    dataset = replace(dataset, inputs=dataset.inputs.with_upstream_forecasts(heard))
    return with_routing(kind_of(dataset.study).fit(dataset, in_turn, None), heard)


def test_a_linear_reach_is_recovered(reach):
    dataset, channel = reach.dataset, reach.verified.channel
    (inflow,) = channel.inflows
    volume = inflow.response.sum()
    assert volume * channel.target.scale.span / inflow.station.scale.span == pytest.approx(1, 0.05)
    assert inflow.response @ np.arange(len(inflow.response)) / volume == pytest.approx(7, abs=1.5)
    rows = dataset.rows(dataset.holdout.validation, 12 * HOUR)
    routed = channel.forecast(dataset.inputs[rows], [12 * HOUR], is_blind=False).values[:, 0]
    observed, last = dataset.observed(12 * HOUR)[rows], dataset.inputs.last_known[rows]
    assert np.std(routed - observed) < 0.1 * np.std(last - observed)


def test_a_small_smooth_release_keeps_its_own_travel_time():
    """It takes 3 h, beside a river that takes 12 h and a creek that no gauge sees."""
    random = np.random.default_rng(0)
    rain = showers(6000)
    swing = gaussian_filter1d(random.normal(size=6000), 12)
    swing *= 5 / swing.std()
    river = lfilter([1], np.poly([0.9, 0.8]), rain)
    below = 20 + lfilter([0, 0, 0.5], [1, -0.5], swing)
    below += lfilter([0] * 10 + [0.25], np.poly([0.5, 0.5]), river)
    below += lfilter([0.4], [1, -0.8], np.roll(rain, 700))
    dataset = quick_dataset(
        hourly(flow=below, flow_dam=(10 + swing).clip(0), flow_up=5 + river),
        ["6h", "12h"],
        model={"type": "persistence", "n_estimators": None},
        explain={"rows": 1000},
    )
    fit = with_routing(kind_of(dataset.study).fit(dataset, in_turn, None), ["flow_up"])
    response = fit.verified.channel.inflows[0].response
    assert response.cumsum().searchsorted(response.sum() / 2) == pytest.approx(3, abs=1)


@given(st.floats(1, 1000), st.integers(300, 2900))
def test_a_flood_of_any_size_comes_down_in_proportion(reach, factor, row):
    channel = replace(reach.verified.channel, usual_surplus=0)
    inputs = reach.dataset.inputs[row : row + 1].with_upstream_forecasts({})
    readings = {name: factor * own for name, own in inputs.upstream.readings.items()}
    upstream = replace(inputs.upstream, readings=readings)
    larger = replace(inputs, last_known=factor * inputs.last_known, upstream=upstream)
    usual, flood = (channel.forecast(i, [6 * HOUR], is_blind=False) for i in (inputs, larger))
    np.testing.assert_allclose(flood.values, factor * usual.values, rtol=1e-9)


def steady(reach, own, above):
    """One row after steady flows of 10, but for the last readings here and upstream."""
    inputs = reach.dataset.inputs[2500:2501].with_upstream_forecasts({})
    readings = {name: np.full(len(flow), 10.0) for name, flow in inputs.upstream.readings.items()}
    for name, last in (("flow", own), ("flow_up", above)):
        readings[name][inputs.past.ends[0] - 4 :] = last
    upstream = replace(inputs.upstream, readings=readings)
    return replace(inputs, last_known=np.array([float(own)]), upstream=upstream)


def test_a_flood_that_no_gauge_above_has_seen_drains_unless_it_is_usual(reach):
    channel, inputs = reach.verified.channel, steady(reach, 1010, 10)
    size = len(channel.inflows[0].response)
    held, drained = (
        replace(channel, usual_surplus=usual).forecast(inputs, [12 * HOUR], is_blind=False).values
        for usual in (np.inf, 0)
    )
    surplus = 1000 * (1 - 5 / (size // 2))
    assert held[0, 0] == pytest.approx(1010)
    assert drained[0, 0] == pytest.approx(1010 - surplus * (1 - np.exp(-12 * 5 / size)))


def test_the_channel_weighs_more_beyond_the_record_and_more_water_never_gives_less(reach):
    model, lead = replace(reach.verified, shares={12 * HOUR: 0.4}), 12 * HOUR
    floods = [steady(reach, 10, above) for above in np.geomspace(11, 20 * model.highest, 30)]
    blended = np.array([model.predict(inputs, [lead])[lead][0] for inputs in floods])
    routed = [model.channel.forecast(one, [lead], is_blind=False).values[0, 0] for one in floods]
    assert (np.diff(blended) > 0).all()
    np.testing.assert_allclose(((blended - 10) / (np.array(routed) - 10))[[0, -1]], [0.4, 0.94])


def test_a_trace_from_upstream_comes_down_whole_once_its_water_can(reach):
    channel, leads = reach.verified.channel, [n * HOUR for n in (1, 6, 60)]
    above = Hydrographs([HOUR, 60 * HOUR], np.array([[[10.0, 12, 7]] * 2]))
    near, _, far = channel.target.scale.span * channel.departures({"flow_up": above}, leads)[0]
    np.testing.assert_allclose([near, far], [[0, 0], [2, -3]], atol=0.15)


@settings(max_examples=8)
@given(st.integers(-30, 30), st.integers(1, 150))
def test_more_rain_lowers_no_trace_downstream_and_water_adds_up(basin, hours, depth):
    at = rising(basin["rivermouth"]) + hours * HOUR
    usual, none, wet = (basin.forecast(at, rain=r) for r in (None, "0mm/1h", f"{depth}mm/2h"))
    for site in usual:
        assert none[site].traces.equals(usual[site].traces)
        assert (wet[site].traces >= usual[site].traces - 1e-9).all(axis=None)
    # Trace k is the same storm throughout, so the wet ones above are the wet ones below.
    volumes = {site: wet[site].traces.sum() for site in wet}
    assert volumes["highford"].corr(volumes["millbridge"], method="spearman") > 0.5


def test_over_a_flood_a_site_carries_what_its_inflows_bring(basin, gauges):
    at, run = rising(basin["rivermouth"]), basin["rivermouth"]
    rows = run.hindcast.query("lead_hours == 12").set_index("valid_time")[at : at + 120 * HOUR]
    inflows = gauges.loc[rows.index, ["flow_millbridge", "flow_stonecreek"]].sum(axis=None)
    assert rows.forecast.sum() / inflows == pytest.approx(rows.observed.sum() / inflows, abs=0.15)


def test_no_trace_loses_the_flood_that_is_coming_down(basin):
    sites = basin.forecast(rising(basin["rivermouth"]), rain="150mm/3h", ignore="rivermouth")
    above, below = (sites[site].traces for site in ("millbridge", "rivermouth"))
    assert (below.iloc[-1] > 0.2 * above.iloc[len(above) // 2 :].min()).all()


def test_a_gauge_in_doubt_degrades_every_site_below_it(basin):
    sites = basin.forecast(rising(basin["rivermouth"]), ignore="highford")
    assert {one.status for one in sites.values()} == {"degraded"}
    assert "High Ford is struck out" in " ".join(sites["rivermouth"].forecasts[0].flags)


def test_routing_passes_on_every_question_that_a_model_answers():
    methods = {name for name, value in vars(Model).items() if callable(value) and name[0] != "_"}
    assert methods <= set(vars(RoutedModel))


def test_forecasts_from_upstream_lower_the_error(basin):
    scores = basin.tables["routing_scores"].query("part == 'test' and lead_hours == 12")
    assert list(scores.site) == ["millbridge", "rivermouth"]
    assert (scores.rmse < scores.rmse_alone).all()
    travel = basin.tables["routing"].set_index("series").travel_hours
    assert travel["flow_millbridge"] == pytest.approx(9, abs=3)


def test_a_site_alone_has_the_error_that_the_table_says(basin):
    run = rl.run(basin.study.site("millbridge"))
    assert of_one_catchment({"alone": run, "basin": basin}, None)["basin"].id == "millbridge"
    alone = run.hindcast.query("part == 'test'")
    errors = ((alone.forecast - alone.observed) ** 2).groupby(alone.lead_hours).mean() ** 0.5
    said = basin["millbridge"].tables["routing_scores"].query("part == 'test'").rmse_alone
    np.testing.assert_allclose(errors, said, rtol=1e-9)


def test_a_planned_release_is_passed_down_the_river(basin, gauges):
    tables = basin.study.to_dict(Path.cwd()) | {"model": {"type": "persistence"}, "explain": {}}
    tables["series"]["flow_alderbrook"]["known_ahead"] = True
    dammed, at = rl.run(rl.Study.from_dict(tables)), gauges.index[-400]
    usual, more = (dammed.forecast(at, plan=plan) for plan in (None, {"flow_alderbrook": 200}))
    assert more["highford"].scenario is None
    for site in ("millbridge", "rivermouth"):
        assert "at 200 m" in more[site].scenario.words
        assert more[site].forecasts[-1].value > usual[site].forecasts[-1].value + 5


def test_hindcast_and_duty_agree_at_every_site(basin, chain):
    at = rising(basin["rivermouth"])
    for site, forecast in basin.forecast(at).items():
        assert_as_in_hindcast(basin[site], forecast)
        for one in forecast.forecasts:
            assert one.base + sum(one.contributions.values()) == pytest.approx(one.value)
    own_folder = rl.load(chain / "sites" / "rivermouth")
    assert_as_in_hindcast(own_folder, own_folder.forecast(at))
    drivers = own_folder.explain(at).drivers
    assert "flow at Millbridge, routed down" in set(drivers.label)


def test_rain_at_the_headwater_reaches_a_site_that_does_not_read_it(basin, gauges):
    at, wetter = rising(basin["rivermouth"]), gauges.copy()
    wetter.loc[at - 4 * HOUR : at, "rain_highford"] += 4
    usual, more = (basin.forecast(at, data=data)["millbridge"] for data in (gauges, wetter))
    assert "rain_highford" not in usual.gauges
    assert more.forecasts[-1].value > usual.forecasts[-1].value


def test_outages_are_the_same_in_the_hindcast_and_nothing_is_learned_from_the_test(basin, gauges):
    at, changed = rising(basin["rivermouth"]), gauges.copy()
    changed.loc[at - 7 * HOUR : at, "flow_rivermouth"] = np.nan
    changed.loc[at - 30 * HOUR : at + HOUR, "flow_millbridge"] = np.nan
    changed.loc[at + 20 * HOUR :] *= 1.5
    split = basin.study.split.model_copy(update={"test": basin["rivermouth"].study.split.test})
    other = rl.run(basin.study.model_copy(update={"split": split}), data=changed)
    for site, forecast in other.forecast(at).items():
        assert_as_in_hindcast(other[site], forecast)
        first, second = (run[site].hindcast for run in (basin, other))
        first, second = (rows[rows.issue_time < at - 45 * HOUR] for rows in (first, second))
        columns = ["forecast", "q05", "q95"]
        np.testing.assert_allclose(first[columns], second[columns], rtol=1e-9)


def test_a_site_whose_gauge_is_dead_is_carried_by_those_above(basin, gauges):
    at = rising(basin["rivermouth"])
    dead = basin.forecast(at, ignore="rivermouth")["rivermouth"]
    assert dead.status == "degraded"
    for one in dead.forecasts:
        assert one.value == pytest.approx(gauges.flow_rivermouth[one.valid_time], rel=0.4)


def test_a_site_away_from_its_basin_says_that_it_hears_nothing(basin, chain):
    away = chain.parent / "elsewhere" / "sites" / "millbridge"
    shutil.copytree(chain / "sites" / "millbridge", away)
    flags = rl.load(away).forecast().forecasts[0].flags
    assert any('no forecast of "flow_highford"' in flag for flag in flags)
    assert not any("no forecast of" in f for f in basin.forecast()["millbridge"].forecasts[0].flags)
