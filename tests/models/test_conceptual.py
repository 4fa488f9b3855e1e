"""The conceptual model: its equations for any parameters, and what calibration finds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import hourly, quick_dataset, showers, simulated_records

from riverlens.errors import InputError
from riverlens.models.conceptual import kernel
from riverlens.models.conceptual.calibration import Grid, simulate
from riverlens.models.conceptual.fitting import fit_fold, parameter_table
from riverlens.models.conceptual.parameters import Catchment, decode, prior
from riverlens.records import Plan
from riverlens.simulator import simulate_catchment

CATCHMENT = Catchment(1.0, 12.0, 0.2, 0.1, 3.0, np.array([0.7, 0.3]), np.array([0.4]))
GRID, ROWS = Grid.of(240, [1, 3, 72], 24.0), 16
SPANS = np.diff(GRID.nodes)[:, None]
seeds = given(st.integers(0, 2**32))


def situation(seed):
    """Parameters up to far from their priors, and weather and flows from drought to deluge."""
    random, (centre, spread) = np.random.default_rng(seed), prior(CATCHMENT)
    spans = np.diff(GRID.edges)[:, None].astype(float)

    def amounts(*shape):
        return random.gamma(0.3, 10 ** random.uniform(-1, 1.5), (*shape, ROWS))

    flow = amounts(6)
    flow[4] = flow[:5].min(axis=0)
    past = kernel.Windows(
        amounts(2, len(spans)), amounts(1, len(spans)) * spans, spans * np.ones(ROWS), flow
    )
    p, paths = decode(centre + 2 * spread * random.normal(size=len(centre)), CATCHMENT)
    return (
        p,
        paths,
        past,
        lambda like: amounts(*like.shape[:-1]) * (random.random(like.shape) < 0.1),
    )


def fitted(records, leads=("1h", "6h"), **tables):
    quick = {"model": {"type": "conceptual", "n_estimators": None}, "explain": {"rows": 1000}}
    dataset = quick_dataset(records, leads, **quick | tables)
    return dataset, fit_fold(dataset, dataset.holdout)


@settings(max_examples=30, deadline=None)
@seeds
def test_the_soil_conserves_water(seed):
    p, _, past, _ = situation(seed)
    rain, drying, low = past.rain[0], past.drying, past.flow[5]
    runoff, lost, held = kernel.soil(p, rain, drying, drying[:, 0].copy(), low)
    at_first = kernel.soil(p, 0 * rain, drying, drying[:, 0].copy(), low)[2]
    np.testing.assert_allclose(
        runoff.sum(axis=0) + lost + held - at_first, rain.sum(axis=0), 0, 1e-8
    )
    assert min(runoff.min(), lost.min()) > -1e-9
    assert held.max() <= p.capacity


@settings(max_examples=60, deadline=None)
@seeds
def test_more_water_never_lowers_a_forecast_nor_runs_off_more_than_fell(seed):
    p, paths, past, more = situation(seed)
    usual = simulate(p, paths, past, GRID)
    for wetter in (
        {name: own + more(own)} for name, own in zip(past._fields, past[:2], strict=False)
    ):
        assert (simulate(p, paths, past._replace(**wetter), GRID) >= usual - 1e-9).all()
    ahead = more(usual[1:])
    added = simulate(p, paths, past, GRID, ahead + (extra := more(ahead)))
    added = (added - simulate(p, paths, past, GRID, ahead))[1:] * SPANS
    assert added.min() > -1e-8
    assert (added.cumsum(axis=0) <= CATCHMENT.most_gain * extra.cumsum(axis=0) + 1e-8).all()


def test_all_rain_on_sealed_ground_and_all_upstream_flow_arrive():
    p, paths = decode(prior(CATCHMENT)[0], CATCHMENT)
    p = p._replace(direct_share=1.0, least_active=1.0, linear_rate=0.5)
    grid, past = Grid.of(240, [600], 24.0), kernel.Windows(*(0 * own for own in situation(0)[2]))
    pulse = np.zeros((len(grid.nodes) - 1, ROWS))
    pulse[2] = 10
    for rain, upstream, gain in ((pulse, 0 * pulse, p.gain), (0 * pulse, pulse, paths[2][0])):
        flow = simulate(p, paths, past, grid, rain, upstream[None])
        assert np.diff(grid.nodes) @ flow[1:, 0] == pytest.approx(10 * gain, rel=0.01)


def test_a_river_falls_no_faster_than_its_store_drains():
    p, paths, past, _ = situation(3)
    p = p._replace(linear_rate=0.1, quadratic_rate=0.0, base_share=0.0)
    crash = past._replace(flow=np.outer([1, 50, 200, 400, 1, 1.0], np.ones(ROWS)))
    flow = simulate(p, paths, crash._replace(rain=0 * past.rain, upstream=0 * past.upstream), GRID)
    np.testing.assert_allclose(flow[:4, 0], 1.1 ** -np.arange(4.0))


def test_calibration_recovers_the_simulators_shares_and_travel_times():
    catchment = simulate_catchment(2, seed=1)
    truth, records = catchment.truth, catchment.records.drop(columns="flow_upstream")
    found = parameter_table(fitted(records, ("1h", "3h", "6h", "12h"))[1])
    found = found[found.series != ""].pivot(index="series", columns="parameter", values="value")
    for name, share in truth.shares.items():
        assert found.share[name] == pytest.approx(share, abs=0.1)
        if share:
            hours = truth.travel_times[name] / pd.Timedelta("1h")
            assert found.lag[name] == pytest.approx(hours, abs=2)


def with_rain(model, inputs, leads, rain):
    layout = model.layout
    past = layout.zoned(layout.windows(layout.weather(inputs.past)))
    flow = simulate(*model.parameters, past, layout.grid, layout.between_nodes(rain))
    return dict(zip(leads, layout.reading(flow[layout.places(leads)]), strict=True))


def test_a_known_area_bounds_the_runoff_even_where_the_record_asks_for_more():
    """The simulated catchment is twelve times as large as this study says."""
    dataset, model = fitted(simulated_records(), ("6h", "72h"), series={"flow": {"area": 20}})
    inputs, leads = dataset.inputs[np.array([len(dataset.inputs) - 1])], model.layout.nodes[1:]
    leads, storm = pd.to_timedelta(leads, "h"), np.pad(np.full((1, 4), 20.0), ((0, 0), (0, 68)))
    wet, dry = (with_rain(model, inputs, leads, rain) for rain in (storm, 0 * storm))
    volume = np.diff(model.layout.nodes) @ [wet[at][0] - dry[at][0] for at in leads] * 3600
    assert 20 < volume / 20e3 <= 80


def test_a_wave_that_is_known_to_pass_upstream_arrives():
    dataset, model = fitted(simulated_records())
    inputs, lead = dataset.inputs[np.array([len(dataset.inputs) - 500])], dataset.leads[1]

    def forecast(*flows):
        plan = Plan(int(inputs.past.times[0]) + 3600, 3600, np.array(flows))
        past = replace(inputs.past, outlooks={"flow_upstream": plan})
        return model.predict(replace(inputs, past=past), [lead])[lead][0]

    usual = model.predict(inputs, [lead])[lead][0]
    unknown, held, given = forecast(np.nan), forecast(50.0), forecast(*[50.0] * 4)
    assert unknown == pytest.approx(usual)
    assert held == pytest.approx(given)
    assert given > usual + 10


def test_a_level_gets_the_same_forecast_on_any_datum_and_stays_above_its_bed():
    records = simulated_records()[["flow", "rain_forest"]].rename(columns={"flow": "level"})
    forecasts = []
    for datum in (0, 1500):
        dataset, model = fitted(records.assign(level=records.level**0.6 / 4 + datum))
        inputs = dataset.inputs[dataset.can_issue]
        forecasts.append(model.predict(inputs, dataset.leads)[dataset.horizon] - datum)
        assert forecasts[-1].min() + datum >= dataset.feature_set.target_gauge.scale.floor
    np.testing.assert_allclose(*forecasts, atol=1e-6)


def test_evaporation_dries_the_soil():
    rain, hours = showers(4000), np.arange(4000)
    warmth = 2 + 8 * np.sin(hours / 100)
    flow = 1 + pd.Series(rain * (warmth > 0)).ewm(span=12).mean().shift(2, fill_value=0).to_numpy()
    records = hourly(
        flow=flow, rain=rain, temperature=warmth, evaporation=0.1 + 0.05 * np.cos(hours)
    )
    dataset, model = fitted(records, series={"temperature": {"unit": "degC"}})
    inputs, lead, storm = dataset.inputs[3000:3001], dataset.horizon, np.full((1, 6), 5.0)
    record = inputs.past.record * np.append(np.ones(inputs.past.record.shape[1] - 1), 10)
    parched = replace(inputs, past=replace(inputs.past, record=record))
    dry, usual = (with_rain(model, one, [lead], storm)[lead] for one in (parched, inputs))
    assert dry < usual


def test_it_refuses_to_simulate():
    with pytest.raises(InputError, match="leads"):
        fitted(simulated_records(), ())


def test_a_release_that_is_known_ahead_is_routed_before_it_has_begun():
    release = np.repeat(np.random.default_rng(0).uniform(5, 50, 100), 30)
    flow = pd.Series(release).shift(2).bfill().ewm(span=2).mean().to_numpy()
    records, errors = hourly(flow=flow, flow_dam=release), []
    for is_known in (False, True):
        dataset, model = fitted(records, series={"flow_dam": {"known_ahead": is_known}})
        rows = dataset.rows(dataset.holdout.validation, lead := dataset.horizon)
        forecast = model.predict(dataset.inputs[rows], [lead])[lead]
        errors.append(np.std(forecast - dataset.observed(lead)[rows]))
    assert errors[1] < 0.4 * errors[0]
