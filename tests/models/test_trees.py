import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from support import hourly, quick_run, showers, simulated_records

from riverlens.features import Scale
from riverlens.models.trees import ridge
from riverlens.numerics.sampling import sample_by_activity


def skill(run, metric="rmse_ratio"):
    return run.scores.query("part == 'test' and metric == @metric").value.to_numpy()


def test_the_ridge_is_scikit_learns_when_nothing_is_an_outlier(monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", np.array([0.1]))
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(500, 6)), random.uniform(1, 3, 500)
    y = 2 + X @ np.arange(6) / 20 + random.uniform(-1, 1, 500)
    intercept, coefficients = ridge.fit_ridge(X, y, weights, np.ones(6))
    theirs = Ridge(0.1 * weights.sum()).fit(X, y, weights)
    np.testing.assert_allclose([intercept, *coefficients], [theirs.intercept_, *theirs.coef_])


def test_the_ridge_shrugs_off_a_wild_row():
    X = np.random.default_rng(0).normal(size=(2000, 1))
    y = X[:, 0].copy()
    y[np.argmax(X)] = 300
    ours = ridge.fit_ridge(X, y, np.ones(2000), np.full(1, 1e-6))[1][0]
    assert abs(ours - 1) < abs(Ridge(0).fit(X, y).coef_[0] - 1) / 5


def test_a_constrained_ridge_is_scikit_learns_positive_one(monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", np.array([0.1]))
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 4)) + random.normal(size=(500, 1))
    y = X @ [0.2, -0.1, 0.1, -0.05] + random.uniform(-1, 1, 500)
    ours = ridge.fit_ridge(X, y, np.ones(500), np.ones(4), rising=np.eye(4))[1]
    theirs = Ridge(50, positive=True, tol=1e-10).fit(X, y).coef_
    assert 0 in theirs
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_fresh_rain_never_lowers_the_ridge():
    frame = simulated_records()
    run = quick_run(frame, ["1h"], model={"type": "hybrid"})
    (model,) = run.forecasters["verified"].model.by_lead.values()

    def ridge_at_the_end(values):
        return model.linear.parts(run.feature_set.inputs(values, run.clock)[-1:])[1][0]

    for end, gauge in itertools.product((1000, 2000, 3000), frame.filter(like="rain")):
        values = frame.iloc[:end].fillna(0)
        wetter = values.copy()
        wetter.loc[values.index[-1], gauge] += 0.1
        assert ridge_at_the_end(wetter) >= ridge_at_the_end(values) - 1e-6


@given(st.floats(-3, 3), st.floats(-3, 3), st.booleans())
def test_the_slope_spans_the_way_back(start, end, root):
    scale = Scale(0, 7, root)
    start, end = np.array([start]), np.array([end])
    spanned = scale.slope(start, end) * (end - start)
    np.testing.assert_allclose(spanned, scale.back(end) - scale.back(start), atol=1e-12)


def test_thinning_keeps_the_eventful_rows_and_the_sums():
    activity = np.random.default_rng(0).lognormal(0, 2, 50_000)
    rows, stands_for = sample_by_activity(activity, 5000, seed=0)
    assert len(rows) == pytest.approx(5000, rel=0.05)
    assert set(np.argsort(activity)[-100:]) <= set(rows)
    assert stands_for @ activity[rows] == pytest.approx(activity.sum(), rel=0.02)
    assert stands_for.sum() == pytest.approx(50_000, rel=0.1)


def test_only_the_hybrid_follows_a_flood_above_the_record():
    rain = showers(4000)
    rain[3600:3612] = 40
    frame = hourly(flow=1 + lfilter([0, 0, 0, 0, 1], [1, -0.9], rain), rain=rain)
    record = frame.flow.iloc[:3000].max()
    hybrid, forest = (quick_run(frame, model={"type": kind}) for kind in ("hybrid", "forest"))
    assert forest.hindcast.forecast.max() <= record < frame.flow.max() / 4
    assert hybrid.hindcast.forecast.max() == pytest.approx(frame.flow.max(), rel=0.3)
    assert skill(hybrid) < 1 < skill(forest)


@pytest.mark.parametrize("kind", ["hybrid", "forest"])
def test_the_same_river_in_another_unit_gets_the_same_forecast(kind):
    frame = simulated_records()
    litres = frame.assign(flow=frame.flow * 1000, flow_upstream=frame.flow_upstream * 1000)
    units = {"flow": {"unit": "l/s"}, "flow_upstream": {"unit": "l/s"}}
    first = quick_run(frame, model={"type": kind}).hindcast
    second = quick_run(litres, model={"type": kind}, series=units).hindcast
    for column in ("forecast", "q05", "q95"):
        np.testing.assert_allclose(second[column], 1000 * first[column], rtol=1e-6)


def test_a_level_keeps_its_millimetres_on_any_datum():
    frame = simulated_records()
    low = frame[["rain_forest"]].assign(level=(frame.flow**0.5 / 10 - 0.2).round(3))
    low = low[["level", "rain_forest"]]
    first, second = quick_run(low), quick_run(low.assign(level=low.level + 2543))
    np.testing.assert_allclose(second.hindcast.forecast - 2543, first.hindcast.forecast, atol=1e-3)
    assert first.hindcast.forecast.min() < 0
    assert skill(first) < 0.9


@pytest.mark.parametrize("kind", ["hybrid", "forest"])
def test_the_explanation_names_the_rain_that_arrives_at_the_valid_time(kind):
    rain = showers(3000)
    frame = hourly(flow=np.roll(rain, 6), rain=rain)
    run = quick_run(frame, ["2h"], model={"type": kind, "n_estimators": 30})
    shares = run.importance.query("method == 'shap' and series == 'rain'")
    top = run.tables["features"].set_index("feature").loc[shares.feature[shares.share.idxmax()]]
    assert (top["take"], top.lag_hours) == ("value", 4)


def test_a_random_walk_has_a_high_nse_and_no_skill_is_claimed():
    run = quick_run(hourly(flow=200 + np.random.default_rng(0).normal(size=6000).cumsum()))
    assert skill(run, "nse") > 0.9
    assert skill(run, "persistence_index") < 0.01
    assert not any("% lower" in finding for finding in run.findings())


@pytest.mark.parametrize("flow", [0.0, 5.0])
def test_a_constant_river_stays_constant(flow):
    run = quick_run(hourly(flow=np.full(600, flow), rain=showers(600)), model={"type": "hybrid"})
    (forecast,) = run.forecast().forecasts
    assert forecast.value == pytest.approx(flow)
    assert set(forecast.contributions.values()) == {0}
    assert "do not vary" in run.scores.query("metric == 'nse'").note.iloc[0]
    assert "do not vary" in run.report()


def test_a_simulation_needs_no_past_flow():
    frame = simulated_records(2)
    run = quick_run(frame, ())
    assert set(run.hindcast.lead_hours) == {0}
    assert skill(run, "nse") > 0.6
    without = run.forecast(data=frame.assign(flow=frame.flow[:-500])).forecasts[0]
    assert without.value == run.forecast().forecasts[0].value
