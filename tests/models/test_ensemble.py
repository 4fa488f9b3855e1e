"""What the default model guarantees, inside its record and far beyond it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import quick_dataset, quick_run, simulated_records, study_tables

import riverlens as rl
from riverlens.common.tasks import LocalTasks
from riverlens.diagnostics.what_if import Episodes, WhatIfRecord
from riverlens.forest import ForestSettings, grow_forest
from riverlens.models.kinds import kind_of

ENSEMBLE = {"type": "ensemble"}
HOURS = [f"{hours}h" for hours in range(1, 13)]


@pytest.fixture(scope="module")
def fit():
    dataset = quick_dataset(simulated_records(), HOURS, model=ENSEMBLE, split={"refit": False})
    return kind_of(dataset.study).fit(dataset, LocalTasks(), None)


@pytest.fixture(scope="module")
def episodes(fit):
    dataset = fit.dataset
    rows = dataset.eventful(dataset.rows(dataset.can_issue, dataset.horizon), dataset.horizon, 60)[
        0
    ]
    return Episodes(WhatIfRecord(dataset), rows)


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([1, 3, 12, 200]), st.floats(-2, 2.5))
def test_more_rain_or_upstream_flow_never_lowers_a_forecast(fit, episodes, seed, steps, size):
    random, leads = np.random.default_rng(seed), fit.dataset.leads
    names = random.choice(list(fit.dataset.feature_set.gauges)[1:], 1 + seed % 2, replace=False)
    shape = len(episodes.times), steps
    more = {name: 10**size * random.gamma(0.2, 1, shape) for name in names}
    usual, wetter = (
        fit.verified.predict(x, leads) for x in (episodes.usual, episodes.adding(more))
    )
    for lead in leads:
        assert (wetter[lead] >= usual[lead] - 1e-9).all()


def test_rain_and_upstream_flow_both_raise_it(fit, episodes):
    lead = fit.dataset.leads[5]
    usual = fit.verified.predict(episodes.usual, [lead])[lead]
    for name in ("rain_forest", "flow_upstream"):
        wetter = fit.verified.predict(episodes.adding({name: np.full(3, 20.0)}), [lead])[lead]
        assert (wetter > usual + 1).all()


@pytest.mark.parametrize("times", [2, 10, 1000])
def test_a_river_that_rises_beyond_its_record_does_not_collapse(fit, episodes, times):
    model, flood = fit.verified, times * fit.verified.highest * np.array([0.01, 0.1, 0.5, 1])
    inputs = episodes.adding({"flow": flood})
    inputs = replace(inputs, last_known=inputs.last_known + flood[-1])
    for values in model.predict(inputs, fit.dataset.leads).values():
        assert (values > 0.1 * inputs.last_known).all()


def test_the_hybrid_is_fitted_at_few_leads_and_contributions_add_up_between_them(fit, episodes):
    model, dataset = fit.verified, fit.dataset
    assert len(model.hybrid.by_lead) == 6
    values = model.predict(episodes.usual, dataset.leads)
    parts = model.attribute(dataset.feature_set, episodes.usual, dataset.leads)
    for lead, (base, terms) in parts.items():
        np.testing.assert_allclose(base + terms.sum(axis=1), values[lead])
        # The base takes up any remainder, so it must itself be near the last reading.
        moves = np.abs([base, values[lead]] - episodes.usual.last_known).mean(axis=1)
        assert moves[0] < 0.25 * moves[1]


def test_beyond_the_record_a_rise_may_well_go_on_and_the_words_say_so():
    records = simulated_records()[["flow", "rain_forest"]]
    flood = records.index[-8:]
    records.loc[flood, "flow"] = records.flow.max() * np.linspace(0.5, 2, 8)
    run = quick_run(records, HOURS[:9], model=ENSEMBLE, split={"refit": False})
    forecast = run.forecast(at=flood[-1], data=records)
    assert "may be far too low" in str(forecast)
    assert "No rise is expected" not in str(forecast)
    pace = records.flow.diff().iloc[-1]
    assert forecast.peak.quantiles[0.95] > records.flow.iloc[-1] + 2 * pace
    assert forecast.forecasts[5].quantiles[0.05] > 0
    assert "soil is about" in run.explain(at=flood[-1], data=records).catchment[0]
    assert "Largest 1 % of observed rises" in run.report()


def routed_river(years=0.5):
    """A river that is nine tenths of the one above it 5 h later, and a creek that hardly runs."""
    above = simulated_records(years).flow
    creek = np.random.default_rng(0).gamma(2, 0.001, len(above))
    records = {"flow": 0.9 * above.shift(5) + creek, "flow_above": above, "flow_creek": creek}
    return pd.DataFrame(records).iloc[5:]


def test_the_transfer_function_routes_a_wave_and_a_dry_creek_adds_no_more_than_it_carries():
    dataset = quick_dataset(routed_river(), ["3h"], model=ENSEMBLE, split={"refit": False})
    model, (lead,) = (
        kind_of(dataset.study).fit(dataset, LocalTasks(), None).verified,
        dataset.leads,
    )
    rows = dataset.rows(dataset.holdout.validation, lead)
    inputs, observed = dataset.inputs[rows], dataset.observed(lead)[rows]
    routed = model.members(inputs, [lead]).routed[lead]
    # Its penalty is meant for noisy rivers, and keeps it from an exact answer here.
    assert np.std(routed - observed) < 0.6 * np.std(inputs.last_known - observed)
    episodes = Episodes(WhatIfRecord(dataset), rows[::100])
    usual, flooded = (
        model.predict(x, [lead])[lead]
        for x in (episodes.usual, episodes.adding({"flow_creek": np.full(12, 50.0)}))
    )
    assert (flooded - usual).max() < 50
    wave = np.full(12, 3 * model.highest)
    assert (
        model.predict(episodes.adding({"flow_above": wave}), [lead])[lead] > 0.4 * wave[0]
    ).all()


def test_only_the_rise_of_a_dry_river_is_damped_and_only_inside_the_record(fit):
    model, scale = fit.verified, fit.dataset.feature_set.target_gauge.scale
    forecast, now = model.highest * np.array([0.001, 0.1, 1, 4]), np.full(4, 0.1 * scale.span)
    dry, wet = (model._damped(now, forecast, np.full(4, low)) for low in (0.1, 1000))
    assert wet == pytest.approx(forecast, 1e-3)
    assert dry[0] == pytest.approx(forecast[0])
    assert now[1] < dry[1] < 0.5 * forecast[1]
    assert dry[2:] == pytest.approx(forecast[2:])
    rising = np.linspace(0, 2 * model.highest, 1000)
    assert (np.diff(model._damped(now[0] + 0 * rising, rising, 0 * rising)) > 0).all()


def test_a_simulation_gets_the_hybrid():
    run = quick_run(simulated_records(0.2)[["flow", "rain_forest"]], (), model=ENSEMBLE)
    assert run.study.model.type == "hybrid"


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
def test_monotone_trees_follow_a_rise_and_never_a_fall(criterion):
    random = np.random.default_rng(0)
    X, rising = random.random((600, 4)), np.array([True, False, True, False])
    y = X[:, 0] - X[:, 2] + np.sin(6 * X[:, 1]) + random.normal(0, 0.1, len(X))
    X[random.random(X.shape) < 0.05 * (criterion == "squared_error")] = np.nan
    forest = ForestSettings(n_estimators=10, criterion=criterion, min_samples_leaf=2)
    trees = grow_forest(X, y, forest, rising=rising)
    gains = pd.DataFrame(
        {n: trees.predict(X + 0.3 * np.eye(4)[n]) - trees.predict(X) for n in range(3)}
    )
    assert gains[[0, 2]].min(axis=None) >= 0
    assert gains[0].mean() > 0.05
    assert gains[1].min() < -0.5


def test_a_study_without_a_type_sends_its_forest_settings_and_searches_to_the_hybrid(tmp_path):
    records = simulated_records(1)[["flow", "rain_forest"]]
    daily = records.resample("D").agg({"flow": "mean", "rain_forest": "sum"})
    searches = {"selection": {}, "tuning": {"grid": {"min_samples_leaf": [4, 16]}}}
    tables = study_tables(daily, ["1d", "2d"], **searches) | {"model": {"n_estimators": 4}}
    rl.run(rl.Study.from_dict(tables), data=daily).save(tmp_path / "run")
    run = rl.load(tmp_path / "run")
    assert run.study.model.type == "ensemble"
    assert {"selection_curve", "tuning_grid", "members", "parameters"} <= set(run.tables)
    assert np.isfinite([one.value for one in run.forecast(data=daily).forecasts]).all()
